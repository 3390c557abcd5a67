"""What is timed. Each function here gets a run ready, and says what to run and how to check it."""

import json
import os
import shlex
import shutil
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, partial
from itertools import count
from pathlib import Path
from typing import IO

from tools import (
    BENCHES,
    BenchError,
    Command,
    built,
    cat_tree,
    command,
    emptied,
    files_under,
    native,
    on_all_cores,
    output,
    pipeline,
    python_with,
    require,
    run,
    say,
    settings,
    shell,
)
from workloads import EVENTS, Workload, duckdb, made

BLOBPACK = "blobpack"
Digest = Callable[[IO[bytes]], object]
Check = tuple[Command, Digest, int]


@dataclass(frozen=True)
class Trial:
    job: Command
    reads: Path | None = None
    """What is put in the page cache first, or dropped from it."""
    records: int | None = None
    """What the job must report on stdout, each time."""
    check: Check | None = None
    """After the first run: a command, and the right digest of its output."""
    store: Path | None = None


@dataclass(frozen=True)
class Contender:
    """Rows that name an equal one share its runs."""

    name: str
    prepare: Callable[[], Trial] = field(compare=False)
    is_cold: bool = False
    prefix: tuple[str, ...] = ()
    """A command that sets its limits."""
    repeats: int = 1
    """Runs in each round: more for commands of a few milliseconds."""
    binary: Path | None = None
    """Another build of blobpack."""

    @property
    def tool(self) -> str:
        return self.name.replace(":", " ").split()[0]


def contender[**P](prepare: Callable[P, Trial]) -> Callable[P, Contender]:
    """Puts off a call until its turn, and names it by its arguments, of which the first tells the tool."""

    def later(*arguments: P.args, **named: P.kwargs) -> Contender:
        name = " ".join(map(str, [f"{arguments[0]}:", prepare.__name__.replace("_", " "), *arguments[1:]]))
        return Contender(name, partial(prepare, *arguments, **named))

    return later


@dataclass(frozen=True)
class Store:
    """A workload as some tool stores it."""

    workload: Workload
    tool: str = BLOBPACK
    options: str = ""
    is_compacted: bool = False

    def __str__(self) -> str:
        return (
            " ".join([self.tool, self.workload.name, *self.options.split()])
            + " compacted" * self.is_compacted
        )

    def path(self, suffix: str = "") -> Path:
        """It lasts for one heat, and is this build's own."""
        return scratch() / f"{self}{suffix}-{zlib.crc32(bytes(settings.blobpack))}".replace(" ", "_")

    def fresh(self, suffix: str = "") -> Path:
        shutil.rmtree(self.path(suffix), ignore_errors=True)
        return self.path(suffix)

    def ready(self) -> Path:
        """Packs it if need be. A peer's is kept for later, since its name shows what it was made of."""
        path = self.path()
        if self.tool != BLOBPACK:
            path = (
                settings.work
                / "stores"
                / f"{native(self.tool).name}-{made(self.workload).inputs.parent.name}"
            )
        if not path.exists():
            say(f"  loading {self}")
            partial_store = self.fresh("-partial")
            run(self.pack(partial_store))
            if self.is_compacted:
                run(blobpack(partial_store, "compact"))
            path.parent.mkdir(exist_ok=True)
            partial_store.rename(path)
        return path

    def copy(self) -> Path:
        return shutil.copytree(self.ready(), self.fresh("-copy"))

    def pack_options(self) -> list[str]:
        return [*self.workload.options.split(), *self.options.split()]

    def pack(self, path: Path) -> Command:
        data = made(self.workload)
        if self.tool == BLOBPACK:
            return blobpack(path, "pack", "--json", *self.pack_options(), data.inputs)
        if settings.no_cat:
            feed = [command("xargs", "-0", require("igzip"), "-dc", stdin=data.input_list)]
        else:
            feed = [cat(self.workload), command(require("igzip"), "-dc")]
        return pipeline(*feed, self.driver("load", path))

    def get(self, path: Path, keys: Path) -> Command:
        if self.tool == BLOBPACK:
            return blobpack(path, "get", "--keys-from", keys)
        return replace(self.driver("get", path), stdin=keys)

    def driver(self, action: str, path: Path, threads: int | None = None) -> Command:
        words = [action, self.workload.kind, path, threads or settings.peer_threads or settings.cores]
        if self.tool == "duckdb":
            return command(*duckdb(*words))
        return command(built("--example=lookup") if self.tool == BLOBPACK else native(self.tool), *words)

    def written(self, job: Command, path: Path) -> Trial:
        """The trial of a job that packs the workload into `path`."""
        data = made(self.workload)
        check: Check = (self.get(path, data.wanted), crc, data.facts.get_crc)
        if self.tool == "duckdb":
            check = (self.driver("checksum", path), number, data.facts.dump_sum)
        return Trial(job, data.inputs, data.facts.records, check if self.workload.has_answers else None, path)

    def read(self, job: Command, digest: Digest | None = None, right: int = 0) -> Trial:
        return Trial(job, self.ready(), None, (job, digest, right) if digest else None, self.ready())


def scratch() -> Path:
    return settings.work / "scratch"


def blobpack(store: Path, *words: object) -> Command:
    return command(settings.blobpack, "--store", store, *words)


def cat(workload: Workload) -> Command:
    return command("xargs", "-0", "cat", stdin=made(workload).input_list)


def pieces(stream: IO[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(1 << 20), b"")


def crc(stream: IO[bytes]) -> int:
    so_far = 0
    for piece in pieces(stream):
        so_far = zlib.crc32(piece, so_far)
    return so_far


def sum_of_line_crcs(stream: IO[bytes]) -> int:
    return sum(map(zlib.crc32, stream))


def length(stream: IO[bytes]) -> int:
    return sum(map(len, pieces(stream)))


def number(stream: IO[bytes]) -> object:
    """The records in a report of blobpack's, or a driver's bare number."""
    try:
        report = json.load(stream)
        return report["records"] if isinstance(report, dict) else report
    except (ValueError, KeyError) as error:
        raise BenchError(f"cannot read a report: {error}") from error


# Writing


@contender
def pack(store: Store) -> Trial:
    return store.written(store.pack(store.fresh()), store.path())


@contender
def pack_stdin(store: Store) -> Trial:
    path = store.fresh("-stdin")
    job = blobpack(path, "pack", "--json", *store.pack_options())
    return store.written(pipeline(cat(store.workload), job), path)


@contender
def pack_again(store: Store) -> Trial:
    """All inputs are in the store already."""
    return Trial(store.pack(store.copy()), made(store.workload).inputs, records=0)


@contender
def pack_each(store: Store) -> Trial:
    path = store.fresh()
    packs = for_each_input(store.workload, f'{blobpack(path, "pack", "-q")} "$input"')
    return store.written(shell(f"{packs}; {blobpack(path, 'stat', '--json')}", packs.stdin), path)


def for_each_input(workload: Workload, body: str) -> Command:
    return shell(f"while read -r -d '' input; do {body}; done", made(workload).input_list)


@cache
def appends_to(store: Path) -> Iterator[int]:
    return count()


@contender
def append(store: Store) -> Trial:
    """Packs one more input of 1 MB, a new one each time. No other reader may share its heat."""
    records, nth = 4750, next(appends_to(store.ready()))
    inputs = files_under(made(replace(EVENTS, name="extra", records=64 * records, is_fixed=True)).inputs)
    if nth == len(inputs):
        raise BenchError("all inputs to append are used up; lower --runs")
    return Trial(
        blobpack(store.ready(), "pack", "--json", inputs[nth]), inputs[nth], records, store=store.ready()
    )


@contender
def rewrite(store: Store, verb: str) -> Trial:
    """`compact`, `repair` or `rm` of one key, on a copy."""
    data, path = made(store.workload), store.copy()
    if verb == "rm":
        return Trial(blobpack(path, verb, data.first_key), path, store=path)
    return replace(store.written(blobpack(path, verb), path), reads=path, records=None)


@contender
def merge(store: Store) -> Trial:
    path = store.fresh("-merged")
    return replace(
        store.written(blobpack(path, "merge", store.ready()), path), reads=store.ready(), records=None
    )


# Reading


@contender
def get(store: Store) -> Trial:
    data = made(store.workload)
    return store.read(store.get(store.ready(), data.wanted), crc, data.facts.get_crc)


@contender
def get_few(store: Store, threads: int | None = None) -> Trial:
    """The first 2,000 wanted keys, for a cold run. The answer is checked for all of them."""
    data, few = made(store.workload), scratch() / f"{store.workload}.keys"
    few.write_bytes(b"".join(data.wanted.read_bytes().splitlines(keepends=True)[:2000]))

    def job(keys: Path) -> Command:
        if store.tool == BLOBPACK:
            return store.get(store.ready(), keys)
        return replace(store.driver("get-cold", store.ready(), threads), stdin=keys)

    return replace(store.read(job(data.wanted), crc, data.facts.get_crc), job=job(few))


@contender
def get_one(store: Store) -> Trial:
    """By blobpack, or by the `sqlite3` shell."""
    data = made(store.workload)
    job = blobpack(store.ready(), "get", data.first_key)
    if store.tool != BLOBPACK:
        query = f"SELECT value FROM records WHERE key = '{data.first_key}' ORDER BY rowid"
        job = command(require("sqlite3"), "-readonly", store.ready() / "data", query)
    return store.read(job, crc, data.facts.first_key_crc)


@contender
def key_at_a_time(store: Store, action: str) -> Trial:
    """One thread calls the library for each key: to `get` it, or only to `decompress` its blocks."""
    data = made(store.workload)
    job = replace(store.driver(action, store.ready(), threads=1), stdin=data.wanted)
    return store.read(job, crc if action == "get" else None, data.facts.get_crc)


@contender
def from_python(store: Store, how: str) -> Trial:
    data, python = made(store.workload), settings.python or python_with("module", "lmdb", BENCHES.parent)
    kind = "text" if store.workload.kind == "text" else "blobs"
    job = command(python, BENCHES / "drivers" / "python_get.py", how, kind, store.ready(), stdin=data.wanted)
    return store.read(job, crc, data.facts.get_crc)


@contender
def run_on(store: Store, words: str) -> Trial:
    """A command that only reads. KEY stands for a key, KEYS for the wanted ones, DIR for a new folder."""
    data = made(store.workload)
    meanings = {"KEY": data.first_key, "KEYS": data.wanted, "DIR": store.fresh("-out")}
    job = blobpack(store.ready(), *(meanings.get(word, word) for word in words.split()))
    if words == "verify":
        return replace(store.read(command(*job.words, "--json")), records=data.facts.records)
    right = {"dump": data.facts.dump_sum, "ls": data.facts.ls_sum}.get(words)
    return store.read(job) if right is None else store.read(job, sum_of_line_crcs, right)


# Plainer work on the same bytes


@contender
def decompress(tool: str, workload: Workload) -> Trial:
    """`gzip` as people run it, or the workload's own decompressor on all cores."""
    data, (program, *options) = made(workload), workload.unpack.split()
    if tool == "gzip":
        job = pipeline(cat(workload), command("gzip", "-dc"))
    else:
        job = on_all_cores(data.input_list, require(program), *options)
    is_as_made = workload.gzip_level and not workload.rewrite
    return Trial(job, data.inputs, check=(job, length, data.facts.raw_bytes) if is_as_made else None)


@contender
def plainly(what: str, source: Workload | Store) -> Trial:
    path = source.ready() if isinstance(source, Store) else made(source).inputs
    out = shlex.quote(str(emptied(scratch() / "plain")))
    workload = source.workload if isinstance(source, Store) else source
    jobs = {
        "nothing": command("true"),
        "copy": shell(f"{cat_tree(path)} > {out}/copy; sync {out}/copy"),
        "read": cat_tree(path),
        "find": command("find", path, "-printf", "%s %T@\\n"),
        "untar": shell(f"xargs -0 -n1 tar -C {out} -xf", made(workload).input_list),
        "pipe": pipeline(cat(workload), command(*workload.unpack.split())),
        "append": for_each_input(workload, f'dd if="$input" of={out}/log oflag=append conv=notrunc,fsync'),
    }
    return Trial(jobs[what], path)


# As on a cluster


@contender
def job_steps(store: Store) -> Trial:
    """As any scheduler would run them: a process with one thread for each task."""
    path = store.fresh("-job")
    plan, step = blobpack(path, "job", "plan", "--json", *in_tasks(store)), blobpack(path, "-j1", "job")
    script = f"""
        read -r job maps reduces < <({plan} | {require("jq")} -r '"\\(.job) \\(.maps) \\(.reduces)"')
        seq 0 $((maps - 1)) | xargs -n1 -P{settings.cores} {step} map "$job" >&2
        seq 0 $((reduces - 1)) | xargs -n1 -P{settings.cores} {step} reduce "$job" >&2
        {step} commit "$job" --json"""
    return store.written(shell(script), path)


def in_tasks(store: Store) -> list[object]:
    return [made(store.workload).inputs, *store.pack_options(), "--tasks", settings.cores]


@cache
def spark_home() -> Path:
    python = python_with("spark", "pyspark==4.3.*")
    home = output(command(python, "-c", "import pyspark; print(pyspark.__path__[0], end='')")).decode()
    os.environ.update(SPARK_HOME=home, PYSPARK_PYTHON=str(python), SPARK_LOCAL_IP="127.0.0.1")
    os.environ.update(SPARK_LOCAL_DIRS=str(settings.work / "spark" / "shuffle"))
    return Path(home)


def spark_submit(*words: object) -> Command:
    """Both jobs get the same Spark, with a heap in which the plain one never spills."""
    options = [f"--master=local[{settings.cores}]", "--driver-memory=4g", "--conf=spark.ui.enabled=false"]
    return command(spark_home() / "bin" / "spark-submit", *options, *words)


@contender
def spark_driver(store: Store) -> Trial:
    path, driver = store.fresh("-spark"), BENCHES.parent / "contrib" / "spark" / "spark_pack.py"
    job = spark_submit(driver, "--blobpack", settings.blobpack, "--store", path, *in_tasks(store))
    return replace(store.written(job, path), records=None)


@cache
def plain_job() -> Path:
    classes, jar = settings.work / "spark" / "classes", settings.work / "spark" / "plain.jar"
    source = BENCHES / "drivers" / "GroupByKey.java"
    run(command(require("javac"), "-proc:none", "-cp", spark_home() / "jars/*", "-d", classes, source))
    run(command("jar", "cf", jar, "-C", classes, "."))
    return jar


@contender
def group_by_key(store: Store) -> Trial:
    """A plain Spark job, which writes Hadoop MapFiles."""
    data, path = made(store.workload), store.fresh()
    values = "text" if store.workload.kind == "text" else "base64"
    job = spark_submit("--class=GroupByKey", plain_job(), "pack", data.inputs, path, 8, values)
    checksum = command("java", "-cp", f"{plain_job()}:{spark_home()}/jars/*", "GroupByKey", "checksum", path)
    synced = shell(f"{job}; sync {shlex.quote(str(path))}/*/*")
    return Trial(synced, data.inputs, check=(checksum, number, data.facts.dump_sum), store=path)
