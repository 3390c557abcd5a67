//! `compact` and `rm` commit in steps, and must say so when they stop between two.

use std::assert_matches;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::commands::{batch, layout};
use super::{Case, context, observe};
use crate::context::{Context, Progress};
use crate::error::Error;
use crate::format::codec::Compression;
use crate::ops::add::add;
use crate::ops::compact::compact;
use crate::ops::remove::{Removal, remove};
use crate::record::Head;
use crate::storage::faulty::{Backend, Faulty, PlannedFault};
use crate::store::{Purpose, Snapshot, Transaction};

/// The keys `k0` and up, in 8 buckets.
fn store_of(keys: usize, value_size: usize) -> Faulty {
    let (store, value) = (Faulty::new(Backend::Local), vec![7; value_size]);
    let context = Context { memory: 64 << 20, ..context() };
    let transaction = Transaction::begin(&store.files(), &context, Purpose::Add).unwrap();
    add(transaction, &layout(8, 1, Compression::None), |sink| {
        (0..keys).try_for_each(|key| sink.record(Head::blob(format!("k{key}").as_bytes()), &value))
    })
    .unwrap();
    store
}

struct FullAtSecondStep(Faulty, AtomicUsize);

impl Progress for FullAtSecondStep {
    fn stage(&self, name: &'static str, _: Option<u64>) {
        if name == "rewriting" && self.1.fetch_add(1, Relaxed) == 1 {
            self.0.fill_up_and_halt();
        }
    }
}

#[test]
fn compact_reports_its_first_step_when_the_second_cannot_be_rolled_back() {
    // 48 MiB make two steps, of several buckets each.
    let store = store_of(384, 128 << 10);
    let context = Context { progress: Arc::new(FullAtSecondStep(store.clone(), 0.into())), ..context() };
    let report = compact(&store.files(), &context, &layout(8, 1, Compression::None)).unwrap();
    assert!((1..=6).contains(&report.buckets), "{} buckets were rewritten", report.buckets);
    assert_matches!(report.failure, Some(Error::Io { action: "list", .. }));
    assert_eq!(Snapshot::open(store.fork().files()).unwrap().commit.number, 2);
    assert_eq!(observe::problems(&store.fork(), &context).unwrap(), []);
}

/// Without a failure the advice is `rm --finish`, which deletes old files but rewrites no bucket.
#[test]
fn rm_reports_a_failure_whenever_it_leaves_dead_records() {
    let (start, keys, mut stops) = (store_of(16, 10), batch(&["k1".into()]), 0);
    for passes in 0.. {
        let (_case, store) = (Case(format!("after {passes}")), start.fork());
        store.plan(PlannedFault::Refuse, passes);
        let removed = remove(&store.files(), &context(), Removal::Keys { keys: &keys, forever: false });
        if !store.has_struck() {
            break;
        }
        if !Snapshot::open(store.files()).unwrap().commit.dead.is_empty() {
            assert!(removed.unwrap().failure.is_some());
            stops += 1;
        }
    }
    assert!(stops > 0);
}
