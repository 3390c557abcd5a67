"""Writer and pack."""

import array
import gzip
import json
import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import blobpack
from checks import check_ctrl_c_ends, command, write


def test_any_buffer_can_be_written(path):
    table = np.arange(12, dtype="<f4").reshape(3, 4)
    fields = np.zeros(2, dtype=[("Offset", "<i4")])
    buffers = [
        b"a",
        bytearray(b"b"),
        memoryview(b"abcd")[::2],
        array.array("H", [1, 2]),
        table,
        table.T,
        fields,
    ]
    write(path, [("k", buffer) for buffer in buffers])
    assert blobpack.Store(path)["k"] == [bytes(buffer) for buffer in buffers]


def test_a_str_is_text_and_a_buffer_is_a_blob(path):
    write(path, [("text", "é"), ("blob", b"x")])
    assert (command(path, "get", "text").stdout, command(path, "get", "blob").stdout) == (
        "é\n".encode(),
        b"x",
    )


def test_a_writer_goes_on_after_a_refused_record(path):
    with blobpack.Writer(path) as writer:
        for value in [3, None, [1, 2], np.array(["a", None], dtype=object)]:
            with pytest.raises(TypeError):
                writer.add("k", value)
        for key, label in [("", None), ("k" * 65_536, None), ("k", "l" * 256)]:
            with pytest.raises(blobpack.RefusedError):
                writer.add(key, b"", label=label)
        writer.add("k", b"good")
    assert dict(blobpack.Store(path).items()) == {b"k": [b"good"]}
    with pytest.raises(ValueError, match="ended"):
        writer.add("k", b"late")


def test_an_exception_leaves_nothing(store, path, tmp_path):
    for location in (path, tmp_path / "new"):
        with pytest.raises(ZeroDivisionError), blobpack.Writer(location) as writer:
            writer.add("new", bytes(1 << 20))
            raise ZeroDivisionError
    assert not store.refresh() and not (tmp_path / "new").exists()
    write(path, [("new", b"")])
    assert store.refresh() and store["new"] == [b""]


def test_a_forgotten_commit_is_warned_of(path):
    with pytest.warns(RuntimeWarning, match="never committed"):
        blobpack.Writer(path).add("k", b"lost")
    assert not path.exists()


def test_an_empty_store(path):
    blobpack.Writer(path).commit()
    store = blobpack.Store(path)
    assert (bool(store), len(store), list(store.keys()), list(store.items())) == (False, 0, [], [])


def test_a_second_writer_fails_or_waits(path):
    with ThreadPoolExecutor(1) as pool:
        with blobpack.Writer(path) as writer:
            with pytest.raises(blobpack.BusyError, match="wait=True"):
                blobpack.Writer(path)
            second = pool.submit(write, path, [("k", b"second")], wait=True)
            writer.add("k", b"first")
        second.result()
    assert blobpack.Store(path)["k"] == [b"first", b"second"]


def test_threads_share_a_writer(path):
    values = [b"%d" % number * 100 for number in range(2000)]
    with blobpack.Writer(path) as writer, ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: [writer.add(key, value) for value in values], "abcd"))
    assert blobpack.Store(path).get_many(list("abcd")) == [values] * 4


def test_a_forked_child_cannot_add_to_its_parents_writer(path):
    with blobpack.Writer(path) as writer:
        writer.add("k", b"parent")
        child = os.fork()
        if child == 0:
            try:
                with writer:
                    writer.add("k", b"child")
            except blobpack.RefusedError:
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
    assert blobpack.Store(path)["k"] == [b"parent"]


@pytest.fixture
def logs(tmp_path):
    (tmp_path / "logs").mkdir()
    for day in range(3):
        lines = "".join(json.dumps({"user": {"id": f"u-{n % 5}"}, "day": day}) + "\n" for n in range(20))
        (tmp_path / f"logs/{day}.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    return tmp_path / "logs"


def test_pack_reports_as_the_command_does(logs, path, tmp_path, caplog):
    (logs / "cut.jsonl.gz").write_bytes((logs / "0.jsonl.gz").read_bytes()[:-9])
    report = blobpack.pack(logs, store=path, key="user.id")
    assert (report.records, report.inputs.packed, report.inputs.skipped, report.is_incomplete) == (
        60,
        3,
        1,
        True,
    )
    assert "cut.jsonl.gz" in caplog.text

    printed = json.loads(
        command(tmp_path / "other", "pack", logs, "-k", "user.id", "--json", status=3).stdout
    )
    own = {**report._asdict(), "inputs": report.inputs._asdict()}
    assert {**printed, "seconds": report.seconds, "is_incomplete": True} == own
    assert dict(blobpack.Store(path).items()) == dict(blobpack.Store(tmp_path / "other").items())
    assert blobpack.pack(logs.glob("?.*"), path, key="user.id").inputs == blobpack.InputCounts(unchanged=3)


def test_options_of_each_kind(tmp_path, path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "-table").write_text("a;1;x\nb;2;y\n")
    options = {"from_": "csv", "delimiter": ";", "header": False, "value": [3, 2], "encoding": None}
    blobpack.pack("-table", path, **options, buckets=np.int64(2), salvage=False, memory=64 << 20)
    store = blobpack.Store(path)
    assert (store.lookup("a"), store.bucket_count) == ([("3", b"x"), ("2", b"1")], 2)


def test_mistakes_in_a_pack(logs, path):
    for inputs, options, kind, text in [
        (logs, {"max_bad_input": 1}, TypeError, "'max_bad_input'"),
        (logs, {"help": True}, TypeError, "'help'"),
        (logs, {"compress": "rar"}, ValueError, "'rar'"),
        (logs, {"memory": 512}, ValueError, "512M"),
        (logs, {"key": "no.such"}, blobpack.RefusedError, ""),
        ([], {}, ValueError, "no inputs"),
        (logs / "none", {}, blobpack.Error, "none"),
    ]:
        with pytest.raises(kind, match=text or None):
            blobpack.pack(inputs, path, **options)
    assert not path.exists()


def stalled_writer(path):
    """Code for a writer whose data file has become a named pipe, which can never be opened."""
    write(path, [("k", b"value")], buckets=1)
    return f"""
import os, pathlib
writer = blobpack.Writer({str(path)!r}, threads=1, memory="4M")
[data] = pathlib.Path({str(path)!r}).glob("*/*.data")
data.unlink()
os.mkfifo(data)
def add_for_ever(size):
    with writer:
        while True:
            writer.add("k", os.urandom(size))
"""


@pytest.mark.parametrize("size", [10_000, 1_000_000])
def test_ctrl_c_ends_an_add_that_waits_for_the_storage(path, size):
    check_ctrl_c_ends(f"add_for_ever({size})", lambda: time.sleep(2), stalled_writer(path))


def test_an_interrupted_add_keeps_nothing_of_its_record_and_the_writer_goes_on(path):
    value = os.urandom(1 << 20) * 256
    with blobpack.Writer(path, threads=1, memory="4M", compress="zstd:19") as writer:
        writer.add("before", b"1")
        before = signal.signal(signal.SIGALRM, lambda *_: writer.abort())
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            with pytest.raises(RuntimeError, match="signal handler"):
                writer.add("long", value)
        finally:
            signal.signal(signal.SIGALRM, before)
        writer.add("after", b"2")
    assert dict(blobpack.Store(path).items()) == {b"before": [b"1"], b"after": [b"2"]}
