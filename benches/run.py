"""Times blobpack beside its peers, checks every answer, and prints the results as Markdown.

The status is 0 if all ran and answered rightly, whether or not they met their targets.
"""

import argparse
import fcntl
import io
import json
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import asdict, replace
from fnmatch import fnmatch
from pathlib import Path

import report
from contenders import BLOBPACK, Contender, Trial, number, scratch
from report import Result, Verdict
from rows import PEERS, SUITES, Heat, Row
from tools import (
    BenchError,
    built,
    cat_tree,
    command,
    emptied,
    files_under,
    measure,
    output,
    run,
    say,
    settings,
)

# A peer this many times slower than the fastest will not catch up, and is not run again.
HOPELESS = 2.5


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) < float("inf"):
            raise argparse.ArgumentTypeError("must be more than 0")
        return value

    return number


def parse_options() -> argparse.Namespace:
    def path(text: str) -> Path:
        return Path(text).absolute()

    parser = argparse.ArgumentParser(description=__doc__)
    add, count, work = parser.add_argument, positive(int), Path(tempfile.gettempdir(), "blobpack-bench")
    add(
        "rows",
        nargs="*",
        default=["main"],
        help=f"names, globs, or suites: {', '.join(SUITES)} (default: main)",
    )
    add("--list", action="store_true", help="only name the rows")
    add("--prepare", action="store_true", help="only make the inputs, programs and peers' stores")
    add("--saved", action="store_true", help="only show the rows' last results, from DIR/results.json")
    add("--chart", type=path, metavar="FILE", help="also draw the speed rows as SVG")
    add("--quick", action="store_true", help="a fiftieth of the size, once: to see that all works")
    add("--scale", type=positive(float), default=1.0, help="times the usual size (default: 1)")
    add("--runs", type=count, help="of each contender (default: 5, and 1 for wide and growth)")
    add("--peers", nargs="*", choices=PEERS, default=PEERS, metavar="PEER", help=f"any of {', '.join(PEERS)}")
    add("--peer-threads", type=count, metavar="N", help="for the peers' sorts and lookups (default: --cores)")
    add("--no-cat", action="store_true", help="feed the peers by `igzip -dc FILES`, not `cat | igzip -dc`")
    add("--blobpack", type=path, metavar="PATH", help="the binary to time (default: build this checkout)")
    add("--against", type=path, metavar="PATH", help="another build of blobpack, in place of all rivals")
    add("--python", type=path, metavar="PATH", help="one that has blobpack and lmdb (default: install them)")
    add("--work", type=path, default=work, metavar="DIR", help="for inputs and stores (default: %(default)s)")
    add("--seed", type=count, default=1, help="for the generated data (default: 1)")
    add("--cores", type=count, default=2, help="confine everything to this many (default: 2)")
    options = parser.parse_args()
    if options.quick:
        options.scale, options.runs = options.scale / 50, options.runs or 1
    return options


def choose(options: argparse.Namespace) -> list[tuple[Heat, int]]:
    """The heats that are asked for, each with its number of runs."""

    def with_rivals(row: Row) -> Row:
        if options.against:
            name = row.ours.name.replace(BLOBPACK, "other-build", 1)
            other = replace(row.ours, name=name, binary=options.against)
            metric = row.metric if row.metric in ("size", "memory", "cpu") else "speed"
            return Row(f"{row.name}-against", row.work, row.ours, (other,), metric=metric)
        return replace(
            row, rivals=tuple(r for r in row.rivals if r.tool not in PEERS or r.tool in options.peers)
        )

    chosen, unused = [], set(options.rows)
    for suite, (heats, runs) in SUITES.items():
        for heat in heats():
            matches = {row: {p for p in options.rows if p == suite or fnmatch(row.name, p)} for row in heat}
            unused -= set().union(*matches.values())
            if rows := [with_rivals(row) for row in heat if matches[row]]:
                chosen.append((rows, options.runs or runs))
    if unused:
        raise BenchError(f"no row is named {', '.join(unused)}; --list '*' names them all")
    return chosen


def prepare(contender: Contender) -> Trial:
    usual = settings.blobpack
    settings.blobpack = contender.binary or usual
    try:
        return contender.prepare()
    finally:
        settings.blobpack = usual


def take_turn(contender: Contender, result: Result) -> None:
    trial, is_first = prepare(contender), not result.samples
    # Dirty pages cannot be dropped, and would be written at this run's expense.
    run(command("sync", "--file-system", settings.work))
    if trial.reads and contender.is_cold:
        # Folders and inodes stay cached.
        for file in files_under(trial.reads):
            with file.open("rb") as opened:
                os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    elif trial.reads and is_first:
        run(cat_tree(trial.reads))
    job = replace(trial.job, words=contender.prefix + trial.job.words)
    sample, stdout = measure(job, keep_stdout=trial.records is not None)
    result.samples.append(sample)
    if trial.records is not None and (found := number(io.BytesIO(stdout))) != trial.records:
        raise BenchError(f"wrong answer: {found} records, not {trial.records}")
    if trial.check and is_first:
        job, digest, right = trial.check
        if (found := run(job, digest)[0]) != right:
            raise BenchError(f"wrong answer from {job}: its {digest.__name__} is {found}, not {right}")
    if trial.store and is_first:
        result.store_bytes = sum(file.stat().st_size for file in files_under(trial.store))


def is_hopeless(peer: Contender, heat: Heat, results: dict[Contender, Result]) -> bool:
    def is_behind(row: Row) -> bool:
        fastest = min(results[rival].figure() for rival in row.rivals if not results[rival].error)
        return row.metric == "size" or results[peer].figure() > HOPELESS * fastest

    return peer.tool in PEERS and all(is_behind(row) for row in heat if peer in row.rivals)


def race(heat: Heat, runs: int) -> dict[Contender, Result]:
    """A contender that fails or answers wrongly is out, and the others go on. 0 runs only prepare."""
    results = {each: Result() for row in heat for each in (row.ours, *row.rivals, row.floor) if each}
    emptied(scratch())
    for nth in range(max(runs, 1)):
        for contender, result in results.items():
            if result.error or (nth > 0 and is_hopeless(contender, heat, results)):
                continue
            try:
                for _ in range(contender.repeats if runs else 0):
                    take_turn(contender, result)
                if runs:
                    say(f"  {contender.name}: {report.seconds(result.samples[-1].seconds)}")
                else:
                    prepare(contender)
            except BenchError as error:
                say(f"error: {contender.name}: {error}")
                result.error = str(error)
    emptied(scratch())
    return results


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    file_system = output(command("df", "--output=fstype", settings.work)).decode().split()[-1]
    processor = f"{settings.cores} cores of {model[1] if model else platform.machine()}"
    return f"{processor}, {memory:.0f} GiB, {file_system}, Linux {platform.release()}"


def main() -> None:
    options = parse_options()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: options.cores])
    vars(settings).update(vars(options), cores=len(os.sched_getaffinity(0)))
    heats = choose(options)
    rows = [row for heat, _ in heats for row in heat]
    if options.list:
        return print(report.table("Row|Work", ([row.name, row.work] for row in rows)))

    settings.work.mkdir(parents=True, exist_ok=True)
    try:
        fcntl.flock(os.open(settings.work, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        raise BenchError(f"another run is using {settings.work}; wait, or choose another --work") from error
    file = settings.work / "results.json"
    saved = {row["row"]: Verdict(**row) for row in json.loads(file.read_text())} if file.exists() else {}
    results: list[tuple[Contender, Result]] = []
    for heat, runs in [] if options.saved else heats:
        settings.blobpack = options.blobpack or built("--bin=blobpack")
        say(", ".join(row.name for row in heat))
        outcome = race(heat, 0 if options.prepare else runs)
        results += outcome.items()
        if not options.prepare:
            setting = f"{machine()}; scale {settings.scale:g}, seed {settings.seed}, median of {runs}"
            setting += (
                f"; peers on {settings.peer_threads or settings.cores} threads" + ", no cat" * settings.no_cat
            )
            saved |= {row.name: report.judge(row, outcome, setting) for row in heat}
            file.write_text(json.dumps([asdict(verdict) for verdict in saved.values()], indent=1) + "\n")

    if not options.prepare and (verdicts := [saved[row.name] for row in rows if row.name in saved]):
        print(*sorted({f"{verdict.setting}.\n" for verdict in verdicts}), sep="\n")
        print(report.rows_table([*verdicts, report.most_memory(verdicts)]))
        print(f"\n{report.contenders_table(results)}\n" * bool(results), end="")
        if options.chart:
            options.chart.write_text(report.chart(verdicts))
    if failed := [contender.name for contender, result in results if result.error]:
        raise BenchError(f"these failed, as said above: {'; '.join(failed)}")


if __name__ == "__main__":
    try:
        main()
    except (BenchError, OSError) as error:
        say(f"error: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
