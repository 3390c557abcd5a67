//! Base64 and hex, for values that arrive in pieces.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::Simd;
use base64::engine::general_purpose::PAD;

/// A way to write any bytes as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Encoding {
    /// The standard alphabet, with padding
    Base64,
    /// Two lower-case digits a byte
    Hex,
}

pub struct Encoder {
    encoding: Encoding,
    /// The start of a three-byte base64 group, waiting for the next piece.
    carry: Vec<u8>,
}

impl Encoder {
    pub fn new(encoding: Encoding) -> Self {
        Self { encoding, carry: Vec::new() }
    }

    /// Encodes the next piece of a value; `last` says that the value ends with it.
    pub fn push(&mut self, piece: &[u8], last: bool, out: &mut Vec<u8>) {
        match self.encoding {
            Encoding::Base64 => self.push_base64(piece, last, out),
            Encoding::Hex => hex::encode_to_slice(piece, grow(out, piece.len() * 2)).expect("room was made"),
        }
    }

    fn push_base64(&mut self, mut piece: &[u8], last: bool, out: &mut Vec<u8>) {
        if !self.carry.is_empty() {
            let (filling, rest) = piece.split_at(piece.len().min(3 - self.carry.len()));
            self.carry.extend_from_slice(filling);
            if self.carry.len() < 3 && !last {
                return;
            }
            push_base64(&self.carry, out);
            self.carry.clear();
            piece = rest;
        }
        let (now, later) = piece.split_at(if last { piece.len() } else { piece.len() / 3 * 3 });
        push_base64(now, out);
        self.carry.extend_from_slice(later);
    }
}

/// Adds `bytes` in base64, padded.
pub fn push_base64(bytes: &[u8], out: &mut Vec<u8>) {
    static ENGINE: LazyLock<Simd> = LazyLock::new(|| Simd::standard(PAD));
    ENGINE.encode_slice(bytes, grow(out, bytes.len().div_ceil(3) * 4)).expect("room was made");
}

/// Lengthens `out`, and lends the new part.
fn grow(out: &mut Vec<u8>, by: usize) -> &mut [u8] {
    let start = out.len();
    out.resize(start + by, 0);
    &mut out[start..]
}
