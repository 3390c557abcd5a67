"""S3 as Amazon and others document it."""

import base64
import hashlib
import ssl
import subprocess
import uuid

import pytest

from amazon import (
    Amazon,
    allowing,
    documented_actions,
    forward,
    ignoring_preconditions,
    in_regions,
    refusal,
    with_any_keys,
)
from services import BUCKET
from support import blobpack, dump, ledger, report, sound_inputs, upload, write_folder

LARGE = {"blob": hashlib.shake_128().digest(9 << 20)}


@pytest.fixture
def inputs(tmp_path):
    return write_folder(tmp_path / "inputs", {f"{name}.tsv": f"key\t{name}\n".encode() for name in "abc"})


def test_a_reader_needs_only_to_get_objects(s3, amazon, inputs):
    store = s3.url("store")
    blobpack(store, "pack", inputs / "a.tsv")
    first_manifest = s3.read("store/manifest.json")
    amazon.behave = allowing(documented_actions("Read"))
    assert documented_actions("Read") == {"s3:GetObject"}
    for command in [["dump"], ["ls"], ["stat"], ["inputs"], ["get", "key"]]:
        assert blobpack(store, *command, env=amazon.settings).stdout == blobpack(store, *command).stdout

    # As if writers had died between their commits and the manifest.
    for name in ["b.tsv", "c.tsv"]:
        blobpack(store, "pack", inputs / name)
    s3.write("store/manifest.json", first_manifest)
    assert blobpack(store, "get", "key", env=amazon.settings).stdout == b"a\nb\nc\n"

    assert "missing object" in blobpack(s3.url("absent"), "stat", status=2, env=amazon.settings).stderr


def test_a_writer_needs_only_what_the_docs_give(s3, amazon, inputs, tmp_path):
    amazon.behave = allowing(documented_actions("Write"))
    large = [write_folder(tmp_path / "large", LARGE), "--from", "files"]
    for command in [
        ["pack", inputs],
        ["pack", *large],
        ["rm", "key"],
        ["rm", "--finish"],
        ["compact"],
        ["verify"],
    ]:
        blobpack(s3.url("store"), *command, env={**amazon.settings, "BLOBPACK_GRACE_SECONDS": "0"})


def test_any_key_is_listed_and_read(s3, amazon, tmp_path):
    names = ["a//b", "a/../c", "a/./d", "bell\a", "line\nend", "plus+ space%20&<", "/leading"]
    for number, name in enumerate(names):
        s3.write(f"odd/{name.encode().hex()}", f"key\t{number}\n".encode())
    amazon.behave = with_any_keys
    blobpack(tmp_path / "store", "pack", s3.url("odd/"), "--hidden", env=amazon.settings)
    assert sorted(dump(tmp_path / "store").split()[1::2]) == [b"%d" % number for number in range(len(names))]
    assert sorted(row[0] for row in ledger(tmp_path / "store", s3.url("odd"))) == sorted(names)


def test_each_bucket_is_asked_in_its_own_region(s3, amazon):
    other = f"other-{uuid.uuid4().hex}"
    s3.client.create_bucket(Bucket=other)
    inputs = upload(s3, "inputs", sound_inputs("regions"))
    regions = {BUCKET: "eu-west-1", other: "ap-south-1"}
    amazon.behave = in_regions(regions)
    unset = {**amazon.settings, "AWS_DEFAULT_REGION": None}
    assert report(f"s3://{other}/store", "pack", inputs, "--buckets", "1", env=unset)["records"] == 3000
    assert sum(request.region != regions[request.bucket] for request in amazon.requests) == 2


def test_a_service_that_ignores_preconditions_is_read_but_not_written(s3, amazon, inputs):
    blobpack(s3.url("old"), "pack", inputs / "a.tsv")
    before = {name: s3.read(name) for name in s3.sizes("old") if name != "old/lock"}
    amazon.behave = ignoring_preconditions
    for store in ["old", "new"]:
        for command in [["pack"], ["job", "plan"]]:
            said = blobpack(s3.url(store), *command, inputs, status=2, env=amazon.settings).stderr
            assert "ignores If-None-Match" in said
    assert {name: s3.read(name) for name in s3.sizes("old")} == before
    assert s3.sizes("new") == {}
    assert blobpack(s3.url("old"), "get", "key", env=amazon.settings).stdout == b"a\n"


def test_an_archived_input_is_reported_with_its_remedy_and_packed_once_restored(s3, amazon, tmp_path):
    inputs = upload(s3, "inputs", {"cold.tsv": b"key\tcold\n", "warm.tsv": b"key\twarm\n"})
    amazon.behave = lambda request: (
        refusal(403, "InvalidObjectState") if request.key.endswith("cold.tsv") else forward(request)
    )
    said = blobpack(tmp_path / "store", "pack", inputs, status=3, env=amazon.settings).stderr
    assert "restore-object" in said
    assert "permissions" not in said
    assert report(tmp_path / "store", "pack", inputs)["records"] == 1


def test_empty_objects_cost_no_request_each(s3, amazon, inputs):
    store = s3.url("store")
    job = report(store, "job", "plan", inputs)["job"]
    for attempt in range(30):
        s3.write(f"store/jobs/{job}/map-0/attempt-{attempt}.started", b"")
    assert len(report(store, "job", "status", job, env=amazon.settings)["maps"][0]["attempts"]) == 30
    assert len(amazon.requests) < 20


@pytest.mark.parametrize("kind", ["aws:kms", "sse-c"])
def test_every_object_is_written_with_the_chosen_key_and_payer(s3, amazon, tmp_path, kind):
    key = bytes(range(32))
    settings = {
        "AWS_SERVER_SIDE_ENCRYPTION": kind,
        "AWS_SSE_KMS_KEY_ID": "alias/lake",
        "AWS_SSE_CUSTOMER_KEY_BASE64": base64.b64encode(key).decode(),
        "AWS_REQUEST_PAYER": "requester",
    }
    inputs = write_folder(tmp_path / "large", LARGE)
    blobpack(s3.url("store"), "pack", inputs, "--from", "files", env={**amazon.settings, **settings})

    assert any("uploads" in request.query for request in amazon.requests)
    for request in amazon.requests:
        begins_object = request.method in ("PUT", "POST") and "uploadId" not in request.query
        has_bytes = request.key and request.method != "DELETE"
        headers = {
            name.removeprefix("x-amz-server-side-encryption-"): value
            for name, value in request.headers.items()
        }
        assert headers["x-amz-request-payer"] == "requester"
        assert headers.get("aws-kms-key-id") == (
            "alias/lake" if begins_object and kind == "aws:kms" else None
        )
        digest = base64.b64encode(hashlib.md5(key).digest()).decode()
        assert headers.get("customer-key-md5") == (digest if has_bytes and kind == "sse-c" else None)


def test_https_trusts_only_known_authorities(s3, inputs, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=tests"
    command += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
    subprocess.run([*command.split(), "-out", certificate, "-keyout", key], capture_output=True, check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    amazon = Amazon(tls)
    try:
        assert (
            "AWS_CA_BUNDLE" in blobpack(s3.url("store"), "pack", inputs, status=2, env=amazon.settings).stderr
        )
        blobpack(s3.url("store"), "pack", inputs, env={**amazon.settings, "AWS_CA_BUNDLE": str(certificate)})
    finally:
        amazon.close()
    assert dump(s3.url("store")) == b"key\ta\nkey\tb\nkey\tc\n"
