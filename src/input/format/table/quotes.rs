//! Finding the quotes in a quoted cell. JSON in a cell has one every few bytes, too many to search for each.

const STEP: usize = 32;

/// Where a quoted cell ends, given what follows its opening quote: at the first quote that is not one of a pair.
#[inline]
pub fn closing_quote(inside: &[u8]) -> Option<usize> {
    let mut at = 0;
    while let Some(rest) = inside.get(at..).filter(|rest| !rest.is_empty()) {
        let (mut quotes, mut next) = (quote_bits(rest), STEP);
        // The first two of any quotes in a row are a pair, which clears nearly all of them at once.
        let firsts = quotes & !(quotes << 1) & quotes >> 1;
        quotes &= !(firsts | firsts << 1);
        while quotes != 0 {
            let quote = quotes.trailing_zeros() as usize;
            if rest.get(quote + 1) != Some(&b'"') {
                return Some(at + quote);
            }
            quotes &= !(3 << quote);
            next = next.max(quote + 2);
        }
        at += next;
    }
    None
}

/// Leaves one quote of each pair in the inside of a quoted cell. It has no branch to mispredict.
#[inline]
pub fn undouble(inside: &[u8], out: &mut Vec<u8>) {
    out.resize(inside.len(), 0);
    let (mut length, mut is_first) = (0, false);
    for &byte in inside {
        if let Some(slot) = out.get_mut(length) {
            *slot = byte;
        }
        is_first ^= byte == b'"';
        length += usize::from((byte != b'"') | is_first);
    }
    out.truncate(length);
}

/// A bit for each quote in the first bytes. The compiler makes a few vector instructions of it.
#[inline(always)]
fn quote_bits(bytes: &[u8]) -> u32 {
    let bits = |step: &[u8]| {
        step.iter().enumerate().fold(0, |bits, (at, &byte)| bits | u32::from(byte == b'"') << at)
    };
    match bytes.first_chunk::<STEP>() {
        Some(step) => bits(step),
        None => bits(bytes),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubled_quotes_are_passed_over_and_undone() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let plain: Vec<u8> =
                (0..rng.usize(..80)).map(|_| if rng.u8(..3) == 0 { b'"' } else { b'a' }).collect();
            let doubled: Vec<u8> =
                plain.iter().flat_map(|&byte| vec![byte; 1 + usize::from(byte == b'"')]).collect();
            assert_eq!(closing_quote(&doubled), None);
            for after in [&b""[..], b",\"\"", b",\"a\""] {
                assert_eq!(closing_quote(&[&doubled, &b"\""[..], after].concat()), Some(doubled.len()));
            }
            let mut undone = vec![7; rng.usize(..100)];
            undouble(&doubled, &mut undone);
            assert_eq!(undone, plain);
        }
    }
}
