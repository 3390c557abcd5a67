"""HDFS as real clusters have it."""

import hashlib
import socket

import pytest

from servers import HOST, NAME_NODE_PORT, Servers, fetch_json, wait_until, write_properties
from support import blobpack, dump, report, upload, write_folder


def name_node(fact):
    return fetch_json(9870, "/jmx?qry=Hadoop:service=NameNode,name=FSNamesystemState")["beans"][0][fact]


def test_a_host_with_no_port_and_a_mount_table(hdfs, tmp_path):
    upload(hdfs, "inputs", {"a.tsv": b"key\ta\n"})
    table = "fs.viewfs.mounttable.lake"
    links = {
        f"{table}.link./mounted": hdfs.url(""),
        f"{table}.linkFallback": f"hdfs://{HOST}:{NAME_NODE_PORT}/",
    }
    write_properties(tmp_path / "core-site.xml", links)
    mounted = {"HADOOP_CONF_DIR": str(tmp_path)}

    blobpack("viewfs://lake/mounted/store", "pack", "viewfs://lake/mounted/inputs", env=mounted)
    assert dump(hdfs.url("store").replace(f":{NAME_NODE_PORT}", "")) == b"key\ta\n"
    assert "linkFallback" in blobpack("viewfs://lake/mounted/store", "stat", status=2).stderr


@pytest.mark.parametrize("blocks", [0, 1])
def test_a_file_that_is_still_open_is_reported_and_packed_once_closed(hdfs, tmp_path, blocks):
    line = b"key\t" + b"v" * 1019 + b"\n"
    lines = blocks * 1024 + 512
    upload(hdfs, "inputs", {"closed.tsv": line.upper() * 1024})
    address = hdfs.on_data_node("inputs/open.tsv", "CREATE&blocksize=1048576").partition(":9864")[2]
    with socket.create_connection((HOST, 9864)) as writer:
        head = f"PUT {address} HTTP/1.1\r\nHost: {HOST}\r\nContent-Length: {(lines + 1) * 1024}\r\n\r\n"
        writer.sendall(head.encode() + line * lines)

        def has_its_last_block():
            usage = fetch_json(9870, hdfs.address("inputs", "GETCONTENTSUMMARY"))["ContentSummary"]
            return usage["spaceConsumed"] == (blocks + 2) << 20

        wait_until(has_its_last_block, "the open block")
        said = blobpack(tmp_path / "store", "pack", hdfs.url("inputs"), status=3).stderr
        assert "open.tsv" in said
        assert "still being written" in said
        writer.sendall(line)
        while b"201" not in writer.recv(1000):
            pass
    assert report(tmp_path / "store", "pack", hdfs.url("inputs"))["records"] == lines + 1


def test_a_dead_data_node_does_not_stop_a_write(hdfs, hadoop_folder, tmp_path):
    blob = hashlib.shake_128().digest(20 << 20)
    inputs = write_folder(tmp_path / "inputs", {"blob": blob})
    write_properties(tmp_path / "hdfs-site.xml", {"dfs.replication": 2})
    ports = {"address": 9966, "http.address": 9964, "ipc.address": 9967}
    options = [f"-Ddfs.datanode.{name}={HOST}:{port}" for name, port in ports.items()]
    with Servers(tmp_path) as servers:
        node = [hadoop_folder / "bin/hadoop", "org.apache.hadoop.hdfs.server.datanode.DataNode", *options]
        servers.start("datanode", [*node, f"-Ddfs.datanode.data.dir={tmp_path}/data"])
        alone = name_node("CapacityTotal")
        servers.wait_until(lambda: name_node("CapacityTotal") > alone, "a second data node")
    command = ["pack", inputs, "--from", "files", "--buckets", "1"]
    blobpack(hdfs.url("store"), *command, env={"HADOOP_CONF_DIR": str(tmp_path)})
    assert name_node("NumLiveDataNodes") == 2
    assert blobpack(hdfs.url("store"), "get", "blob").stdout == blob
    for name in hdfs.sizes("store"):
        assert fetch_json(9870, hdfs.address(name, "GETFILESTATUS"))["FileStatus"]["replication"] == 2
