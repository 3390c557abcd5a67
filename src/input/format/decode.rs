//! `--decode`: values that are binary written as text.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::Simd;
use base64::engine::general_purpose::PAD_INDIFFERENT;

use crate::format::compress::room;
use crate::input::options::Decode;
use crate::record::Kind;

static STANDARD: LazyLock<Simd> = LazyLock::new(|| Simd::standard(PAD_INDIFFERENT));
static URL_SAFE: LazyLock<Simd> = LazyLock::new(|| Simd::url_safe(PAD_INDIFFERENT));

/// Decodes values into a buffer that it reuses.
pub struct ValueDecoder {
    decode: Option<Decode>,
    buffer: Vec<u8>,
}

impl ValueDecoder {
    pub fn new(decode: Option<Decode>) -> Self {
        Self { decode, buffer: Vec::new() }
    }

    /// What is to be stored for a field of text.
    #[inline]
    pub fn value<'a>(&'a mut self, text: &'a [u8]) -> Result<(Kind, &'a [u8]), &'static str> {
        match self.decode {
            None => Ok((Kind::Text, text)),
            Some(Decode::Base64) => Ok((Kind::Blob, self.base64(text)?)),
            Some(Decode::Hex) => Ok((Kind::Blob, self.hex(text)?)),
        }
    }

    /// Takes either alphabet, padded or not.
    pub fn base64(&mut self, text: &[u8]) -> Result<&[u8], &'static str> {
        let room = room(&mut self.buffer, base64::decoded_len_estimate(text.len()));
        let size = STANDARD
            .decode_slice(text, room)
            .or_else(|_| URL_SAFE.decode_slice(text, room))
            .map_err(|_| "the value is not valid base64")?;
        Ok(room.split_at(size).0)
    }

    fn hex(&mut self, text: &[u8]) -> Result<&[u8], &'static str> {
        let room = room(&mut self.buffer, text.len() / 2);
        hex::decode_to_slice(text, room).map_err(|_| "the value is not valid hex")?;
        Ok(room)
    }
}
