//! Runs the commands that the README and the recipes show, and checks what they print.
//!
//! A `console` block holds commands after `$ ` and their output, in which `...` matches anything.
//! Any other block whose first line is a comment of one word is a file of that name.

use std::fs;
use std::path::Path;

use regex::Regex;

use crate::common::Sandbox;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

/// Each fenced block's language and text.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

/// Each command, which a `\` may carry on to the next line, and its output.
fn exchanges(block: &str) -> Vec<(String, String)> {
    let exchange = Regex::new(r"(?m)^\$ ((?:.*\\\n)*.*)\n((?:[^$].*\n)*)").unwrap();
    exchange.captures_iter(block).map(|found| (found[1].into(), found[2].into())).collect()
}

/// Threads warn in any order.
fn with_warnings_sorted(output: &str) -> String {
    let mut lines: Vec<&str> = output.lines().collect();
    let both_warn = |one: &&str, next: &&str| one.starts_with("warning:") && next.starts_with("warning:");
    lines.chunk_by_mut(both_warn).for_each(<[_]>::sort_unstable);
    lines.join("\n")
}

fn check(sandbox: &Sandbox, command: &str, shown: &str) {
    // The binary under test stands in for the one that cargo would build.
    let command = command.replace("cargo run -q --", "blobpack");
    let ran = sandbox.shell(&format!("exec 2>&1\n{command}"));
    let pattern = regex::escape(&with_warnings_sorted(shown)).replace(r"\.\.\.", ".*");
    // Some `wc` pad their numbers.
    let is_as_shown =
        Regex::new(&format!("^ *{pattern}$")).unwrap().is_match(&with_warnings_sorted(&ran.text()));
    assert!(
        is_as_shown && ran.status == Some(0),
        "$ {command}\n{}status {:?}; expected:\n{shown}",
        ran.text(),
        ran.status
    );
}

fn follow(section: &str) {
    let sandbox = Sandbox::new();
    let lacks = |tool: &&str| {
        section.contains(&format!("{tool} "))
            && sandbox.shell(&format!("command -v {tool}")).status != Some(0)
    };
    if let Some(tool) = ["jq", "make", "python3"].into_iter().find(lacks) {
        return eprintln!("skipped: {tool} is not installed");
    }
    if section.contains("import duckdb") && sandbox.shell("python3 -c 'import duckdb'").status != Some(0) {
        return eprintln!("skipped: Python's duckdb is not installed");
    }
    sandbox.shell(&format!("cp -R '{ROOT}/testdata' .")).exits(0);
    let mut commands = 0;
    for (language, text) in blocks(section) {
        let comment = text.lines().next().and_then(|line| line.strip_prefix("# "));
        if language == "console" {
            for (command, shown) in exchanges(text) {
                check(&sandbox, &command, &shown);
                commands += 1;
            }
        } else if let Some(name) = comment.filter(|name| !name.contains(' ')) {
            sandbox.write(name, text);
        }
    }
    assert_eq!(commands, section.matches("\n$ ").count());
    assert!(commands > 0, "nothing to run in: {section}");
}

fn page(name: &str) -> String {
    fs::read_to_string(Path::new(ROOT).join(name)).unwrap()
}

#[test]
fn the_readme_is_true() {
    follow(&page("README.md"));
}

#[test]
fn the_recipes_are_true() {
    let page = page("docs/recipes.md");
    let (_introduction, recipes) = page.split_once("\n## ").unwrap();
    recipes.split("\n## ").for_each(follow);
}

#[test]
fn the_commands_page_is_true() {
    follow(&page("docs/commands.md"));
}
