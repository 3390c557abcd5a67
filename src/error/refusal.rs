//! The requests that are refused.

use std::io;

use crate::text::{counted, printable};

/// Why a request cannot be met as it stands. The fields are the facts that its text gives.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's text says what it and its fields mean")]
pub enum Refusal {
    // Limits.
    #[error("a key has 1 to 65535 bytes and a label at most 255, not {key} and {label}")]
    HeadSize { key: usize, label: usize },
    #[error("cannot get {bytes} bytes of memory: {cause}")]
    NoMemory { bytes: usize, cause: io::Error },
    #[error("{variable} must be a number of seconds, such as 30")]
    NotSeconds { variable: &'static str },
    #[error("a data file would pass 16 TiB")]
    DataFileFull,
    #[error("a bucket would pass 4 billion blocks")]
    IndexFull,

    // Stores and layouts.
    #[error("there is no {part} {number}; this store's are numbered 0 to {}", count - 1)]
    NoSuchPart { part: &'static str, number: u32, count: u32 },
    #[error("there is no shard {index} of {count}; they are numbered from 0")]
    NoSuchShard { index: u32, count: u32 },
    #[error("there is no commit {generation}; the newest is {newest}")]
    NoSuchGeneration { generation: u32, newest: u32 },
    #[error("--{part} must be from 1 to {most}, not {asked}")]
    LayoutRange { part: &'static str, most: u32, asked: u32 },
    #[error("{reducers} reducers are more than the {buckets} buckets")]
    TooManyReducers { reducers: u32, buckets: u32 },
    #[error("no store at {store} to merge from")]
    NoSource { store: String },
    #[error("{store} is a store already")]
    StoreExists { store: String },
    #[error("{store} holds no data file that can be read")]
    NothingToRecover { store: String },
    #[error("the data files of {store} are not in their reducers' folders")]
    MisplacedData { store: String },
    #[error("this writer belongs to the process that opened it, and not to one forked from that")]
    Forked,

    // Writing records out.
    #[error("{option} works only with {needs}")]
    OptionNeeds { option: &'static str, needs: &'static str },
    #[error("no folder was named for the files")]
    NoFolder,
    #[error("a {format} archive is not written to a terminal")]
    ArchiveToTerminal { format: &'static str },
    #[error("a value of {} is binary, and is not written to a terminal", printable(key))]
    BinaryToTerminal { key: Vec<u8> },
    #[error("the key {} holds a tab or a newline, which TSV cannot carry", printable(key))]
    KeyBreaksTsv { key: Vec<u8> },
    #[error("a value of {} holds a line end, which TSV cannot carry", printable(key))]
    ValueBreaksTsv { key: Vec<u8> },
    #[error("a value of {} holds a newline, but each key must get one line", printable(key))]
    ValueBreaksLine { key: Vec<u8> },
    #[error("a value of {} has 2 GiB or more, which Parquet cannot carry", printable(key))]
    ValueBreaksParquet { key: Vec<u8> },
    #[error("a label of {} holds a newline, which the batch protocol cannot carry", printable(key))]
    LabelBreaksBatch { key: Vec<u8> },
    #[error("the key {} would break its line", printable(key))]
    KeyBreaksLine { key: Vec<u8>, ends_with_nul: bool },
    #[error("{} already exists, and is not overwritten", printable(path))]
    FileExists { path: Vec<u8> },
    #[error("{} is needed as a folder, but is a file or a link", printable(path))]
    NotAFolder { path: Vec<u8> },

    // Finding and reading inputs.
    #[error("{option} needs {needs}")]
    OptionValue { option: &'static str, needs: &'static str },
    #[error("{option} is not valid: {cause}")]
    InvalidPattern { option: &'static str, cause: String },
    #[error("{option} stores whole lines")]
    WholeLines { option: &'static str, others: &'static str },
    /// The text is what an input of that format would be left out with.
    #[error("{0}")]
    WrongForFormat(String),
    #[error("the encoding {} is not known", printable(.0))]
    UnknownEncoding(String),
    #[error("{} and {} would both get the key {}", printable(first), printable(second), printable(key))]
    SameKey { first: String, second: String, key: Vec<u8> },
    #[error("nothing to pack")]
    NoInputs,
    #[error("stdin cannot be both an input and the --files-from list")]
    StdinTwice,
    #[error("the --files-from list holds NUL bytes")]
    NulInList,
    #[error("--name is for stdin or a pipe, and files have names already")]
    NameWithoutPipe,
    #[error("--name can name only one pipe")]
    NameForTwoPipes,
    #[error("--from files takes a file's path as its key")]
    PipeWithoutKey,
    #[error("{} is the store or part of it", printable(path))]
    InputInStore { path: String },

    // Packing and upkeep.
    #[error("the store has {has} {part}, not {asked}")]
    OtherLayout { part: &'static str, has: u32, asked: u32 },
    #[error("no input {}, so nothing was packed", if *found == 0 { "was found" } else { "could be read" })]
    NothingToPack { found: u64 },
    #[error("{}: more than --max-bad-{noun}s allows, so nothing was committed", counted(*count, &format!("bad {noun}")))]
    TooManyBad { noun: &'static str, count: u64 },
    #[error("most of the {} are of the wrong format, which only --max-bad-inputs allows, so nothing was committed", counted(*found, "input"))]
    MostlyWrongFormat { found: u64 },
    #[error(
        "{} and {} start with different rows, which may be records (--no-header) or headers (--header), so nothing was committed",
        printable(first),
        printable(second)
    )]
    HeadersDiffer { first: String, second: String },
    #[error(
        "this store's last {format} inputs were packed with {}, and this command names no key",
        printable(option)
    )]
    NoKey { format: String, option: String },
    #[error("{cause}, so nothing was committed")]
    CommandFailed { cause: String },
    #[error("the task has used up its input numbers, since its inputs keep changing")]
    NoNumbers,
    #[error("no such input: {}", printable(term))]
    NoSuchInput { term: String },
    #[error("--input {}: {cause}", printable(pattern))]
    InvalidGlob { pattern: String, cause: String },

    // Remote stores and jobs.
    #[error(
        "the service that holds {store} ignores If-None-Match on a PUT, so two writers could undo each other's commits"
    )]
    NotExclusive { store: String },
    #[error("{cause}")]
    BadLocation { cause: String },
    #[error("the store's name is empty")]
    EmptyStoreName,
    #[error("{path} is a file, and a store is a folder")]
    StoreIsFile { path: String },
    #[error("{folder} is not a store and is not empty")]
    NotEmpty { folder: String },
    #[error("{name} is a pipe, which the tasks of a job cannot read")]
    PipeInJob { name: String },
    #[error("this store has no job {job}")]
    NoSuchJob { job: String },
    #[error("there is no {task}: the job has {maps} maps and {reduces} reduces, numbered from 0")]
    NoSuchTask { task: String, maps: usize, reduces: usize },
    #[error("{task} of job {job} is not done yet")]
    TaskNotDone { job: String, task: String },
    #[error("{tasks} of job {job} must be run again: {cause}")]
    TasksUndone { job: String, tasks: String, cause: String },
    #[error("{change} since the job was planned; plan it again")]
    JobOutdated { change: String },
    #[error("job {job} has ended with nothing committed: {cause}")]
    JobEnded { job: String, cause: String },
    #[error("job {job} is committed already")]
    JobCommitted { job: String },
}
