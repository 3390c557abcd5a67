"""Looks keys up from Python: python_get.py getitem|get_many|lmdb_get|lmdb_loop text|blobs FOLDER < keys

It prints the values as `blobpack get` would, and on stderr the seconds that the lookups took.
"""

import gc
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import lmdb

import blobpack

# Each is at its best: a loop lets go of its values after so many keys, and `get_many` takes all keys at once.
KEYS_AT_ONCE = 64

Lookups = Callable[[list[bytes]], Iterable[list[bytes]]]


def getitem(folder: Path) -> Lookups:
    store = blobpack.Store(folder)
    return lambda keys: [[store[key][0] for key in keys]]


def get_many(folder: Path) -> Lookups:
    return blobpack.Store(folder).get_many


def transaction(folder: Path) -> Any:
    return lmdb.open(str(folder / "data"), subdir=False, lock=False, readonly=True).begin()


def lmdb_get(folder: Path) -> Lookups:
    get = transaction(folder).get
    return lambda keys: [[get(key) for key in keys]]


def lmdb_loop(folder: Path) -> Lookups:
    """A key's values lie under the key, a tab and a number."""
    cursor = transaction(folder).cursor()

    def values_of(key: bytes) -> list[bytes]:
        prefix, values = key + b"\t", []
        if cursor.set_range(prefix):
            for found, value in cursor:
                if not found.startswith(prefix):
                    break
                values.append(value)
        return values

    return lambda keys: [values_of(key) for key in keys]


def main() -> None:
    how, kind, folder = sys.argv[1:]
    keys = sys.stdin.buffer.read().splitlines()
    ending = b"\n" if kind == "text" else b""
    at_once = len(keys) if how == "get_many" else KEYS_AT_ONCE
    opener = {each.__name__: each for each in (getitem, get_many, lmdb_get, lmdb_loop)}[how]

    started = time.perf_counter()
    look_up = opener(Path(folder))
    seconds = time.perf_counter() - started
    for first in range(0, len(keys), at_once):
        started = time.perf_counter()
        answers = look_up(keys[first : first + at_once])
        gc.collect(0)  # The new lists have not been paid for until the collector has seen them.
        seconds += time.perf_counter() - started
        for values in answers:
            sys.stdout.buffer.writelines(value + ending for value in values)
    print(f"seconds={seconds}", file=sys.stderr)


if __name__ == "__main__":
    main()
