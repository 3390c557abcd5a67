//! A table's fields as a tree, with the levels that tell its nulls and lists apart.

use std::io;
use std::ops::Range;

use parquet::basic::{ConvertedType, Repetition, Type as Physical};
use parquet::schema::types::Type;

use super::scalar::{LogicalKind, push_string};
use crate::input::fault::Fault;

/// The deepest nesting of fields, which is the same as for JSON.
const DEEPEST: usize = 200;

/// What Hive and Spark name the folder of a null.
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

pub struct Node {
    pub name: String,
    /// Its name as it starts a member of a JSON object: `"name":`.
    pub member: Vec<u8>,
    /// The definition level from which it is not null.
    pub defined: i16,
    /// The file's columns under it.
    pub columns: Range<usize>,
    pub kind: NodeKind,
}

pub enum NodeKind {
    Leaf {
        logical: LogicalKind,
        is_binary: bool,
    },
    /// From a partition's folder: the same in every row. `None` is null.
    Constant(Option<Vec<u8>>),
    Struct(Vec<Node>),
    /// It is not empty from the definition level after `defined`. `repeats` is the repetition level of its
    /// later elements. A map's elements are structs of a key and a value.
    List {
        element: Box<Node>,
        repeats: i16,
        is_map: bool,
    },
}

impl Node {
    fn new(name: &str, defined: i16, columns: Range<usize>, kind: NodeKind) -> Self {
        let mut member = Vec::new();
        push_string(name.as_bytes(), &mut member);
        member.push(b':');
        Self { name: name.into(), member, defined, columns, kind }
    }

    /// The whole row: the file's fields, and then those of the `partition` that the file lacks.
    pub fn row(schema: &Type, partition: &[&str]) -> io::Result<Self> {
        let mut row = SchemaBuilder { next_column: 0, depth: 0 }.content(schema, 0, 0)?;
        if let NodeKind::Struct(fields) = &mut row.kind {
            for (name, value) in partition.iter().filter_map(|folder| folder.split_once('=')) {
                let name = String::from_utf8_lossy(&percent_decoded(name)).into_owned();
                let value = (value != NULL_FOLDER).then(|| percent_decoded(value));
                if fields.iter().all(|field| field.name != name) {
                    fields.push(Self::new(&name, 0, 0..0, NodeKind::Constant(value)));
                }
            }
        }
        Ok(row)
    }

    pub fn fields(&self) -> &[Self] {
        if let NodeKind::Struct(fields) = &self.kind { fields } else { &[] }
    }

    /// The field at a path such as `image.bytes`. Case is ignored unless that is ambiguous.
    pub fn find(&self, path: &str) -> Option<&Self> {
        let (mut exact, mut loose) = (Vec::new(), Vec::new());
        self.collect(path, &|a, b| a == b, &mut exact);
        self.collect(path, &|a, b| a.eq_ignore_ascii_case(b), &mut loose);
        exact.first().or(loose.first().filter(|_| loose.len() == 1)).copied()
    }

    /// Adds the fields that `path` may mean. There can be several, since a name may itself have dots in it.
    fn collect<'n>(&'n self, path: &str, same: &dyn Fn(&str, &str) -> bool, found: &mut Vec<&'n Self>) {
        for field in self.fields() {
            match path.split_at_checked(field.name.len()).filter(|(start, _)| same(start, &field.name)) {
                Some((_, "")) => found.push(field),
                Some((_, rest)) => rest.strip_prefix('.').map_or((), |rest| field.collect(rest, same, found)),
                None => {}
            }
        }
    }

    /// The paths of the fields that are not structs.
    pub fn paths(&self) -> Vec<String> {
        let under = |field: &Self| match field.fields() {
            [] => vec![field.name.clone()],
            _ => field.paths().iter().map(|path| format!("{}.{path}", field.name)).collect(),
        };
        self.fields().iter().flat_map(under).collect()
    }
}

struct SchemaBuilder {
    next_column: usize,
    depth: usize,
}

impl SchemaBuilder {
    /// `defined` and `repeats` are the levels of the field's parent.
    fn field(&mut self, field: &Type, defined: i16, repeats: i16) -> io::Result<Node> {
        match repetition(field) {
            Repetition::REQUIRED => self.content(field, defined, repeats),
            Repetition::OPTIONAL => self.content(field, defined + 1, repeats),
            Repetition::REPEATED => {
                let element = self.content(field, defined + 1, repeats + 1)?;
                Ok(list(field, element, defined, repeats, false))
            }
        }
    }

    /// A field apart from its repetition, which the levels already count.
    fn content(&mut self, field: &Type, defined: i16, repeats: i16) -> io::Result<Node> {
        let first = self.next_column;
        if field.is_primitive() {
            self.next_column += 1;
            let logical = LogicalKind::of(field);
            let is_bytes =
                matches!(field.get_physical_type(), Physical::BYTE_ARRAY | Physical::FIXED_LEN_BYTE_ARRAY);
            let kind = NodeKind::Leaf { logical, is_binary: is_bytes && logical == LogicalKind::Plain };
            return Ok(Node::new(field.name(), defined, first..first + 1, kind));
        }
        self.depth += 1;
        if self.depth > DEEPEST {
            return Err(Fault::wrong_format("its fields are nested more than 200 deep").into());
        }
        let annotation = field.get_basic_info().converted_type();
        let is_map = matches!(annotation, ConvertedType::MAP | ConvertedType::MAP_KEY_VALUE);
        let node = match field.get_fields() {
            [repeated]
                if repetition(repeated) == Repetition::REPEATED
                    && (is_map || annotation == ConvertedType::LIST) =>
            {
                let inner = if repeated.is_primitive() { &[] } else { repeated.get_fields() };
                // Older writers have no group around the element. The format's rules tell them by these signs.
                let is_old =
                    repeated.name() == "array" || repeated.name() == format!("{}_tuple", field.name());
                let element = match inner {
                    [only] if !is_old && repetition(only) != Repetition::REPEATED => {
                        self.field(only, defined + 1, repeats + 1)?
                    }
                    _ => self.content(repeated, defined + 1, repeats + 1)?,
                };
                list(field, element, defined, repeats, is_map && inner.len() == 2)
            }
            fields => {
                let fields = fields.iter().map(|field| self.field(field, defined, repeats));
                let kind = NodeKind::Struct(fields.collect::<io::Result<_>>()?);
                Node::new(field.name(), defined, first..self.next_column, kind)
            }
        };
        self.depth -= 1;
        Ok(node)
    }
}

fn list(field: &Type, element: Node, defined: i16, repeats: i16, is_map: bool) -> Node {
    let columns = element.columns.clone();
    Node::new(
        field.name(),
        defined,
        columns,
        NodeKind::List { element: element.into(), repeats: repeats + 1, is_map },
    )
}

fn repetition(field: &Type) -> Repetition {
    let info = field.get_basic_info();
    if info.has_repetition() { info.repetition() } else { Repetition::REQUIRED }
}

/// The `name=value` folders that lie directly above the file, outermost first.
pub fn partition(path: &str) -> Vec<&str> {
    let folders = path.rsplit('/').skip(1);
    let mut folders: Vec<_> =
        folders.take_while(|folder| folder.find('=').is_some_and(|at| at > 0)).collect();
    folders.reverse();
    folders
}

fn percent_decoded(text: &str) -> Vec<u8> {
    let mut pieces = text.split('%');
    let mut bytes = Vec::from(pieces.next().unwrap_or_default());
    for piece in pieces {
        match piece.split_at_checked(2).and_then(|(digits, rest)| Some((hex::decode(digits).ok()?, rest))) {
            Some((byte, rest)) => bytes.extend(byte.into_iter().chain(rest.bytes())),
            None => bytes.extend("%".bytes().chain(piece.bytes())),
        }
    }
    bytes
}
