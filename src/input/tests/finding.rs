use std::os::unix::fs::symlink;

use super::*;
use crate::input::find::FoundInputs;

struct Tree(tempfile::TempDir);

impl Tree {
    fn new(files: &[&str]) -> Self {
        let tree = Self(tempfile::tempdir().unwrap());
        for file in files {
            let path = tree.0.path().join(file);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, "a\t1\n").unwrap();
        }
        tree
    }

    /// `@` stands for the tree's root.
    fn at(&self, text: &str) -> String {
        text.replace('@', self.0.path().to_str().unwrap())
    }

    fn find(&self, line: &str) -> Result<FoundInputs> {
        let arguments = arguments(&self.at(line).split(' ').collect::<Vec<_>>());
        find(&arguments.find, &arguments.read, &self.at("@/store"), 3.into(), true)
    }

    fn shown(&self, line: &str) -> Vec<String> {
        self.find(line)
            .unwrap()
            .inputs
            .list
            .iter()
            .map(|input| input.shown.replace(&self.at("@/"), ""))
            .collect()
    }
}

#[test]
fn a_walk_sorts_digits_as_numbers() {
    let mut names =
        ["a/1", "a-1", "h-09/x", "h-9/x", "h-10/b", "h-99999999999999999999999"].map(String::from).to_vec();
    names.extend((0..300).map(|number| format!("part-{number}.gz")));
    let tree = Tree::new(&names.iter().map(String::as_str).collect::<Vec<_>>());
    assert_eq!(tree.shown("@"), names);
}

#[test]
fn a_walk_leaves_out_hidden_names_and_the_store() {
    let tree = Tree::new(&["_SUCCESS", ".a.crc", "_temporary/b", "store/manifest.json", "part"]);
    assert_eq!(tree.shown("@"), ["part"]);
    assert!(tree.find("@").unwrap().notes[0].contains("3 names"));
    assert_eq!(tree.shown("@ --hidden"), [".a.crc", "_SUCCESS", "_temporary/b", "part"]);
    assert_eq!(tree.shown("@/_SUCCESS"), ["_SUCCESS"]);
    assert_eq!(
        tree.find("@ --from files").unwrap().inputs.list.get(2).key.as_deref(),
        Some(&b"_temporary/b"[..])
    );
    assert!(tree.find("@/store").is_err());
}

#[test]
fn globs_match_names_or_paths() {
    let tree = Tree::new(&["a.gz", "a.txt", "d/b.gz", "d/e/c.gz", "old/f.gz"]);
    assert_eq!(tree.shown("@ --include *.gz --exclude old"), ["a.gz", "d/b.gz", "d/e/c.gz"]);
    assert_eq!(tree.shown("@ --include d/*.gz"), ["d/b.gz"]);
    assert_eq!(tree.shown("@ --exclude d/**"), ["a.gz", "a.txt", "old/f.gz"]);
}

#[test]
fn a_file_is_read_once_however_it_is_named() {
    let tree = Tree::new(&["d/z", "outside"]);
    for (target, link) in [("z", "@/d/latest"), ("../outside", "@/d/out"), (".", "@/d/loop")] {
        symlink(target, tree.at(link)).unwrap();
    }
    assert_eq!(tree.shown("@/d @/d/../d/z @/d/loop/z"), ["d/out", "d/z"]);
    assert_eq!(tree.shown("@/d --from files"), ["d/latest", "d/out", "d/z"]);
    assert!(tree.find("@/d").unwrap().notes[0].contains("1 special file"));
}

#[test]
fn a_missing_path_is_an_error_unless_it_is_in_a_list() {
    let tree = Tree::new(&["a", "d/b"]);
    assert!(tree.find("@/a @/absent").err().unwrap().to_string().contains("absent"));
    fs::write(tree.at("@/list"), tree.at("@/d\r\n\n@/absent\n@/a")).unwrap();
    assert_eq!(tree.shown("-T @/list"), ["d/b", "absent", "a"]);
    fs::write(tree.at("@/list"), tree.at("@/a\0")).unwrap();
    assert_eq!(tree.shown("-T @/list -0"), ["a"]);
    assert!(tree.find("-T @/list").err().unwrap().to_string().contains("NUL"));
}

#[test]
fn only_a_pipe_takes_a_name() {
    let tree = Tree::new(&["a"]);
    assert_eq!(tree.find("- --name night-1").unwrap().inputs.list.get(0).path.as_deref(), Some("night-1"));
    assert_eq!(tree.find("/dev/null").unwrap().inputs.list.get(0).path, None);
    for line in ["@/a --name n", "- /dev/null --name n", "- --from files", "- -T -"] {
        assert!(tree.find(line).is_err(), "{line}");
    }
}

#[test]
fn hadoops_side_files_are_passed_over() {
    let tree = Tree::new(&["map/bloom", "map/index", "text/data", "text/index", "x", "y._COPYING_"]);
    fs::write(tree.at("@/map/data"), from_hadoop("none.seq")).unwrap();
    assert_eq!(tree.shown("@"), ["map/data", "text/data", "text/index", "x"]);
    assert_eq!(tree.find("@").unwrap().notes.len(), 2);
    assert_eq!(tree.shown("@/map/data @/map/index @/y._COPYING_"), ["map/data"]);
    assert_eq!(tree.shown("@/map/index"), ["map/index"]);
    assert_eq!(tree.shown("@ --hidden").len(), 7);
    assert_eq!(tree.shown("@ --from files").len(), 6);
}

#[test]
fn two_files_never_share_a_key() {
    let tree = Tree::new(&["train/cat/1.jpg", "val/cat/1.jpg", "more/cat/2.jpg"]);
    let refusal = tree.find("@/train @/val --from files").err().unwrap().to_string();
    assert!(refusal.contains("both get the key cat/1.jpg"), "{refusal}");
    assert_eq!(tree.shown("@/train @/more @/train --from files").len(), 2);
}
