//! A list that holds a million paths, or ledger entries, in a fraction of the memory that a `Vec` would take.

use std::marker::PhantomData;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// The size of a page before compression. It is large enough to compress the folders and options that
/// neighbouring items share, and small enough to decompress for one item.
const PAGE: usize = 4 << 10;

/// Items are serialised with postcard, into pages that are compressed with LZ4. They are only ever added.
pub struct DenseVec<T> {
    /// Each full page, with how many items lie up to its end.
    pages: Vec<(usize, Box<[u8]>)>,
    /// The page that is being filled: each item's length as a `u32`, and then the item.
    last_page: Vec<u8>,
    length: usize,
    /// The bytes that have been freed, and not yet returned to the system.
    released: usize,
    item: PhantomData<fn() -> T>,
}

impl<T> Default for DenseVec<T> {
    fn default() -> Self {
        Self { pages: Vec::new(), last_page: Vec::new(), length: 0, released: 0, item: PhantomData }
    }
}

impl<T: Serialize + DeserializeOwned> DenseVec<T> {
    pub fn len(&self) -> usize {
        self.length
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        self.pages.iter().map(|(_, page)| page.len() + 40).sum()
    }

    pub fn push(&mut self, item: &T) {
        self.push_with(|page| postcard::to_extend(item, page).expect("our own types serialise"));
    }

    /// Adds an item that is serialised already. The bytes must be a valid `T`.
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        self.push_with(|mut page| {
            page.extend(bytes);
            page
        });
    }

    fn push_with(&mut self, write: impl FnOnce(Vec<u8>) -> Vec<u8>) {
        let start = self.last_page.len();
        self.last_page.extend([0; 4]);
        self.last_page = write(std::mem::take(&mut self.last_page));
        let length = (self.last_page.len() - start - 4) as u32;
        self.last_page[start..start + 4].copy_from_slice(&length.to_le_bytes());
        self.length += 1;
        if self.last_page.len() >= PAGE {
            self.close_page();
        }
    }

    /// Adds the items of a page from a file. `None` if any of them is not a valid `T`.
    fn push_page(&mut self, base64: &str) -> Option<()> {
        let page = lz4_flex::block::decompress_size_prepended(&BASE64_STANDARD.decode(base64).ok()?).ok()?;
        let mut rest = &page[..];
        while let Some((length, after)) = rest.split_first_chunk() {
            let (item, after) = after.split_at_checked(u32::from_le_bytes(*length) as usize)?;
            postcard::from_bytes::<T>(item).ok()?;
            self.push_bytes(item);
            rest = after;
        }
        Some(())
    }

    fn close_page(&mut self) {
        if !self.last_page.is_empty() {
            self.pages.push((
                self.length,
                lz4_flex::block::compress_prepend_size(&self.last_page).as_slice().into(),
            ));
            self.last_page.clear();
        }
    }

    pub fn append(&mut self, other: Self) {
        if !other.pages.is_empty() {
            self.close_page();
        }
        let before = self.length;
        self.pages.extend(other.pages.into_iter().map(|(end, page)| (before + end, page)));
        self.last_page.extend(other.last_page);
        self.length += other.length;
        if self.last_page.len() >= PAGE {
            self.close_page();
        }
    }

    /// Frees the pages that lie wholly within a range of items, which may not be asked for again.
    pub fn release(&mut self, range: std::ops::Range<usize>) {
        let first =
            if range.start == 0 { 0 } else { self.pages.partition_point(|&(end, _)| end < range.start) + 1 };
        let pages = self.pages.iter_mut().skip(first).take_while(|(end, _)| *end <= range.end);
        for (_, page) in pages {
            self.released += std::mem::take(page).len();
        }
        if self.released >= 8 << 20 {
            self.released = 0;
            return_free_memory();
        }
    }

    pub fn get(&self, index: usize) -> T {
        self.cursor().get(index)
    }

    pub fn cursor(&self) -> DenseCursor<'_, T> {
        DenseCursor { list: self, page: Vec::new(), first: 0, bounds: Vec::new() }
    }

    pub fn iter(&self) -> impl Iterator<Item = T> {
        let mut cursor = self.cursor();
        (0..self.length).map(move |index| cursor.get(index))
    }
}

/// Returns freed memory to the system. glibc would keep small blocks for the thread that allocated them,
/// which may never need them again.
fn return_free_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes the allocator's locks, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Reads items by index. It keeps the latest page decompressed, so that reading neighbouring items is cheap.
pub struct DenseCursor<'a, T> {
    list: &'a DenseVec<T>,
    page: Vec<u8>,
    /// The index of the page's first item, and where each of its items starts and ends.
    first: usize,
    bounds: Vec<(usize, usize)>,
}

impl<T: DeserializeOwned> DenseCursor<'_, T> {
    pub fn get(&mut self, index: usize) -> T {
        postcard::from_bytes(self.bytes(index)).expect("it was serialised here")
    }

    pub fn bytes(&mut self, index: usize) -> &[u8] {
        if !(self.first..self.first + self.bounds.len()).contains(&index) {
            self.load(index);
        }
        let (start, end) = self.bounds[index - self.first];
        &self.page[start..end]
    }

    fn load(&mut self, index: usize) {
        let pages = &self.list.pages;
        let number = pages.partition_point(|&(end, _)| end <= index);
        self.first = number.checked_sub(1).map_or(0, |before| pages[before].0);
        self.page = match pages.get(number) {
            Some((_, page)) => {
                lz4_flex::block::decompress_size_prepended(page).expect("it was compressed here")
            }
            None => self.list.last_page.clone(),
        };
        self.bounds.clear();
        let mut end = 0;
        while let Some(length) = self.page[end..].first_chunk() {
            let start = end + 4;
            end = start + u32::from_le_bytes(*length) as usize;
            self.bounds.push((start, end));
        }
    }
}

impl<T: Serialize + DeserializeOwned> FromIterator<T> for DenseVec<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut list = Self::default();
        items.into_iter().for_each(|item| list.push(&item));
        list
    }
}

/// In JSON it is a list of pages in base64, which is as dense as it is in memory.
impl<T> Serialize for DenseVec<T> {
    fn serialize<S: serde::Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let last = lz4_flex::block::compress_prepend_size(&self.last_page);
        let pages = self.pages.iter().map(|(_, page)| &**page).chain([&*last]);
        out.collect_seq(pages.map(|page| BASE64_STANDARD.encode(page)))
    }
}

impl<'de, T: Serialize + DeserializeOwned> Deserialize<'de> for DenseVec<T> {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut list = Self::default();
        for page in Vec::<String>::deserialize(from)? {
            list.push_page(&page).ok_or_else(|| serde::de::Error::custom("a list in it is not valid"))?;
        }
        Ok(list)
    }
}

#[cfg(test)]
mod tests {
    use super::DenseVec;

    #[test]
    fn it_gives_back_what_a_vec_would() {
        let mut rng = fastrand::Rng::with_seed(0);
        let (mut dense, mut plain) = (DenseVec::default(), Vec::new());
        for _ in 0..200 {
            let more: Vec<String> =
                (0..rng.usize(..40)).map(|_| rng.alphabetic().to_string().repeat(rng.usize(..500))).collect();
            dense.append(more.iter().cloned().collect());
            plain.extend(more);
        }
        let dense: DenseVec<String> = serde_json::from_slice(&serde_json::to_vec(&dense).unwrap()).unwrap();
        assert!(dense.iter().eq(plain.iter().cloned()));
        let mut cursor = dense.cursor();
        for index in (0..500).map(|_| rng.usize(..plain.len())) {
            assert_eq!(cursor.get(index), plain[index]);
        }
        let (size, mut dense) = (dense.size(), dense);
        assert!(size < plain.concat().len() / 4);
        dense.release(100..3000);
        assert!(dense.size() < size && [99, 3000].iter().all(|&index| dense.get(index) == plain[index]));
    }
}
