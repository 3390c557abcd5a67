//! Packing a folder as a user would, with the options that messages name.

use std::fs;

use super::in_project;
use crate::common::{Sandbox, contents};

/// Somebody with one folder of inputs, `in`.
pub struct User(pub Sandbox);

pub fn given(name: &str, bytes: impl AsRef<[u8]>) -> User {
    User(Sandbox::new()).and(name, bytes)
}

/// Has a shell command make the inputs.
pub fn made(script: &str) -> User {
    let sandbox = Sandbox::new();
    sandbox.shell(&format!("mkdir in; {script}")).exits(0);
    User(sandbox)
}

impl User {
    pub fn and(self, name: &str, bytes: impl AsRef<[u8]>) -> Self {
        self.0.write(format!("in/{name}"), bytes);
        self
    }

    /// `pack` with these options does not succeed, and says all of `advice`.
    #[track_caller]
    pub fn hears(self, options: &str, advice: &[&str]) -> Self {
        let ran = self.0.shell(&format!("blobpack pack in --buckets 1 {options}"));
        assert!(matches!(ran.status, Some(2 | 3)), "status {:?}: {}", ran.status, ran.stderr);
        advice.iter().fold(ran, |ran, words| ran.says(words));
        self
    }

    /// `pack` with these options leaves nothing out, and then the store holds just these records.
    #[track_caller]
    pub fn gets(self, options: &str, records: &[(&str, &str)]) {
        self.0.shell(&format!("blobpack pack in --buckets 1 {options}")).exits(0);
        self.holds(records);
    }

    #[track_caller]
    pub fn holds(&self, records: &[(&str, &str)]) {
        let lines: String =
            records.iter().map(|(key, value)| format!("{key}\t{}\n", hex::encode(value))).collect();
        assert_eq!(contents(&self.0.run("dump --encode hex").exits(0).text()), contents(&lines));
    }
}

/// An input with bad records is on record, so new options need this too.
pub const AGAIN: &str = "--on-change replace";

pub fn fixture(path: &str) -> Vec<u8> {
    fs::read(in_project(&format!("testdata/{path}"))).unwrap()
}
