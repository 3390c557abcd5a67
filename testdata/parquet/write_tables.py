"""Has pyarrow, DuckDB and Spark write the files in this folder. See README.md."""

import datetime
import shutil
import tempfile
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

HERE = Path(__file__).parent
ROWS = 200

# Each engine writes this table in each of its codecs. The tests work out the same rows.
EVENTS = pa.table(
    {
        "id": [f"key-{n % 30}" for n in range(ROWS)],
        "n": [n * 1000 for n in range(ROWS)],
        "ratio": [None if n % 7 == 0 else n / 4 for n in range(ROWS)],
        "tags": [[f"t{tag}" for tag in range(n % 3)] for n in range(ROWS)],
        "image": [{"bytes": bytes([255, n]) * (n % 5), "path": f"{n}.jpg"} for n in range(ROWS)],
    }
)

MOMENT = datetime.datetime(2027, 1, 2, 3, 4, 5, 678000)

# A row of values at their limits, a row of small or empty ones, and a row of nulls.
TYPES: dict[str, tuple[Any, Any, Any]] = {
    "bool": (pa.bool_(), True, False),
    "i8": (pa.int8(), -128, 0),
    "u32": (pa.uint32(), 2**32 - 1, 0),
    "i64": (pa.int64(), -(2**63), 9007199254740993),
    "u64": (pa.uint64(), 2**64 - 1, 0),
    "f16": (pa.float16(), -1.5, float("inf")),
    "f32": (pa.float32(), 0.1, float("nan")),
    "f64": (pa.float64(), 1e300, float("-inf")),
    "d9": (pa.decimal128(9, 2), Decimal("-1234567.89"), Decimal("0.05")),
    "d38": (pa.decimal128(38, 10), Decimal("-" + "9" * 28 + "." + "9" * 10), Decimal(0)),
    "d76": (pa.decimal256(76, 1), Decimal("-" + "9" * 75 + ".9"), Decimal("25.6")),
    "text": (pa.string(), 'é "q" \\ \n\x01', ""),
    "bytes": (pa.binary(), b"\xff\x00", b""),
    "uuid": (pa.uuid(), uuid.UUID("00112233-4455-6677-8899-aabbccddeeff").bytes, bytes(16)),
    "date": (pa.date32(), datetime.date(2024, 2, 29), datetime.date(1, 1, 1)),
    "time": (pa.time64("us"), datetime.time(23, 59, 59, 1), datetime.time()),
    "local": (pa.timestamp("ms"), MOMENT, -1),
    "utc": (pa.timestamp("ns", "UTC"), 1798859045000000001, 0),
    "lists": (pa.list_(pa.list_(pa.int32())), [[1, None], [], None, [2]], []),
    "map": (pa.map_(pa.int32(), pa.list_(pa.string())), [(1, ["a"]), (2, None)], []),
    "people": (pa.list_(pa.struct({"name": pa.string(), "age": pa.int32()})), [{"name": "a"}, None], [{}]),
    "a.b": (pa.string(), "dotted", ""),
}

NESTED_SQL = """select 'a' as id, cast(-12.5 as decimal(5, 2)) as small,
    cast('1234567890123456789012.5' as decimal(30, 3)) as large, date '2027-01-02' as day,
    timestamp '1969-12-31 23:59:59.5' as moment, {lists} as lists, {map} as map"""


def with_pyarrow() -> None:
    for codec in ["none", "snappy", "gzip", "brotli", "zstd", "lz4"]:
        pq.write_table(
            EVENTS, HERE / f"events-pyarrow-{codec}.parquet", compression=codec, store_schema=False
        )
    pq.write_table(
        EVENTS,
        HERE / "events-pyarrow-pages.parquet",
        row_group_size=80,
        data_page_size=100,
        write_batch_size=16,
        data_page_version="2.0",
        write_page_checksum=True,
        write_statistics=False,
        store_schema=False,
        use_dictionary=False,
        column_encoding={
            "id": "DELTA_BYTE_ARRAY",
            "n": "DELTA_BINARY_PACKED",
            "ratio": "BYTE_STREAM_SPLIT",
            "image.path": "DELTA_LENGTH_BYTE_ARRAY",
        },
    )
    columns = {name: pa.array([high, low, None], kind) for name, (kind, high, low) in TYPES.items()}
    pq.write_table(pa.table({"id": [1, 2, 3], **columns}), HERE / "types-pyarrow.parquet", store_schema=False)
    pq.write_table(EVENTS.slice(0, 0), HERE / "empty-pyarrow.parquet", store_schema=False)


def with_duckdb() -> None:
    database = duckdb.connect()
    database.register("events", EVENTS)
    for codec, version in [("snappy", 1), ("gzip", 1), ("brotli", 2), ("zstd", 2), ("lz4", 2)]:
        path = HERE / f"events-duckdb-{codec}.parquet"
        database.execute(f"copy events to '{path}' (compression {codec}, parquet_version v{version})")
    query = (
        NESTED_SQL.format(lists="[[1, 2], []]", map="map {'k': 1}")
        + ", interval '1 month 2 days 3 seconds' as span"
    )
    database.execute(f"copy ({query}) to '{HERE / 'types-duckdb.parquet'}'")


def with_spark(scratch: Path) -> None:
    spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
    spark.conf.set("spark.sql.session.timeZone", "UTC")

    def write(frame: Any, name: str, **options: str) -> None:
        frame.coalesce(1).write.options(**options).parquet(str(scratch / name))
        shutil.copy(next((scratch / name).glob("part-*")), HERE / f"{name}.parquet")

    events = spark.read.parquet(str(HERE / "events-pyarrow-none.parquet"))
    for codec in ["snappy", "gzip", "zstd", "lz4", "lz4_raw"]:
        write(events, f"events-spark-{codec}", compression=codec)
    write(events, "events-spark-v2", **{"parquet.writer.version": "v2"})
    nested = spark.sql(NESTED_SQL.format(lists="array(array(1, 2), array())", map="map('k', 1)"))
    write(nested, "types-spark")
    spark.conf.set("spark.sql.parquet.writeLegacyFormat", "true")
    write(nested, "types-spark-legacy")
    spark.stop()


if __name__ == "__main__":
    with_pyarrow()
    with_duckdb()
    with tempfile.TemporaryDirectory() as folder:
        with_spark(Path(folder))
