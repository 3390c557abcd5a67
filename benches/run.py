"""Times blobpack beside its peers, checks every answer, and prints the results as Markdown.

The status is 0 if all ran and answered rightly, whether or not they met their targets.
"""

import argparse
import json
import subprocess
import sys
from dataclasses import asdict, replace
from fnmatch import fnmatch
from pathlib import Path

from harness import BenchError, bench, report, say, tools
from harness.entries import OnStore, Pack
from harness.race import Result, race
from harness.targets import HEATS, PEERS, ROWS, Row
from harness.track import Entry, Track


def parse_options() -> argparse.Namespace:
    parser = bench.parser(__doc__)
    parser.epilog = "rows: " + " ".join(row.name for row in ROWS)
    add, count = parser.add_argument, bench.positive(int)
    add("--scale", type=bench.positive(float), default=1.0, help="times the usual size (default: 1)")
    add("--runs", type=count, default=5, help="of each contender (default: 5)")
    add("--only", nargs="+", default=["*"], metavar="ROW", help="rows, by name or glob: 'get-*'")
    add("--peers", type=lambda text: text.split(","), default=PEERS, help=f"of {','.join(PEERS)}")
    add("--no-peers", dest="peers", action="store_const", const=[], help="time only blobpack")
    add("--peer-threads", type=count, metavar="N", help="for the peers' sorts and lookups (default: --cores)")
    add("--no-cat", action="store_true", help="feed the peers by `igzip -dc FILES`, not `cat | igzip -dc`")
    add("--json", type=Path, metavar="FILE", help="where to save the results (default: DIR/results.json)")
    add("--cluster", action="store_true", help="then run cluster.py, which times a plain Hadoop job")
    options = parser.parse_args()
    for pattern in options.only:
        if not any(fnmatch(row.name, pattern) for row in ROWS):
            parser.error(f"no row is named {pattern}; {parser.epilog}")
    for peer in set(options.peers) - set(PEERS):
        parser.error(f"no peer is named {peer}; choose from {','.join(PEERS)}")
    return options


def select(heat: list[Row], options: argparse.Namespace) -> list[Row]:
    def chosen(rivals: tuple[Entry, ...]) -> tuple[Entry, ...]:
        return tuple(rival for rival in rivals if not rival.is_peer or rival.runner in options.peers)

    rows = [row for row in heat if any(fnmatch(row.name, pattern) for pattern in options.only)]
    return [replace(row, rivals=chosen(row.rivals)) for row in rows]


def entries_of(rows: list[Row]) -> list[Entry]:
    return list(dict.fromkeys(entry for row in rows for entry in (row.ours, *row.rivals, row.limit) if entry))


def equip(track: Track, peers: set[str]) -> None:
    """Finds out what is missing before the long part starts."""
    tools.require("bash", "xargs", "igzip", *peers & {"gzip"}, *["sqlite3"] * ("sqlite" in peers))
    for peer in sorted(peers & set(tools.LIBRARIES)):
        tools.native(peer, track.work)
    if "duckdb" in peers:
        tools.duckdb_python(track.work)


def discard_unread_stores(track: Track, entries: list[Entry]) -> None:
    read = {entry.pack for entry in entries_of(ROWS) if isinstance(entry, OnStore)}
    for entry in entries:
        if isinstance(entry, Pack) and entry not in read:
            entry.discard(track)


def main() -> int:
    options = parse_options()
    heats = [rows for heat in HEATS if (rows := select(heat, options))]
    track = Track(options)
    equip(track, {entry.runner for rows in heats for entry in entries_of(rows) if entry.is_peer})

    verdicts: list[report.Verdict] = []
    results: list[Result] = []
    for rows in heats:
        say(", ".join(row.name for row in rows))
        outcome = race(track, entries_of(rows), [row.rivals for row in rows])
        verdicts += [report.judge(row, outcome) for row in rows]
        results += outcome.values()
        discard_unread_stores(track, list(outcome))
    verdicts += report.judge_memory(results)

    setting = (
        f"{track.machine()}; scale {track.scale:g}, seed {track.seed}, median of {track.runs}; "
        f"peers on {track.peer_threads} threads{' without cat' * track.no_cat}: "
        f"{', '.join(options.peers) or 'none'}"
    )
    print(f"{setting}.\n\n{report.targets_table(verdicts)}\n\n{report.contenders_table(results)}", flush=True)
    saved = {"setting": setting, "rows": [*map(asdict, verdicts)], "contenders": [*map(asdict, results)]}
    destination = options.json or track.work / "results.json"
    destination.write_text(json.dumps(saved, indent=1) + "\n")
    say(f"saved {destination}")

    if failed := [result for result in results if result.error]:
        raise BenchError("\n".join(f"{result.name}: {result.error}" for result in failed))
    if options.cluster:
        script = tools.BENCHES / "cluster.py"
        return subprocess.call([sys.executable, script, "--work", track.work, "--blobpack", track.binary])
    return 0


if __name__ == "__main__":
    bench.main(main)
