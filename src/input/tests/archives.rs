//! tar, WebDataset, WARC and cdb.

use tar::{Builder, EntryType, Header};

use super::*;

pub fn tar(members: &[(&str, EntryType, &str)]) -> Vec<u8> {
    let mut builder = Builder::new(Vec::new());
    for &(path, kind, content) in members {
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        // `set_path` would tidy away a leading `./`.
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_cksum();
        builder.append(&header, content.as_bytes()).unwrap();
    }
    builder.into_inner().unwrap()
}

pub fn warc(uri: &str, block: &str, length_error: i64) -> String {
    let length = block.len() as i64 + length_error;
    format!(
        "WARC/1.1\r\nWARC-Type: response\r\nWARC-Target-URI: <{uri}>\r\ncontent-length: {length}\r\n\r\n{block}\r\n\r\n"
    )
}

#[test]
fn joined_tars_give_their_files_and_count_their_links() {
    use EntryType::*;
    let first = tar(&[
        ("d/", Directory, ""),
        ("./d/a", Regular, "1"),
        ("d/._a", Regular, "x"),
        ("l", Symlink, ""),
        ("h", Link, ""),
    ]);
    let second =
        tar(&[("@", GNULongName, "long name"), ("short", Regular, ""), ("odd", EntryType::new(b'Q'), "?")]);
    let outcome = read("a", "", gzip([first, second].concat()));
    outcome.is(&["d/a=1", "long name="], &[5, 7]);
    assert!(outcome.reading.rejected[0].reason.contains("--hard-dereference"));
    assert!(outcome.reading.notes[0].contains("1 member with no data"));
    read("a.tar", "", [0; 10240]).is(&[], &[]);
    read("a.tar", "", "text\n").fails(Reason::WrongFormat, "plain text");
}

#[test]
fn a_tar_cut_before_its_end_marker_is_corrupt() {
    let bytes = tar(&[("a", EntryType::Regular, "1"), ("b", EntryType::Regular, "22")]);
    let mut tester = TestReader::new("");
    for length in (2..2048 + 512).step_by(2) {
        let outcome = tester.read("a.tar", &bytes[..length]);
        outcome.fails(Reason::Corrupt, "at byte");
        assert!(["a=1".to_string(), "b=22".into()].starts_with(&outcome.pairs()));
    }
    tester.read("a.tar", [&bytes[..], &[b'x'; 600]].concat()).fails(Reason::Corrupt, "follow the end");
}

#[test]
fn an_endless_long_name_is_refused() {
    let bytes = tar(&[("@", EntryType::GNULongName, &"x".repeat(17 << 20)), ("a", EntryType::Regular, "")]);
    read("a", "", bytes).fails(Reason::Corrupt, "invalid header");
}

#[test]
fn a_sparse_member_with_no_list_of_regions_is_bad() {
    let members = [
        ("x", EntryType::XHeader, "22 GNU.sparse.major=1\n"),
        ("a", EntryType::Regular, "map"),
        ("b", EntryType::Regular, "2"),
    ];
    read("a", "", tar(&members)).is(&["b=2"], &[1]);
}

#[test]
fn a_name_that_a_pax_header_does_not_give_in_full_is_no_key() {
    let cut = "d".repeat(100);
    let members = [
        ("x", EntryType::XHeader, "12 path=a\nb\n"),
        (&cut, EntryType::Regular, "1"),
        ("x", EntryType::XHeader, "22 SCHILY.xattr.a=1\n2\n"),
        ("short", EntryType::Regular, "2"),
    ];
    read("a", "", tar(&members)).is(&["short=2"], &[1]);
}

#[test]
fn a_tar_that_trails_off_into_zeros_is_corrupt() {
    let bytes = tar(&[("a", EntryType::Regular, "1")]);
    read("a", "", [&bytes[..], &[0; 100 << 10]].concat()).is(&["a=1"], &[]);
    read("a", "", [bytes, vec![0; 2 << 20]].concat()).fails(Reason::Corrupt, "zeros");
}

#[test]
fn webdataset_labels_members_by_extension() {
    let bytes = tar(&["a/b.c/1.seg.jpg", "./2.JPG", "README"].map(|path| (path, EntryType::Regular, "v")));
    let outcome = read("a", "--from webdataset", &bytes);
    outcome.is(&["a/b.c/1=v", "./2=v", "README=v"], &[]);
    assert!(
        outcome.taken.iter().map(|record| &record.label[..]).eq(["seg.jpg", "JPG", ""].map(str::as_bytes))
    );
    read("a", "--from webdataset --label jpg", &bytes).is(&["./2=v"], &[]);
    assert!(read("a", "--from webdataset --label png", &bytes).reading.notes[0].contains("none of its 3"));
    read("a", "--label jpg", &bytes).fails(Reason::WrongFormat, "webdataset");
}

#[test]
fn warc_records_are_kept_whole_or_in_part() {
    let old =
        "WARC/0.18\nWARC-Type: warcinfo\nWARC-Record-ID: <urn:1>\nNote: a\n\tb\nContent-Length: 2\n\nhi\n\n";
    let new = warc("http://a/", "WARC/1.0\r\n\r\n", 0);
    let text = [old, &new].concat();
    read("a", "", &text).is(&[&format!("urn:1={old}"), &format!("http://a/={new}")], &[]);
    read("a", "--value body --label warcinfo", &text).is(&["urn:1=hi"], &[]);
    read("a", "--key warc-type --value note", &text).is(&["warcinfo=a b"], &[2]);
}

#[test]
fn warc_reading_resumes_after_a_wrong_length() {
    for error in [-6, -3, -1, 1, 3, 4, 30, 100, 1 << 40] {
        let text = [
            warc("a", "first\r\n", error),
            warc("b", "2", 0),
            warc("c", "3", 0),
            warc("d", "last\r\n", error.max(1)),
        ]
        .concat();
        read("a", "--value body", text).is(&["b=2", "c=3"], &[1, 4]);
    }
    let text = warc("a", "1", 0) + &warc("b", "cut short", 0);
    let outcome = read("a", "--value body", &text[..text.len() - 8]);
    outcome.fails(Reason::Corrupt, "ends early");
    assert_eq!(outcome.pairs(), ["a=1"]);
}

#[test]
fn large_warc_records_stream_and_are_taken_back_if_wrong() {
    let block = "x".repeat(9 << 20);
    let text = |error| warc("a", &block, error) + &warc("b", "2", 0);
    let outcome = read("a", "", text(0));
    assert!(outcome.streamed == 1 && outcome.taken[0].value == warc("a", &block, 0).as_bytes());
    read("a", "--value WARC-Type", text(0)).is(&["a=response", "b=response"], &[]);
    read("a", "--value body", text(-3)).is(&["b=2"], &[1]);
    read("a", "--value body", text(3)).is(&["b=2"], &[1]);
    for error in [4, 6, 40] {
        let outcome = read("a", "", text(error));
        outcome.fails(Reason::Corrupt, "covers other records");
        assert!(outcome.taken.is_empty());
    }
}

#[test]
fn cdb_text_holds_any_bytes() {
    read("a", "", "+3,4:a\nb->->\t\n\n+0,1:->x\n+1,0:c->\n\n+1,1:d->4\n\n")
        .is(&["a\nb=->\t\n", "c=", "d=4"], &[2]);
    read("a", "", "+1,2:phone\t5\n").is(&["+1,2:phone=5"], &[]);
    read("a", "--from cdb", "\n").is(&[], &[]);
    read("a", "--from cdb", "a\t1\n").fails(Reason::WrongFormat, "cdb -d");
}

#[test]
fn cdb_lengths_and_ends_are_checked() {
    let text = "+1,1:a->1\n+1,2:b->22\n\n";
    for length in 1..text.len() {
        read("a", "--from cdb", &text[..length]).fails(Reason::Corrupt, "at byte");
    }
    read("a", "", "+1,18446744073709551615:a->1\n\n").fails(Reason::Corrupt, "ends early");
    let large = "x".repeat(300_000);
    assert_eq!(read("a", "", format!("+1,300000:a->{large}\n\n")).streamed, 1);
    let outcome = read("a", "", format!("+1,299999:a->{large}\n\n"));
    outcome.fails(Reason::Corrupt, "length");
    assert!(outcome.taken.is_empty());
}

#[test]
fn a_volume_label_and_large_records_are_part_of_a_tar() {
    // As GNU tar writes it: no magic, and no size.
    let mut label = Header::new_old();
    label.as_old_mut().name[..6].copy_from_slice(b"backup");
    label.set_entry_type(EntryType::new(b'V'));
    label.set_cksum();
    let mut bytes = [label.as_bytes(), &tar(&[("a", EntryType::Regular, "1")])[..]].concat();
    read("a", "", &bytes).is(&["a=1"], &[]);
    bytes.resize(2 << 20, 0);
    read("a", "", &bytes).is(&["a=1"], &[]);
}

#[test]
fn a_warc_record_may_end_with_one_line_end_or_three() {
    let records =
        [warc("a", "1\r\n", 0), warc("b", "", 0), warc("c", &"3".repeat(9 << 20), 0), warc("d", "4", 0)];
    let standard = read("a", "", records.concat()).taken;
    for end in ["\r\n", "\r\n\r\n\r\n"] {
        let outcome = read(
            "a",
            "",
            records.each_ref().map(|record| record[..record.len() - 4].to_owned() + end).concat(),
        );
        assert!(outcome.reading.bad_records == 0 && outcome.taken.len() == 4 && outcome.taken == standard);
    }
}

#[test]
fn a_bad_warc_record_hides_no_neighbour() {
    let (first, bad, last) = (warc("a", "1", 0), warc("b", "the second block", 0), warc("c", "3", 0));
    let cuts = ("WARC/1.1\r\n".len()..bad.len() - 4).map(|length| bad[..length].to_owned());
    for damaged in cuts.chain([bad.replacen("WARC/1.1", "WXRC/1.1", 1)]) {
        let outcome = read("a", "--value body", [&*first, &damaged, &last].concat());
        assert_eq!(
            (outcome.pairs(), outcome.reading.bad_records),
            (vec!["a=1".into(), "c=3".into()], 1),
            "{damaged:?}"
        );
    }
}
