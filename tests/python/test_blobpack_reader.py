"""Run by `cargo test`, which puts the real `blobpack` on PATH."""

import base64
import json
import multiprocessing
import signal
import subprocess
import tempfile
import unittest
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest import mock

import blobpack_reader
from blobpack_reader import Store, StoreError, Value

KEYS = 200
LARGE = bytes(range(256)) * 4000


def pack(store: Path, records: list[dict[str, str]]) -> None:
    lines = "".join(json.dumps(record) + "\n" for record in records)
    subprocess.run(["blobpack", "-qs", store, "pack", "--from", "dump"], input=lines.encode(), check=True)


def check_all(store: Store) -> None:
    for number in range(KEYS):
        assert store[f"k{number}"] == [b"%d first" % number, b"%d second" % number]


class ReaderTest(unittest.TestCase):
    def setUp(self) -> None:
        self.path = Path(self.enterContext(tempfile.TemporaryDirectory())) / "store"
        records = [
            {"key": f"k{n}", "value": f"{n} {nth}"} for nth in ("first", "second") for n in range(KEYS)
        ]
        large = {"key": "é\n", "label": "a b", "value_base64": base64.b64encode(LARGE).decode()}
        pack(self.path, [*records, large, {"key": "é\n", "value": ""}])
        self.store = self.enterContext(Store(self.path))

    def test_values_are_exact_and_labelled(self) -> None:
        self.assertEqual(self.store.lookup("é\n"), [Value("a b", LARGE), Value(None, b"")])
        self.assertIn(b"k1", self.store)

    def test_absent_keys_leave_the_answers_in_step(self) -> None:
        for key in ["", "x" * 70_000, *(f"{n}" * 200 for n in range(1000))]:
            self.assertRaises(KeyError, self.store.__getitem__, key)
        self.assertRaises(ValueError, self.store.lookup, "k1\0k2")
        check_all(self.store)

    def test_an_interrupted_answer_is_not_taken_for_the_next(self) -> None:
        with mock.patch.object(blobpack_reader._Get, "_value", side_effect=KeyboardInterrupt):
            self.assertRaises(KeyboardInterrupt, self.store.lookup, "k7")
        check_all(self.store)

    def test_threads_share_a_store(self) -> None:
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(check_all, [self.store] * 4))

    def test_workers_read_beside_their_parent(self) -> None:
        for method in ("fork", "spawn"):
            self.assertIn("k0", self.store)
            workers = [
                multiprocessing.get_context(method).Process(target=check_all, args=[self.store]) for _ in "ab"
            ]
            # As when another thread is in a lookup at the moment of the fork.
            with self.store._lock:
                for worker in workers:
                    worker.daemon = True
                    worker.start()
            check_all(self.store)
            for worker in workers:
                worker.join(60)
                self.assertEqual(worker.exitcode, 0, method)

    def test_a_later_pack_shows_after_close(self) -> None:
        self.assertNotIn("new", self.store)
        pack(self.path, [{"key": "new", "value": "v"}])
        self.assertNotIn("new", self.store)
        self.store.close()
        self.assertEqual(self.store["new"], [b"v"])

    def test_a_killed_process_is_an_error_and_is_started_again(self) -> None:
        self.assertIn("k0", self.store)
        self.store._get._process.send_signal(signal.SIGKILL)
        self.store._get._process.wait()
        self.assertRaisesRegex(StoreError, "status -9", self.store.lookup, "k0")
        check_all(self.store)

    def test_a_missing_or_damaged_store_is_not_an_absent_key(self) -> None:
        self.assertRaisesRegex(StoreError, "^no store at", Store(self.path / "none").lookup, "k0")
        self.assertNotIn("absent", self.store)
        for data in self.path.glob("reducer-*/*.data"):
            data.write_bytes(bytes(data.stat().st_size))
        self.assertRaisesRegex(StoreError, "^the store is damaged", self.store.lookup, "k0")
