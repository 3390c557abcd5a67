//! Files that a cluster's tasks write for a job to pack.

use std::ffi::OsStr;

use crate::context::Context;
use crate::error::Result;
use crate::parallel;
use crate::store::Files;

/// A local or remote folder of inputs, reached as a store is.
pub struct Staging(Files);

impl Staging {
    /// Connects to the folder, which is made when its first file is written.
    pub fn at(folder: &OsStr) -> Result<Self> {
        Files::connect(folder).map(Self)
    }

    /// Writes a file, under a name that no other writer uses.
    pub fn put(&self, name: &str, content: &[u8]) -> Result<()> {
        self.0.write(name, content)
    }

    /// Deletes the folder, with all that is in it and all that a versioned bucket keeps of that.
    pub fn clear(&self) -> Result<()> {
        let threads = self.0.request_threads(&Context::new(None, None));
        parallel::map(threads, &self.0.list("")?, |file| self.0.delete(&file.name))?;
        self.0.storage.prune("");
        // No later `rm` would find the rows here.
        self.0.storage.delete_old_versions(&|_| true).map_err(self.0.failed("delete the old versions of", ""))
    }
}
