"""The contenders of `run.py`: what each runs, what it needs first, and how its answer is checked.

Entries are values, so rows that name the same one share its runs.
"""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path

from harness import process, say
from harness.bench import clear, settle
from harness.process import Command, command, expect, expect_records, on_all_cores, pipeline
from harness.track import BLOBPACK, Entry, Track
from workloads import EVENTS, Workload


@dataclass(frozen=True)
class Pack(Entry):
    """Loads a workload into a new store, synced."""

    tool: str
    workload: str
    options: tuple[str, ...] = ()
    by_stdin: bool = False
    reports = True

    @property
    def name(self) -> str:
        return " ".join([self.tool, self.workload, *self.options, *["stdin"] * self.by_stdin])

    def store(self, track: Track) -> Path:
        return track.work / "stores" / self.name.replace(" ", "_")

    def command(self, track: Track) -> Command:
        data, store = track.named(self.workload), self.store(track)
        if self.tool != BLOBPACK:
            load = track.driver(self.tool, "load", self.workload, store)
            if track.no_cat:
                return pipeline(command("xargs", "-0", "igzip", "-dc", stdin=data.input_list), load)
            return pipeline(cat(data), command("igzip", "-dc"), load)
        pack = ("pack", "--json", *data.pack_options, *self.options)
        if self.by_stdin:
            return pipeline(cat(data), track.blobpack(store, *pack))
        return track.blobpack(store, *pack, data.inputs)

    def before_race(self, track: Track) -> None:
        process.run(cat(track.named(self.workload)))

    def before_run(self, track: Track, nth: int) -> Command:
        self.discard(track)
        return self.command(track)

    def after_run(self, track: Track, nth: int, report: bytes) -> None:
        facts, store = track.named(self.workload).facts, self.store(track)
        expect_records(self.name, report, facts.records)
        if nth == 0 and self.tool == "duckdb":
            expect(track.driver(self.tool, "checksum", self.workload, store), process.number, facts.dump_sum)
        elif nth == 0:
            Get(self).check(track)
        self._receipt(track).write_text(str(self.command(track)))
        track.built.add(self)

    def build(self, track: Track) -> None:
        """Sees that the store exists. A peer's is kept between invocations; blobpack may have changed."""
        receipt = self._receipt(track)
        is_current = receipt.exists() and receipt.read_text() == str(self.command(track))
        if not is_current or (self.tool == BLOBPACK and self not in track.built):
            say(f"  loading {self.name}")
            self.after_run(track, 1, track.measure(self.before_run(track, 0), keep_stdout=True)[1])

    def discard(self, track: Track) -> None:
        self._receipt(track).unlink(missing_ok=True)
        clear(self.store(track))

    def _receipt(self, track: Track) -> Path:
        return self.store(track).with_suffix(".made-by")


@dataclass(frozen=True)
class OnStore(Entry):
    """A command on the store that a `Pack` left."""

    pack: Pack

    @property
    def name(self) -> str:
        return f"{self.pack.name}: {type(self).__name__.lower()}"

    def store(self, track: Track) -> Path:
        return self.pack.store(track)


@dataclass(frozen=True)
class Compact(OnStore):
    """Compacts a fresh copy of the store."""

    def store(self, track: Track) -> Path:
        return self.pack.store(track).with_suffix(".compacted")

    def command(self, track: Track) -> Command:
        return track.blobpack(self.store(track), "compact")

    def before_race(self, track: Track) -> None:
        self.pack.build(track)

    def before_run(self, track: Track, nth: int) -> Command:
        clear(self.store(track))
        shutil.copytree(self.pack.store(track), self.store(track))
        settle(self.store(track))
        return self.command(track)

    def after_run(self, track: Track, nth: int, report: bytes) -> None:
        if nth == 0:
            Get(self.pack, compacted=True).check(track)


@dataclass(frozen=True)
class Get(OnStore):
    """Prints the values of all the wanted keys."""

    compacted: bool = False

    @property
    def name(self) -> str:
        return super().name + " after compact" * self.compacted

    def store(self, track: Track) -> Path:
        return (Compact(self.pack) if self.compacted else self.pack).store(track)

    def command(self, track: Track) -> Command:
        pack, store, wanted = self.pack, self.store(track), track.named(self.pack.workload).wanted
        if pack.tool == BLOBPACK:
            return track.blobpack(store, "get", "--keys-from", wanted)
        return replace(track.driver(pack.tool, "get", pack.workload, store), stdin=wanted)

    def before_race(self, track: Track) -> None:
        self.pack.build(track)
        if self.compacted:
            process.run(Compact(self.pack).before_run(track, 0))
        self.check(track)

    def check(self, track: Track) -> None:
        expect(self.command(track), process.crc, track.named(self.pack.workload).facts.get_crc)


@dataclass(frozen=True)
class GetOne(OnStore):
    """Prints the values of one key, by blobpack or by the `sqlite3` shell."""

    repeats = 40

    @property
    def name(self) -> str:
        return f"{self.pack.name}: get one key"

    def command(self, track: Track) -> Command:
        key, store = track.named(self.pack.workload).first_key(), self.pack.store(track)
        if self.pack.tool == BLOBPACK:
            return track.blobpack(store, "get", key)
        query = f"SELECT value FROM records WHERE key = '{key}' ORDER BY rowid"
        return command("sqlite3", "-readonly", store / "data", query)

    def before_race(self, track: Track) -> None:
        self.pack.build(track)
        expect(self.command(track), process.crc, track.named(self.pack.workload).facts.first_key_crc)


@dataclass(frozen=True)
class Scan(OnStore):
    """`verify`, `dump` or `ls`."""

    verb: str

    @property
    def name(self) -> str:
        return f"{self.pack.name}: {self.verb}"

    def command(self, track: Track) -> Command:
        return track.blobpack(self.pack.store(track), self.verb)

    def before_race(self, track: Track) -> None:
        self.pack.build(track)
        facts = track.named(self.pack.workload).facts
        if self.verb == "verify":
            report = process.run(command(*self.command(track).words, "--json"), process.read_all)
            expect_records(self.name, report or b"", facts.records)
        else:
            right = facts.dump_sum if self.verb == "dump" else facts.ls_sum
            expect(self.command(track), process.sum_of_line_crcs, right)


@dataclass(frozen=True)
class Append(OnStore):
    """Packs one more input of 1 MB, a new one each time."""

    repeats = 3
    reports = True
    RECORDS = 4750

    def command(self, track: Track) -> Command:
        return track.blobpack(self.pack.store(track), "pack", "--json")

    def before_race(self, track: Track) -> None:
        self.pack.build(track)
        # The store is about to hold more than its workload.
        track.built.discard(self.pack)

    def before_run(self, track: Track, nth: int) -> Command:
        files = track.runs * self.repeats
        extra = track.workload(replace(EVENTS, records=self.RECORDS * files, files=files))
        return command(*self.command(track).words, extra.input_files()[nth])

    def after_run(self, track: Track, nth: int, report: bytes) -> None:
        expect_records(self.name, report, self.RECORDS)


@dataclass(frozen=True)
class Decompress(Entry):
    """Only decompresses the inputs: `gzip` as people run it, or `igzip` on all cores, which is the limit."""

    tool: str
    workload: str

    @property
    def name(self) -> str:
        return f"{self.tool} {self.workload}"

    def command(self, track: Track) -> Command:
        data = track.named(self.workload)
        if self.tool == "gzip":
            return pipeline(cat(data), command("gzip", "-dc"))
        return on_all_cores(command("igzip", "-dc"), data.input_list, data.shape.files, track.cores)

    def before_race(self, track: Track) -> None:
        expect(self.command(track), process.length, track.named(self.workload).facts.raw_bytes)


def cat(data: Workload) -> Command:
    return command("xargs", "-0", "cat", stdin=data.input_list)
