"""The command line that the drivers for spark-submit and Hadoop share."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from blobpack_job import FAILED, Failure, Job, Phase, TasksFailed

INTERRUPTED = 130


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


def pack(options: argparse.Namespace, plan_arguments: list[str], run: Callable[[Path, Phase], None]) -> int:
    """Does what is left of the job, and returns `blobpack pack`'s status. `run` gets the binary to ship."""
    try:
        binary = find_binary(options.blobpack)
        if not options.store:
            raise Failure("no store is named; give one that every task can reach with --store")

        def blobpack(arguments: list[str]) -> subprocess.CompletedProcess[bytes]:
            return subprocess.run([binary, *arguments], stdout=subprocess.PIPE, check=False)

        job = Job(blobpack, options.store, plan_arguments, options.quiet)
        limits = [f"--threads={options.threads}", *([f"--memory={options.memory}"] if options.memory else [])]
        commit = job.finish(partial(run, binary), limits, options.json)
        sys.stdout.buffer.write(commit.stdout)
        return commit.returncode
    except TasksFailed as failure:
        advice = f"run the command again to carry on, or give up with `{job.abort_command()}`"
        print(f"error: {failure}\n{advice}", file=sys.stderr)
    except (Failure, OSError) as failure:
        if str(failure):
            print(f"error: {failure}", file=sys.stderr)
    except KeyboardInterrupt:
        return INTERRUPTED
    return FAILED


def find_binary(name: str) -> Path:
    binary = shutil.which(name)
    if binary is None:
        raise Failure(f"cannot find the program {name}; give its path with --blobpack")
    return Path(binary).absolute()
