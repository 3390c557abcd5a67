//! Asks the library for a key at a time. It is called as the peers' drivers are:
//!
//! ```text
//! lookup get        text|blobs STORE 1 < keys    prints what `blobpack get` would
//! lookup decompress text|blobs STORE 1 < keys    only decompresses those keys' zstd blocks, and says how long that took
//! ```

use std::collections::HashMap;
use std::error::Error;
use std::fs::{self, File};
use std::io::{self, BufWriter, Read, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::time::Instant;

use blobpack::{Codec, Store};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let (arguments, mut lines) = (Vec::from_iter(std::env::args()), Vec::new());
    io::stdin().read_to_end(&mut lines)?;
    let keys = lines.split(|&byte| byte == b'\n').filter(|key| !key.is_empty());
    match &Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        [_, "get", kind, store, "1"] => get(store.as_ref(), keys, if *kind == "text" { b"\n" } else { b"" }),
        [_, "decompress", _, store, "1"] => decompress(store.as_ref(), keys),
        _ => Err("usage: lookup get|decompress text|blobs STORE 1 < keys".into()),
    }
}

fn get<'a>(folder: &Path, keys: impl Iterator<Item = &'a [u8]>, end: &[u8]) -> Result<()> {
    // Like the peers' drivers, it leaves its maps to the end of the process.
    let store = std::mem::ManuallyDrop::new(Store::open(folder)?);
    // Larger than any record, so that each value is copied once, as the peers' are.
    let mut out = BufWriter::with_capacity(512 << 10, File::from(io::stdout().as_fd().try_clone_to_owned()?));
    for key in keys {
        store.get(key, |record| {
            out.write_all(record.bytes)?;
            if record.ends_value() { out.write_all(end) } else { Ok(()) }
        })?;
    }
    Ok(out.flush()?)
}

fn decompress<'a>(folder: &Path, keys: impl Iterator<Item = &'a [u8]>) -> Result<()> {
    let (store, mut blocks) = (Store::open(folder)?, Vec::new());
    for key in keys {
        let mut last = None;
        store.locate(key, |_, location| {
            let block = (location.data_file.to_owned(), location.block_offset as usize);
            if location.codec == Codec::Zstd && last.as_ref() != Some(&block) {
                blocks.push(last.insert(block).clone());
            }
        })?;
    }
    let mut files = HashMap::new();
    for (name, _) in &blocks {
        if !files.contains_key(name) {
            files.insert(name, fs::read(folder.join(name))?);
        }
    }
    let frames = Vec::from_iter(blocks.iter().map(|(name, offset)| frame(&files[name][*offset..])));

    let (mut decompressor, mut plain) = (zstd::bulk::Decompressor::new()?, vec![0; 1 << 20]);
    let started = Instant::now();
    for frame in frames {
        decompressor.decompress_to_buffer(frame, &mut plain[..])?;
    }
    eprintln!("seconds={}", started.elapsed().as_secs_f64());
    Ok(())
}

/// The stored bytes of the block at the front of `bytes`, which follow 11 fixed bytes and three varints.
fn frame(bytes: &[u8]) -> &[u8] {
    let length = u32::from_le_bytes([bytes[5], bytes[6], bytes[7], 0]) as usize;
    let last_of_header = (11..).filter(|&at| bytes[at] < 0x80).nth(2).unwrap_or_default();
    &bytes[last_of_header + 1..][..length]
}
