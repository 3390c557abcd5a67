"""Judging each row by its target, and printing the tables."""

from dataclasses import dataclass

from harness import text
from harness.race import HOPELESS, Result
from harness.targets import MEMORY_LIMIT, Metric, Row
from harness.track import BLOBPACK, Entry


@dataclass
class Verdict:
    """A row of the table, as it is saved. Figures are seconds or bytes, by `metric`."""

    row: str
    work: str
    metric: str
    must: float
    aim: float | None = None
    ours: float | None = None
    against: str = ""
    theirs: float | None = None
    ratio: float | None = None
    met: bool | None = None
    failed: bool = False
    peak_bytes: int | None = None
    store_bytes: int | None = None
    decompress_seconds: float | None = None


def figure(result: Result, metric: Metric) -> float:
    if metric is Metric.MEMORY:
        return result.peak_bytes
    return (result.store_bytes or 0) if metric is Metric.SIZE else result.seconds


def judge(row: Row, results: dict[Entry, Result]) -> Verdict:
    verdict = Verdict(row.name, row.work, row.metric.value, row.must, row.aim)
    ours, rivals = results[row.ours], [results[rival] for rival in row.rivals]
    # Without one of its rivals, a row might be won against the second best.
    verdict.failed = any(result.error for result in [ours, *rivals])
    if ours.error:
        return verdict
    verdict.ours = figure(ours, row.metric)
    verdict.peak_bytes, verdict.store_bytes = ours.peak_bytes, ours.store_bytes
    if row.limit and not results[row.limit].error:
        verdict.decompress_seconds = results[row.limit].seconds
    if rivals and not verdict.failed:
        best = min(rivals, key=lambda rival: figure(rival, row.metric))
        verdict.against, verdict.theirs = best.name.partition(":")[0], figure(best, row.metric)
        is_speed = row.metric is Metric.SPEED
        verdict.ratio = verdict.theirs / verdict.ours if is_speed else verdict.ours / verdict.theirs
        verdict.met = verdict.ratio >= row.must if is_speed else verdict.ratio <= row.must
    return verdict


def judge_memory(results: list[Result]) -> list[Verdict]:
    """The hungriest of blobpack's runs."""
    ours = [result for result in results if result.name.startswith(BLOBPACK) and result.samples]
    if not ours:
        return []
    worst = max(ours, key=lambda result: result.peak_bytes)
    work, peak = f"most memory ({worst.name.removeprefix(BLOBPACK).strip()})", worst.peak_bytes
    verdict = Verdict("memory", work, Metric.MEMORY.value, must=1, ours=peak, peak_bytes=peak)
    verdict.against, verdict.theirs = "the limit", MEMORY_LIMIT
    verdict.ratio, verdict.met = peak / MEMORY_LIMIT, peak <= MEMORY_LIMIT
    return [verdict]


def targets_table(verdicts: list[Verdict]) -> str:
    header = ["Row", "Work", "blobpack", "Against", "Theirs", "Ratio", "Target (aim)", "Met"]
    return text.table([*header, "Peak memory", "Store", "igzip alone"], map(target_cells, verdicts))


def target_cells(verdict: Verdict) -> list[str]:
    show = text.seconds if verdict.metric in (Metric.SPEED.value, Metric.TIME.value) else text.mebibytes
    sign = "≥" if verdict.metric == Metric.SPEED.value else "≤"
    return [
        verdict.row,
        verdict.work,
        show(verdict.ours) if verdict.ours else "",
        verdict.against,
        show(verdict.theirs) if verdict.theirs else "",
        f"{verdict.ratio:.2f}×" if verdict.ratio else "",
        f"{sign} {verdict.must:g}" + (f" ({verdict.aim:g})" if verdict.aim else ""),
        "**failed**" if verdict.failed else {True: "yes", False: "**no**", None: ""}[verdict.met],
        text.mebibytes(verdict.peak_bytes) if verdict.peak_bytes else "",
        text.mebibytes(verdict.store_bytes) if verdict.store_bytes else "",
        text.seconds(verdict.decompress_seconds) if verdict.decompress_seconds else "",
    ]


def contenders_table(results: list[Result]) -> str:
    header = ["Contender", "Median", "Range", "Runs", "CPU/wall", "Peak memory", "Store"]
    table = text.table(header, map(contender_cells, results))
    if any(result.dropped for result in results):
        table += f"\n\n† Run once, being over {HOPELESS}× slower than the fastest peer in the first round."
    return table


def contender_cells(result: Result) -> list[str]:
    if result.error:
        return [result.name, "**failed**", "", "", "", "", ""]
    times = [sample.seconds for sample in result.samples]
    return [
        result.name,
        text.seconds(result.seconds),
        f"{text.seconds(min(times))} to {text.seconds(max(times))}",
        f"{len(times)}" + " †" * result.dropped,
        f"{sum(sample.cpu_seconds for sample in result.samples) / sum(times):.1f}",
        text.mebibytes(result.peak_bytes),
        text.mebibytes(result.store_bytes) if result.store_bytes else "",
    ]
