"""`format("blobpack")`, on Spark's Python data source API."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import pyarrow as pa
from pyspark.sql.datasource import (
    DataSource,
    DataSourceArrowWriter,
    DataSourceReader,
    InputPartition,
    WriterCommitMessage,
)
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StructType

from blobpack import Store
from blobpack.spark._staging import Staging, absolute, environment, new_folder

NAME = "blobpack"
COLUMNS = pa.schema({"key": pa.binary(), "label": pa.string(), "value": pa.binary()})
MOST_SHARDS = 1024
BATCH_ROWS = 10_000
BATCH_BYTES = 8 << 20


class Source(DataSource):
    variables: ClassVar[dict[str, str]] = {}
    """The driver's, by which a task reaches the store."""

    @classmethod
    def name(cls) -> str:
        return NAME

    def schema(self) -> str:
        return "key binary, label string, value binary"

    def reader(self, schema: StructType) -> Reader:
        generation = tuple(json.loads(self.options.get("generation", "[]"))) or None
        with environment(self.variables), Store(self.location(), generation=generation) as store:
            shards = int(self.options.get("shards", min(store.bucket_count, MOST_SHARDS)))
            if shards < 1:
                raise ValueError(f"shards is {shards}, and must be 1 or more")
            return Reader(store.location, store.generation, shards, to_arrow_schema(schema), self.variables)

    def writer(self, schema: StructType, overwrite: bool) -> Writer:
        if overwrite:
            raise ValueError(
                'a store is only added to; use mode("append"), and for a fresh start a new location'
            )
        switches = {"true": True, "false": False}
        options: dict[str, Any] = {name: switches.get(text, text) for name, text in self.options.items()}
        store = self.location()
        del options["path"]
        # `blobpack.spark.write` names these two.
        folder = options.pop("staged_in", None) or new_folder(store, options.pop("staging", None))
        listing = options.pop("listed_in", None)
        return Writer(Staging(store, folder, schema.names, options, self.variables), listing)

    def location(self) -> str:
        if "path" not in self.options:
            raise ValueError("no store is named; give it to load() or save()")
        return absolute(self.options["path"])


@dataclass
class Reader(DataSourceReader):
    location: str
    generation: tuple[int, int]
    shards: int
    schema: pa.Schema
    variables: dict[str, str]

    def partitions(self) -> list[InputPartition]:
        return [InputPartition(shard) for shard in range(self.shards)]

    def read(self, partition: InputPartition) -> Iterator[pa.RecordBatch]:
        with (
            environment(self.variables),
            Store(self.location, generation=self.generation, threads=1) as store,
        ):
            for rows in batches(store.records(shard=(partition.value, self.shards))):
                batch = pa.record_batch(list(zip(*rows)), schema=COLUMNS)
                yield batch.select(self.schema.names).cast(self.schema)


def batches(
    records: Iterable[tuple[bytes, str | None, bytes]],
) -> Iterator[list[tuple[bytes, str | None, bytes]]]:
    rows, size = [], 0
    for record in records:
        rows.append(record)
        size += len(record[2])
        if size >= BATCH_BYTES or len(rows) == BATCH_ROWS:
            yield rows
            rows, size = [], 0
    if rows:
        yield rows


@dataclass
class Staged(WriterCommitMessage):
    files: list[str]


@dataclass
class Writer(DataSourceArrowWriter):
    """Spark commits in a process on the driver that cannot start tasks."""

    staging: Staging
    listing: str | None
    """Where to list the files, for a caller that has the cluster pack them. Else they are packed here."""

    def write(self, iterator: Iterator[pa.RecordBatch]) -> Staged:
        return Staged(self.staging.write(iterator))

    def commit(self, messages: Sequence[WriterCommitMessage | None]) -> None:
        files = [file for each in messages if isinstance(each, Staged) for file in each.files]
        if self.listing:
            Path(self.listing).write_bytes(b"".join(os.fsencode(file) + b"\0" for file in files))
        else:
            with self.staging:
                self.staging.pack(files)

    def abort(self, messages: Sequence[WriterCommitMessage | None]) -> None:
        self.staging.clear()
