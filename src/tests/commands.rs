//! The commands that change a store, as values that can be run again.

use crate::context::Context;
use crate::error::Result;
use crate::format::codec::Compression;
use crate::format::names::Txn;
use crate::input::Format;
use crate::ops::ingest::OnChange;
use crate::ops::inputs::InputChoice;
use crate::ops::pack::{LayoutOptions, PackOptions};
use crate::ops::remove::Removal;
use crate::ops::{compact, job, merge, pack, remove, repair};
use crate::storage::faulty::Faulty;
use crate::store::Keys;

pub enum Command {
    Pack(PackOptions),
    /// All steps of a job, from plan to commit.
    Job(PackOptions),
    Plan(PackOptions),
    /// The maps, the reduces and the commit.
    FinishJob(Planned),
    Compact(LayoutOptions),
    RemoveKeys {
        keys: Vec<String>,
        forever: bool,
    },
    RemoveInput(String),
    Merge(Vec<Faulty>),
    Repair,
}

impl Command {
    pub fn run(&self, store: &Faulty, context: &Context) -> Result<()> {
        let files = &store.files();
        match self {
            Self::Pack(options) => pack::pack(files, context, options).map(drop),
            Self::Job(options) => Self::FinishJob(plan(store, context, options)?).run(store, context),
            Self::Plan(options) => plan(store, context, options).map(drop),
            &Self::FinishJob(Planned { job, maps, reduces }) => {
                // Backwards, since the order of the records must not depend on that of the tasks.
                (0..maps).rev().try_for_each(|map| job::map(files, context, job, map, None).map(drop))?;
                (0..reduces)
                    .try_for_each(|reducer| job::reduce(files, context, job, reducer, None).map(drop))?;
                job::commit(files, context, job).map(drop)
            }
            Self::Compact(layout) => compact::compact(files, context, layout)?.failure.map_or(Ok(()), Err),
            Self::RemoveKeys { keys, forever } => {
                remove(store, context, Removal::Keys { keys: &batch(keys), forever: *forever })
            }
            Self::RemoveInput(path) => {
                let choice = &InputChoice { input: vec![path.into()], ..InputChoice::default() };
                remove(store, context, Removal::Inputs { choice, before: None })
            }
            Self::Merge(sources) => {
                merge::merge(files, context, &Vec::from_iter(sources.iter().map(Faulty::files)), false)
                    .map(drop)
            }
            Self::Repair => repair::repair(files, context).map(drop),
        }
    }
}

pub fn remove(store: &Faulty, context: &Context, target: Removal<'_>) -> Result<()> {
    let failure = remove::remove(&store.files(), context, target)?.failure;
    // The removal is made even if a planned fault has stopped the reclaiming.
    failure.filter(|_| !store.has_struck()).map_or(Ok(()), Err)
}

#[derive(Clone, Copy)]
pub struct Planned {
    job: Txn,
    maps: u32,
    reduces: u32,
}

pub fn plan(store: &Faulty, context: &Context, options: &PackOptions) -> Result<Planned> {
    let planned = job::plan(&store.files(), context, options, Some(2))?;
    Ok(Planned { job: planned.job, maps: planned.maps as u32, reduces: planned.reduces as u32 })
}

pub fn batch(keys: &[String]) -> Keys {
    let mut batch = Keys::default();
    keys.iter().for_each(|key| batch.push(key.as_bytes()));
    batch
}

pub fn layout(buckets: u32, reducers: u32, compress: Compression) -> LayoutOptions {
    LayoutOptions {
        buckets: Some(buckets),
        reducers: Some(reducers),
        compress: Some(compress),
        block_size: None,
    }
}

pub fn packing(paths: &[String], layout: LayoutOptions) -> PackOptions {
    let mut options = PackOptions { layout, ..PackOptions::default() };
    options.find.inputs = paths.iter().map(Into::into).collect();
    options.read.from = Some(Format::Dump);
    options
}

/// With `--on-change replace`.
pub fn replacing(paths: &[String]) -> PackOptions {
    let mut options = packing(paths, LayoutOptions::default());
    options.rules.on_change = Some(OnChange::Replace);
    options
}
