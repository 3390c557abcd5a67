"""Running a command: for its time, or for its answer."""

import json
import math
import shlex
import subprocess
import tempfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TypeVar

from harness import BenchError

T = TypeVar("T")


@dataclass(frozen=True)
class Command:
    """A program and its arguments, and perhaps a file for its stdin."""

    words: tuple[str, ...]
    stdin: Path = Path("/dev/null")

    def __str__(self) -> str:
        return shlex.join(self.words)


def command(*words: object, stdin: Path = Path("/dev/null")) -> Command:
    return Command(tuple(map(str, words)), stdin)


def shell(script: str) -> Command:
    return command("bash", "-o", "pipefail", "-c", script)


def pipeline(*stages: Command) -> Command:
    return Command(shell(" | ".join(map(str, stages))).words, stages[0].stdin)


def on_all_cores(job: Command, paths: Path, count: int, cores: int) -> Command:
    """Shares out `count` NUL-ended paths among as many copies of a command as there are cores."""
    return command("xargs", "-0", f"-P{cores}", f"-n{math.ceil(count / cores)}", *job.words, stdin=paths)


@dataclass(frozen=True)
class Sample:
    """One run of a whole process."""

    seconds: float
    cpu_seconds: float
    peak_bytes: int
    """Peak resident memory, mapped files included; for a pipeline, that of its largest process."""


def measure(launcher: Path, job: Command, keep_stdout: bool = False) -> tuple[Sample, bytes]:
    """Times a command. Its stdout goes to /dev/null, unless it is a short report worth keeping."""
    with tempfile.NamedTemporaryFile() as report:
        launched = command(launcher, report.name, *job.words, stdin=job.stdin)
        stdout = run(launched, read_all if keep_stdout else None, shown=job)
        seconds, cpu_seconds, peak_bytes = report.read().split()
    return Sample(float(seconds), float(cpu_seconds), int(peak_bytes)), stdout or b""


def run(job: Command, read: Callable[[IO[bytes]], T] | None = None, shown: Command | None = None) -> T | None:
    """Runs a command that must succeed, and returns what `read` makes of its stdout."""
    stdout = subprocess.PIPE if read else subprocess.DEVNULL
    with job.stdin.open("rb") as stdin, tempfile.TemporaryFile() as stderr:
        with subprocess.Popen(job.words, stdin=stdin, stdout=stdout, stderr=stderr) as child:
            answer = read(child.stdout) if read and child.stdout else None
        if child.returncode:
            stderr.seek(0)
            said = stderr.read()[-2000:].decode(errors="replace").strip()
            raise BenchError(f"status {child.returncode} from {shown or job}\n{said}")
    return answer


def expect(job: Command, digest: Callable[[IO[bytes]], int], right: int) -> None:
    """Runs a command, untimed, to see that its output has the right digest."""
    found = run(job, digest)
    if found != right:
        raise BenchError(f"wrong answer from {job}: its {digest.__name__} is {found}, not {right}")


def expect_records(name: str, report: bytes, right: int) -> None:
    """`report` is blobpack's JSON, or a driver's bare count."""
    try:
        parsed = json.loads(report)
        found = parsed["records"] if isinstance(parsed, dict) else parsed
    except (ValueError, KeyError):
        found = report
    if found != right:
        raise BenchError(f"wrong answer from {name}: {found!r} records, not {right}")


def read_all(stream: IO[bytes]) -> bytes:
    return stream.read()


def pieces(stream: IO[bytes]) -> Iterable[bytes]:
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


def number(stream: IO[bytes]) -> int:
    return int(stream.read() or -1)
