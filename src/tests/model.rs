//! What a store should hold, as plainly as that can be said.

use std::collections::BTreeSet;

use super::inputs::{Line, key_of};
use super::observe::{Contents, by_key};

/// The lines that one pack has taken from a file.
#[derive(Clone)]
pub struct Input {
    pub name: String,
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
    /// Puts a file last, in the place of any with its name.
    pub fn pack(&mut self, name: &str, lines: Vec<Line>) {
        self.inputs.retain(|input| input.name != name);
        self.grow(name, lines);
    }

    pub fn grow(&mut self, name: &str, lines: Vec<Line>) {
        self.push(Input { name: name.into(), lines, kept: Vec::new(), erased: BTreeSet::new() });
    }

    /// Reads a file again, from its first part that has lost records on.
    pub fn mend(&mut self, first: &Input) {
        let from = self.inputs.iter().position(|input| input.lines == first.lines).unwrap();
        let again = Vec::from_iter(self.inputs.extract_if(from.., |input| input.name == first.name));
        again.into_iter().for_each(|input| self.push(input));
    }

    fn push(&mut self, input: Input) {
        let is_kept = |line: &&Line| !self.banned.contains(key_of(line)) && !input.erased.contains(*line);
        self.inputs.push(Input { kept: input.lines.iter().filter(is_kept).cloned().collect(), ..input });
    }

    pub fn file(&self, name: &str) -> Vec<Line> {
        self.inputs.iter().filter(|input| input.name == name).flat_map(|input| input.lines.clone()).collect()
    }

    pub fn contents(&self) -> Contents {
        by_key(self.inputs.iter().flat_map(|input| &input.kept))
    }
}
