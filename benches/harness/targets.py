"""The rows of the table: what is compared with what, and the ratio that it should reach."""

from dataclasses import dataclass, replace
from enum import Enum

from harness.entries import Append, Compact, Decompress, Get, GetOne, Pack, Scan
from harness.track import BLOBPACK, Entry
from workloads import SHAPES

LOADERS = ("tinycdb", "lmdb", "rocksdb", "sqlite", "duckdb")
PEERS = (*LOADERS, "gzip")
RAW = ("--compress", "none")
MEMORY_LIMIT = 350 * 2**20


class Metric(Enum):
    SPEED = "speed"
    """The best rival's time over blobpack's: more is better. For the others, less is."""
    TIME = "time"
    MEMORY = "memory"
    SIZE = "size"


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    ours: Entry
    rivals: tuple[Entry, ...]
    must: float
    aim: float | None = None
    metric: Metric = Metric.SPEED
    limit: Entry | None = None
    """Decompression alone."""


def ours(workload: str, *options: str) -> Pack:
    return Pack(BLOBPACK, workload, options)


def pack(name: str, workload: str, must: float, aim: float, *options: str) -> Row:
    peers = tuple(Pack(peer, workload) for peer in LOADERS)
    work = f"`pack` {workload}" + ", `--compress none`" * bool(options)
    return Row(name, work, ours(workload, *options), peers, must, aim, limit=Decompress("igzip", workload))


def variant(name: str, work: str, entry: Pack, base: str, must: float, aim: float | None) -> Row:
    limit = None if SHAPES[entry.workload].gzip_level == 0 else Decompress("igzip", entry.workload)
    return Row(name, f"`pack` {work}", entry, (ours(base),), must, aim, limit=limit)


def get(name: str, work: str, entry: Get, peers: tuple[str, ...], must: float, aim: float) -> Row:
    rivals = tuple(Get(Pack(peer, entry.pack.workload)) for peer in peers)
    return Row(name, f"`get` {work}", entry, rivals, must, aim)


def gets(workload: str, raw_must: float) -> list[Row]:
    name, work, packed = f"get-{workload}", f"many keys, {workload}", ours(workload)
    return [
        get(name, work, Get(packed), ("rocksdb",), 1.2, 2),
        get(f"{name}-compacted", f"{work}, after `compact`", Get(packed, True), ("rocksdb",), 2, 4),
        get(f"{name}-raw", f"{work}, `--compress none`", Get(ours(workload, *RAW)), MAPPED, raw_must, 2),
    ]


MAPPED = ("tinycdb", "lmdb")
EVENTS, SMALL, LARGE = ours("events"), ours("events-small"), ours("events-large")
GZIP = (Decompress("gzip", "events"),)
ONE_FILE = ours("one-file")

# The contenders of one heat take turns.
HEATS: list[list[Row]] = [
    [
        pack("pack-events", "events", 2, 3),
        variant("pack-one-file", "events as one gzip", ONE_FILE, "events", 0.8, 1),
        variant("pack-stdin", "the same on stdin", replace(ONE_FILE, by_stdin=True), "events", 0.8, 1),
        variant("pack-jsonl", "events as JSON Lines", ours("events-jsonl"), "events", 0.6, 0.8),
        variant("pack-csv", "events as CSV columns", ours("events-csv"), "events", 0.6, 0.8),
        variant("pack-csv-quoted", "events as JSON in CSV", ours("events-csv-quoted"), "events", 0.6, 0.8),
        variant("pack-parquet", "events as Parquet, key and value", ours("events-parquet"), "events", 0.7, 1),
        variant("pack-parquet-rows", "events as Parquet columns", ours("events-parquet-rows"), "events", 0.7, 1),
        variant("pack-parquet-one", "the same as one file", ours("one-parquet"), "events", 0.7, 1),
        Row(
            "size-events", "store size, events", EVENTS, (Pack("rocksdb", "events"),), 0.75, 0.6, Metric.SIZE
        ),
        Row("compact", "`compact` events", Compact(EVENTS), (EVENTS,), 0.7, 1),
    ],
    [
        pack("pack-blobs", "blobs", 2, 3),
        variant("pack-tar", "blobs as tar.gz", ours("blobs-tar"), "blobs", 1, None),
        variant("pack-seq", "blobs as SequenceFile", ours("blobs-seq"), "blobs", 1, None),
    ],
    [pack("pack-files", "files", 3, 5)],
    [pack("pack-keys", "keys", 1.5, 2), pack("pack-keys-raw", "keys", 2, 3, *RAW)],
    gets("events", raw_must=1),
    gets("keys", raw_must=0.7),
    [get("get-blobs", "all keys, blobs", Get(ours("blobs")), MAPPED, 1, 2)],
    [Row("get-one", "`get` one key", GetOne(EVENTS), (GetOne(Pack("sqlite", "events")),), 1, 2)],
    [Row(verb, f"`{verb}` events", Scan(EVENTS, verb), GZIP, 2, 4) for verb in ("verify", "dump", "ls")],
    [
        Row("tenfold-time", "ten times the input: time", LARGE, (SMALL,), 12, None, Metric.TIME),
        Row("tenfold-memory", "ten times the input: memory", LARGE, (SMALL,), 1.2, None, Metric.MEMORY),
    ],
    [
        Row(
            "append",
            "append 1 MB to ten times the store",
            Append(LARGE),
            (Append(SMALL),),
            1.5,
            None,
            Metric.TIME,
        )
    ],
]

ROWS = [row for heat in HEATS for row in heat]
