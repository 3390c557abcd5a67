"""S3 and HDFS as a test sees them: a fresh folder, a client that is not blobpack, and a proxy."""

import getpass
import uuid
from urllib.parse import quote
from urllib.request import Request, urlopen

import boto3
from botocore.config import Config

from proxy import Proxy
from servers import (
    ACCESS_KEY,
    DATA_NODE_PORT,
    HOST,
    NAME_NODE_PORT,
    PROXY_HOST,
    S3_PORT,
    SECRET_KEY,
    fetch_json,
    write_properties,
)

BUCKET = "tests"
USER = getpass.getuser()
S3_SETTINGS = {
    "AWS_ACCESS_KEY_ID": ACCESS_KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
    "AWS_ENDPOINT_URL": f"http://{HOST}:{S3_PORT}",
    "AWS_DEFAULT_REGION": "us-east-1",
}


def s3_client():
    config = Config(request_checksum_calculation="when_required", max_pool_connections=32)
    return boto3.client("s3", config=config)


class S3:
    def __init__(self):
        self.client = s3_client()
        self.root = uuid.uuid4().hex
        self.names = self.data = Proxy(S3_PORT)
        self.proxy_settings = {"AWS_ENDPOINT_URL": f"http://{PROXY_HOST}:{S3_PORT}"}

    def close(self):
        self.data.close()

    def url(self, name, *, proxied=False):
        return f"s3://{BUCKET}/{self.root}/{name}"

    def write(self, name, content):
        self.client.put_object(Bucket=BUCKET, Key=f"{self.root}/{name}", Body=content)

    def read(self, name):
        return self.client.get_object(Bucket=BUCKET, Key=f"{self.root}/{name}")["Body"].read()

    def sizes(self, folder):
        """The size of each file under a folder, by its name in the service."""
        pages = self.client.get_paginator("list_objects_v2").paginate(
            Bucket=BUCKET, Prefix=f"{self.root}/{folder}/"
        )
        objects = (each for page in pages for each in page.get("Contents", []))
        return {each["Key"].removeprefix(f"{self.root}/"): each["Size"] for each in objects}

    def unfinished_uploads(self):
        uploads = self.client.list_multipart_uploads(Bucket=BUCKET).get("Uploads", [])
        return [each["Key"] for each in uploads if self.root in each["Key"]]

    @staticmethod
    def is_create_if_absent(request):
        return request.startswith(b"PUT ") and b"if-none-match: *" in request

    @staticmethod
    def is_read(request):
        return request.startswith(b"GET ")


class Hdfs:
    def __init__(self, folder):
        self.root = f"/{uuid.uuid4().hex}"
        self.names = Proxy(NAME_NODE_PORT, multiplexed=True)
        self.data = Proxy(DATA_NODE_PORT, multiplexed=True)
        write_properties(folder / "hdfs-site.xml", {"dfs.client.use.datanode.hostname": "true"})
        self.proxy_settings = {"HADOOP_CONF_DIR": str(folder)}

    def close(self):
        self.names.close()
        self.data.close()

    def url(self, name, *, proxied=False):
        return f"hdfs://{PROXY_HOST if proxied else HOST}:{NAME_NODE_PORT}{self.root}/{name}"

    def address(self, name, operation):
        return f"/webhdfs/v1{quote(f'{self.root}/{name}')}?user.name={USER}&op={operation}"

    def on_data_node(self, name, operation):
        return f"http://{HOST}:9864{self.address(name, operation)}&namenoderpcaddress={HOST}:{NAME_NODE_PORT}"

    def write(self, name, content):
        urlopen(Request(self.on_data_node(name, "CREATE&overwrite=true"), content, method="PUT")).close()

    def read(self, name):
        with urlopen(self.on_data_node(name, "OPEN")) as answer:
            return answer.read()

    def sizes(self, folder):
        sizes = {}
        for entry in fetch_json(9870, self.address(folder, "LISTSTATUS"))["FileStatuses"]["FileStatus"]:
            name = f"{folder}/{entry['pathSuffix']}"
            sizes.update(self.sizes(name) if entry["type"] == "DIRECTORY" else {name: entry["length"]})
        return sizes

    @staticmethod
    def is_create_if_absent(request):
        """A rename whose last field, `overwriteDest`, is false. `moveToTrash` may follow it."""
        return b"rename2" in request and request.removesuffix(b"\x20\x00").endswith(b"\x18\x00")

    @staticmethod
    def is_read(request):
        """The piece of a request that names a block pool. That of a write would pass too."""
        return b"BP-" in request
