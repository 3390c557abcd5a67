"""Threads, workers and Ctrl-C."""

import os
import signal
import subprocess
import sys

import pytest

import blobpack
import checks
from checks import check_ctrl_c_ends, write


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_copies_read_the_parents_commit(path, method):
    checks.check_copies_read_the_parents_commit(path, method)


def test_the_manuals_data_loader(path, tmp_path):
    checks.check_the_data_loader(sys.executable, path, tmp_path)


def test_ctrl_c_ends_a_pack_with_nothing_committed(store, path):
    # Slow to compress, so that little is written meanwhile.
    endless = "exec=\"yes 'key\\tvalue'\", compress='zstd:19'"
    # An import lets go of the GIL too, so that one is made beforehand.
    check_ctrl_c_ends(f"blobpack.pack([], {str(path)!r}, {endless})", setup="import json")
    assert not store.refresh()
    write(path, [("new", b"")], wait=True)


def test_ctrl_c_ends_the_wait_for_a_lock(path):
    with blobpack.Writer(path):
        check_ctrl_c_ends(f"blobpack.Writer({str(path)!r}, wait=True)")


def test_ctrl_c_ends_a_long_lookup(path):
    write(path, [("k", bytes(200_000))] * 100)
    # Two terabytes to decompress, for an answer of 10 MB.
    setup = f"store, keys = blobpack.Store({str(path)!r}), ['k'] * 100_000"
    check_ctrl_c_ends("store.get_many(keys, range=(0, 0))", setup=setup)


def test_ctrl_c_ends_the_command(path, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with (
        subprocess.Popen(
            [checks.COMMAND, "-s", path, "pack", tmp_path / "pipe"],
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process,
        (tmp_path / "pipe").open("w"),
    ):
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == -signal.SIGINT
        assert b"interrupted; the store is whole" in process.stderr.read()
