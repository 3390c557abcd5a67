"""Reads a store as docs/format.md describes it, and so keeps that page true. It is plain, not fast."""

import fcntl
import io
import json
import struct
import zlib
from collections.abc import Iterable, Iterator
from compression import zstd
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

import lz4.block
import xxhash

PAGE_WORDS = 511


class Damaged(Exception):
    pass


class Record(NamedTuple):
    key: bytes
    label: bytes
    is_text: bool
    value: bytes


def require(condition: bool, what: object) -> None:
    if not condition:
        raise Damaged(what)


def varint(stream: io.BytesIO) -> int:
    (byte,) = stream.read(1)
    return byte if byte < 0x80 else byte & 0x7F | varint(stream) << 7


def joined(columns: io.BytesIO, lengths: list[int]) -> bytes:
    """The records of a block that is stored as columns."""
    key_lengths, tags, value_lengths, keys = (io.BytesIO(columns.read(length)) for length in lengths)
    records = bytearray()

    def move_number(column: io.BytesIO) -> int:
        start, number = column.tell(), varint(column)
        records.extend(column.getbuffer()[start : column.tell()])
        return number

    while key_lengths.tell() < lengths[0]:
        records.extend(keys.read(move_number(key_lengths)))
        move_number(tags)
        records.extend(columns.read(move_number(value_lengths)))
    return bytes(records)


def covers(ranges: list[list[int]], number: int) -> bool:
    return any(first <= number < end for first, end in ranges)


class SealedFile:
    def __init__(self, path: Path, header: bytes, start: int = 0) -> None:
        self.path, self.header, self.start = path, header, start

    def piece(self, offset: int, length: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(self.start + offset)
            checksum, body = file.read(4), file.read(length - 4)
        expected = zlib.crc32(body + self.header + struct.pack("<Q", offset))
        require(checksum == struct.pack("<I", expected), self.path)
        return body

    def words(self, offset: int, count: int) -> tuple[list[int], int]:
        """The words of the pages at `offset`, and where those end."""
        words: list[int] = []
        while size := min(count - len(words), PAGE_WORDS):
            words += struct.unpack(f"<{size}Q", self.piece(offset, 4 + 8 * size))
            offset += 4 + 8 * size
        return words, offset

    def block(self, offset: int, length: int) -> bytes:
        body = io.BytesIO(self.piece(offset, length))
        codec, stored, plain = (int.from_bytes(body.read(size), "little") for size in (1, 3, 3))
        _run = [varint(body) for _ in range(3)]
        if codec == 0xB1:
            return zstd.decompress(body.read(stored))
        if codec == 0xB2:
            return lz4.block.decompress(body.read(stored), uncompressed_size=plain)
        if codec == 0xB3:
            lengths = [varint(body) for _ in range(4)]
            return joined(io.BytesIO(zstd.decompress(body.read())), lengths)
        require(codec == 0xB0, self.path)
        return body.read(stored)


def items(table: list[int]) -> dict[int, list[tuple[int, int]]]:
    """By the number of the word that leads it, the offset and length of each block of an item."""
    found: dict[int, list[tuple[int, int]]] = {}
    number = 0
    while number < len(table):
        offset, length = table[number] >> 20, table[number] & 0x7FFFF
        lengths, words = [length], 0
        if table[number] & 0x80000:
            words = (length + 7) // 8
            summary = io.BytesIO(struct.pack(f"<{words}Q", *table[number + 1 : number + 1 + words]))
            _key = summary.read(varint(summary))
            lengths = [varint(summary) for _ in range(varint(summary))]
        found[number] = list(zip(accumulate(lengths, initial=offset), lengths, strict=False))
        number += 1 + words
    return found


class Store:
    """Fails where blobpack would turn to a spare copy, or start again after a writer."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.pin = max(folder.glob("commits/*.json"), key=lambda path: int(path.stem)).open("rb")
        fcntl.flock(self.pin, fcntl.LOCK_SH)
        text = self.pin.read()
        require(text[-21:] == b',"crc32":"%08x"}\n' % zlib.crc32(text[:-21]), self.pin.name)
        self.commit = json.loads(text)
        if self.commit["format_version"] > 2 or self.commit["requires"]:
            raise NotImplementedError("the store is of a later format")

    def close(self) -> None:
        self.pin.close()

    def get(self, key: bytes) -> list[Record]:
        hashed = xxhash.xxh3_64_intdigest(key)
        return list(self._records(self._blocks(hashed % self.commit["buckets"], hashed >> 32), key))

    def scan(self) -> Iterator[Record]:
        for bucket in range(self.commit["buckets"]):
            yield from self._records(self._blocks(bucket))

    def _blocks(self, bucket: int, fingerprint: int | None = None) -> Iterator[bytes]:
        reducer = bucket % self.commit["reducers"]
        if not (listed := self.commit["lists"].get(str(reducer))):
            return
        folder = self.folder / f"reducer-{reducer:03}"
        text = (folder / f"buckets.{listed['txn']}.json").read_bytes()
        require((len(text), zlib.crc32(text)) == (listed["size"], listed["crc32"]), folder)

        def sealed(magic: bytes, txn: str, extension: str, bundle: Any, skip: int) -> SealedFile:
            number, random = txn.split("-")
            fields = 1, bucket, self.commit["buckets"], int(number), int(random, 16), self.commit["store_id"]
            header = magic + struct.pack("<4I2Q", *fields)
            if bundle:
                return SealedFile(folder / f"bundle.{bundle['txn']}.data", header, bundle["offset"] + skip)
            return SealedFile(folder / f"bucket-{bucket:06}.{txn}.{extension}", header)

        for segment in json.loads(text).get(str(bucket), []):
            index = sealed(b"BLOBPIDX", segment["index"], "idx", segment.get("bundle"), segment["end"])
            entries, offset = index.words(40, segment["entries"])
            table = items(index.words(offset, segment["blocks"])[0])
            numbers = list(table)
            if fingerprint is not None:
                found = [entry for entry in entries if entry >> 32 == fingerprint]
                if not found and segment.get("omitted"):
                    found = [entry for entry in entries if entry >> 32 < fingerprint][-1:]
                numbers = [entry & 0xFFFFFFFF for entry in found]
            data = sealed(b"BLOBPDAT", segment["data"], "data", segment.get("bundle"), 0)
            yield from (data.block(*place) for number in numbers for place in table[number])

    def _records(self, blocks: Iterable[bytes], only: bytes | None = None) -> Iterator[Record]:
        dead, begun = self.commit["dead"], {}
        for block in blocks:
            stream, key = io.BytesIO(block), b""
            while stream.tell() < len(block):
                key = stream.read(varint(stream)) or key
                source, flags = divmod(varint(stream), 8)
                label = stream.read(varint(stream)) if flags & 2 else b""
                serial, _offset, size = [varint(stream) for _ in range(3)] if flags & 4 else (None, 0, 0)
                value = stream.read(varint(stream))
                is_dead = covers(dead["inputs"], source) or any(
                    covers(removal["inputs"], source) and xxhash.xxh3_128_hexdigest(key) in removal["hashes"]
                    for removal in dead.get("keys", [])
                )
                if is_dead or [source, serial] in dead["values"] or only not in (None, key):
                    continue
                value = begun.pop(key, b"") + value
                if len(value) < size:
                    begun[key] = value
                else:
                    yield Record(key, label, bool(flags & 1), value)
        require(not begun, "a chunk is missing")
