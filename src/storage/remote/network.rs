//! What the services share: one way of trying again.

use std::io::{self, ErrorKind};
use std::time::{Duration, Instant};
use std::{env, thread};

const PASSING: ErrorKind = ErrorKind::ConnectionAborted;
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// How long a request is repeated after it first fails.
fn patience() -> Duration {
    let seconds = env::var("BLOBPACK_RETRY_SECONDS").ok().and_then(|text| text.parse().ok());
    Duration::from_secs(seconds.unwrap_or(60))
}

/// A failure that may not happen again. Its kind says nothing about the file.
pub fn passing(cause: impl ToString) -> io::Error {
    io::Error::new(PASSING, cause.to_string())
}

pub fn is_passing(cause: &io::Error) -> bool {
    cause.kind() == PASSING
}

pub fn past_the_end() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the file ends early")
}

/// Repeats a request, with growing pauses, for as long as its failures are [`passing`].
pub fn retry<T>(mut request: impl FnMut() -> io::Result<T>) -> io::Result<T> {
    let mut failing_since = None;
    let mut pause = FIRST_PAUSE;
    loop {
        let cause = match request() {
            Err(cause) if is_passing(&cause) => cause,
            outcome => return outcome,
        };
        if failing_since.get_or_insert_with(Instant::now).elapsed() >= patience() {
            let seconds = patience().as_secs();
            return Err(io::Error::other(format!(
                "{cause} (tried for {seconds} s); check the address and the network, or raise BLOBPACK_RETRY_SECONDS"
            )));
        }
        // Jitter keeps the tasks of a job from coming back all at once.
        thread::sleep(pause.mul_f64(0.5 + fastrand::f64()));
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}

/// Repeats a request that makes a file unless it exists.
///
/// A try whose answer was lost may have made the file, and the next one then finds the name taken.
/// `is_ours` settles that by reading the file back.
pub fn retry_create(
    mut request: impl FnMut() -> io::Result<()>,
    is_ours: impl FnOnce() -> io::Result<bool>,
) -> io::Result<()> {
    let mut tries = 0;
    let outcome = retry(|| {
        tries += 1;
        request()
    });
    match outcome {
        Err(taken) if taken.kind() == ErrorKind::AlreadyExists && tries > 1 => match is_ours() {
            Ok(true) => Ok(()),
            Ok(false) => Err(taken),
            Err(cause) => Err(io::Error::other(format!("cannot tell whether it was written: {cause}"))),
        },
        outcome => outcome,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create(answers: &[ErrorKind], is_ours: bool) -> Result<(), ErrorKind> {
        let mut answers = answers.iter();
        retry_create(|| answers.next().map_or(Ok(()), |&kind| Err(kind.into())), || Ok(is_ours))
            .map_err(|error| error.kind())
    }

    #[test]
    fn a_taken_name_is_ours_only_after_a_lost_answer() {
        let (lost, taken) = (PASSING, ErrorKind::AlreadyExists);
        assert_eq!(create(&[lost, lost], false), Ok(()));
        assert_eq!(create(&[lost, taken], true), Ok(()));
        assert_eq!(create(&[lost, taken], false), Err(taken));
        assert_eq!(create(&[taken], true), Err(taken));
    }
}
