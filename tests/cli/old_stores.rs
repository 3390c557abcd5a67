//! A store that an earlier version wrote stays readable and writable.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::common::{Ran, STORE, Sandbox};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/format-1");

fn copy_of_fixture() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .shell(&format!("cp -R '{FIXTURE}/store' {STORE}; gzip -dc '{FIXTURE}/expected.jsonl.gz' > expected"))
        .exits(0);
    sandbox
}

fn by_key(ran: Ran) -> BTreeMap<String, Vec<Value>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for record in ran.exits(0).json_lines() {
        groups.entry(format!("{} {}", record["key"], record["key_base64"])).or_default().push(record);
    }
    groups
}

#[track_caller]
fn assert_holds_expected(sandbox: &Sandbox) {
    sandbox.run("verify").exits(0);
    assert!(by_key(sandbox.run("dump --to jsonl")) == by_key(sandbox.shell("cat expected")));
}

#[test]
fn format_1_is_read_whole() {
    let sandbox = copy_of_fixture();
    assert_holds_expected(&sandbox);

    let mut expected = by_key(sandbox.shell("cat expected"));
    expected.retain(|_, records| records[0]["key"].is_string());
    let keys = expected.values().map(|records| format!("{}\0", records[0]["key"].as_str().unwrap()));
    sandbox.write("keys", keys.collect::<String>());
    assert!(by_key(sandbox.run("get --keys-from keys -0 --to jsonl")) == expected);
    sandbox.run("get only-in-draft cut").exits(1).prints("");

    let inputs = sandbox.run("inputs --json").exits(0).json_lines();
    let status = |status| inputs.iter().filter(|input| input["status"] == status).count();
    assert_eq!(["packed", "replaced", "salvaged"].map(status), [5, 1, 1]);
}

#[test]
fn format_1_takes_appends_and_remembers_its_inputs() {
    let sandbox = copy_of_fixture();
    let version = || sandbox.run("stat --json").exits(0).json()["format_version"].clone();
    assert_eq!(version(), 1);
    let known = r#"echo '{"key": "k1", "value": "final"}' | blobpack pack --from dump --name draft --json"#;
    assert_eq!(sandbox.shell(known).exits(0).json()["inputs"]["unchanged"], 1);

    let grown = r#"printf '{"key": "%s", "value": "%s"}\n' erased gone erased new > grown"#;
    sandbox.shell(&format!("{grown}; tail -1 grown >> expected")).exits(0);
    sandbox.shell("cat grown | blobpack pack --from dump --name thinned").exits(0);

    sandbox.shell(r"printf 'k1\tnew\nbanned\tnew\n' | blobpack pack").exits(0);
    sandbox.shell(r#"echo '{"key": "k1", "value": "new"}' >> expected"#).exits(0);
    assert_eq!(version(), 2);
    assert_holds_expected(&sandbox);
    sandbox.run("compact").exits(0);
    assert_holds_expected(&sandbox);
}

#[test]
fn the_fixture_has_all_that_it_claims() {
    let sandbox = copy_of_fixture();
    let values = sandbox.run("ls --values --json").exits(0).json_lines();
    let codecs: BTreeSet<_> = values.iter().filter_map(|value| value["codec"].as_str()).collect();
    assert_eq!(codecs, ["lz4", "none", "zstd"].into());
    assert!(values.iter().any(|value| value["size"].as_u64() > Some(256 << 10) && value["label"] == "bin"));

    let stat = sandbox.run("stat --json").exits(0).json();
    assert!(stat["segments"].as_u64() > stat["buckets"].as_u64());
    let dead = &sandbox.shell(&format!("cat {STORE}/manifest.json")).json()["dead"];
    assert!(dead["inputs"][0].is_array() && dead["values"][0].is_array(), "{dead}");
}
