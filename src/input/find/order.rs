//! Name order, with digits sorted as numbers.

use std::cmp::Ordering;

/// Puts `hour-9` before `hour-10`. Names that differ only in leading zeros go by their bytes.
pub fn natural(left: &[u8], right: &[u8]) -> Ordering {
    let (mut a, mut b) = (left, right);
    while let ([x, after_x @ ..], [y, after_y @ ..]) = (a, b) {
        let order;
        if x.is_ascii_digit() && y.is_ascii_digit() {
            let (m, n);
            ((m, a), (n, b)) = (split_number(a), split_number(b));
            order = m.len().cmp(&n.len()).then_with(|| m.cmp(n));
        } else {
            (order, a, b) = (x.cmp(y), after_x, after_y);
        }
        if order.is_ne() {
            return order;
        }
    }
    a.len().cmp(&b.len()).then_with(|| left.cmp(right))
}

/// The order in which a walk would meet two paths.
pub fn by_component(left: &str, right: &str) -> Ordering {
    let pairs = left.split('/').zip(right.split('/'));
    let first_difference =
        pairs.map(|(a, b)| natural(a.as_bytes(), b.as_bytes())).find(|order| order.is_ne());
    first_difference.unwrap_or_else(|| left.len().cmp(&right.len()))
}

/// The leading digits without their leading zeros, and the rest.
fn split_number(mut name: &[u8]) -> (&[u8], &[u8]) {
    while let [b'0', rest @ ..] = name {
        name = rest;
    }
    name.split_at(name.iter().take_while(|byte| byte.is_ascii_digit()).count())
}
