"""These test the installed wheel: see `run`."""

import pytest

import blobpack

pytest.register_assert_rewrite("checks")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "it's a störe"


@pytest.fixture
def expected():
    """500 keys with one to four values."""
    return {b"key-%d" % key: [b"%d/%d" % (key, n) for n in range(1 + key % 4)] for key in range(500)}


@pytest.fixture
def store(path, expected):
    with blobpack.Writer(path, buckets=4) as writer:
        for key, values in expected.items():
            for value in values:
                writer.add(key, value)
    with blobpack.Store(path) as store:
        yield store
