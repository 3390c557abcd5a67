//! TSV, CSV and log lines.

use super::*;

#[test]
fn tsv_splits_at_the_first_tab() {
    read("a", "", "a\t1\t\"2\n\n \t \nb\t\n\t\t\nno tab\n\tno key\nc\t3")
        .is(&["a=1\t\"2", " = ", "b=", "c=3"], &[6, 7]);
    read("a", r"-d \x01", "a\x011\n").is(&["a=1"], &[]);
}

#[test]
fn tsv_columns_go_by_number_or_name() {
    let text = "ID\t Name \tcity\n1\tAnn\tOslo\n2\t\tRome\n3\n";
    read("a", "-k name", text).is(&["Ann=1\tAnn\tOslo"], &[3, 4]);
    read("a", "-k name -k absent -k city --value 1", text).is(&["Ann=1", "Rome=2"], &[4]);
    read("a", "-k id", text).is(&["1=Ann\tOslo", "2=\tRome"], &[4]);
    assert_eq!(read("a", "--header", text).reading.header.unwrap(), "ID\t Name \tcity");
    read("a", "-k town", text).fails(Reason::WrongFormat, "--key town names no column");
    read("a", "-k id", "\"v\"\t\"id\"\n1\t\"a\"\n").is(&["a=1\t\"a\""], &[]);
    read("a", "--from tsv -k id", "\"id\"\t\"v\"\n").fails(Reason::WrongFormat, "--from csv");
    read("a", "--value v", "k\tv\n  \na\t1\n").is(&["a=1"], &[]);
    read("a", "-k 0", text).fails(Reason::WrongFormat, "from 1");
    read("a", "-k id", "Id\tID\n1\t2\n").fails(Reason::WrongFormat, "both named");
    read("a", "--header", format!("Title\n{text}")).fails(Reason::WrongFormat, "--skip-lines");
}

#[test]
fn values_are_decoded() {
    let outcome = read("a", "--decode base64", "a\taGk=\nb\taGk\nc\t!!\nd\tPz8-\ne\t\n");
    outcome.is(&["a=hi", "b=hi", "d=??>", "e="], &[3]);
    assert_eq!(outcome.taken[0].kind, Kind::Blob);
    read("a.csv", "--decode hex --value v", "k,v\na,\"4a4B\"\nb,4\n").is(&["a=JK"], &[3]);
    read("a", "--decode base64 --value v", "{\"id\":1,\"v\":null}\n{\"id\":2,\"v\":\"aGk=\"}")
        .is(&["2=hi"], &[1]);
    read("a.csv", "--decode hex", "k,v\na,4a\n").fails(Reason::WrongFormat, "--value");
}

#[test]
fn marks_and_line_ends_change_nothing() {
    let utf16 =
        |bytes: fn(u16) -> [u8; 2], text: &str| text.encode_utf16().flat_map(bytes).collect::<Vec<_>>();
    let text = "\u{feff}é\t1\r\nb\t2";
    for bytes in [text.into(), utf16(u16::to_le_bytes, text), utf16(u16::to_be_bytes, text)] {
        let outcome = read("a", "--encoding latin1", &bytes);
        outcome.is(&["é=1", "b=2"], &[]);
        assert_eq!(outcome.reading.digest, Some(digest(&bytes)));
        read("a", "", gzip(bytes)).is(&["é=1", "b=2"], &[]);
    }
    let unmarked = utf16(u16::to_le_bytes, "a\t1\n");
    read("a", "", &unmarked).fails(Reason::WrongFormat, "--encoding utf-16le");
    read("a", "--encoding utf-16le", &unmarked).is(&["a=1"], &[]);
    read("a", "-k id", "v\tid\r\r\n1\ta\r\r\n").is(&["a=1\ta"], &[]);
    read("a.csv", "-k id", "v,id\r\r\n1,\"a\"\r\r\n").is(&["a=1,\"a\""], &[]);
}

#[test]
fn tsv_has_quotes_where_only_they_make_sense_of_a_row() {
    let pandas = "id\ttext\tn\na\t\"5\"\" disk\"\t1\nb\t\"x\ty\"\t2\nc\t\"one\ntwo\"\t3\nd\t\"Hi\"\t4\n";
    read("a", "--value text", pandas).is(&["a=5\" disk", "b=x\ty", "c=one\ntwo", "d=\"Hi\""], &[]);
    read("a", "-k n --value id", pandas).is(&["1=a", "2=b", "3=c", "4=d"], &[]);
    read("a", "--from tsv --value text", "id\ttext\na\t\"5\"\"\"\n").is(&["a=\"5\"\"\""], &[]);
    let titles = "id\ttitle\na\t\"Open\nb\tShut\"\nc\t\"Weird\" Al\nd\t\"Last\n";
    read("a", "--value title", titles).is(&["a=\"Open", "b=Shut\"", "c=\"Weird\" Al", "d=\"Last"], &[]);
}

#[test]
fn carriage_returns_alone_end_lines_unless_newlines_do_too() {
    read("a", "", "a\t1\rb\t2\r").is(&["a=1", "b=2"], &[]);
    read("a.csv", "-k id", "v,id\r1,a\r2,b").is(&["a=1,a", "b=2,b"], &[]);
    for text in ["a\t1\rb\t2\r\n", "a\t1\rb\t2\n\n"] {
        for options in ["", "--skip-lines 1", "--from csv --skip-lines 1"] {
            read("a", options, text).fails(Reason::WrongFormat, "carriage returns");
        }
    }
    read("a", "", "a\t1\r1\nb\t2").is(&["a=1\r1", "b=2"], &[]);
}

#[test]
fn joined_files_keep_their_marks_and_headers_out_of_the_records() {
    read("a", "", "\u{feff}a\t1\r\n\u{feff}b\t2\r\n\u{feff}").is(&["a=1", "b=2"], &[]);
    read("a", "--encoding binary", "a\t1\n\u{feff}b\t2\n").is(&["a=1", "\u{feff}b=2"], &[]);
    read("a", "--header", "k\tv\na\t1\n\u{feff}k\tv\nb\t2\n").is(&["a=1", "b=2"], &[3]);
    read("a.csv", "", "\u{feff}\"k\",v\na,1\n".repeat(2)).is(&["a=a,1", "a=a,1"], &[3]);
    read("a", "", "\u{feff}{\"id\":1}\n".repeat(2)).is(&["1={\"id\":1}"; 2], &[]);
}

#[test]
fn a_pattern_does_not_cut_a_key_at_a_byte_that_is_not_utf8() {
    let text = b"Jos\xe9 in\nJos \xe9 out\n";
    let keys = |outcome: TestReading| Vec::from_iter(outcome.taken.into_iter().map(|record| record.key));
    let outcome = read("a", r"--key-regex ^(\S+)", text);
    assert!(outcome.reading.rejected[0].reason.contains("--encoding"));
    assert_eq!(outcome.taken[0].value, b"Jos \xe9 out");
    assert_eq!(keys(outcome), [b"Jos"]);
    assert_eq!(keys(read("a", r"--key-regex ^(\S+) --encoding binary", text)), [&b"Jos\xe9"[..], b"Jos"]);
    assert_eq!(keys(read("a", r"--key-regex ^.*\s(\w+)$", text)), [&b"in"[..], b"out"]);
}

#[test]
fn a_long_preamble_is_a_title_and_an_inch_mark_is_none() {
    let table = "id,a,b\n".to_owned() + &"k,1,2\n".repeat(20);
    for preamble in ["# note\n".repeat(11), "Balance,12\n".repeat(8)] {
        read("a.csv", "", preamble + &table).fails(Reason::WrongFormat, "--skip-lines");
    }
    read("a.csv", "", "id,name\na,5\" disk\nb,cable\nc,plug\n")
        .is(&["a=a,5\" disk", "b=b,cable", "c=c,plug"], &[]);
}

#[test]
fn keys_must_be_utf8_but_values_need_not() {
    let text = b"caf\xe9\t1\nb\t\xe9\n";
    let outcome = read("a", "", text);
    assert!(outcome.reading.rejected[0].reason.contains("--encoding"));
    assert_eq!(outcome.taken[0].value, b"\xe9");
    read("a", "--encoding windows-1252", text).is(&["café=1", "b=é"], &[]);
    assert_eq!(read("a", "--encoding binary", text).taken[0].key, b"caf\xe9");
}

#[test]
fn long_lines_and_keys_cost_only_themselves() {
    let long = "x".repeat(700_000);
    read("a", "--max-record-size 4", format!("a\t12\r\nb\t123\nc\t{long}\nd\t1\ne\t{long}"))
        .is(&["a=12", "d=1"], &[2, 3, 5]);
    read("a", "", format!("{long}\t1\nb\t{long}\n")).is(&[&format!("b={long}")], &[1]);
}

#[test]
fn only_the_first_bad_records_are_listed() {
    let reading = read("a", "", "secret\n".repeat(150) + "a\t1\n").reading;
    assert_eq!((reading.bad_records, reading.rejected.len()), (150, 100));
    assert!(!reading.rejected[0].reason.contains("secret"));
}

#[test]
fn an_input_with_no_sound_record_names_the_remedy() {
    let outcome = read("a", "", "secret,1\n");
    outcome.fails(Reason::WrongFormat, "--from csv");
    let fault = outcome.reading.fault.unwrap();
    assert!(!fault.detail.contains("secret") && fault.excerpt.unwrap() == "it starts: secret,1");
    read("a", "", "GET /index.html\n").fails(Reason::WrongFormat, "--key-regex");
    read("a", "", b"\x89PNG\r\n\x1a\na\tb\n").fails(Reason::WrongFormat, "PNG");
    read("a", "", b"\x01\0\0\x02\na\tb\n").fails(Reason::WrongFormat, "binary data");
}

#[test]
fn log_lines_are_keyed_by_a_pattern() {
    read("a.json", r"--key-regex user=(\w+)", "x user=ann y\nnone\n\n").is(&["ann=x user=ann y"], &[2]);
}

#[test]
fn csv_keeps_rows_as_written() {
    let text = "id,note\r\n\"a \"\"b\"\"\",\"1,\r\n2\"\r\n,\r\n \"\",x\r\n\"\",y\r\nc,5\" nail\r\n";
    read("a.csv", "", text)
        .is(&["a \"b\"=\"a \"\"b\"\"\",\"1,\r\n2\"", " \"\"= \"\",x", "c=c,5\" nail"], &[6]);
    read("a.CSV.1", "-k note --value ID", text).is(&["1,\r\n2=a \"b\"", "x= \"\"", "y=", "5\" nail=c"], &[]);
    read("a.csv-20270101.gz", "--no-header", gzip("a,1\n")).is(&["a=a,1"], &[]);
}

#[test]
fn a_stray_quote_costs_one_line() {
    read("a.csv", "", "k,v\na,\"open\nb,2\nc,\"3\"\nd,\"x\"y\ne,\"open\nf,6\n")
        .is(&["b=b,2", "c=c,\"3\"", "f=f,6"], &[2, 5, 6]);
}

#[test]
fn the_lines_of_a_long_cell_are_not_taken_for_rows() {
    let text = format!("k,v\na,\"{}\"\nb,2\nc\n", "x,y\n".repeat(10));
    read("a.csv", "--max-record-size 20", text).is(&["b=b,2"], &[2, 14]);
}

#[test]
fn csv_rows_that_would_mislead_are_bad() {
    read("a.csv", "--value city", "name,city\nAnn,Oslo\nDoe, J,Rome\nname,city\nBo,Bern,,\nTotal\n")
        .is(&["Ann=Oslo", "Bo=Bern"], &[3, 4, 6]);
}

#[test]
fn spreadsheet_habits_are_read_or_named() {
    read("a.csv", "", "k;v\na;1,5\n").fails(Reason::WrongFormat, "-d ';'");
    read("a.csv", "", "\"k\";\"v\"\n\"a\";\"1\"\n").fails(Reason::WrongFormat, "-d ';'");
    read("a.csv", "", "k\tv\na\t1\n").fails(Reason::WrongFormat, "-d tab");
    read("a.csv", "", "Report\nof May\nk;v\na;1\n").fails(Reason::WrongFormat, "-d ';'");
    read("a.csv", "-d ;", "k;v\na;1,5\n").is(&["a=a;1,5"], &[]);
    read("a.csv", "", "sep=;\nk;v\na;1\n").is(&["a=a;1"], &[]);
    read("a.csv", "", "\n,,\nk,v\n\na,1\n,\n").is(&["a=a,1"], &[]);
    read("a.csv", "", "k\na\nb\n").is(&["a=a", "b=b"], &[]);
    read("a.csv", "", "k,v\ra,1\r").is(&["a=a,1"], &[]);
    for title in ["Report", "Report,,", "Report of 3 May, 2027"] {
        let text = format!("{title}\nk,v,w\na,1,2\n");
        read("a.csv", "", &text).fails(Reason::WrongFormat, "--skip-lines");
        read("a.csv", "--skip-lines 1", &text).is(&["a=a,1,2"], &[]);
    }
}

#[test]
fn random_tables_come_back_cell_for_cell() {
    let mut random = fastrand::Rng::with_seed(2);
    let mut cell = || {
        (0..random.usize(0..6))
            .map(|_| random.choice(["a", ",", "\"", "\n", "\r\n", " "]).unwrap())
            .collect::<String>()
    };
    let quote = |cell: &str| {
        if cell.contains([',', '"', '\n']) {
            format!("\"{}\"", cell.replace('"', "\"\""))
        } else {
            cell.into()
        }
    };
    let rows: Vec<_> = (0..30_000).map(|_| [cell(), cell() + "k", cell()]).collect();
    let text: String =
        rows.iter().map(|row| row.each_ref().map(|cell| quote(cell)).join(",") + "\n").collect();
    let outcome = read("a.csv", "-k b --value c", format!("a,b,c\n{text}"));
    assert!(
        outcome.pairs() == rows.iter().map(|[_, key, value]| format!("{key}={value}")).collect::<Vec<_>>()
    );
}

#[test]
fn the_one_reading_that_has_the_named_columns_is_taken() {
    for delimiter in [";", "\t", "|", ",", ", ", "; "] {
        let table = "n,customer\n1,\"Doe, J\"\n"
            .replace(",c", &format!("{delimiter}c"))
            .replace(",\"", &format!("{delimiter}\""));
        for title in ["", "Customer\n\n", "Report of 3 May, 2027\n", "# a\n# b\n# c\n# d\n"] {
            let outcome = read("a.csv", "-k customer --value n", format!("{title}{table}"));
            outcome.is(&["Doe, J=1"], &[]);
            assert_eq!(outcome.reading.notes.len(), usize::from(!title.is_empty()));
        }
    }
    read("export.txt", "-k customer --value n", "n,customer\n1,\"Ann\"\n").is(&["Ann=1"], &[]);
    read("a.csv", "-k 2 --value 1", "n;customer\n1,5;Ann\n").is(&["Ann=1,5"], &[]);
    read("a.csv", "-d , -k customer", "n;customer\n1;Ann\n").fails(Reason::WrongFormat, "names no column");
    // The rows above are another table, which must not be lost in silence.
    let joined = "a,b\n".to_owned() + &"1,2\n".repeat(5) + "n,customer\n1,Ann\n";
    read("a.csv", "-k customer", joined).fails(Reason::WrongFormat, "--skip-lines");
}

#[test]
fn a_header_may_be_padded_or_lack_its_last_name() {
    read("a.csv", "", "id,name,\n1,Ann,x\n2,Bo,y\n").is(&["1=1,Ann,x", "2=2,Bo,y"], &[]);
    read("a.csv", "-k name --value 3", "id,name,\n1,Ann,x\n").is(&["Ann=x"], &[]);
    read("a.csv", "", "Sales,May,\nid,name,n\n1,Ann,5\n2,Bo,6\n").fails(Reason::WrongFormat, "--skip-lines");
    read("a.csv", "-k 2 --value 1", "id, name\n1, Ann\n2, \"B, o\" \n").is(&["Ann=1", "B, o=2"], &[]);
    read("a.csv", "-k 2 --value 1 --no-header", "1, Ann\n").is(&["Ann=1"], &[]);
    read("a.csv", "-k 2 --value 1", "id,name\n1, Ann\n").is(&[" Ann=1"], &[]);
    // R writes no name over its row names, which puts every other name over the wrong column.
    read("a", "-k name", "id\tname\nr1\t1\tAnn\nr2\t2\tBo\n").fails(Reason::WrongFormat, "--no-header");
}

#[test]
fn a_first_row_that_looks_like_the_others_is_not_dropped() {
    let headless = [
        "ann,30\nbo,4.5\n",
        "user1,x\nuser22,y\n",
        "ann,Oslo\nbo,Rome\ncy,Oslo\n",
        "a@example.com,x\nb@example.org,y\n",
        "ann,,2027-01-01\nbo,5,2027-01-02\n",
        "ann,30\n",
    ];
    for text in headless {
        read("part-0.csv", "", text).fails(Reason::WrongFormat, "--no-header");
        read("part-0.csv", "-k 2", text).fails(Reason::WrongFormat, "--no-header");
        assert_eq!(read("part-0.csv", "--no-header", text).taken.len(), text.lines().count());
        assert_eq!(read("part-0.csv", "--header", text).taken.len(), text.lines().count() - 1);
    }
    for (text, is_assumed) in
        [("id,2026\n1,5\n", false), ("user,note\nu1,x\n", false), ("name,city\nann,Oslo\n", true)]
    {
        let outcome = read("a.csv", "", text);
        assert_eq!((outcome.taken.len(), outcome.reading.header_is_assumed), (1, is_assumed), "{text}");
    }
}

#[test]
fn the_lines_of_a_cell_with_a_stray_quote_are_bad_and_no_rows() {
    for cell in [
        "\"one\nsays 5\" disk\nthree, four\nend, here\"",
        "\"a 5\" disk\nx, y\nz, \"w\"\nend\"",
        "\"one\nx, y\ntwo\nthree",
    ] {
        let lines: Vec<_> = (3..).take(cell.lines().count()).collect();
        read("a.csv", "", format!("k,v\na,1\nb,{cell}\nc,3\nd,\"4\"\n"))
            .is(&["a=a,1", "c=c,3", "d=d,\"4\""], &lines);
    }
    read("a.csv", "", "k,v\na,\"5\" disk\"\nb,2\nc,\"7\" disk\"\nd,4\nTotal\n")
        .is(&["b=b,2", "d=d,4"], &[2, 4, 6]);
}

#[test]
fn a_header_has_a_limit() {
    let outcome = read("a.csv", "", "a,".repeat(9 << 20));
    outcome.fails(Reason::WrongFormat, "longer than 16 MiB");
    let names: Vec<_> = (0..30_000).map(|column| format!("c{column}")).collect();
    read("a.csv", "-k c29999 --value c0", format!("{}\nv{}k\n", names.join(","), ",".repeat(29_999)))
        .is(&["k=v"], &[]);
}

#[test]
fn a_container_is_never_read_as_text() {
    let tar = super::archives::tar(&[("a", tar::EntryType::Regular, "k\tv\n")]);
    let containers =
        [tar, super::archives::warc("a", "k\tv", 0).into(), super::parquet::from_engine("types-spark")];
    for (bytes, from) in containers.iter().zip(["tsv", "csv", "jsonl"]) {
        read("a", &format!("--from {from}"), bytes).fails(Reason::WrongFormat, "leave --from out");
    }
    let jpeg = read("a", "--from tsv", b"\xff\xd8\xff\xe0\0\x10JFIF\0\nk\tv\n");
    jpeg.fails(Reason::WrongFormat, "a JPEG image");
    assert_eq!(jpeg.reading.fault.unwrap().excerpt, None);
}
