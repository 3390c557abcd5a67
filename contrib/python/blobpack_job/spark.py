"""Runs a job's tasks on Spark."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

from py4j.protocol import Py4JJavaError
from pyspark import SparkContext, TaskContext

from blobpack_job import Failure, Phase

PR_SET_PDEATHSIG = 1
DESCRIPTION = "spark.job.description"

Program = Callable[[], list[str]]
"""Gives the words that start blobpack, on the executor that calls it."""


def run(context: SparkContext, program: Program, phase: Phase) -> None:
    description = context.getLocalProperty(DESCRIPTION)
    context.setLocalProperty(DESCRIPTION, f"blobpack {phase.name}")
    try:
        tasks = context.parallelize(phase.tasks, len(phase.tasks))
        with failures(phase):
            tasks.foreachPartition(partial(attempt, program, phase.arguments, phase.environment))
    finally:
        context.setLocalProperty(DESCRIPTION, description)


@contextmanager
def failures(phase: Phase) -> Iterator[None]:
    """Turns an exception of the JVM into its cause, in one line."""
    try:
        yield
    except Py4JJavaError as error:
        # What a task has raised lies at the end of a traceback. Any other cause comes first.
        lines = error.java_exception.toString().splitlines()
        said = (line for line in lines if line.startswith(("RuntimeError: ", "ModuleNotFoundError: ")))
        cause = next(said, lines[0]).removeprefix("RuntimeError: ")
        raise Failure(f"Spark gave up on the {phase.name} tasks: {cause}") from None


def attempt(program: Program, arguments: list[str], settings: dict[str, str], tasks: Iterable[int]) -> None:
    """Runs on an executor. It names nothing from the rest of this package, which may not be there."""
    context = TaskContext.get()
    name = f"spark_{context.taskAttemptId()}" if context else "spark"
    for task in tasks:
        command = [*program(), *arguments, str(task), "--attempt", name]
        variables = {**os.environ, **settings}
        done = subprocess.run(
            command, env=variables, preexec_fn=die_with_parent, capture_output=True, check=False
        )
        if done.returncode != 0:
            said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise RuntimeError(f"task {task} ended with status {done.returncode}: {said}")


def die_with_parent() -> None:
    """Spark ends an attempt by killing its Python worker, and knows nothing of that one's children."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, int(signal.SIGKILL))
