//! Keeps `man/` the same as the definitions of the commands.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use clap::CommandFactory;

use super::args::Arguments;

fn pages_in(folder: &Path) -> BTreeMap<String, String> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths
        .map(|path| {
            (path.file_name().unwrap().to_string_lossy().into_owned(), fs::read_to_string(&path).unwrap())
        })
        .collect()
}

fn escaped(text: &str) -> String {
    text.replace('\\', r"\e").replace('-', r"\-").replace('\'', r"\(aq")
}

fn generate(command: &clap::Command, folder: &Path) {
    // Examples keep their lines only as preformatted text, which the generator has no way to ask for.
    let examples = command.get_after_help().map(ToString::to_string).unwrap_or_default();
    let page = clap_mangen::Man::new(command.clone().after_help(None::<&str>)).source("blobpack");
    let mut roff = Vec::new();
    page.render(&mut roff).unwrap();
    let mut roff = String::from_utf8(roff).unwrap();
    // The generator's synopsis lists options without their values, as if they took none.
    let synopsis = roff.find(".SH SYNOPSIS").unwrap()..roff.find(".SH DESCRIPTION").unwrap();
    let usage = command.clone().render_usage().to_string();
    roff.replace_range(
        synopsis,
        &format!(".SH SYNOPSIS\n{}\n", escaped(usage.trim_start_matches("Usage: "))),
    );
    for section in examples.split("\n\n") {
        let (title, body) = section.split_once(":\n").expect("every command has examples");
        roff += &format!(".SH \"{}\"\n.nf\n{}\n.fi\n", title.to_uppercase(), escaped(body));
    }
    fs::write(folder.join(page.get_filename()), roff).unwrap();
    command.get_subcommands().for_each(|command| generate(command, folder));
}

#[test]
fn man_pages_are_up_to_date() {
    let mut command = Arguments::command().disable_help_subcommand(true);
    command.build();
    let (kept, fresh) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("man"), tempfile::tempdir().unwrap());
    generate(&command, fresh.path());
    if std::env::var_os("UPDATE_MAN").is_some() {
        let _ = fs::remove_dir_all(&kept);
        fs::create_dir(&kept).unwrap();
        generate(&command, &kept);
    }
    assert!(
        pages_in(&kept) == pages_in(fresh.path()),
        "man/ is stale; run: UPDATE_MAN=1 cargo test --lib man_pages"
    );
}
