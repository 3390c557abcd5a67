"""Judges each row by its target, and shows the results as Markdown and as a chart."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from html import escape
from statistics import median

from contenders import BLOBPACK, Contender
from rows import Row
from tools import Sample

MEMORY_LIMIT = 350 << 20


@dataclass
class Result:
    """All runs of one contender."""

    samples: list[Sample] = field(default_factory=list)
    store_bytes: int = 0
    error: str = ""

    def figure(self, metric: str = "time") -> float:
        if metric == "memory":
            return max(sample.peak_bytes for sample in self.samples)
        if metric == "size":
            return self.store_bytes
        return median(sample.cpu_seconds if metric == "cpu" else sample.seconds for sample in self.samples)


@dataclass
class Verdict:
    """A row's outcome, as it is saved. Figures are seconds or bytes, by `metric`; 0 is none."""

    row: str
    work: str
    metric: str
    must: float | None
    aim: float | None = None
    ours: float = 0
    against: str = ""
    theirs: float = 0
    has_failed: bool = False
    peak_bytes: float = 0
    store_bytes: int = 0
    floor_seconds: float = 0
    setting: str = ""

    @property
    def ratio(self) -> float:
        if not (self.ours and self.theirs):
            return 0
        return self.theirs / self.ours if self.metric == "speed" else self.ours / self.theirs


def judge(row: Row, results: dict[Contender, Result], setting: str) -> Verdict:
    verdict, ours = (
        Verdict(row.name, row.work, row.metric, row.must, row.aim, setting=setting),
        results[row.ours],
    )
    # Without one of its rivals, a row might be won against the second best.
    verdict.has_failed = any(results[each].error for each in (row.ours, *row.rivals))
    if not ours.error:
        verdict.ours, verdict.store_bytes = ours.figure(row.metric), ours.store_bytes
        # A driver's own memory, and Spark's, says nothing of the command's.
        if not any(words in row.ours.name for words in ("key at a time", "from python", "spark")):
            verdict.peak_bytes = ours.figure("memory")
    if row.floor and not results[row.floor].error:
        verdict.floor_seconds = results[row.floor].figure()
    if row.rivals and not verdict.has_failed:
        choose = max if row.metric == "distance" else min
        rival = choose(row.rivals, key=lambda rival: results[rival].figure(row.metric))
        verdict.theirs = results[rival].figure(row.metric)
        stored, _, act = rival.name.removeprefix(BLOBPACK + " ").partition(": ")
        verdict.against = f"{act}, {stored}" if rival.tool == BLOBPACK else rival.tool
    return verdict


def most_memory(verdicts: list[Verdict]) -> Verdict:
    worst = max(verdicts, key=lambda verdict: verdict.peak_bytes)
    work = f"most memory ({worst.row})"
    return Verdict("memory", work, "memory", 1, None, worst.peak_bytes, "the limit", MEMORY_LIMIT)


def seconds(value: float) -> str:
    return "" if not value else f"{value * 1000:.3g} ms" if value < 0.1 else f"{value:.2f} s"


def mebibytes(value: float) -> str:
    return f"{value / 2**20:,.{0 if value >= 10 << 20 else 1}f} MiB" if value else ""


def table(header: str, rows: Iterable[Sequence[str]]) -> str:
    """Padded, so that it also reads well in a terminal."""
    cells = [header.split("|"), *rows]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    return "\n".join("| " + " | ".join(map(str.ljust, row, widths, strict=True)) + " |" for row in cells)


def rows_table(verdicts: list[Verdict]) -> str:
    def cells(row: Verdict) -> list[str]:
        show, target, met = mebibytes if row.metric in ("memory", "size") else seconds, "", ""
        if row.must:
            target = f"{'≥' if row.metric == 'speed' else '≤'} {row.must:g}" + f" ({row.aim or 0:g})" * bool(
                row.aim
            )
        if row.must and row.ratio:
            met = (
                "yes"
                if (row.ratio >= row.must if row.metric == "speed" else row.ratio <= row.must)
                else "**no**"
            )
        ratio = "**failed**" if row.has_failed else f"{row.ratio:.2f}×" * bool(row.ratio)
        sizes = [mebibytes(row.peak_bytes), mebibytes(row.store_bytes), seconds(row.floor_seconds)]
        return [row.row, row.work, show(row.ours), row.against, show(row.theirs), ratio, target, met, *sizes]

    farthest_first = sorted(
        verdicts,
        key=lambda row: -1 / row.ratio if row.metric == "distance" and row.ratio else 0,
        reverse=True,
    )
    header = "Row|Work|blobpack|Against|Theirs|Ratio|Target (aim)|Met|Memory|Store|`igzip` alone"
    return table(header, map(cells, farthest_first))


def contenders_table(results: list[tuple[Contender, Result]]) -> str:
    def cells(contender: Contender, result: Result) -> list[str]:
        times = [sample.seconds for sample in result.samples]
        spread = [seconds(median(times)), f"{seconds(min(times))} to {seconds(max(times))}", str(len(times))]
        sizes = [mebibytes(result.figure("memory")), mebibytes(result.store_bytes)]
        return [contender.name, *spread, seconds(result.figure("cpu")), *sizes]

    rows = (cells(contender, result) for contender, result in results if not result.error)
    return table("Contender|Median|Range|Runs|CPU time|Memory|Store", rows)


def chart(verdicts: list[Verdict]) -> str:
    """The speed rows as SVG. Bars grow from 1× by doublings, so that a loss shows as plainly as a win."""
    rows = [row for row in verdicts if row.metric == "speed" and row.ratio]
    powers = [-1, 1, *(math.log2(row.ratio) for row in rows)]
    low, high, bottom, ink = math.floor(min(powers)), math.ceil(max(powers)), 56 + 22 * len(rows), "#1a202c"

    def x(ratio: float) -> float:
        return 500 + 330 * (math.log2(ratio) - low) / (high - low)

    def label(x: float, y: float, words: str, anchor: str, size: int = 12) -> str:
        return f'<text x="{x:.0f}" y="{y}" text-anchor="{anchor}" font-size="{size}">{escape(words)}</text>'

    def box(left: float, right: float, top: float, height: float, colour: str) -> str:
        return (
            f'<rect x="{left:.1f}" y="{top}" width="{right - left:.1f}" height="{height}" fill="{colour}"/>'
        )

    title = "How many times as fast blobpack is"
    parts = [box(0, 900, 0, bottom + 36, "white"), label(16, 26, title, "start", 16)]
    for tick in (2.0**power for power in range(low, high + 1)):
        parts.append(box(x(tick) - 0.5, x(tick) + 0.5, 50, bottom - 50, "#e2e8f0"))
        parts.append(label(x(tick), bottom + 16, f"{tick:g}×", "middle"))
    for top, row in zip(range(56, bottom, 22), rows, strict=True):
        colour = "#2b6cb0" if row.ratio >= 1 else "#c05621"
        parts.append(label(490, top + 11, f"{row.work.replace('`', '')} vs {row.against}", "end"))
        parts.append(box(x(min(row.ratio, 1)), x(max(row.ratio, 1)), top, 14, colour))
        parts.append(label(884, top + 11, f"{row.ratio:.2f}×", "end"))
    frame = f'viewBox="0 0 900 {bottom + 36}" font-family="sans-serif" fill="{ink}"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', *parts, "</svg>\n"])
