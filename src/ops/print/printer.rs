//! Writing keys' values in one output format.

use std::sync::Mutex;

use super::in_order::{Out, Spool};
use super::naming::{NameClashes, first_number};
use crate::context::Context;
use crate::error::{Error, Result};
use crate::output::{Outline, Output};
use crate::parallel::{self, lock};
use crate::record::{Head, Record};
use crate::store::{KeyValues, Pick, Prefetch, Snapshot, Which, Window};

/// What the user should be told about an output.
#[derive(Default)]
pub struct Warnings {
    /// How many blobs were written with nothing to mark their ends.
    pub bare_blobs: u64,
    /// How many keys had their labelled values numbered, and the first such key in byte order.
    pub split_samples: u64,
    pub split_sample: Option<Vec<u8>>,
}

/// Formats values. Each piece of the work opens its own `Output`, so threads share none.
pub struct Printer<'a> {
    open: &'a (dyn Fn() -> Result<Box<dyn Output>> + Sync),
    pub(super) needs_outline: bool,
    pub(super) names_values: bool,
    pub(super) needs_bytes: bool,
    /// The text that stands in for the value of a key that has none.
    default: Option<&'a [u8]>,
    /// Guards only the counts, which each thread adds to.
    warnings: Mutex<Warnings>,
}

impl<'a> Printer<'a> {
    pub fn new(open: &'a (dyn Fn() -> Result<Box<dyn Output>> + Sync)) -> Result<Self> {
        let output = open()?;
        Ok(Self {
            open,
            needs_outline: output.needs_outline(),
            names_values: output.names_values(),
            needs_bytes: output.needs_bytes(),
            default: None,
            warnings: Mutex::default(),
        })
    }

    pub fn with_default(self, default: Option<&'a [u8]>) -> Self {
        Self { default, ..self }
    }

    pub(super) fn prefetch(&self, pick: &Pick) -> Prefetch {
        if self.needs_bytes { Prefetch::of(pick) } else { Prefetch::OutsideSpans }
    }

    pub(super) fn clashes(
        &self,
        snapshot: &Snapshot,
        context: &Context,
        window: &Window<'_>,
        pick: &Pick,
    ) -> Result<NameClashes> {
        let keys = window.keys.clone().map(|number| window.key(number));
        if self.names_values {
            NameClashes::find(snapshot, context, keys, pick)
        } else {
            Ok(NameClashes::default())
        }
    }

    pub(super) fn with_output<T>(&self, work: impl FnOnce(&mut dyn Output) -> Result<T>) -> Result<T> {
        let mut output = (self.open)()?;
        let result = work(&mut *output);
        lock(&self.warnings).bare_blobs += output.bare_blobs();
        result
    }

    /// Writes a key's picked values, and says how many they were.
    #[inline]
    pub(super) fn print(
        &self,
        values: &mut KeyValues<'_>,
        pick: &Pick,
        clashes: &NameClashes,
        output: &mut dyn Output,
        spool: &mut Spool<'_, '_>,
    ) -> Result<u64> {
        let (key, mut outline) = (values.key(), Outline::default());
        if self.needs_outline {
            outline.values = values.count(pick)?.max(self.default.is_some().into());
            if self.names_values {
                (outline.first_number, outline.folders) =
                    (first_number(values, pick)?, clashes.folders_of(key));
            }
            output.begin_key(key, outline, &mut spool.bytes)?;
            if !self.needs_bytes {
                return Ok(outline.values);
            }
        }
        let mut is_labelled = false;
        let count = values.read(pick, |record| {
            is_labelled |= !record.head.label.is_empty();
            output.record(record, &mut spool.bytes)?;
            spool.drain()
        })?;
        if is_labelled && outline.first_number.is_some() && pick.which == Which::All {
            let mut warnings = lock(&self.warnings);
            warnings.split_samples += 1;
            warnings.split_sample = warnings.split_sample.take().into_iter().chain([key.to_vec()]).min();
        }
        match self.default.filter(|_| count == 0) {
            Some(bytes) => output
                .record(&Record { head: Head::text(key), input: 0, chunk: None, bytes }, &mut spool.bytes)
                .map(|()| 1),
            None => Ok(count),
        }
    }

    /// Ends the output.
    pub fn finish(self, out: Out<'_>) -> Result<Warnings> {
        let mut bytes = Vec::new();
        self.with_output(|output| output.finish(&mut bytes))?;
        out.write_all(&bytes).map_err(Error::Output)?;
        Ok(parallel::unlock(self.warnings))
    }
}
