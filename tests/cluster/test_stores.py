"""A store on S3 or HDFS answers as a local one does."""

import hashlib
import random

import pytest

from support import (
    blobpack,
    dump,
    ledger,
    mixed_inputs,
    report,
    sorted_by_key,
    sound_inputs,
    upload,
    without_time,
    write_folder,
)

LAYOUT = ["--buckets", "4", "--reducers", "2"]


class Twins:
    """A local store and a remote one, to which the same is done."""

    def __init__(self, local, remote, inputs):
        self.local, self.remote, self.inputs = local, remote, inputs

    def run(self, *arguments, **options):
        return [blobpack(store, *arguments, **options).stdout for store in (self.local, self.remote)]

    def facts(self, command, names):
        local, remote = (report(store, command) for store in (self.local, self.remote))
        assert [remote[name] for name in names] == [local[name] for name in names]
        return remote

    def assert_alike(self):
        for command in [["dump"], ["ls", "-l"], ["get", "key-1", "key-150", "key-3"]]:
            local, remote = self.run(*command)
            assert remote == local != b""
        assert ledger(self.remote, self.inputs) == ledger(self.local, self.inputs)
        self.facts("stat", ["records", "value_bytes", "buckets", "reducers"])
        assert self.facts("verify", ["ok", "keys", "records", "problems"])["ok"]


@pytest.fixture
def twins(service, tmp_path):
    twins = Twins(tmp_path / "store", service.url("store"), tmp_path / "inputs")
    twins.run("pack", write_folder(twins.inputs / "first", mixed_inputs()), *LAYOUT, status=3)
    return twins


def test_pack_and_read(twins):
    twins.assert_alike()
    assert report(twins.remote, "stat")["records"] == 3001
    assert twins.run("get", "absent", status=1) == [b"", b""]
    assert b"sub folder" in blobpack(twins.remote, "stat", "key-1").stdout


def test_append_compact_and_rm(twins):
    for folder in ["second", "third"]:
        twins.run("pack", write_folder(twins.inputs / folder, sound_inputs(folder)))
    twins.assert_alike()
    assert report(twins.remote, "pack", twins.inputs / "third")["inputs"]["unchanged"] == 6

    twins.run("compact", "--buckets", "2", "--compress", "lz4")
    twins.assert_alike()

    for removal in [["key-7"], ["--input", twins.inputs / "second/*"]]:
        twins.run("rm", *removal, env={"BLOBPACK_GRACE_SECONDS": "0"})
    twins.assert_alike()
    twins.run("get", "key-7", status=1)


def test_superseded_files_outlast_the_grace_period_and_no_more(twins, service):
    def data_files():
        return {name for name in service.sizes("store") if name.endswith(".data")}

    old = data_files()
    blobpack(twins.remote, "compact", "--buckets", "2")
    assert old < data_files()
    blobpack(twins.remote, "compact", "--compress", "lz4", env={"BLOBPACK_GRACE_SECONDS": "0"})
    assert len(data_files()) == 2
    blobpack(twins.remote, "verify")


def test_merge_in_both_directions(twins, tmp_path):
    other = tmp_path / "other"
    blobpack(other, "pack", write_folder(twins.inputs / "second", sound_inputs("second")))
    twins.run("merge", other)
    twins.assert_alike()

    blobpack(tmp_path / "backup", "merge", twins.remote)
    assert sorted_by_key(dump(tmp_path / "backup")) == sorted_by_key(dump(twins.local))


def test_repair_rebuilds_an_index_that_is_cut_short(twins, service):
    index = max(name for name in service.sizes("store") if name.endswith(".idx"))
    service.write(index, service.read(index)[:-10])
    assert index.removeprefix("store/") in str(report(twins.remote, "verify", status=1)["problems"])
    assert "damaged" in blobpack(twins.remote, "dump", status=2).stderr

    blobpack(twins.remote, "repair")
    twins.assert_alike()


@pytest.mark.parametrize("kept", [0, 0.5])
def test_repair_and_packing_again_mend_lost_data(twins, service, kept):
    data = max(name for name in service.sizes("store") if name.endswith(".data"))
    content = service.read(data)
    service.write(data, content[: int(len(content) * kept)])
    blobpack(twins.remote, "verify", status=1)

    blobpack(twins.remote, "repair", status=3)
    blobpack(twins.remote, "pack", twins.inputs)
    blobpack(twins.remote, "verify")
    assert sorted(dump(twins.remote).splitlines()) == sorted(dump(twins.local).splitlines())


def test_a_value_of_several_parts_and_blocks(service, tmp_path):
    blob = random.Random(1).randbytes(40 << 20)
    inputs = upload(service, "inputs", {"blob": blob})
    blobpack(service.url("store"), "pack", inputs, "--from", "files", "--buckets", "1")
    assert max(service.sizes("store").values()) > len(blob)
    got = blobpack(service.url("store"), "get", "blob").stdout
    assert hashlib.sha256(got).digest() == hashlib.sha256(blob).digest()


def test_remote_inputs_pack_as_local_ones_do(service, tmp_path):
    files = {**mixed_inputs(), "_SUCCESS": b""}
    local_inputs, remote_inputs = write_folder(tmp_path / "inputs", files), upload(service, "inputs", files)
    service.write("inputs-beside/part-0.tsv", b"not\twanted\n")

    expected = report(tmp_path / "local", "pack", local_inputs, status=3)
    assert without_time(report(tmp_path / "remote", "pack", remote_inputs, status=3)) == without_time(
        expected
    )
    assert dump(tmp_path / "remote") == dump(tmp_path / "local")
    assert ledger(tmp_path / "remote", remote_inputs) == ledger(tmp_path / "local", local_inputs)

    # A file named outright is the one that the listing gave.
    again = report(tmp_path / "remote", "pack", service.url("inputs/part-0.tsv.gz"))
    assert (again["records"], again["inputs"]["unchanged"]) == (0, 1)


def test_what_is_absent_is_named(service, tmp_path):
    absent = service.url("absent")
    assert absent in blobpack(tmp_path / "store", "pack", absent, status=2).stderr
    assert f"no store at {absent}" in blobpack(absent, "stat", status=2).stderr


def test_s3_listings_of_several_pages_with_folder_markers(s3, tmp_path):
    files = {f"day/{number}.tsv": f"key\t{number}\n".encode() for number in range(1100)}
    inputs = upload(s3, "inputs", {"day/": b"", "nothing/": b"", **files})
    result = report(tmp_path / "store", "pack", inputs.replace("s3://", "s3a://"))
    assert (result["inputs"]["packed"], result["inputs"]["skipped"]) == (1100, 0)
    assert dump(tmp_path / "store") == b"".join(files.values())
