"""The benchmarks' inputs, generated from a seed and kept for the next run.

    >>> events = workloads.folder("events", Path("/tmp/blobpack-bench"), scale=0.1)

A workload's folder holds:

    inputs/      the files to pack, in name order; for events, gzip files of `key TAB value` lines
    inputs.list  their paths, each ended by a NUL
    wanted.txt   keys to ask for, one a line, all present, in random order
    facts.json   the right answers: see `Facts`
"""

import json
import os
import shutil
import subprocess
import tempfile
from dataclasses import astuple, dataclass, replace
from pathlib import Path

from harness import BenchError, say, tools

DEFAULT_WORK = Path(tempfile.gettempdir()) / "blobpack-bench"

# What `pack` must be told of each of the generator's formats.
PACK_OPTIONS = {
    "tsv-base64": ("--decode", "base64"),
    "jsonl": ("--key", "user"),
    "csv-quoted": ("--value", "json"),
    "cdb": ("--from", "cdb"),
    "webdataset": ("--from", "webdataset"),
    "parquet": ("--value", "value"),
    "parquet-rows": ("--key", "user"),
}

# DuckDB makes these of the generator's text.
PARQUET_FROM = {"parquet": "tsv", "parquet-rows": "jsonl"}


@dataclass(frozen=True)
class Shape:
    """What to generate."""

    values: str
    """`events` (JSON of about 200 B), `event-rows` (the same, with empty fields too), `event-columns`,
    `blobs` (20 to 40 KB of noise) or `short` (25 B)."""
    format: str
    """One of those in `native/formats.h` or in `PARQUET_FROM`."""
    records: int
    keys: int
    """Events draw from this many with a skew; other values go round them in turn."""
    files: int = 64
    wanted: int = 200_000
    gzip_level: int = 6
    """0 for plain files."""

    def scaled(self, scale: float) -> "Shape":
        """Fewer or more records, with as many values to a key. Only a shape of many files loses files."""

        def times(count: int) -> int:
            return max(1, round(count * scale))

        records = times(self.records)
        files = times(self.files) if self.files > 64 else min(self.files, records)
        return replace(self, records=records, keys=times(self.keys), files=files, wanted=times(self.wanted))


EVENTS = Shape("events", "tsv", records=5_000_000, keys=1_000_000)
BLOBS = Shape("blobs", "tsv-base64", records=32_000, keys=320)
ROWS = replace(EVENTS, values="event-rows", format="parquet-rows", gzip_level=0)

SHAPES = {
    "events": EVENTS,
    "blobs": BLOBS,
    "keys": Shape("short", "tsv", records=10_000_000, keys=10_000_000),
    "files": replace(EVENTS, records=2_000_000, keys=400_000, files=200_000),
    "one-file": replace(EVENTS, files=1),
    "events-jsonl": replace(EVENTS, format="jsonl"),
    "events-csv": replace(EVENTS, values="event-columns", format="csv"),
    "events-csv-quoted": replace(EVENTS, format="csv-quoted"),
    "events-parquet": replace(EVENTS, format="parquet", gzip_level=0),
    "events-parquet-rows": ROWS,
    "one-parquet": replace(ROWS, files=1),
    "blobs-tar": replace(BLOBS, format="tar"),
    "blobs-seq": replace(BLOBS, format="seq", gzip_level=0),
    # A tenfold pair whose smaller half already fills the default memory of two threads.
    "events-small": EVENTS.scaled(0.3),
    "events-large": EVENTS.scaled(3),
}


@dataclass(frozen=True)
class Facts:
    """What the generator knows of a workload, without any contender's help."""

    records: int
    keys: int
    raw_bytes: int
    """The size of the inputs once they are out of gzip."""
    value_bytes: int
    get_crc: int
    """CRC-32 of the wanted keys' values in input order, with a newline after each unless they are blobs."""
    first_key_crc: int
    """The same, for the first wanted key alone."""
    dump_sum: int
    """The sum of the CRC-32 of every `key TAB value NEWLINE`, which is the same in any order."""
    ls_sum: int
    """The same, for every distinct `key NEWLINE`."""


@dataclass(frozen=True)
class Workload:
    """A generated workload."""

    folder: Path
    shape: Shape
    facts: Facts

    @property
    def inputs(self) -> Path:
        return self.folder / "inputs"

    @property
    def input_list(self) -> Path:
        return self.folder / "inputs.list"

    @property
    def wanted(self) -> Path:
        return self.folder / "wanted.txt"

    @property
    def pack_options(self) -> tuple[str, ...]:
        return PACK_OPTIONS.get(self.shape.format, ())

    def input_files(self) -> list[Path]:
        return [Path(path) for path in self.input_list.read_text().split("\0")[:-1]]

    def first_key(self) -> str:
        with self.wanted.open() as keys:
            return keys.readline().strip()


def folder(name: str, work: Path = DEFAULT_WORK, seed: int = 1, scale: float = 1.0) -> Path:
    """The folder of the workload `name` of `SHAPES`, generated under `work` unless it is there already."""
    return generate(SHAPES[name].scaled(scale), work, seed).folder


def generate(shape: Shape, work: Path, seed: int, parent: Path | None = None) -> Workload:
    """Generates any shape, unless it is there already. It goes under `parent`, or else under `work`."""
    generator = tools.native("generate", work)
    name = "-".join(map(str, [*astuple(shape), seed, tools.fingerprint(tools.NATIVE / "generate.cc")]))
    target = (parent or work / "workloads").resolve() / name
    facts = target / "facts.json"
    if not facts.exists():
        say(f"generating {shape.records:,} records: {shape.values} as {shape.format}")
        shutil.rmtree(target, ignore_errors=True)
        threads = len(os.sched_getaffinity(0))
        numbers = [seed, shape.records, shape.keys, shape.files, shape.wanted, threads, shape.gzip_level]
        text_format = PARQUET_FROM.get(shape.format, shape.format)
        command = map(str, [generator, target, *numbers, shape.values, text_format])
        generated = subprocess.run(list(command), stdout=subprocess.PIPE, check=False)
        if generated.returncode:
            shutil.rmtree(target, ignore_errors=True)
            raise BenchError(f"cannot generate {target}; choose a smaller size, or another disk with --work")
        if shape.format in PARQUET_FROM:
            convert = [tools.duckdb_python(work), tools.BENCHES / "harness" / "to_parquet.py", target / "inputs"]
            if subprocess.call(convert):
                raise BenchError(f"DuckDB cannot write {target} as Parquet; see its message above")
        paths = sorted(map(bytes, (target / "inputs").rglob("part-*")))
        (target / "inputs.list").write_bytes(b"".join(path + b"\0" for path in paths))
        # Written last, so that an interrupted workload is made again.
        facts.write_bytes(generated.stdout)
    return Workload(target, shape, Facts(**json.loads(facts.read_bytes())))
