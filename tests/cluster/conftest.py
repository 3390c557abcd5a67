"""Each server starts when a test first needs it."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

if "BLOBPACK_TEST_BINARY" not in os.environ:
    pytest.exit("start these tests with tests/cluster/run")

from amazon import Amazon
from servers import HOST, Servers, start_hdfs, start_s3, start_spark, start_yarn
from services import BUCKET, S3, S3_SETTINGS, Hdfs, s3_client

pytest.register_assert_rewrite("support")


def pytest_collection_modifyitems(items):
    """The name node offers a dead data node for ten minutes, so the test that kills one comes last."""
    items.sort(key=lambda item: "dead_data_node" in item.name)


@pytest.fixture(scope="session", autouse=True)
def _environment():
    """Nothing of the developer's own accounts or clusters reaches a test."""
    for name in list(os.environ):
        is_setting = name.startswith(("AWS_", "BLOBPACK_", "HADOOP_", "SPARK_", "YARN_"))
        if is_setting or name.lower().endswith("_proxy"):
            del os.environ[name]
    os.environ.update(S3_SETTINGS, AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull)
    # Nothing listens there, so no test can reach a real metadata service even by mistake.
    os.environ.update(AWS_EC2_METADATA_SERVICE_ENDPOINT=f"http://{HOST}:1")
    os.environ.update(PYSPARK_PYTHON=sys.executable, PYSPARK_DRIVER_PYTHON=sys.executable)


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    with Servers(tmp_path_factory.mktemp("s3")) as servers:
        start_s3(servers)
        s3_client().create_bucket(Bucket=BUCKET)
        # One of the first writes waits many seconds for volumes to be made.
        for _ in range(3):
            s3_client().put_object(Bucket=BUCKET, Key="ready", Body=b"yes")
        yield


@pytest.fixture(scope="session")
def hadoop_folder(tmp_path_factory):
    with Servers(tmp_path_factory.mktemp("hdfs")) as servers:
        start_hdfs(servers)
        yield servers.folder


@pytest.fixture(scope="module")
def yarn(tmp_path_factory, hadoop_folder):
    """The environment of a user of this cluster."""
    with Servers(tmp_path_factory.mktemp("yarn")) as servers:
        start_yarn(servers, hadoop_folder)
        subprocess.run([hadoop_folder / "bin/hadoop", "fs", "-mkdir", "-p", "/tmp"], check=True)
        yield {"PATH": f"{hadoop_folder}/bin:{os.environ['PATH']}"}


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with Servers(tmp_path_factory.mktemp("spark")) as servers:
        start_spark(servers)
        yield


@pytest.fixture
def s3(s3_server):
    with closing(S3()) as service:
        yield service


@pytest.fixture
def amazon(s3_server):
    with closing(Amazon()) as front:
        yield front


@pytest.fixture
def hdfs(hadoop_folder, tmp_path_factory):
    with closing(Hdfs(tmp_path_factory.mktemp("proxied"))) as service:
        yield service


@pytest.fixture(params=["s3", "hdfs"])
def service(request):
    return request.getfixturevalue(request.param)
