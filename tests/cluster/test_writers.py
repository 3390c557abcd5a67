"""With no lock to take, remote writers rely on creating a file only if it is absent."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore.exceptions import ClientError

from services import BUCKET
from support import BINARY, blobpack, dump, finish, start, write_folder

RACERS = 8


def race(s3, key, **condition):
    """The bodies of those conditional PUTs, sent at one moment, that the server accepted."""
    start_line = threading.Barrier(RACERS)

    def put(racer):
        body = f"{condition} {racer}".encode()
        start_line.wait()
        try:
            s3.client.put_object(Bucket=BUCKET, Key=f"{s3.root}/{key}", Body=body, **condition)
        except ClientError as refusal:
            assert refusal.response["ResponseMetadata"]["HTTPStatusCode"] in (409, 412)
            return None
        return body

    with ThreadPoolExecutor(RACERS) as pool:
        return [body for body in pool.map(put, range(RACERS)) if body]


def test_the_s3_server_lets_one_conditional_put_win(s3):
    assert race(s3, "key", IfNoneMatch="*") == [s3.read("key")]


def is_commit(service, exchange):
    return service.is_create_if_absent(exchange.request) and b"/commits/" in exchange.request


@pytest.fixture
def inputs(service, tmp_path):
    """Two inputs that are not yet in the store, which holds a third."""
    folder = write_folder(tmp_path / "inputs", {f"{name}.tsv": f"key\t{name}\n".encode() for name in "abc"})
    blobpack(service.url("store"), "pack", folder / "a.tsv")
    return [folder / "b.tsv", folder / "c.tsv"]


def test_of_two_writers_one_commits_and_the_other_fails_cleanly(service, inputs):
    both_ready = threading.Barrier(2, timeout=120)
    service.names.meddle = lambda exchange: is_commit(service, exchange) and both_ready.wait()
    command = [BINARY, "-s", service.url("store", proxied=True), "pack"]
    writers = [start(*command, path, env=service.proxy_settings) for path in inputs]
    winner, loser = sorted((finish(writer, None) for writer in writers), key=lambda done: done.returncode)

    assert (winner.returncode, loser.returncode) == (0, 2), winner.stderr + loser.stderr
    assert "another writer" in loser.stderr
    won, lost = (done.args[-1][-len("b.tsv")] for done in (winner, loser))
    assert dump(service.url("store")) == f"key\ta\nkey\t{won}\n".encode()
    blobpack(service.url("store"), "verify")

    blobpack(service.url("store"), "pack", *inputs)
    assert dump(service.url("store")) == f"key\ta\nkey\t{won}\nkey\t{lost}\n".encode()


def test_a_commit_whose_answer_is_lost_counts_once(service, inputs):
    def lose_the_first_answer(exchange):
        if is_commit(service, exchange) and service.names.cuts == 0:
            exchange.cut_after = 0

    service.names.meddle = lose_the_first_answer
    blobpack(service.url("store", proxied=True), "pack", inputs[0], env=service.proxy_settings)
    assert service.names.cuts == 1
    assert dump(service.url("store")) == b"key\ta\nkey\tb\n"
    blobpack(service.url("store"), "verify")
