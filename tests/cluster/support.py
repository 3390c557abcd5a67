"""Running the binary, making inputs, and comparing stores."""

import gzip
import json
import os
import random
import subprocess
from pathlib import Path

BINARY = os.environ["BLOBPACK_TEST_BINARY"]
TORCH_PYTHON = os.environ.get("BLOBPACK_TEST_TORCH")
CONTRIB = Path(__file__).resolve().parents[2] / "contrib"


def start(*command, env=None):
    """Starts a program. A variable given as None is unset."""
    variables = {name: value for name, value in {**os.environ, **(env or {})}.items() if value is not None}
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen([str(word) for word in command], env=variables, **pipes)


def finish(process, status=0):
    """Waits for a program, which has to end with `status` unless that is None."""
    try:
        stdout, stderr = process.communicate(timeout=240)
    finally:
        process.kill()
    said = stderr.decode(errors="replace")
    assert "panicked" not in said
    if status is not None:
        assert process.returncode == status, said[-5000:] + stdout[-5000:].decode(errors="replace")
    return subprocess.CompletedProcess(process.args, process.returncode, stdout, said)


def blobpack(store, *arguments, status=0, env=None):
    return finish(start(BINARY, "-s", store, *arguments, env=env), status)


def report(store, *arguments, **options):
    return json.loads(blobpack(store, *arguments, "--json", **options).stdout)


def listing(store, *arguments):
    return [json.loads(line) for line in blobpack(store, *arguments, "--json").stdout.splitlines()]


def records(seed, count, *, keys=200, size=40):
    """`key TAB value` lines, whose values shrink only by half."""
    draw = random.Random(seed)
    lines = (f"key-{draw.randrange(keys)}\t{draw.randbytes(size // 2).hex()}\n" for _ in range(count))
    return "".join(lines).encode()


def sound_inputs(seed, files=6):
    return {
        f"part-{number}.tsv.gz": gzip.compress(records(f"{seed} {number}", 500)) for number in range(files)
    }


def mixed_inputs():
    """Seven inputs that are packed, one of them with a bad record, and three that are skipped."""
    inputs = sound_inputs("mixed")
    whole = gzip.compress(records("damaged", 5000))
    return {
        **inputs,
        "part-1-cut.tsv.gz": whole[: len(whole) // 2],
        "part-3-bad-checksum.tsv.gz": whole[:-8] + bytes([whole[-8] ^ 1]) + whole[-7:],
        "part-4-empty.tsv.gz": b"",
        "sub folder/50%25 é+'$x'#?.tsv": b"key-1\tplain\nno delimiter\n",
    }


def write_folder(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def upload(service, folder, files):
    for name, content in files.items():
        service.write(f"{folder}/{name}", content)
    return service.url(folder)


def ledger(store, inputs):
    """What became of each input, by its path under `inputs`."""
    facts = ["status", "reason", "detail", "records", "bad_records"]
    rows = listing(store, "inputs")
    assert all(row["path"].startswith(f"{inputs}/") for row in rows)
    return [(row["path"].removeprefix(f"{inputs}/"), *(row[fact] for fact in facts)) for row in rows]


def dump(store):
    return blobpack(store, "dump").stdout


def sorted_by_key(lines):
    """Keeps each key's values in their order."""
    return sorted(lines.splitlines(), key=lambda line: line.partition(b"\t")[0])


def without_time(result):
    return {name: value for name, value in result.items() if name != "seconds"}
