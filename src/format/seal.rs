//! A binary file's header, and the checksum that ties bytes to that file and to their place in it.
//!
//! ```text
//! magic 8 | version u32 | bucket u32 | buckets u32 | txn commit u32 | txn random u64 | store u64
//! ```
//!
//! A reader knows the header from the commit, so every checksum catches a mixed-up file without
//! the header being read.

use std::ops::Range;

use super::names::Txn;
use super::{BAD_CHECKSUM, Malformed};

pub const HEADER: usize = 40;
pub const CHECKSUM: usize = 4;

/// Every checksum covers the header, and new blocks are appended to old files, so this does not
/// follow the format's version.
const HEADER_VERSION: u32 = 1;
const DATA_MAGIC: &[u8; 8] = b"BLOBPDAT";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    Data,
    Index,
    /// Shuffle and spill files, which no commit names.
    Scratch,
}

/// The fields of a header.
#[derive(Clone, Copy)]
pub struct Claims {
    pub store_id: u64,
    pub buckets: u32,
    pub bucket: u32,
    pub txn: Txn,
}

impl Claims {
    fn seal(self, kind: FileKind) -> Seal {
        Seal::new(kind, self.store_id, self.buckets, self.bucket, self.txn)
    }
}

/// The data files in a bundle, for when no list says where they lie. Each ends where its index starts.
pub fn data_files_in(bundle: &[u8]) -> Vec<(Claims, Range<u64>)> {
    let find = |from: usize, bytes: &[u8]| Some(from + memchr::memmem::find(bundle.get(from..)?, bytes)?);
    let (mut found, mut end) = (Vec::new(), 0);
    while let Some(start) = find(end, DATA_MAGIC) {
        end = start + 1;
        if let Some(claims) = bundle.get(start..).and_then(<[u8]>::first_chunk).and_then(Seal::claims) {
            let index = find(start, claims.seal(FileKind::Index).header());
            found.push((claims, start as u64..index.unwrap_or(bundle.len()) as u64));
            end = index.unwrap_or(end);
        }
    }
    found
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seal([u8; HEADER]);

impl Seal {
    pub fn new(kind: FileKind, store: u64, buckets: u32, bucket: u32, txn: Txn) -> Self {
        let magic = match kind {
            FileKind::Data => DATA_MAGIC,
            FileKind::Index => b"BLOBPIDX",
            FileKind::Scratch => b"BLOBPTMP",
        };
        let mut header = [0; HEADER];
        header[..8].copy_from_slice(magic);
        header[8..24].copy_from_slice(
            [HEADER_VERSION, bucket, buckets, txn.commit].map(u32::to_le_bytes).as_flattened(),
        );
        header[24..].copy_from_slice([txn.random, store].map(u64::to_le_bytes).as_flattened());
        Self(header)
    }

    pub fn scratch(txn: Txn) -> Self {
        Self::new(FileKind::Scratch, 0, 0, 0, txn)
    }

    /// What the header of a data file says of it; `None` for any other bytes.
    pub fn claims(header: &[u8; HEADER]) -> Option<Claims> {
        let narrow = |at: usize| Some(u32::from_le_bytes(*header.get(at..)?.first_chunk()?));
        let wide = |at: usize| Some(u64::from_le_bytes(*header.get(at..)?.first_chunk()?));
        let txn = Txn { commit: narrow(20)?, random: wide(24)? };
        let claims = Claims { store_id: wide(32)?, buckets: narrow(16)?, bucket: narrow(12)?, txn };
        (claims.seal(FileKind::Data).0 == *header).then_some(claims)
    }

    pub fn header(&self) -> &[u8; HEADER] {
        &self.0
    }

    /// Carries the CRC-32 of some bytes on over the header and their offset. The two steps let a
    /// writer do the costly one before it knows where the bytes will land.
    pub fn bind(&self, crc: u32, offset: u64) -> [u8; CHECKSUM] {
        let mut place = [0; HEADER + 8];
        place[..HEADER].copy_from_slice(&self.0);
        place[HEADER..].copy_from_slice(&offset.to_le_bytes());
        let mut hasher = crc32fast::Hasher::new_with_initial(crc);
        hasher.update(&place);
        hasher.finalize().to_le_bytes()
    }

    /// Adds a checksum and then `body` to `out`, for writing at `offset`.
    pub fn wrap(&self, offset: u64, body: &[u8], out: &mut Vec<u8>) {
        out.extend(self.bind(crc32fast::hash(body), offset));
        out.extend(body);
    }

    /// The body of what was read at `offset`, if its checksum holds.
    pub fn open<'a>(&self, offset: u64, bytes: &'a [u8]) -> Result<&'a [u8], Malformed> {
        self.open_with(offset, bytes, crc32fast::hash)
    }

    /// The same for a caller that has its own way to the body's CRC-32.
    #[inline]
    pub fn open_with<'a>(
        &self,
        offset: u64,
        bytes: &'a [u8],
        crc: impl FnOnce(&[u8]) -> u32,
    ) -> Result<&'a [u8], Malformed> {
        match bytes.split_first_chunk() {
            Some((checksum, body)) if *checksum == self.bind(crc(body), offset) => Ok(body),
            _ => Err(BAD_CHECKSUM),
        }
    }
}
