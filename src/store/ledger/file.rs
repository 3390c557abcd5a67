//! A ledger file: zstd frames of changes, each a kind, a length and a body in postcard's encoding.

use std::io::{self, BufRead, BufReader, BufWriter, Read, Write};

use serde::Serialize;

#[derive(Clone, Copy)]
pub enum Change {
    Entry,
    Forget,
    Ban,
    Unban,
    Erase,
    Archive,
}

impl Change {
    /// By the byte that stands for each.
    const ALL: [Self; 6] = [Self::Entry, Self::Forget, Self::Ban, Self::Unban, Self::Erase, Self::Archive];
}

pub fn read(bytes: &[u8], mut take: impl FnMut(Change, &[u8]) -> io::Result<()>) -> io::Result<()> {
    let mut from = BufReader::with_capacity(128 << 10, zstd::Decoder::with_buffer(bytes)?);
    let (mut head, mut body) = ([0; 5], Vec::new());
    while !from.fill_buf()?.is_empty() {
        from.read_exact(&mut head)?;
        let [kind, length @ ..] = head;
        let length = u32::from_le_bytes(length).into();
        body.clear();
        match Change::ALL.get(usize::from(kind)) {
            Some(&change) if (&mut from).take(length).read_to_end(&mut body)? as u64 == length => {
                take(change, &body)?
            }
            _ => return Err(io::Error::other("a change in it is not valid")),
        }
    }
    Ok(())
}

pub fn decode<T: serde::de::DeserializeOwned>(body: &[u8]) -> io::Result<T> {
    postcard::from_bytes(body).map_err(io::Error::other)
}

pub struct ChangeWriter(BufWriter<zstd::Encoder<'static, Vec<u8>>>);

impl ChangeWriter {
    pub fn new() -> io::Result<Self> {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1)?;
        encoder.include_checksum(true)?;
        Ok(Self(BufWriter::with_capacity(128 << 10, encoder)))
    }

    pub fn add(&mut self, change: Change, body: &impl Serialize) -> io::Result<()> {
        self.add_bytes(change, &postcard::to_stdvec(body).map_err(io::Error::other)?)
    }

    pub fn add_bytes(&mut self, change: Change, body: &[u8]) -> io::Result<()> {
        let length = u32::try_from(body.len()).map_err(io::Error::other)?;
        [&[change as u8][..], &length.to_le_bytes(), body].iter().try_for_each(|part| self.0.write_all(part))
    }

    pub fn finish(self) -> io::Result<Vec<u8>> {
        self.0.into_inner()?.finish()
    }
}
