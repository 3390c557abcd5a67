"""Writes the sample files beside this script. README.md says what they hold."""

import gzip
import io
import json
import random
import tarfile
from pathlib import Path

PAGES = ["/", "/search", "/cart", "/checkout", "/account", "/help"]
EVENTS_AN_HOUR = 50
USERS = 300


def hour_of_events(hour: int, chance: random.Random) -> bytes:
    events = (
        {
            "time": f"2027-01-01T{hour:02}:{minute:02}Z",
            "user": {"id": f"u-{chance.randrange(USERS)}"},
            "path": chance.choice(PAGES),
        }
        for minute in sorted(chance.choices(range(60), k=EVENTS_AN_HOUR))
    )
    return "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events).encode()


def write(name: str, content: bytes) -> None:
    path = Path(__file__).parent / name
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content)


def gzipped(content: bytes) -> bytes:
    return gzip.compress(content, mtime=0)


def write_events() -> None:
    chance = random.Random(1)
    files = [bytearray(gzipped(hour_of_events(hour, chance))) for hour in range(24)]
    # An upload that stopped half way.
    del files[7][len(files[7]) // 2 :]
    # A flipped bit in the checksum: every line reads well, and only the end tells.
    files[19][-8] ^= 1
    for hour, content in enumerate(files):
        write(f"logs/hour-{hour:02}.jsonl.gz", bytes(content))


def write_access_log() -> None:
    lines = (
        f'192.0.2.{number % 3 + 1} - - [01/Jan/2027:10:0{number}:00 +0000] "GET {page} HTTP/1.1" 200 512\n'
        for number, page in enumerate(PAGES)
    )
    write("access.log", "".join(lines).encode())


def write_cloudtrail() -> None:
    user = {"type": "IAMUser", "arn": "arn:aws:iam::111122223333:user/deploy"}
    service = {"type": "AWSService", "invokedBy": "lambda.amazonaws.com"}
    calls = [(user, "CreateBucket"), (service, "AssumeRole"), (user, "PutBucketPolicy")]
    records = [
        {"eventTime": f"2027-01-01T09:0{minute}:00Z", "userIdentity": identity, "eventName": name}
        for minute, (identity, name) in enumerate(calls)
    ]
    write("cloudtrail/20270101T0905Z.json.gz", gzipped(json.dumps({"Records": records}).encode()))


def write_shard() -> None:
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for number, shade in enumerate([0, 128, 255]):
            image = b"P5 8 8 255\n" + bytes([shade]) * 64
            for extension, content in [("pgm", image), ("cls", b"%d\n" % number)]:
                member = tarfile.TarInfo(f"train/{number:04}.{extension}")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    write("shards/train-0.tar.gz", gzipped(archive.getvalue()))


def warc_record(number: int, kind: str, body: str, uri: str | None = None) -> bytes:
    headers = [
        "WARC/1.0",
        f"WARC-Type: {kind}",
        *([f"WARC-Target-URI: {uri}"] if uri else []),
        "WARC-Date: 2027-01-01T00:00:00Z",
        f"WARC-Record-ID: <urn:uuid:00000000-0000-4000-8000-{number:012}>",
        f"Content-Length: {len(body)}",
    ]
    return "\r\n".join([*headers, "", body, "", ""]).encode()


def write_crawl() -> None:
    records = [
        warc_record(0, "warcinfo", "description: a sample\r\n"),
        warc_record(1, "conversion", "The text of the front page.\n", "https://example.com/"),
        warc_record(2, "conversion", "The text of the help page.\n", "https://example.com/help"),
    ]
    write("crawl/00000.warc.wet.gz", b"".join(map(gzipped, records)))


if __name__ == "__main__":
    write_events()
    write_access_log()
    write_cloudtrail()
    write_shard()
    write_crawl()
