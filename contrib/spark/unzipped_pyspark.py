"""Starts PySpark from its unzipped source: imported first on the driver, and run as the workers' daemon.

Spark offers both a zip with no bytecode, which takes each of them almost half a second to compile. It
has the same source unzipped too: in `SPARK_HOME/python`, or after `pip install` as `SPARK_HOME` itself.
"""

import os
import runpy
import sys
from importlib.machinery import PathFinder
from pathlib import Path


def use_source_of(home: Path) -> None:
    folders = [str(home / "python"), *(entry for entry in sys.path if Path(entry).name != "pyspark.zip")]
    found = PathFinder.find_spec("pyspark", folders)
    # A PySpark from anywhere else may not match the JVM's version.
    if found and found.origin and Path(found.origin).resolve().is_relative_to(home):
        sys.path[:] = folders


if "SPARK_HOME" in os.environ:
    use_source_of(Path(os.environ["SPARK_HOME"]).resolve())

if __name__ == "__main__":
    runpy.run_module("pyspark.daemon", run_name="__main__", alter_sys=True)
