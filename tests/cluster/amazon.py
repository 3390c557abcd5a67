"""A front for the S3 server that behaves as the real services are documented to, where the server is kinder.

It checks each signature with botocore, and then acts on the server with the tests' own keys.
"""

import contextlib
import http.client
import json
import re
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, quote, unquote, unquote_plus

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from servers import ACCESS_KEY, HOST, S3_PORT, SECRET_KEY

FORWARDED = {"range", "if-none-match"}


@dataclass
class Request:
    method: str
    bucket: str
    key: str
    query: dict
    headers: dict
    body: bytes
    access_key: str | None = None
    region: str | None = None


@dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict = field(default_factory=dict)


def refusal(status, code, **headers):
    body = f'<?xml version="1.0" encoding="UTF-8"?>\n<Error><Code>{code}</Code></Error>'.encode()
    return Answer(status, body, {name.replace("_", "-"): value for name, value in headers.items()})


class Server(ThreadingHTTPServer):
    """Answers on loopback with `respond(handler, body)`, until it is closed."""

    request_queue_size = 512

    def __init__(self, respond, tls=None):
        class Handler(BaseHTTPRequestHandler):
            protocol_version = "HTTP/1.1"
            disable_nagle_algorithm = True

            def serve(self):
                answer = respond(self, self.rfile.read(int(self.headers.get("content-length", 0))))
                self.send_response_only(answer.status)
                for name, value in {"content-length": len(answer.body), **answer.headers}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(b"" if self.command == "HEAD" else answer.body)

            do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

        super().__init__((HOST, 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.url = f"http{'s' if tls else ''}://{HOST}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


def forward(request):
    path = quote(f"/{request.bucket}/{request.key}")
    query = "&".join(f"{name}={quote(value, safe='')}" for name, value in request.query.items())
    target = f"{path}?{query}" if query else path
    headers = {name: value for name, value in request.headers.items() if name in FORWARDED}
    signed = AWSRequest(request.method, f"http://{HOST}:{S3_PORT}{target}", headers, request.body)
    S3SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "s3", "us-east-1").add_auth(signed)
    with contextlib.closing(http.client.HTTPConnection(HOST, S3_PORT)) as server:
        server.request(request.method, target, request.body, dict(signed.headers))
        answer = server.getresponse()
        dropped = [
            "transfer-encoding",
            "connection",
            *([] if request.method == "HEAD" else ["content-length"]),
        ]
        headers = {name.lower(): value for name, value in answer.getheaders() if name.lower() not in dropped}
        return Answer(answer.status, answer.read(), headers)


class Amazon(Server):
    """`behave` answers each well-signed request. Any access key has the tests' secret."""

    def __init__(self, tls=None):
        super().__init__(self.respond, tls)
        self.behave = forward
        self.requests = []
        self.settings = {"AWS_ENDPOINT_URL": self.url}

    def respond(self, handler, body):
        path, _, query = handler.path.partition("?")
        bucket, _, key = unquote(path[1:]).partition("/")
        headers = {name.lower(): value for name, value in handler.headers.items()}
        request = Request(handler.command, bucket, key, dict(parse_qsl(query, True)), headers, body)
        self.requests.append(request)
        if "authorization" in headers and not is_well_signed(request, f"{self.url}{handler.path}"):
            return refusal(403, "SignatureDoesNotMatch")
        return self.behave(request)


def is_well_signed(request, url):
    pattern = r"Credential=(.*?)/\d+/(.*?)/s3/.*SignedHeaders=(.*?),.*Signature=(\w+)"
    request.access_key, request.region, names, signature = re.search(
        pattern, request.headers["authorization"]
    ).groups()
    same = AWSRequest(request.method, url, {name: request.headers[name] for name in names.split(";")})
    same.context["timestamp"] = request.headers["x-amz-date"]
    signer = S3SigV4Auth(Credentials(request.access_key, SECRET_KEY), "s3", request.region)
    return signer.signature(signer.string_to_sign(same, signer.canonical_request(same)), same) == signature


def action(request):
    """What IAM calls the right to make this request."""
    if not request.key:
        return "s3:ListBucketVersions" if "versions" in request.query else "s3:ListBucket"
    if request.method != "DELETE":
        return "s3:GetObject" if request.method in ("GET", "HEAD") else "s3:PutObject"
    if "uploadId" in request.query:
        return "s3:AbortMultipartUpload"
    return "s3:DeleteObjectVersion" if "versionId" in request.query else "s3:DeleteObject"


def documented_actions(who):
    """What the policies in the docs allow in the statements whose names start so."""
    text = (Path(__file__).resolve().parents[2] / "docs/cluster.md").read_text()
    policies = [json.loads(block) for block in re.findall(r"```json\n(.*?)```", text, re.DOTALL)]
    statements = [statement for policy in policies for statement in policy["Statement"]]
    return {
        action
        for statement in statements
        if statement["Sid"].startswith(who)
        for action in statement["Action"]
    }


def allowing(actions):
    """Without the right to list, a missing key is denied too."""

    def behave(request):
        answer = forward(request) if action(request) in actions else None
        if answer is None or (answer.status == 404 and "s3:ListBucket" not in actions):
            return refusal(403, "AccessDenied")
        return answer

    return behave


def in_regions(regions):
    """`regions` has each bucket's."""

    def behave(request):
        if request.region != regions[request.bucket]:
            return refusal(301, "PermanentRedirect", x_amz_bucket_region=regions[request.bucket])
        return forward(request)

    return behave


def ignoring_preconditions(request):
    request.headers.pop("if-none-match", None)
    return forward(request)


def with_any_keys(request):
    """The server keeps keys as paths, so it holds what follows `odd/` in hex."""

    def shown(match):
        folder, _, name = unquote_plus(match[1].decode()).partition("odd/")
        key = f"{folder}odd/{bytes.fromhex(name).decode()}"
        if "encoding-type" in request.query:
            return f"<Key>{quote(key, safe='/ ').replace(' ', '+')}</Key>".encode()
        return f"<Key>{key}</Key>".encode()

    folder, odd, name = request.key.partition("odd/")
    request.key = f"{folder}{odd}{name.encode().hex()}"
    answer = forward(request)
    if not request.key:
        answer.body = re.sub(rb"<Key>(.*?)</Key>", shown, answer.body)
    return answer


class Rounds:
    """Counts the longest chain of requests that wait for each other, however busy the machine is.

    Requests are held until their process can do no more without an answer, and then let go together.
    """

    def __init__(self, amazon):
        self.held, self.under_way, self.bytes = [], [], 0
        self.rounds = []
        amazon.behave = self.behave

    def behave(self, request):
        turn = threading.Event()
        self.held.append((request, turn))
        turn.wait()
        answer = forward(request)
        self.bytes += len(request.body) + len(answer.body)
        self.under_way.remove(turn)
        return answer

    def follow(self, process):
        calm, seen, deadline = 0, 0, time.monotonic() + 120
        while process.poll() is None:
            if time.monotonic() > deadline:
                process.kill()
                raise TimeoutError(f"the process did not end after these rounds:\n{self}")
            time.sleep(0.02)
            is_calm = (
                seen == len(self.held) > 0
                and not self.under_way
                and is_asleep(process.pid)
                and is_asleep("self")
            )
            calm, seen = calm + 1 if is_calm else 0, len(self.held)
            if calm == 4:
                released, self.held[:seen], calm = self.held[:seen], [], 0
                self.rounds.append([request for request, _ in released])
                self.under_way.extend(turn for _, turn in released)
                for _, turn in released:
                    turn.set()
        return process

    def __str__(self):
        return "\n".join(
            f"{len(held)} x {held[0].method} {held[0].key or held[0].query}" for held in self.rounds
        )


def is_asleep(process):
    for thread in Path(f"/proc/{process}/task").iterdir():
        with contextlib.suppress(OSError):
            is_running = (thread / "stat").read_text().rpartition(") ")[2][0] in "RD"
            if is_running and int(thread.name) != threading.get_native_id():
                return False
    return True
