"""The benchmarks' inputs, made from a seed or from real text, and kept for the next run."""

import ctypes
import ctypes.util
import gzip
import io
import json
import random
import struct
import tarfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache
from itertools import groupby, islice
from pathlib import Path

from tools import (
    BENCHES,
    BenchError,
    command,
    emptied,
    files_under,
    native,
    on_all_cores,
    output,
    python_with,
    require,
    run,
    say,
    settings,
)

Pairs = Iterator[tuple[bytes, bytes]]


@dataclass(frozen=True)
class Workload:
    name: str
    records: int
    keys: int
    """Events draw from this many with a skew; other values go round them in turn."""
    values: str = "events"
    """One of the generator's kinds, or a name in `SOURCES`."""
    format: str = "tsv"
    """One of those in `generator/formats.h`. A source is written as `tsv`, `tar` or `files`."""
    files: int = 64
    wanted: int = 200_000
    gzip_level: int = 6
    """0 for plain files."""
    rewrite: str = ""
    """A name in `REWRITES`: what is done to the inputs afterwards."""
    options: str = ""
    """What `pack` must be told."""
    unpack: str = "igzip -dc"
    """The command that decompresses the inputs, or else just reads them."""
    has_answers: bool = True
    """False where the format changes keys or values, so that only their count is known."""
    is_fixed: bool = False
    """Whether `--scale` leaves its size alone."""

    def __str__(self) -> str:
        return self.name

    @property
    def kind(self) -> str:
        """What the peers' drivers are told of the values."""
        return self.values if self.values in ("blobs", "images") else "text"

    def scaled(self, scale: float, suffix: str = "") -> Workload:
        """Fewer or more records, with as many values to a key. Only a workload of many files loses files."""
        counts = (self.records, self.keys, self.files, self.wanted)
        records, keys, files, wanted = (max(1, round(count * scale)) for count in counts)
        files = files if self.files > 64 else min(self.files, records)
        return replace(self, name=self.name + suffix, records=records, keys=keys, files=files, wanted=wanted)

    def tiny(self) -> Workload:
        return replace(
            self, name=self.name + "-tiny", records=10, keys=min(self.keys, 10), files=1, is_fixed=True
        )

    def plain(self, name: str, rewrite: str = "", unpack: str = "cat", options: str = "") -> Workload:
        return replace(self, name=name, gzip_level=0, rewrite=rewrite, unpack=unpack, options=options)


@dataclass(frozen=True)
class Facts:
    """The right answers, worked out without any contender's help."""

    records: int
    keys: int
    raw_bytes: int
    """The size of the inputs once they are out of gzip."""
    get_crc: int
    """CRC-32 of the wanted keys' values in input order, with a newline after each unless they are blobs."""
    first_key_crc: int
    """The same, for the first wanted key alone."""
    dump_sum: int
    """The sum of the CRC-32 of every `key TAB value NEWLINE`, which is the same in any order."""
    ls_sum: int
    """The same, for every distinct `key NEWLINE`."""


@dataclass(frozen=True)
class Data:
    """A workload on disk."""

    inputs: Path
    input_list: Path
    """The inputs' paths, each ended by a NUL."""
    wanted: Path
    """Keys to ask for, one a line, all present, in random order."""
    first_key: str
    facts: Facts


@cache
def made(workload: Workload) -> Data:
    size = workload if workload.is_fixed else workload.scaled(settings.scale)
    identity = zlib.crc32(repr([size, settings.seed, native("generate").name]).encode())
    folder = settings.work / "workloads" / f"{size.name}-{size.records}-{identity:08x}"
    inputs, wanted, facts = folder / "inputs", folder / "wanted.txt", folder / "facts.json"
    if not facts.exists():
        say(f"generating {size.name}")
        (emptied(folder) / "inputs").mkdir()
        if size.values in SOURCES:
            answers = json.dumps(asdict(write_source(size, inputs, wanted))).encode()
        else:
            numbers = [settings.seed, size.records, size.keys, size.files, size.wanted, settings.cores]
            words = [folder, *numbers, size.gzip_level, size.values, size.format]
            answers = output(command(native("generate"), *words))
        if size.rewrite:
            REWRITES[size.rewrite](inputs)
        listed(inputs)
        # Written last, so that an interrupted workload is made again.
        facts.write_bytes(answers)
    first_key = wanted.read_bytes().partition(b"\n")[0].decode()
    return Data(inputs, folder / "inputs.list", wanted, first_key, Facts(**json.loads(facts.read_bytes())))


def listed(inputs: Path) -> Path:
    listing = inputs.with_suffix(".list")
    listing.write_bytes(b"".join(bytes(path) + b"\0" for path in files_under(inputs)))
    return listing


# Records that the generator does not make.


def write_source(workload: Workload, inputs: Path, wanted_file: Path) -> Facts:
    answers: defaultdict[bytes, bytearray] = defaultdict(bytearray)
    records = raw_bytes = dump_sum = 0
    pairs = enumerate(islice(SOURCES[workload.values](workload.records), workload.records))
    for part, group in groupby(pairs, lambda pair: pair[0] * workload.files // workload.records):
        lines = []
        batch = [pair for _, pair in group]
        for key, value in batch:
            answers[key] += value + b"\n" * (workload.format == "tsv")
            lines.append(b"%s\t%s\n" % (key, value))
        records, raw_bytes = records + len(lines), raw_bytes + sum(map(len, lines))
        dump_sum += sum(map(zlib.crc32, lines))
        if workload.format == "tsv":
            (inputs / f"part-{part:06}.tsv").write_bytes(b"".join(lines))
        elif workload.format == "tar":
            with tarfile.open(inputs / f"part-{part:06}.tar", "w") as archive:
                for key, value in batch:
                    member = tarfile.TarInfo(key.decode())
                    member.size = len(value)
                    archive.addfile(member, io.BytesIO(value))
        else:
            for key, value in batch:
                (inputs / key.decode()).parent.mkdir(parents=True, exist_ok=True)
                (inputs / key.decode()).write_bytes(value)
    if workload.gzip_level:
        compress("gzip")(inputs)
    wanted = random.Random(settings.seed).sample(list(answers), min(workload.wanted, len(answers)))
    wanted_file.write_bytes(b"".join(key + b"\n" for key in wanted))
    get_crc = 0
    for key in wanted:
        get_crc = zlib.crc32(answers[key], get_crc)
    ls_sum = sum(zlib.crc32(key + b"\n") for key in answers)
    return Facts(records, len(answers), raw_bytes, get_crc, zlib.crc32(answers[wanted[0]]), dump_sum, ls_sum)


def debian_contents(_: int) -> Pairs:
    """The path of each file in Debian, keyed by its package, in the order of the index."""
    indexes = sorted(Path("/var/lib/apt/lists").glob("*_main_Contents-*"))
    if not indexes:
        raise BenchError("Debian's Contents index is missing; run: apt-get install apt-file; apt-file update")
    for index in indexes:
        for line in io.BytesIO(output(command("/usr/lib/apt/apt-helper", "cat-file", index))):
            path, packages = line.rsplit(None, 1)
            yield from ((package.rpartition(b"/")[2], path) for package in packages.split(b","))


def real_files(_: int) -> Pairs:
    """This machine's documentation and C headers."""
    for path in files_under(Path("/usr/share/doc")) + files_under(Path("/usr/include")):
        if not path.is_symlink() and str(path).isprintable():
            text = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
            if b"\0" not in text:
                yield bytes(path)[1:] + b".txt", text


def real_lines(count: int) -> Pairs:
    return ((path, line) for path, text in real_files(count) for line in text.splitlines())


def long_keys(count: int) -> Pairs:
    """URLs of up to 4 KB that differ only at their ends."""
    draw = random.Random(settings.seed)
    stems = [draw.randbytes(draw.randrange(100, 2000)).hex().encode() for _ in range(50)]
    for nth in range(count):
        yield b"https://example.org/%s?page=%d" % (draw.choice(stems), draw.randrange(count)), b"%d" % nth


def mixed_sizes(count: int) -> Pairs:
    """Values of each size from 10 B to 100 MB."""
    draw = random.Random(settings.seed)
    for size in (10**power for power in range(1, 9)):
        for nth in range(max(1, min(count // 4, count * 750 // size))):
            yield b"%d/%d" % (size, nth), draw.randbytes(size)


SOURCES: dict[str, Callable[[int], Pairs]] = {
    source.__name__: source for source in (debian_contents, real_files, real_lines, long_keys, mixed_sizes)
}


# Forms that the generator does not write.


def compress(program: str, *options: str) -> Callable[[Path], object]:
    return lambda inputs: run(on_all_cores(listed(inputs), require(program), *options))


def each_file(suffix: str, change: Callable[[bytes], bytes]) -> Callable[[Path], object]:
    def rewrite(inputs: Path) -> None:
        for file in files_under(inputs):
            file.with_suffix(suffix).write_bytes(change(file.read_bytes()))
            file.unlink()

    return rewrite


def as_document(text: bytes) -> bytes:
    elements = (line.partition(b"\t")[2] for line in text.splitlines())
    return gzip.compress(b'{"Records":[%s]}' % b",".join(elements), 6)


def as_dump(text: bytes) -> bytes:
    pairs = (line.split("\t") for line in text.decode().splitlines())
    return gzip.compress("".join(json.dumps({"key": k, "value": v}) + "\n" for k, v in pairs).encode(), 6)


def in_hadoop_blocks(codec: str, text: bytes) -> bytes:
    """No common command writes these. A block fits Hadoop's default buffer of 256 KiB even if it grows."""
    if not (path := ctypes.util.find_library(codec)):
        raise BenchError(f"cannot find lib{codec}; on Debian: apt-get install lib{codec}-dev")
    library, step, framed = ctypes.CDLL(path), 200 << 10, bytearray()
    room = ctypes.create_string_buffer(2 * step)
    for block in (text[start : start + step] for start in range(0, len(text), step)):
        size = ctypes.c_size_t(len(room))
        if codec == "snappy":
            library.snappy_compress(block, ctypes.c_size_t(len(block)), room, ctypes.byref(size))
        else:
            size.value = library.LZ4_compress_default(block, room, len(block), len(room))
        framed += struct.pack(">ii", len(block), size.value) + ctypes.string_at(room, size.value)
    return bytes(framed)


def split_unequally(inputs: Path) -> None:
    """Leaves nine tenths of the only input, behind hundreds of small ones."""
    [file] = files_under(inputs)
    lines = file.read_bytes().splitlines(keepends=True)
    step = 1 + len(lines) // 5000
    for nth in range(500):
        (inputs / f"early-{nth:03}.tsv").write_bytes(b"".join(lines[nth * step : (nth + 1) * step]))
    file.write_bytes(b"".join(lines[500 * step :]))
    compress("gzip")(inputs)


def duckdb(*words: object) -> tuple[object, ...]:
    return python_with("duckdb", "duckdb"), BENCHES / "drivers" / "duck.py", *words


REWRITES: dict[str, Callable[[Path], object]] = {
    "zstd": compress("zstd", "-q", "--rm"),
    "lz4": compress("lz4", "-q", "-m", "--rm"),
    "bzip2": compress("bzip2"),
    "xz": compress("xz", "-1"),
    "hadoop-deflate": each_file(".tsv.deflate", zlib.compress),
    "hadoop-snappy": each_file(".tsv.snappy", lambda text: in_hadoop_blocks("snappy", text)),
    "hadoop-lz4": each_file(".tsv.lz4", lambda text: in_hadoop_blocks("lz4", text)),
    "document": each_file(".json.gz", as_document),
    "dump": each_file(".jsonl.gz", as_dump),
    "unequal": split_unequally,
    "parquet": lambda inputs: run(command(*duckdb("convert", "text", inputs, settings.cores))),
}

BASE64 = "--decode base64"
EVENTS = Workload("events", 5_000_000, 1_000_000)
BLOBS = Workload("blobs", 32_000, 320, "blobs", "tsv-base64", options=BASE64)
KEYS = Workload("keys", 10_000_000, 10_000_000, "short")
FILES = Workload("files", 2_000_000, 400_000, files=200_000)
IMAGES = Workload("images", 100_000, 100_000, "images", "tsv-base64", gzip_level=1, options=BASE64)
CONTENTS = Workload("contents", 8_000_000, 1, "debian_contents", wanted=20_000)

ONE_FILE = replace(EVENTS, name="one-file", files=1)
JSONL = replace(EVENTS, name="jsonl", format="jsonl", options="--key user")
CSV = replace(EVENTS, name="csv", values="event-columns", format="csv")
CSV_QUOTED = replace(EVENTS, name="csv-quoted", format="csv-quoted", options="--value json")
PARQUET = EVENTS.plain("parquet", "parquet", options="--value value")
PARQUET_ROWS = replace(JSONL, values="event-rows").plain("parquet-rows", "parquet", options="--key user")
PARQUET_ONE = replace(PARQUET_ROWS, name="parquet-one", files=1)
TAR = replace(BLOBS, name="tar", format="tar", options="")
SEQ = replace(BLOBS, format="seq").plain("seq")
