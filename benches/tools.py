"""The settings, and how programs are built, run and timed."""

import hashlib
import json
import math
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO

BENCHES = Path(__file__).resolve().parent

# Each C++ program: its source, its flags, and the Debian package of its library.
NATIVE = {
    "measure": ("measure.cc", "-static", "g++"),
    "generate": ("generator/generate.cc", "-ldeflate", "libdeflate-dev"),
    "tinycdb": ("drivers/tinycdb.cc", "-lcdb", "libcdb-dev"),
    "lmdb": ("drivers/lmdb.cc", "-llmdb", "liblmdb-dev"),
    "rocksdb": ("drivers/rocksdb.cc", "-lrocksdb -fno-rtti", "librocksdb-dev"),
    "rocksdb-zstd": ("drivers/rocksdb.cc", "-lrocksdb -fno-rtti -DWITH_ZSTD", "librocksdb-dev"),
    "sqlite": ("drivers/sqlite.cc", "-lsqlite3", "libsqlite3-dev"),
}

# Commands whose Debian package has another name.
PACKAGES = {"igzip": "isal", "xz": "xz-utils", "javac": "default-jdk-headless"}


class BenchError(Exception):
    """Something is missing, failed or answered wrongly. The text says what."""


class Settings:
    """What the command line has set. `run.py` explains each."""

    blobpack: Path
    python: Path | None
    work: Path
    scale: float
    seed: int
    cores: int
    peer_threads: int | None
    no_cat: bool


settings = Settings()


def say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


@dataclass(frozen=True)
class Command:
    words: tuple[str, ...]
    stdin: Path

    def __str__(self) -> str:
        return shlex.join(self.words)


def command(*words: object, stdin: Path = Path(os.devnull)) -> Command:
    return Command(tuple(map(str, words)), stdin)


def shell(script: str, stdin: Path = Path(os.devnull)) -> Command:
    return command("bash", "-e", "-o", "pipefail", "-c", script, stdin=stdin)


def pipeline(*stages: Command) -> Command:
    return shell(" | ".join(map(str, stages)), stages[0].stdin)


def on_all_cores(paths: Path, *words: object) -> Command:
    """Shares out a list of NUL-ended paths among as many copies of a command as there are cores."""
    each = math.ceil(paths.read_bytes().count(0) / settings.cores)
    return command("xargs", "-0", f"-P{settings.cores}", f"-n{each}", *words, stdin=paths)


def cat_tree(path: Path) -> Command:
    return command("find", path, "-type", "f", "-exec", "cat", "{}", "+")


def run[T](job: Command, read: Callable[[IO[bytes]], T] | None = None) -> tuple[T | None, str]:
    """Runs a command that must succeed. Gives what `read` makes of its stdout, and the end of its stderr."""
    stdout = subprocess.PIPE if read else subprocess.DEVNULL
    with job.stdin.open("rb") as stdin, tempfile.TemporaryFile() as stderr:
        with subprocess.Popen(job.words, stdin=stdin, stdout=stdout, stderr=stderr) as child:
            answer = read(child.stdout) if read and child.stdout else None
        stderr.seek(0)
        said = stderr.read()[-2000:].decode(errors="replace").strip()
    if child.returncode:
        raise BenchError(f"status {child.returncode} from {job}\n{said}")
    return answer, said


def output(job: Command) -> bytes:
    return run(job, lambda stdout: stdout.read())[0] or b""


@dataclass(frozen=True)
class Sample:
    seconds: float
    cpu_seconds: float
    peak_bytes: int
    """Peak resident memory, mapped files included; for a pipeline, that of its largest process."""


def measure(job: Command, keep_stdout: bool) -> tuple[Sample, bytes]:
    """Times a whole process, unless it times a part of itself and ends its stderr with `seconds=N`."""
    with tempfile.NamedTemporaryFile() as report:
        launched = command(native("measure"), report.name, *job.words, stdin=job.stdin)
        stdout, said = run(launched, (lambda stdout: stdout.read()) if keep_stdout else None)
        seconds, cpu_seconds, peak_bytes = report.read().split()
    own = re.search(r"seconds=(\S+)$", said)
    return Sample(float(own[1] if own else seconds), float(cpu_seconds), int(peak_bytes)), stdout or b""


def files_under(path: Path) -> list[Path]:
    return sorted(Path(folder, name) for folder, _, names in os.walk(path) for name in names)


def emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder


def require(program: str) -> str:
    if not shutil.which(program):
        package = PACKAGES.get(program, program)
        raise BenchError(f"cannot find {program}; on Debian: apt-get install {package}")
    return program


@cache
def native(name: str) -> Path:
    """Compiles a C++ program, unless these very sources were compiled before. Its name shows them."""
    source, flags, package = NATIVE[name]
    program = settings.work / "bin" / f"{name}-{fingerprint(BENCHES / source)}"
    if not program.exists():
        say(f"compiling {name}")
        program.parent.mkdir(parents=True, exist_ok=True)
        options = f"-std=c++23 -O3 -march=native -Wall -Wextra -pthread {flags}".split()
        if subprocess.call([require("g++"), BENCHES / source, "-o", program, *options]):
            raise BenchError(f"cannot compile {source}; on Debian it needs: apt-get install {package}")
    return program


def fingerprint(source: Path) -> str:
    """A hash of a source file and of the local headers that it includes."""
    text = source.read_text()
    text += "".join(fingerprint(source.parent / name) for name in re.findall('#include "(.*)"', text))
    return hashlib.sha256(text.encode()).hexdigest()[:8]


@cache
def python_with(name: str, *requirements: object) -> Path:
    """The Python of a venv with these packages. pip builds a folder anew, and keeps the others."""
    venv = settings.work / "venvs" / name
    if not (venv / "bin" / "pip").exists():
        run(command(sys.executable, "-m", "venv", venv))
    run(command(venv / "bin" / "pip", "install", *requirements))
    return venv / "bin" / "python"


@cache
def built(target: str) -> Path:
    """Builds a program of this checkout in release mode."""
    words = [require("cargo"), "build", "--release", target, "--message-format=json-render-diagnostics"]
    build = subprocess.run(words, cwd=BENCHES.parent, stdout=subprocess.PIPE, check=False)
    if build.returncode:
        raise BenchError(f"cannot build {target}; see cargo's messages above")
    programs = (json.loads(line).get("executable") for line in build.stdout.splitlines())
    return Path([*filter(None, programs)][-1])
