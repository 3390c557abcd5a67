"""What the wheel installs."""

import os
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import blobpack
from checks import ROOT, command, example, write


def test_it_is_an_abi3_wheel_with_types_from_outside_the_checkout(path):
    installed = distribution("blobpack-store")
    assert "Tag: cp39-abi3-" in installed.read_text("WHEEL")
    assert {"py.typed", "_native.pyi"} <= {file.name for file in installed.files}
    assert ROOT not in Path(blobpack.__file__).parents
    assert installed.version == blobpack.__version__
    assert command(path, "--version").stdout.decode() == f"blobpack {blobpack.__version__}\n"


def test_the_stubs_match_the_native_module(tmp_path):
    subprocess.run([sys.executable, "-m", "mypy.stubtest", "blobpack._native"], cwd=tmp_path, check=True)


def test_the_command_keeps_its_statuses_and_arguments_of_any_bytes(path):
    write(path, [(b"\xff key", "value")])
    assert command(path, "get", os.fsdecode(b"\xff key")).stdout == b"value\n"
    command(path, "get", "nobody", status=1)
    assert b"Usage: blobpack" in command(path, "nonsense", status=2).stderr


def test_the_manuals_tour(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("testdata").symlink_to(ROOT / "testdata")
    exec(example("tour.py"), {})
    assert len(blobpack.Store("shards.store")) == 3
