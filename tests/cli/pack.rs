//! `pack` of sound inputs: where they come from, where they go, and what is reported.

use serde_json::json;

use crate::common::{Ran, STORE, Sandbox, gzip};
use crate::stores::lines;

#[test]
fn values_keep_input_order_at_any_threads_and_memory() {
    let sandbox = Sandbox::new();
    let all = sandbox.write_parts(0, 12, 4000);
    for (store, options) in ["-j 1", "-j 2 --memory 4M", "-j 7 --memory 0.02GiB"].iter().enumerate() {
        sandbox.run(&format!("{options} pack in -s s{store} --buckets 4")).exits(0);
        sandbox.store_holds(&format!("s{store}"), &all);
    }
}

#[test]
fn the_report_is_on_stderr_or_as_json_on_stdout() {
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl.gz", gzip("{\"user\":{\"id\":7}}\n"));
    let packed = sandbox.run("pack a.jsonl.gz --key user.id").exits(0).prints("");
    packed.says("packed 1 record (jsonl, key user.id) from 1 input into ").says("blobpack.store (");

    sandbox.write("b.tsv", "a\tone\nb\tthree\n");
    let mut report = sandbox.run("--json pack b.tsv").exits(0).json();
    assert!(report["seconds"].take().is_f64());
    let inputs = json!({"packed": 1, "unchanged": 0, "skipped": 0, "salvaged": 0});
    assert_eq!(
        report,
        json!({"records": 2, "bad_records": 0, "banned_records": 0, "value_bytes": 8, "inputs": inputs, "seconds": null})
    );
    assert_eq!(sandbox.run("pack -q b.tsv").exits(0).stderr, "");
}

#[test]
#[cfg(target_os = "linux")]
fn a_terminal_shows_progress_while_the_work_goes_on() {
    let sandbox = Sandbox::new();
    if sandbox.shell("command -v script").status != Some(0) {
        return eprintln!("skipped: script(1) is not installed");
    }
    sandbox.write("empty.gz", "");
    // The pipe stays open until the bar has been seen.
    let script = r"mkfifo pipe; touch screen
        TERM=xterm script -qfec 'stty cols 100; blobpack -j 1 pack empty.gz pipe' screen &
        { yes $'k\tv' | head -c 1M || true
          timeout 120 bash -c 'until grep -q packing.*/s,.1.input.skipped screen; do sleep 0.05; done'; } > pipe
        wait $!";
    assert!(sandbox.shell(script).exits(3).text().contains("packed 262,144 records"));
}

#[test]
fn a_second_pack_appends_to_the_same_data_files() {
    let sandbox = Sandbox::with_store(&lines(0..500));
    let (data_files, before) = (sandbox.store_files("data"), sandbox.image());
    sandbox.write("second.tsv", lines(500..1000));
    sandbox.run("pack second.tsv").exits(0);
    assert_eq!((data_files.len(), &data_files), (4, &sandbox.store_files("data")));
    let after = sandbox.image();
    for file in &data_files {
        assert!(after[file].len() > before[file].len() && after[file].starts_with(&before[file]));
    }
    sandbox.holds(&lines(0..1000));
}

#[test]
fn inputs_come_from_lists_pipes_and_walks() {
    let sandbox = Sandbox::new();
    for name in ["a", "b", "c\nd", "in/e.tsv", "in/f.tsv", "in/g.txt", "in/_h.tsv"] {
        sandbox.write(name, format!("k\t{}\n", name.replace('\n', "")));
    }
    sandbox.shell(r"printf 'b\na\nb\n' > list; blobpack pack -T list").exits(0);
    sandbox.shell(r"printf 'c\nd\0' | blobpack pack --files-from - -0").exits(0);
    sandbox.run("pack in --include *.tsv --exclude f*").exits(0).says("--hidden");
    sandbox.run("pack in --include _* --hidden").exits(0);
    sandbox.shell(r"printf 'k\tbare\n' | blobpack pack").exits(0);
    sandbox.shell(r"printf 'k\tdash\n' | gzip | blobpack pack - <(printf 'k\tpipe\n')").exits(0);
    sandbox.run("get k").exits(0).prints("b\na\ncd\nin/e.tsv\nin/_h.tsv\nbare\ndash\npipe\n");
}

#[test]
fn the_store_is_named_by_option_then_variable_and_can_be_moved() {
    let sandbox = Sandbox::new();
    sandbox.write("a.tsv", "k\tv\n");
    sandbox.shell("export BLOBPACK_STORE=one; blobpack pack a.tsv; blobpack pack a.tsv --store two").exits(0);
    assert!(!sandbox.path(STORE).exists());
    sandbox.rename("two", "moved");
    ["one", "moved"].iter().for_each(|store| sandbox.store_holds(store, "k\tv\n"));
}

#[test]
fn a_store_is_made_only_in_a_new_or_empty_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("mine/a.tsv", "k\tv\n");
    sandbox.run("pack mine -s mine").exits(2);
    sandbox.run("pack mine/a.tsv -s mine").exits(2).says("not empty");
    assert_eq!(sandbox.files("mine").len(), 1);
    sandbox.shell("mkdir empty; blobpack pack mine -s empty").exits(0);
    for command in
        ["get k", "dump", "ls", "stat", "inputs", "verify", "compact", "rm k", "repair", "merge absent"]
    {
        sandbox.run(command).exits(2).says("no store at");
        assert!(!sandbox.path(STORE).exists(), "{command}");
    }
}

#[test]
fn the_layout_is_chosen_once() {
    let sandbox = Sandbox::new();
    sandbox.write("a.tsv", "k\tv\n");
    sandbox.run("pack a.tsv --buckets 2 --reducers 3").exits(2).says("reducers");
    sandbox.run("pack a.tsv --buckets 0").exits(2).says("buckets");
    assert!(!sandbox.path(STORE).exists());
    sandbox.run("pack a.tsv").exits(0);
    assert_eq!([sandbox.stat("buckets"), sandbox.stat("reducers")], [64, 8]);
    sandbox.run("pack a.tsv --buckets 64 --reducers 8").exits(0);
    sandbox.run("pack a.tsv --buckets 32").exits(2).says("compact --buckets 32");
    sandbox.run("pack a.tsv --reducers 4").exits(2).says("compact --reducers 4");
}

#[test]
fn compression_is_remembered() {
    for (option, codec) in [("zstd:7", "zstd"), ("lz4", "lz4"), ("none", "none")] {
        let (sandbox, value) = (Sandbox::new(), "abc".repeat(300));
        sandbox.shell(&format!(r"printf 'a\t{value}' | blobpack pack --compress {option}")).exits(0);
        sandbox.shell(&format!(r"printf 'b\t{value}' | blobpack pack")).exits(0);
        assert_eq!(sandbox.stat("compression"), option);
        assert_eq!(sandbox.run("stat b --json").exits(0).json()["codec"], codec);
        sandbox.holds(&format!("a\t{value}\nb\t{value}\n"));
    }
}

#[test]
fn a_forgotten_key_option_is_an_error() {
    let sandbox = Sandbox::new();
    sandbox.write("a.jsonl", "{\"id\":1,\"user\":\"ann\"}\n");
    sandbox.write("b.jsonl", "{\"id\":2,\"user\":\"bob\"}\n");
    sandbox.write("c.tsv", "cy\t3\n");
    sandbox.run("pack a.jsonl --key user").exits(0);
    let before = sandbox.image();
    sandbox.run("pack c.tsv b.jsonl").exits(2).says("--key user");
    assert!(sandbox.image() == before);
    sandbox.run("pack c.tsv").exits(0);
    sandbox.run("pack b.jsonl").exits(2).says("--key user");
    sandbox.run("pack b.jsonl --key id").exits(0);
    assert_eq!(Vec::from_iter(sandbox.contents(STORE).into_keys()), ["2", "ann", "cy"]);
}

#[test]
fn a_dry_run_reports_and_writes_nothing() {
    let sandbox = Sandbox::with_store("k\tv\n");
    sandbox.write("a.tsv", "ann\t1\nbob\t2\nno tab\n");
    let before = sandbox.image();
    for store in [STORE, "new"] {
        let ran = sandbox.run(&format!("pack --dry-run a.tsv -s {store}")).exits(3);
        ran.says("would pack 2 records").says("ann, bob").says("1 bad record");
    }
    assert!(sandbox.image() == before && !sandbox.path("new").exists());
}

#[test]
fn wrong_calls_fail_before_any_work() {
    let sandbox = Sandbox::new();
    sandbox.write("a.tsv", "k\tv\n");
    for (arguments, named) in [
        ("absent.tsv", "absent.tsv"),
        ("-T absent.list", "absent.list"),
        ("--memory lots", "512M"),
        ("-j 0", "--threads"),
        ("--compress gzip", "lz4"),
        ("--max-bad-inputs 200%", "0.5%"),
        ("--on-change keep", "append"),
        ("--key-regex (", "--key-regex"),
    ] {
        sandbox.run(&format!("pack a.tsv {arguments}")).exits(2).says(named).prints("");
        assert!(!sandbox.path(STORE).exists(), "{arguments}");
    }
}

#[test]
fn control_characters_in_messages_are_escaped() {
    let sandbox = Sandbox::with_store("k\tv\n");
    sandbox.write("in/\x1b[2J.gz", "");
    for arguments in
        [["pack", "in"], ["pack", "\x1b[2J"], ["get", "\x1b[2J"], ["rm", "\x1b[2J"], ["merge", "\x1b[2J"]]
    {
        let ran = Ran::of(&mut sandbox.command(arguments)).says("[2J");
        assert!(!ran.stderr.contains('\x1b'), "{arguments:?}");
    }
}

#[test]
fn large_values_that_do_not_compress_keep_their_order_and_a_bad_input_stays_out() {
    let (sandbox, rng) = (Sandbox::new(), &mut fastrand::Rng::with_seed(0));
    let mut values: [Vec<u8>; 3] = Default::default();
    for part in 0..4 {
        let mut text = Vec::new();
        for key in (0..3).cycle().take(300) {
            let mut value = vec![0; rng.usize(20_000..40_000)];
            rng.fill(&mut value);
            text.extend([format!("+1,{}:{key}->", value.len()).as_bytes(), &value, b"\n"].concat());
            values[key].extend(if part == 2 { Vec::new() } else { value });
        }
        text.extend(if part == 2 { &b"+1,9:0->cut"[..] } else { b"\n" });
        sandbox.write(format!("in/{part}"), text);
    }
    let pack = "pack in --from cdb --buckets 2 --reducers 1";
    let job = format!(
        "job=$(blobpack job {}); blobpack -j1 --memory 8M job map $job 0; blobpack job reduce $job 0
         blobpack job commit $job",
        pack.replace("pack", "plan")
    );
    for script in
        [format!("blobpack -j1 --memory 8M {pack}"), format!("blobpack -j2 --memory 16M {pack}"), job]
    {
        sandbox.shell(&format!("rm -rf blobpack.store; {script}")).exits(3).says("in/2");
        assert!(sandbox.run("get 0 1 2").exits(0).stdout == values.concat(), "{script}");
        sandbox.run("verify").exits(0);
    }
}

#[test]
fn a_folder_of_many_small_files_is_packed_in_order_and_known_again() {
    let sandbox = Sandbox::new();
    let line = |number| format!("k\t{number}\n");
    (0..9000).for_each(|number| sandbox.write(format!("in/{}/{number}", number / 30), line(number)));
    for count in ["packed", "unchanged"] {
        assert_eq!(sandbox.run("pack in --json").exits(0).json()["inputs"][count], 9000);
    }
    sandbox.holds(&String::from_iter((0..9000).map(line)));
}

#[test]
fn the_short_help_fits_a_screen_and_the_long_one_has_the_rest() {
    let sandbox = Sandbox::new();
    let [short, long] = ["pack -h", "pack --help"].map(|line| sandbox.run(line).exits(0).text());
    assert!(short.lines().count() <= 45 && short.contains("--key <FIELD>"), "{short}");
    assert!(!short.contains("--salvage") && long.contains("--salvage"));
}
