"""Data unlike the workloads that blobpack was tuned on."""

import gzip
import io
import itertools
import random
import shutil
import tarfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from harness import BenchError
from harness.bench import files_under
from survey.datasets import CAT, IGZIP, Dataset, Pantry
from workloads import EVENTS

TEXT_FOLDERS = (Path("/usr/share/doc"), Path("/usr/include"))


def real_lines(pantry: Pantry) -> Dataset:
    """Each line of this machine's documentation and headers, keyed by its file's path."""

    def write(inputs: Path) -> int:
        lines = (
            b"%s\t%s\n" % (bytes(path), line) for path, text in real_texts() for line in text.splitlines()
        )
        count = write_parts(inputs, itertools.islice(lines, pantry.times(2_000_000)), lines_each=50_000)
        pantry.gzip(inputs)
        return count

    return pantry.custom("real-lines", write, IGZIP)


def real_files(pantry: Pantry) -> Dataset:
    def write(inputs: Path) -> int:
        texts = list(itertools.islice(real_texts(), pantry.times(15_000)))
        for path, text in texts:
            copy = inputs / path.relative_to("/").with_name(path.name + ".txt")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(text)
        return len(texts)

    return pantry.custom("real-files", write, CAT, "--from", "files")


def long_keys(pantry: Pantry) -> Dataset:
    """URLs of up to 4 KB that differ only at their ends."""

    def write(inputs: Path) -> int:
        rng = random.Random(pantry.bench.seed)
        stems = [
            b"https://example.org/" + rng.randbytes(rng.randrange(100, 2000)).hex().encode()
            for _ in range(50)
        ]
        count = pantry.times(100_000)
        lines = (b"%s?page=%d\t%d\n" % (rng.choice(stems), rng.randrange(count), nth) for nth in range(count))
        write_parts(inputs, lines, lines_each=2000)
        pantry.gzip(inputs)
        return count

    return pantry.custom("long-keys", write, IGZIP)


def mixed_sizes(pantry: Pantry) -> Dataset:
    """A tar for each size of value from 10 B to 100 MB."""

    def write(inputs: Path) -> int:
        rng, records = random.Random(pantry.bench.seed), 0
        for size in (10**power for power in range(1, 9)):
            count = pantry.times(min(10_000, max(1, 30_000_000 // size)))
            with tarfile.open(inputs / f"{size}.tar", "w") as archive:
                for nth in range(count):
                    member = tarfile.TarInfo(f"{size}/{nth}")
                    member.size = size
                    archive.addfile(member, io.BytesIO(rng.randbytes(size)))
            records += count
        return records

    return pantry.custom("mixed-sizes", write, CAT)


def unequal_inputs(pantry: Pantry) -> Dataset:
    """Nine tenths of the events in the last input, behind hundreds of small ones."""

    def write(inputs: Path) -> int:
        plain = pantry.generated(replace(EVENTS, gzip_level=0, files=1))
        with files_under(plain.inputs)[0].open("rb") as lines, (inputs / "rest.tsv").open("wb") as rest:
            write_parts(inputs, itertools.islice(lines, plain.records // 10), 1 + plain.records // 5000)
            shutil.copyfileobj(lines, rest)
        pantry.gzip(inputs)
        return plain.records

    return pantry.custom("unequal-inputs", write, IGZIP)


def write_parts(inputs: Path, lines: Iterable[bytes], lines_each: int) -> int:
    source, count = iter(lines), 0
    while part := list(itertools.islice(source, lines_each)):
        (inputs / f"part-{count}.tsv").write_bytes(b"".join(part))
        count += len(part)
    return count


def real_texts() -> Iterator[tuple[Path, bytes]]:
    paths = [path for folder in TEXT_FOLDERS for path in sorted(files_under(folder)) if not path.is_symlink()]
    if not paths:
        raise BenchError(
            f"there is no real text in {' or '.join(map(str, TEXT_FOLDERS))}; choose cases with --only"
        )
    for path in paths:
        text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        if b"\0" not in text and str(path).isprintable():
            yield path, text
