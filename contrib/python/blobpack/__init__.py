"""Packs many keyed records into a few large files, and gets every value of a key back.

`Store` reads, `Writer` adds records, and `pack` adds files. `blobpack.spark` does the same on a cluster.
"""

from collections.abc import Sequence

from blobpack._errors import (
    BusyError,
    DamagedError,
    Error,
    ExpiredError,
    NoStoreError,
    RefusedError,
    StorageError,
)
from blobpack._native import VERSION, Keys, Store, Writer
from blobpack._pack import pack
from blobpack._results import InputCounts, Report, Value

__all__ = [
    "BusyError",
    "DamagedError",
    "Error",
    "ExpiredError",
    "InputCounts",
    "Keys",
    "NoStoreError",
    "RefusedError",
    "Report",
    "StorageError",
    "Store",
    "Value",
    "Writer",
    "pack",
]
__version__ = VERSION

# random.sample, for one, asks for this.
Sequence.register(Keys)
