//! Remote inputs, from a bucket in memory.

use std::sync::Arc;
use std::time::UNIX_EPOCH;

use super::*;
use crate::storage::{IfPresent, Listed, NewFile, ReadAt, Storage};

/// Each object is the same gzip. A download of one named `dropped.gz` fails half way.
struct FakeS3(&'static [&'static str]);

struct Dropped;

impl Read for Dropped {
    fn read(&mut self, _: &mut [u8]) -> io::Result<usize> {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

impl Storage for FakeS3 {
    fn list(&self, folder: &str) -> io::Result<Vec<Listed>> {
        self.0.iter().filter(|name| Path::new(name).starts_with(folder)).map(|name| self.stat(name)).collect()
    }

    fn stat(&self, name: &str) -> io::Result<Listed> {
        Ok(Listed { name: name.into(), size: self.read(name)?.len() as u64, modified: UNIX_EPOCH })
    }

    fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        self.0.contains(&name).then(|| gzip("a\t1\n")).ok_or(io::ErrorKind::NotFound.into())
    }

    fn stream(&self, name: &str) -> io::Result<Box<dyn Read + Send>> {
        let bytes = io::Cursor::new(self.read(name)?);
        Ok(if name == "dropped.gz" { Box::new(bytes.take(14).chain(Dropped)) } else { Box::new(bytes) })
    }

    fn location(&self) -> String {
        unreachable!()
    }

    fn open(&self, _: &str) -> io::Result<Box<dyn ReadAt>> {
        unreachable!()
    }

    fn create(&self, _: &str) -> io::Result<Box<dyn NewFile>> {
        unreachable!()
    }

    fn sync(&self, _: &[String]) -> io::Result<()> {
        unreachable!()
    }

    fn publish(&self, _: &str, _: &[u8], _: IfPresent) -> io::Result<()> {
        unreachable!()
    }

    fn delete(&self, _: &str) -> io::Result<()> {
        unreachable!()
    }
}

fn find_in_bucket(words: &[&str]) -> Result<Vec<Input>> {
    let names =
        &["logs/10/a.gz", "logs/9/a.gz", "logs/9-b.gz", "logs/_temporary/c.gz", "logs/store/d", "dropped.gz"];
    remote::connected().insert("test://bucket".into(), Arc::new(FakeS3(names)));
    let arguments = arguments(words);
    Ok(find(&arguments.find, &arguments.read, "test://bucket/logs/store/", 2.into(), true)?
        .inputs
        .list
        .iter()
        .collect())
}

#[test]
fn a_prefix_is_walked_as_a_folder_is() {
    let inputs = find_in_bucket(&["test://bucket/logs", "test://bucket/logs/9/a.gz"]).unwrap();
    let names = inputs.iter().map(|input| input.shown.strip_prefix("test://bucket/logs/").unwrap());
    assert!(names.eq(["9/a.gz", "9-b.gz", "10/a.gz"]));
    let mut tester = TestReader::new("");
    tester.run(&inputs[0], &[], &|_| {}).is(&["a=1"], &[]);
    assert_eq!(tester.reader.starts_with(&inputs[0].shown, digest("a\t")), Some(true));
    assert_eq!(
        find_in_bucket(&["test://bucket/logs/", "--from", "files"]).unwrap()[0].key.as_deref(),
        Some(&b"9/a.gz"[..])
    );
    assert!(find_in_bucket(&["test://bucket/absent"]).is_err());
}

#[test]
fn a_failed_download_is_not_corruption() {
    let mut input = find_in_bucket(&["test://bucket/dropped.gz"]).unwrap().remove(0);
    TestReader::new("").run(&input, &[], &|_| {}).fails(Reason::Unreadable, "at byte 14");
    input.source = Source::Remote("test://bucket/logs/9/a.gz".into());
    input.stamp = Some(Stamp { size: 20, modified: 0 });
    TestReader::new("").run(&input, &[], &|_| {}).fails(Reason::Changed, "changed");
}
