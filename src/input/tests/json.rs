use super::*;

#[test]
fn the_key_is_the_field_key_or_else_id() {
    let text = "{\"id\":1,\"key\":\"a\"}\n\n {\"x\":{\"key\":0}, \"id\": 9007199254740993}\r\n{\"\\u0069d\":\"\\u00e9\\n\"}";
    let keys: Vec<_> = read("a", "", text).taken.into_iter().map(|record| record.key).collect();
    assert_eq!(keys, ["a", "9007199254740993", "é\n"].map(str::as_bytes));
    read("a", "", "{\"id\":1.50} \n").is(&["1.50={\"id\":1.50} "], &[]);
}

#[test]
fn paths_reach_into_objects_and_arrays() {
    let line = r#"{"a":{"b":[7,{"c":"x\ty"}],"0":"zero"},"p/q":1,"id.h":"flat"}"#;
    read("a", "-k a.b.0 --value /a/b/1/c", line).is(&["7=x\ty"], &[]);
    read("a", "-k absent -k .a.0 --value a.b", line).is(&[r#"zero=[7,{"c":"x\ty"}]"#], &[]);
    read("a", "-k /p~1q --value id.h", line).is(&["1=flat"], &[]);
    read("a", "-k a.b.0 --value a", r#"{"a":{"b":[1]}}"#).is(&[r#"1={"b":[1]}"#], &[]);
    read("a.json", "-k 0 --value 1 --decode base64", r#"["k","Pz8\/"]"#).is(&["k=???"], &[]);
}

#[test]
fn the_last_field_of_a_name_counts_with_all_under_it() {
    read("a", "-k id --value v", r#"{"id":1,"v":2,"id":3}"#).is(&["3=2"], &[]);
    for last in ["{}", "null", r#"{"c":2}"#] {
        read("a", "-k a.b -k id --value id", format!(r#"{{"id":7,"a":{{"b":1}},"a":{last}}}"#))
            .is(&["7=7"], &[]);
    }
}

#[test]
fn bad_lines_cost_only_themselves() {
    let deep = format!("{{\"id\":1,\"a\":{}}}", "[".repeat(100_000));
    let bad = [
        r#"{"id":1,"#,
        r#"{"id":null}"#,
        r#"{"id":[1]}"#,
        r#"{"id":""}"#,
        "{}",
        "5",
        r#"{"id":1}{"id":2}"#,
        r#"{"id":1,"a":tru}"#,
        &deep,
    ];
    read("a", "", bad.join("\n") + "\n{\"id\":3}").is(&[r#"3={"id":3}"#], &[1, 2, 3, 4, 5, 6, 7, 8, 9]);
}

#[test]
fn what_lies_outside_the_key_is_kept_as_it_is() {
    let line = b"{\"id\":1,\"caf\xe9\":\"\xe9 \\ud83d cut\",\"n\":1e999}";
    assert_eq!(read("a", "", line).taken[0].value, line);
}

#[test]
fn documents_name_the_option_that_reads_them() {
    let documents = [
        "[\n{\"id\":1},\n{\"id\":2}\n]",
        "[{\"id\":1},\n{\"id\":2}\n]",
        "{\n \"id\": 1\n}",
        r#"[{"id":1}]"#,
        r#"{"Records":[{"id":1}]}"#,
    ];
    for document in documents {
        read("a.json", "", document).fails(Reason::WrongFormat, "--records");
        read("a", "", document).fails(Reason::WrongFormat, "--records");
    }
}

#[test]
fn records_are_the_elements_of_an_array() {
    let text = r#"{"x":["]",{"Records":[{"id":0}]}],"Records":[{"id":"a\"}"}, 5,{"id": 2}],"y":1} {"Records":[]} {} {"Records":[{"id":3}]}"#;
    read("a", "--records Records", text)
        .is(&[r#"a"}={"id":"a\"}"}"#, r#"2={"id": 2}"#, r#"3={"id":3}"#], &[2, 4]);
    read("a", "--records x.1.Records", text).is(&[r#"0={"id":0}"#], &[2, 3, 4]);
    read("a", "--records .", "[\n {\n  \"id\": \"a\\\\\",\n \"b\": \"c d\"\n },{\"id\":1\n2}\n]\n{\"id\":2}")
        .is(&[r#"a\={"id":"a\\","b":"c d"}"#, r#"2={"id":2}"#], &[2]);
    read("a", "--records absent", text).fails(Reason::WrongFormat, "no array");
    read("a", "--records .", "a\t1\n").fails(Reason::WrongFormat, "not a JSON document");
}

#[test]
fn a_document_may_be_far_larger_than_a_record() {
    let elements: Vec<_> = (0..40_000).map(|number| format!(r#"{{"id":{number},"s":"\\\"]"}}"#)).collect();
    let long = format!(r#"{{"id":"{}"}}"#, "x".repeat(400_000));
    let outcome = read(
        "a",
        "--records r --max-record-size 100",
        format!(r#"{{"a":{long},"r":[{long},{}]}}"#, elements.join(",")),
    );
    assert_eq!((outcome.reading.fault, outcome.reading.bad_records), (None, 1));
    assert!(outcome.taken.iter().map(|record| &record.value[..]).eq(elements.iter().map(String::as_bytes)));
}

#[test]
fn a_cut_document_is_corrupt() {
    let text = r#"{"r":[{"id":1},{"id":2}],"n":1}"#;
    for length in 1..text.len() {
        read("a", "--records r", &text[..length]).fails(Reason::Corrupt, "ends early");
    }
    read("a", "--records .", r#"[{"id":1} {"id":2}]"#).fails(Reason::Corrupt, "expected `,`");
}

#[test]
fn a_dump_keeps_kinds_and_labels() {
    let text = r#"{"key":"a","value":"x\n"}
        {"key_base64":"/w==","label":"png","value_base64":"AAE="}
        {"key":"c","value_base64":"6Q==","text":true}
        {"key":"d"}"#;
    let taken = |key: &[u8], label: &str, kind, value: &[u8]| OwnedRecord {
        key: key.into(),
        label: label.into(),
        kind,
        value: value.into(),
    };
    let all = [
        taken(b"a", "", Kind::Text, b"x\n"),
        taken(b"\xff", "png", Kind::Blob, b"\0\x01"),
        taken(b"c", "", Kind::Text, b"\xe9"),
    ];
    let outcome = read("a", "--from dump", text);
    assert_eq!((&outcome.taken[..], outcome.reading.bad_records), (&all[..], 1));
    assert_eq!(read("a", "--from dump --label png", text).taken, all[1..2]);
}

#[test]
fn numbers_that_python_writes_are_stored_as_written() {
    let digits = "7".repeat(5000);
    for number in [
        "NaN",
        "-Infinity",
        "[Infinity]",
        &digits,
        &format!("-{digits}.5e3"),
        &format!("\"\\u00e9{digits}\""),
    ] {
        let line = format!(r#"{{"n":{number},"id":1}}"#);
        read("a", "", &line).is(&[&format!("1={line}")], &[]);
    }
    read("a", "-k n --value v", format!("{{\"n\":{digits},\"v\":NaN}}")).is(&[&format!("{digits}=NaN")], &[]);
    let bad = ["NaN".into(), format!("0{digits}"), format!("{digits}."), format!("{digits}.1.2")];
    read("a", "", bad.map(|id| format!("{{\"id\":{id}}}\n")).concat() + "{\"id\":5}")
        .is(&["5={\"id\":5}"], &[1, 2, 3, 4]);
}

#[test]
fn a_missing_field_shows_those_that_are_there() {
    for options in ["-k user_id", "-k ts --value user_id"] {
        let fault = read("a", options, r#"{"user":{"id":1,"tags":[2]},"ts":3}"#).reading.fault.unwrap();
        assert!(!fault.detail.contains("user.id"));
        assert_eq!(fault.excerpt.unwrap(), "its fields are: user.id, user.tags, ts");
    }
    read("a", "--value v", r#"{"id":1,"v":"\ud83d"}"#).fails(Reason::WrongFormat, "leave out --value");
}

#[test]
fn elements_that_a_stray_quote_covers_are_each_counted() {
    let text = r#"[{"id":1,"a":"5" disk"}, {"id":2,"a":"x"}, {"id":3,"a":"7" disk"}, {"id":4}]"#;
    read("a", "--records .", text).is(&[r#"4={"id":4}"#], &[1, 2, 3]);
}
