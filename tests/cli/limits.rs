//! Sizes that break careless programs, each within 350 MiB on two threads and a few open files.
//!
//! These take minutes and 6 GiB of disk. With `--nocapture` they print each step's time and memory:
//! `cargo test --release --test cli limits -- --ignored --test-threads 1 --nocapture`

use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::os::unix::fs::FileExt;

use crate::common::{Ran, STORE, Sandbox, gzip};

const MOST_MEMORY_MIB: u64 = 350;
const GIB: u64 = 1 << 30;

struct Trial {
    sandbox: Sandbox,
    open_files: u32,
    /// Reported at the end, so that one overrun does not hide the other figures.
    overruns: Vec<String>,
}

impl Trial {
    fn new(open_files: u32) -> Self {
        println!();
        Self { sandbox: Sandbox::new(), open_files, overruns: Vec::new() }
    }

    /// Runs a script in which `measured` stands for blobpack.
    fn step(&mut self, script: &str) -> Ran {
        // A child's peak starts from its parent's size, so the parent must be as small as GNU time is.
        let ran = self.sandbox.shell(&format!(
            "measured() (ulimit -n {}; exec time -q -f '%e %M' -o usage blobpack -j 2 \"$@\"); {script}",
            self.open_files
        ));
        let usage = fs::read_to_string(self.sandbox.path("usage")).expect("GNU time is needed");
        let (seconds, kib) = usage.trim().split_once(' ').unwrap();
        let mib = kib.parse::<u64>().unwrap().div_ceil(1024);
        println!("{seconds:>8} s {mib:>4} MiB  {script}");
        self.overruns.extend((mib > MOST_MEMORY_MIB).then(|| format!("{mib} MiB: {script}")));
        ran
    }

    fn verify(&mut self, keys: u64, records: u64) {
        let report = self.step("measured verify --json").exits(0).json();
        assert_eq!((&report["keys"], &report["records"]), (&keys.into(), &records.into()));
    }

    /// Writes `in.tsv`, in which key `kN` has the value `N`.
    fn write_keys(&self, count: u64) {
        let mut out = BufWriter::new(File::create(self.sandbox.path("in.tsv")).unwrap());
        (0..count).for_each(|number| writeln!(out, "k{number}\t{number}").unwrap());
        out.flush().unwrap();
    }

    fn get_all_keys(&mut self) {
        self.step("cut -f1 in.tsv | measured get --keys-from - --to tsv | cmp - in.tsv").exits(0);
    }

    /// Writes `in/big`: 5 GiB of holes, with marks that show a piece out of place.
    fn write_big_file(&self) {
        self.sandbox.write("in/big", "");
        let file = File::create(self.sandbox.path("in/big")).unwrap();
        file.set_len(5 * GIB).unwrap();
        for offset in (0..5 * GIB - 8).step_by(999_983) {
            file.write_all_at(&offset.to_le_bytes(), offset).unwrap();
        }
    }

    fn finish(self) {
        assert!(self.overruns.is_empty(), "over {MOST_MEMORY_MIB} MiB: {:#?}", self.overruns);
    }
}

#[test]
#[ignore = "slow"]
fn a_million_keys_in_256000_buckets() {
    let mut trial = Trial::new(64);
    trial.write_keys(1_000_000);
    trial.step("measured pack in.tsv --reducers 256 --buckets 256000").exits(0);
    trial.get_all_keys();
    trial.step("measured dump | wc -l").exits(0).prints("1000000\n");
    trial.verify(1_000_000, 1_000_000);
    trial.finish();
}

#[test]
#[ignore = "slow"]
fn thirty_million_values_on_one_key() {
    let mut trial = Trial::new(64);
    let read = "measured get hot | cmp - <(seq 30000000)";
    trial.step(r"seq 30000000 | sed 's/^/hot\t/' | measured pack").exits(0);
    trial.step(read).exits(0);
    trial.step("measured get hot --last").exits(0).prints("30000000\n");
    trial.step("measured dump | wc -l").exits(0).prints("30000000\n");
    assert_eq!(trial.step("measured compact --json").exits(0).json()["buckets_rewritten"], 1);
    trial.step(read).exits(0);
    trial.verify(1, 30_000_000);
    trial.finish();
}

#[test]
#[ignore = "slow"]
fn a_gzip_member_and_a_data_file_past_4_gib() {
    const RECORDS: u64 = 4_400_000;
    let (mut trial, padding) = (Trial::new(64), "x".repeat(1000));
    let file = File::create(trial.sandbox.path("in.tsv.gz")).unwrap();
    let mut out =
        BufWriter::with_capacity(1 << 20, flate2::write::GzEncoder::new(file, flate2::Compression::fast()));
    (0..RECORDS).for_each(|number| writeln!(out, "k{number}\t{padding}{number}").unwrap());
    out.into_inner().map_err(drop).unwrap().finish().unwrap();

    let report = trial.step("measured pack in.tsv.gz --buckets 1 --compress none --json").exits(0).json();
    assert!(report["value_bytes"].as_u64().unwrap() > 4 * GIB);
    trial.step(r"printf 'k0\tlater\n' | measured pack").exits(0);
    let places = trial.sandbox.run("stat k0 --json").exits(0).json_lines();
    assert_eq!(places[0]["data_file"], places[1]["data_file"]);
    assert!(places[1]["block_offset"].as_u64().unwrap() > 4 * GIB);
    trial.step("measured get k0 k4399999").exits(0).prints(&format!("{padding}0\nlater\n{padding}4399999\n"));
    trial.step("measured dump | wc -l").exits(0).prints("4400001\n");
    trial.verify(RECORDS, RECORDS + 1);
    trial.finish();
}

#[test]
#[ignore = "slow"]
fn a_5_gib_tar_member() {
    let mut trial = Trial::new(64);
    trial.write_big_file();
    trial.step("tar c -C in big | measured pack").exits(0);
    trial.step("measured dump --to tar | tar xO big | cmp - in/big").exits(0);
    trial.finish();
}

#[test]
#[ignore = "slow"]
fn a_5_gib_loose_file() {
    let mut trial = Trial::new(64);
    trial.write_big_file();
    trial.step("measured pack --from files in").exits(0);
    trial.step("measured get big | cmp - in/big").exits(0);
    trial.verify(1, 1);
    trial.finish();
}

#[test]
#[ignore = "slow"]
fn a_gibibyte_of_blobs_does_not_stay_in_a_reader() {
    let mut trial = Trial::new(64);
    let blobs = "head -c 768M /dev/urandom | base64 -w 40000 | awk '{ print NR % 300 \"\\t\" $0 }'";
    trial.step(&format!("{blobs} | measured pack --compress none")).exits(0);
    for reader in ["dump --to tar", "get --to tar $(seq 0 299)", "get $(seq 0 15)"] {
        trial.step(&format!("measured {reader} > /dev/null")).exits(0);
    }
    trial.finish();
}

#[test]
#[ignore = "slow"]
fn an_endless_line() {
    let mut trial = Trial::new(64);
    let lines = r"{ printf 'a\t1\nb\t'; head -c 2G /dev/zero | tr '\0' x; printf '\nc\t3\n'; }";
    trial.step(&format!("{lines} | measured pack")).exits(3).says("--max-record-size");
    trial.sandbox.run("get a b c").exits(1).prints("1\n3\n");
    trial.finish();
}

#[test]
#[ignore = "slow"]
fn a_thousand_small_appends_leave_few_files() {
    let mut trial = Trial::new(64);
    let append = r#"printf "all\t$n\nk$n\t$n\n" |"#;
    trial.sandbox.shell(&format!("for n in $(seq 999); do {append} blobpack -q pack; done")).exits(0);
    trial.step(&format!("n=1000; {append} measured pack")).exits(0);
    trial.step("measured get all | cmp - <(seq 1000)").exits(0);
    let files = trial.sandbox.files(STORE).len();
    println!("{files} files");
    // A data file and an index or two for each of 64 buckets, and the lists and the ledger.
    assert!(files <= 64 * 3 + 40, "{files} files");
    trial.verify(1001, 2000);
    trial.finish();
}

#[test]
#[ignore = "slow"]
fn two_hundred_thousand_inputs() {
    let mut trial = Trial::new(32);
    for number in 0..200_000 {
        let name = format!("in/{}/part-{number}.tsv.gz", number / 1000);
        trial.sandbox.write(name, gzip(format!("all\t{number}\nk{number}\tv\n")));
    }
    assert_eq!(trial.step("measured pack in --json").exits(0).json()["inputs"]["packed"], 200_000);
    assert_eq!(trial.step("measured pack in --json").exits(0).json()["inputs"]["unchanged"], 200_000);
    let moved = trial.step("mv in moved; measured pack moved --json").exits(0).json();
    assert_eq!(moved["inputs"]["unchanged"], 200_000);
    trial.step("measured get all | cmp - <(seq 0 199999)").exits(0);
    trial.verify(200_001, 400_000);
    trial.finish();
}

#[test]
#[ignore = "slow"]
fn ten_million_keys() {
    let mut trial = Trial::new(32);
    trial.write_keys(10_000_000);
    trial.step("measured pack in.tsv").exits(0);
    trial.get_all_keys();
    trial.step("measured ls | wc -l").exits(0).prints("10000000\n");
    trial.step("measured compact --buckets 16").exits(0);
    trial.verify(10_000_000, 10_000_000);
    trial.finish();
}

#[test]
#[ignore = "slow"]
fn a_million_inputs() {
    let mut trial = Trial::new(32);
    for number in 0..1_000_000 {
        trial.sandbox.write(format!("in/{}/part-{number}.tsv", number / 1000), format!("k{number}\tv\n"));
    }
    for count in ["packed", "unchanged"] {
        assert_eq!(trial.step("measured pack in --json").exits(0).json()["inputs"][count], 1_000_000);
    }
    trial.step("echo -e 'new\\tv' > in/new.tsv; measured pack in").exits(0);
    let literals = "$(for n in $(seq 1000 1999); do echo --input in/1/part-$n.tsv; done)";
    trial.step(&format!("measured rm {literals}")).exits(0).says("1,000 inputs");
    trial.verify(999_001, 999_001);
    trial.finish();
}

#[test]
#[ignore = "slow"]
fn a_hundred_thousand_inputs_with_bad_lines() {
    let mut trial = Trial::new(32);
    for number in 0..100_000 {
        let text = format!("k{number}\tv\nk{number}\tw\nbad\n").repeat(100);
        trial.sandbox.write(format!("in/{}/part-{number}.tsv", number / 1000), text);
    }
    assert_eq!(trial.step("measured pack in --json").exits(3).json()["bad_records"], 10_000_000);
    assert_eq!(trial.step("measured pack in --json").exits(0).json()["inputs"]["unchanged"], 100_000);
    trial.finish();
}

#[test]
#[ignore = "slow"]
fn three_hundred_packs_of_a_thousand_live_logs() {
    let mut trial = Trial::new(32);
    trial.sandbox.shell("mkdir logs").exits(0);
    let mut ledger_bytes = Vec::new();
    for night in 1..=300 {
        for log in 0..1000 {
            let mut file = File::options()
                .append(true)
                .create(true)
                .open(trial.sandbox.path(format!("logs/{log}.log")))
                .unwrap();
            writeln!(file, "user-{}\tnight {night} of log {log}", (night * log) % 5000).unwrap();
        }
        let shows = [3, 300].contains(&night);
        let ran = if shows { trial.step("measured pack logs") } else { trial.sandbox.run("pack logs") };
        ran.exits(0);
        let files = trial.sandbox.files(format!("{STORE}/ledger"));
        ledger_bytes.push(files.iter().map(|file| fs::metadata(file).unwrap().len()).sum::<u64>() / 2);
    }
    let per_stretch = (ledger_bytes[299] - ledger_bytes[9]) / 290_000;
    println!("{per_stretch} bytes of ledger for each growth of a file");
    assert!(per_stretch <= 32 && trial.sandbox.stat("dead_records") == 0);
    trial.step("measured rm --before 0s").exits(0).says("300,000 records");
    assert!(trial.sandbox.stat("store_bytes").as_u64() < Some(2 << 20));
    trial.finish();
}
