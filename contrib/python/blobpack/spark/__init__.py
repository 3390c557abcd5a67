"""Packs, writes and reads stores with a SparkSession that exists already.

The executors need this package too. Their tasks bring the driver's `AWS_*` and `BLOBPACK_*` variables.
"""

from __future__ import annotations

import json
import logging
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

from pyspark.sql import DataFrame, SparkSession

import blobpack_job.spark
from blobpack import Error, Report, Store, _native
from blobpack._pack import Location, pack_arguments
from blobpack._results import report_of
from blobpack.spark._source import NAME, Source
from blobpack.spark._staging import Staging, absolute, new_folder
from blobpack_job import INCOMPLETE, Failure, Job, TasksFailed, settings

__all__ = ["pack", "read", "register", "write"]

_log = logging.getLogger("blobpack")
# The variables that each session's data source has been given.
_registered: WeakKeyDictionary[SparkSession, dict[str, str]] = WeakKeyDictionary()
# The commits that each session's DataFrames read, by generation. A local commit stays only while it is open.
_in_use: WeakKeyDictionary[SparkSession, dict[tuple[int, int], Store]] = WeakKeyDictionary()


def pack(
    spark: SparkSession, inputs: Location | Iterable[Location], store: Location, **options: Any
) -> Report:
    """`blobpack.pack` on the cluster. After a failure, the same call runs only the tasks that are left.

    `tasks` is the number of maps, and `threads` (default 1) and `memory` are for each task.
    """
    limits = _take_limits(options)
    with _as_errors():
        job = Job(_run, os.fsdecode(store), pack_arguments(inputs, options), quiet=True)
        try:
            return _finish(spark, job, limits)
        except TasksFailed as failure:
            advice = f"make the same call again to carry on, or give up with `{job.abort_command()}`"
            raise Error(f"{failure}\n{advice}") from None


def write(frame: DataFrame, store: Location, *, staging: Location | None = None, **options: Any) -> Report:
    """Adds a DataFrame's rows to a store, all in one commit or none.

    Its tasks write Parquet files into a folder beside the store, or under `staging`, and a job packs
    those. So the options are those of `pack`, and `key` and `value` name columns.
    """
    limits = _take_limits(options)
    store = absolute(store)
    stage = Staging(store, new_folder(store, staging), frame.columns, options, settings())
    register(frame.sparkSession)
    with stage, _as_errors(), tempfile.NamedTemporaryFile(prefix="blobpack-") as listing:
        frame.write.save(store, NAME, "append", staged_in=stage.folder, listed_in=listing.name)
        if not listing.read(1):
            return stage.pack([])
        arguments = pack_arguments([], {**stage.options, "files_from": listing.name, "null": True})
        job = Job(_run, stage.store, arguments, quiet=True)
        try:
            return _finish(frame.sparkSession, job, limits)
        except BaseException:
            # Nobody can carry on once the staged files are gone.
            with suppress(Failure):
                job.abort()
            raise


def read(spark: SparkSession, store: Location, *, shards: int | None = None) -> DataFrame:
    """The newest commit as `key binary, label string, value binary`, with a partition for each shard."""
    register(spark)
    opened = Store(store)
    _in_use.setdefault(spark, {}).setdefault(opened.generation, opened)
    reader = spark.read.format(NAME).option("generation", json.dumps(opened.generation))
    return (reader if shards is None else reader.option("shards", shards)).load(opened.location)


def register(spark: SparkSession) -> None:
    """Makes `format("blobpack")` known to the session's readers, writers and SQL."""
    variables = settings()
    if _registered.get(spark) != variables:
        # Spark pickles a class that is made here whole, so the variables stay out of its plans and its logs.
        spark.dataSource.register(type("Blobpack", (Source,), {"variables": variables}))
        _registered[spark] = variables


def _take_limits(options: dict[str, Any]) -> list[str]:
    return _native.words(
        {"threads": options.pop("threads", None) or 1, "memory": options.pop("memory", None)}
    )


def _finish(spark: SparkSession, job: Job, limits: list[str]) -> Report:
    engine = partial(blobpack_job.spark.run, spark.sparkContext, _program)
    commit = job.finish(engine, limits, as_json=True)
    return report_of(json.loads(commit.stdout), commit.returncode == INCOMPLETE)


def _program() -> list[str]:
    return [sys.executable, "-m", "blobpack"]


def _run(arguments: list[str]) -> subprocess.CompletedProcess[bytes]:
    done = subprocess.run(
        [*_program(), *arguments], stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    for line in done.stderr.decode(errors="replace").splitlines():
        if line.startswith("warning: "):
            _log.warning("%s", line.removeprefix("warning: "))
    return done


@contextmanager
def _as_errors() -> Iterator[None]:
    try:
        yield
    except Failure as failure:
        raise Error(str(failure)) from None
