"""Reads a blobpack store through one long-running `blobpack get`. Copy this file into your project.

    with Store("events.store") as store:
        for value in store["u-42"]:
            print(value.decode())

A Store may be shared by threads, which take turns, and may be forked or pickled: each process starts
its own `blobpack` at its first lookup, and sees the store as it was at that moment.
"""

import io
import os
import subprocess
import threading
import weakref
from pathlib import Path
from typing import NamedTuple, Self

_LONGEST_KEY = 65_535


class StoreError(Exception):
    """The store is missing or damaged, or `blobpack` has died. The next lookup starts it again."""


class Value(NamedTuple):
    label: str | None
    data: bytes


class Store:
    # Without this, `for key in store` would ask for the keys 0, 1, 2 and so on.
    __iter__ = None

    def __init__(self, location: str | os.PathLike[str], binary: str = "blobpack") -> None:
        self._lock = threading.Lock()
        self._get: _Get | None = None
        location = os.fspath(location)
        self._location = location if "://" in location else str(Path(location).absolute())
        self._binary = binary
        _stores.add(self)

    def __getitem__(self, key: str | bytes) -> list[bytes]:
        """The key's values, in input order."""
        if values := self.lookup(key):
            return [value.data for value in values]
        raise KeyError(key)

    def __contains__(self, key: str | bytes) -> bool:
        return bool(self.lookup(key))

    def lookup(self, key: str | bytes) -> list[Value]:
        """The key's values with their labels; none if it is absent."""
        key = key.encode() if isinstance(key, str) else key
        if b"\0" in key:
            raise ValueError("a key with a NUL byte cannot be asked for")
        if len(key) > _LONGEST_KEY:
            return []
        with self._lock:
            if self._get is None:
                with _starting:
                    self._get = _Get(self._binary, self._location)
            try:
                return self._get.ask(key)
            except BaseException:
                # After Ctrl-C or a timeout, the rest of this answer would pass for the next one.
                self._stop()
                raise

    def close(self) -> None:
        """Ends `blobpack`. A later lookup starts it again, and sees what has been packed since."""
        with self._lock:
            self._stop()

    def _stop(self) -> None:
        get, self._get = self._get, None
        if get is not None:
            get.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self._stop()

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (self._location, self._binary)


class _Get:
    """One `blobpack get --to batch`, and the pipes to it."""

    def __init__(self, binary: str, location: str) -> None:
        command = [binary, "--store", location, "--threads", "1", "get", "--keys-from", "-", "-0"]
        pipe = subprocess.PIPE
        # Unbuffered, so that a forked child holds no bytes to flush and no lock that may be taken.
        self._process = subprocess.Popen([*command, "--to", "batch"], 0, stdin=pipe, stdout=pipe, stderr=pipe)
        assert self._process.stdin and self._process.stdout and self._process.stderr
        self._pipes = self._keys, stdout, self._errors = (
            self._process.stdin,
            self._process.stdout,
            self._process.stderr,
        )
        assert isinstance(stdout, io.FileIO)
        self._answers = io.BufferedReader(stdout)

    def ask(self, key: bytes) -> list[Value]:
        try:
            unsent = key + b"\0"
            while unsent:
                unsent = unsent[self._keys.write(unsent) :]
            return [self._value() for _ in range(int(self._line()))]
        except (BrokenPipeError, EOFError):
            message = self._errors.read().decode(errors="replace").rpartition("\nerror: ")[2]
            message = message.removeprefix("error: ").strip()
            status = self._process.wait()
            raise StoreError(message if status == 2 else f"blobpack ended with status {status}") from None

    def _line(self) -> bytes:
        line = self._answers.readline()
        if not line.endswith(b"\n"):
            raise EOFError
        return line[:-1]

    def _value(self) -> Value:
        size, _, label = self._line().partition(b" ")
        data = self._answers.read(int(size))
        self._line()
        return Value(label.decode(errors="surrogateescape") or None, data)

    def stop(self) -> None:
        self._process.kill()
        self._process.wait()
        self.abandon()

    def abandon(self) -> None:
        for pipe in self._pipes:
            pipe.close()
        # In a forked child, there is no such process to wait for.
        self._process.returncode = 0


def _forget_parent() -> None:
    _starting.release()
    for store in _stores:
        get, store._get, store._lock = store._get, None, threading.Lock()
        if get is not None:
            get.abandon()


_stores: weakref.WeakSet[Store] = weakref.WeakSet()
# A fork in the middle of a start would inherit pipes that nobody closes.
_starting = threading.Lock()
os.register_at_fork(
    before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_forget_parent
)
