"""On S3 the cost is the longest chain of requests that wait for each other. `-s` shows each chain."""

import hashlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from amazon import Rounds
from support import BINARY, blobpack, dump, finish, records, report, start, write_folder


def follow(amazon, store, *arguments, env=None):
    rounds = Rounds(amazon)
    process = start(BINARY, "-j", "2", "-s", store, *arguments, env={**amazon.settings, **(env or {})})
    finish(rounds.follow(process))
    print(f"\n{arguments[0]}: {len(rounds.rounds)} rounds, {sum(map(len, rounds.rounds))} requests\n{rounds}")
    return rounds


def test_small_objects_are_read_side_by_side_and_spread_over_maps(s3, amazon):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda number: s3.write(f"inputs/{number}.tsv", records(number, 20)), range(1000)))
    assert report(s3.url("planned"), "job", "plan", s3.url("inputs"))["maps"] == 2
    assert len(follow(amazon, s3.url("store"), "pack", s3.url("inputs")).rounds) <= 80
    assert len(dump(s3.url("store")).splitlines()) == 20_000


def test_appends_a_get_and_verify(s3, amazon, tmp_path):
    sizes = {"first.tsv": 100_000, **{f"{night}.tsv": 5000 for night in range(3)}}
    inputs = write_folder(tmp_path, {name: records(name, size, keys=20_000) for name, size in sizes.items()})
    store = s3.url("store")
    blobpack(store, "pack", inputs / "first.tsv")
    chains = {night: follow(amazon, store, "pack", inputs / f"{night}.tsv") for night in range(3)}
    chains["get"] = follow(amazon, store, "get", "key-7")
    chains["verify"] = follow(amazon, store, "verify")
    limits = {0: 25, 1: 25, 2: 25, "get": 5, "verify": 40}
    assert {
        name: len(chain.rounds) for name, chain in chains.items() if len(chain.rounds) > limits[name]
    } == {}
    # A bundle and two copies of its list for each of 8 reducers; the ledger, commit, manifest and `lock`.
    assert sum(request.method == "PUT" for held in chains[0].rounds for request in held) <= 3 * 8 + 6


@pytest.mark.parametrize("has_room", [True, False])
def test_the_shuffle_stays_on_this_machine_if_it_can_and_parts_overlap(s3, amazon, tmp_path, has_room):
    blobs = {str(number): hashlib.shake_128(bytes(number)).digest(1 << 20) for number in range(34)}
    inputs, scratch = write_folder(tmp_path / "inputs", blobs), tmp_path / "scratch"
    if has_room:
        scratch.mkdir()
    command = ["pack", inputs, "--from", "files", "--buckets", "1"]
    rounds = follow(amazon, s3.url("store"), *command, env={"TMPDIR": str(scratch)})

    moved = rounds.bytes / sum(s3.sizes("store").values())
    print(f"moved {moved:.3f} times the store's size")
    assert moved <= 1.2 if has_room else moved > 2.9
    assert max(sum("partNumber" in request.query for request in held) for held in rounds.rounds) >= 3
    assert list(scratch.glob("*")) == []
    assert blobpack(s3.url("store"), "get", "33").stdout == blobs["33"]
