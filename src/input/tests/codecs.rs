use super::*;

/// `text` in each compression that has a checksum, with the file's name.
pub fn compressed(text: &[u8]) -> Vec<(&'static str, Vec<u8>)> {
    let mut zstd = zstd::Encoder::new(Vec::new(), 1).unwrap();
    zstd.include_checksum(true).unwrap();
    let mut bzip2 = bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast());
    let mut xz = lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
    let frame = lz4_flex::frame::FrameInfo::new().content_checksum(true).block_checksums(true);
    let mut lz4 = lz4_flex::frame::FrameEncoder::with_frame_info(frame, Vec::new());
    for encoder in [&mut zstd as &mut dyn Write, &mut bzip2, &mut xz, &mut lz4] {
        encoder.write_all(text).unwrap();
    }
    vec![
        ("a.gz", gzip(text)),
        ("a.zst", zstd.finish().unwrap()),
        ("a.bz2", bzip2.finish().unwrap()),
        ("a.xz", xz.finish().unwrap()),
        ("a.lz4", lz4.finish().unwrap()),
        ("a.deflate", miniz_oxide::deflate::compress_to_vec_zlib(text, 6)),
    ]
}

#[test]
fn every_codec_gives_the_records_and_digest_of_the_plain_text() {
    let text = tsv(30_000);
    let mut tester = TestReader::new("");
    let plain = tester.read("a", &text);
    assert_eq!(plain.taken.len(), 30_000);
    for (name, bytes) in compressed(text.as_bytes()) {
        let outcome = tester.read(name, &bytes);
        assert!(outcome.reading.fault.is_none() && outcome.taken == plain.taken, "{name}");
        assert_eq!(outcome.reading.digest, Some(digest(&text)));
    }
}

#[test]
fn every_truncation_is_a_fault_after_whole_records_only() {
    let mut tester = TestReader::new("");
    let all = tester.read("a", tsv(40)).taken;
    for (name, bytes) in compressed(tsv(40).as_bytes()) {
        tester.read(name, b"").fails(Reason::Empty, "0 bytes");
        for length in 1..bytes.len() {
            let outcome = tester.read(name, &bytes[..length]);
            outcome.fails(Reason::Corrupt, "at byte");
            assert!(
                all.starts_with(&outcome.taken) && outcome.reading.digest.is_none(),
                "{name} at {length}"
            );
        }
    }
}

#[test]
fn every_flipped_bit_gives_all_records_or_a_fault() {
    let mut tester = TestReader::new("");
    let all = tester.read("a", tsv(20)).taken;
    for (name, bytes) in compressed(tsv(20).as_bytes()) {
        for bit in 0..bytes.len() * 8 {
            let mut flipped = bytes.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            let outcome = tester.read(name, flipped);
            match outcome.reading.fault {
                None => assert_eq!(outcome.taken, all, "{name}, bit {bit}"),
                // Past the magic and the window's size, the parser is never blamed.
                Some(fault) => {
                    assert!(fault.reason == Reason::Corrupt || bit < 48, "{name}, bit {bit}: {fault}")
                }
            }
        }
    }
}

/// The content of a gzip with the plainest header, by a decoder that shares no code with ours.
fn gunzip_independently(bytes: &[u8]) -> Option<Vec<u8>> {
    use miniz_oxide::inflate::{TINFLStatus, core};
    let mut content = vec![0; 4 << 20];
    let flags = core::inflate_flags::TINFL_FLAG_USING_NON_WRAPPING_OUTPUT_BUF;
    let (status, read, written) =
        core::decompress(&mut Default::default(), &bytes[10..], &mut content, 0, flags);
    content.truncate(written);
    let trailer = [crc32fast::hash(&content).to_le_bytes(), (written as u32).to_le_bytes()].concat();
    (status == TINFLStatus::Done && bytes[10 + read..] == trailer).then_some(content)
}

#[test]
fn gzip_agrees_with_an_independent_decoder() {
    let mut random = fastrand::Rng::with_seed(1);
    let mut tester = TestReader::new("");
    for round in 0..300 {
        let text = tsv(if round % 50 == 0 { 20_000 } else { random.usize(1..300) });
        let body = miniz_oxide::deflate::compress_to_vec(text.as_bytes(), random.u8(0..10));
        let sound = gzip(&text);
        let mut bytes = [&sound[..10], &body, &sound[sound.len() - 8..]].concat();
        let at = random.usize(10..bytes.len() - 8);
        match round % 3 {
            0 => {}
            1 => bytes[at] ^= 1 << random.u8(0..8),
            _ => drop(bytes.remove(at)),
        }
        assert_eq!(
            tester.read("a.gz", &bytes).reading.digest,
            gunzip_independently(&bytes).map(digest),
            "round {round}"
        );
    }
}

#[test]
fn members_join_and_only_padding_may_follow_them() {
    let [first, empty, second] = ["a\t1\nb\t", "", "2\n"].map(|text| compressed(text.as_bytes()));
    for (((name, first), (_, empty)), (_, second)) in first.into_iter().zip(empty).zip(second) {
        let joined = [&first[..], &empty, &second].concat();
        read(name, "", &joined).is(&["a=1", "b=2"], &[]);
        read(name, "", [&joined[..], b"\0\0\0\n \0"].concat()).is(&["a=1", "b=2"], &[]);
        read(name, "", &empty).is(&[], &[]);
        let outcome = read(name, "", [&joined[..], b"garbage, and more of it"].concat());
        outcome.fails(Reason::Corrupt, "--salvage");
        assert_eq!(outcome.pairs(), ["a=1", "b=2"]);
    }
    read("a.gz", "", [gzip("a\t1\n"), vec![0; 30], gzip("b\t2\n")].concat())
        .fails(Reason::Corrupt, "--salvage");
}

#[test]
fn skippable_frames_are_passed_over() {
    for (name, bytes) in
        compressed(b"a\t1\n").into_iter().filter(|(name, _)| ["a.zst", "a.lz4"].contains(name))
    {
        let skippable = b"\x50\x2a\x4d\x18\x02\0\0\0hi";
        read(name, "", [&skippable[..], &bytes, skippable].concat()).is(&["a=1"], &[]);
    }
}

#[test]
fn a_large_zstd_window_needs_a_higher_limit() {
    let frame = b"\x28\xb5\x2f\xfd\x00\xa0\x21\0\0a\t1\n";
    read("a.zst", "", frame).fails(Reason::WrongFormat, "--max-record-size");
    read("a.zst", "--max-record-size 1G", frame).is(&["a=1"], &[]);
}

#[test]
fn gzip_headers_may_have_every_field() {
    let mut header = b"\x1f\x8b\x08\x1e\0\0\0\0\0\x03\x02\0xyname\0comment\0".to_vec();
    header.extend((crc32fast::hash(&header) as u16).to_le_bytes());
    let mut bytes = [&header[..], &gzip("a\t1\n")[10..]].concat();
    read("a.gz", "", &bytes).is(&["a=1"], &[]);
    bytes[15] ^= 1;
    read("a.gz", "", &bytes).fails(Reason::Corrupt, "header checksum");
}

#[test]
fn bgzf_needs_its_end_marker() {
    let block = |text: &str| {
        let mut encoder =
            flate2::GzBuilder::new().extra(*b"BC\x02\0\0\0").write(Vec::new(), Default::default());
        encoder.write_all(text.as_bytes()).unwrap();
        encoder.finish().unwrap()
    };
    read("a.gz", "", [block("a\t1\n"), block("")].concat()).is(&["a=1"], &[]);
    read("a.gz", "", block("a\t1\n")).fails(Reason::Corrupt, "BGZF");
}

#[test]
fn magic_decides_over_the_name_for_up_to_three_layers() {
    read("plain", "", gzip(gzip(gzip("a\t1\n")))).is(&["a=1"], &[]);
    read("a.gz", "", zstd::encode_all(&b"a\t1\n"[..], 1).unwrap()).is(&["a=1"], &[]);
    read("a", "", "BZh1\tnot bzip2\n").is(&["BZh1=not bzip2"], &[]);
    read("a.gz", "", gzip(gzip(gzip(gzip("a\t1\n"))))).fails(Reason::WrongFormat, "more than 3");
}

#[test]
fn a_misnamed_file_is_described() {
    for (content, kind) in
        [("<!DOCTYPE html>", "HTML"), ("<?xml?>", "XML"), ("key\t1\n", "plain text"), ("PK\x03\x04", "zip")]
    {
        for name in ["a.gz", "a.snappy", "a.deflate"] {
            read(name, "", content).fails(Reason::WrongFormat, kind);
        }
    }
}

#[test]
fn damage_is_blamed_before_the_format() {
    let mut bytes = gzip("not a SequenceFile\n".repeat(50_000));
    read("a.seq.gz", "", &bytes).fails(Reason::WrongFormat, "not a SequenceFile");
    let checksum = bytes.len() - 8;
    bytes[checksum] ^= 1;
    read("a.seq.gz", "", &bytes).fails(Reason::Corrupt, "wrong checksum");
}

#[test]
fn legacy_lz4_is_read() {
    let block = |text: &str| {
        let block = lz4_flex::block::compress(text.as_bytes());
        [&(block.len() as u32).to_le_bytes(), &block[..]].concat()
    };
    let file = [b"\x02\x21\x4c\x18".to_vec(), block("a\t1\nb"), block("\t2\n")].concat();
    read("a.lz4", "", file.repeat(2)).is(&["a=1", "b=2", "a=1", "b=2"], &[]);
    read("a", "", &file[..file.len() - 1]).fails(Reason::Corrupt, "ends early");
}
