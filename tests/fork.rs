//! The library across `fork`. It is one test in a program of its own, since a child would hold on to
//! the files and locks of any other test that ran beside it.

#![cfg(target_os = "linux")]

use std::panic::{AssertUnwindSafe, catch_unwind};

use blobpack::{Error, Head, Keys, Options, Pick, Refusal, Store, Writer};
use rustix::process::{Pid, WaitOptions, waitpid};

/// Runs `work` in a forked child, and waits for it to succeed.
#[track_caller]
fn in_child(work: impl FnOnce()) {
    // SAFETY: the child runs only the library, whose safety there is under test, and leaves by `_exit`.
    let Some(child) = Pid::from_raw(unsafe { libc::fork() }) else {
        // SAFETY: these take no pointers. The alarm ends a child that hangs.
        unsafe {
            libc::alarm(120);
            libc::_exit(catch_unwind(AssertUnwindSafe(work)).is_err().into())
        }
    };
    assert_eq!(waitpid(Some(child), WaitOptions::empty()).unwrap().unwrap().1.exit_status(), Some(0));
}

#[test]
fn children_read_what_their_parent_has_opened_and_write_under_ids_of_their_own() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let keys: Keys = (0..10_000).map(|number| format!("k{number}")).collect();
    let fill = |writer: &mut Writer<'_>| keys.iter().try_for_each(|key| writer.add(Head::text(key), key));
    blobpack::write(path("shared"), fill).unwrap();

    let store = Options::new().threads(2).open(path("shared")).unwrap();
    let read = || {
        let mut right = 0;
        let check = |number, record: &blobpack::Record<'_>| {
            right += usize::from(record.bytes == keys.get(number));
            Ok(())
        };
        store.get_many(&keys, &Pick::ALL, check).unwrap();
        assert_eq!(right, keys.len());
        assert!(keys.iter().take(500).all(|key| store.contains(key).unwrap()));
    };
    read();
    in_child(|| {
        read();
        in_child(read);
    });

    let ids = ["one", "other"].map(|name| {
        in_child(|| blobpack::write(path(name), fill).unwrap());
        Store::open(path(name)).unwrap().generation().store_id
    });
    assert_ne!(ids[0], ids[1]);

    let mut writer = Some(Writer::open(path("shared")).unwrap());
    writer.as_mut().unwrap().add(Head::text(b"late"), b"v").unwrap();
    in_child(|| assert!(matches!(writer.take().unwrap().commit(), Err(Error::Refused(Refusal::Forked)))));
    writer.unwrap().commit().unwrap();
    assert_eq!(Store::open(path("shared")).unwrap().count(b"late", &Pick::ALL).unwrap(), 1);
}
