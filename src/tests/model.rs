//! What a store should hold, as plainly as that can be said.

use std::collections::BTreeSet;

use super::inputs::{Line, key_of};
use super::observe::{Contents, by_key};

#[derive(Clone)]
pub struct Input {
    pub name: String,
    /// What its file holds.
    pub lines: Vec<Line>,
    /// What the store holds of that.
    pub kept: Vec<Line>,
    /// What `rm` has taken out of that.
    pub erased: BTreeSet<Line>,
}

#[derive(Clone, Default)]
pub struct Model {
    pub inputs: Vec<Input>,
    pub banned: BTreeSet<String>,
}

impl Model {
    /// Puts an input last, in the place of any with its name.
    pub fn pack(&mut self, name: &str, lines: Vec<Line>) {
        // No two lines are alike, so only a file that has grown or is read again has erased ones.
        let old = self.inputs.extract_if(.., |input| input.name == name).next();
        let erased = old.map(|old| old.erased).unwrap_or_default();
        let is_kept = |line: &&Line| !self.banned.contains(key_of(line)) && !erased.contains(*line);
        let kept = lines.iter().filter(is_kept).cloned().collect();
        self.inputs.push(Input { name: name.into(), lines, kept, erased });
    }

    pub fn contents(&self) -> Contents {
        by_key(self.inputs.iter().flat_map(|input| &input.kept))
    }
}
