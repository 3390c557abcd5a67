//! Small random changes to bytes and to JSON.

use fastrand::Rng;
use serde_json::Value;

/// Mostly one at which some width or limit ends.
pub fn number(rng: &mut Rng) -> u64 {
    match rng.u8(..5) {
        0 => rng.u64(..4),
        1 => rng.u64(..) >> rng.u8(..64),
        2 => u64::MAX >> [0, 1, 32, 33][rng.usize(..4)],
        _ => (1u64 << rng.u8(..64)) - rng.u64(..2),
    }
}

pub fn mutate_bytes(bytes: &mut Vec<u8>, rng: &mut Rng) {
    for _ in 0..rng.u8(1..4) {
        let at = rng.usize(..bytes.len().max(1));
        match rng.u8(..8) {
            0 => bytes.truncate(at),
            1 => bytes.insert(at, rng.u8(..)),
            _ => overwrite(bytes, rng),
        }
    }
}

/// Keeps the length.
pub fn overwrite(bytes: &mut [u8], rng: &mut Rng) {
    let at = rng.usize(..bytes.len().max(1));
    let (at, width) = [(at, 1), (at / 4 * 4, 4), (at / 4 * 4, 8)][rng.usize(..3)];
    bytes[at..].iter_mut().zip(number(rng).to_le_bytes()).take(width).for_each(|(byte, new)| *byte = new);
}

/// Changes one number, key or element, so that the whole mostly keeps its type.
pub fn mutate_json(value: &mut Value, rng: &mut Rng) {
    let here = rng.u8(..5) == 0;
    match value {
        Value::Array(items) if items.is_empty() => {
            items.extend((0..3).map(|_| Value::from([number(rng), number(rng)])));
        }
        Value::Array(items) => match (rng.usize(..items.len()), here, rng.bool()) {
            (at, false, _) => mutate_json(&mut items[at], rng),
            (at, true, true) => items.push(items[at].clone()),
            (at, true, false) => items.truncate(at),
        },
        Value::Object(fields) => {
            let Some(key) = rng.choice(fields.keys()).cloned() else { return };
            if here && key.parse::<u32>().is_ok() {
                let moved = fields.remove(&key).unwrap();
                fields.insert((number(rng) as u32).to_string(), moved);
            } else {
                mutate_json(&mut fields[&key], rng);
            }
        }
        Value::String(text) => text.truncate(text.floor_char_boundary(rng.usize(..=text.len()))),
        _ => *value = number(rng).into(),
    }
}
