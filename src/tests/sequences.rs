//! Random sequences of all commands, crashes and damage, against the model.

use std::collections::BTreeSet;
use std::time::Duration;

use fastrand::Rng;

use super::commands::{Command, layout, packing, plan, replacing};
use super::inputs::{Folder, Line, key_of, line, lines};
use super::model::{Input, Model};
use super::observe::{self, Contents, assert_holds, assert_tidy, check_get};
use super::{Case, context, seeds};
use crate::context::Context;
use crate::error::Error;
use crate::format::codec::Compression;
use crate::ops::pack::LayoutOptions;
use crate::record::CHUNK;
use crate::route::Hash;
use crate::storage::faulty::{Backend, Faulty, PlannedFault};
use crate::store::Snapshot;
use crate::store::ledger::Status;

const STEPS: usize = 12;

struct World {
    rng: Rng,
    hash: Hash,
    keys: usize,
    folder: Folder,
    names: std::ops::RangeFrom<usize>,
    store: Faulty,
    model: Model,
    /// What the store held after the last command.
    before: Contents,
}

impl World {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// Mostly with far less memory than the command line allows, so that small inputs overflow it.
    fn context(&mut self) -> Context {
        Context {
            threads: self.rng.usize(1..=4),
            memory: self.pick(&[4 << 10, 64 << 10, 1 << 20, 16 << 20]),
            checkpoint_every: self.pick(&[Duration::ZERO, Duration::from_secs(30)]),
            hash: self.hash,
            ..context()
        }
    }

    fn layout(&mut self) -> LayoutOptions {
        let buckets = self.pick(&[1, 2, 3, 8, 1025]);
        let compression = self.pick(&[Compression::None, Compression::Lz4, Compression::Zstd(1)]);
        layout(buckets, self.rng.u32(1..=buckets.min(3)), compression)
    }

    fn any_store(&mut self) -> Faulty {
        Faulty::new(self.pick(&[Backend::Local, Backend::Local, Backend::Remote]))
    }

    fn any_key(&mut self) -> String {
        format!("k{}", self.rng.usize(..self.keys + 2))
    }

    fn any_input(&mut self) -> Option<Input> {
        self.rng.choice(&self.model.inputs).cloned()
    }

    fn lines(&mut self) -> Vec<Line> {
        let (count, hot) = (self.rng.usize(1..60), self.any_key());
        let mut lines = lines(&mut self.rng, count, self.keys);
        match self.rng.u8(..24) {
            // More than the smallest arena, or window, holds.
            0 => lines.extend((0..450).map(|_| line(&mut self.rng, &hot, 1700))),
            1 => {
                lines.extend((0..400).map(|key| line(&mut self.rng, &format!("k{}", key % self.keys), 1900)))
            }
            2 => lines.push(line(&mut self.rng, &hot, CHUNK * 5 / 2)),
            3 => lines.extend([CHUNK - 16, CHUNK].map(|size| line(&mut self.rng, &hot, size))),
            4..8 => lines.extend((0..400).map(|_| line(&mut self.rng, &hot, 0))),
            _ => {}
        }
        self.rng.shuffle(&mut lines);
        lines
    }

    fn new_name(&mut self) -> String {
        format!("input{}", self.names.next().unwrap())
    }

    fn add(&mut self, name: &str, lines: Vec<Line>) -> String {
        let path = self.folder.write(name, &lines);
        self.model.pack(name, lines);
        path
    }

    /// One sound input, and then some that may be corrupt.
    fn new_inputs(&mut self) -> Vec<String> {
        let one = |number| {
            let (name, mut lines) = (self.new_name(), self.lines());
            if number == 0 || self.rng.u8(..3) > 0 {
                return self.add(&name, lines);
            }
            if self.rng.u8(..3) == 0 {
                lines.extend((0..300).map(|key| line(&mut self.rng, &format!("k{}", key % self.keys), 3000)));
            }
            self.folder.write_corrupt(&name, &lines)
        };
        (0..3).map(one).collect()
    }

    /// New inputs, after an old one that is touched, grown, corrected or ruined.
    fn changed_inputs(&mut self) -> Vec<String> {
        let old = self.any_input().map(|Input { name, .. }| match (self.rng.u8(..4), self.lines()) {
            (0, _) => self.folder.write(&name, &self.model.file(&name)),
            (1, new) => {
                self.model.grow(&name, new);
                self.folder.write(&name, &self.model.file(&name))
            }
            (2, new) => self.add(&name, new),
            (_, new) => self.folder.write_corrupt(&name, &new),
        });
        old.into_iter().chain(self.new_inputs()).collect()
    }

    /// Runs a command, whose effect the model has had already. Now and then it crashes first.
    fn run(&mut self, command: Command) {
        let (context, after) = (self.context(), self.model.contents());
        if self.rng.u8(..3) == 0 {
            let most = self.pick(&[20, 60, 200]);
            self.store.plan(PlannedFault::Halt, self.rng.usize(..most));
            let succeeded = command.run(&self.store, &context).is_ok() && !self.store.has_struck();
            self.store = match self.rng.u8(..3) {
                0 => self.store.fork(),
                how => self.store.after_power_cut((how == 1).then(|| self.rng.fork())),
            };
            match observe::dump(&self.store, &context) {
                Err(Error::NoStore(_)) => assert!(self.before.is_empty() && !succeeded),
                Ok(found) if found == self.before && !succeeded => {
                    assert_holds(&self.store, &context, &found)
                }
                _ => assert_holds(&self.store, &context, &after),
            }
        }
        let context = self.context();
        command.run(&self.store, &context).unwrap();
        assert_tidy(&self.store);
        self.store = self.store.after_power_cut(None);
        self.before = after;
    }

    fn step(&mut self) -> &'static str {
        let (name, command) = match self.rng.u8(..14) {
            0..4 => ("pack", Command::Pack(replacing(&self.changed_inputs()))),
            4 => ("job", Command::Job(replacing(&self.changed_inputs()))),
            5 => ("job around a pack", self.job_around_a_pack()),
            6 => ("compact", Command::Compact(LayoutOptions::default())),
            7 => ("compact to a layout", Command::Compact(self.layout())),
            8 | 9 => ("rm", self.remove_keys()),
            10 if let Some(Input { name, .. }) = self.any_input() => {
                self.model.inputs.retain(|input| input.name != name);
                ("rm --input", Command::RemoveInput(self.folder.path(&name)))
            }
            10 | 11 => ("merge", self.merge()),
            12 if self.rng.bool() => {
                let backup = self.any_store();
                self.before.clear();
                ("back up", Command::Merge(vec![std::mem::replace(&mut self.store, backup)]))
            }
            _ => ("damage", self.damage_and_repair()),
        };
        let _case = Case(name.into());
        self.run(command);
        name
    }

    fn job_around_a_pack(&mut self) -> Command {
        let (context, unplanned) = (self.context(), self.model.clone());
        let options = replacing(&self.new_inputs());
        let planned = plan(&self.store, &context, &options).unwrap();
        let of_job = std::mem::replace(&mut self.model, unplanned).inputs.split_off(self.model.inputs.len());
        let pack = Command::Pack(replacing(&self.new_inputs()));
        self.run(pack);
        self.model.inputs.extend(of_job);
        Command::FinishJob(planned)
    }

    fn remove_keys(&mut self) -> Command {
        let (keys, forever) = (vec![self.any_key(), self.any_key()], self.rng.u8(..4) == 0);
        for input in &mut self.model.inputs {
            let is_removed = |line: &&Line| keys.iter().any(|key| key == key_of(line));
            input.erased.extend(input.lines.iter().filter(is_removed).cloned());
            input.kept.retain(|line| !input.erased.contains(line));
        }
        self.model.banned.extend(keys.iter().filter(|_| forever).cloned());
        Command::RemoveKeys { keys, forever }
    }

    fn merge(&mut self) -> Command {
        let source = |_| {
            let (source, options) = (self.any_store(), packing(&self.new_inputs(), self.layout()));
            Command::Pack(options).run(&source, &self.context()).unwrap();
            source
        };
        Command::Merge((0..2).map(source).collect())
    }

    /// Damages a file and repairs the store, and returns the pack that is to make it whole.
    fn damage_and_repair(&mut self) -> Command {
        let (context, snapshot) = (self.context(), Snapshot::open(self.store.files()).unwrap());
        let buckets = snapshot.buckets(1, |_| true).unwrap();
        if let Some(&(bucket, segments)) = self.rng.choice(&buckets) {
            let segment = self.rng.choice(segments).unwrap();
            let names =
                [snapshot.data(bucket, segment).name, snapshot.index(bucket, segment).entries.file.name];
            let name = &names[usize::from(self.rng.u8(..3) == 0)];
            self.store.tamper(name, |bytes| match (self.rng.usize(..bytes.len()), self.rng.u8(..3)) {
                (at, 0) => bytes.truncate(at),
                (at, _) => bytes[at] ^= 1 << self.rng.u8(..8),
            });
            assert!(
                observe::problems(&self.store, &context).unwrap().iter().any(|found| found.file == *name)
            );
        }
        drop(snapshot);
        Command::Repair.run(&self.store, &context).unwrap();

        self.before = observe::dump(&self.store, &context).unwrap();
        let left: BTreeSet<Line> = self.before.values().flatten().cloned().collect();
        let mut damaged = self.model.inputs.clone();
        damaged.retain(|input| !input.kept.iter().all(|line| left.contains(line)));
        self.model.inputs.iter_mut().for_each(|input| input.kept.retain(|line| left.contains(line)));
        assert_holds(&self.store, &context, &self.model.contents());

        let mut names = BTreeSet::new();
        damaged.retain(|input| names.insert(input.name.clone()));
        damaged.iter().for_each(|input| self.model.mend(input));
        let paths = Vec::from_iter(
            damaged.iter().map(|input| self.folder.write(&input.name, &self.model.file(&input.name))),
        );
        let on_record = observe::paths_with(Status::Damaged, &self.store);
        assert_eq!(BTreeSet::from_iter(&on_record), BTreeSet::from_iter(&paths));
        Command::Pack(packing(&[paths, self.new_inputs()].concat(), LayoutOptions::default()))
    }

    fn check(&mut self) {
        let (context, expected) = (self.context(), self.model.contents());
        assert_holds(&self.store, &context, &expected);
        let mut keys = Vec::from_iter(expected.keys().cloned().chain((0..8).map(|_| self.any_key())));
        self.rng.shuffle(&mut keys);
        check_get(&self.store, &context, &keys, &expected).unwrap();
    }
}

fn run_seeds(hash: Hash) {
    for seed in seeds(10) {
        let (mut case, mut rng) =
            (Case(format!("BLOBPACK_TEST_SEED={seed}")), Rng::with_seed(seed * 2 + hash as u64));
        let mut world = World {
            keys: [3, 30, 100][rng.usize(..3)],
            store: Faulty::new(if seed % 3 == 2 { Backend::Remote } else { Backend::Local }),
            rng,
            hash,
            folder: Folder::new(),
            names: 0..,
            model: Model::default(),
            before: Contents::new(),
        };
        let first = packing(&world.new_inputs(), world.layout());
        world.run(Command::Pack(first));
        for _ in 0..STEPS {
            case.0 += &format!(", {}", world.step());
            world.check();
        }
    }
}

#[test]
fn random_commands_agree_with_the_model() {
    run_seeds(Hash::Xxh3);
}

#[test]
fn random_commands_agree_with_the_model_when_hashes_collide() {
    run_seeds(Hash::FourBits);
}
