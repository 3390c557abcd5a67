"""Hadoop's compressed files, which no common command writes."""

import ctypes
import ctypes.util
import struct
import zlib
from collections.abc import Callable

from harness import BenchError

# Within Hadoop's default buffer of 256 KiB, even if a block grows.
BLOCK = 200 * 1024


def library(name: str, package: str) -> ctypes.CDLL:
    if path := ctypes.util.find_library(name):
        return ctypes.CDLL(path)
    raise BenchError(f"cannot find lib{name}; on Debian: apt-get install {package}")


def framed(data: bytes, compress: Callable[[bytes], bytes]) -> bytes:
    blocks = (data[start : start + BLOCK] for start in range(0, len(data), BLOCK))
    pairs = ((block, compress(block)) for block in blocks)
    return b"".join(struct.pack(">ii", len(block), len(packed)) + packed for block, packed in pairs)


def snappy(data: bytes) -> bytes:
    codec, room = library("snappy", "libsnappy-dev"), ctypes.create_string_buffer(2 * BLOCK)

    def compress(block: bytes) -> bytes:
        size = ctypes.c_size_t(len(room))
        codec.snappy_compress(block, ctypes.c_size_t(len(block)), room, ctypes.byref(size))
        return ctypes.string_at(room, size.value)

    return framed(data, compress)


def lz4(data: bytes) -> bytes:
    codec, room = library("lz4", "liblz4-dev"), ctypes.create_string_buffer(2 * BLOCK)

    def compress(block: bytes) -> bytes:
        return ctypes.string_at(room, codec.LZ4_compress_default(block, room, len(block), len(room)))

    return framed(data, compress)


COMPRESSORS: dict[str, Callable[[bytes], bytes]] = {"deflate": zlib.compress, "snappy": snappy, "lz4": lz4}
