"""Credentials are looked for only where the user says, and are never shown or stored."""

import pytest
import zstandard

from servers import ACCESS_KEY, PROXY_HOST, S3_PORT, SECRET_KEY
from support import blobpack, mixed_inputs, report, upload

NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
PASSWORD = "hush-hush"


def test_the_metadata_service_is_asked_only_on_request(s3):
    # The proxy stands in for the metadata service, and has no role to give.
    s3.data.meddle = lambda exchange: setattr(
        exchange, "reply", b"HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\n"
    )
    keyless = {**NO_KEYS, "AWS_METADATA_ENDPOINT": f"http://{PROXY_HOST}:{S3_PORT}"}

    said = blobpack(s3.url("store"), "stat", status=2, env=keyless).stderr
    assert "AWS_ACCESS_KEY_ID" in said
    assert "BLOBPACK_S3_INSTANCE_CREDENTIALS=1" in said
    assert s3.data.exchanges == []

    opted_in = {**keyless, "BLOBPACK_S3_INSTANCE_CREDENTIALS": "1"}
    assert "no store" not in blobpack(s3.url("store"), "stat", status=2, env=opted_in).stderr
    assert s3.data.exchanges[0].request.startswith(b"PUT /latest/api/token")


@pytest.mark.parametrize(
    ("setting", "remedy"),
    [
        ({"AWS_SECRET_ACCESS_KEY": PASSWORD}, "to these credentials"),
        ({"AWS_SESSION_TOKEN": f"{PASSWORD}\n"}, "stray character"),
        ({"AWS_ENDPOINT_URL": f"http://me:{PASSWORD}@{PROXY_HOST}:{S3_PORT}"}, "no credentials in it"),
    ],
)
def test_a_wrong_setting_is_not_quoted(s3, setting, remedy):
    said = blobpack(s3.url("store"), "stat", status=2, env=setting).stderr
    assert remedy in said
    assert PASSWORD not in said


def test_an_answer_that_echoes_the_request_is_not_quoted(s3):
    def echo(exchange):
        body = b"<Error><Code>ExpiredToken</Code><Request>%s</Request></Error>" % exchange.request
        exchange.reply = b"HTTP/1.1 400 Bad\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)

    s3.data.meddle = echo
    settings = {**s3.proxy_settings, "AWS_SESSION_TOKEN": PASSWORD}
    said = blobpack(s3.url("store"), "stat", status=2, env=settings).stderr
    assert PASSWORD.encode() in s3.data.exchanges[0].reply
    assert "ExpiredToken" in said
    assert PASSWORD not in said
    assert ACCESS_KEY not in said


def test_a_url_with_a_password_is_refused_unquoted(service, tmp_path):
    url = service.url("anything").replace("://", f"://me:{PASSWORD}@")
    local = tmp_path / "store"
    for command in [[url, "stat"], [local, "pack", url], [local, "job", "plan", url], [local, "merge", url]]:
        said = blobpack(*command, status=2).stderr
        assert "credentials do not belong in a URL" in said
        assert PASSWORD not in said


def test_plans_receipts_and_ledger_hold_no_credentials(s3):
    store = s3.url("store")
    job = report(store, "job", "plan", upload(s3, "inputs", mixed_inputs()), "--buckets", "1")
    for phase in ["map", "reduce"]:
        for task in range(job[f"{phase}s"]):
            blobpack(store, "job", phase, job["job"], task)
    written = [s3.read(name) for name in s3.sizes("store")]
    blobpack(store, "job", "commit", job["job"], status=3)
    written += [s3.read(name) for name in s3.sizes("store")]

    text = b"".join(map(decompressed, written))
    assert s3.url("inputs").encode() in text
    assert ACCESS_KEY.encode() not in text
    assert SECRET_KEY.encode() not in text


def decompressed(content):
    is_zstd = content.startswith(zstandard.FRAME_HEADER)
    return (
        zstandard.ZstdDecompressor().stream_reader(content, read_across_frames=True).read()
        if is_zstd
        else content
    )
