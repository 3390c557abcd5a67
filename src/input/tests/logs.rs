//! Text with directives, comments, NULs, escapes and records of several lines.

use super::*;

const IIS: &str = "#Software: Microsoft Internet Information Services 10.0\r\n#Version: 1.0\r\n\
    #Date: 2027-01-01 00:00:00\r\n#Fields: date time c-ip cs-uri-stem \r\n2027-01-01 00:00:01 192.0.2.1 /a\r\n\
    #Software: Microsoft Internet Information Services 10.0\r\n#Fields: c-ip cs-uri-stem\r\n192.0.2.2 /\"b\r\n";

#[test]
fn w3c_logs_are_read_by_their_fields_as_these_change() {
    for more in ["", r"-d \x20", r"-d \x20 --skip-lines 3", "--skip-lines 4", "--from csv", "--comment #"] {
        read("u_ex.log", &format!("-k c-ip --value cs-uri-stem {more}"), IIS)
            .is(&["192.0.2.1=/a", "192.0.2.2=/\"b"], &[]);
    }
    read("a", "-k date --value 2", IIS).is(&["2027-01-01=00:00:01"], &[8]);
    read("a", r"--key-regex (192\S+)", IIS)
        .is(&["192.0.2.1=2027-01-01 00:00:01 192.0.2.1 /a", "192.0.2.2=192.0.2.2 /\"b"], &[]);
    let wrong = read("a", "-k ip", IIS);
    wrong.fails(Reason::WrongFormat, "--key ip names no column");
    assert_eq!(
        wrong.reading.fault.unwrap().excerpt.unwrap(),
        "its columns are: date, time, c-ip, cs-uri-stem"
    );

    let cloudfront = "#Version: 1.0\n#Fields: date c-ip agent\n2027-01-01\t192.0.2.1\ta b\n";
    read("a.gz", "-k c-ip --value agent", gzip(cloudfront)).is(&["192.0.2.1=a b"], &[]);
    let proxy = "#Fields: agent c-ip\n\"a b\" 192.0.2.1\na b 192.0.2.2\n";
    read("a", "-k c-ip --value agent", proxy).is(&["192.0.2.1=a b"], &[3]);
    let cut = read("a", "-k c-ip", "#Fields: date c-ip\n2027-01-01 192.0.2.1\n2027-01-02\n");
    cut.is(&["192.0.2.1=2027-01-01 192.0.2.1"], &[3]);
    assert!(!cut.reading.rejected[0].reason.contains("--multiline"));
    let exchange = "#Software: Exchange\n#Fields: subject,sender\n\"a, b\",ann\n";
    read("a", "-k sender --value subject", exchange).is(&["ann=a, b"], &[]);
}

#[test]
fn zeek_and_vcf_need_no_option() {
    let zeek = "#separator \\x09\n#set_separator\t,\n#path\tconn\n#fields\tts\tid.orig_h\n#types\ttime\taddr\n1.5\t192.0.2.1\n#close\t2027\n";
    read("conn.log", "-k id.orig_h", zeek.repeat(2)).is(&["192.0.2.1=1.5\t192.0.2.1"; 2], &[]);
    read("conn.log", "", zeek).is(&["1.5=192.0.2.1"], &[]);
    for count in [1, 3, 10_000] {
        let vcf = format!(
            "##fileformat=VCFv4.2\n{}#CHROM\tPOS\tID\nchr1\t5\trs7\n",
            "##contig=<ID=1>\n".repeat(count)
        );
        read("a.vcf", "-k ID --value chrom", &vcf).is(&["rs7=chr1"], &[]);
        read("a.vcf", "-k #CHROM", &vcf).is(&["chr1=chr1\t5\trs7"], &[]);
    }
}

#[test]
fn other_lines_are_comments_only_when_asked() {
    read("a", "", "#fields\t5\n#ff0000\tred\n").is(&["#fields=5", "#ff0000=red"], &[]);
    let text = "# made today\na\t1\n// b\t2\n#c\t3";
    let outcome = read("a", "", text);
    outcome.is(&["a=1", "// b=2", "#c=3"], &[1]);
    assert!(outcome.reading.rejected[0].reason.contains("--comment '#'"));
    read("a", "--comment # --comment //", text).is(&["a=1"], &[]);
    read("a", "--comment #", "# note\n{\"id\":1}\n#\n").is(&["1={\"id\":1}"], &[]);
    read("a.csv", "--comment #", "# it's \"odd\nk,v\n# b,\"2\na,1\n").is(&["a=a,1"], &[]);
    // The header itself may be a comment, and its mark is no column.
    read("a", "--comment # -k name --value id", "# about\n#id\tname\n#---\n1\tAnn\n").is(&["Ann=1"], &[]);
    read("a", r"-d \x20 -k y --value x", "# x y z\n1 2 3\n").is(&["2=1"], &[]);
    read("a", "-k y --value #", "#\ty\n1\t2\n").is(&["2=1"], &[]);
}

#[test]
fn nuls_outside_lines_are_passed_over() {
    for count in [1, 280, 700_000] {
        let nuls = "\0".repeat(count);
        let outcome =
            read("a", "--max-record-size 100", format!("{nuls}ann\t1\n{nuls}bo\t\02\n{nuls}\ncy\t3\n\0"));
        outcome.is(&["ann=1", "bo=\x002", "cy=3"], &[]);
        assert!(outcome.reading.notes[0].contains("NUL"));
        read("a", r"--key-regex ^(\S+)", format!("{nuls}ann in\n{nuls}bo in\n"))
            .is(&["ann=ann in", "bo=bo in"], &[]);
        read("a", "", format!("{nuls}{{\"id\":1}}\n")).is(&["1={\"id\":1}"], &[]);
        read("a.csv", "", format!("{nuls}k,v\n{nuls}a,1\n")).is(&["a=a,1"], &[]);
        read("a", "", &nuls).fails(Reason::WrongFormat, "only NUL");
    }
    read("a", "", format!("a\t1\n{}", "\0".repeat(4096))).is(&["a=1"], &[2]);
    read("a", "--encoding binary", "\0a\t1\n").is(&["\0a=1"], &[]);
}

#[test]
fn a_stack_trace_joins_its_log_line() {
    let trace = "java.io.IOException: no\n\tat a.B.c(B.java:1)\n\nCaused by: x\n\t... 2 more";
    let log = format!("  lost\nann failed\n{trace}\n\nbo in\n");
    let joined = format!("ann=ann failed\n{trace}");
    for text in [log.clone(), log.replace('\n', "\r\n")] {
        read("a", r"--key-regex ^(\S+) --multiline", text).is(&[&joined, "bo=bo in"], &[1]);
    }
    let bad = read("a", r"--key-regex ^(ann|bo)\s", &log).reading.rejected;
    assert!(!bad[0].reason.contains("--multiline") && bad[1].reason.contains("--multiline"));
    read("a", r"--key-regex ^(\S+) --multiline --max-record-size 30", &log).is(&["bo=bo in"], &[1, 2]);
    read("a", "--multiline", format!("a\t1\n{trace}\nb\t2")).is(&[&format!("a=1\n{trace}"), "b=2"], &[]);
    read("a", "--multiline", "{\"id\":1}\nOops\n{\"id\":2}\n")
        .is(&["1={\"id\":1}\nOops", "2={\"id\":2}"], &[]);
}

#[test]
fn sparks_escaped_quotes_are_named_and_then_read() {
    let text = "id,note,n\na,\"say \\\"hi\\\", \\\\\",1\nb,plain,2\nc,\"two\n\\\"lines\\\"\",3\n";
    let outcome = read("a.csv", "--value note", text);
    outcome.is(&["b=plain"], &[2, 4, 5]);
    assert!(outcome.reading.rejected[0].reason.contains(r"--escape '\'"));
    read("a.csv", r"--value note --escape \", text)
        .is(&["a=say \"hi\", \\", "b=plain", "c=two\n\"lines\""], &[]);
    // Outside quotes, Spark writes a backslash as it is.
    let paths = "id,from,to\na,C:\\dir\\,\\\\host\\new\nb,x,D:\\\nc,y,z\n";
    for options in ["", r"--escape \"] {
        read("a.csv", &format!("--value from --value to {options}"), paths)
            .is(&[r"a=C:\dir\", r"a=\\host\new", "b=x", r"b=D:\", "c=y", "c=z"], &[]);
    }
}

#[test]
fn mysqls_escaped_line_ends_are_named_and_then_read() {
    let rows = ["1\tone\\\ntwo\\\n\\\nthree\tx", "2\ta\\\tb\\\\\ty", "3\t\\N\tz"];
    for order in [[0, 1, 2], [2, 0, 1], [2, 1, 0]] {
        let text = order.map(|row| rows[row].to_owned() + "\n").concat();
        let outcome = read("a", "--value 3", &text);
        assert!(outcome.pairs().iter().all(|pair| pair == "3=z"), "{:?}", outcome.pairs());
        assert_eq!(
            outcome.reading.rejected.iter().filter(|bad| bad.reason.contains(r"--escape '\'")).count(),
            2
        );
        let values = order.map(|row| ["x=one\ntwo\n\nthree", "y=a\tb\\", r"z=\N"][row]);
        read("a", r"-k 3 --value 2 --escape \", &text).is(&values, &[]);
        read("a.csv", r"-k 3 --value 2 --no-header --escape \", text.replace('\t', ","))
            .is(&values.map(|pair| &*pair.replace('\t', ",").leak()), &[]);
    }
    read("a", "", "a\t1\nb\tone\\\ntwo\nc\t3\n").is(&["a=1", "c=3"], &[2]);
    read("a", "--escape none", "b\tone\\\ntwo\n").is(&["b=one\\"], &[2]);
    read("a", r"--escape \", "a\\tb\tone\\\ntwo\n").is(&["a\tb=one\\\ntwo"], &[]);
    read("a", "", "a\tC:\\\nb\tD:\\\nc\\\tx\ty\\\n\n").is(&[r"a=C:\", r"b=D:\", "c\\=x\ty\\"], &[]);
}

#[test]
fn each_value_is_labelled_with_its_field() {
    let labelled = |name, options, text: &str| -> Vec<String> {
        let outcome = read(name, options, text);
        let labels = outcome.taken.iter().map(|record| String::from_utf8_lossy(&record.label));
        labels.zip(outcome.pairs()).map(|(label, pair)| format!("{label}:{pair}")).collect()
    };
    let json = "{\"id\":\"k\",\"a\":1,\"b\":\"2\"}\n";
    for (name, text) in
        [("a.tsv", "id\ta\tb\nk\t1\t2\n"), ("a.csv", "id,a,b\nk,1,\"2\"\n"), ("a.jsonl", json)]
    {
        assert_eq!(labelled(name, "--value b --value a", text), ["b:k=2", "a:k=1"]);
        assert_eq!(labelled(name, "--value b", text), [":k=2"]);
        assert_eq!(labelled(name, "--value b --value a --set-label L", text), ["L:k=2", "L:k=1"]);
    }
    let warc = super::archives::warc("k", "hi", 0);
    assert_eq!(
        labelled("a", "--value warc-type --value body --label response", &warc),
        ["warc-type:k=response", "body:k=hi"]
    );
    assert_eq!(labelled("a", "--from files --set-label L", "x"), ["L:a=x"]);
    let outcome = read("a", "--value c --value a", json);
    outcome.is(&["k=1"], &[1]);
    assert!(outcome.reading.rejected[0].reason.contains("--value c"));
}
