"""The Python package on S3 and HDFS."""

import threading

import pytest

import blobpack
import checks
from support import TORCH_PYTHON, sound_inputs, upload


def test_forked_copies_read_the_parents_commit(service):
    checks.check_copies_read_the_parents_commit(service.url("store"), "fork")


def test_the_manuals_data_loader(service, tmp_path):
    checks.check_the_data_loader(TORCH_PYTHON, service.url("store"), tmp_path)


def test_pack_and_errors(service):
    with pytest.raises(blobpack.NoStoreError):
        blobpack.Store(service.url("store"))
    inputs = upload(service, "inputs", sound_inputs("python", files=2))
    assert blobpack.pack(inputs, service.url("store"), buckets=2).records == 1000
    store = blobpack.Store(service.url("store"))
    assert (sum(map(len, store.get_many(store.keys()))), "key-1" in store, "no" in store) == (
        1000,
        True,
        False,
    )

    slow = blobpack.Writer(service.url("store"))
    checks.write(service.url("store"), [("k", b"first")])
    with pytest.raises(blobpack.BusyError), slow:
        slow.add("k", b"second")
    assert store.refresh() and store["k"] == [b"first"]


def test_ctrl_c_ends_a_lookup_that_gets_no_answer(s3, monkeypatch):
    checks.write(s3.url("store"), [("k", b"value")], buckets=1)
    is_stalled, is_over = threading.Event(), threading.Event()

    def stall(exchange):
        if b"bucket-" in exchange.request:
            is_stalled.set()
            is_over.wait()

    s3.names.meddle = stall
    for name, value in s3.proxy_settings.items():
        monkeypatch.setenv(name, value)
    try:
        setup = f"store = blobpack.Store({s3.url('store')!r})"
        checks.check_ctrl_c_ends("store['k']", lambda: is_stalled.wait(30), setup)
    finally:
        is_over.set()
    assert is_stalled.is_set()
