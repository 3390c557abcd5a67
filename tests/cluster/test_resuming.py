"""A pack into S3 that fails after its checkpoints, with its shuffle files on this machine."""

import shutil

import pytest

from amazon import forward, refusal
from support import blobpack, dump, sound_inputs, write_folder


@pytest.fixture
def scratch(s3, amazon, tmp_path):
    """The TMPDIR of a pack that has read all its inputs, and could upload no data file."""
    inputs, scratch = write_folder(tmp_path / "inputs", sound_inputs("resumed")), tmp_path / "scratch"
    scratch.mkdir()
    amazon.behave = lambda request: (
        refusal(403, "AccessDenied") if request.key.endswith(".data") else forward(request)
    )
    settings = {**amazon.settings, "TMPDIR": str(scratch), "BLOBPACK_CHECKPOINT_SECONDS": "0"}
    blobpack(s3.url("store"), "pack", inputs, "--buckets", "2", status=2, env=settings)
    assert list(scratch.rglob("*.shuffle"))
    assert not any(name.endswith(".shuffle") for name in s3.sizes("store"))
    return scratch


@pytest.mark.parametrize("is_same_machine", [True, False])
def test_it_carries_on_if_its_shuffle_files_are_there(s3, scratch, tmp_path, is_same_machine):
    if not is_same_machine:
        shutil.rmtree(scratch)
        scratch.mkdir()
    command = ["pack", tmp_path / "inputs", "--buckets", "2"]
    said = blobpack(s3.url("store"), *command, env={"TMPDIR": str(scratch)}).stderr
    assert ("resuming" in said) == is_same_machine
    blobpack(tmp_path / "local", *command)
    assert dump(s3.url("store")) == dump(tmp_path / "local")
    assert list(scratch.iterdir()) == []


def test_another_writer_clears_them_away(s3, scratch, tmp_path):
    other = write_folder(tmp_path / "other", {"a.tsv": b"key\tvalue\n"})
    blobpack(s3.url("store"), "pack", other, "--on-change", "append", env={"TMPDIR": str(scratch)})
    assert dump(s3.url("store")) == b"key\tvalue\n"
    assert list(scratch.iterdir()) == []
