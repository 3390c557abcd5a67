//! Destroying what a versioned bucket keeps of deleted and replaced objects.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::client::S3Bucket;
use super::listing;
use super::object::Object;
use crate::context::most_threads;
use crate::parallel;

/// `is_ours` is asked about what follows `prefix` in each key.
pub fn delete_old(
    bucket: &Arc<S3Bucket>,
    prefix: &str,
    is_ours: &(dyn Fn(&str) -> bool + Sync),
) -> io::Result<()> {
    let is_versioned = bucket.has_shown_versions.load(Relaxed);
    let mut versions = match listing::versions(bucket, prefix) {
        // A bucket without versions needs no right to list them, nor a service that can.
        Err(cause)
            if !is_versioned
                && matches!(cause.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported) =>
        {
            return Ok(());
        }
        versions => versions.map_err(denied)?,
    };
    versions.retain(|version| version.key.strip_prefix(prefix).is_some_and(is_ours));
    let old = versions.iter().filter(|version| version.is_delete_marker || !version.is_latest);
    // A marker that went before the versions under it would bring one of them back.
    let (markers, contents): (Vec<_>, Vec<_>) = old.partition(|version| version.is_delete_marker);
    for versions in [contents, markers] {
        parallel::map(most_threads().min(32), &versions, |version| {
            let object = Object { bucket: bucket.clone(), key: version.key.clone() };
            object.delete(Some(&version.id)).map_err(denied)
        })?;
    }
    Ok(())
}

fn denied(cause: io::Error) -> io::Error {
    if cause.kind() != ErrorKind::PermissionDenied {
        return cause;
    }
    io::Error::other(
        "the bucket keeps them, and S3 answered 403; it takes s3:ListBucketVersions and \
         s3:DeleteObjectVersion, and no Object Lock or MFA delete",
    )
}
