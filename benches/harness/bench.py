"""The options and surroundings that all the scripts share."""

import argparse
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import workloads
from harness import BenchError, process, tools
from harness.process import Command, Sample, command
from workloads import Shape, Workload


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < float("inf"):
            raise argparse.ArgumentTypeError("must be more than 0")
        return value

    return number


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    add = options.add_argument
    add("--blobpack", type=Path, metavar="PATH", help="the binary to time (default: build this checkout)")
    add("--work", type=Path, default=workloads.DEFAULT_WORK, metavar="DIR", help="default: %(default)s")
    add("--seed", type=positive(int), default=1, help="for the generated data (default: 1)")
    add("--cores", type=positive(int), default=2, help="confine everything to this many (default: 2)")
    return options


def main(script: Callable[[], int]) -> None:
    """Runs a script, and reports its failure without a traceback."""
    try:
        sys.exit(script())
    except (BenchError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)


class Bench:
    """One invocation of a script."""

    def __init__(self, options: argparse.Namespace) -> None:
        os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
        self.cores = len(os.sched_getaffinity(0))
        self.seed: int = options.seed
        self.work: Path = options.work.resolve()
        self.binary: Path = (options.blobpack or tools.build_blobpack()).resolve()
        if not (self.binary.is_file() and os.access(self.binary, os.X_OK)):
            raise BenchError(f"{self.binary} is not a program; check --blobpack")
        self.launcher = tools.native("measure", self.work)

    def workload(self, shape: Shape) -> Workload:
        return workloads.generate(shape, self.work, self.seed)

    def blobpack(self, store: Path, *words: object, stdin: Path = Path("/dev/null")) -> Command:
        return command(self.binary, "--store", store, *words, stdin=stdin)

    def measure(self, job: Command, keep_stdout: bool = False) -> tuple[Sample, bytes]:
        return process.measure(self.launcher, job, keep_stdout)

    def machine(self) -> str:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        models = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
        file_system = subprocess.check_output(["df", "--output=fstype", self.work], text=True).split()[-1]
        return (
            f"{self.cores} cores of {next(models, platform.machine())}, {memory:.0f} GiB, "
            f"{file_system}, Linux {platform.release()}"
        )


def files_under(path: Path) -> list[Path]:
    return [path] if path.is_file() else [file for file in path.rglob("*") if file.is_file()]


def size_of(path: Path) -> int:
    return sum(file.stat().st_size for file in files_under(path))


def clear(path: Path) -> None:
    """Removes a folder, and lets the disk settle so that the next run does not pay for the last."""
    if path.exists():
        shutil.rmtree(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    settle(path.parent)


def settle(path: Path) -> None:
    """Waits until all that was written to this file system is on disk."""
    process.run(command("sync", "--file-system", path))
