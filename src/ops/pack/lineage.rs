//! The names that a log may have had before it was rotated or moved.

/// The folder, with its last slash, and the file's name.
pub fn split(path: &str) -> (&str, &str) {
    path.split_at(path.rfind('/').map_or(0, |slash| slash + 1))
}

/// `path` less a suffix (`app.log.1`, `app.log-20270101.gz`), or less what stands before its
/// extension (`app.2027-01-01.log.gz`).
pub fn earlier_paths(path: &str) -> impl Iterator<Item = String> {
    let name_start = split(path).0.len();
    let cuts = path.match_indices(['.', '-', '_']).map(|(at, _)| at).filter(move |&at| at > name_start);
    cuts.flat_map(move |cut| {
        let (stem, rest) = (&path[..cut], &path[cut + 1..]);
        // The last may be that of a compression.
        let extensions = rest.split_once('.').into_iter().flat_map(|(_, tail)| tail.rsplit('.').take(2));
        std::iter::once(stem.into()).chain(extensions.map(move |extension| [stem, extension].join(".")))
    })
}

/// `app.log.1` or `app.1.log` less its number, which the next rotation will change.
pub fn unnumbered(path: &str) -> Option<String> {
    let (folder, name) = split(path);
    let mut parts: Vec<&str> = name.split('.').collect();
    let is_number =
        |part: &&str| (1..=2).contains(&part.len()) && part.bytes().all(|byte| byte.is_ascii_digit());
    parts.remove(parts.iter().rposition(is_number).filter(|&at| at > 0)?);
    Some(folder.to_owned() + &parts.join("."))
}
