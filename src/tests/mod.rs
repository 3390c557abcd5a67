//! The store's promises, tested on a storage in memory. `docs/durability.md` says which test keeps which.

mod bundles;
mod commands;
mod costs;
mod crashes;
mod damage;
mod forgeries;
mod generations;
mod inputs;
mod lives;
mod logs;
mod model;
pub mod mutate;
mod observe;
mod overflows;
mod picks;
mod reclaiming;
mod resuming;
mod ruins;
mod sequences;

use std::sync::Arc;
use std::time::Duration;

use crate::context::Context;
use crate::storage::faulty::Faulty;
use crate::store::Files;

/// The seeds of a randomised test: `usual` times `BLOBPACK_TEST_SCALE` of them, or only `BLOBPACK_TEST_SEED`.
pub fn seeds(usual: u64) -> impl Iterator<Item = u64> {
    let variable = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a number"));
    match variable("BLOBPACK_TEST_SEED") {
        Some(seed) => seed..seed + 1,
        None => 0..usual * variable("BLOBPACK_TEST_SCALE").unwrap_or(1),
    }
}

/// Names the case under way if the test fails.
pub struct Case(pub String);

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("in case: {}", self.0);
        }
    }
}

/// One thread, so that storage calls come in the same order each time.
fn context() -> Context {
    Context { grace: Duration::ZERO, scratch: None, ..Context::new(Some(1), Some(2 << 20)) }
}

impl Faulty {
    fn files(&self) -> Files {
        Files::new(Arc::new(self.clone()))
    }

    fn names(&self) -> Vec<String> {
        self.files().list("").unwrap().into_iter().map(|file| file.name).collect()
    }

    fn contents(&self, name: &str) -> Vec<u8> {
        self.files().read_if_present(name).unwrap().unwrap()
    }

    /// Changes a file behind the store's back, for good.
    fn tamper(&self, name: &str, change: impl FnOnce(&mut Vec<u8>)) {
        let mut bytes = self.contents(name);
        change(&mut bytes);
        self.files().replace(name, &bytes).unwrap();
    }

    /// Deletes a file behind the store's back, for good.
    fn lose(&self, name: &str) {
        self.files().delete(name).unwrap();
        self.files().sync(&self.names()).unwrap();
    }
}
