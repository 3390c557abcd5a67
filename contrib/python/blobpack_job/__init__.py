"""Takes a pack through `blobpack job`: plan, maps, reduces, commit. An engine only runs the tasks.

The drivers in contrib/ and `blobpack.spark` share this. A driver needs nothing else from the wheel.
"""

from __future__ import annotations

import getpass
import json
import os
import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from subprocess import CompletedProcess
from typing import Any

FAILED = 2
INCOMPLETE = 3
# A reduce or a commit that finds a task's files damaged hands the task back. So many times it is run again.
REDOS = 3

# These name a file, a role or a service of the machine that they are set on. A worker has its own.
MACHINE_SETTING = re.compile(
    r"AWS_(CONTAINER_\w+|EC2_METADATA_\w+|WEB_IDENTITY_TOKEN_FILE|ROLE_\w+|(DEFAULT_)?PROFILE"
    r"|CONFIG_FILE|SHARED_CREDENTIALS_FILE|CA_BUNDLE)"
)


class Failure(Exception):
    """The job cannot go on. Its text is empty if blobpack has said why on stderr."""


class TasksFailed(Failure):
    """The engine has given up. The job is still open."""


@dataclass(frozen=True)
class Phase:
    """The map or reduce tasks that have no receipt yet."""

    name: str
    tasks: list[int]
    arguments: list[str]
    """A task runs `blobpack ARGUMENTS... TASK --attempt ID`."""
    environment: dict[str, str]


Engine = Callable[[Phase], None]
Blobpack = Callable[[list[str]], "CompletedProcess[bytes]"]
"""Runs blobpack on this machine with some arguments. It captures stdout, and may capture stderr."""


class Job:
    def __init__(self, blobpack: Blobpack, store: str, plan_arguments: list[str], quiet: bool) -> None:
        """Plans the job, or finds the open one that has the same inputs and options."""
        self.blobpack = blobpack
        self.store = store if "://" in store else str(Path(store).absolute())
        self.command = [f"--store={self.store}", *(["--quiet"] if quiet else []), "job"]
        self.id = str(self.ask("plan", *plan_arguments)["job"])

    def finish(self, engine: Engine, limits: list[str], as_json: bool) -> CompletedProcess[bytes]:
        """Runs what is left of the job, each task with the options `limits`, and returns the commit."""
        for redos_left in range(REDOS, -1, -1):
            self.run("map", engine, limits)
            try:
                self.run("reduce", engine, limits)
            except TasksFailed:
                if redos_left and self.unfinished("map"):
                    continue
                raise
            commit = self.blobpack([*self.command, "commit", self.id, *(["--json"] if as_json else [])])
            if commit.returncode != FAILED or not self.has_tasks_left():
                break
        if commit.returncode not in (0, INCOMPLETE):
            raise failure(commit)
        return commit

    def abort(self) -> None:
        self.ask("abort", self.id)

    def ask(self, step: str, *arguments: str) -> Any:
        done = self.blobpack([*self.command, step, "--json", *arguments])
        if done.returncode != 0:
            raise failure(done)
        return json.loads(done.stdout)

    def unfinished(self, phase: str) -> list[Any]:
        return [task for task in self.ask("status", self.id)[f"{phase}s"] if task["winner"] is None]

    def has_tasks_left(self) -> bool:
        status = self.ask("status", self.id)
        tasks = status["maps"] + status["reduces"]
        return status["state"] == "open" and any(task["winner"] is None for task in tasks)

    def run(self, phase: str, engine: Engine, limits: list[str]) -> None:
        tasks = [task["task"] for task in self.unfinished(phase)]
        if not tasks:
            return
        try:
            engine(Phase(phase, tasks, [*limits, *self.command, phase, self.id], settings()))
        except Failure as cause:
            raise TasksFailed("\n".join([str(cause), *self.errors(phase)])) from None

    def errors(self, phase: str) -> list[str]:
        """What the attempts at the unfinished tasks have put on record, without repeats."""
        errors = {
            f"{phase} {task['task']}: {attempt['error']}": None
            for task in self.unfinished(phase)
            for attempt in task["attempts"]
            if attempt["error"]
        }
        return list(errors)[:10]

    def abort_command(self) -> str:
        return shlex.join(["blobpack", "-s", self.store, "job", "abort", self.id])


def failure(done: CompletedProcess[bytes]) -> Failure:
    if done.returncode < 0:
        return Failure(f"blobpack was ended by signal {-done.returncode}")
    said = (done.stderr or b"").decode(errors="replace")
    return Failure(re.split("(?m)^error: ", said, maxsplit=1)[-1].strip())


def settings() -> dict[str, str]:
    """The variables by which a task reaches the store as the driver does."""
    shared = {
        name: value
        for name, value in os.environ.items()
        if name.startswith(("AWS_", "BLOBPACK_")) and not MACHINE_SETTING.fullmatch(name)
    }
    # Without Kerberos, a task would otherwise write to HDFS as whoever runs the worker.
    return {**shared, "HADOOP_USER_NAME": os.environ.get("HADOOP_USER_NAME") or getpass.getuser()}
