"""Packs on Spark: spark-submit spark_pack.py -s STORE INPUT... [pack's options]"""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import unzipped_pyspark

# isort: split
from py4j.protocol import Py4JJavaError
from pyspark import SparkConf, SparkContext, SparkFiles, TaskContext

sys.path.append(str(Path(__file__).resolve().parent.parent))
from blobpack_job import Failure, Phase, argument_parser, pack

DEFAULTS = {
    "spark.app.name": "blobpack",
    "spark.speculation": "true",
    "spark.python.daemon.module": unzipped_pyspark.__name__,
}
PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    """Spark ends an attempt by killing its Python worker, and knows nothing of that one's children."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))


def attempt(program: str, arguments: list[str], settings: dict[str, str], tasks: Iterable[int]) -> None:
    """Runs on an executor. It names nothing from blobpack_job, which is not shipped."""
    context = TaskContext.get()
    name = f"spark_{context.taskAttemptId()}" if context else "spark"
    for task in tasks:
        command = [SparkFiles.get(program), *arguments, str(task), "--attempt", name]
        variables = {**os.environ, **settings}
        done = subprocess.run(
            command, env=variables, preexec_fn=die_with_parent, capture_output=True, check=False
        )
        if done.returncode != 0:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise RuntimeError(f"task {task} ended with status {done.returncode}: {said}")


class Spark:
    """Asks for executors only once there is a task to run."""

    def __init__(self) -> None:
        self.context: SparkContext | None = None

    def run(self, phase: Phase) -> None:
        try:
            context = self.context or self.start(phase.binary)
            context.setJobDescription(f"blobpack {phase.name}")
            context.parallelize(phase.tasks, len(phase.tasks)).foreachPartition(
                partial(attempt, Path(phase.binary).name, phase.arguments, phase.environment)
            )
        except Py4JJavaError as error:
            # What `attempt` raised lies at the end of a traceback. Any other cause comes first.
            lines = error.java_exception.toString().splitlines()
            said = (line.partition(": ")[2] for line in lines if line.startswith("RuntimeError: "))
            cause = next(said, lines[0])
            raise Failure(f"Spark gave up on the {phase.name} tasks: {cause}") from None

    def start(self, binary: str) -> SparkContext:
        conf = SparkConf()
        for name, value in DEFAULTS.items():
            conf.setIfMissing(name, value)
        self.context = SparkContext(conf=conf)
        self.context.addFile(binary)
        self.context.addFile(unzipped_pyspark.__file__)
        # An executor keeps such files in its working folder, and a local master in one of the driver's.
        environment = self.context.environment
        folders = [environment.get("PYTHONPATH"), ".", SparkFiles.getRootDirectory()]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        return self.context


def main() -> int:
    options, plan_arguments = argument_parser(__doc__).parse_known_args()
    # Spark stops its context as the JVM exits. Doing so from here would wait a second on polling threads.
    return pack(options, plan_arguments, Spark().run)


if __name__ == "__main__":
    sys.exit(main())
