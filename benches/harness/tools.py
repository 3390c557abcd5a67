"""Finding and building the programs that the benchmarks run."""

import functools
import hashlib
import json
import shutil
import subprocess
import sys
from pathlib import Path

from harness import BenchError, say

BENCHES = Path(__file__).resolve().parent.parent
NATIVE = BENCHES / "native"

# For each native program: its linker flags, and the Debian package that has its library.
LIBRARIES = {
    "measure": ("-static", "g++"),
    "generate": ("-ldeflate", "libdeflate-dev"),
    "tinycdb": ("-lcdb", "libcdb-dev"),
    "lmdb": ("-llmdb", "liblmdb-dev"),
    "rocksdb": ("-lrocksdb -fno-rtti", "librocksdb-dev"),
    "sqlite": ("-lsqlite3", "libsqlite3-dev"),
}

# Commands whose Debian package has another name.
PACKAGES = {"igzip": "isal", "xz": "xz-utils"}


def require(*commands: str) -> None:
    """Names all that is missing at once."""
    missing = [command for command in commands if not shutil.which(command)]
    if missing:
        packages = " ".join(PACKAGES.get(command, command) for command in missing)
        raise BenchError(f"cannot find {', '.join(missing)}; on Debian: apt-get install {packages}")


@functools.cache
def native(name: str, work: Path) -> Path:
    """Compiles `native/NAME.cc`, unless these very sources were compiled before."""
    source = NATIVE / f"{name}.cc"
    program = work / "bin" / f"{name}-{fingerprint(source)}"
    if program.exists():
        return program
    require("g++")
    say(f"compiling {source.name}")
    program.parent.mkdir(parents=True, exist_ok=True)
    flags, package = LIBRARIES[name]
    options = ["-std=c++20", "-O3", "-march=native", "-Wall", "-Wextra", "-pthread", *flags.split()]
    if subprocess.run(["g++", source, "-o", program, *options], check=False).returncode:
        raise BenchError(f"cannot compile {source.name}; on Debian it needs: apt-get install {package}")
    return program


def fingerprint(source: Path) -> str:
    """A hash of a source file and of the local headers that it includes."""
    text = source.read_text()
    headers = [line.split('"')[1] for line in text.splitlines() if line.startswith('#include "')]
    text += "".join(fingerprint(NATIVE / header) for header in headers)
    return hashlib.sha256(text.encode()).hexdigest()[:8]


@functools.cache
def duckdb_python(work: Path) -> Path:
    """A Python that can import DuckDB."""
    python = work / "duckdb-venv" / "bin" / "python"
    if not any(python.parent.parent.glob("lib/*/site-packages/duckdb")):
        say("installing DuckDB")
        try:
            subprocess.run([sys.executable, "-m", "venv", python.parent.parent], check=True)
            subprocess.run([python, "-m", "pip", "install", "-q", "duckdb"], check=True, stdout=sys.stderr)
        except subprocess.CalledProcessError as error:
            raise BenchError("cannot install DuckDB with venv and pip; leave it out with --peers") from error
    return python


def build_blobpack() -> Path:
    """Builds this checkout in release mode."""
    if not shutil.which("cargo"):
        raise BenchError("cannot find cargo; install Rust, or name a binary with --blobpack")
    command = ["cargo", "build", "--release", "--bin=blobpack", "--message-format=json-render-diagnostics"]
    build = subprocess.run(command, cwd=BENCHES.parent, stdout=subprocess.PIPE, check=False)
    if build.returncode:
        raise BenchError("cannot build blobpack; see cargo's messages above")
    messages = map(json.loads, build.stdout.splitlines())
    return next(Path(message["executable"]) for message in messages if message.get("executable"))
