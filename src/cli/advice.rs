//! What to do about an error, in the words of the command line.

use std::io::{self, ErrorKind};

use crate::error::{Error, Owner, Refusal};

/// An error's causes, and the remedy if there is one.
pub fn explain(error: &anyhow::Error) -> String {
    match error.downcast_ref().and_then(advice) {
        Some(advice) => format!("{error:#}; {advice}"),
        None => format!("{error:#}"),
    }
}

fn advice(error: &Error) -> Option<String> {
    let advice = match error {
        Error::Refused(refusal) => return for_refusal(refusal),
        Error::NoStore(_) => "name one with --store or BLOBPACK_STORE, or make one with `blobpack pack`",
        Error::NoCommit(_) => "recover its records with `blobpack repair --into NEW`",
        Error::Moved(_) => "run the command again, with --store naming its new place",
        Error::Expired { .. } => {
            "run the command again to read the newest, and give long readers more time with the writers' BLOBPACK_GRACE_SECONDS"
        }
        Error::Busy(_) => "try again when it is done, or add --wait",
        Error::Overtaken(_) => "run the command again",
        // A pipe with no name would be packed twice, so it is not always safe to run the command again.
        Error::Unsure(_) => {
            "look for the change with `blobpack inputs` or `blobpack stat`, and run the command again only if it is not there"
        }
        Error::TooNew { .. } => "upgrade blobpack",
        Error::Damaged { file, .. } => match Owner::of(file) {
            Owner::Store => "see all damage with `blobpack verify`, and mend it with `blobpack repair`",
            Owner::OpenJob(job) => {
                return Some(format!("give the job up with `blobpack job abort {job}`, and plan it again"));
            }
            Owner::Scratch => "run the command again",
        },
        Error::Io { cause, .. } | Error::Output(cause) => for_system(cause)?,
        Error::Unreadable(_) => "run the task again, and from its third attempt on the input is skipped",
        Error::Cancelled | Error::Aborted(_) => return None,
    };
    Some(advice.into())
}

fn for_system(cause: &io::Error) -> Option<&'static str> {
    use ErrorKind::*;
    Some(match cause.kind() {
        StorageFull | QuotaExceeded => "free some space and run the command again",
        FileTooLarge => "raise the file size limit (ulimit -f) and run the command again",
        PermissionDenied | ReadOnlyFilesystem => "check its permissions",
        NotFound => "check the path",
        _ => return None,
    })
}

fn for_refusal(refusal: &Refusal) -> Option<String> {
    use Refusal::*;
    Some(match refusal {
        // Limits.
        HeadSize { .. } | NotSeconds { .. } => return None,
        NoMemory { .. } => "lower --memory".into(),
        DataFileFull | IndexFull => "spread the store with `blobpack compact --buckets N`".into(),

        // Stores and layouts.
        NoSuchPart { .. } | NoSuchShard { .. } | NoSuchGeneration { .. } | Forked => return None,
        LayoutRange { .. } => return None,
        TooManyReducers { .. } => "raise --buckets or lower --reducers".into(),
        NoSource { .. } => "check the path".into(),
        StoreExists { .. } => "give --into a new or empty folder".into(),
        NothingToRecover { .. } => "check --store".into(),
        MisplacedData { .. } => "move them back".into(),

        // Writing records out.
        OptionNeeds { option, .. } => format!("add that, or leave {option} out"),
        NoFolder => "--to files needs one, so name it with -C DIR".into(),
        ArchiveToTerminal { format } => format!("redirect it with `> FILE.{format}`"),
        BinaryToTerminal { .. } => "redirect it with `> FILE`, or see it in base64 with --to jsonl".into(),
        KeyBreaksTsv { .. } | LabelBreaksBatch { .. } => "use --to jsonl".into(),
        ValueBreaksParquet { .. } => "use --to tar".into(),
        ValueBreaksTsv { .. } => "add --encode base64, or use --to jsonl".into(),
        ValueBreaksLine { .. } => "use --to jsonl, or --to tsv --encode base64".into(),
        KeyBreaksLine { ends_with_nul: true, .. } => "use --json".into(),
        KeyBreaksLine { .. } => "use -0 or --json".into(),
        FileExists { .. } | NotAFolder { .. } => "name an empty folder with -C".into(),

        // Finding and reading inputs.
        OptionValue { .. } | InvalidPattern { .. } | WrongForFormat(_) => return None,
        WholeLines { others, .. } => format!("leave out {others}"),
        UnknownEncoding(_) => "try --encoding with windows-1252, latin1, utf-16le, shift_jis, gbk or binary".into(),
        SameKey { .. } => "to keep their folders in the keys, name the folder above them and choose with \
                           --include 'FOLDER/**'; to store both under one key, pack each in a command of its own"
            .into(),
        NoInputs => "name files or folders, or pipe records in".into(),
        StdinTwice => "put the list in a file".into(),
        NulInList => "if they end its paths, add -0".into(),
        NameWithoutPipe => "leave it out".into(),
        NameForTwoPipes => "pack each in a command of its own".into(),
        PipeWithoutKey => "give a pipe one with --name".into(),
        InputInStore { .. } => "name another store with --store".into(),

        // Packing and upkeep.
        OtherLayout { part, asked, .. } => {
            format!("leave --{part} out, or change it with `blobpack compact --{part} {asked}`")
        }
        NothingToPack { .. } => "check the paths and the reading options".into(),
        TooManyBad { .. } => "mend the inputs or raise the limit".into(),
        MostlyWrongFormat { .. } => "check the paths and the reading options, choose files with --include, or \
                                     pack the rest with --max-bad-inputs 100%"
            .into(),
        HeadersDiffer { .. } => "add the option that fits".into(),
        NoKey { .. } => "give that option again, or another".into(),
        CommandFailed { .. } => return None,
        NoNumbers => "give the job up with `blobpack job abort`, and plan it again".into(),
        NoSuchInput { .. } => "`blobpack inputs` lists their paths and ids".into(),
        InvalidGlob { .. } => "put special characters in [ ]".into(),

        // Remote stores and jobs.
        BadLocation { .. } | NoSuchTask { .. } | JobOutdated { .. } | JobEnded { .. } => return None,
        EmptyStoreName => "check --store and BLOBPACK_STORE".into(),
        StoreIsFile { .. } => "name another".into(),
        NotEmpty { .. } => "give --store a new or empty folder".into(),
        PipeInJob { .. } => "save it to a file first".into(),
        NoSuchJob { .. } => "`blobpack job plan` starts one, and `blobpack stat` lists those that are open".into(),
        TaskNotDone { job, .. } | TasksUndone { job, .. } => {
            format!("`blobpack job status {job}` shows what is left to run")
        }
        JobCommitted { .. } => "`blobpack rm --input` takes its inputs out again".into(),
        NotExclusive { .. } => {
            "write the store to a folder or another service, and copy its files here for reading".into()
        }
    })
}
