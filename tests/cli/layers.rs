//! Imports go one way: between layers in the order that `docs/architecture.md` gives, and between files in no circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::iter::Peekable;
use std::path::Path;

const LAYERS: [&str; 16] = [
    "text", "time", "error", "record", "route", "parallel", "context", "dense", "format", "storage", "input",
    "output", "store", "ops", "api", "cli",
];

/// A module from the crate's root, or a path as it is written.
type Names = Vec<String>;

/// A path in a module's code.
struct Mention {
    path: Names,
    is_use: bool,
    /// A `pub use` only passes a name on.
    is_public: bool,
}

#[derive(Default)]
struct Crate(BTreeMap<Names, Vec<Mention>>);

impl Crate {
    fn read() -> Self {
        let mut all = Self::default();
        all.add(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), Names::new());
        all
    }

    fn add(&mut self, path: &Path, module: Names) {
        if path.is_file() {
            self.0.insert(module, mentions(&fs::read_to_string(path).unwrap()));
            return;
        }
        for path in fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()) {
            match path.file_stem().unwrap().to_str().unwrap() {
                // The tests with their storage, and the binary, are no part of the library.
                "tests" | "faulty" | "main" => {}
                "mod" | "lib" => self.add(&path, module.clone()),
                name => self.add(&path, [&module[..], &[name.into()]].concat()),
            }
        }
    }

    /// The module that defines what `path` names in `from`; `None` if it does not start with one of ours.
    fn resolve(&self, from: &Names, path: &Names) -> Option<Names> {
        let mut module = from.clone();
        for (at, name) in path.iter().enumerate() {
            let child = [&module[..], std::slice::from_ref(name)].concat();
            match name.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ if self.0.contains_key(&child) => module = child,
                _ if at == 0 => return None,
                _ => {
                    let mut uses =
                        self.0[&module].iter().filter(|it| it.is_use && it.path.last() == Some(name));
                    return uses.find_map(|it| self.resolve(&module, &it.path)).or(Some(module));
                }
            }
        }
        Some(module)
    }

    fn imports(&self) -> BTreeMap<&Names, BTreeSet<Names>> {
        let of = |module: &Names| {
            let own = self.0[module].iter().filter(|mention| !mention.is_public);
            own.filter_map(|mention| self.resolve(module, &mention.path))
                .filter(|used| used != module)
                .collect()
        };
        self.0.keys().map(|module| (module, of(module))).collect()
    }
}

/// All paths in the code, but not in its comments or its tests.
fn mentions(code: &str) -> Vec<Mention> {
    let code = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut spaced = String::new();
    for character in
        code.lines().filter(|line| !line.trim().starts_with("//")).flat_map(|line| line.chars().chain([' ']))
    {
        let is_in_word = character.is_alphanumeric() || "_:".contains(character);
        spaced.extend(if is_in_word { vec![character] } else { vec![' ', character, ' '] });
    }
    let spaced = spaced.replace("::", " :: ").replace("pub ( crate )", "pub");
    let (mut tokens, mut found, mut before) = (spaced.split_whitespace().peekable(), Vec::new(), ["", ""]);
    while let Some(&token) = tokens.peek() {
        let is_use = before[1] == "use";
        let is_public = is_use && ["pub", ")"].contains(&before[0]);
        let paths = take_paths(&mut tokens, Names::new()).into_iter().filter(|path| path.len() > 1);
        found.extend(paths.map(|path| Mention { path, is_use, is_public }));
        before = [before[1], token];
    }
    found
}

/// Takes at least one token, and spells out `a::{b, c::d}`.
fn take_paths<'a>(tokens: &mut Peekable<impl Iterator<Item = &'a str>>, mut prefix: Names) -> Vec<Names> {
    let token = tokens.next().unwrap();
    if token == "{" && !prefix.is_empty() {
        let mut paths = Vec::new();
        while tokens.next_if_eq(&"}").is_none() {
            paths.extend(take_paths(tokens, prefix.clone()));
            while tokens.next_if(|&token| token != "," && token != "}").is_some() {}
            tokens.next_if_eq(&",");
        }
        return paths;
    }
    prefix.push(token.into());
    if tokens.next_if_eq(&"::").is_some() { take_paths(tokens, prefix) } else { vec![prefix] }
}

#[test]
fn every_form_of_a_path_is_seen() {
    let code = "use crate::{a::B as C, d::{self, E}};\n// f::G\nfn h() { super::i::j(K::new()) }";
    let paths = Vec::from_iter(mentions(code).iter().map(|mention| mention.path.join("::")));
    assert_eq!(paths, ["crate::a::B", "crate::d::self", "crate::d::E", "super::i::j", "K::new"]);
}

#[test]
fn each_layer_uses_only_those_before_it() {
    let rank = |module: &Names| {
        let layer = module.first()?;
        Some(LAYERS.iter().position(|known| known == layer).unwrap_or_else(|| panic!("{layer} is no layer")))
    };
    for (module, imports) in Crate::read().imports() {
        for used in imports {
            assert!(rank(&used) <= rank(module), "{} uses {}", module.join("::"), used.join("::"));
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let all = Crate::read();
    let imports = all.imports();
    let is_in_circle = |start: &Names| {
        let (mut reached, mut next) = (BTreeSet::new(), vec![start]);
        while let Some(module) = next.pop() {
            next.extend(imports[module].iter().filter(|&used| reached.insert(used)));
        }
        reached.contains(start)
    };
    let in_circles = imports.keys().filter(|module| is_in_circle(module)).map(|module| module.join("::"));
    assert_eq!(Vec::from_iter(in_circles), [""; 0]);
}
