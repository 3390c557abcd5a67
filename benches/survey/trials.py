"""Commands to time, each with the plainer work that it cannot be much quicker than."""

import shlex
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

from harness import process
from harness.bench import Bench, clear
from harness.process import Command, command, on_all_cores, pipeline, shell
from survey.datasets import CAT, Dataset

WANTED_KEYS = 50_000
NOTHING = {"empty process": command("true")}


@dataclass(frozen=True)
class Trial:
    job: Command
    limits: dict[str, Command]
    """The slowest of these is the limit."""
    reads: list[Path]
    """What to drop from the page cache for a cold run."""
    prepare: Callable[[], object] = lambda: None
    """Called before each run, when the scratch folder is empty."""
    records: int | None = None
    """What the job's JSON report must say."""


class Stores:
    """Packed stores that several trials start from. They last for one invocation."""

    def __init__(self, bench: Bench) -> None:
        self.bench, self.folder = bench, bench.work / "wide" / "stores"
        clear(self.folder)

    def of(self, data: Dataset) -> Path:
        store = self.folder / data.folder.name
        if not store.exists():
            pack = self.bench.blobpack(store, "pack", "--json", *data.options, data.inputs)
            process.expect_records(str(pack), process.run(pack, process.read_all) or b"", data.records)
        return store

    def wanted(self, data: Dataset) -> Path:
        """Keys of the store, in an order that has nothing to do with where they lie."""

        def sample(listing: IO[bytes]) -> bytes:
            keys = sorted(listing, key=lambda key: key[::-1])
            return b"".join(keys[:: 1 + len(keys) // WANTED_KEYS])

        wanted = self.folder / f"{data.folder.name}.keys"
        if not wanted.exists():
            wanted.write_bytes(process.run(self.bench.blobpack(self.of(data), "ls"), sample) or b"")
        return wanted


class Trials:
    """Builds trials for one number of threads."""

    def __init__(self, stores: Stores, threads: int) -> None:
        self.bench, self.stores, self.threads = stores.bench, stores, threads
        self.scratch = self.bench.work / "wide" / "scratch"
        self.new_store = self.scratch / "store"

    def blobpack(self, store: Path, *words: object) -> Command:
        return self.bench.blobpack(store, "--threads", self.threads, *words)

    def unpacking(self, data: Dataset) -> dict[str, Command]:
        name = "plain read" if data.unpack == CAT else f"{data.unpack[0]} alone"
        return {name: on_all_cores(command(*data.unpack), data.input_list, data.files, self.threads)}

    def copying(self, source: Path) -> dict[str, Command]:
        copy = shlex.quote(str(self.scratch / "copy"))
        read = command("find", source, "-type", "f", "-exec", "cat", "{}", "+")
        return {"copy and sync": shell(f"{read} > {copy} && sync {copy}")}

    def pack(self, data: Dataset, *options: str) -> Trial:
        job = self.blobpack(self.new_store, "pack", "--json", *data.options, *options, data.inputs)
        return Trial(
            job, self.unpacking(data) | self.copying(data.inputs), [data.inputs], records=data.records
        )

    def pack_stdin(self, data: Dataset) -> Trial:
        cat = command("xargs", "-0", "cat", stdin=data.input_list)
        job = pipeline(cat, self.blobpack(self.new_store, "pack", "--json", *data.options))
        return replace(self.pack(data), job=job, limits={"igzip alone": pipeline(cat, command(*data.unpack))})

    def job(self, data: Dataset) -> Trial:
        """Every step of a cluster's pack, one after another."""
        blobpack = self.blobpack(self.new_store, "job")
        script = f"""set -e
            plan=$({blobpack} plan {shlex.quote(str(data.inputs))} --tasks 2 --json)
            field() {{ [[ $plan =~ \\"$1\\":\\ *\\"?([^,\\"}}]+) ]] && echo "${{BASH_REMATCH[1]}}"; }}
            id=$(field job)
            for step in map reduce; do
                for ((n = 0, count = $(field ${{step}}s); n < count; n++)); do
                    {blobpack} $step $id $n >&2
                done
            done
            {blobpack} commit $id --json"""
        return replace(self.pack(data), job=shell(script))

    def scan(self, data: Dataset, *words: object) -> Trial:
        """A command that goes through the whole store."""
        store = self.stores.of(data)
        return Trial(self.blobpack(store, *words), self.unpacking(data), [store, data.inputs])

    def verify(self, data: Dataset) -> Trial:
        return replace(self.scan(data, "verify", "--json"), records=data.records)

    def get_many(self, data: Dataset, *options: str) -> Trial:
        return self.scan(data, "get", "--keys-from", self.stores.wanted(data), *options)

    def to_files(self, tars: Dataset) -> Trial:
        untar = command("xargs", "-0", "-n1", "tar", "-C", self.scratch, "-xf", stdin=tars.input_list)
        return replace(self.scan(tars, "dump", "--to", "files", "-C", self.scratch), limits={"tar -x": untar})

    def glance(self, data: Dataset, *words: object) -> Trial:
        """A command whose work should not grow with the store."""
        return replace(self.scan(data, *words), limits=NOTHING)

    def some_key(self, data: Dataset) -> str:
        return self.stores.wanted(data).read_text().partition("\n")[0]

    def rewrite(self, data: Dataset, *words: object) -> Trial:
        """A command that changes a copy of the store."""
        store = self.stores.of(data)

        def copy() -> None:
            shutil.copytree(store, self.new_store)

        return Trial(
            self.blobpack(self.new_store, *words), self.copying(store), [store, self.new_store], copy
        )

    def merge(self, data: Dataset) -> Trial:
        store = self.stores.of(data)
        return Trial(self.blobpack(self.new_store, "merge", store), self.copying(store), [store])

    def nightly(self, data: Dataset) -> Trial:
        """Packs inputs that are all in the store already."""
        trial = self.rewrite(data, "pack", "--json", data.inputs)
        walk = command("find", data.inputs, "-printf", "%s %T@\\n")
        return replace(trial, limits={"find and stat": walk}, records=0)

    def for_each_input(self, data: Dataset, body: str) -> Command:
        loop = f"while read -r -d '' input; do {body} || exit; done"
        return replace(shell(loop), stdin=data.input_list)

    def appends(self, data: Dataset) -> Trial:
        """A pack for each input, and a count of what they stored."""
        packs = self.for_each_input(data, f'{self.blobpack(self.new_store, "pack", "-q")} "$input"')
        job = replace(
            shell(f"{packs} && {self.blobpack(self.new_store, 'stat', '--json')}"), stdin=packs.stdin
        )
        log = shlex.quote(str(self.scratch / "log"))
        limit = self.for_each_input(
            data, f'dd if="$input" of={log} oflag=append conv=notrunc,fsync status=none'
        )
        return Trial(job, {"append and sync": limit}, [data.inputs], records=data.records)
