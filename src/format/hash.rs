//! The hash that stands for a removed key, or for an input's content.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// An XXH3-128. In JSON it is hex, because parsers round large numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Hash128([u8; 16]);

impl Hash128 {
    #[inline]
    pub fn of(bytes: &[u8]) -> Self {
        twox_hash::XxHash3_128::oneshot(bytes).into()
    }

    /// Half of it, for a table in which a rare collision costs only time.
    pub fn short(self) -> u64 {
        u128::from_be_bytes(self.0) as u64
    }
}

impl From<u128> for Hash128 {
    fn from(hash: u128) -> Self {
        Self(hash.to_be_bytes())
    }
}

impl Serialize for Hash128 {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut digits = [0; 32];
        if out.is_human_readable() && hex::encode_to_slice(self.0, &mut digits).is_ok() {
            return out.serialize_str(str::from_utf8(&digits).unwrap_or_default());
        }
        self.0.serialize(out)
    }
}

impl<'de> Deserialize<'de> for Hash128 {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        if from.is_human_readable() { hex::deserialize(from) } else { Deserialize::deserialize(from) }
            .map(Self)
    }
}
