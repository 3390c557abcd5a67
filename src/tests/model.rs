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
}

#[derive(Clone, Default)]
pub struct Model {
    pub inputs: Vec<Input>,
    pub banned: BTreeSet<String>,
}

impl Model {
    /// Puts an input last, in the place of any with its name.
    pub fn pack(&mut self, name: &str, lines: Vec<Line>) {
        self.inputs.retain(|input| input.name != name);
        let kept = lines.iter().filter(|line| !self.banned.contains(key_of(line))).cloned().collect();
        self.inputs.push(Input { name: name.into(), lines, kept });
    }

    pub fn contents(&self) -> Contents {
        by_key(self.inputs.iter().flat_map(|input| &input.kept))
    }
}
