"""A DataFrame on its way into a store: each attempt writes Parquet files, and the winners' are packed."""

from __future__ import annotations

import logging
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark import TaskContext

from blobpack import Error, Report, Writer, _native, pack
from blobpack._pack import Location

# A task holds so many bytes of rows, and the file that it makes of them.
FILE_BYTES = 64 << 20
RECORD_COLUMNS = ["key", "label", "value"]
# Partitions may be alike, and a row that is left out fails the write.
DEFAULTS = {"allow_duplicates": True, "max_bad_inputs": 0, "max_bad_records": 0}
LAYOUT = ["buckets", "reducers", "compress", "block_size", "wait"]


class Staging:
    """A folder for one write. It travels to the tasks, and a `with` block deletes it at its end."""

    def __init__(
        self, store: str, folder: str, columns: list[str], options: dict[str, Any], variables: dict[str, str]
    ) -> None:
        self.store, self.folder, self.variables = store, folder, variables
        self.columns = RECORD_COLUMNS if sorted(columns) == RECORD_COLUMNS else columns
        self.options = {**DEFAULTS, **options}
        if options.get("key") is None and options.get("value") is None:
            if self.columns == RECORD_COLUMNS:
                self.options["from_"] = "dump"
            elif sorted(columns) == ["key", "value"]:
                self.options["value"] = "value"

    def write(self, batches: Iterable[pa.RecordBatch]) -> list[str]:
        """Stages one attempt's rows, and returns its files in order."""
        task = TaskContext.get()
        assert task, "this runs on an executor"
        files: list[str] = []
        for table in tables(batches):
            content = pa.BufferOutputStream()
            pq.write_table(table.select(self.columns), content, write_page_checksum=True)
            name = f"part-{task.partitionId():06}-{task.taskAttemptId()}-{len(files):05}.parquet"
            with environment(self.variables):
                _native.stage(self.folder, name, content.getvalue().to_pybytes())
            files.append(f"{self.folder}/{name}")
        return files

    def pack(self, files: list[str]) -> Report:
        """Packs in this process."""
        with environment(self.variables):
            if files:
                return pack(files, self.store, **self.options)
            Writer(
                self.store, **{name: self.options[name] for name in LAYOUT if name in self.options}
            ).commit()
            return Report()

    def clear(self) -> None:
        """By now the write has succeeded or failed, and this must not change which."""
        try:
            with environment(self.variables):
                _native.clear_staging(self.folder)
        except Error as error:
            logging.getLogger("blobpack").warning(
                "the rows may remain in %s; delete it, with any old versions: %s", self.folder, error
            )

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        self.clear()


def new_folder(store: str, parent: Location | None) -> str:
    name = f"staging-{uuid.uuid4().hex}"
    return f"{store}.{name}" if parent is None else f"{absolute(parent)}/{name}"


def absolute(location: Location) -> str:
    text = os.fsdecode(location)
    if not text:
        raise ValueError("the location is empty; give a folder or a URL")
    return text.rstrip("/") if "://" in text else str(Path(text).resolve())


def tables(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, size = [], 0
    for batch in filter(len, batches):
        held.append(batch)
        size += batch.nbytes
        if size >= FILE_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)


@contextmanager
def environment(variables: dict[str, str]) -> Iterator[None]:
    """Sets the driver's variables for a while. Spark uses a Python worker again, for other tasks."""
    before = {name: os.environ.get(name) for name in variables}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
