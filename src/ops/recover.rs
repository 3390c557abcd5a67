//! Getting records out of data files that no commit or list vouches for: `repair --into`.

use std::collections::BTreeMap;

use super::rebuild::{
    DataFile, Rebuilder, UNVERIFIED, choose_runs, data_files, enter_unknown_inputs, stretches,
};
use crate::context::Context;
use crate::error::{Error, Refusal, Result};
use crate::format::commit::{Shape, Totals};
use crate::format::names::{self, Role, Txn};
use crate::format::seal::Seal;
use crate::parallel;
use crate::route::Layout;
use crate::store::ledger::{Ledger, Status};
use crate::store::{Census, Files, Purpose, Snapshot, Transaction, damage};

/// Makes a new store of all sound blocks of a damaged one, which stays as it is.
pub fn recover(source: &Files, into: &Files, context: &Context) -> Result<Totals> {
    if let Err(too_new @ Error::TooNew { .. }) = Snapshot::open(source.clone()) {
        return Err(too_new);
    }
    let mut found = data_files(source, |_| true)?;
    let shape = guess_shape(source, found.values().flatten(), context)?;
    found.retain(|&bucket, _| bucket < shape.layout.buckets);
    let mut transaction = Transaction::begin(into, context, Purpose::Add)?;
    if !transaction.is_new_store() {
        return Err(Refusal::StoreExists { store: into.location() }.into());
    }
    transaction.set_layout(shape.layout);
    let ledger_is_whole = read_any_ledger(source, shape, &mut transaction.ledger)?;
    let known = stretches(&transaction.ledger)?;

    context.progress.stage("recovering", None);
    let (ledger, rebuilder) = (&transaction.ledger, Rebuilder::new(&transaction, Census::default()));
    let rebuilt = parallel::map(context.threads, &Vec::from_iter(found), |(bucket, own)| {
        let (runs, _) = choose_runs(source, shape, own, None)?;
        rebuilder.rebuild(*bucket, runs, |record| {
            let live = known.get(&record.input).map_or(!ledger_is_whole, |(status, _)| status.is_live());
            live && !ledger.banned().holds(record.head.key)
        })
    })?;
    let census = rebuilder.finish(&mut transaction, rebuilt)?;

    transaction.ledger.update_all_after_loss(|entry| {
        for stretch in entry.stretches.iter_mut().filter(|stretch| stretch.status.is_live()) {
            (stretch.status, stretch.totals) = (Status::Salvaged, census.of(stretch.number));
        }
        if entry.status.is_live() {
            // With no time on record, the next pack reads it again, and a sound copy replaces this.
            entry.names.iter_mut().for_each(|name| name.stamp = None);
            entry.more_mut().detail = Some(UNVERIFIED.into());
        }
    })?;
    enter_unknown_inputs(&mut transaction, &census)?;
    transaction.rewrite_ledger();
    transaction.commit()?;
    Ok(census.total())
}

/// The store and the layout that most of the data files' bytes claim.
fn guess_shape<'a>(
    source: &Files,
    found: impl Iterator<Item = &'a DataFile>,
    context: &Context,
) -> Result<Shape> {
    let mut votes = BTreeMap::<(u64, u32), u64>::new();
    let mut sound = Vec::new();
    for file in found {
        let header = damage(file.open(source, Seal::scratch(file.txn)).read_header())?;
        if let Some(claims) = header.ok().as_ref().and_then(Seal::claims)
            && (claims.bucket, claims.txn) == (file.bucket, file.txn)
        {
            *votes.entry((claims.store_id, claims.buckets)).or_default() += file.bytes.end - file.bytes.start;
            sound.push((claims.buckets, file));
        }
    }
    let nothing = || Refusal::NothingToRecover { store: source.location() };
    let ((store_id, buckets), _) = votes.into_iter().max_by_key(|&(_, bytes)| bytes).ok_or_else(nothing)?;
    sound.retain(|&(count, _)| count == buckets);
    // The number of reducers is written nowhere but in the files' folders.
    let usual = Layout::choose(context.hash, Some(buckets), None, buckets)?;
    let shapes = [usual.reducers]
        .into_iter()
        .chain(1..=buckets.min(4096))
        .map(|reducers| Shape { store_id, layout: Layout { reducers, ..usual } });
    let mut fitting = shapes.filter(|shape| {
        let folder = |file: &DataFile| names::reducer(shape.layout.reducer(file.bucket)) + "/";
        sound.iter().all(|(_, file)| file.name.starts_with(&folder(file)))
    });
    fitting.next().ok_or_else(|| Refusal::MisplacedData { store: source.location() }.into())
}

/// Takes in the ledger files that can be read, and says whether there were some and all could.
fn read_any_ledger(source: &Files, shape: Shape, ledger: &mut Ledger) -> Result<bool> {
    let mut copies = BTreeMap::<Txn, Vec<String>>::new();
    for file in source.list("ledger")? {
        if let Some(Role::Ledger(txn)) = Role::of(&file.name) {
            copies.entry(txn).or_default().push(file.name);
        }
    }
    let mut sound = Vec::new();
    for names in copies.values() {
        for name in names {
            let file = (name.clone(), source.read_if_present(name)?.unwrap_or_default());
            // Tried on a scratch ledger first, because the checksum comes last.
            if !file.1.is_empty()
                && Ledger::default().apply([Ok(file.clone())].into_iter(), shape.store_id).is_ok()
            {
                sound.push(Ok(file));
                break;
            }
        }
    }
    let is_whole = !sound.is_empty() && sound.len() == copies.len();
    ledger.apply(sound.into_iter(), shape.store_id).map(|()| is_whole)
}
