//! A store that an earlier version wrote stays readable and writable.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::common::{Ran, STORE, Sandbox};

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/format-1");

fn copy_of_fixture() -> Sandbox {
    copy_of(FIXTURE)
}

fn copy_of(fixture: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox
        .shell(&format!("cp -R '{fixture}/store' {STORE}; gzip -dc '{fixture}/expected.jsonl.gz' > expected"))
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
fn rm_before_names_the_pipes_that_format_1_did_not_date() {
    let sandbox = copy_of_fixture();
    let warning = sandbox.run("rm --before 2100-01-01").exits(0).says("kept 6 inputs of unknown age").stderr;
    assert_holds_expected(&sandbox);
    sandbox.run(warning.split('`').nth(3).unwrap()).exits(0).says("removed 1 input");
    sandbox.run("rm --before 2100-01-01").exits(0).says("kept 5 inputs");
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

/// Runs a script beside copies of the stores that have packed a log folder. That folder is at `$logs`, which is
/// where they knew it if `is_in_place`.
fn with_old_logs(is_in_place: bool, script: &str) {
    let sandbox = Sandbox::new();
    let place = if is_in_place { "mkdir mnt; mount --bind mnt /mnt; root=/mnt" } else { "root=." };
    sandbox.write(
        "script",
        format!(
            r#"cp -R '{FIXTURE}-logs'/* .; {place}; tar -C $root -xzf logs.tar.gz; logs=$root/logs
            export BLOBPACK_STORE=store LC_ALL=C
            log() {{ for n in $(seq $2 $3); do printf 'k%d\tnew %d\n' $((n % 5)) $n; done | tee -a $logs/$1 | grep -v ^k2 >> expected.tsv; }}
            pack() {{ blobpack pack $logs --on-change append; }}
            check() {{ blobpack -s $1 verify; blobpack -s $1 dump | sort | diff - <(sort expected.tsv) >&2; }}
            {script}"#
        ),
    );
    if is_in_place && sandbox.shell("unshare -rm mount --bind . /mnt").status != Some(0) {
        return eprintln!("skipped: a folder cannot be mounted");
    }
    let shell = if is_in_place { "unshare -rm bash" } else { "bash" };
    sandbox.shell(&format!("{shell} -euo pipefail script")).exits(0);
}

#[test]
fn the_next_pack_of_format_1_logs_doubles_nothing_and_revives_nothing() {
    let changes = [
        "",
        "log app.log 0 9; log old.log 10 19; log merged.log 20 29; log web.log 30 39",
        "log app.log 0 9; mv $logs/app.log $logs/2027-01-01; gzip $logs/2027-01-01; log app.log 10 29",
        "blobpack compact; touch $logs/[amow]*; log web.log 0 9",
    ];
    for (change, is_in_place) in changes.into_iter().flat_map(|change| [(change, true), (change, false)]) {
        let script =
            format!("check store\n{change}\npack; check store; log app.log 50 59; pack; check store");
        with_old_logs(is_in_place, &script);
    }
}

#[test]
fn a_format_1_backup_catches_up_with_its_store() {
    for upgrade in ["", "log app.log 0 9; pack", "log app.log 0 9; pack; log app.log 10 19; pack"] {
        let script = format!(
            "{upgrade}\nfor _ in 1 2; do blobpack -s backup merge store --mirror; check backup; done"
        );
        with_old_logs(false, &script);
    }
}

#[test]
fn format_2_is_read_whole_and_remembers_its_inputs() {
    let sandbox = copy_of(concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/format-2"));
    assert_holds_expected(&sandbox);
    let manifest = sandbox.shell(&format!("cat {STORE}/manifest.json")).json();
    assert!(manifest["dead"]["keys"][0].is_object() && manifest["archive"][0].is_object(), "{manifest}");
    sandbox.run("get hot --label l1 --nth 5000").exits(0).prints("0\n");

    let log = String::from_iter((1..=4).map(|night| format!("k1\tnight {night}\nremoved\tnight {night}\n")));
    sandbox.write("log", log + "k1\tunended\nbanned\tnew\n");
    sandbox.shell("cat log | blobpack pack --name log; sed -i s/unen/unended/ expected").exits(0);
    assert_holds_expected(&sandbox);
    sandbox.run("compact").exits(0);
    assert_holds_expected(&sandbox);
}

#[test]
fn a_store_copied_from_s3_is_read_and_changed_like_any_other() {
    let sandbox = copy_of(concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/format-2-s3"));
    assert_holds_expected(&sandbox);
    sandbox.shell(&format!("ls {STORE}/reducer-00*/bundle.*.data")).exits(0);
    let more =
        r#"seq 50 | sed 's/.*/{"key":"k&","value":"more"}/' | tee -a expected | blobpack pack --from dump"#;
    for step in [more, "blobpack rm k7919; sed -i '/\"k7919\"/d' expected", "blobpack compact"] {
        sandbox.shell(step).exits(0);
        assert_holds_expected(&sandbox);
    }
}
