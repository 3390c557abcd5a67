//! The HDFS client: its settings, and what its errors mean.

use std::io::{self, ErrorKind};

use hdfs_native::{Client, ClientBuilder, HdfsError};

use crate::storage::remote::network::{passing, runtime};
use crate::text::printable;

/// The name node's ways of saying "not now".
const PASSING_EXCEPTIONS: [&str; 4] =
    ["RetriableException", "SafeModeException", "StandbyException", "NotReplicatedYetException"];

/// A client with the settings of `HADOOP_CONF_DIR`.
pub fn build(name_node: &str) -> Result<Client, String> {
    let runtime = runtime().map_err(|cause| cause.to_string())?;
    ClientBuilder::new()
        .with_url(format!("hdfs://{name_node}"))
        .with_io_runtime(runtime.handle().clone())
        // The client is to go round the name nodes briskly, and leave the long waits to `retry`.
        .with_config([("dfs.client.failover.sleep.max.millis", "100")])
        .build()
        .map_err(|cause| format!("{cause}; write hdfs://HOST:PORT/PATH, or set HADOOP_CONF_DIR"))
}

/// Waits for one request. The client has its own time limits.
pub fn call<T>(request: impl Future<Output = hdfs_native::Result<T>>) -> io::Result<T> {
    runtime()?.block_on(request).map_err(explain)
}

fn explain(error: HdfsError) -> io::Error {
    // The lines after the first are a Java stack trace.
    let text = printable(error.to_string().lines().next().unwrap_or_default());
    match error {
        HdfsError::FileNotFound(_) | HdfsError::IsADirectoryError(_) => not_found(),
        HdfsError::AlreadyExists(_) => ErrorKind::AlreadyExists.into(),
        HdfsError::PermissionDenied(_) => io::Error::new(ErrorKind::PermissionDenied, text),
        HdfsError::IOError(cause) => passing(format!("the connection to HDFS failed: {cause}")),
        HdfsError::DataTransferError(_) | HdfsError::BlocksNotFound(_) | HdfsError::LookupError(_) => {
            passing(text)
        }
        HdfsError::RPCError(class, _) | HdfsError::FatalRPCError(class, _) => {
            if PASSING_EXCEPTIONS.iter().any(|name| class.ends_with(name)) {
                passing(text)
            } else if class.ends_with("QuotaExceededException") {
                io::Error::new(ErrorKind::QuotaExceeded, text)
            } else {
                io::Error::other(text)
            }
        }
        _ => io::Error::other(text),
    }
}

pub fn not_found() -> io::Error {
    io::Error::new(ErrorKind::NotFound, "no such file")
}
