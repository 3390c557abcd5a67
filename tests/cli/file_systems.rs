//! File systems that lack a call, or that report a failed write late. strace makes the calls fail.

use crate::common::{Ran, STORE, Sandbox};

/// A store with one record, and an input with another. `None` if strace does not work here.
fn sandbox() -> Option<Sandbox> {
    let sandbox = Sandbox::with_store("old\tv\n");
    if sandbox.shell("strace -o /dev/null true").status != Some(0) {
        eprintln!("skipped: strace does not work here");
        return None;
    }
    sandbox.write("new.tsv", "new\tv\n");
    Some(sandbox)
}

fn run_with(sandbox: &Sandbox, faults: &str, command: &str) -> Ran {
    sandbox.shell(&format!("strace -f -o trace {faults} blobpack {command}"))
}

#[test]
fn a_write_that_fails_only_at_close_commits_nothing() {
    let Some(sandbox) = sandbox() else { return };
    let faults = format!("-e inject=close:error=EDQUOT $(printf -- '-P %s ' \"$PWD\"/{STORE}/*/*.data)");
    sandbox.write("new.tsv", "old\tmore\n");
    run_with(&sandbox, &faults, "pack new.tsv").exits(2).says("free some space");
    sandbox.holds("old\tv\n");
}

#[test]
fn a_commit_needs_hard_links_or_an_exclusive_rename() {
    let Some(sandbox) = sandbox() else { return };
    let (no_rename, no_links) = ("-e inject=renameat2:error=EINVAL", "-e inject=linkat:error=EPERM");
    run_with(&sandbox, &format!("{no_rename} {no_links}"), "pack new.tsv").exits(2).says("no hard links");
    sandbox.holds("old\tv\n");
    run_with(&sandbox, no_links, "pack new.tsv").exits(0);
    sandbox.write("third.tsv", "third\tv\n");
    run_with(&sandbox, no_rename, "pack third.tsv").exits(0);
    sandbox.holds("old\tv\nnew\tv\nthird\tv\n");
}

#[test]
fn without_locks_a_store_is_read_but_not_written() {
    let Some(sandbox) = sandbox() else { return };
    let faults = "-e inject=flock:error=ENOLCK";
    run_with(&sandbox, faults, "pack new.tsv").exits(2).says("no file locks");
    run_with(&sandbox, faults, "dump").exits(0).prints("old\tv\n");
}

#[test]
fn folders_that_cannot_be_synced_do_not_stop_a_commit() {
    let Some(sandbox) = sandbox() else { return };
    let faults = format!("-e inject=fsync:error=EINVAL -P \"$PWD\"/{STORE} -P \"$PWD\"/{STORE}/commits");
    run_with(&sandbox, &faults, "pack new.tsv").exits(0);
    sandbox.shell("grep -q INJECTED trace").exits(0);
    sandbox.holds("old\tv\nnew\tv\n");
}

#[test]
fn after_an_unsure_commit_inputs_tells_whether_to_run_the_command_again() {
    let (commits, next) = (format!("\"$PWD\"/{STORE}/commits"), "000002.json");
    // The commit is made but its folder cannot be synced, or it is not made. Then it cannot be read back.
    let made = format!("-P {commits} -P {commits}/{next} -e inject=fsync,read:error=EIO");
    let not_made =
        format!("-P {commits}/{next} -e inject=renameat2:error=EIO -e inject=openat:error=EIO:when=2+");
    for (faults, is_made) in [(made, true), (not_made, false)] {
        let Some(sandbox) = sandbox() else { return };
        // A pipe has no name to be known by, so a second pack of it would double its records.
        let pack = "pack < <(cat new.tsv)";
        run_with(&sandbox, &faults, pack).exits(2).says("cannot tell whether").says("`blobpack inputs`");
        let is_there =
            sandbox.run("inputs --json").exits(0).json_lines().iter().any(|row| row["path"] == "-");
        assert_eq!(is_there, is_made);
        if !is_there {
            sandbox.shell(&format!("blobpack {pack}")).exits(0);
        }
        sandbox.holds("old\tv\nnew\tv\n");
    }
}
