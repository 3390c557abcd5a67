"""Times every command, format and codec, and lists the results by how far each is from its limit.

A limit is plainer work on the same bytes, measured in the same way: decompression alone, a copy, or an
empty process. CPU/wall shows how many cores were kept busy. Statuses and counts of records are checked.
"""

import argparse
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

from harness import BenchError, bench, process, say, text, tools
from harness.bench import Bench
from harness.process import Command, Sample, command
from survey.cases import CHORES, EVERYDAY, UNTUNED, Case
from survey.datasets import CODECS, Pantry
from survey.trials import Stores, Trial, Trials

# Runs of a few milliseconds are noisy, so they are repeated this many times as often.
TINY_REPEATS = 5


@dataclass(frozen=True)
class Mode:
    tiny: bool
    threads: int
    cold: bool = False


@dataclass(frozen=True)
class Finding:
    case: str
    mode: Mode
    sample: Sample
    limit: str
    limit_seconds: float

    @property
    def distance(self) -> float:
        return self.sample.seconds / self.limit_seconds


def parse_options() -> argparse.Namespace:
    names = [*EVERYDAY, *UNTUNED, *CHORES]
    parser = bench.parser(__doc__)
    parser.epilog = "cases: " + " ".join(names)
    add = parser.add_argument
    add("--scale", type=bench.positive(float), default=1.0, help="1, the default, is about 250 MB; 8 is 2 GB")
    add("--runs", type=bench.positive(int), default=1, help="of each, for a median (default: 1)")
    add("--only", nargs="+", default=["*"], metavar="CASE", help="cases, by name or glob: 'dump-*'")
    options = parser.parse_args()
    for pattern in options.only:
        if not any(fnmatch(name, pattern) for name in names):
            parser.error(f"no case is named {pattern}; {parser.epilog}")
    return options


def plan(cores: int) -> Iterator[tuple[str, Case, Mode]]:
    """Each mode differs in one respect from all cores and a warm cache."""
    large = list(dict.fromkeys([Mode(False, cores), Mode(False, 1), Mode(False, cores, cold=True)]))
    tiny = [Mode(True, cores), Mode(True, cores, cold=True)]
    for cases, modes in ((EVERYDAY, tiny + large), (UNTUNED, large), (CHORES, large[:1])):
        yield from ((name, case, mode) for name, case in cases.items() for mode in modes)


def set_cache(paths: list[Path], cold: bool) -> None:
    """Evicts the files' content, or reads it in. Folders and inodes stay cached either way."""
    for path in filter(Path.exists, paths):
        if not cold:
            process.run(command("find", path, "-type", "f", "-exec", "cat", "{}", "+"))
            continue
        for file in bench.files_under(path):
            with file.open("rb") as opened:
                os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


class Surveyor:
    def __init__(self, options: argparse.Namespace) -> None:
        self.bench = Bench(options)
        self.stores = Stores(self.bench)
        self.scale: float = options.scale
        self.runs: int = options.runs
        self.limits: dict[tuple[Command, bool], float] = {}

    def examine(self, name: str, case: Case, mode: Mode) -> Finding:
        trials = Trials(self.stores, mode.threads)
        trial = case(trials, Pantry(self.bench, None if mode.tiny else self.scale))
        sample = self.median_run(trial, mode, trials.scratch)
        for job in trial.limits.values():
            if (job, mode.cold) not in self.limits:
                limit_run = self.median_run(Trial(job, {}, trial.reads), mode, trials.scratch)
                self.limits[job, mode.cold] = limit_run.seconds
        seconds, limit = max((self.limits[job, mode.cold], limit) for limit, job in trial.limits.items())
        return Finding(name, mode, sample, limit, seconds)

    def median_run(self, trial: Trial, mode: Mode, scratch: Path) -> Sample:
        samples = []
        for _ in range(self.runs * (TINY_REPEATS if mode.tiny else 1)):
            shutil.rmtree(scratch, ignore_errors=True)
            scratch.mkdir(parents=True)
            trial.prepare()
            # Dirty pages cannot be evicted, and would be written at this run's expense.
            bench.settle(scratch)
            set_cache(trial.reads, mode.cold)
            sample, report = self.bench.measure(trial.job, keep_stdout=trial.records is not None)
            if trial.records is not None:
                process.expect_records(str(trial.job), report, trial.records)
            samples.append(sample)
        shutil.rmtree(scratch)
        return sorted(samples, key=lambda sample: sample.seconds)[len(samples) // 2]


def table(findings: list[Finding]) -> str:
    header = ["Case", "Threads", "Cache", "Time", "Limit", "Its time", "Distance", "CPU/wall", "Peak memory"]
    rows = (
        [
            finding.case,
            str(finding.mode.threads),
            "cold" if finding.mode.cold else "warm",
            text.seconds(finding.sample.seconds),
            finding.limit,
            text.seconds(finding.limit_seconds),
            f"{finding.distance:.1f}×",
            f"{finding.sample.cpu_seconds / finding.sample.seconds:.1f}",
            text.mebibytes(finding.sample.peak_bytes),
        ]
        for finding in sorted(findings, key=lambda finding: -finding.distance)
    )
    return text.table(header, rows)


def main() -> int:
    options = parse_options()
    tools.require("bash", "xargs", "tar", "gzip", "igzip", *CODECS)
    surveyor = Surveyor(options)
    findings: list[Finding] = []
    failures: dict[str, BenchError] = {}
    for name, case, mode in plan(surveyor.bench.cores):
        if name in failures or not any(fnmatch(name, pattern) for pattern in options.only):
            continue
        try:
            findings.append(surveyor.examine(name, case, mode))
            say(f"  {name}: {text.seconds(findings[-1].sample.seconds)}")
        except BenchError as error:
            say(f"  {name}: failed")
            failures[name] = error
    bench.clear(surveyor.stores.folder)

    print(f"{surveyor.bench.machine()}; scale {options.scale:g}, seed {options.seed}.")
    for title, tiny in (("Large data", False), ("10 records", True)):
        if chosen := [finding for finding in findings if finding.mode.tiny == tiny]:
            print(f"\n## {title}\n\n{table(chosen)}", flush=True)
    if failures:
        raise BenchError("\n".join(f"{name}: {error}" for name, error in failures.items()))
    return 0


if __name__ == "__main__":
    bench.main(main)
