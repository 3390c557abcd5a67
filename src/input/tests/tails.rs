//! A text that has grown is read from where it was left, and gives what it would give in one go.

use super::*;
use crate::input::emitter::Emitter;

/// Wants the lines after `after`, and notes how many records are closed.
struct Tail {
    after: u64,
    collector: Collector,
    closed: Option<usize>,
}

impl Sink for Tail {
    fn record(&mut self, head: Head<'_>, value: &[u8]) -> Result<()> {
        self.collector.record(head, value)
    }

    fn stream(&mut self, head: Head<'_>, size: u64, from: &mut dyn Read) -> Result<io::Result<()>> {
        self.collector.stream(head, size, from)
    }

    fn retract(&mut self) {
        self.collector.retract();
    }

    fn span(&mut self, line: u64) -> LineSpan {
        LineSpan {
            last_line: if line > self.after { u64::MAX } else { self.after },
            is_wanted: line > self.after,
        }
    }

    fn open_record(&mut self) {
        assert!(self.closed.replace(self.collector.taken.len()).is_none());
    }
}

/// The closed records, all records, and the closed lines. `None` if the text is refused.
fn read_after(
    after: u64,
    name: &str,
    rules: &rules::ReadRules,
    text: &str,
) -> Option<(Vec<OwnedRecord>, Vec<OwnedRecord>, u64)> {
    let format = if name == "csv" {
        Format::Csv
    } else if name == "json" {
        Format::Jsonl
    } else {
        Format::Tsv
    };
    let mut sink = Tail { after, collector: Collector::default(), closed: None };
    let (mut reading, mut buffer) = (Reading { is_text: true, ..Reading::default() }, Vec::new());
    let mut records = Emitter::new(&mut sink, rules, &mut reading);
    format::read(
        format,
        &mut stream::Stream::new(text.as_bytes(), &mut buffer),
        b"",
        None,
        rules,
        &mut records,
    )
    .ok()?;
    records.finish().ok()?;
    let all = sink.collector.taken;
    Some((all[..sink.closed.unwrap_or(all.len())].to_vec(), all, reading.closed_lines))
}

#[test]
fn a_text_cut_anywhere_is_taken_up_there() {
    let samples = [
        ("tsv", "", "a\t1\n\nbad\n\0\0b\t2\r\nc\t3\n"),
        ("tsv", "--skip-lines 1 --comment # -k b --value a --value b", "title\n# c\na\tb\n1\t2\n#\n3\t4\n"),
        ("tsv", r"--escape \", "a\tone\\\ntwo\nb\t2\\\\\nc\t3\n"),
        ("tsv", "-k ip", "#Software: x\n#Fields: n ip\n1 a\n2 b\n#Fields: ip n\nc 3\nd 4\n"),
        ("tsv", r"--key-regex ^(\d\d) --multiline", "10 a\n at b\n\n11 c\nd\n12 e\n"),
        ("tsv", "--value v", "k\tv\na\t\"x\ny\"\nb\t\"2\nc\t3\n"),
        ("csv", "-k id", "sep=;\nv;id\n\"x\ny;z\n\";a\n1;\"b\"\n2;c\n"),
        ("json", "", "\n{\"id\":1}\nbad\n{\"id\":22}\n"),
    ];
    for (name, line, text) in samples {
        let rules = rules::ReadRules::new(&options(line)).unwrap();
        let (_, whole, _) = read_after(0, name, &rules, text).unwrap();
        assert!(whole.len() > 1);
        for length in 1..=text.len() {
            let Some((closed, _, lines)) = read_after(0, name, &rules, &text[..length]) else { continue };
            let (_, tail, _) = read_after(lines, name, &rules, text).unwrap();
            assert_eq!([closed, tail].concat(), whole, "{:?} with {line}", &text[..length]);
        }
    }
}

#[test]
fn a_long_start_is_skipped_to_the_line() {
    let (rules, text) = (rules::ReadRules::new(&options("")).unwrap(), tsv(50_000));
    let (_, whole, lines) = read_after(0, "tsv", &rules, &text).unwrap();
    assert_eq!(lines, 50_000);
    for after in [1, 7_000, 49_999, 50_000] {
        assert!(read_after(after as u64, "tsv", &rules, &text).unwrap().1 == whole[after..]);
    }
}
