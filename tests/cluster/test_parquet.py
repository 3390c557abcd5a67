"""Parquet to and from pyarrow, DuckDB and Spark, and on S3 and HDFS."""

import base64
import io
import json
import random

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from servers import HOST, spark_program
from support import blobpack, finish, listing, report, start, upload

SPARK_SCRIPT = """
import sys
from pyspark.sql import SparkSession

spark = SparkSession.builder.getOrCreate()
spark.read.parquet(sys.argv[1]).write.partitionBy("label").parquet(sys.argv[2])
"""


def varied_store(folder):
    """A store, and its records in the order of `dump`: text and blobs, with one that is a row group."""
    draw = random.Random(1)
    values = [draw.randbytes(size) for size in [0, 5 << 20, *[300] * 20_000]]
    lines = [
        {"key": f"kéy-{number % 999}", "label": "png", "value_base64": base64.b64encode(value).decode()}
        if number % 3
        else {"key": f"kéy-{number % 999}", "value": value.hex()}
        for number, value in enumerate(values)
    ]
    (folder / "dump.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    blobpack(folder / "store", "pack", folder / "dump.jsonl", "--from", "dump", "--buckets", "2")
    return folder / "store", records_of(folder / "store")


def records_of(store):
    def value(line):
        return line["value"].encode() if "value" in line else base64.b64decode(line["value_base64"])

    return [(line["key"], line.get("label"), value(line)) for line in listing(store, "dump")]


def test_three_engines_read_a_dump(tmp_path):
    store, records = varied_store(tmp_path)
    file = tmp_path / "dump.parquet"
    file.write_bytes(blobpack(store, "dump", "--to", "parquet", "--memory", "8M").stdout)
    assert pq.ParquetFile(file).num_row_groups > 3

    table = pq.read_table(file, page_checksum_verification=True)
    assert table.column_names == ["key", "label", "value"]
    assert [tuple(row.values()) for row in table.to_pylist()] == records
    assert duckdb.execute("FROM read_parquet(?)", [str(file)]).fetchall() == records

    (tmp_path / "job.py").write_text(SPARK_SCRIPT)
    settings = [f"--conf=spark.driver.host={HOST}", "--conf=spark.ui.enabled=false"]
    job = [tmp_path / "job.py", file, tmp_path / "table"]
    finish(start(spark_program("spark-submit"), "--master", "local[1]", *settings, *job))
    blobpack(tmp_path / "by-spark", "pack", tmp_path / "table")
    rows = [json.loads(row) for _, _, row in records_of(tmp_path / "by-spark")]
    found = [(row["key"], row["label"], base64.b64decode(row["value"])) for row in rows]
    assert sorted(found, key=str) == sorted(records, key=str)

    # What is left of a dump that another program has filtered is still a table of records.
    pq.write_table(table.slice(7), tmp_path / "rest.parquet")
    blobpack(tmp_path / "rest", "pack", tmp_path / "rest.parquet", "--buckets", "2")
    assert records_of(tmp_path / "rest") == records[7:]


def test_an_empty_dump_is_a_table(tmp_path):
    (tmp_path / "in").write_text("a\t1\n")
    blobpack(tmp_path / "store", "pack", tmp_path / "in")
    file = tmp_path / "dump.parquet"
    file.write_bytes(blobpack(tmp_path / "store", "dump", "--prefix", "b", "--to", "parquet").stdout)
    assert pq.read_table(file).shape == (0, 3)
    assert duckdb.execute("FROM read_parquet(?)", [str(file)]).fetchall() == []


def test_a_partitioned_table_of_images_on_a_service(service, tmp_path):
    draw = random.Random(2)
    images = [{"bytes": draw.randbytes(40_000), "path": f"{number}.jpg"} for number in range(300)]
    whole = io.BytesIO()
    pq.write_table(pa.table({"image": images, "class": range(300)}), whole, row_group_size=200)
    files = {"split=train/0.parquet": whole.getvalue(), "split=val/0.parquet": whole.getvalue()[:-100]}
    inputs, store = upload(service, "table", files), tmp_path / "store"

    fields = ["--key", "image.path", "--value", "image.bytes", "--value", "class", "--value", "split"]
    assert report(store, "pack", inputs, *fields, "--memory", "16M", status=3)["records"] == 900
    assert [row["reason"] for row in listing(store, "inputs")] == [None, "corrupt"]
    expected = {
        (image["path"], label, value)
        for number, image in enumerate(images)
        for label, value in [("image.bytes", image["bytes"]), ("class", b"%d" % number), ("split", b"train")]
    }
    assert set(records_of(store)) == expected
