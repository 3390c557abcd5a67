"""Both drivers on YARN."""

import json
import shlex
import subprocess
import sys
from pathlib import Path

import pyspark

from engines import check_a_troubled_pack, result_of
from servers import SECRET_KEY, spark_driver
from support import BINARY, CONTRIB, blobpack, finish, sound_inputs, start, upload

HADOOP_DRIVER = [sys.executable, CONTRIB / "hadoop/hadoop_pack.py"]
SMALL = ["--buckets", "1", "--json"]


def test_corrupt_inputs_a_killed_task_and_a_stalled_one(hdfs, yarn, hadoop_folder, tmp_path):
    # Hadoop's wait between speculative attempts is 15 s.
    driver = [*HADOOP_DRIVER, "-D", "mapreduce.job.speculative.retry-after-speculate=1000"]
    check_a_troubled_pack(driver, hdfs, tmp_path, env=yarn)

    scratch = subprocess.check_output([hadoop_folder / "bin/hadoop", "fs", "-ls", "/tmp"])
    assert b"blobpack" not in scratch


def stand_in(folder, seconds):
    """For blobpack. Each map notes its environment, and takes so long."""
    program, notes = folder / "blobpack", folder / "environment"
    slowly = f"case $* in *'job map'*) env >>{shlex.quote(str(notes))}; sleep {seconds};; esac"
    program.write_text(f'#!/bin/sh\n{slowly}\nexec {shlex.quote(BINARY)} "$@"\n')
    program.chmod(0o755)
    return program, notes


def test_a_task_outlasts_hadoops_timeouts_and_gets_the_settings_but_no_keys(hdfs, yarn, tmp_path):
    program, notes = stand_in(tmp_path, 35)
    limits = {"timeout": 20_000, "stuck.timeout-ms": 20_000, "timeout.check-interval-ms": 1000}
    properties = [f"-Dmapreduce.task.{name}={value}" for name, value in limits.items()]
    properties += ["-Dmapreduce.map.maxattempts=1", "-Dmapreduce.map.speculative=false"]
    settings = {
        "AWS_REQUEST_PAYER": "requester",
        "AWS_SERVER_SIDE_ENCRYPTION": "aws:kms",
        "AWS_SSE_KMS_KEY_ID": "alias/lake",
        "AWS_VIRTUAL_HOSTED_STYLE_REQUEST": "true",
    }
    inputs = upload(hdfs, "inputs", sound_inputs("slow"))
    command = [*HADOOP_DRIVER, *properties, "--blobpack", program, "-s", hdfs.url("store"), inputs, *SMALL]
    done = finish(start(*command, env={**yarn, **settings}))

    assert json.loads(done.stdout)["records"] == 3000
    assert {f"{name}={value}" for name, value in settings.items()} <= set(notes.read_text().splitlines())
    assert SECRET_KEY not in notes.read_text()


def test_spark_on_yarn_leaves_executors_their_own_credentials(hdfs, yarn, hadoop_folder, tmp_path):
    program, notes = stand_in(tmp_path, 0)
    container = "AWS_CONTAINER_CREDENTIALS_FULL_URI"
    settings = {
        "spark.yarn.jars": f"local:{Path(pyspark.__file__).parent}/jars/*",
        "spark.executor.instances": 1,
        f"spark.executorEnv.{container}": "http://127.0.0.1:1/executor",
    }
    inputs = upload(hdfs, "inputs", sound_inputs("yarn"))
    command = [
        *spark_driver("yarn", settings),
        "--blobpack",
        program,
        "-s",
        hdfs.url("store"),
        inputs,
        *SMALL,
    ]
    variables = {**yarn, "HADOOP_CONF_DIR": f"{hadoop_folder}/conf", container: "http://127.0.0.1:1/driver"}

    assert result_of(finish(start(*command, "--tasks", "2", env=variables)))["records"] == 3000
    blobpack(hdfs.url("store"), "verify")
    assert "CONTAINER_ID=container_" in notes.read_text()
    assert "/executor" in notes.read_text()
    assert "1/driver" not in notes.read_text()
