//! `get`, `dump`, `ls`, `stat`, `verify` and `completions`.

use std::collections::BTreeSet;

use serde_json::json;

use crate::common::{Ran, STORE, Sandbox, contents};
use crate::stores::lines;

const SMALL: &str = "a\t1\nb\ttwo\na\t3\n-c\t4\na\t5\n";

#[test]
fn get_answers_in_the_order_asked() {
    let sandbox = Sandbox::with_store(SMALL);
    sandbox.run("get b a b -- -c").exits(0).prints("two\n1\n3\n5\ntwo\n4\n");
    sandbox.run("get -q b absent a").exits(1).prints("two\n1\n3\n5\n").says("absent");
    sandbox.shell(r"printf 'b\r\n\n-c' > keys; blobpack get --keys-from keys").exits(0).prints("two\n4\n");
    sandbox.shell(r"printf 'b\0-c\0' | blobpack get --keys-from - -0").exits(0).prints("two\n4\n");
    sandbox.run("get --keys-from -").exits(0).prints("");
    sandbox.run("get --keys-from absent.txt").exits(2).says("absent.txt");
    sandbox.run("get").exits(2);
}

#[test]
fn get_picks_and_counts_values() {
    let sandbox = Sandbox::with_store(SMALL);
    sandbox.run("get a --nth 2").exits(0).prints("3\n");
    sandbox.run("get b a --nth 2").exits(1).prints("3\n").says("key: b");
    sandbox.run("get a --nth 0").exits(2);
    sandbox.run("get a b --last").exits(0).prints("5\ntwo\n");
    sandbox.run("get absent --last").exits(1).prints("");
    sandbox.run("get a --label jpg").exits(1).prints("");
    sandbox.run("get a absent b --count").exits(1).prints("3\n0\n1\n");
    sandbox.run("get a --count --to tsv").exits(0).prints("a\t3\n");
    assert_eq!(sandbox.run("get a --count --json").json(), json!({"key": "a", "count": 3}));
}

#[test]
fn a_program_can_ask_key_after_key() {
    let all = lines(0..2000);
    let sandbox = Sandbox::with_store(&all);
    let mut reader = sandbox.start_reader();
    for (key, values) in contents(&all) {
        assert_eq!(reader.ask(&key), values);
    }
    // It never reads stderr, which must not fill up.
    (0..1000).for_each(|number| assert!(reader.ask(&format!("{number:0200}")).is_empty()));
    assert!(reader.ask("").is_empty());
    reader.finish().exits(1).prints("");

    let mut plain = sandbox.start("get --keys-from - --last");
    plain.send("k5\n");
    assert_eq!(plain.read_line().trim_end(), contents(&all)["k5"].last().unwrap());
    plain.finish().exits(0);
}

#[test]
fn selectors_share_out_the_store() {
    let all = lines(0..1000);
    let sandbox = Sandbox::with_store(&all);
    for selectors in [
        &["--bucket 0", "--bucket 1", "--bucket 2", "--bucket 3"][..],
        &["--reducer 0", "--reducer 1"],
        &["--shard 0/3", "--shard 1/3", "--shard 2/3"],
    ] {
        let joined = |command: &str| -> String {
            selectors.iter().map(|which| sandbox.run(&format!("{command} {which}")).exits(0).text()).collect()
        };
        assert_eq!(contents(&joined("dump")), contents(&all), "{selectors:?}");
        assert_eq!(joined("ls").lines().count(), 97);
    }
    assert_eq!(contents(&sandbox.run("dump --prefix k9").text()).len(), 8);
    for wrong in ["--bucket 4", "--reducer 2", "--shard 3/3", "--shard 1"] {
        sandbox.run(&format!("dump {wrong}")).exits(2).prints("");
    }
}

#[test]
fn dump_keeps_a_keys_values_together_across_packs() {
    let sandbox = Sandbox::with_store(&lines(0..300));
    sandbox.write("second.tsv", lines(300..600));
    sandbox.run("pack second.tsv").exits(0);
    let keys = sandbox.shell("blobpack dump | cut -f1 | uniq").exits(0).text();
    assert_eq!(keys.lines().count(), 97);
    assert_eq!(BTreeSet::from_iter(sandbox.run("ls").text().lines()), keys.lines().collect());
}

#[test]
fn ls_and_stat_say_where_values_lie() {
    let sandbox = Sandbox::with_store(SMALL);
    sandbox.run("ls -l --prefix a").exits(0).prints("a\t3\t3\n");
    sandbox.run("ls -0 --prefix b").exits(0).prints("b\0");
    let values = sandbox.run("ls --values --json --prefix a").exits(0).json_lines();
    assert_eq!(values, sandbox.run("stat a --json").exits(0).json_lines());
    assert_eq!(values.len(), 3);
    for (nth, value) in (1..).zip(&values) {
        assert_eq!(
            [&value["key"], &value["nth"], &value["label"], &value["size"]],
            [&json!("a"), &json!(nth), &json!(null), &json!(1)]
        );
        assert!(sandbox.path(STORE).join(value["data_file"].as_str().unwrap()).is_file());
        assert!(
            value["block_offset"].is_u64() && value["offset_in_block"].is_u64() && value["codec"].is_string()
        );
        assert!(value["input"].as_str().unwrap().ends_with("/first.tsv"));
    }
    let text = sandbox.run("stat a").exits(0).text();
    assert!(text.starts_with(&format!("bucket {}", values[0]["bucket"])));
    assert!(text.ends_with(&sandbox.run("ls --values --prefix a").text()));
    sandbox.run("stat absent").exits(1).says("absent");
}

#[test]
fn stat_gives_the_totals() {
    let sandbox = Sandbox::with_store(SMALL);
    let fields = ["records", "value_bytes", "buckets", "reducers", "format_version"];
    assert_eq!(fields.map(|field| sandbox.stat(field)), [5, 7, 4, 2, 2]);
    assert_eq!(sandbox.stat("store_bytes"), sandbox.image().values().map(Vec::len).sum::<usize>());
    let text = sandbox.run("stat").exits(0).text();
    assert!(
        ["4 buckets under 2 reducers", "zstd:1", "compact"].iter().all(|words| text.contains(words)),
        "{text}"
    );
}

#[test]
fn damage_is_found_by_verify_and_stops_get() {
    let sandbox = Sandbox::with_store(&lines(0..1000));
    let sound = json!({"ok": true, "keys": 97, "records": 1000, "problems": []});
    assert_eq!(sandbox.run("verify --json").exits(0).json(), sound);
    sandbox.damage_block_of("k5");
    let report = sandbox.run("verify --json").exits(1).json();
    assert_eq!(report["ok"], false);
    assert!(report["problems"][0]["file"].as_str().unwrap().ends_with(".data"));
    assert!(sandbox.run("verify").exits(1).text().contains("blobpack repair"));
    sandbox.run("verify --quick").exits(0);
    let mut shards = ["0/2", "1/2"].map(|shard| sandbox.run(&format!("verify --shard {shard}")).status);
    shards.sort();
    assert_eq!(shards, [Some(0), Some(1)]);
    sandbox.run("get k5").exits(2).prints("").says("damaged").says("blobpack verify");
    sandbox.run("dump").exits(2).says("damaged");
}

fn into_closed_pipe(sandbox: &Sandbox, line: &str) -> Ran {
    let (_, writer) = std::io::pipe().unwrap();
    Ran::of(sandbox.command(line.split_whitespace()).stdout(writer))
}

#[test]
fn a_closed_pipe_ends_a_listing_quietly_and_hides_no_failure() {
    let sandbox = Sandbox::with_store(&lines(0..20_000));
    for line in
        ["get k1 k2", "dump", "dump --to tar", "ls", "ls --values", "inputs", "stat", "stat k1", "verify"]
    {
        assert_eq!(into_closed_pipe(&sandbox, line).exits(0).stderr, "", "{line}");
    }
    assert_eq!(sandbox.shell("blobpack dump | head -1").exits(0).stderr, "");
    into_closed_pipe(&sandbox, "get absent k1").exits(1);
    into_closed_pipe(&sandbox, "stat absent").exits(1);
    sandbox.write("bad.gz", "");
    into_closed_pipe(&sandbox, "pack bad.gz --json").exits(3);
    sandbox.damage_block_of("k5");
    into_closed_pipe(&sandbox, "verify").exits(1);
    into_closed_pipe(&sandbox, "get k5").exits(2);
}

#[test]
#[cfg(target_os = "linux")]
fn output_that_cannot_be_written_is_a_failure() {
    let sandbox = Sandbox::with_store(SMALL);
    for command in ["get a", "dump", "ls", "inputs", "stat", "verify"] {
        sandbox.shell(&format!("blobpack {command} > /dev/full")).exits(2).says("cannot write the output");
    }
}

#[test]
fn completions_know_the_options() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish"] {
        assert!(sandbox.run(&format!("completions {shell}")).exits(0).text().contains("keys-from"));
    }
    sandbox.shell("source <(blobpack completions bash); complete -p blobpack").exits(0);
}
