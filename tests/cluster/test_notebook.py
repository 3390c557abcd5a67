"""blobpack.spark, in one session on a standalone cluster that retries and speculates."""

import json
import time

import pytest
from pyspark import TaskContext
from pyspark.sql import SparkSession

import blobpack
import blobpack.spark
import checks
from engines import LAYOUT
from servers import EAGER_SPECULATION, SPARK_MASTER, SPARK_SETTINGS
from services import BUCKET
from support import dump, mixed_inputs, report, upload, write_folder

SMALL = {"buckets": 2, "reducers": 1}


def names_in(folder):
    return {each.name for each in folder.iterdir()}


@pytest.fixture(scope="module")
def session(spark):
    settings = {
        **SPARK_SETTINGS,
        **EAGER_SPECULATION,
        "spark.speculation": "true",
        "spark.task.maxFailures": "2",
        # So that S3 lets a task in only with the driver's key.
        "spark.executorEnv.AWS_SECRET_ACCESS_KEY": "wrong",
    }
    with SparkSession.builder.master(SPARK_MASTER).config(map=settings).getOrCreate() as session:
        gateway = session.sparkContext._gateway
        yield session
    gateway.proc.stdin.close()


def test_the_manuals_notebook(session, s3):
    logs = upload(s3, "logs", {"day.jsonl": b'{"user": {"id": "u-1"}}\n'})
    checks.write(s3.url("store"), [], **SMALL)
    names = {"spark": session, "logs": logs, "store": s3.url("store")}
    exec(checks.example("notebook.py"), names)
    assert (names["packed"].records, names["written"].records) == (1, 1)
    assert names["records"].collect() == [
        (b"u-1", None, b'{"user": {"id": "u-1"}}'),
        (b"u-1", None, b"hello"),
    ]
    left = s3.client.list_objects_v2(Bucket=BUCKET, Prefix=s3.root)["Contents"]
    assert {each["Key"].split("/")[1] for each in left} == {"logs", "store"}


def test_a_versioned_bucket_keeps_no_staged_rows(session, s3):
    bucket = f"versioned-{s3.root}"
    s3.client.create_bucket(Bucket=bucket)
    s3.client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    frame = session.sql("select 'k' as key, 'v' as value")
    assert blobpack.spark.write(frame, f"s3://{bucket}/store", **SMALL).records == 1
    left = s3.client.list_object_versions(Bucket=bucket)["Versions"]
    assert {each["Key"].split("/")[0] for each in left} == {"store"}


def test_pack_gives_what_a_local_pack_gives(session, hdfs, tmp_path, caplog):
    files = mixed_inputs()
    expected = report(tmp_path / "store", "pack", write_folder(tmp_path / "inputs", files), *LAYOUT, status=3)
    inputs, store = upload(hdfs, "inputs", files), hdfs.url("store")
    packed = blobpack.spark.pack(session, inputs, store, buckets=4, reducers=2, tasks=3)
    assert (packed.records, packed.inputs._asdict()) == (expected["records"], expected["inputs"])
    assert packed.is_incomplete and "part-1-cut.tsv.gz" in caplog.text
    assert dump(store) == dump(tmp_path / "store")

    frame = blobpack.spark.read(session, store)
    assert frame.rdd.getNumPartitions() == 4
    assert sorted(frame.collect(), key=lambda row: row.key) == sorted(
        blobpack.Store(store).records(), key=lambda row: row[0]
    )

    with pytest.raises(blobpack.Error, match="no-such-folder"):
        blobpack.spark.pack(session, hdfs.url("no-such-folder"), store)


def test_a_write_holds_no_row_of_a_failed_or_an_overtaken_attempt(session, tmp_path):
    attempts = tmp_path / "attempts"
    attempts.mkdir()

    def troubled(numbers):
        task = TaskContext.get()
        attempt = f"{task.partitionId()}-{task.attemptNumber()}"
        (attempts / attempt).touch()
        if attempt == "0-0":
            # Enough for the attempt to stage a file.
            yield from (("lost", bytes(4096)) for _ in range(35_000))
            raise RuntimeError("the machine is on fire")
        if attempt == "1-0":
            time.sleep(600)
        yield from ((f"k{number % 7}", b"%d" % number) for number in numbers)

    rows = session.sparkContext.range(0, 400, 1, 4).mapPartitions(troubled)
    frame = session.createDataFrame(rows, "key string, value binary")
    assert blobpack.spark.write(frame, tmp_path / "store", **SMALL).records == 400
    expected = {b"k%d" % key: [b"%d" % n for n in range(key, 400, 7)] for key in range(7)}
    assert dict(blobpack.Store(tmp_path / "store").items()) == expected
    assert {"0-1", "1-1"} <= names_in(attempts)
    assert names_in(tmp_path) == {"attempts", "store"}


def test_the_data_source_copies_a_commit_that_has_been_superseded(session, s3, tmp_path):
    records = [(b"\xff", b"\0blob", "jpg"), (b"\xff", b"", None), (b"other", b"3", "cls")]
    checks.write(tmp_path / "store", records, **SMALL)
    expected = sorted(blobpack.Store(tmp_path / "store").records(), key=lambda row: row[0])
    frame = blobpack.spark.read(session, tmp_path / "store")
    checks.write(tmp_path / "store", [("later", b"")])
    checks.command(tmp_path / "store", "compact")

    frame.select("value", "key", "label").write.format("blobpack").options(**SMALL).mode("append").save(
        s3.url("copy")
    )
    copy = session.read.format("blobpack").option("shards", 1).load(s3.url("copy"))
    assert sorted(copy.collect(), key=lambda row: row.key) == expected
    with pytest.raises(Exception, match="only added to"):
        frame.write.format("blobpack").mode("overwrite").save(s3.url("copy"))


def test_rows_as_json_like_partitions_a_null_key_and_no_rows(session, tmp_path):
    store = tmp_path / "store"
    assert blobpack.spark.write(session.range(0), store, **SMALL) == blobpack.Report()
    alike = session.range(0, 2, 1, 2).selectExpr("7 as id", "array(1, 2) as list")
    blobpack.spark.write(alike, store)
    assert [json.loads(value) for value in blobpack.Store(store)["7"]] == [{"id": 7, "list": [1, 2]}] * 2

    with pytest.raises(blobpack.Error, match="bad record"):
        blobpack.spark.write(session.range(0, 3, 1, 1).selectExpr("nullif(id, 1) as id"), store)
    assert blobpack.Store(store).record_count == 2
    assert report(store, "stat")["open_jobs"] == [] and names_in(tmp_path) == {"store"}
