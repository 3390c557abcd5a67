//! Listing the objects under a prefix, or their versions.

use std::io;
use std::time::{Duration, SystemTime};

use percent_encoding::percent_decode_str;
use reqsign_core::time::Timestamp;
use roxmltree::Node;
use ureq::http::Method;

use super::client::{Request, S3Bucket};
use super::xml::{self, field, unexpected};
use crate::storage::Listed;
use crate::storage::remote::network::retry;

/// Times are cut to seconds: a HEAD gives no more, and has to agree with a listing.
pub fn in_seconds(time: Timestamp) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(time.as_second().try_into().unwrap_or(0))
}

/// Each is named by its whole key.
pub fn objects(bucket: &S3Bucket, prefix: &str) -> io::Result<Vec<Listed>> {
    let markers = [("NextContinuationToken", "continuation-token")];
    entries(bucket, ("list-type", "2"), prefix, &markers, |entry, name| {
        let modified = in_seconds(field(entry, "LastModified")?.parse().ok()?);
        Some(Listed { name, size: field(entry, "Size")?.parse().ok()?, modified })
    })
}

pub struct Version {
    pub key: String,
    pub id: String,
    pub is_latest: bool,
    pub is_delete_marker: bool,
}

pub fn versions(bucket: &S3Bucket, prefix: &str) -> io::Result<Vec<Version>> {
    let markers = [("NextKeyMarker", "key-marker"), ("NextVersionIdMarker", "version-id-marker")];
    entries(bucket, ("versions", ""), prefix, &markers, |entry, key| {
        Some(Version {
            key,
            id: field(entry, "VersionId")?.into(),
            is_latest: field(entry, "IsLatest")? == "true",
            is_delete_marker: entry.has_tag_name("DeleteMarker"),
        })
    })
}

/// The entries of all pages. Each of `markers` is a field of one page, and its name in the request for the next.
fn entries<T>(
    bucket: &S3Bucket,
    (kind, value): (&'static str, &str),
    prefix: &str,
    markers: &[(&str, &'static str)],
    read: impl Fn(Node<'_, '_>, String) -> Option<T>,
) -> io::Result<Vec<T>> {
    let (mut entries, mut after) = (Vec::new(), Vec::new());
    loop {
        // XML cannot hold every character that a key may.
        let mut request = Request::new(Method::GET, "")
            .query(kind, value)
            .query("prefix", prefix)
            .query("encoding-type", "url");
        request.query.append(&mut after);
        let text = retry(|| bucket.document(&request))?;
        let document = xml::parse(&text)?;
        let page = document.root_element();
        let is_encoded = field(page, "EncodingType") == Some("url");
        let decoded = |key: &str| match is_encoded {
            true => percent_decode_str(&key.replace('+', " ")).decode_utf8_lossy().into_owned(),
            false => key.into(),
        };
        for entry in page.children() {
            if let Some(key) = field(entry, "Key") {
                entries.push(read(entry, decoded(key)).ok_or_else(unexpected)?);
            }
        }
        if field(page, "IsTruncated").ok_or_else(unexpected)? != "true" {
            return Ok(entries);
        }
        after.extend(markers.iter().filter_map(|&(name, parameter)| {
            let marker = field(page, name)?;
            Some((parameter, if name == "NextKeyMarker" { decoded(marker) } else { marker.into() }))
        }));
        if after.is_empty() {
            return Err(unexpected());
        }
    }
}
