"""Run by `cargo test`, which puts the real `blobpack` on PATH."""

import base64
import gzip
import json
import random
import subprocess
import tempfile
import unittest
from collections import defaultdict
from contextlib import closing
from pathlib import Path

from reader import Damaged, Record, Store

TESTDATA = Path(__file__).parents[2] / "testdata"


def from_json(line: bytes) -> Record:
    fields = json.loads(line)
    key, value = (
        fields[name].encode() if name in fields else base64.b64decode(fields[f"{name}_base64"])
        for name in ("key", "value")
    )
    return Record(key, fields.get("label", "").encode(), fields.get("text", "value" in fields), value)


def by_key(records) -> dict[bytes, list[Record]]:
    groups = defaultdict(list)
    for record in records:
        groups[record.key].append(record)
    return groups


def invent(seed: int) -> list[bytes]:
    """More than fits in the least memory, with a hot key and values that need chunks."""
    chance = random.Random(seed)
    records = [
        {"key": chance.choice(["hot", f"k{chance.randrange(9000)}"]), "value": f"{seed} {number} " * 20}
        for number in range(12_000)
    ]
    for key in ("k1", "hot", "hot"):
        blob = base64.b64encode(chance.randbytes(700_000)).decode()
        records.insert(chance.randrange(len(records)), {"key": key, "label": "bin", "value_base64": blob})
    return [json.dumps(record).encode() + b"\n" for record in records]


class ReaderTest(unittest.TestCase):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def blobpack(self, store: str, line: str) -> str:
        command = ["blobpack", "-qs", store, "--memory", "4M", *line.split()]
        return subprocess.check_output(command, cwd=self.folder, text=True)

    def write(self, name: str, lines: list[bytes]) -> list[bytes]:
        (self.folder / name).write_bytes(b"".join(lines))
        return lines

    def check(self, folder: Path, lines: list[bytes]) -> None:
        expected = by_key(map(from_json, lines))
        with closing(Store(folder)) as store:
            # Not assertEqual, whose report of a difference would take minutes.
            self.assertTrue(by_key(store.scan()) == expected, folder)
            largest = sorted(expected, key=lambda key: -sum(len(record.value) for record in expected[key]))
            for key in [b"absent", *largest[:5], *largest[::200]]:
                self.assertTrue(store.get(key) == expected.get(key, []), key)

    def test_the_fixture_of_each_format(self) -> None:
        for fixture in (TESTDATA / name for name in ("format-1", "format-2", "format-2-s3")):
            expected = gzip.decompress((fixture / "expected.jsonl.gz").read_bytes())
            self.check(fixture / "store", expected.splitlines())

    def test_fresh_stores_in_every_codec(self) -> None:
        lines = self.write("first", invent(1)) + self.write("second", invent(2))
        for codec in ("none", "lz4", "zstd"):
            self.blobpack(codec, f"pack first --from dump --buckets 3 --reducers 2 --compress {codec}")
            self.blobpack(codec, "pack second --from dump")
            self.check(self.folder / codec, lines)

    def test_a_job_and_a_compaction(self) -> None:
        lines = self.write("first", invent(1)) + self.write("second", invent(2))
        self.blobpack("store", "pack first --from dump --buckets 2")
        job = self.blobpack("store", "job plan second --from dump --tasks 1")
        for step in (f"map {job} 0", f"reduce {job} 0", f"commit {job}"):
            self.blobpack("store", f"job {step}")
        self.check(self.folder / "store", lines)
        self.blobpack("store", "compact --buckets 5")
        self.check(self.folder / "store", lines)

    def test_damage_is_not_an_absent_key(self) -> None:
        self.write("input", [b"a\t1\n"])
        for number, pattern in enumerate(["commits/000001.json", "*/buckets.*.json", "*/*.idx", "*/*.data"]):
            self.blobpack(f"store{number}", "pack input")
            (path,) = (self.folder / f"store{number}").glob(pattern)
            content = bytearray(path.read_bytes())
            content[50] ^= 1
            path.write_bytes(content)
            with self.assertRaises(Damaged), closing(Store(self.folder / f"store{number}")) as store:
                store.get(b"a")
