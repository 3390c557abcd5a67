#!/usr/bin/env python3
"""Packs on YARN, as two map-only Streaming jobs: hadoop_pack.py -s STORE INPUT... [pack's options]"""

from __future__ import annotations

import argparse
import re
import shlex
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "python"))
from blobpack_job import Failure, Phase
from blobpack_job.driver import argument_parser, pack

# A job's files and configuration are kept, and shown to others, so only these S3 settings go along.
PUBLIC_SETTING = re.compile(
    r"(BLOBPACK|HADOOP)_\w+|AWS_(ENDPOINT(_URL\w*)?|(DEFAULT_)?REGION|SKIP_SIGNATURE|REQUEST_PAYER"
    r"|VIRTUAL_HOSTED_STYLE_REQUEST|SERVER_SIDE_ENCRYPTION|SSE_KMS_KEY_ID|SSE_BUCKET_KEY_ENABLED)"
)

PROPERTIES = ["mapreduce.job.reduces=0", "mapreduce.map.speculative=true"]

# Hadoop kills a task that is silent for ten minutes. One that hangs is overtaken by a speculative attempt.
HEARTBEAT = """\
while sleep 2 >/dev/null 2>&1; do echo reporter:status:running >&2; done &
trap "kill $!" EXIT
"""


def mapper_script(phase: Phase) -> str:
    """Streaming splits a command line by rules of its own, so the words are quoted for sh instead."""
    settings = [
        f"{name}={value}" for name, value in phase.environment.items() if PUBLIC_SETTING.fullmatch(name)
    ]
    command = shlex.join(["env", *settings, "./blobpack", *phase.arguments])
    task = '"${mapreduce_map_input_file##*/}" --attempt "$mapreduce_task_attempt_id"'
    return f"{HEARTBEAT}{command} {task} >&2\n"


def call(command: list[str], quiet: bool) -> None:
    """Runs one of Hadoop's commands, keeping what it prints off stdout."""
    try:
        output = subprocess.PIPE if quiet else sys.stderr
        done = subprocess.run(command, stdout=output, stderr=subprocess.STDOUT, check=False)
    except FileNotFoundError:
        raise Failure(f"cannot find the program {command[0]}; put Hadoop's bin folder on PATH") from None
    if done.returncode != 0:
        sys.stderr.buffer.write(done.stdout or b"")
        raise Failure(f"`{command[0]} {command[1]}` failed with status {done.returncode}")


def run(options: argparse.Namespace, binary: Path, phase: Phase) -> None:
    with tempfile.TemporaryDirectory(prefix="blobpack-") as folder:
        script, tasks = Path(folder, "mapper.sh"), Path(folder, "tasks")
        script.write_text(mapper_script(phase))
        # An empty file for each task, named by its number. Given a line to read instead, a mapper
        # would report 100% as soon as it started, and Hadoop would never speculate on it.
        tasks.mkdir()
        for task in phase.tasks:
            (tasks / str(task)).touch()

        scratch = f"{options.scratch}/{Path(folder).name}"
        properties = [f"mapreduce.job.name=blobpack {phase.name}", *PROPERTIES, *options.properties]
        streaming = ["mapred", "streaming", *(f"-D{setting}" for setting in properties)]
        streaming += ["-files", f"{binary.as_uri()}#blobpack,{script.as_uri()}"]
        streaming += ["-input", scratch, "-mapper", f"sh {script.name}", "-output", f"{scratch}/nothing"]
        streaming += ["-outputformat", "org.apache.hadoop.mapred.lib.NullOutputFormat"]
        call(["hadoop", "fs", "-put", "-d", tasks.as_uri(), scratch], quiet=True)
        try:
            call(streaming, options.quiet)
        finally:
            remove = ["hadoop", "fs", "-rm", "-r", "-skipTrash", scratch]
            if subprocess.run(remove, capture_output=True, check=False).returncode != 0:
                print(f"warning: cannot remove {scratch}; remove it with `hadoop fs -rm -r`", file=sys.stderr)


def main() -> int:
    parser = argument_parser(__doc__)
    parser.add_argument(
        "-D", dest="properties", action="append", default=[], metavar="NAME=VALUE", help="a Hadoop property"
    )
    parser.add_argument("--scratch", default="/tmp", help="an HDFS folder for the task list (default: /tmp)")
    options, plan_arguments = parser.parse_known_args()
    return pack(options, plan_arguments, partial(run, options))


if __name__ == "__main__":
    sys.exit(main())
