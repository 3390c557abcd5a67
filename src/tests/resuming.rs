//! A checkpoint that holds an input which could not be read at the time.

use std::fs;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;

use super::commands::{Command, layout, packing};
use super::context;
use super::inputs::{Folder, line};
use super::observe::{assert_holds, by_key};
use crate::context::{Context, Progress};
use crate::format::codec::Compression;
use crate::format::names::CHECKPOINT;
use crate::storage::faulty::{Backend, Faulty, PlannedFault};

/// Far longer than the inputs take, so that they make one task.
const CHECKPOINT_EVERY: Duration = Duration::from_millis(300);

/// Hides an input once it has been found, makes a checkpoint fall due, and kills the pack before its commit.
struct Mishaps {
    input: String,
    store: Faulty,
}

impl Progress for Mishaps {
    fn stage(&self, name: &'static str, _: Option<u64>) {
        let hidden = format!("{}.hidden", self.input);
        if name == "packing" {
            fs::rename(&self.input, hidden).unwrap();
            std::thread::sleep(CHECKPOINT_EVERY);
        } else if name == "committing" {
            fs::rename(hidden, &self.input).unwrap();
            self.store.plan(PlannedFault::Halt, 0);
        }
    }
}

#[test]
fn an_input_that_has_become_readable_keeps_its_place() {
    for kind in [Backend::Local, Backend::Remote] {
        let (store, folder, rng) = (Faulty::new(kind), Folder::new(), &mut Rng::with_seed(0));
        let lines = [(); 3].map(|()| line(rng, "key", 0));
        let paths = [0, 1, 2].map(|at| folder.write(&format!("input{at}"), &lines[at..=at]));
        let pack = Command::Pack(packing(&paths, layout(1, 1, Compression::None)));
        let progress = Arc::new(Mishaps { input: paths[1].clone(), store: store.clone() });
        pack.run(&store, &Context { progress, checkpoint_every: CHECKPOINT_EVERY, ..context() }).unwrap_err();

        let store = store.after_power_cut(None);
        assert!(store.names().contains(&CHECKPOINT.into()));
        pack.run(&store, &context()).unwrap();
        assert_holds(&store, &context(), &by_key(&lines));
    }
}
