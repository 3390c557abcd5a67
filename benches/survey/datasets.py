"""Inputs of many kinds, each made on first use and kept."""

import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from harness import process, say
from harness.bench import Bench, files_under
from harness.process import command, on_all_cores
from survey import hadoop_codecs
from workloads import EVENTS, Shape

CAT, IGZIP = ("cat",), ("igzip", "-dc")

# The commands that compress files in place.
CODECS = {
    "zstd": ("zstd", "-q", "--rm"),
    "lz4": ("lz4", "-q", "-m", "--rm"),
    "bzip2": ("bzip2",),
    "xz": ("xz", "-1"),
}


@dataclass(frozen=True)
class Dataset:
    """A folder with `inputs/` and `inputs.list`, as a workload has."""

    folder: Path
    records: int
    unpack: tuple[str, ...]
    """The command that decompresses the inputs to stdout, or else just reads them."""
    options: tuple[str, ...] = ()

    @property
    def inputs(self) -> Path:
        return self.folder / "inputs"

    @property
    def input_list(self) -> Path:
        return self.folder / "inputs.list"

    @property
    def files(self) -> int:
        return self.input_list.read_bytes().count(0)


class Pantry:
    """Makes datasets of one size: `scale` 1 is about 250 MB, and `None` is 10 records."""

    def __init__(self, bench: Bench, scale: float | None) -> None:
        self.bench, self.scale = bench, scale

    def times(self, count: int) -> int:
        return 10 if self.scale is None else max(1, round(count * self.scale))

    def sized(self, shape: Shape, share: float = 1) -> Shape:
        if self.scale is None:
            return replace(shape, records=10, keys=min(shape.keys, 10), files=1)
        return shape.scaled(self.scale * share / 4)

    def generated(self, shape: Shape, share: float = 1) -> Dataset:
        return self.exactly(self.sized(shape, share))

    def many_inputs(self, count: int) -> Dataset:
        """Inputs of 10 events each."""
        files = self.times(count)
        return self.exactly(replace(EVENTS, records=10 * files, keys=2 * files, files=files))

    def exactly(self, shape: Shape) -> Dataset:
        made = self.bench.workload(shape)
        return Dataset(made.folder, made.facts.records, IGZIP if shape.gzip_level else CAT, made.pack_options)

    def custom(
        self, name: str, write: Callable[[Path], int], unpack: tuple[str, ...], *options: str
    ) -> Dataset:
        """`write` fills a folder with inputs, and says how many records they hold."""
        folder = self.bench.work / "wide" / f"{name}-{self.scale or 'tiny'}-{self.bench.seed}"
        count = folder / "records"
        if not count.exists():
            say(f"generating {name}")
            shutil.rmtree(folder, ignore_errors=True)
            (folder / "inputs").mkdir(parents=True)
            records = write(folder / "inputs")
            list_files(folder / "inputs")
            count.write_text(str(records))
        return Dataset(folder, int(count.read_text()), unpack, options)

    def compress(self, inputs: Path, *compressor: str) -> None:
        process.run(on_all_cores(command(*compressor), *list_files(inputs), self.bench.cores))

    def gzip(self, inputs: Path) -> None:
        self.compress(inputs, "gzip")

    def plain_events(self, share: float = 1) -> Dataset:
        return self.generated(replace(EVENTS, gzip_level=0), share)

    def codec(self, name: str) -> Dataset:
        def write(inputs: Path) -> int:
            plain = self.plain_events(share=0.25 if name in ("bzip2", "xz") else 1)
            shutil.copytree(plain.inputs, inputs, dirs_exist_ok=True)
            self.compress(inputs, *CODECS[name])
            return plain.records

        return self.custom(name, write, (name, "-dc", *["-m"] * (name == "lz4")))

    def hadoop_codec(self, name: str) -> Dataset:
        def write(inputs: Path) -> int:
            plain = self.plain_events(share=0.5)
            for file in files_under(plain.inputs):
                (inputs / f"{file.name}.{name}").write_bytes(
                    hadoop_codecs.COMPRESSORS[name](file.read_bytes())
                )
            return plain.records

        return self.custom(f"hadoop-{name}", write, CAT)

    def reshaped(self, name: str, reshape: Callable[[list[bytes]], bytes], *options: str) -> Dataset:
        """Events, with the `key TAB value` lines of each input rewritten."""

        def write(inputs: Path) -> int:
            plain = self.plain_events(share=0.5)
            for file in files_under(plain.inputs):
                (inputs / file.stem).write_bytes(reshape(file.read_bytes().splitlines()))
            self.gzip(inputs)
            return plain.records

        return self.custom(name, write, IGZIP, *options)


def list_files(inputs: Path) -> tuple[Path, int]:
    paths, listing = sorted(files_under(inputs)), inputs.with_suffix(".list")
    listing.write_bytes(b"".join(bytes(path) + b"\0" for path in paths))
    return listing, len(paths)
