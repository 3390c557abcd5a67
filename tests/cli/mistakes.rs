//! A newcomer's usual slips get a short answer that says what to do.

use crate::common::{Ran, Sandbox};

#[test]
fn a_wrong_key_is_not_reported_for_every_input() {
    let sandbox = Sandbox::new();
    (0..30).for_each(|number| sandbox.write(format!("in/{number}.jsonl"), "{\"user\":1}\n"));
    let ran = sandbox.run("pack in --key name").exits(2).says("further inputs in the wrong format");
    assert_eq!(ran.stderr.matches("warning: skipped").count(), 10);
}

#[test]
fn a_store_in_the_wrong_place_is_explained() {
    let sandbox = Sandbox::new();
    sandbox.write("in.tsv", "a\t1\n");
    sandbox.run("pack in.tsv").exits(0);
    sandbox.run("-s in.tsv get a").exits(2).says("in.tsv is a file, and a store is a folder");
    Ran::of(&mut sandbox.command(["-s", "", "get", "a"])).exits(2).says("name is empty");
    sandbox.run("stat blobpack.store").exits(1).says("put --store before");
    sandbox.run("merge elsewhere").exits(2).says("elsewhere to merge from");
}

#[test]
fn numbers_that_cannot_be_meant_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.run("stat --memory 512").exits(2).says("as in 512M");
    sandbox.run("get a --nth 0").exits(2).says("from 1");
}
