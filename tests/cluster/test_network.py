"""What goes over the wire, and what happens when it fails."""

import gzip
import itertools
import random
import time

import pytest

from proxy import most_at_once
from support import blobpack, dump, ledger, records, report, sound_inputs, upload, write_folder

SLOW_DOWN = b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\nConnection: close\r\n\r\n"


def through_proxy(service, *arguments, env=None, **options):
    store = service.url("store", proxied=True)
    return blobpack(store, *arguments, env={**service.proxy_settings, **(env or {})}, **options)


def reads(service):
    return [exchange for exchange in service.data.exchanges if service.is_read(exchange.request)]


@pytest.fixture(scope="module")
def many_keys(tmp_path_factory):
    """An input that makes a data file of over 2 MB, and a value for each key."""
    values = {f"key-{number}": f"{number * 0x9E3779B97F4A7C15 % 2**64:x}" for number in range(300_000)}
    path = tmp_path_factory.mktemp("many-keys") / "input.tsv"
    path.write_text("".join(f"{key}\t{value}\n" for key, value in values.items()))
    return path, values


def test_a_partial_read_moves_little_more_than_its_own_bytes(service, tmp_path):
    large = [random.Random(number).randbytes(3 << 20) for number in range(4)]
    small = [b"%x" % (number * 0x9E3779B97F4A7C15) for number in range(300_000)]
    lines = [b"large\t" + value.hex().encode() for value in large] + [b"hot\t" + value for value in small]
    blobpack(service.url("store"), "pack", write_folder(tmp_path, {"input.tsv": b"\n".join(lines) + b"\n"}))
    assert sum(service.sizes("store").values()) > 14 << 20

    for arguments, answer in {
        "large --nth 3 --range 4000000-4000007": large[2][2_000_000:2_000_004].hex().encode(),
        "large --count": b"4",
        "hot --nth 123456": small[123_455],
        "hot --last": small[-1],
        "hot --count": b"300000",
    }.items():
        service.data.exchanges.clear()
        assert through_proxy(service, "get", *arguments.split()).stdout.strip() == answer
        assert 0 < sum(exchange.answered for exchange in reads(service)) < 1 << 20, arguments


def test_get_reads_a_few_small_ranges_and_a_batch_overlaps_them(service, many_keys):
    path, values = many_keys
    blobpack(service.url("store"), "pack", path, "--buckets", "1")
    assert max(service.sizes("store").values()) > 2_000_000

    assert through_proxy(service, "get", "key-77").stdout.split() == [values["key-77"].encode()]
    assert 2 <= len(reads(service)) <= 12
    assert sum(exchange.answered for exchange in reads(service)) < 300_000

    service.data.exchanges.clear()
    service.data.meddle = lambda exchange: time.sleep(0.1)
    keys = list(values)[::20_000]
    assert through_proxy(service, "get", "-j", "1", *keys).stdout.decode().split() == [
        values[key] for key in keys
    ]
    assert most_at_once(service.data.exchanges) >= 4


@pytest.mark.parametrize("size", [100, 30_000], ids=["one read a run", "several reads a run"])
def test_a_reduce_reads_its_runs_side_by_side(service, tmp_path, size):
    files = {f"{part}.tsv": records(f"run-{part}", 150, size=size) for part in range(6)}
    inputs = write_folder(tmp_path / "inputs", files)
    options = [inputs, "--buckets", "1"]
    blobpack(tmp_path / "store", "pack", *options)
    store = service.url("store")
    job = report(store, "job", "plan", *options, "--tasks", "6")["job"]
    for task in range(6):
        blobpack(store, "job", "map", job, str(task))

    # The receipts are read side by side anyway, so only the shuffle files count.
    service.data.meddle = lambda exchange: service.is_read(exchange.request) and time.sleep(0.1)
    through_proxy(service, "job", "reduce", job, "0", "--memory", "16M")
    shuffles = [exchange for exchange in reads(service) if exchange.answered > 10_000]
    assert len(shuffles) >= (6 if size == 100 else 18)
    assert most_at_once(shuffles[:6]) >= 4
    assert most_at_once(shuffles[6:12] or shuffles) >= 3

    blobpack(store, "job", "commit", job)
    assert dump(store) == dump(tmp_path / "store")


def break_every(proxy, period, faults):
    """Gives one request in `period` the next of `faults`, and returns the list of those dealt."""
    turns, dealt = itertools.count(1), []

    def meddle(exchange):
        turn, rest = divmod(next(turns), period)
        if rest == 0:
            field, value = faults[turn % len(faults)]
            setattr(exchange, field, value)
            dealt.append((field, value))

    proxy.meddle = meddle
    return dealt


def test_passing_errors_change_nothing(service, tmp_path):
    files = sound_inputs("flaky")
    local_inputs = write_folder(tmp_path / "inputs", files)
    blobpack(tmp_path / "store", "pack", local_inputs, "--buckets", "2")
    upload(service, "inputs", files)
    inputs = service.url("inputs", proxied=True)

    faults = [("reply", b""), ("cut_after", 0), ("cut_after", 700)]
    if service.names is service.data:
        dealt = break_every(service.data, 3, [*faults, ("reply", SLOW_DOWN)])
    else:
        break_every(service.names, 23, faults)
        dealt = break_every(service.data, 11, faults)
    through_proxy(service, "pack", inputs, "--buckets", "2")
    through_proxy(service, "verify")
    assert through_proxy(service, "dump").stdout == dump(tmp_path / "store")

    assert set(faults) <= set(dealt)
    assert ledger(service.url("store"), inputs) == ledger(tmp_path / "store", local_inputs)


def test_an_outage_is_not_taken_for_damage(service, tmp_path):
    blobpack(service.url("store"), "pack", write_folder(tmp_path / "inputs", sound_inputs("outage")))

    for command in [["verify"], ["get", "key-1", "key-2"], ["repair"]]:
        turns = itertools.count()

        def fail_after_the_first_reads(exchange, turns=turns):
            if service.is_read(exchange.request) and next(turns) >= 4:
                exchange.reply = b""

        service.data.meddle = fail_after_the_first_reads
        said = through_proxy(service, *command, status=2, env={"BLOBPACK_RETRY_SECONDS": "1"}).stderr
        assert "check the address and the network" in said
        assert "damaged" not in said
    assert report(service.url("store"), "verify")["records"] == 3000


@pytest.fixture
def long_input(service):
    lines = records("long", 20_000, size=100)
    service.write("input.tsv.gz", gzip.compress(lines, 1))
    return service.url("input.tsv.gz", proxied=True), lines


def test_an_input_is_resumed_where_its_connection_broke(service, long_input, tmp_path):
    url, lines = long_input
    service.data.meddle = lambda exchange: setattr(exchange, "cut_after", 300_000)
    blobpack(tmp_path / "store", "pack", url, env=service.proxy_settings)
    assert service.data.cuts >= 3
    assert sorted(dump(tmp_path / "store").splitlines()) == sorted(lines.splitlines())


def test_an_input_replaced_between_connections_is_not_spliced(service, tmp_path):
    old, new = (records(seed, 20_000, keys=10, size=100) for seed in ["old", "new"])
    assert len(old) == len(new)
    upload(service, "inputs", {"a.tsv": old, "b.tsv": b"key\tvalue\n"})

    def replace_after_a_cut(exchange):
        if service.data.cuts == 0:
            exchange.cut_after = 300_000
        elif service.read("inputs/a.tsv") == old:
            service.write("inputs/a.tsv", new)
            # HDFS would go on serving the old block for a while.
            exchange.reply = b""

    service.data.meddle = replace_after_a_cut
    inputs = service.url("inputs", proxied=True)
    said = blobpack(
        tmp_path / "store", "pack", "-j", "1", inputs, status=3, env=service.proxy_settings
    ).stderr
    assert "changed" in said
    assert dump(tmp_path / "store") == b"key\tvalue\n"


def test_s3_uploads_survive_lost_answers_and_leave_no_parts(s3, tmp_path):
    inputs = write_folder(tmp_path / "inputs", {"blob": bytes(range(256)) * (80 << 10)})
    seen = set()

    def lose_each_first_answer(exchange):
        request_line = exchange.request.partition(b"\r\n")[0]
        if b"uploadId=" in request_line and request_line not in seen:
            seen.add(request_line)
            exchange.cut_after = 0

    s3.data.meddle = lose_each_first_answer
    through_proxy(s3, "pack", inputs, "--from", "files", "--compress", "none", "--buckets", "1")
    assert {line.split()[0] for line in seen} == {b"PUT", b"POST"}
    assert blobpack(s3.url("store"), "get", "blob").stdout == (inputs / "blob").read_bytes()
    assert s3.unfinished_uploads() == []
