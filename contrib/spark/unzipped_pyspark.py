"""Import this before PySpark to start a third of a second sooner.

spark-submit offers PySpark as a zip with no bytecode, which is compiled on every run. Each Spark has
the same source unzipped too: in `SPARK_HOME/python`, or after `pip install` as `SPARK_HOME` itself.
"""

import os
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
