//! Files as programs and people really write them. Those that need an option are in `advice`.

use super::user::{fixture, given, made};

#[test]
fn headers_in_directives_need_no_option() {
    let iis = "#Software: IIS\n#Version: 1.0\n#Date: 2027\n#Fields: date c-ip uri\n1 ann /a\n\
               #Software: IIS\n#Fields: c-ip date\nbo 2\n";
    for options in ["--key c-ip", "-d ' ' --key c-ip --skip-lines 3"] {
        given("u_ex.log", iis).gets(options, &[("ann", "1 ann /a"), ("bo", "bo 2")]);
    }
    given("conn.log", "#separator \\x09\n#fields\tts\tuid\n#types\ttime\tstring\n1\tC1\n#close\t2027\n")
        .gets("--key uid", &[("C1", "1\tC1")]);
    given("cloudfront", "#Version: 1.0\n#Fields: date c-ip agent\n1\tann\ta b\n")
        .gets("--key c-ip --value agent", &[("ann", "a b")]);
    let vcf = |notes: usize, id: &str| {
        format!("##fileformat=VCFv4.2\n{}#CHROM\tPOS\tID\n1\t7\t{id}\n", "##note=x\n".repeat(notes))
    };
    given("a.vcf", vcf(1, "rs1"))
        .and("b.vcf", vcf(3, "rs2"))
        .gets("--key ID --value CHROM", &[("rs1", "1"), ("rs2", "1")]);
}

#[test]
fn nuls_that_truncation_leaves_are_passed_over() {
    given("a.log", format!("{}ann in\n{}bo in\n", "\0".repeat(280), "\0".repeat(30)))
        .gets(r"--key-regex '^(\S+)'", &[("ann", "ann in"), ("bo", "bo in")]);
}

#[test]
fn numbers_that_json_lacks_are_stored_as_written() {
    let lines = [r#"{"id":1,"x":NaN,"y":-Infinity}"#, &format!(r#"{{"id":2,"x":{}}}"#, "9".repeat(5000))];
    given("a", lines.join("\n")).gets("", &[("1", lines[0]), ("2", lines[1])]);
}

#[test]
fn hadoops_folders_and_classes() {
    let sequence = |key_class: &str, key: &[u8], value: &str| {
        let text = |text: &str| [&[text.len() as u8], text.as_bytes()].concat();
        let sizes = [key.len() + 1 + value.len(), key.len()].map(|size| (size as u32).to_be_bytes()).concat();
        let classes = [text(key_class), text("org.apache.hadoop.io.Text")].concat();
        [&b"SEQ\x06"[..], &classes, &[0; 22], &sizes, key, &text(value)].concat()
    };
    let keyed = |value| sequence("org.apache.hadoop.io.Text", b"\x01k", value);
    given("part-0/data", keyed("v")).and("part-0/index", keyed("128")).gets("", &[("k", "v")]);
    given("a", sequence("org.apache.hadoop.hbase.io.ImmutableBytesWritable", b"\0\0\0\x03row", "v"))
        .gets("", &[("row", "v")]);
    given("000000_0", sequence("org.apache.hadoop.io.BytesWritable", &[0; 4], "7\x01Ann"))
        .gets(r"--from tsv -d '\x01'", &[("7", "Ann")]);
    given("a", fixture("parquet/types-spark.parquet")).hears("--from tsv", &["Parquet"]);
}

#[test]
fn legacy_lz4_and_loose_warc_line_ends_are_read() {
    given("a.lz4", b"\x02\x21\x4c\x18\x05\0\0\0\x40a\t1\n").gets("", &[("a", "1")]);
    let record = |key: &str, ends: usize| {
        format!("WARC/1.0\r\nWARC-Target-URI: {key}\r\nContent-Length: 2\r\n\r\nhi{}", "\r\n".repeat(ends))
    };
    given("a.warc", record("a", 1) + &record("b", 3) + &record("c", 1))
        .gets("--value body", &[("a", "hi"), ("b", "hi"), ("c", "hi")]);
}

#[test]
fn a_table_is_read_in_the_one_way_that_has_the_named_column() {
    for delimiter in [";", "\t"] {
        given("a.csv", "n,id\n1,a\n".replace(',', delimiter)).gets("--key id --value n", &[("a", "1")]);
    }
    given("a.csv", "id,name,\na,Ann,x\n").gets("", &[("a", "a,Ann,x")]);
    given("a.csv", "n, id\n1, a\n").gets("--key id", &[("a", "1, a")]);
}

#[test]
fn damage_in_a_record_makes_no_false_one_and_each_loss_is_counted() {
    given("a.csv", "id,text\na,\"5\" disk\nfalse,row\nend\"\nb,ok\n")
        .hears("", &["3 bad records"])
        .holds(&[("b", "b,ok")]);
    given("a.json", r#"[{"id":1,"v":"x},{"id":2,"v":"y},{"id":3}]"#)
        .hears("--records .", &["2 bad records"])
        .holds(&[("3", r#"{"id":3}"#)]);
    let record = |key: &str, length: usize| {
        format!("WARC/1.0\r\nWARC-Target-URI: {key}\r\nContent-Length: {length}\r\n\r\nhi\r\n\r\n")
    };
    given("a.warc", record("a", 40) + &record("b", 2))
        .hears("--value body", &["1 bad record"])
        .holds(&[("b", "hi")]);
}

#[test]
fn an_endless_header_is_refused_in_little_memory() {
    let user = made("head -c 192M /dev/zero | tr '\\0' , | sed 's/^/id/' | zstd -q > in/a.csv.zst");
    user.0.shell("ulimit -v 1000000; blobpack pack in -j 1 --memory 64M").exits(2).says("16 MiB");
}

#[test]
fn sparse_members_are_expanded() {
    let content = format!("{0}middle{0}", "\0".repeat(20 << 10));
    for form in ["gnu", "pax --sparse-version=0.0", "pax --sparse-version=0.1", "pax --sparse-version=1.0"] {
        made(&format!(
            "truncate -s 20K a; printf middle >> a; truncate -s +20K a; printf 1 > b
             tar --sparse --hole-detection=raw --format={form} -cf in/x.tar a b; [ $(wc -c < in/x.tar) -lt 20000 ]"
        ))
        .gets("", &[("a", &content), ("b", "1")]);
    }
}
