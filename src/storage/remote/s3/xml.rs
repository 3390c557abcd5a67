//! Picking fields out of S3's answers.

use std::io;

use roxmltree::{Document, Node};

pub fn parse(text: &str) -> io::Result<Document<'_>> {
    // An answer that is slow to come begins with spaces, which keep the connection alive.
    Document::parse(text.trim_start()).map_err(|_| unexpected())
}

/// The text of a child element, unless it is absent or empty.
pub fn field<'a>(parent: Node<'a, '_>, name: &str) -> Option<&'a str> {
    parent.children().find(|child| child.has_tag_name(name))?.text()
}

/// A field of a document's root.
pub fn first(text: &str, name: &str) -> Option<String> {
    field(parse(text).ok()?.root_element(), name).map(String::from)
}

pub fn unexpected() -> io::Error {
    io::Error::other("the answer is not one that S3 gives; check AWS_ENDPOINT_URL")
}
