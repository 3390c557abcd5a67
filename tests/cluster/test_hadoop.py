"""contrib/hadoop on YARN."""

import subprocess
import sys

from engines import check_a_troubled_pack
from support import CONTRIB


def test_corrupt_inputs_a_killed_task_and_a_stalled_one(hdfs, yarn, hadoop_folder, tmp_path):
    # Hadoop's wait between speculative attempts is 15 s.
    driver = [sys.executable, CONTRIB / "hadoop/hadoop_pack.py"]
    driver += ["-D", "mapreduce.job.speculative.retry-after-speculate=1000"]
    check_a_troubled_pack(driver, hdfs, tmp_path, env=yarn)

    scratch = subprocess.check_output([hadoop_folder / "bin/hadoop", "fs", "-ls", "/tmp"])
    assert b"blobpack" not in scratch
