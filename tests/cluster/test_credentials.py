"""Credentials are looked for only where the user says, and are never shown or stored."""

import json
from compression import zstd
from contextlib import closing

import pytest

from amazon import Answer, Server
from servers import ACCESS_KEY, PROXY_HOST, S3_PORT, SECRET_KEY
from support import blobpack, mixed_inputs, report, upload, write_folder

NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}
OPTED_IN = {"BLOBPACK_S3_INSTANCE_CREDENTIALS": "1"}
PASSWORD = "hush-hush"
LATER = "2099-01-01T00:00:00Z"


def role(name):
    facts = {"AccessKeyId": name, "SecretAccessKey": SECRET_KEY, "Token": "token", "SessionToken": "token"}
    return {**facts, "Expiration": LATER, "Code": "Success", "Version": 1}


@pytest.fixture
def issuer():
    """Stands in for the instance's metadata service, a container's, and STS."""
    fields = "".join(f"<{name}>{value}</{name}>" for name, value in role("web").items())
    action = "AssumeRoleWithWebIdentity"
    result = f"<{action}Result><Credentials>{fields}</Credentials></{action}Result>"
    answers = {
        "/latest/api/token": "token",
        "/latest/meta-data/iam/security-credentials/": "role",
        "/latest/meta-data/iam/security-credentials/role": json.dumps(role("instance")),
        "/container": json.dumps(role("container")),
        "/": f"<{action}Response>{result}</{action}Response>",
    }

    def respond(handler, _):
        path = handler.path.partition("?")[0]
        server.asked.append(path)
        return Answer(200, answers[path].encode()) if path in answers else Answer(403, PASSWORD.encode())

    with closing(Server(respond)) as server:
        server.asked = []
        server.settings = {
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": server.url,
            "AWS_ENDPOINT_URL_STS": server.url,
        }
        yield server


@pytest.fixture
def stat(s3, amazon, issuer):
    """Looks for a store with no keys in the environment. Returns who asked S3, and what blobpack said."""

    def stat(**settings):
        amazon.requests.clear()
        env = {**NO_KEYS, **amazon.settings, **issuer.settings, **settings}
        said = blobpack(s3.url("store"), "stat", status=2, env=env).stderr
        assert ("no store" in said) == bool(amazon.requests), said
        assert PASSWORD not in said
        return {request.access_key for request in amazon.requests}, said

    return stat


def test_the_metadata_service_is_asked_only_on_request(stat, issuer):
    for settings in [{}, {"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{issuer.url}/container"}]:
        _, said = stat(**settings)
        assert "AWS_ACCESS_KEY_ID" in said
        assert "BLOBPACK_S3_INSTANCE_CREDENTIALS=1" in said
    assert stat(AWS_SKIP_SIGNATURE="true")[0] == {None}
    assert issuer.asked == []
    assert stat(**OPTED_IN)[0] == {"instance"}
    assert len(issuer.asked) == 3


def test_a_source_that_is_named_never_gives_way_to_the_instance(stat, issuer, tmp_path):
    token = write_folder(tmp_path, {"token": PASSWORD.encode()}) / "token"
    web = {"AWS_ROLE_ARN": "arn:aws:iam::123456789012:role/lake", "AWS_WEB_IDENTITY_TOKEN_FILE": str(token)}
    for settings, identities in [
        ({"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{issuer.url}/container"}, {"container"}),
        ({"AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{issuer.url}/denied"}, set()),
        (web, {"web"}),
        ({**web, "AWS_WEB_IDENTITY_TOKEN_FILE": f"{token}.absent"}, set()),
        ({"AWS_PROFILE": "mistyped"}, set()),
    ]:
        assert stat(**OPTED_IN, **settings)[0] == identities
    assert not any(path.startswith("/latest") for path in issuer.asked)


def test_profiles_give_keys_region_and_endpoint(stat, amazon, tmp_path):
    keys = "".join(
        f"[{name}]\naws_access_key_id = {name}-key\naws_secret_access_key = {SECRET_KEY}\n"
        for name in ["default", "lake"]
    )
    config = f"[profile lake]\nregion = eu-north-1\nendpoint_url = {amazon.url}\n"
    config += f"[profile vault]\ncredential_process = cat {tmp_path}/role.json\n"
    config += "[profile broken]\ncredential_process = false\n"
    files = {".aws/credentials": keys, ".aws/config": config, "role.json": json.dumps(role("vault-key"))}
    write_folder(tmp_path, {name: text.encode() for name, text in files.items()})
    home = {"HOME": str(tmp_path), "AWS_CONFIG_FILE": None, "AWS_SHARED_CREDENTIALS_FILE": None}

    assert stat(**home)[0] == {"default-key"}
    assert stat(**home, AWS_PROFILE="vault")[0] == {"vault-key"}
    assert stat(**home, AWS_ACCESS_KEY_ID="own", AWS_SECRET_ACCESS_KEY=SECRET_KEY)[0] == {"own"}
    assert "credential process failed" in stat(**home, **OPTED_IN, AWS_PROFILE="broken")[1]
    assert "profile lkae is not in" in stat(**home, AWS_PROFILE="lkae")[1]
    assert stat(**home, AWS_PROFILE="lake", AWS_ENDPOINT_URL=None, AWS_DEFAULT_REGION=None)[0] == {"lake-key"}
    assert amazon.requests[0].region == "eu-north-1"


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
    return zstd.decompress(content) if content.startswith(b"\x28\xb5\x2f\xfd") else content
