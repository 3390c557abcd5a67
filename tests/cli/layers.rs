//! Imports go one way, in the order that `docs/architecture.md` gives.

use std::fs;
use std::path::{Path, PathBuf};

const LAYERS: [&str; 16] = [
    "text", "time", "error", "record", "route", "parallel", "context", "dense", "format", "storage", "input",
    "output", "store", "ops", "api", "cli",
];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        _ if path.file_stem().is_some_and(|stem| stem == "tests") => Vec::new(),
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

#[test]
fn each_layer_uses_only_those_before_it() {
    for (rank, layer) in LAYERS.iter().enumerate() {
        for file in sources(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer)) {
            let code = fs::read_to_string(&file).unwrap();
            for later in &LAYERS[rank + 1..] {
                assert!(!code.contains(&format!("crate::{later}")), "{} uses {later}", file.display());
            }
        }
    }
}
