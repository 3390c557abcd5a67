"""`rm` on a remote store says what is left, and `rm --finish` leaves nothing."""

import re
import shlex
import time
import uuid
from datetime import datetime

import pytest

from amazon import allowing, documented_actions
from support import BINARY, blobpack, dump, finish, report, start, write_folder

SECRET = b"a-secret-value"
NO_GRACE = {"BLOBPACK_GRACE_SECONDS": "0"}
PLAIN = ["--buckets", "2", "--compress", "none"]


@pytest.fixture
def inputs(tmp_path):
    nights = {f"{night}.tsv": f"kept\t{night}\n".encode() for night in range(1, 3)}
    return write_folder(tmp_path, {"0.tsv": b"gone\t%s\nkept\t0\n" % SECRET, **nights})


def test_rm_ends_in_one_line_whose_command_finishes_it(service, inputs):
    store, began = service.url("store"), time.time()
    blobpack(store, "pack", inputs / "0.tsv", *PLAIN)

    [line] = blobpack(store, "rm", "-q", "gone", status=3).stderr.splitlines()
    holder, until, command = re.search(r"be in (\S+) .*ends at (\S+);.* run: blobpack (.*)", line).groups()
    assert SECRET in service.read(holder.removeprefix(service.url("")))
    assert holder in report(store, "rm", "--finish", status=3)["may_remain_in"]
    assert began < datetime.strptime(until, "%Y-%m-%dT%H:%M:%S%z").timestamp() - 3600 <= time.time() + 1

    time.sleep(3)
    # What later packs supersede is within its own grace period, and is none of the erasure's business.
    for night in ["1.tsv", "2.tsv"]:
        blobpack(store, "pack", inputs / night)
    finish(start(BINARY, *shlex.split(command), env={"BLOBPACK_GRACE_SECONDS": "3"}))
    assert not any(SECRET in service.read(name) for name in service.sizes("store"))
    assert dump(store) == b"kept\t0\nkept\t1\nkept\t2\n"


def test_a_versioned_bucket_loses_its_old_versions_or_rm_says_why_not(s3, amazon, inputs):
    bucket = f"versioned-{uuid.uuid4().hex}"
    s3.client.create_bucket(Bucket=bucket)
    s3.client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})

    def versions():
        found = s3.client.list_object_versions(Bucket=bucket)["Versions"]
        objects = (
            s3.client.get_object(Bucket=bucket, Key=each["Key"], VersionId=each["VersionId"])
            for each in found
        )
        return [each["Body"].read() for each in objects]

    store, settings = f"s3://{bucket}/store", {**amazon.settings, **NO_GRACE}
    blobpack(store, "pack", inputs / "0.tsv", *PLAIN)
    for body in [b"an old note", b"a new note"]:
        s3.client.put_object(Bucket=bucket, Key="store/notes.txt", Body=body)

    amazon.behave = allowing(documented_actions("Write"))
    said = blobpack(store, "rm", "gone", status=3, env=settings).stderr
    assert "s3:DeleteObjectVersion" in said
    assert "rm --finish" in said
    assert any(SECRET in content for content in versions())

    amazon.behave = allowing(documented_actions("Write") | documented_actions("Erase"))
    blobpack(store, "rm", "--finish", env=settings)
    assert not any(SECRET in content for content in versions())
    assert b"an old note" in versions()
    assert dump(store) == b"kept\t0\n"
    blobpack(store, "verify")
