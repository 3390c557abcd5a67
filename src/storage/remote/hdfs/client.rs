//! The HDFS client: its settings, and what its errors mean.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::thread;

use hdfs_native::client::FileStatus;
use hdfs_native::file::FileReader;
use hdfs_native::{Client, ClientBuilder, HdfsError};
use tokio::runtime::{Builder, Runtime};

use crate::parallel::PerProcess;
use crate::storage::remote::network::passing;
use crate::storage::remote::url::Url;
use crate::text::printable;

const DEFAULT_PORT: u16 = 8020;

/// The name node's ways of saying "not now".
const PASSING_EXCEPTIONS: [&str; 4] =
    ["RetriableException", "SafeModeException", "StandbyException", "NotReplicatedYetException"];

pub struct Cluster {
    pub root: Url,
    client: PerProcess<Client>,
}

impl Cluster {
    pub fn new(root: Url) -> Self {
        Self { root, client: PerProcess::new() }
    }

    pub fn client(&self) -> io::Result<&Client> {
        self.client.get_or_make(|| build(&self.root))
    }
}

/// A path, and single tries at what can be done with it.
pub struct HdfsFile {
    pub cluster: Arc<Cluster>,
    pub path: String,
}

impl HdfsFile {
    pub fn status(&self) -> io::Result<FileStatus> {
        let status = call(self.cluster.client()?.get_file_info(&self.path))?;
        if status.isdir { Err(not_found()) } else { Ok(status) }
    }

    /// Whether the file has a last block that its length leaves out. The client cannot ask that
    /// outright, but the name node charges for such a block as if it were full.
    pub fn is_being_written(&self, status: &FileStatus) -> io::Result<bool> {
        let (Some(block @ 1..), Some(copies @ 1..)) = (status.blocksize, status.replication) else {
            return Ok(false);
        };
        let usage = call(self.cluster.client()?.get_content_summary(&self.path))?;
        Ok(usage.space_consumed == (usage.length / block + 1) * block * u64::from(copies))
    }

    /// Asks the name node where the file's blocks are.
    pub fn locate(&self) -> io::Result<FileReader> {
        call(self.cluster.client()?.read(&self.path))
    }

    /// The name node refuses this for a folder that is not empty.
    pub fn delete(&self) -> io::Result<()> {
        call(self.cluster.client()?.delete(&self.path, false)).map(drop)
    }
}

/// The runtime that drives the sockets. Callers block on it from their own threads.
fn runtime() -> io::Result<&'static Runtime> {
    static RUNTIME: PerProcess<Runtime> = PerProcess::new();
    RUNTIME.get_or_make(|| {
        let threads = thread::available_parallelism().map_or(1, usize::from).min(8);
        let runtime = Builder::new_multi_thread().worker_threads(threads).enable_all().build();
        runtime.map_err(|cause| io::Error::other(format!("cannot start the network threads: {cause}")))
    })
}

/// A client with the settings of `HADOOP_CONF_DIR`. This makes no request.
fn build(Url { scheme, host, .. }: &Url) -> io::Result<Client> {
    let runtime = runtime()?;
    let build = |url: String| {
        ClientBuilder::new()
            .with_url(url)
            .with_io_runtime(runtime.handle().clone())
            .with_config([
                // The client is to go round the name nodes briskly, and leave the long waits to `retry`.
                ("dfs.client.failover.sleep.max.millis", "100"),
                // A small cluster has no data node to spare. The name node makes up the copies later.
                ("dfs.client.block.write.replace-datanode-on-failure.best-effort", "true"),
            ])
            .build()
    };
    let client = match build(format!("{scheme}://{host}")) {
        // As in Hadoop, a name that is no name service is a host.
        Err(HdfsError::InvalidArgument(_))
            if *scheme == "hdfs" && !host.is_empty() && !host.contains(':') =>
        {
            build(format!("hdfs://{host}:{DEFAULT_PORT}"))
        }
        client => client,
    };
    client.map_err(|cause| {
        io::Error::other(match *scheme {
            "viewfs" => format!(
                "{cause}; set HADOOP_CONF_DIR to settings whose mount table has a linkFallback, or write the \
                 hdfs:// URL that the path leads to"
            ),
            _ => format!("{cause}; write hdfs://HOST:PORT/PATH, or set HADOOP_CONF_DIR"),
        })
    })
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

fn not_found() -> io::Error {
    io::Error::new(ErrorKind::NotFound, "no such file")
}
