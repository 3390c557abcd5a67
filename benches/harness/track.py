"""What a contender of `run.py` must offer, and what it is given."""

from abc import ABC, abstractmethod
from argparse import Namespace
from pathlib import Path

from harness import tools
from harness.bench import Bench
from harness.process import Command, command
from workloads import SHAPES, Workload

BLOBPACK = "blobpack"


class Track(Bench):
    """A bench with named workloads, which remembers the stores that it has built."""

    def __init__(self, options: Namespace) -> None:
        super().__init__(options)
        self.scale: float = options.scale
        self.runs: int = options.runs
        self.peer_threads: int = options.peer_threads or self.cores
        self.no_cat: bool = options.no_cat
        self.built: set[Entry] = set()

    def named(self, workload: str) -> Workload:
        return self.workload(SHAPES[workload].scaled(self.scale))

    def driver(self, peer: str, action: str, workload: str, store: Path) -> Command:
        program = [tools.native(peer, self.work)] if peer != "duckdb" else self._duckdb()
        kind = "blobs" if SHAPES[workload].values == "blobs" else "text"
        return command(*program, action, kind, store, self.peer_threads)

    def _duckdb(self) -> list[Path]:
        return [tools.duckdb_python(self.work), Path(__file__).with_name("parquet.py")]


class Entry(ABC):
    """One command in a race."""

    repeats = 1
    """Runs in each round: more for commands of a few milliseconds."""
    reports = False
    """Whether stdout is a report for `after_run`, and not data for /dev/null."""

    @property
    @abstractmethod
    def name(self) -> str:
        """Unique, and starting with the tool's name."""

    @property
    def is_peer(self) -> bool:
        return self.runner not in (BLOBPACK, "igzip")

    @property
    def runner(self) -> str:
        return self.name.split()[0]

    def store(self, track: Track) -> Path | None:
        """The store that it writes or reads."""
        return None

    @abstractmethod
    def command(self, track: Track) -> Command: ...

    @abstractmethod
    def before_race(self, track: Track) -> None:
        """Builds what it needs. A reader also has its answer checked here, which warms the page cache."""

    def before_run(self, track: Track, nth: int) -> Command:
        return self.command(track)

    def after_run(self, track: Track, nth: int, report: bytes) -> None:
        """A writer is checked here."""
        return
