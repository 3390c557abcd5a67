"""Starts the real servers. Ports are fixed, since the tests have a network of their own."""

import json
import os
import shlex
import socket
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import urlopen
from xml.sax.saxutils import escape

CACHE = Path(os.environ["BLOBPACK_TEST_CACHE"])
HOST = "127.0.0.1"
S3_PORT, NAME_NODE_PORT, DATA_NODE_PORT = 8333, 8020, 9866
# The name by which the data node is known to clients that ask for one. Only a proxy listens there.
PROXY_HOST = "127.0.0.4"
SPARK_MASTER = f"spark://{HOST}:7077"
ACCESS_KEY, SECRET_KEY = "dummy-access-key", "dummy-secret-key"

# These JVMs are short-lived and share few cores.
LIGHT_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
SPARK_SETTINGS = {
    "spark.driver.host": HOST,
    "spark.driver.extraJavaOptions": LIGHT_JVM,
    "spark.executor.extraJavaOptions": LIGHT_JVM,
    "spark.yarn.am.extraJavaOptions": LIGHT_JVM,
    "spark.log.level": "WARN",
    "spark.ui.enabled": "false",
}
# These do not turn speculation on. They only make it come sooner.
EAGER_SPECULATION = {"spark.speculation.quantile": "0.5", "spark.speculation.multiplier": "1.5"}
HADOOP_JVM = f"{LIGHT_JVM} -Xmx512m --add-opens=java.base/java.lang=ALL-UNNAMED"


def wait_until(condition, what, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, f"waited {seconds} s for {what}"
        time.sleep(0.1)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


def write_properties(path, properties):
    rows = (
        f"<property><name>{name}</name><value>{escape(str(value))}</value></property>\n"
        for name, value in properties.items()
    )
    path.write_text(f"<configuration>\n{''.join(rows)}</configuration>\n")


class Servers:
    """Processes that share a folder, where each has a log."""

    def __init__(self, folder):
        self.folder = folder
        self.processes = {}

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self.processes.values():
            process.kill()
            process.wait()

    def start(self, name, command, **variables):
        with (self.folder / f"{name}.log").open("w") as log:
            self.processes[name] = subprocess.Popen(
                command, cwd=self.folder, env={**os.environ, **variables}, stdout=log, stderr=log
            )

    def wait_until(self, condition, what):
        def holds():
            for name, process in self.processes.items():
                assert process.poll() is None, (self.folder / f"{name}.log").read_text()[-3000:]
            try:
                return condition()
            except OSError:
                return False

        wait_until(holds, f"{what}; the logs are in {self.folder}")


def fetch_json(port, path):
    with urlopen(f"http://{HOST}:{port}{path}", timeout=30) as answer:
        return json.load(answer)


def start_s3(servers):
    credentials = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "tests", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    (servers.folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    options = (
        f"-ip={HOST} -ip.bind={HOST} -master.telemetry=false -master.volumeSizeLimitMB=512 -volume.max=64"
    )
    options += f" -volume.port=8380 -volume.minFreeSpace=1GiB -s3 -s3.port={S3_PORT} -s3.port.iceberg=0"
    options += " -dir=. -s3.config=s3.json -s3.localSocket=s3.sock -filer.localSocket=filer.sock"
    servers.start("seaweedfs", [CACHE / "seaweedfs/bin/weed", "server", *options.split()])
    servers.wait_until(lambda: is_listening(S3_PORT), "S3")


def install_hadoop(folder):
    """Lays out what a Hadoop installation has and its jars lack: settings, `hadoop` and `mapred`."""
    (folder / "conf").mkdir()
    (folder / "bin").mkdir()
    classpath = f"{folder}/conf:{CACHE}/hadoop/*"
    (folder / "conf/log4j.properties").write_text(
        "log4j.rootLogger=INFO,console\n"
        "log4j.appender.console=org.apache.log4j.ConsoleAppender\n"
        "log4j.appender.console.target=System.err\n"
        "log4j.appender.console.layout=org.apache.log4j.PatternLayout\n"
        "log4j.appender.console.layout.ConversionPattern=%d %p %c{1}: %m%n\n"
    )
    for site, properties in hadoop_settings(folder, classpath).items():
        write_properties(folder / f"conf/{site}.xml", properties)

    java = f"exec java {HADOOP_JVM} -cp {shlex.quote(classpath)}"
    for name, script in {
        "hadoop": f'[ "$1" = fs ] && shift && set -- org.apache.hadoop.fs.FsShell "$@"\n{java} "$@"',
        "mapred": f'[ "$1" = streaming ] && shift && {java} org.apache.hadoop.streaming.HadoopStreaming "$@"',
    }.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin" / name).chmod(0o755)


def hadoop_settings(folder, classpath):
    queue = "yarn.scheduler.capacity"
    return {
        "core-site": {"fs.defaultFS": f"hdfs://{HOST}:{NAME_NODE_PORT}", "hadoop.tmp.dir": folder / "data"},
        "hdfs-site": {
            "dfs.replication": 1,
            "dfs.blocksize": "16m",
            "dfs.namenode.http-address": f"{HOST}:9870",
            "dfs.namenode.datanode.registration.ip-hostname-check": "false",
            "dfs.datanode.hostname": PROXY_HOST,
            "dfs.datanode.address": f"{HOST}:{DATA_NODE_PORT}",
            "dfs.datanode.http.address": f"{HOST}:9864",
            "dfs.datanode.ipc.address": f"{HOST}:9867",
            # With one data node, the name node has nowhere else to turn when it thinks that one busy.
            "dfs.namenode.redundancy.considerLoad": "false",
        },
        "yarn-site": {
            "yarn.resourcemanager.hostname": HOST,
            "yarn.nodemanager.hostname": HOST,
            "yarn.nodemanager.aux-services": "mapreduce_shuffle",
            "yarn.nodemanager.log-dirs": folder / "containers",
            "yarn.nodemanager.resource.memory-mb": 5 * 1024,
            "yarn.nodemanager.pmem-check-enabled": "false",
            "yarn.nodemanager.vmem-check-enabled": "false",
            "yarn.nodemanager.disk-health-checker.enable": "false",
            # Even with that check off, a disk that is 90% full at the start is not used.
            "yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage": 100,
            "yarn.resourcemanager.nodemanagers.heartbeat-interval-ms": 200,
        },
        "capacity-scheduler": {f"{queue}.root.queues": "default", f"{queue}.root.default.capacity": 100},
        "mapred-site": {
            "mapreduce.framework.name": "yarn",
            "mapreduce.application.classpath": classpath,
            "mapreduce.client.completion.pollinterval": 500,
            "mapreduce.map.java.opts": HADOOP_JVM,
            "yarn.app.mapreduce.am.command-opts": HADOOP_JVM,
            "yarn.app.mapreduce.am.resource.mb": 1024,
            "yarn.app.mapreduce.am.scheduler.heartbeat.interval-ms": 200,
        },
    }


def start_hdfs(servers):
    install_hadoop(servers.folder)
    hadoop, package = servers.folder / "bin/hadoop", "org.apache.hadoop.hdfs.server"
    subprocess.run([hadoop, f"{package}.namenode.NameNode", "-format"], capture_output=True, check=True)
    servers.start("namenode", [hadoop, f"{package}.namenode.NameNode"])
    servers.start("datanode", [hadoop, f"{package}.datanode.DataNode"])

    def has_room():
        beans = fetch_json(9870, "/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState")["beans"]
        return beans and beans[0]["CapacityRemaining"] > 0 and beans[0]["FSState"] == "Operational"

    servers.wait_until(has_room, "HDFS")


def start_yarn(servers, hadoop_folder):
    hadoop, package = hadoop_folder / "bin/hadoop", "org.apache.hadoop.yarn.server"
    java = subprocess.run(["java", "-XshowSettings:properties", "-version"], capture_output=True, check=True)
    java_home = java.stderr.decode().partition("java.home = ")[2].splitlines()[0]
    servers.start("resourcemanager", [hadoop, f"{package}.resourcemanager.ResourceManager"])
    servers.wait_until(lambda: is_listening(8031), "the resource manager")
    servers.start("nodemanager", [hadoop, f"{package}.nodemanager.NodeManager"], JAVA_HOME=java_home)
    log = servers.folder / "nodemanager.log"
    servers.wait_until(lambda: "Registered with ResourceManager" in log.read_text(), "the node manager")


def spark_program(name):
    return Path(sys.executable).parent / name


def spark_driver(master, settings):
    options = [f"--conf={name}={value}" for name, value in {**SPARK_SETTINGS, **settings}.items()]
    driver = Path(__file__).resolve().parents[2] / "contrib/spark/spark_pack.py"
    return [spark_program("spark-submit"), "--master", master, *options, driver]


def start_spark(servers):
    """Two workers with an address each, since Spark speculates only on another host."""

    def start(name, host, role, *arguments):
        command = [
            spark_program("spark-class"),
            f"org.apache.spark.deploy.{role}",
            "--host",
            host,
            *arguments,
        ]
        options = f"{LIGHT_JVM} -Dspark.master.rest.enabled=false"
        servers.start(name, command, SPARK_LOCAL_IP=host, SPARK_DAEMON_JAVA_OPTS=options)

    start("master", HOST, "master.Master")
    servers.wait_until(lambda: is_listening(7077), "the Spark master")
    for host in ["127.0.0.2", "127.0.0.3"]:
        start(f"worker-{host}", host, "worker.Worker", "--cores", "2", "--work-dir", host, SPARK_MASTER)
    log = servers.folder / "master.log"
    servers.wait_until(lambda: log.read_text().count("Registering worker") >= 2, "the Spark workers")
