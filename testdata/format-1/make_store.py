"""Made store/ with the `blobpack` on PATH, and expected.jsonl.gz without it. See README.md."""

import base64
import gzip
import json
import subprocess
from pathlib import Path

HERE = Path(__file__).parent
Record = dict[str, object]


def blobpack(line: str, stdin: bytes = b"") -> None:
    command = ["blobpack", "--store", "store", "--threads", "1", "--memory", "2M", *line.split()]
    subprocess.run(command, input=stdin, cwd=HERE, check=True)


def lines(records: list[Record]) -> bytes:
    return "".join(json.dumps(record) + "\n" for record in records).encode()


def pack(name: str, records: list[Record], options: str) -> list[Record]:
    blobpack(f"pack --from dump --name {name} {options}", lines(records))
    return records


def text(key: str, value: str) -> Record:
    return {"key": key, "value": value}


def blob(key: str, value: bytes, **more: object) -> Record:
    return {"key": key, "value_base64": base64.b64encode(value).decode(), **more}


def main() -> None:
    if (HERE / "store").exists():
        raise SystemExit("store/ is there already, and must stay as version 0.1.0 wrote it")

    # Enough keys for indexes of several pages, which small appends are not folded into.
    many = [text(f"k{number}", str(number % 7)) for number in range(4400)]
    chunked = blob("chunked", bytes(range(251)) * 2400, label="bin")
    kept = pack("many", [*many, chunked], "--buckets 2 --reducers 2 --compress zstd")
    blobpack("rm banned --forever --ignore-missing")
    pack("thinned", [text("erased", "gone")], "")
    blobpack("rm erased")

    pack("draft", [text("k1", "dead"), text("only-in-draft", "dead")], "--compress none")
    odd: list[Record] = [
        text("k1", ""),
        blob("é\t\n", b"\xff", text=True),
        {"key_base64": "/wA=", "value": "x"},
    ]
    kept += pack("odd", odd, "--compress none")
    labelled = [blob(f"k{number}", label.encode() * 40, label=label) for number in range(9) for label in "ab"]
    kept += pack("labelled", labelled, "--compress lz4")
    kept += pack("draft", [text("k1", "final")], "--compress zstd --on-change replace")

    # The second value is cut off after some of its chunks have been written.
    cut = b"+2,5:k1->whole\n+3,9000000:cut->" + bytes(4_000_000)
    blobpack("pack --from cdb --name cut --salvage --max-bad-inputs 1", cut)
    kept.append(blob("k1", b"whole"))

    (HERE / "store/lock").unlink()
    (HERE / "expected.jsonl.gz").write_bytes(gzip.compress(lines(kept), mtime=0))


if __name__ == "__main__":
    main()
