//! Digests, options, and files that change or cannot be read.

use std::cell::Cell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use super::*;

/// Reads `input`, and runs `change` on its file once reading has begun.
fn read_while(
    tester: &mut TestReader,
    input: &Input,
    prefixes: &[u64],
    change: impl Fn(fs::File),
) -> TestReading {
    let has_begun = Cell::new(false);
    tester.run(input, prefixes, &|_| {
        if !has_begun.replace(true) {
            change(fs::File::options().append(true).open(input.path.as_ref().unwrap()).unwrap());
        }
    })
}

#[test]
fn a_growing_text_file_is_read_to_its_last_newline() {
    let whole = tsv(20_000);
    let mut tester = TestReader::new("");
    let input = tester.write("live.log", whole.clone() + "half\t" + &"x".repeat(200_000));
    let prefixes = [5, whole.len() as u64 + 1];
    let outcome =
        read_while(&mut tester, &input, &prefixes, |mut file| file.write_all(b"rest\nnew\t1\n").unwrap());
    assert_eq!((outcome.reading.fault, outcome.taken.len()), (None, 20_000));
    assert_eq!(
        (outcome.reading.digest, outcome.reading.prefixes),
        (Some(digest(&whole)), vec![digest(&whole[..5])])
    );
}

#[test]
fn any_other_change_leaves_the_file_out() {
    let mut tester = TestReader::new("");
    let input = tester.write("a", tsv(20_000));
    read_while(&mut tester, &input, &[], |file| file.set_len(200_000).unwrap())
        .fails(Reason::Changed, "changed");
    let touch = |file: fs::File| file.set_modified(std::time::UNIX_EPOCH).unwrap();
    read_while(&mut tester, &input, &[], touch).fails(Reason::Changed, "changed");
    let member = gzip(tsv(100_000));
    let input = tester.write("a.gz", &member);
    read_while(&mut tester, &input, &[], |mut file| file.write_all(&member).unwrap())
        .fails(Reason::Changed, "changed");
}

#[test]
fn failures_of_the_source_are_unreadable() {
    let mut tester = TestReader::new("");
    let input = tester.write("a.gz", "");
    let path = input.path.clone().unwrap();
    fs::remove_file(&path).unwrap();
    tester.run(&input, &[], &|_| {}).fails(Reason::Unreadable, "cannot open");
    fs::create_dir(&path).unwrap();
    tester.run(&input, &[], &|_| {}).fails(Reason::Unreadable, "reading failed");
}

#[test]
fn digests_are_the_same_with_no_sink() {
    let text = tsv(20_000);
    let mut tester = TestReader::new("");
    let input = tester.write("a.gz", gzip(&text));
    let lengths = [1, 9, 200_000, text.len() as u64, text.len() as u64 + 1];
    let expected: Vec<_> = lengths[..4].iter().map(|&length| digest(&text[..length as usize])).collect();
    let taken = Cell::new(0);
    let parsed = tester.run(&input, &lengths, &|count| taken.set(taken.get() + count)).reading;
    assert_eq!(Some(taken.get()), parsed.stamp.map(|stamp| stamp.size));
    for reading in [parsed, tester.hash(&input, &lengths)] {
        assert_eq!((reading.format, reading.is_text), (Some(Format::Tsv), true));
        assert_eq!((reading.digest, &reading.prefixes), (Some(digest(&text)), &expected));
    }
    let path = input.path.unwrap();
    assert!(expected.iter().all(|&prefix| tester.reader.starts_with(&path, prefix) == Some(true)));
    for other in [digest("other"), digest(text + "x")] {
        assert_eq!(tester.reader.starts_with(&path, other), Some(false));
    }
}

#[test]
fn loose_files_are_untouched_and_known_by_their_key_too() {
    let mut tester = TestReader::new("--from files");
    let bytes = gzip("a\t1\n");
    let [first, second] = ["a.gz", "b.gz"].map(|name| tester.read(name, &bytes));
    assert_eq!((&first.taken[0].key[..], &first.taken[0].value), (&b"a.gz"[..], &bytes));
    assert_ne!(first.reading.digest, second.reading.digest);
    tester.read("empty.gz", "").is(&["empty.gz="], &[]);
    assert_eq!(tester.read("large", vec![0; 300_000]).streamed, 1);
}

#[test]
fn a_path_that_is_not_utf8_survives_json_and_the_ledger() {
    let path = Path::new(OsStr::from_bytes(b"/data/caf\xe9\\x41"));
    let source = Source::File(path.into());
    assert_eq!(serde_json::from_str::<Source>(&serde_json::to_string(&source).unwrap()).unwrap(), source);
    assert_eq!(Source::from_ledger(&source::spell(path)), Some(source));
}

#[test]
fn the_signature_has_one_spelling() {
    assert_eq!(options("--max-record-size 256M --skip-lines 0").signature(), "");
    let all = options(
        "--max-record-size 1K --encoding Latin1 --label b --label A -d tab -k b -k it's --from csv --no-header",
    );
    let spelling = r"--from csv --key b --key 'it'\''s' --label a --label b --delimiter '\t' --no-header --encoding windows-1252 --max-record-size 1024";
    assert_eq!(all.signature(), spelling);
    assert_eq!(serde_json::from_str::<ReadOptions>(&serde_json::to_string(&all).unwrap()).unwrap(), all);
    assert_eq!(options("-k user.id").key_option().unwrap(), "--key user.id");
}

#[test]
fn options_that_cannot_work_are_refused() {
    let refused = [
        ("--key-regex (", "not valid"),
        ("--key-regex a", "group"),
        ("--key-regex (a) -k 1", "leave out --key"),
        ("--encoding klingon", "not known"),
        ("--from tar -k 1", "does not apply"),
        ("--from jsonl --decode hex", "needs --value"),
        ("--max-record-size 0", "every record"),
        ("--value a --value a", "differ"),
        ("--set-label=", "1 to 255"),
        ("--comment=", "start with"),
        ("--multiline --value 2", "leave out --value"),
    ];
    for (line, words) in refused {
        let refusal = crate::cli::explain(&Reader::new(&options(line)).err().unwrap().into());
        assert!(refusal.contains(words), "{line}: {refusal}");
    }
}
