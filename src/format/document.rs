//! A JSON object that carries its own checksum as its last field: `{...,"crc32":"0a1b2c3d"}` and a newline.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{BAD_CHECKSUM, Malformed};

fn trailer(body: &[u8]) -> String {
    format!(",\"crc32\":\"{:08x}\"}}\n", crc32fast::hash(body))
}

/// The JSON of one of our own types, none of which can fail to serialise.
pub fn to_json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).unwrap_or_default()
}

pub fn from_json<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Malformed> {
    serde_json::from_slice(bytes).map_err(|_| Malformed("its JSON is not what the format calls for"))
}

pub fn encode(object: &impl Serialize) -> Vec<u8> {
    let mut bytes = to_json(object);
    bytes.pop();
    let trailer = trailer(&bytes);
    bytes.extend(trailer.as_bytes());
    bytes
}

pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Malformed> {
    let (body, end) = bytes.split_at(bytes.len().saturating_sub(trailer(&[]).len()));
    if end == trailer(body).as_bytes() { from_json(bytes) } else { Err(BAD_CHECKSUM) }
}
