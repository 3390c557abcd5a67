//! The inputs that have been found, each once, held densely because they may be millions.

use foldhash::HashSet;

use super::examine::Candidate;
use crate::dense::DenseVec;
use crate::format::hash::Hash128;
use crate::input::source::{Input, Source};

/// The inputs of a command, in the order in which they are packed.
#[derive(Default)]
pub struct Inputs {
    pub list: DenseVec<Input>,
    /// The total size of those whose size is known or has been estimated.
    pub bytes: u64,
    pub has_pipe: bool,
}

impl Inputs {
    pub fn push(&mut self, input: &Input) {
        self.bytes += input.size();
        self.has_pipe |= input.source.is_pipe();
        self.list.push(input);
    }
}

impl FromIterator<Input> for Inputs {
    fn from_iter<I: IntoIterator<Item = Input>>(all: I) -> Self {
        let mut inputs = Self::default();
        all.into_iter().for_each(|input| inputs.push(&input));
        inputs
    }
}

/// Collects inputs. Each thread fills one of its own, and they are joined in order.
#[derive(Default)]
pub struct InputCollector {
    paths_are_keys: bool,
    inputs: Inputs,
    /// The hash of each input's real path.
    path_hashes: Vec<Hash128>,
    /// The place of each link among the inputs, and where it leads.
    links: Vec<(usize, Hash128)>,
    /// Whether any input is named like one of Hadoop's side files. If none is, the search for them is
    /// skipped.
    pub may_have_side_files: bool,
}

impl InputCollector {
    pub fn new(paths_are_keys: bool) -> Self {
        Self { paths_are_keys, ..Self::default() }
    }

    pub fn add(&mut self, Candidate { mut input, target }: Candidate) {
        self.path_hashes.push(Hash128::of(match &input.source {
            Source::File(path) | Source::Pipe(path) => path.as_os_str().as_encoded_bytes(),
            Source::Remote(name) | Source::Command(name) => name.as_bytes(),
            Source::Stdin => b"-",
        }));
        if let Some(target) = target.filter(|_| !self.paths_are_keys) {
            self.links.push((self.inputs.list.len(), Hash128::of(target.as_os_str().as_encoded_bytes())));
        }
        input.key.take_if(|_| !self.paths_are_keys);
        let path = input.path.as_deref().unwrap_or_default();
        self.may_have_side_files |= ["._COPYING_", "/index", "/bloom"].iter().any(|end| path.ends_with(end));
        self.inputs.push(&input);
    }

    pub fn append(&mut self, other: Self) {
        let before = self.inputs.list.len();
        self.links.extend(other.links.into_iter().map(|(place, target)| (before + place, target)));
        self.path_hashes.extend(other.path_hashes);
        self.inputs.list.append(other.inputs.list);
        self.inputs.bytes += other.inputs.bytes;
        self.inputs.has_pipe |= other.inputs.has_pipe;
        self.may_have_side_files |= other.may_have_side_files;
    }

    /// Keeps the first mention of each file. If both a link and its target are inputs, the target is kept,
    /// since its name lasts longer; but both are kept where paths are keys. `is_one_walk` says that no path
    /// can have been added twice.
    pub fn finish(self, is_one_walk: bool) -> Inputs {
        if is_one_walk && self.links.is_empty() {
            return self.inputs;
        }
        let mut seen = HashSet::default();
        let mut repeats: HashSet<usize> = (0..)
            .zip(self.path_hashes)
            .filter(|&(_, own)| !seen.insert(own))
            .map(|(place, _)| place)
            .collect();
        for (place, target) in self.links {
            if !repeats.contains(&place) && !seen.insert(target) {
                repeats.insert(place);
            }
        }
        if repeats.is_empty() {
            return self.inputs;
        }
        let all = self.inputs.list.iter().enumerate();
        all.filter(|(place, _)| !repeats.contains(place)).map(|(_, input)| input).collect()
    }
}
