"""Takes a pack through `blobpack job`: plan, maps, reduces, commit. An engine only runs the tasks."""

from __future__ import annotations

import argparse
import getpass
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FAILED = 2
INTERRUPTED = 130
# A commit that finds a task's files damaged hands the task back. So many times it is run again.
REDOS = 2

# These name a file, a role or a service of the machine that they are set on. A worker has its own.
MACHINE_SETTING = re.compile(
    r"AWS_(CONTAINER_\w+|EC2_METADATA_\w+|WEB_IDENTITY_TOKEN_FILE|ROLE_\w+|(DEFAULT_)?PROFILE"
    r"|CONFIG_FILE|SHARED_CREDENTIALS_FILE|CA_BUNDLE)"
)


class Failure(Exception):
    """The job cannot go on. It has no text if blobpack has said why already."""


@dataclass(frozen=True)
class Phase:
    """The map or reduce tasks that have no receipt yet."""

    name: str
    tasks: list[int]
    binary: str
    """The path of blobpack on this machine, for the engine to ship."""
    arguments: list[str]
    """A task runs `blobpack ARGUMENTS... TASK --attempt ID`."""
    environment: dict[str, str]


Engine = Callable[[Phase], None]


def argument_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        usage="%(prog)s -s STORE [options] INPUT... [options of `blobpack job plan`]",
        description=description,
        allow_abbrev=False,
    )
    parser.add_argument("-s", "--store", default=os.environ.get("BLOBPACK_STORE"), help="where to pack to")
    parser.add_argument("--blobpack", default="blobpack", help="the binary to ship (default: from PATH)")
    parser.add_argument("-j", "--threads", default="1", help="threads for each task (default: 1)")
    parser.add_argument("--memory", help="memory for each task (default: 128 MiB a thread)")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("-q", "--quiet", action="store_true", help="print only warnings and errors")
    return parser


def pack(options: argparse.Namespace, plan_arguments: list[str], engine: Engine) -> int:
    """Does what is left of the job, and returns the exit status of `blobpack pack`."""
    try:
        job = Job(options, plan_arguments)
        for _ in range(1 + REDOS):
            job.run("map", engine)
            job.run("reduce", engine)
            status = job.commit()
            if status != FAILED or not job.has_tasks_left():
                break
        return status
    except (Failure, OSError) as failure:
        if failure.args:
            print(f"error: {failure}", file=sys.stderr)
        return FAILED
    except KeyboardInterrupt:
        return INTERRUPTED


class Job:
    def __init__(self, options: argparse.Namespace, plan_arguments: list[str]) -> None:
        binary = shutil.which(options.blobpack)
        if binary is None:
            raise Failure(f"cannot find the program {options.blobpack}; give its path with --blobpack")
        if not options.store:
            raise Failure("no store is named; give one that every task can reach with --store")
        store = options.store if "://" in options.store else Path(options.store).absolute()
        self.options = options
        self.binary = str(Path(binary).absolute())
        self.job_command = [f"--store={store}", *(["--quiet"] if options.quiet else []), "job"]
        self.plan = self.ask("plan", *plan_arguments)
        self.id = str(self.plan["job"])

    def ask(self, step: str, *arguments: str) -> Any:
        command = [self.binary, *self.job_command, step, "--json", *arguments]
        done = subprocess.run(command, stdout=subprocess.PIPE, check=False)
        if done.returncode != 0:
            raise Failure()
        return json.loads(done.stdout)

    def unfinished(self, phase: str) -> list[Any]:
        return [task for task in self.ask("status", self.id)[f"{phase}s"] if task["winner"] is None]

    def has_tasks_left(self) -> bool:
        status = self.ask("status", self.id)
        tasks = status["maps"] + status["reduces"]
        return status["state"] == "open" and any(task["winner"] is None for task in tasks)

    def run(self, phase: str, engine: Engine) -> None:
        tasks = [task["task"] for task in self.unfinished(phase)]
        if not tasks:
            return
        limits = [f"--threads={self.options.threads}"]
        if self.options.memory:
            limits.append(f"--memory={self.options.memory}")
        try:
            engine(Phase(phase, tasks, self.binary, [*limits, *self.job_command, phase, self.id], settings()))
        except Failure as failure:
            lines = [str(failure), *self.errors(phase)]
            lines.append(f"run the command again to carry on, or give up with `blobpack job abort {self.id}`")
            raise Failure("\n".join(lines)) from None

    def errors(self, phase: str) -> list[str]:
        """What the attempts at the unfinished tasks have put on record, without repeats."""
        errors = {
            f"{phase} {task['task']}: {attempt['error']}": None
            for task in self.unfinished(phase)
            for attempt in task["attempts"]
            if attempt["error"]
        }
        return list(errors)[:10]

    def commit(self) -> int:
        command = [self.binary, *self.job_command, "commit", self.id]
        status = subprocess.call([*command, "--json"] if self.options.json else command)
        return status if status >= 0 else FAILED


def settings() -> dict[str, str]:
    """The variables by which a task reaches the store as the driver does."""
    shared = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("AWS_", "BLOBPACK_")) and not MACHINE_SETTING.fullmatch(name)
    }
    # Without Kerberos, a task would otherwise write to HDFS as whoever runs the worker.
    return {**shared, "HADOOP_USER_NAME": os.environ.get("HADOOP_USER_NAME") or getpass.getuser()}
