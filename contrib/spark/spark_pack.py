"""Packs on Spark: spark-submit spark_pack.py -s STORE INPUT... [pack's options]"""

from __future__ import annotations

import os
import sys
from functools import cache, partial
from pathlib import Path

import unzipped_pyspark

# isort: split
from pyspark import SparkConf, SparkContext, SparkFiles, cloudpickle

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "python"))
from blobpack_job import Phase, spark
from blobpack_job.driver import argument_parser, pack

DEFAULTS = {
    "spark.app.name": "blobpack",
    "spark.speculation": "true",
    "spark.python.daemon.module": unzipped_pyspark.__name__,
}


def shipped(name: str) -> list[str]:
    return [SparkFiles.get(name)]


def run(binary: Path, phase: Phase) -> None:
    with spark.failures(phase):
        spark.run(start(binary), partial(shipped, binary.name), phase)


@cache
def start(binary: Path) -> SparkContext:
    """Asks for executors, so it is not called until there is a task to run."""
    conf = SparkConf()
    for name, value in DEFAULTS.items():
        conf.setIfMissing(name, value)
    context = SparkContext(conf=conf)
    context.addFile(str(binary))
    context.addFile(unzipped_pyspark.__file__)
    # An executor keeps such files in its working folder, and a local master in one of the driver's.
    folders = [context.environment.get("PYTHONPATH"), ".", SparkFiles.getRootDirectory()]
    context.environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    return context


def main() -> int:
    # The executors need not have that module.
    cloudpickle.register_pickle_by_value(spark)
    options, plan_arguments = argument_parser(__doc__).parse_known_args()
    # Spark stops its context as the JVM exits. Doing so from here would wait a second on polling threads.
    return pack(options, plan_arguments, run)


if __name__ == "__main__":
    sys.exit(main())
