//! Sparse files in pax form, as GNU tar and bsdtar write them: only the regions that are not holes are stored.
//! Versions 0.0 and 0.1 list those in the pax header, and 1.0 at the start of the member's data.

use std::io::{self, Read};

use crate::input::stream::read_array;

/// The most regions in one file, which bounds the memory for their list.
const MOST_REGIONS: u64 = 1 << 20;

/// What the `GNU.sparse.` fields of a pax header say.
#[derive(Default)]
pub struct SparseFields {
    pub name: Option<Vec<u8>>,
    size: Option<u64>,
    is_listed_in_data: bool,
    /// Each region's offset, and then its length.
    numbers: Vec<Option<u64>>,
}

/// Reads the file with its holes as zeros.
pub struct SparseReader<R> {
    stored: R,
    /// Where each hole and each region ends, in turn. The last is the file's size.
    ends: Vec<u64>,
    next: usize,
    position: u64,
}

impl SparseFields {
    pub fn add(&mut self, field: &[u8], value: &[u8]) {
        match field {
            b"name" => self.name = Some(value.into()),
            b"size" | b"realsize" => self.size = number(value),
            b"major" => self.is_listed_in_data = value != b"0",
            b"map" | b"offset" | b"numbytes" => {
                self.numbers.extend(value.split(|&byte| byte == b',').map(number))
            }
            _ => {}
        }
    }

    /// The file's size and content. `None` unless the regions fit the file and the `length` of `stored`.
    pub fn expand<R: Read>(&self, stored: R, length: u64) -> Option<(u64, SparseReader<impl Read + use<R>>)> {
        let mut stored = stored.take(length);
        let numbers: Option<Vec<u64>> = if self.is_listed_in_data {
            let count = read_number(&mut stored).filter(|&count| count <= MOST_REGIONS)?;
            let numbers = (0..2 * count).map(|_| read_number(&mut stored)).collect();
            let padding = (length - stored.limit()).wrapping_neg() % 512;
            io::copy(&mut stored.by_ref().take(padding), &mut io::sink()).ok()?;
            numbers
        } else {
            self.numbers.iter().copied().collect()
        };
        let (mut ends, mut total) = (Vec::new(), 0u64);
        for &[offset, length] in numbers?.as_chunks().0 {
            ends.extend([offset, offset.checked_add(length)?]);
            total = total.checked_add(length)?;
        }
        ends.push(self.size?);
        let fits = ends.is_sorted() && total == stored.limit();
        fits.then_some((self.size?, SparseReader { stored, ends, next: 0, position: 0 }))
    }
}

fn number(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

fn read_number(from: &mut impl Read) -> Option<u64> {
    let mut digits = Vec::new();
    while digits.len() <= 20 {
        match read_array(from).ok()? {
            [b'\n'] => return number(&digits),
            [digit] => digits.push(digit),
        }
    }
    None
}

impl<R: Read> Read for SparseReader<R> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        while self.ends.get(self.next) == Some(&self.position) {
            self.next += 1;
        }
        let left = self.ends.get(self.next).map_or(0, |end| end - self.position);
        let from: &mut dyn Read =
            if self.next.is_multiple_of(2) { &mut io::repeat(0) } else { &mut self.stored };
        let count = from.take(left).read(into)?;
        self.position += count as u64;
        Ok(count)
    }
}
