"""Reading."""

import gc
import pickle
import random
import shutil

import numpy as np
import pytest

import blobpack
from checks import command, write


def test_lookups(store, expected):
    assert {key: store[key] for key in expected} == expected
    for key in ["key-2", b"key-2", bytearray(b"key-2"), memoryview(b"key-2"), np.str_("key-2")]:
        assert key in store and store[key] == store.get(key) == expected[b"key-2"]
    for key in ["nobody", "", "k" * 70_000]:
        assert key not in store and store.get(key) == store.lookup(key) == []
        with pytest.raises(KeyError) as raised:
            store[key]
        assert raised.value.args == (key,)
    assert (len(store), store.record_count, store.bucket_count, bool(store)) == (500, 1250, 4, True)


@pytest.mark.parametrize("key", [3, np.int64(3), None, ("a",)])
def test_a_key_of_another_type_is_refused(store, key):
    with pytest.raises(TypeError, match="a key is str or bytes"):
        store[key]


def test_keys_and_labels_of_any_bytes(path):
    write(path, [("é", b"", "né"), (b"\xff\0\n", b"\0", "\udcff"), ("é", b"plain")])
    store = blobpack.Store(path)
    assert sorted(store) == ["é".encode(), b"\xff\0\n"]
    assert store.lookup("é") == [("né", b""), (None, b"plain")]
    [value] = store.lookup(b"\xff\0\n", label="\udcff")
    assert (value.label, value.data) == ("\udcff", b"\0")


def test_picks(path):
    write(path, [("k", b"value %d" % number, "odd" if number % 2 else "even") for number in range(1, 7)])
    store = blobpack.Store(path)
    for pick, wanted in [
        ({"nth": 2}, [b"value 2"]),
        ({"nth": np.int64(2), "label": "odd"}, [b"value 3"]),
        ({"nth": -1, "label": ["odd", "other"]}, [b"value 5"]),
        ({"nth": (2, 3), "range": (6, None)}, [b"2", b"3"]),
        ({"nth": (6, None), "range": (0, 2)}, [b"val"]),
        ({"nth": 1, "range": -3}, [b"e 1"]),
        ({"nth": 1, "range": (50, 60)}, [b""]),
        ({"nth": 7}, []),
    ]:
        assert store.get("k", **pick) == [value.data for value in store.lookup("k", **pick)] == wanted
        assert store.get_many(["k", "absent"], **pick) == [wanted, []]
    for pick in [{"nth": 0}, {"nth": -2}, {"nth": (3, 2)}, {"range": 5}, {"range": (-1, 3)}, {"label": []}]:
        with pytest.raises(ValueError, match=next(iter(pick))):
            store.get("k", **pick)


@pytest.mark.parametrize("count", [0, 1, 20, 3000, 30_000])
def test_get_many_answers_in_order(store, expected, count):
    store = blobpack.Store(store.location, threads=1)
    keys = [b"key-%d" % number for number in random.Random(count).choices(range(600), k=count)]
    answers = store.get_many(iter(keys))
    assert answers == [expected.get(key, []) for key in keys]
    assert all(map(gc.is_tracked, answers))


def test_get_many_refuses_one_key(store):
    with pytest.raises(TypeError, match="list of keys"):
        store.get_many("key-1")


def test_answers_of_many_batches(path):
    draw = random.Random(1)
    expected = {
        b"long": [draw.randbytes(size) for size in (3 << 20, 0, 256 << 10, (256 << 10) + 1)],
        b"many": [draw.randbytes(1000) for _ in range(3000)],
    }
    write(path, ((key, value, "bin") for key, values in expected.items() for value in values))
    store = blobpack.Store(path)
    keys = [b"none", b"many", b"none", b"long", b"long", b"none"]
    assert store.get_many(keys) == [store.get(key) for key in keys] == [expected.get(key, []) for key in keys]
    assert store.lookup("many") == [("bin", value) for value in expected[b"many"]]
    assert store.get("long", nth=1, range=(200_000, 900_000)) == [expected[b"long"][0][200_000:900_001]]
    assert dict(store.items()) == expected
    assert list(store.records()) == [(key, "bin", value) for key in store for value in expected[key]]


def test_keys_are_a_sequence(store, expected):
    keys = store.keys()
    listed = list(keys)
    assert sorted(listed) == sorted(expected) and listed == list(store) == [key for key, _ in store.items()]
    assert (len(keys), keys[-1], keys[np.int64(7)]) == (500, listed[-1], listed[7])
    assert list(keys[400:10:-7]) == listed[400:10:-7] and list(reversed(keys)) == listed[::-1]
    assert (keys.index(listed[9]), "key-3" in keys, "nobody" in keys) == (9, True, False)
    assert set(random.sample(keys, 500)) == set(expected)
    assert list(pickle.loads(pickle.dumps(keys))) == listed
    assert store.get_many(keys) == [expected[key] for key in listed]
    for index in (500, -501):
        with pytest.raises(IndexError):
            keys[index]


@pytest.mark.parametrize("count", [1, 3, 6])
def test_shards_hold_each_key_once(store, expected, count):
    shards = [list(store.items(shard=(index, count))) for index in range(count)]
    assert sorted(item for shard in shards for item in shard) == sorted(expected.items())
    assert list(store.keys(shard=(0, count))) == [key for key, _ in shards[0]]
    with pytest.raises(blobpack.RefusedError):
        store.items(shard=(count, count))


def test_a_copy_finds_the_store_from_another_folder(store, path, monkeypatch):
    monkeypatch.chdir(path.parent)
    pickled = pickle.dumps(blobpack.Store(path.name, threads=1, memory="32M", map_files=False))
    monkeypatch.chdir("/")
    copy = pickle.loads(pickled)
    assert (copy.location, copy.generation, copy["key-0"]) == (str(path), store.generation, [b"0/0"])


def test_a_commit_expires_once_it_is_closed(store, path):
    pickled = pickle.dumps(store)
    store.close()
    with pytest.raises(ValueError, match="closed"):
        store["key-0"]
    command(path, "rm", "key-0")
    with pytest.raises(blobpack.ExpiredError):
        pickle.loads(pickled)


def test_a_copy_never_reads_another_store_at_that_place(store, path):
    pickled = pickle.dumps(store)
    shutil.rmtree(path)
    with pytest.raises(blobpack.Error):
        pickle.loads(pickled)
    write(path, [("key-0", b"other")])
    with pytest.raises(blobpack.ExpiredError):
        pickle.loads(pickled)


def test_a_missing_store(path):
    with pytest.raises(blobpack.NoStoreError, match="no store at") as raised:
        blobpack.Store(path)
    assert isinstance(raised.value, FileNotFoundError) and not path.exists()
    assert str(pickle.loads(pickle.dumps(raised.value))) == str(raised.value)


def test_damage_never_passes_for_an_absent_key_or_the_end(path):
    write(path, [("key", b"the value")], buckets=1, compress="none")
    [data] = path.glob("*/*.data")
    data.write_bytes(data.read_bytes().replace(b"the value", b"THE value"))
    store = blobpack.Store(path)
    items = store.items()
    for call in [lambda: store["key"], lambda: store.get_many(["key"] * 300), lambda: next(items)]:
        with pytest.raises(blobpack.DamagedError, match="blobpack verify"):
            call()
    with pytest.raises(blobpack.Error, match="failed before"):
        next(items)
