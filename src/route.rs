//! From a key to its bucket, and from a bucket to its reducer.

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

use crate::error::{Refusal, Result};

const MAX_BUCKETS: u32 = 1 << 20;
const MAX_REDUCERS: u32 = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Hash {
    #[default]
    #[serde(rename = "xxh3_64")]
    Xxh3,
    /// Makes collisions the rule.
    #[cfg(test)]
    FourBits,
}

/// Where a key belongs. Runs are sorted by this, then by the key's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub bucket: u32,
    /// The high half of the hash.
    pub fingerprint: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Layout {
    pub hash: Hash,
    pub buckets: u32,
    pub reducers: u32,
}

impl Layout {
    /// Fills in what the user left open; `usual` is the number of buckets if nothing speaks against it.
    pub fn choose(hash: Hash, buckets: Option<u32>, reducers: Option<u32>, usual: u32) -> Result<Self> {
        let buckets = buckets.unwrap_or(usual.max(reducers.unwrap_or(1)));
        let reducers = reducers.unwrap_or(buckets.div_ceil(8).clamp(1, MAX_REDUCERS));
        let layout = Self { hash, buckets, reducers };
        layout.check()?;
        Ok(layout)
    }

    /// A bucket for each GiB of input, within what a local pack appends to directly.
    pub fn usual_buckets(input_bytes: u64) -> u32 {
        (input_bytes >> 30).clamp(64, 1024).next_power_of_two() as u32
    }

    pub fn check(&self) -> Result<(), Refusal> {
        let Self { buckets, reducers, .. } = *self;
        if !(1..=MAX_REDUCERS).contains(&reducers) {
            Err(Refusal::LayoutRange { part: "reducers", most: MAX_REDUCERS, asked: reducers })
        } else if !(1..=MAX_BUCKETS).contains(&buckets) {
            Err(Refusal::LayoutRange { part: "buckets", most: MAX_BUCKETS, asked: buckets })
        } else if reducers > buckets {
            Err(Refusal::TooManyReducers { reducers, buckets })
        } else {
            Ok(())
        }
    }

    #[inline]
    pub fn place(&self, key: &[u8]) -> Place {
        let hash = match self.hash {
            Hash::Xxh3 => XxHash3_64::oneshot(key),
            #[cfg(test)]
            Hash::FourBits => XxHash3_64::oneshot(key) & 0xC000_0000_0000_0003,
        };
        Place { bucket: (hash % u64::from(self.buckets)) as u32, fingerprint: (hash >> 32) as u32 }
    }

    /// Taken from the bucket and not from the hash, or a factor common to both counts would leave buckets empty.
    pub fn reducer(&self, bucket: u32) -> u32 {
        bucket % self.reducers
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_xxh3_64_with_seed_0() {
        let layout = Layout { hash: Hash::Xxh3, buckets: 1000, reducers: 7 };
        for (key, hash) in [
            (&b""[..], 0x2d06_8005_38d3_94c2_u64),
            (b"a", 0xe6c6_32b6_1e96_4e1f),
            (b"abc", 0x78af_5f94_892f_3950),
        ] {
            assert_eq!(
                layout.place(key),
                Place { bucket: (hash % 1000) as u32, fingerprint: (hash >> 32) as u32 }
            );
        }
    }
}
