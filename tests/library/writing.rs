//! Writers and packs.

use std::assert_matches;
use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use blobpack::{Error, Head, LayoutOptions, Options, PackOptions, Refusal, Store, Writer};

use crate::{add, values};

#[test]
fn a_writer_that_is_dropped_leaves_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("store");
    let fill_and_drop = || {
        let mut writer = Options::new().threads(1).memory(2 << 20).writer(&path).unwrap();
        writer.add_from(Head::blob(b"k"), 8 << 20, io::repeat(1)).unwrap();
        assert_matches!(Writer::open(&path), Err(Error::Busy(_)));
    };
    fill_and_drop();
    assert!(!path.exists());
    add(&path, &[("k", "kept")]);
    fill_and_drop();
    assert_eq!(values(&Store::open(&path).unwrap(), "k"), ["kept"]);
}

#[test]
fn a_writer_goes_on_after_a_record_that_it_refuses() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = Writer::open(folder.path()).unwrap();
    assert_matches!(writer.add(Head::text(b""), b"v"), Err(Error::Refused(Refusal::HeadSize { .. })));
    for size in [100, 2 << 20] {
        let too_short = io::repeat(0).take(size - 1);
        assert_matches!(writer.add_from(Head::blob(b"k"), size, too_short), Err(Error::Io { .. }));
    }
    writer.add(Head::text(b"k"), b"whole").unwrap();
    writer.commit().unwrap();
    let store = Store::open(folder.path()).unwrap();
    assert_eq!((values(&store, "k"), store.record_count()), (vec!["whole".into()], 1));
}

#[test]
fn an_error_that_the_caller_swallows_fails_the_commit() {
    let folder = tempfile::tempdir().unwrap();
    let layout = LayoutOptions { buckets: Some(1), ..LayoutOptions::default() };
    let mut writer = Options::new().threads(1).memory(2 << 20).layout(layout).writer(folder.path()).unwrap();
    // No data file can be made under this.
    std::fs::write(folder.path().join("reducer-000"), "").unwrap();
    let failures = (0..200).filter(|_| writer.add(Head::blob(b"k"), &[0; 100_000]).is_err()).count();
    assert!(failures > 0 && writer.commit().is_err());
    assert!(Store::open(folder.path()).is_err());
}

#[test]
fn a_layout_that_does_not_fit_is_refused_at_once() {
    let folder = tempfile::tempdir().unwrap();
    add(folder.path(), &[("k", "v")]);
    let layout = LayoutOptions { buckets: Some(7), ..LayoutOptions::default() };
    assert!(Options::new().layout(layout).writer(folder.path()).is_err());
}

#[test]
fn pack_reports_what_it_took_and_can_be_cancelled() {
    let folder = tempfile::tempdir().unwrap();
    let (inputs, path) = (folder.path().join("in"), folder.path().join("store"));
    std::fs::create_dir(&inputs).unwrap();
    std::fs::write(inputs.join("good.tsv"), "a\t1\nb\t2\na\t3\n").unwrap();
    std::fs::write(inputs.join("cut.tsv.gz"), b"\x1f\x8b\x08\0\0\0").unwrap();
    let mut what = PackOptions::default();
    what.find.inputs.push(inputs.into());

    assert!(matches!(Options::new().cancel_when(|| true).pack(&path, &what), Err(Error::Cancelled)));
    assert_matches!(Store::open(&path), Err(Error::NoStore(_)));
    let report = blobpack::pack(&path, &what).unwrap();
    assert_eq!((report.totals.records, report.inputs.packed, report.inputs.skipped), (3, 1, 1));
    assert!(report.is_incomplete);
    assert_eq!(blobpack::pack(&path, &what).unwrap().totals.records, 0);
    assert_eq!(values(&Store::open(&path).unwrap(), "a"), ["1", "3"]);
}

#[test]
fn a_cancelled_writer_commits_nothing() {
    let (folder, stop) = (tempfile::tempdir().unwrap(), Arc::new(AtomicBool::new(false)));
    let flag = stop.clone();
    let mut writer = Options::new().cancel_when(move || flag.load(Relaxed)).writer(folder.path()).unwrap();
    writer.add(Head::text(b"k"), b"v").unwrap();
    stop.store(true, Relaxed);
    assert_matches!(writer.commit(), Err(Error::Cancelled));
    assert_matches!(Store::open(folder.path()), Err(Error::NoStore(_)));
}
