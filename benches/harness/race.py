"""Running a heat's contenders in turn."""

from dataclasses import dataclass, field
from statistics import median

from harness import BenchError, say, text
from harness.bench import size_of
from harness.process import Sample
from harness.track import Entry, Track

# A peer this many times slower than the fastest will not catch up, and is not run again.
HOPELESS = 2.5


@dataclass
class Result:
    """All the runs of one contender."""

    name: str
    samples: list[Sample] = field(default_factory=list)
    store_bytes: int | None = None
    dropped: bool = False
    error: str | None = None

    @property
    def seconds(self) -> float:
        return median(sample.seconds for sample in self.samples)

    @property
    def peak_bytes(self) -> int:
        return max(sample.peak_bytes for sample in self.samples)


def race(track: Track, entries: list[Entry], rivalries: list[tuple[Entry, ...]]) -> dict[Entry, Result]:
    """A contender that fails or answers wrongly is out, and the others go on."""
    results = {entry: Result(entry.name) for entry in entries}
    for nth_round in range(track.runs):
        for entry, result in results.items():
            if result.dropped or result.error:
                continue
            try:
                if nth_round == 0:
                    entry.before_race(track)
                take_turn(track, entry, result)
            except BenchError as error:
                say(f"error: {error}")
                result.error = str(error)
        if nth_round == 0 and track.runs > 1:
            drop_hopeless(results, rivalries)
    return results


def take_turn(track: Track, entry: Entry, result: Result) -> None:
    for _ in range(entry.repeats):
        nth = len(result.samples)
        sample, report = track.measure(entry.before_run(track, nth), entry.reports)
        entry.after_run(track, nth, report)
        result.samples.append(sample)
    if store := entry.store(track):
        result.store_bytes = size_of(store)
    say(f"  {entry.name}: {text.seconds(result.samples[-1].seconds)}")


def drop_hopeless(results: dict[Entry, Result], rivalries: list[tuple[Entry, ...]]) -> None:
    for rivals in rivalries:
        peers = [results[rival] for rival in rivals if rival.is_peer and not results[rival].error]
        for peer in peers:
            peer.dropped |= peer.seconds > HOPELESS * min(other.seconds for other in peers)
