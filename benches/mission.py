"""Packs, verifies and reads keys of 100 blobs of 30 KB each, at one size and at a tenth of it.

Time should grow with the size, and memory should not. Inputs and stores are deleted afterwards.
"""

import argparse
import resource
import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import workloads
from harness import BenchError, bench, process, say, text
from harness.bench import Bench
from harness.process import Sample
from workloads import BLOBS, Shape, Workload

VALUES_A_KEY, VALUE_BYTES, VALUES_AN_INPUT = 100, 30_000, 500
REDUCERS, OPEN_FILES = 256, 1024

# Inputs and a store, and on the way to many buckets a second copy of the store.
DISK_FOR_A_BYTE = 3.2


def parse_options() -> argparse.Namespace:
    parser = bench.parser(__doc__)
    add = parser.add_argument
    add("--gigabytes", type=bench.positive(float), required=True, metavar="N", help="of values")
    add("--buckets", type=bench.positive(int), nargs="+", default=[256, 256_000], help="default: %(default)s")
    add("--format", choices=["tsv-base64", "tar", "seq"], default="tsv-base64", help="default: %(default)s")
    return parser.parse_args()


def shape_of(gigabytes: float, input_format: str) -> Shape:
    keys = max(1, round(gigabytes * 1e9 / (VALUES_A_KEY * VALUE_BYTES)))
    records = keys * VALUES_A_KEY
    shape = replace(BLOBS, format=input_format, records=records, keys=keys, wanted=keys)
    # On noise, gzip's quickest level does as well as any. A SequenceFile compresses its own values.
    return replace(shape, files=max(1, records // VALUES_AN_INPUT), gzip_level=int(input_format != "seq"))


def steps(mission: Bench, data: Workload, store: Path, buckets: int) -> Iterator[tuple[str, Sample]]:
    bench.clear(store)
    pack = (*data.pack_options, "--reducers", REDUCERS, "--buckets", buckets, data.inputs)
    for verb, words in (("pack", pack), ("verify", ())):
        sample, report = mission.measure(mission.blobpack(store, verb, *words, "--json"), keep_stdout=True)
        process.expect_records(verb, report, data.facts.records)
        yield verb, sample
    for name, asked, right in (
        ("get, all keys", ("--keys-from", data.wanted), data.facts.get_crc),
        ("get, one key", (data.first_key(),), data.facts.first_key_crc),
    ):
        get = mission.blobpack(store, "get", *asked)
        yield name, mission.measure(get)[0]
        process.expect(get, process.crc, right)


def run_size(mission: Bench, options: argparse.Namespace, gigabytes: float) -> dict[tuple[int, str], Sample]:
    samples = {}
    # A folder of its own, since everything in it is deleted.
    with tempfile.TemporaryDirectory(prefix="mission-", dir=mission.work) as name:
        data = workloads.generate(shape_of(gigabytes, options.format), mission.work, mission.seed, Path(name))
        for buckets in options.buckets:
            for step, sample in steps(mission, data, Path(name) / "store", buckets):
                say(f"  {gigabytes:g} GB, {buckets:,} buckets, {step}: {text.seconds(sample.seconds)}")
                samples[buckets, step] = sample
    return samples


def comparison(small: Sample, large: Sample) -> list[str]:
    times = [
        text.seconds(small.seconds),
        text.seconds(large.seconds),
        f"{large.seconds / small.seconds:.1f}×",
    ]
    peaks = [text.mebibytes(small.peak_bytes), text.mebibytes(large.peak_bytes)]
    return [*times, *peaks, f"{large.peak_bytes / small.peak_bytes:.2f}×"]


def main() -> int:
    options = parse_options()
    mission = Bench(options)
    needed, free = options.gigabytes * DISK_FOR_A_BYTE, shutil.disk_usage(mission.work).free / 1e9
    if needed > free:
        raise BenchError(
            f"{needed:.0f} GB are needed and {free:.0f} are free; lower --gigabytes, or move --work"
        )
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, OPEN_FILES))

    sizes = [options.gigabytes / 10, options.gigabytes]
    small, large = (run_size(mission, options, gigabytes) for gigabytes in sizes)
    header = ["Buckets", "Step"]
    for figure in ("Time", "Memory"):
        header += [*(f"{figure}, {gigabytes:g} GB" for gigabytes in sizes), "Growth"]
    rows = (
        [f"{buckets:,}", step, *comparison(small[buckets, step], large[buckets, step])]
        for buckets, step in small
    )
    print(
        f"{mission.machine()}; {options.format}, {REDUCERS} reducers, ulimit -n {OPEN_FILES}, one run each.\n"
    )
    print(text.table(header, rows))
    return 0


if __name__ == "__main__":
    bench.main(main)
