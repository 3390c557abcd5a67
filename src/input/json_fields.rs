//! Finds a few fields in a JSON value, in the one pass that also checks all of it.

use std::ops::Range;

use jiter::{Jiter, JiterError, Peek};
use memchr::memchr;

/// The path to a field: `a.b.0`, or the JSON pointer `/a/b/0`. `.` is the value itself.
#[derive(Clone, PartialEq)]
pub struct JsonPath(pub Vec<PathStep>);

#[derive(Clone, PartialEq)]
pub struct PathStep {
    pub name: String,
    /// The name as a number, for arrays.
    pub index: Option<usize>,
}

impl JsonPath {
    pub fn parse(text: &str) -> Self {
        match (text.strip_prefix('/'), text.trim_prefix('.')) {
            (Some(pointer), _) => {
                Self::of(pointer.split('/').map(|name| name.replace("~1", "/").replace("~0", "~")))
            }
            (None, "") => Self(Vec::new()),
            (None, dotted) => Self::of(dotted.split('.').map(String::from)),
        }
    }

    fn of(names: impl IntoIterator<Item = String>) -> Self {
        Self(names.into_iter().map(|name| PathStep { index: name.parse().ok(), name }).collect())
    }

    /// What `text` may mean: a nested field, or else one with dots in its name, as in Zeek's `id.orig_h`.
    fn candidates(text: &str) -> Vec<Self> {
        let mut paths = vec![Self::parse(text), Self::of([text.into()])];
        paths.dedup();
        paths
    }
}

/// Why a JSON value gives no record.
#[derive(Debug, thiserror::Error)]
pub enum BadJson {
    #[error("it is not valid JSON: {} at byte {}", .0.error_type, .0.index + 1)]
    Syntax(Box<JiterError>),
    #[error("{0}")]
    Field(&'static str),
}

impl From<&'static str> for BadJson {
    fn from(reason: &'static str) -> Self {
        Self::Field(reason)
    }
}

/// Where the field of each path lies, as written; empty where it is absent.
pub type FieldRanges = Vec<Range<usize>>;

/// A set of paths, with a bit for each.
type PathSet = u64;

/// The paths to look for: first those of the key, then those of each value.
pub struct JsonFields {
    paths: Vec<JsonPath>,
    key_count: usize,
    values: Vec<Range<usize>>,
}

impl JsonFields {
    /// How many keys and values there may be. Each has up to two paths, and the default keys take two more.
    pub const MOST: usize = 30;

    pub fn for_records(keys: &[String], values: &[String]) -> Self {
        let mut paths: Vec<_> = keys.iter().flat_map(|key| JsonPath::candidates(key)).collect();
        if paths.is_empty() {
            paths = vec![JsonPath::parse("key"), JsonPath::parse("id")];
        }
        let key_count = paths.len();
        let add = |value: &String| {
            let start = paths.len();
            paths.extend(JsonPath::candidates(value));
            start..paths.len()
        };
        let values = values.iter().map(add).collect();
        Self { paths, key_count, values }
    }

    /// Looks for these top-level fields. `find` gives their ranges in the same order.
    pub fn named(names: &[&str]) -> Self {
        Self {
            paths: names.iter().map(|name| JsonPath::parse(name)).collect(),
            key_count: 0,
            values: Vec::new(),
        }
    }

    /// Checks `json`, and fills `ranges` with the place of each path's field. If an object has a name twice,
    /// the last counts, as in jq and Python.
    #[inline]
    pub fn find(&self, json: &[u8], ranges: &mut FieldRanges) -> Result<(), BadJson> {
        self.parse(json, ranges)
            .or_else(|_| self.parse(&without_unsupported(json), ranges))
            .map_err(|error| BadJson::Syntax(error.into()))
    }

    fn parse(&self, json: &[u8], ranges: &mut FieldRanges) -> Result<(), JiterError> {
        ranges.clear();
        ranges.resize(self.paths.len(), 0..0);
        // Python writes NaN and Infinity, though JSON has no such words.
        let mut parser = Jiter::new(json).with_allow_inf_nan();
        let all = (1 << self.paths.len()) - 1;
        let visited = parser.peek().and_then(|peek| self.visit(&mut parser, peek, all, 0, ranges));
        visited.and_then(|()| parser.finish())
    }

    pub fn key<'j>(&self, json: &'j [u8], ranges: &FieldRanges) -> Option<&'j [u8]> {
        ranges.iter().take(self.key_count).find_map(|range| field(json, range))
    }

    pub fn value<'j>(&self, number: usize, json: &'j [u8], ranges: &FieldRanges) -> Option<&'j [u8]> {
        ranges.get(self.values.get(number)?.clone())?.iter().find_map(|range| field(json, range))
    }

    /// Consumes a value to which the first `depth` steps of all paths in `here` lead.
    fn visit(
        &self,
        parser: &mut Jiter,
        peek: Peek,
        here: PathSet,
        depth: usize,
        ranges: &mut FieldRanges,
    ) -> Result<(), JiterError> {
        let start = parser.current_index();
        let deeper = self.select(here, depth, |_| true);
        // What was found under an earlier field of the same name no longer counts.
        for number in path_numbers(if depth > 0 { deeper } else { 0 }) {
            ranges.get_mut(number).into_iter().for_each(|range| *range = 0..0);
        }
        if deeper != 0 && peek == Peek::Object {
            let named = |name: &[u8]| self.select_by_name(deeper, depth, name);
            let mut next = parser.next_object_bytes()?.map(named);
            while let Some(paths) = next {
                let peek = parser.peek()?;
                self.visit_if_wanted(parser, peek, paths, depth + 1, ranges)?;
                next = parser.next_key_bytes()?.map(named);
            }
        } else if deeper != 0 && peek == Peek::Array {
            let (mut next, mut index) = (parser.known_array()?, 0);
            while let Some(peek) = next {
                let paths = self.select(deeper, depth, |step| step.index == Some(index));
                self.visit_if_wanted(parser, peek, paths, depth + 1, ranges)?;
                (next, index) = (parser.array_step()?, index + 1);
            }
        } else {
            parser.known_skip(peek)?;
        }
        for number in path_numbers(here & !deeper) {
            if let Some(range) = ranges.get_mut(number) {
                *range = start..parser.current_index();
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn visit_if_wanted(
        &self,
        parser: &mut Jiter,
        peek: Peek,
        here: PathSet,
        depth: usize,
        ranges: &mut FieldRanges,
    ) -> Result<(), JiterError> {
        if here == 0 { parser.known_skip(peek) } else { self.visit(parser, peek, here, depth, ranges) }
    }

    /// Those of `paths` whose step at `depth` fits.
    #[inline(always)]
    fn select(&self, paths: PathSet, depth: usize, fits: impl Fn(&PathStep) -> bool) -> PathSet {
        let step = |number: usize| self.paths.get(number).and_then(|path| path.0.get(depth));
        path_numbers(paths).filter(|&number| step(number).is_some_and(&fits)).map(|number| 1 << number).sum()
    }

    #[inline(always)]
    fn select_by_name(&self, paths: PathSet, depth: usize, written: &[u8]) -> PathSet {
        if written.contains(&b'\\') {
            let name = serde_json::from_slice::<String>(&[b"\"", written, b"\""].concat()).ok();
            return self.select(paths, depth, |step| Some(&step.name) == name.as_ref());
        }
        self.select(paths, depth, |step| step.name.as_bytes() == written)
    }
}

/// jiter refuses two things that are valid JSON: half of a surrogate pair, as in text that was cut inside an
/// emoji, and an integer of thousands of digits. This returns a copy with other text of the same length in
/// their places, so that the ranges found in it hold for `json` too.
#[cold]
fn without_unsupported(json: &[u8]) -> Vec<u8> {
    const MOST_DIGITS: usize = 100;
    let mut copy = json.to_vec();
    for escape in memchr::memmem::find_iter(json, b"\\u") {
        if let Some(digit @ (b'd' | b'D')) = copy.get_mut(escape + 2) {
            *digit = b'0';
        }
    }
    for number in copy.chunk_by_mut(|a, b| [a, b].iter().all(|byte| byte.is_ascii_digit() || **byte == b'.'))
    {
        // The point moves forward, or is put in, so that most of the digits are a fraction.
        if number.iter().take_while(|byte| byte.is_ascii_digit()).count() > MOST_DIGITS {
            let has_fraction = |at: &usize| number.get(at + 1).is_some_and(u8::is_ascii_digit);
            let point = memchr(b'.', number).filter(has_fraction);
            point.and_then(|at| number.get_mut(at)).into_iter().for_each(|point| *point = b'0');
            number.get_mut(MOST_DIGITS / 2).into_iter().for_each(|digit| *digit = b'.');
        }
    }
    copy
}

/// The paths of the fields in a valid value, but not of those inside arrays.
#[cold]
pub fn paths_in(json: &[u8]) -> Vec<String> {
    const MOST: usize = 100;
    fn visit(parser: &mut Jiter, path: &str, paths: &mut Vec<String>) -> Result<(), JiterError> {
        let peek = parser.peek()?;
        if peek != Peek::Object || path.len() > MOST {
            if paths.len() < MOST && !path.is_empty() {
                paths.push(path.trim_start_matches('.').into());
            }
            return parser.known_skip(peek);
        }
        let mut next = parser.known_object()?.map(String::from);
        while let Some(name) = next {
            visit(parser, &format!("{path}.{name}"), paths)?;
            next = parser.next_key()?.map(String::from);
        }
        Ok(())
    }
    let mut paths = Vec::new();
    // If a name is not UTF-8, the paths found before it are still of use.
    let _ = visit(&mut Jiter::new(&without_unsupported(json)).with_allow_inf_nan(), "", &mut paths);
    paths
}

#[inline(always)]
fn path_numbers(mut set: PathSet) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then_some(set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

pub fn field<'j>(json: &'j [u8], range: &Range<usize>) -> Option<&'j [u8]> {
    json.get(range.clone()).filter(|text| !text.is_empty())
}

/// A string unescaped, and anything else as written. `buffer` is used only where there are escapes.
#[inline]
pub fn text_of<'j>(value: &'j [u8], buffer: &'j mut Vec<u8>) -> Result<&'j [u8], &'static str> {
    let [b'"', inside @ .., b'"'] = value else { return Ok(value) };
    if memchr(b'\\', inside).is_none() {
        return Ok(inside);
    }
    let mut parser = Jiter::new(value);
    let text = parser.next_str().map_err(|_| match str::from_utf8(inside) {
        Ok(_) => "a string holds half of a surrogate pair, which stands for no character",
        Err(_) => "a string is not UTF-8; name the encoding with --encoding, such as windows-1252",
    })?;
    buffer.clear();
    buffer.extend_from_slice(text.as_bytes());
    Ok(buffer)
}
