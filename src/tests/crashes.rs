//! Every command, with each of its storage calls failing in turn, and with the power cut at each.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use fastrand::Rng;

use super::commands::{Command, layout, packing, plan, replacing};
use super::inputs::{Folder, lines};
use super::observe::{self, Contents, assert_tidy};
use super::{Case, context, seeds};
use crate::context::{Context, Progress};
use crate::error::{Error, Result};
use crate::format::codec::Compression;
use crate::ops::pack::{LayoutOptions, PackOptions};
use crate::route::Layout;
use crate::storage::faulty::Backend::{Local, Remote};
use crate::storage::faulty::{Backend, Faulty, PlannedFault};
use crate::store::Snapshot;
use crate::store::ledger::Status;

/// All that a user can tell of a store.
#[derive(Debug, PartialEq)]
struct View {
    /// `None` if damage is in the way.
    contents: Option<Contents>,
    ledger: Vec<(String, Status)>,
    layout: (Layout, Compression),
    open_jobs: usize,
    problems: usize,
}

/// The view and whether a commit has been made since `start`, or `None` where there is no store.
fn look(store: &Faulty, start: u32) -> Option<(View, bool)> {
    let commit = match Snapshot::open(store.files()) {
        Err(Error::NoStore(_)) => return None,
        opened => opened.unwrap().commit,
    };
    let view = View {
        contents: observe::dump(store, &context()).ok(),
        ledger: observe::ledger(store).unwrap(),
        layout: (commit.shape.layout, commit.compression),
        open_jobs: commit.open_jobs().count(),
        problems: observe::problems(store, &context()).unwrap().len(),
    };
    Some((view, commit.number > start))
}

#[derive(Default)]
struct Listener {
    warned_of_commit: AtomicBool,
    resumptions: AtomicUsize,
}

impl Progress for Listener {
    fn note(&self, text: &str) {
        self.resumptions.fetch_add(text.starts_with("resuming").into(), Relaxed);
    }

    fn warn(&self, text: &str) {
        self.warned_of_commit.fetch_or(text.contains("may not survive"), Relaxed);
    }
}

struct Trial {
    command: Command,
    context: Context,
    listener: Arc<Listener>,
    /// The number of the commit that it starts from.
    number: u32,
    old: Option<(View, bool)>,
    new: Option<(View, bool)>,
}

impl Trial {
    /// Runs `command` on a fork of `start` for each fault and each call, and returns how often a pack resumed.
    fn exhaust(start: &Faulty, context: Context, command: Command) -> usize {
        let (listener, finished) = (Arc::new(Listener::default()), start.fork());
        let context = Context { progress: listener.clone(), ..context };
        command.run(&finished, &context).unwrap();
        let number = Snapshot::open(start.files()).map_or(0, |snapshot| snapshot.commit.number);
        let trial = Self {
            command,
            context,
            listener,
            number,
            old: look(start, number),
            new: look(&finished, number),
        };
        assert!(trial.old != trial.new && trial.new.as_ref().is_some_and(|(view, _)| view.problems == 0));
        assert_eq!(look(&finished.after_power_cut(None), number), trial.new, "a success was not durable");

        for fault in [PlannedFault::Refuse, PlannedFault::Tear, PlannedFault::Deny, PlannedFault::Halt] {
            for passes in 0.. {
                let (_case, store) =
                    (Case(format!("{:?}, {fault:?} after {passes}", start.kind)), start.fork());
                store.plan(fault, passes);
                let result = trial.command.run(&store, &trial.context);
                if !store.has_struck() {
                    break;
                }
                trial.check_report(&store, result);
                match fault {
                    PlannedFault::Halt => trial.check_crash(&store, passes as u64),
                    _ => trial.check_rerun(&store),
                }
            }
        }
        trial.listener.resumptions.load(Relaxed)
    }

    /// What the command has reported is so, unless it said that it cannot tell.
    fn check_report(&self, store: &Faulty, result: Result<()>) {
        if !matches!(result, Err(Error::Unsure(_))) {
            let expected = if result.is_ok() { &self.new } else { &self.old };
            assert_eq!(look(&store.fork(), self.number), *expected, "after {result:?}");
        }
        let warned = self.listener.warned_of_commit.swap(false, Relaxed);
        if result.is_ok() && store.kind == Local && !warned {
            assert_eq!(
                look(&store.after_power_cut(None), self.number),
                self.new,
                "a success was not durable"
            );
        }
    }

    fn check_crash(&self, store: &Faulty, seed: u64) {
        let mut outcomes = vec![("killed", store.fork())];
        if store.kind == Local {
            outcomes.push(("all that was not synced lost", store.after_power_cut(None)));
            let lucky = |round| store.after_power_cut(Some(Rng::with_seed(round << 32 | seed)));
            outcomes.extend(seeds(1).map(|round| ("some of it lost", lucky(round))));
        }
        for (how, store) in outcomes {
            let (_case, found) = (Case(how.into()), look(&store, self.number));
            assert!(found == self.old || found == self.new, "neither old nor new: {found:#?}");
            self.check_rerun(&store);
        }
    }

    fn check_rerun(&self, store: &Faulty) {
        let _case = Case("run again".into());
        self.command.run(store, &self.context).unwrap();
        assert_tidy(store);
        let found = look(&store.after_power_cut(None), self.number);
        assert_eq!(found.as_ref().map(|(view, _)| view), self.new.as_ref().map(|(view, _)| view));
    }
}

struct Scene {
    folder: Folder,
    rng: Rng,
    store: Faulty,
}

impl Scene {
    fn empty(kind: Backend) -> Self {
        Self { folder: Folder::new(), rng: Rng::with_seed(1), store: Faulty::new(kind) }
    }

    /// A store of two commits, with the inputs `a` and `b`, and the dead records of an earlier `b`.
    fn packed(kind: Backend) -> Self {
        let mut scene = Self::empty(kind);
        Command::Pack(scene.first_pack(&["a", "b"])).run(&scene.store, &context()).unwrap();
        Command::Pack(replacing(&scene.write(&["b"]))).run(&scene.store, &context()).unwrap();
        scene
    }

    fn write(&mut self, names: &[&str]) -> Vec<String> {
        names.iter().map(|name| self.folder.write(name, &lines(&mut self.rng, 4, 5))).collect()
    }

    fn first_pack(&mut self, names: &[&str]) -> PackOptions {
        packing(&self.write(names), layout(2, 2, Compression::Lz4))
    }

    /// Replaces one input, skips one and adds one.
    fn next_pack(&mut self) -> PackOptions {
        let mut paths = self.write(&["a", "d"]);
        paths.insert(1, self.folder.write_corrupt("c", &lines(&mut self.rng, 4, 5)));
        replacing(&paths)
    }
}

fn exhaust(start: fn(Backend) -> Scene, command: impl Fn(&mut Scene) -> Command) {
    for mut scene in [Local, Remote].map(start) {
        let command = command(&mut scene);
        Trial::exhaust(&scene.store, context(), command);
    }
}

#[test]
fn pack_into_a_new_store() {
    exhaust(Scene::empty, |scene| Command::Pack(scene.first_pack(&["a", "b"])));
}

#[test]
fn pack_into_an_old_store() {
    exhaust(Scene::packed, |scene| Command::Pack(scene.next_pack()));
}

#[test]
fn pack_with_checkpoints() {
    let context = Context { checkpoint_every: Duration::ZERO, ..context() };
    for kind in [Local, Remote] {
        let (mut new, mut old) = (Scene::empty(kind), Scene::packed(kind));
        for (options, scene) in [(new.first_pack(&["a", "b"]), new), (old.next_pack(), old)] {
            assert!(
                Trial::exhaust(&scene.store, context.clone(), Command::Pack(options)) > 0,
                "it never resumed"
            );
        }
    }
}

#[test]
fn compact() {
    exhaust(Scene::packed, |_| Command::Compact(LayoutOptions::default()));
}

#[test]
fn compact_to_another_layout() {
    exhaust(Scene::packed, |_| Command::Compact(layout(3, 1, Compression::None)));
}

#[test]
fn remove_keys() {
    exhaust(Scene::packed, |_| Command::RemoveKeys { keys: vec!["k1".into(), "k2".into()], forever: true });
}

#[test]
fn remove_an_input() {
    exhaust(Scene::packed, |scene| Command::RemoveInput(scene.folder.path("a")));
}

#[test]
fn merge() {
    for start in [Scene::empty, Scene::packed] {
        exhaust(start, |scene| {
            let source = Faulty::new(Local);
            Command::Pack(scene.first_pack(&["x", "y"])).run(&source, &context()).unwrap();
            Command::Merge(vec![source])
        });
    }
}

#[test]
fn repair() {
    exhaust(Scene::packed, |Scene { store, .. }| {
        let names = store.names();
        let last = |ending| names.iter().rfind(|name| name.ends_with(ending)).unwrap();
        store.tamper(names.iter().find(|name| name.ends_with(".data")).unwrap(), |bytes| bytes[60] ^= 1);
        store.lose(last(".idx"));
        store.lose(last(".spare"));
        Command::Repair
    });
}

#[test]
fn job_plan() {
    exhaust(Scene::empty, |scene| Command::Plan(scene.first_pack(&["a", "b"])));
    exhaust(Scene::packed, |scene| Command::Plan(scene.next_pack()));
}

#[test]
fn job_tasks_and_commit() {
    exhaust(Scene::packed, |scene| {
        let options = scene.next_pack();
        Command::FinishJob(plan(&scene.store, &context(), &options).unwrap())
    });
}
