//! `--to tar`: a GNU archive with a member for each value. Equal records give equal bytes.

use tar::{EntryType, Header};

use super::names::PathNamer;
use super::{Outline, Output};
use crate::error::Result;
use crate::record::Record;

const BLOCK: usize = 512;

/// The size of a header's name field.
const SHORT_NAME: usize = 100;

pub struct Tar {
    namer: PathNamer,
    /// The fields that all members share.
    template: Header,
}

impl Default for Tar {
    fn default() -> Self {
        let mut template = Header::new_gnu();
        template.set_mode(0o644);
        template.set_uid(0);
        template.set_gid(0);
        Self { namer: PathNamer::default(), template }
    }
}

impl Output for Tar {
    fn names_values(&self) -> bool {
        true
    }

    fn begin_key(&mut self, _key: &[u8], outline: Outline, _out: &mut Vec<u8>) -> Result<()> {
        self.namer.begin_key(outline);
        Ok(())
    }

    // `tar::Builder` pulls a member from a reader, whereas chunks are pushed here.
    fn record(&mut self, record: &Record<'_>, out: &mut Vec<u8>) -> Result<()> {
        if record.starts_value() {
            let name = self.namer.next(record.head);
            if name.len() > SHORT_NAME {
                let size = name.len() as u64 + 1;
                push_header(&self.template, EntryType::GNULongName, b"././@LongLink", size, out);
                out.extend_from_slice(name);
                out.push(0);
                push_padding(size, out);
            }
            push_header(&self.template, EntryType::Regular, name, record.size(), out);
        }
        out.extend_from_slice(record.bytes);
        if record.ends_value() {
            push_padding(record.size(), out);
        }
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<()> {
        out.extend_from_slice(&[0; 2 * BLOCK]);
        Ok(())
    }
}

fn push_header(template: &Header, kind: EntryType, name: &[u8], size: u64, out: &mut Vec<u8>) {
    let mut header = template.clone();
    let name = &name[..name.len().min(SHORT_NAME)];
    header.as_old_mut().name[..name.len()].copy_from_slice(name);
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    out.extend_from_slice(header.as_bytes());
}

fn push_padding(size: u64, out: &mut Vec<u8>) {
    let padding = size.next_multiple_of(BLOCK as u64) - size;
    out.resize(out.len() + padding as usize, 0);
}
