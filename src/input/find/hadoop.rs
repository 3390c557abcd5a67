//! Files that Hadoop keeps beside its data, and that hold no records of their own.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use foldhash::HashMap;

use super::list::Inputs;
use crate::input::magic::is_seq;
use crate::input::remote;
use crate::input::source::{Input, Source};
use crate::parallel::{self, Threads};
use crate::text::counted;

/// Removes those files from `inputs`, and returns notes for the user. It also removes those named on the
/// command line, since a shell's `*` names them too.
pub fn drop_side_files(inputs: &mut Inputs, paths_are_keys: bool, threads: Threads) -> Vec<String> {
    let mut notes = Vec::new();
    let mut drop = |inputs: &mut Inputs, what: &str, is_dropped: &dyn Fn(&str) -> bool| {
        let before = inputs.list.len();
        let is_kept =
            |input: &Input| input.source.is_pipe() || !input.path.as_deref().is_some_and(is_dropped);
        *inputs = inputs.list.iter().filter(is_kept).collect();
        if inputs.list.len() < before {
            let count = counted((before - inputs.list.len()) as u64, "file");
            notes.push(format!("left out {count} {what}; --hidden takes them"));
        }
    };
    drop(inputs, "that Hadoop is still copying (._COPYING_)", &is_being_copied);
    if !paths_are_keys {
        let folders = map_files(inputs, threads);
        drop(inputs, "that only index a MapFile", &|path| {
            folder_of_index(path).is_some_and(|folder| folders.get(folder) == Some(&true))
        });
    }
    notes
}

fn is_being_copied(path: &str) -> bool {
    path.ends_with("._COPYING_")
}

fn folder_of_index(path: &str) -> Option<&str> {
    path.strip_suffix("/index").or_else(|| path.strip_suffix("/bloom"))
}

/// For each folder that has an index among the inputs, whether a SequenceFile named `data` is there too.
fn map_files(inputs: &Inputs, threads: Threads) -> HashMap<String, bool> {
    let indexed = inputs.list.iter().filter_map(|input| Some(folder_of_index(&input.path?)?.to_owned()));
    let mut folders: HashMap<_, _> = indexed.map(|folder| (folder, false)).collect();
    let data: Vec<_> = inputs
        .list
        .iter()
        .filter_map(|input| Some((input.path?.strip_suffix("/data")?.to_owned(), input.source)))
        .filter(|(folder, _)| folders.contains_key(folder))
        .collect();
    let Ok(examined) = parallel::map(threads, &data, |(folder, source)| {
        // If `data` cannot be read, it is reported later. Its index is still dropped, so that it is not
        // packed in place of the data.
        let is_map_file = magic(source)
            .map_or_else(|error| error.kind() != io::ErrorKind::UnexpectedEof, |magic| is_seq(&magic));
        Ok::<_, !>((folder.to_owned(), is_map_file))
    });
    folders.extend(examined);
    folders
}

fn magic(source: &Source) -> io::Result<[u8; 4]> {
    let mut magic = [0; 4];
    match source {
        Source::File(path) => File::open(path)?.read_exact_at(&mut magic, 0)?,
        Source::Remote(url) => remote::open(url)?.read_at(0, &mut magic)?,
        Source::Pipe(_) | Source::Stdin | Source::Command(_) => {}
    }
    Ok(magic)
}
