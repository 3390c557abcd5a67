"""Draws the speed rows of a saved `run.py` result as an SVG chart, on stdout."""

import argparse
import json
import math
from html import escape
from pathlib import Path

from harness import BenchError, bench
from harness.report import Verdict
from harness.targets import Metric

WIDTH, LEFT, RIGHT, TOP, ROW_HEIGHT = 900, 400, 830, 76, 22
AHEAD, BEHIND, INK, GRID = "#2b6cb0", "#c05621", "#1a202c", "#e2e8f0"


def label(x: float, y: float, words: str, anchor: str = "start", size: int = 12) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" font-size="{size}">{escape(words)}</text>'


def box(left: float, right: float, top: float, height: float, colour: str) -> str:
    return f'<rect x="{left:.1f}" y="{top}" width="{right - left:.1f}" height="{height}" fill="{colour}"/>'


def draw(ratios: list[tuple[Verdict, float]], setting: str) -> str:
    """Bars grow from 1× on a scale of doublings, so that a loss shows as plainly as a win."""
    powers = [math.log2(figure) for row, ratio in ratios for figure in (ratio, row.must, 0.5, 2)]
    low, high = math.floor(min(powers)), math.ceil(max(powers))
    bottom = TOP + ROW_HEIGHT * len(ratios)

    def x(ratio: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log2(ratio) - low) / (high - low)

    parts = [
        box(0, WIDTH, 0, bottom + 36, "white"),
        label(16, 26, "How many times as fast blobpack is; a black mark is the row's target", size=16),
        label(16, 46, setting, size=10),
    ]
    for tick in (2.0**power for power in range(low, high + 1)):
        parts.append(box(x(tick) - 0.5, x(tick) + 0.5, TOP - 6, bottom - TOP + 6, GRID))
        parts.append(label(x(tick), bottom + 16, f"{tick:g}×", "middle"))
    for nth, (row, ratio) in enumerate(ratios):
        top = TOP + nth * ROW_HEIGHT
        rival = (
            row.against.replace("blobpack", "pack") if "blobpack" in row.against else row.against.split()[0]
        )
        parts += [
            label(LEFT - 10, top + 11, f"{row.work.replace('`', '')} vs {rival}", "end"),
            box(x(min(ratio, 1)), x(max(ratio, 1)), top, 14, AHEAD if ratio >= 1 else BEHIND),
            box(x(row.must) - 1, x(row.must) + 1, top - 2, 18, INK),
            label(WIDTH - 16, top + 11, f"{ratio:.2f}×", "end"),
        ]
    frame = f'viewBox="0 0 {WIDTH} {bottom + 36}" font-family="sans-serif" fill="{INK}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path, help="the JSON file that run.py saved")
    path = parser.parse_args().results
    try:
        saved = json.loads(path.read_text())
        rows = [Verdict(**row) for row in saved["rows"]]
    except (ValueError, KeyError, TypeError) as error:
        raise BenchError(f"{path} is not a file that run.py saved") from error
    ratios = [(row, row.ratio) for row in rows if row.ratio and row.metric == Metric.SPEED.value]
    if not ratios:
        raise BenchError(f"{path} compares no speeds; run run.py with its peers")
    print(draw(ratios, saved["setting"]))
    return 0


if __name__ == "__main__":
    bench.main(main)
