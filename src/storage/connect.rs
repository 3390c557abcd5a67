//! Choosing a back end.

use std::ffi::OsStr;
use std::sync::Arc;

use super::remote::{connect_remote, is_remote};
use super::{Storage, local};
use crate::error::{Error, Refusal, Result};

/// The storage at a path or URL.
pub fn connect(location: &OsStr) -> Result<Arc<dyn Storage>> {
    if is_remote(location) {
        return connect_remote(&location.to_string_lossy());
    }
    if location.is_empty() {
        return Err(Refusal::EmptyStoreName.into());
    }
    if std::path::Path::new(location).is_file() {
        return Err(Refusal::StoreIsFile { path: crate::text::printable(location.as_encoded_bytes()) }.into());
    }
    match local::Local::new(location.as_ref()) {
        Ok(local) => Ok(Arc::new(local)),
        Err(cause) => Err(Error::io("find", location.as_encoded_bytes(), cause)),
    }
}
