"""contrib/spark on a standalone cluster of two workers."""

import shlex

import pytest

from engines import LAYOUT, check_a_troubled_pack, result_of
from servers import EAGER_SPECULATION, SPARK_MASTER, spark_driver
from support import BINARY, blobpack, finish, report, sound_inputs, start, write_folder


@pytest.mark.usefixtures("spark")
def test_corrupt_inputs_a_killed_task_and_a_stalled_one(service, tmp_path):
    check_a_troubled_pack(spark_driver(SPARK_MASTER, EAGER_SPECULATION), service, tmp_path)


def test_a_failed_job_says_so_and_a_second_run_does_only_the_rest(tmp_path):
    inputs = write_folder(tmp_path / "it's $here", sound_inputs("spark"))
    store, calls, program = tmp_path / "the store", tmp_path / "calls", tmp_path / "blobpack"

    def run(fault, status):
        program.write_text(f'#!/bin/sh\necho "$*" >>{calls}\n{fault}\nexec {shlex.quote(BINARY)} "$@"\n')
        program.chmod(0o755)
        calls.write_text("")
        command = [
            *spark_driver("local[1]", {}),
            "--blobpack",
            program,
            "-s",
            store,
            inputs,
            *LAYOUT,
            "--json",
        ]
        return finish(start(*command), status)

    failed = run(
        'case $* in *"job reduce "*" 1 --attempt"*) echo "the disk is on fire" >&2; exit 2;; esac', 2
    )
    assert b"the disk is on fire" in failed.stdout.partition(b"error: ")[2]
    assert b"run the command again" in failed.stdout

    assert result_of(run("", 0))["records"] == 3000
    [task] = [line for line in calls.read_text().splitlines() if "--attempt" in line]
    assert "job reduce" in task
    blobpack(store, "verify")


def test_a_damaged_shuffle_file_has_its_map_redone(tmp_path):
    inputs = write_folder(tmp_path / "inputs", sound_inputs("damaged"))
    store, program = tmp_path / "store", tmp_path / "blobpack"
    # Once, and after the first reduce has read it.
    damage = f"mkdir {tmp_path}/struck && truncate -s 9 {store}/jobs/*/map-1/*/*.shuffle"
    fault = f'case $* in *"job reduce "*" 1 --attempt"*) {damage};; esac'
    program.write_text(f'#!/bin/sh\n{fault}\nexec {shlex.quote(BINARY)} "$@"\n')
    program.chmod(0o755)
    command = [*spark_driver("local[1]", {}), "--blobpack", program, "-s", store, inputs, *LAYOUT]

    assert result_of(finish(start(*command, "--tasks", "2", "--json")))["records"] == 3000
    [job] = (store / "jobs").iterdir()
    maps = report(store, "job", "status", job.name)["maps"]
    assert [len(task["attempts"]) for task in maps] == [1, 2]
    blobpack(store, "verify")
