//! Storage that is named by a URL. Each service is behind the cargo feature of its name.

#[cfg(any(feature = "s3", feature = "hdfs"))]
mod download;
#[cfg(feature = "hdfs")]
mod hdfs;
#[cfg(any(feature = "s3", feature = "hdfs"))]
mod network;
#[cfg(feature = "s3")]
mod s3;
mod url;

use std::ffi::OsStr;
use std::sync::Arc;

use super::Storage;
use crate::error::{Refusal, Result};
use crate::text::printable;
use url::{Url, split_scheme};

/// Whether a location is a URL and not a local path.
pub fn is_remote(location: &OsStr) -> bool {
    split_scheme(&location.to_string_lossy()).is_some()
}

/// The storage rooted at a URL. This makes no request.
pub fn connect_remote(url: &str) -> Result<Arc<dyn Storage>> {
    let url = Url::parse(url).map_err(|cause| Refusal::BadLocation { cause })?;
    let location = url.to_string();
    let connected: Result<Arc<dyn Storage>, String> = match url.scheme {
        #[cfg(feature = "s3")]
        "s3" => s3::connect(url),
        #[cfg(feature = "hdfs")]
        "hdfs" | "viewfs" => hdfs::connect(url),
        scheme => {
            let feature = if scheme == "s3" { "s3" } else { "hdfs" };
            Err(format!(
                "this blobpack was built without the `{feature}` feature; build it with `--features {feature}`"
            ))
        }
    };
    connected.map_err(|cause| {
        Refusal::BadLocation { cause: printable(format!("cannot use {location}: {cause}")) }.into()
    })
}
