//! Random lives of a log folder that is packed again and again.
//!
//! The oracle knows which lines were written and which were erased, and nothing of the rules.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;

use super::commands::{Command, batch, layout, plan, remove};
use super::logs::{KEYS, Logs, id_of};
use super::{Case, context, observe, seeds};
use crate::context::{Context, Progress};
use crate::format::codec::Compression;
use crate::ops::ingest::OnChange;
use crate::ops::inputs::InputChoice;
use crate::ops::merge::merge;
use crate::ops::pack::PackOptions;
use crate::ops::remove::Removal;
use crate::parallel::lock;
use crate::storage::faulty::{Backend, Faulty, PlannedFault};
use crate::store::Snapshot;

const STEPS: usize = 40;

/// Hears what a command says, and may rotate the logs between their listing and their reading.
#[derive(Default)]
struct Listener {
    said: Mutex<String>,
    to_rotate: Mutex<Option<Arc<Mutex<Logs>>>>,
}

impl Progress for Listener {
    fn stage(&self, name: &'static str, _: Option<u64>) {
        if let Some(logs) = lock(&self.to_rotate).take_if(|_| name == "packing") {
            (0..3).for_each(|_| _ = lock(&logs).rotate());
        }
    }

    fn note(&self, text: &str) {
        *lock(&self.said) += &format!("note: {text}\n");
    }

    fn warn(&self, text: &str) {
        *lock(&self.said) += &format!("warning: {text}\n");
    }
}

/// Each line in a store by its number, with how often it is there.
type Held = BTreeMap<u64, Vec<String>>;

struct Life {
    rng: Rng,
    logs: Arc<Mutex<Logs>>,
    store: Faulty,
    backup: Faulty,
    /// Whether logs are only rotated, so that nothing may be left out.
    is_calm: bool,
    /// The lines that have been in the store and have not been erased or lost since.
    stored: BTreeSet<u64>,
    erased: BTreeSet<u64>,
    banned: BTreeSet<String>,
    /// Lines that `repair` has reported as lost, with their keys.
    lost: BTreeMap<u64, String>,
    /// Lines of files that were reported as left out, and of those that were said to be packed whole again.
    left_out: BTreeSet<u64>,
    repeated: BTreeSet<u64>,
    /// The logs' clock at the last pack that has read all of them.
    packed_at: u64,
    story: String,
}

fn held(store: &Faulty) -> Held {
    assert_eq!(observe::problems(store, &context()).unwrap(), []);
    let mut held = Held::new();
    for (key, records) in observe::dump(store, &context()).unwrap() {
        for line in records.iter().map(|json| format!("{key}\t{}", json.split('"').nth(7).unwrap())) {
            held.entry(id_of(&line)).or_default().push(line);
        }
    }
    held
}

impl Life {
    fn tell(&mut self, what: &str) {
        self.story += &format!("\n{what}");
    }

    fn options(&mut self) -> PackOptions {
        let mut options = PackOptions { layout: layout(2, 1, Compression::None), ..PackOptions::default() };
        options.find.inputs = vec![lock(&self.logs).path("").into()];
        options.rules.on_change = Some(OnChange::Append);
        options.read.from = Some(crate::input::Format::Tsv);
        options.read.max_record_size = (self.rng.u8(..6) == 0).then_some(1 << 30);
        options
    }

    /// Packs the folder, and returns all that was said.
    fn run_pack(&mut self, rotates: bool, as_job: bool) -> crate::Result<String> {
        let listener = Arc::new(Listener {
            said: Mutex::default(),
            to_rotate: Mutex::new(rotates.then(|| self.logs.clone())),
        });
        let (threads, checkpoint_every) =
            (self.rng.usize(1..=2), Duration::from_secs(self.rng.u64(..2) * 30));
        let context = Context { progress: listener.clone(), threads, checkpoint_every, ..context() };
        let options = self.options();
        let command = if as_job {
            Command::FinishJob(plan(&self.store, &context, &options)?)
        } else {
            Command::Pack(options)
        };
        command.run(&self.store, &context)?;
        Ok(lock(&listener.said).clone())
    }

    fn pack(&mut self) {
        let files = Vec::from_iter(
            lock(&self.logs)
                .files
                .iter()
                .map(|log| format!("{} {:?}", log.name, Vec::from_iter(log.text.lines().map(id_of)))),
        );
        self.tell(&format!("  {}", files.join("\n  ")));
        match self.rng.u8(..8) {
            0 => {
                let said = self.run_pack(true, false).unwrap();
                self.tell(&format!("pack while they rotate\n{said}"));
                return self.check(&said, false);
            }
            1 => {
                self.store.plan(PlannedFault::Halt, self.rng.usize(..40));
                let was_heard = self.run_pack(false, false).ok();
                self.store = self.store.after_power_cut(Some(self.rng.fork()));
                self.tell(&format!("killed pack {was_heard:?}"));
                return self.check(&was_heard.unwrap_or_default(), false);
            }
            _ => {}
        }
        let as_job = self.rng.u8(..5) == 0;
        let said = self.run_pack(false, as_job).unwrap();
        self.tell(&format!("pack, as a job: {as_job}\n{said}"));
        assert!(!self.is_calm || !said.contains("warning"), "rotation alone left something out");
        self.check(&said, true);
    }

    fn check(&mut self, said: &str, is_complete: bool) {
        let (held, mut logs) = (held(&self.store), lock(&self.logs));
        let is_named = |kind: &str, name: &str| {
            let path = format!("{}", logs.path(name).display());
            said.lines()
                .any(|line| line.starts_with(kind) && line.split([' ', ':', ',']).any(|word| word == path))
        };
        let mut refused = Vec::new();
        for (at, log) in logs.files.iter().enumerate() {
            if is_named("note", &log.name) {
                self.repeated.extend(log.text.lines().map(id_of));
            }
            if is_named("warning", &log.name) && is_complete {
                let missing = log
                    .text
                    .lines()
                    .map(id_of)
                    .filter(|id| !held.contains_key(id) && !self.erased.contains(id));
                self.left_out.extend(missing);
                refused.extend(said.contains(&format!("{}: changed", log.name)).then_some(at));
            }
        }
        for (id, lines) in &held {
            assert!(lines.len() == 1 || self.repeated.contains(id), "line {id} is stored twice");
            assert!(!self.erased.contains(id) || self.repeated.contains(id), "line {id} is back");
            assert!(!self.banned.contains(&lines[0][..2]), "line {id} is banned");
        }
        self.stored.iter().for_each(|id| assert!(held.contains_key(id), "line {id} is gone"));
        self.stored.extend(held.keys());
        self.lost.retain(|id, _| !held.contains_key(id));

        let shows_damage =
            Snapshot::open(self.store.files()).unwrap().commit.health.unwrap().damaged_inputs > 0;
        for line in logs.files.iter().filter(|_| is_complete).flat_map(|log| log.text.lines()) {
            let id = id_of(line);
            let is_excused = [&self.erased, &self.left_out].iter().any(|ids| ids.contains(&id))
                || self.banned.contains(&line[..2])
                || (shows_damage && self.lost.contains_key(&id));
            let is_there =
                held.get(&id).is_some_and(|found| found.iter().any(|found| found.starts_with(line)));
            assert!(
                is_there || is_excused || (held.contains_key(&id) && said.contains("warning")),
                "line {id} is left out in silence"
            );
        }
        if is_complete {
            self.packed_at = logs.clock;
        }
        // The user deals with those, or no later pack would end with status 0.
        refused.into_iter().rev().for_each(|at| logs.delete(at));
    }

    fn remove(&mut self) {
        let (before, key) = (held(&self.store), format!("k{}", self.rng.u32(..KEYS)));
        let (keys, forever) = (&batch(std::slice::from_ref(&key)), self.rng.u8(..4) == 0);
        let (name, time) = {
            let logs = lock(&self.logs);
            (logs.path(&self.rng.choice(&logs.files).unwrap().name), self.rng.u64(..=logs.clock) as i64)
        };
        let (one, all) = (
            InputChoice { input: vec![name.clone().into()], ..InputChoice::default() },
            InputChoice::default(),
        );
        let (target, what) = match self.rng.u8(..4) {
            0 => (Removal::Inputs { choice: &one, before: None }, format!("--input {}", name.display())),
            1 => (
                Removal::Inputs { choice: &all, before: Some(time * 1_000_000_000) },
                format!("--before {time}"),
            ),
            _ => (Removal::Keys { keys, forever }, format!("{key} {forever}")),
        };
        let is_by_key = matches!(target, Removal::Keys { .. });
        remove(&self.store, &context(), target).unwrap();
        let after = held(&self.store);
        let gone = BTreeSet::from_iter(before.keys().copied().filter(|id| !after.contains_key(id)));
        self.tell(&format!("rm {what}: {gone:?}"));
        if is_by_key {
            assert!(
                gone.iter()
                    .eq(before.iter().filter(|(_, lines)| lines[0].starts_with(&key)).map(|(id, _)| id))
            );
            self.erased.extend(self.lost.iter().filter(|(_, of)| **of == key).map(|(id, _)| id));
            self.banned.extend(forever.then_some(key));
        } else {
            // Nothing shows which of the lost lines were these inputs'.
            self.left_out.extend(self.lost.keys());
        }
        self.stored.retain(|id| !gone.contains(id));
        self.erased.extend(gone);
    }

    fn damage(&mut self) {
        let before = held(&self.store);
        let Some(name) = self
            .rng
            .choice(Vec::from_iter(self.store.names().into_iter().filter(|name| name.ends_with(".data"))))
        else {
            return;
        };
        self.store.tamper(&name, |bytes| {
            let at = self.rng.usize(40..bytes.len());
            bytes[at] ^= 1;
        });
        Command::Repair.run(&self.store, &context()).unwrap();
        let after = held(&self.store);
        self.lost.extend(
            before
                .into_iter()
                .filter(|(id, _)| !after.contains_key(id))
                .map(|(id, lines)| (id, lines[0][..2].into())),
        );
        self.stored.retain(|id| after.contains_key(id));
        self.tell(&format!("damage: {:?}", self.lost.keys()));
    }

    /// A mirror holds what the store does, and may take its place.
    fn back_up(&mut self) {
        let listener = Arc::new(Listener::default());
        let context = Context { progress: listener.clone(), ..context() };
        let merged = merge(&self.backup.files(), &context, &[self.store.files()], true).unwrap();
        self.tell(&format!("mirror\n{}", lock(&listener.said)));
        let (own, mirrored) = (held(&self.store), held(&self.backup));
        for (id, lines) in &mirrored {
            assert!(lines.len() == 1 || self.repeated.contains(id), "line {id} is mirrored twice");
            assert!(
                own.contains_key(id) || self.lost.contains_key(id) || merged.left_out > 0,
                "line {id} stays in the mirror"
            );
        }
        assert!(merged.left_out == 0 || !self.lost.is_empty(), "the mirror has left an input out");
        if merged.left_out == 0 {
            own.iter().for_each(|(id, lines)| {
                assert_eq!(mirrored.get(id).map(|found| &found[0]), Some(&lines[0]), "in the mirror")
            });
            if self.rng.u8(..4) == 0 {
                self.tell("restore");
                self.store = std::mem::replace(&mut self.backup, Faulty::new(Backend::Local));
            }
        }
    }

    fn step(&mut self) {
        match self.rng.u8(..if self.is_calm { 12 } else { 20 }) {
            0..8 => {
                let what = lock(&self.logs).rotate();
                self.tell(what);
            }
            8..12 => self.pack(),
            12..15 => {
                let what = lock(&self.logs).meddle(self.packed_at);
                self.tell(what);
            }
            15 | 16 => self.remove(),
            17 if self.rng.bool() => self.damage(),
            _ => self.back_up(),
        }
    }
}

impl Drop for Life {
    fn drop(&mut self) {
        drop(Case(std::mem::take(&mut self.story)));
    }
}

fn live(seed: u64, is_calm: bool) {
    let mut rng = Rng::with_seed(seed);
    let mut life = Life {
        logs: Arc::new(Mutex::new(Logs::new(rng.fork(), is_calm || seed.is_multiple_of(2)))),
        rng,
        store: Faulty::new(if seed % 5 == 4 { Backend::Remote } else { Backend::Local }),
        backup: Faulty::new(Backend::Local),
        is_calm,
        stored: BTreeSet::new(),
        erased: BTreeSet::new(),
        banned: BTreeSet::new(),
        lost: BTreeMap::new(),
        left_out: BTreeSet::new(),
        repeated: BTreeSet::new(),
        packed_at: 0,
        story: format!("BLOBPACK_TEST_SEED={seed}"),
    };
    let said = life.run_pack(false, false).unwrap();
    life.check(&said, true);
    (0..STEPS).for_each(|_| life.step());
    life.pack();
}

/// Names every seed that fails, and not just the first.
fn live_all(is_calm: bool) {
    let failed =
        Vec::from_iter(seeds(40).filter(|&seed| std::panic::catch_unwind(|| live(seed, is_calm)).is_err()));
    assert_eq!(failed, [0; 0], "these seeds failed");
}

#[test]
fn rotation_alone_leaves_nothing_out() {
    live_all(true);
}

#[test]
fn no_life_of_a_log_folder_ends_wrong_in_silence() {
    live_all(false);
}
