//! The library's errors as the exceptions of `blobpack/_errors.py`.

use pyo3::{PyErr, import_exception};

import_exception!(blobpack._errors, Error);
import_exception!(blobpack._errors, BusyError);
import_exception!(blobpack._errors, DamagedError);
import_exception!(blobpack._errors, ExpiredError);
import_exception!(blobpack._errors, NoStoreError);
import_exception!(blobpack._errors, RefusedError);
import_exception!(blobpack._errors, StorageError);

/// The advice is that of the command, which is installed too, unless Python has its own way.
pub fn raise(error: blobpack::Error) -> PyErr {
    use blobpack::Error::*;
    use blobpack::embed::explain;
    match error {
        // What a visitor has raised, such as KeyboardInterrupt.
        Output(cause) => cause.into(),
        NoStore(_) => {
            NoStoreError::new_err(format!("{error}; make one with blobpack.pack or blobpack.Writer"))
        }
        Busy(_) => BusyError::new_err(format!("{error}; try again when it is done, or pass wait=True")),
        Overtaken(_) => BusyError::new_err(format!("{error}; write the records again")),
        Moved(_) => ExpiredError::new_err(format!("{error}; open it at its new place")),
        Expired { .. } => ExpiredError::new_err(format!(
            "{error}; open the store again. A commit stays while a local Store has it open, and \
             on S3 or HDFS for the writers' BLOBPACK_GRACE_SECONDS"
        )),
        Damaged { .. } | NoCommit(_) => DamagedError::new_err(explain(error)),
        Io { .. } | Unsure(_) | Unreadable(_) => StorageError::new_err(explain(error)),
        Cancelled | Aborted(_) => Error::new_err(explain(error)),
        _ => RefusedError::new_err(explain(error)),
    }
}
