"""The rows: what is compared with what, and the ratio that it should reach."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Literal

import contenders as do
import workloads as data
from contenders import Contender, Store, get, pack, plainly, run_on
from workloads import BLOBS, CONTENTS, EVENTS, FILES, IMAGES, KEYS, Workload

LOADERS = ("tinycdb", "lmdb", "rocksdb", "sqlite", "duckdb")
PEERS = (*LOADERS, "rocksdb-zstd", "gzip", "spark")
MAPPED, ROCKSDB, ROCKSDB_ZSTD = ("tinycdb", "lmdb"), ("rocksdb",), ("rocksdb-zstd",)
LZ4, RAW = "--compress lz4", "--compress none"


@dataclass(frozen=True)
class Row:
    name: str
    work: str
    ours: Contender
    rivals: tuple[Contender, ...]
    must: float | None = None
    aim: float | None = None
    metric: Literal["speed", "time", "cpu", "memory", "size", "distance"] = "speed"
    """Speed is the best rival's time over blobpack's, so more is better. The others are blobpack's figure
    over the best rival's, or for a distance over the slowest's."""
    floor: Contender | None = None
    """Decompression alone."""


# The contenders of one heat take turns, and share their stores.
Heat = list[Row]


def cold(one: Contender) -> Contender:
    return replace(one, name=f"{one.name}, cold", is_cold=True)


def often(one: Contender, repeats: int = 5) -> Contender:
    return replace(one, repeats=repeats)


def on_one_core(one: Contender) -> Contender:
    core = str(min(os.sched_getaffinity(0)))
    return replace(one, name=f"{one.name}, one core", prefix=("taskset", "-c", core))


def changed(row: Row, suffix: str, change: Callable[[Contender], Contender]) -> Row:
    rivals, floor = tuple(map(change, row.rivals)), row.floor and change(row.floor)
    name, work = f"{row.name}-{suffix}", f"{row.work}, {suffix.replace('-', ' ')}"
    return replace(row, name=name, work=work, ours=change(row.ours), rivals=rivals, floor=floor)


def unpack(workload: Workload) -> Contender:
    return do.decompress(workload.unpack.split()[0], workload)


def versus(
    verb: str,
    work: str,
    act: Callable[[Store], Contender],
    ours: Store,
    peers: tuple[str, ...],
    *targets: float,
) -> Row:
    """Does the same with a store of ours and with each peer's. The name shows all but the usual rivals."""
    codec = {LZ4: "-lz4", RAW: "-raw"}.get(ours.options, "-zstd" * (peers == ROCKSDB_ZSTD))
    name = f"{verb}-{ours.workload}{codec}" + "-compacted" * ours.is_compacted
    work = f"{work} {ours.workload}" + f", `{ours.options}`" * bool(ours.options)
    work += ", after `compact`" * ours.is_compacted
    must, aim, *_ = *targets, None, None
    return Row(name, work, act(ours), tuple(act(Store(ours.workload, peer)) for peer in peers), must, aim)


def packs(workload: Workload, peers: tuple[str, ...], *targets: float, options: str = "") -> Row:
    row = versus("pack", "`pack`", pack, Store(workload, options=options), peers, *targets)
    return replace(row, floor=unpack(workload))


def form(workload: Workload, work: str, base: Workload, must: float, aim: float | None = 1) -> Row:
    """The same records in another form, against the usual one."""
    floor = unpack(workload) if workload.gzip_level else None
    ours, usual = pack(Store(workload)), pack(Store(base))
    return Row(f"pack-{workload}", f"`pack` {base} {work}", ours, (usual,), must, aim, floor=floor)


def compacted(workload: Workload, options: str = "") -> Store:
    return Store(workload, options=options, is_compacted=True)


def size(workload: Workload, must: float | None, aim: float | None) -> Row:
    ours, theirs = do.rewrite(Store(workload), "compact"), pack(Store(workload, "rocksdb-zstd"))
    return Row(
        f"size-{workload}-compacted", f"size after `compact`, {workload}", ours, (theirs,), must, aim, "size"
    )


def gets(store: Store, peers: tuple[str, ...], *targets: float) -> Row:
    return versus("get", "`get` many keys,", get, store, peers, *targets)


def cold_gets(store: Store, peers: tuple[str, ...]) -> Iterator[Row]:
    """blobpack overlaps its waits by itself. A program that calls RocksDB can too, with many threads."""
    row = changed(versus("get", "`get` 2,000 keys,", do.get_few, store, peers, 1.3, 2), "cold", cold)
    many = tuple(cold(do.get_few(Store(store.workload, peer), 32)) for peer in peers)
    yield row
    yield Row(f"{row.name}-32", f"{row.work}, the peer on 32 threads", row.ours, many)


def lookups(store: Store, peers: tuple[str, ...], *targets: float) -> Row:
    return versus(
        "lookup", "a key at a time,", lambda each: do.key_at_a_time(each, "get"), store, peers, *targets
    )


def lookup_overhead(workload: Workload) -> Row:
    ours, floor = (do.key_at_a_time(Store(workload), action) for action in ("get", "decompress"))
    return Row(f"lookup-{workload}-zstd", f"a key at a time, {workload}", ours, (floor,), 1.25, metric="time")


def python(name: str, work: str, ours: Store, hows: tuple[str, str], must: float, aim: float) -> Row:
    lmdb = do.from_python(Store(ours.workload, "lmdb"), hows[1])
    return Row(
        f"python-{name}",
        f"{work} from Python, {ours.workload}",
        do.from_python(ours, hows[0]),
        (lmdb,),
        must,
        aim,
    )


def main() -> Iterator[Heat]:
    events, rocksdb = pack(Store(EVENTS)), pack(Store(EVENTS, "rocksdb"))
    one_file = form(data.ONE_FILE, "as one gzip", EVENTS, 0.8)
    yield [
        packs(EVENTS, LOADERS, 1.5, 2),
        packs(EVENTS, ROCKSDB_ZSTD, 2, 4),
        packs(EVENTS, LOADERS, 2, 3, options=LZ4),
        one_file,
        replace(
            one_file, name="pack-stdin", work="the same on stdin", ours=do.pack_stdin(Store(data.ONE_FILE))
        ),
        form(data.JSONL, "as JSON Lines", EVENTS, 0.6, 0.8),
        form(data.CSV, "as CSV columns", EVENTS, 0.6, 0.8),
        form(data.CSV_QUOTED, "as JSON in CSV", EVENTS, 0.6, 0.8),
        form(data.PARQUET, "as Parquet, key and value", EVENTS, 0.7),
        form(data.PARQUET_ROWS, "as Parquet columns", EVENTS, 0.7),
        form(data.PARQUET_ONE, "as Parquet columns, one file", EVENTS, 0.7),
        Row("size-events", "size, events", events, (rocksdb,), 0.75, 0.6, "size"),
        size(EVENTS, 1.1, 1),
        Row("compact", "`compact` events", do.rewrite(Store(EVENTS), "compact"), (events,), 0.7, 1),
    ]
    yield [
        packs(BLOBS, LOADERS, 2, 3),
        form(data.TAR, "as tar.gz", BLOBS, 1, None),
        form(data.SEQ, "as SequenceFile", BLOBS, 1, None),
    ]
    yield [packs(FILES, LOADERS, 4, 5)]
    yield [changed(packs(FILES, LOADERS, 3.5, 5), "cold", cold)]
    yield [
        packs(KEYS, LOADERS, 1.2, 2),
        packs(KEYS, ROCKSDB_ZSTD, 2, 4),
        packs(KEYS, LOADERS, 2, 3, options=LZ4),
        packs(KEYS, LOADERS, options=RAW),
        size(KEYS, 1.1, 1),
    ]
    yield [packs(CONTENTS, LOADERS), packs(CONTENTS, ROCKSDB_ZSTD), size(CONTENTS, None, None)]

    for workload, usual, raw, one_key in ((EVENTS, (), 1, (0.7, 1)), (KEYS, (1.2, 2), 0.7, (1.5, 2))):
        zstd, lz4 = Store(workload), Store(workload, options=LZ4)
        yield [
            gets(zstd, ROCKSDB_ZSTD, 2, 4),
            gets(lz4, ROCKSDB, 2, 4),
            gets(zstd, ROCKSDB, *usual),
            gets(compacted(workload), ROCKSDB),
            gets(Store(workload, options=RAW), MAPPED, raw, 2),
        ]
        yield [*cold_gets(zstd, ROCKSDB_ZSTD), *cold_gets(lz4, ROCKSDB)]
        yield [lookups(lz4, ROCKSDB, *one_key), lookups(compacted(workload, LZ4), ROCKSDB, 1.5, 2)]
        yield [lookup_overhead(workload)]
    yield [gets(Store(CONTENTS), ROCKSDB_ZSTD), gets(Store(CONTENTS, options=LZ4), ROCKSDB)]
    yield [gets(Store(BLOBS), MAPPED, 1, 2), lookups(Store(BLOBS), ("lmdb",), 1, 2)]
    yield [python("getitem", "`store[key]`", Store(IMAGES), ("getitem", "lmdb_get"), 0.8, 1.2)]
    yield [
        python("get-many", "`get_many`, lz4,", Store(EVENTS, options=LZ4), ("get_many", "lmdb_loop"), 2, 3)
    ]
    ours, sqlite = (often(do.get_one(store), 40) for store in (Store(EVENTS), Store(EVENTS, "sqlite")))
    yield [Row("get-one", "`get` one key, a whole process", ours, (sqlite,), 1, 1.5)]
    gzip = do.decompress("gzip", EVENTS)
    yield [
        Row(verb, f"`{verb}` events", run_on(Store(EVENTS), verb), (gzip,), 2, 4)
        for verb in ("verify", "dump", "ls")
    ]

    # The smaller already fills the default memory of two threads.
    small, large = Store(EVENTS.scaled(0.3, "-small")), Store(EVENTS.scaled(3, "-large"))
    tenfold = Row("tenfold-time", "ten times the input: time", pack(large), (pack(small),), 12, metric="time")
    yield [
        tenfold,
        replace(
            tenfold, name="tenfold-memory", work="ten times the input: memory", must=1.2, metric="memory"
        ),
    ]
    to_large, to_small = often(do.append(large), 3), often(do.append(small), 3)
    yield [Row("append", "append 1 MB to ten times the store", to_large, (to_small,), 1.5, metric="time")]


def distance(name: str, ours: Contender, *limits: Contender) -> Row:
    return Row(f"wide-{name}", name, ours, limits, metric="distance")


def wide_pack(workload: Workload, name: str = "", options: str = "") -> Row:
    ours = pack(Store(workload, options=options))
    return distance(f"pack-{name or workload}", ours, unpack(workload), plainly("copy", workload))


def wide_read(name: str, workload: Workload, words: str) -> Row:
    return distance(name, run_on(Store(workload), words), unpack(workload))


def everyday(sized: Callable[[Workload], Workload]) -> Iterator[Row]:
    """Every command, format and codec."""
    half, quarter = EVENTS.scaled(0.5), EVENTS.scaled(0.25)
    tars = data.TAR.plain("plain-tar")
    samples = replace(
        tars, name="webdataset", format="webdataset", keys=BLOBS.records, options="--from webdataset"
    )
    forms = [
        *(EVENTS, BLOBS, data.JSONL, data.CSV, data.CSV_QUOTED, data.PARQUET_ROWS, data.SEQ, tars, samples),
        half.plain("document", "document", EVENTS.unpack, "--records Records --key user"),
        half.plain("dump", "dump", EVENTS.unpack, "--from dump"),
        replace(EVENTS, name="regex", options='--key-regex "ip":"([0-9.]+)"', has_answers=False),
        replace(EVENTS, name="cdb", format="cdb", options="--from cdb", has_answers=False),
        replace(half, name="warc", format="warc", has_answers=False),
        replace(quarter, name="small-members", format="tar", has_answers=False),
        Workload("", 60_000, 1, "real_files", "files").plain("real-files", options="--from files"),
        EVENTS.plain("uncompressed"),
        EVENTS.plain("zstd", "zstd", "zstd -dc"),
        EVENTS.plain("lz4", "lz4", "lz4 -dcm"),
        *(quarter.plain(codec, codec, f"{codec} -dc") for codec in ("bzip2", "xz")),
        *(half.plain(f"hadoop-{codec}", f"hadoop-{codec}") for codec in ("deflate", "snappy", "lz4")),
    ]
    yield from (wide_pack(sized(each), each.name) for each in forms)
    events, tars, samples = sized(EVENTS), sized(tars), sized(samples)
    store = Store(events)
    yield from (wide_pack(events, f"compress-{codec}", f"--compress {codec}") for codec in ("none", "lz4"))
    yield distance("pack-stdin", do.pack_stdin(store), plainly("pipe", events))
    yield replace(wide_pack(events), name="wide-job", work="job", ours=do.job_steps(store))
    yield distance("get-many", get(store), unpack(events))
    yield distance("get-blobs", get(Store(tars)), unpack(tars))
    yield wide_read("get-many-batch", events, "get --keys-from KEYS --to batch")
    for to in ("values", "tsv", "jsonl", "cdb", "tar", "parquet"):
        yield wide_read(f"dump-{to}", events, f"dump --to {to}")
    for how in ("--to jsonl", "--to tar", "--to parquet", "--encode base64", "--encode hex"):
        yield wide_read(f"dump-blobs-{how.split()[1]}", tars, f"dump {how}")
    yield distance("dump-files", run_on(Store(samples), "dump --to files -C DIR"), plainly("untar", samples))
    for words in ("ls", "ls --long", "ls --values", "verify", "verify --quick"):
        yield wide_read(words.replace(" --", "-"), events, words)
    for words in ("get KEY", "stat", "stat KEY", "inputs", "completions bash"):
        yield distance(words.replace(" ", "-").lower(), run_on(store, words), plainly("nothing", events))
    yield from (
        distance(verb, do.rewrite(store, verb), plainly("copy", store))
        for verb in ("compact", "rm", "repair")
    )
    yield distance("merge", do.merge(store), plainly("copy", store))


def untuned() -> Iterator[Row]:
    """Data unlike that which blobpack was tuned on."""
    for workload in (
        Workload("real-lines", 2_000_000, 1, "real_lines", wanted=50_000, options="--escape none"),
        Workload("long-keys", 100_000, 1, "long_keys", wanted=50_000),
        Workload("", 40_000, 1, "mixed_sizes", "tar", files=8).plain("mixed-sizes"),
        Workload("hot-key", 1_250_000, 1),
    ):
        yield wide_pack(workload)
        yield distance(f"get-{workload}", get(Store(workload)), unpack(workload))
    yield wide_pack(data.ONE_FILE.scaled(0.25).plain("unequal-inputs", "unequal", EVENTS.unpack))


def wide() -> Iterator[Heat]:
    """Each is set against plainer work on the same bytes: decompression, a copy, or an empty process."""
    large = [*everyday(lambda workload: workload.scaled(0.25, "-quarter")), *untuned()]
    tiny = [changed(row, "tiny", often) for row in everyday(Workload.tiny)]
    yield large
    yield [changed(row, "one-core", on_one_core) for row in large]
    yield [changed(row, "cold", cold) for row in large]
    yield tiny
    yield [changed(row, "cold", cold) for row in tiny]
    some = FILES.scaled(0.005, "-1000")
    yield [distance("nightly", do.pack_again(Store(FILES)), plainly("find", FILES))]
    yield [distance("appends", do.pack_each(Store(some)), plainly("append", some))]


def growth() -> Iterator[Heat]:
    """20 GB against 2 GB, with few open files. Time should grow with the size, and memory should not."""
    large = replace(BLOBS, name="20GB", records=666_700, keys=6667, files=1333, gzip_level=1)
    small = replace(large.scaled(0.1), name="2GB")
    steps = {"pack": pack, "verify": lambda store: run_on(store, "verify"), "get": get, "get-one": do.get_one}
    for buckets in (256, 256_000):
        stores = [Store(each, options=f"--reducers 256 --buckets {buckets}") for each in (large, small)]
        heat = []
        for name, step in steps.items():
            ours, tenth = (replace(step(store), prefix=("prlimit", "--nofile=1024")) for store in stores)
            heat.append(
                Row(f"growth-{buckets}-{name}", f"{name}, {buckets:,} buckets", ours, (tenth,), metric="time")
            )
        yield heat
    store = Store(large)
    for name, ours, *limits in (
        ("pack", pack(store), plainly("copy", large), unpack(large)),
        ("get", get(store), plainly("read", store)),
        ("verify", steps["verify"](store), plainly("read", store)),
    ):
        yield [
            Row(
                f"growth-cold-{name}",
                f"{name}, cold",
                cold(ours),
                tuple(map(cold, limits)),
                metric="distance",
            )
        ]
    million = Store(Workload("million-files", 2_000_000, 400_000, files=1_000_000))
    yield [
        Row("growth-inputs", "`pack` 1,000,000 inputs", pack(million), (pack(Store(FILES)),), metric="memory")
    ]


def spark() -> Iterator[Heat]:
    for workload in (EVENTS, BLOBS):
        store, plain = Store(workload), do.group_by_key(Store(workload, "spark"))
        yield [
            Row(
                f"job-{workload}",
                f"CPU time of `job` steps, {workload}",
                do.job_steps(store),
                (pack(store),),
                2.5,
                metric="cpu",
            ),
            Row(f"spark-{workload}", f"the Spark driver, {workload}", do.spark_driver(store), (plain,), 2),
        ]


# Each suite's heats, and how often a contender is run unless `--runs` says.
SUITES = {"main": (main, 5), "wide": (wide, 1), "growth": (growth, 1), "spark": (spark, 5)}
