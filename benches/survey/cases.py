"""Everything that `wide.py` times, by name."""

import json
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from survey import hadoop_codecs, untuned
from survey.datasets import CODECS, Dataset, Pantry
from survey.trials import Trial, Trials
from workloads import BLOBS, EVENTS, SHAPES, Shape

Case = Callable[[Trials, Pantry], Trial]
Recipe = Callable[[Pantry], Dataset]


def as_document(lines: list[bytes]) -> bytes:
    return b'{"Records":[%s]}' % b",".join(line.partition(b"\t")[2] for line in lines)


def as_dump(lines: list[bytes]) -> bytes:
    pairs = (line.decode().split("\t") for line in lines)
    return "".join(json.dumps({"key": key, "value": value}) + "\n" for key, value in pairs).encode()


def reshaped(name: str, reshape: Callable[[list[bytes]], bytes], *options: str) -> Recipe:
    return lambda pantry: pantry.reshaped(name, reshape, *options)


def made(shape: Shape) -> Recipe:
    return lambda pantry: pantry.generated(shape)


def case(trial: Callable[..., Trial], recipe: Recipe, *words: str) -> Case:
    return lambda trials, pantry: trial(trials, recipe(pantry), *words)


def with_key(trial: Callable[..., Trial], verb: str) -> Case:
    return lambda trials, pantry: trial(trials, events(pantry), verb, trials.some_key(events(pantry)))


events = made(EVENTS)
blobs = made(replace(BLOBS, format="tar", gzip_level=0))
samples = made(replace(BLOBS, format="webdataset", keys=BLOBS.records, gzip_level=0))

INPUTS: dict[str, Recipe] = {
    "from-tsv": events,
    "from-tsv-base64": made(BLOBS),
    "from-jsonl": made(SHAPES["events-jsonl"]),
    "from-json-document": reshaped(
        "document", as_document, "--from=jsonl", "--records=Records", "--key=user"
    ),
    "from-csv": made(SHAPES["events-csv"]),
    "from-csv-quoted": made(SHAPES["events-csv-quoted"]),
    "from-regex": lambda pantry: replace(events(pantry), options=("--key-regex", '"ip":"([0-9.]+)"')),
    "from-dump": reshaped("dump", as_dump, "--from=dump"),
    "from-cdb": made(replace(EVENTS, format="cdb")),
    "from-warc": made(replace(EVENTS.scaled(0.5), format="warc")),
    "from-tar": blobs,
    "from-tar-small": made(replace(EVENTS.scaled(0.25), format="tar")),
    "from-webdataset": samples,
    "from-seq": made(SHAPES["blobs-seq"]),
    "from-files": untuned.real_files,
    "codec-none": Pantry.plain_events,
    **{f"codec-{name}": partial(Pantry.codec, name=name) for name in CODECS},
    **{f"codec-hadoop-{name}": partial(Pantry.hadoop_codec, name=name) for name in hadoop_codecs.COMPRESSORS},
}

# These run on 10 records and on large data.
EVERYDAY: dict[str, Case] = {
    **{f"pack-{name}": case(Trials.pack, recipe) for name, recipe in INPUTS.items()},
    **{f"pack-compress-{name}": case(Trials.pack, events, "--compress", name) for name in ("none", "lz4")},
    "pack-stdin": case(Trials.pack_stdin, events),
    "job": case(Trials.job, events),
    "get-one": with_key(Trials.glance, "get"),
    "get-many": case(Trials.get_many, events),
    "get-many-batch": case(Trials.get_many, events, "--to", "batch"),
    "get-blobs": case(Trials.get_many, blobs),
    **{
        f"dump-{to}": case(Trials.scan, events, "dump", "--to", to)
        for to in ("values", "tsv", "jsonl", "cdb", "tar")
    },
    **{f"dump-blobs-{to}": case(Trials.scan, blobs, "dump", "--to", to) for to in ("jsonl", "tar")},
    **{
        f"dump-blobs-{name}": case(Trials.scan, blobs, "dump", "--encode", name) for name in ("base64", "hex")
    },
    "dump-files": case(Trials.to_files, samples),
    "ls": case(Trials.scan, events, "ls"),
    "ls-long": case(Trials.scan, events, "ls", "-l"),
    "ls-values": case(Trials.scan, events, "ls", "--values"),
    "stat": case(Trials.glance, events, "stat"),
    "stat-key": with_key(Trials.glance, "stat"),
    "inputs": case(Trials.glance, events, "inputs"),
    "completions": case(Trials.glance, events, "completions", "bash"),
    "verify": case(Trials.verify, events),
    "verify-quick": case(Trials.scan, events, "verify", "--quick"),
    "compact": case(Trials.rewrite, events, "compact"),
    "rm": with_key(Trials.rewrite, "rm"),
    "repair": case(Trials.rewrite, events, "repair"),
    "merge": case(Trials.merge, events),
}

UNTUNED_DATA: dict[str, Recipe] = {
    "real-lines": untuned.real_lines,
    "long-keys": untuned.long_keys,
    "mixed-sizes": untuned.mixed_sizes,
    "hot-key": made(replace(EVENTS, keys=1)),
}

UNTUNED: dict[str, Case] = {
    **{f"pack-{name}": case(Trials.pack, recipe) for name, recipe in UNTUNED_DATA.items()},
    **{f"get-{name}": case(Trials.get_many, recipe) for name, recipe in UNTUNED_DATA.items()},
    "pack-unequal-inputs": case(Trials.pack, untuned.unequal_inputs),
}

# These are about counts of files and commits, and run in one mode only.
CHORES: dict[str, Case] = {
    "nightly": case(Trials.nightly, lambda pantry: pantry.many_inputs(200_000)),
    "appends": case(Trials.appends, lambda pantry: pantry.many_inputs(1000)),
}
