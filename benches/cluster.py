"""Times a cluster's way of packing on one machine, checks every answer, and prints Markdown.

The job steps are set against a local `pack` by CPU time, and the Spark driver against a plain Spark
job (hadoop/GroupByKey.java) by the clock, start-up and the sync to disk included.
"""

import argparse
import os
import shlex
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from harness import bench, process, say, text, tools
from harness.process import Command, Sample, command
from workloads import SHAPES, Workload

MOST_STEPS_CPU = 2.5
LEAST_SPARK_SPEEDUP = 2.0

# Runs a job as any scheduler would: a process with one thread for each task.
STEPS = """set -e
read -r job maps reduces < <({plan} --json | jq -r '"\\(.job) \\(.maps) \\(.reduces)"')
seq 0 $((maps - 1)) | xargs -n1 -P{cores} {step} map "$job"
seq 0 $((reduces - 1)) | xargs -n1 -P{cores} {step} reduce "$job"
{step} commit "$job"
"""


@dataclass
class Contender:
    name: str
    pack: Command
    check: Callable[[], None]
    samples: list[Sample] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return median(sample.seconds for sample in self.samples)

    @property
    def cpu_seconds(self) -> float:
        return median(sample.cpu_seconds for sample in self.samples)


class ClusterBench(bench.Bench):
    def __init__(self, options: argparse.Namespace) -> None:
        super().__init__(options)
        tools.require("bash", "jar", "java", "javac", "jq", "xargs")
        self.store = self.work / "cluster" / "store"
        python = options.pyspark or self.install_pyspark()
        where = command(python, "-c", "import pyspark; print(pyspark.__path__[0], end='')")
        self.spark_home = Path(os.fsdecode(process.run(where, process.read_all) or b""))
        os.environ.update(SPARK_HOME=str(self.spark_home), PYSPARK_PYTHON=str(python))
        os.environ.update(SPARK_LOCAL_IP="127.0.0.1", SPARK_LOCAL_DIRS=str(self.work / "cluster" / "shuffle"))
        self.plain_job = self.compile_plain_job()

    def install_pyspark(self) -> Path:
        venv = self.work / "pyspark-venv"
        if not (venv / "bin" / "spark-submit").exists():
            say("installing PySpark")
            process.run(command(sys.executable, "-m", "venv", venv))
            process.run(command(venv / "bin" / "pip", "install", "pyspark==4.3.*"))
        return venv / "bin" / "python"

    def compile_plain_job(self) -> Path:
        classes, jar = self.work / "cluster" / "classes", self.work / "cluster" / "plain.jar"
        source = tools.BENCHES / "hadoop" / "GroupByKey.java"
        process.run(command("javac", "-proc:none", "-cp", self.spark_home / "jars/*", "-d", classes, source))
        process.run(command("jar", "cf", jar, "-C", classes, "."))
        return jar

    def spark_submit(self, *words: object) -> Command:
        """Both jobs get the same Spark, with a heap in which the plain one never spills."""
        options = [f"--master=local[{self.cores}]", "--driver-memory=4g", "--conf=spark.ui.enabled=false"]
        return command(self.spark_home / "bin" / "spark-submit", *options, *words)

    def contenders(self, workload: Workload) -> list[Contender]:
        what = [workload.inputs, *workload.pack_options]
        # By default so little input would make a single map.
        in_tasks = [*what, "--tasks", self.cores]
        steps = STEPS.format(
            plan=self.blobpack(self.store, "job", "plan", *in_tasks),
            step=self.blobpack(self.store, "-j1", "job"),
            cores=self.cores,
        )
        driver = tools.BENCHES.parent / "contrib" / "spark" / "spark_pack.py"
        on_spark = self.spark_submit(driver, "--blobpack", self.binary, "--store", self.store, *in_tasks)
        values = "base64" if "base64" in workload.pack_options else "text"
        plain = self.spark_submit(
            "--class=GroupByKey", self.plain_job, "pack", workload.inputs, self.store, 8, values
        )
        synced = process.shell(f"{plain} && sync {shlex.quote(str(self.store))}/*/*")

        def check_store() -> None:
            get = self.blobpack(self.store, "get", "--keys-from", workload.wanted)
            process.expect(get, process.crc, workload.facts.get_crc)
            totals = process.run(self.blobpack(self.store, "stat", "--json"), process.read_all)
            process.expect_records("blobpack", totals or b"", workload.facts.records)

        def check_map_files() -> None:
            classpath = f"{self.plain_job}:{self.spark_home}/jars/*"
            checksum = command("java", "-cp", classpath, "GroupByKey", "checksum", self.store)
            process.expect(checksum, process.number, workload.facts.dump_sum)

        return [
            Contender("local `pack`", self.blobpack(self.store, "pack", *what), check_store),
            Contender("job steps", process.shell(steps), check_store),
            Contender("Spark driver", on_spark, check_store),
            Contender("plain Spark job", synced, check_map_files),
        ]

    def race(self, workload: Workload, runs: int) -> list[Contender]:
        contenders = self.contenders(workload)
        for nth in range(runs):
            for contender in contenders:
                bench.clear(self.store)
                contender.samples.append(self.measure(contender.pack)[0])
                say(f"  {contender.name}: {text.seconds(contender.samples[-1].seconds)}")
                if nth == 0:
                    contender.check()
        bench.clear(self.store)
        return contenders


def verdicts(name: str, contenders: list[Contender]) -> list[list[str]]:
    local, steps, driver, plain = contenders
    cost, speedup = steps.cpu_seconds / local.cpu_seconds, plain.seconds / driver.seconds
    rows = [
        (
            "CPU time of the job steps, over `pack`'s",
            cost,
            f"at most {MOST_STEPS_CPU:g}×",
            cost <= MOST_STEPS_CPU,
        ),
        (
            "Speed of the Spark driver, over the plain job's",
            speedup,
            f"at least {LEAST_SPARK_SPEEDUP:g}×",
            speedup >= LEAST_SPARK_SPEEDUP,
        ),
    ]
    return [
        [name, what, f"{ratio:.2f}×", target, "yes" if met else "no"] for what, ratio, target, met in rows
    ]


def main() -> int:
    parser = bench.parser(__doc__)
    add = parser.add_argument
    add("--scale", type=bench.positive(float), default=1.0, help="times the usual size (default: 1)")
    add("--runs", type=bench.positive(int), default=5, help="of each contender (default: 5)")
    add("--pyspark", type=Path, metavar="PYTHON", help="a Python that has PySpark (default: install one)")
    options = parser.parse_args()
    machine = ClusterBench(options)

    ratios, times = [], []
    for name in ["events", "blobs"]:
        say(name)
        contenders = machine.race(machine.workload(SHAPES[name].scaled(options.scale)), options.runs)
        ratios += verdicts(name, contenders)
        times += [
            [name, each.name, *map(text.seconds, [each.seconds, each.cpu_seconds])] for each in contenders
        ]
    print(f"{machine.machine()}; scale {options.scale:g}, seed {machine.seed}, median of {options.runs}.\n")
    print(text.table(["Workload", "Measure", "Ratio", "Target", "Met"], ratios), end="\n\n")
    print(text.table(["Workload", "Contender", "Time", "CPU time"], times))
    return 0


if __name__ == "__main__":
    bench.main(main)
