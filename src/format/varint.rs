//! Unsigned LEB128: seven bits a byte, lowest first, with the top bit set on all but the last.

pub const MAX_LENGTH: usize = 10;

/// Writes at the front of `out`, and moves it on.
#[inline(always)]
pub fn put(out: &mut &mut [u8], mut number: u64) {
    while let Some(byte) = out.split_off_first_mut() {
        if number < 0x80 {
            *byte = number as u8;
            return;
        }
        *byte = number as u8 | 0x80;
        number >>= 7;
    }
}

pub fn push(out: &mut Vec<u8>, number: u64) {
    let mut bytes = [0; MAX_LENGTH];
    let mut rest = bytes.as_mut_slice();
    put(&mut rest, number);
    let length = MAX_LENGTH - rest.len();
    out.extend(bytes.iter().take(length));
}

/// Reads from the front of `bytes`, and moves it on.
#[inline(always)]
pub fn take(bytes: &mut &[u8]) -> Option<u64> {
    let first = *bytes.split_off_first()?;
    if first < 0x80 {
        return Some(first.into());
    }
    let mut number = u64::from(first & 0x7f);
    for shift in (7..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}
