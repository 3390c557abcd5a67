//! `s3://bucket/prefix` and `hdfs://host:port/path`.
//!
//! As in Hadoop and the AWS tools, the path is taken as written: `%`, `?` and `#` mean nothing.

use std::fmt;

use crate::text::printable;

/// A URL that is known to hold no credentials, and so is safe to show and to record.
#[derive(Debug)]
pub struct Url {
    /// `s3`, `hdfs` or `viewfs`.
    pub scheme: &'static str,
    /// The bucket, or the name node. Empty for Hadoop's default file system.
    pub host: String,
    /// With no `/` at either end.
    pub path: String,
}

/// What stands before and after the `://` of a URL.
pub fn split_scheme(text: &str) -> Option<(&str, &str)> {
    text.split_once("://")
        .filter(|(scheme, _)| !scheme.is_empty() && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()))
}

impl Url {
    pub fn parse(text: &str) -> Result<Self, String> {
        let (scheme, rest) = split_scheme(text).ok_or_else(|| format!("{} is no URL", printable(text)))?;
        let (host, path) = rest.split_once('/').unwrap_or((rest, ""));
        // A password may hold `/` and `@`, so only what follows the last `@` is certainly no secret.
        let shown = match rest.rsplit_once('@') {
            Some((_, public)) => format!("{scheme}://***@{}", printable(public)),
            None => printable(text),
        };
        let known = match scheme.to_ascii_lowercase().as_str() {
            "s3" | "s3a" => "s3",
            "hdfs" => "hdfs",
            "viewfs" => "viewfs",
            _ => {
                return Err(format!(
                    "cannot use {shown}: {scheme}:// is not supported; give a local path, an s3:// or an hdfs:// URL"
                ));
            }
        };
        let is_port = |port: &str| known == "hdfs" && port.parse::<u16>().is_ok();
        let stray_colon = host.rsplit_once(':').is_some_and(|(_, after)| !is_port(after));
        if host.contains('@') || (stray_colon && path.contains('@')) {
            return Err(format!(
                "cannot use {shown}: credentials do not belong in a URL; give them in the environment \
                 (AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or HADOOP_USER_NAME)"
            ));
        }
        if stray_colon || (known == "s3" && host.is_empty()) {
            // Not shown: this may be a URL that was cut short at a `/` in its password.
            return Err(format!(
                "cannot use this {scheme}:// URL; write s3://BUCKET/PREFIX or hdfs://HOST:PORT/PATH, with no credentials"
            ));
        }
        Ok(Self { scheme: known, host: host.into(), path: path.trim_matches('/').into() })
    }
}

#[cfg(any(feature = "s3", feature = "hdfs", test))]
impl Url {
    /// The path of something under this URL. An S3 key may have slashes anywhere, so `name` keeps all of its own.
    pub fn path_of(&self, name: &str) -> String {
        let slash = if self.path.is_empty() || name.is_empty() { "" } else { "/" };
        format!("{}{slash}{name}", self.path)
    }

    /// What the paths of all files in a folder under this URL start with.
    pub fn prefix_of(&self, folder: &str) -> String {
        let path = self.path_of(folder);
        if path.is_empty() || path.ends_with('/') { path } else { path + "/" }
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let slash = if self.path.is_empty() && !self.host.is_empty() { "" } else { "/" };
        write!(f, "{}://{}{slash}{}", self.scheme, self.host, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_place_agree() {
        for (text, plain) in [
            ("s3a://bucket/a/b/", "s3://bucket/a/b"),
            ("S3://bucket/", "s3://bucket"),
            ("s3://bucket/me@home/50%25 #1?", "s3://bucket/me@home/50%25 #1?"),
            ("hdfs://node:8020/a@b", "hdfs://node:8020/a@b"),
            ("hdfs:///a", "hdfs:///a"),
        ] {
            assert_eq!(Url::parse(text).unwrap().to_string(), plain);
        }
    }

    #[test]
    fn names_join_the_root() {
        assert_eq!(Url::parse("s3://bucket").unwrap().path_of("a/b"), "a/b");
        assert_eq!(Url::parse("s3://bucket/root/").unwrap().path_of("a"), "root/a");
        assert_eq!(Url::parse("s3://bucket/root").unwrap().path_of(""), "root");
        assert_eq!(Url::parse("s3://bucket/root").unwrap().prefix_of("a"), "root/a/");
        assert_eq!(Url::parse("s3://bucket").unwrap().prefix_of(""), "");
    }

    #[test]
    fn credentials_are_refused_and_not_repeated() {
        for text in [
            "s3://id:hush@bucket/a",
            "s3a://id:12/hush@bucket/a",
            "hdfs://id:p@/hush@bucket/a",
            "ftp://id:hush@bucket/a",
        ] {
            let message = Url::parse(text).unwrap_err();
            assert!(message.contains("://***@bucket/a") && !message.contains("hush"), "{message}");
        }
    }

    #[test]
    fn a_malformed_url_is_shown_the_right_form() {
        for text in ["s3:///a", "s3://localhost:9000/bucket", "hdfs://node:port/a", "s3://id:hush/"] {
            let message = Url::parse(text).unwrap_err();
            assert!(message.contains("s3://BUCKET/PREFIX") && !message.contains("hush"), "{message}");
        }
        assert!(Url::parse("gs://bucket/a").unwrap_err().contains("gs:// is not supported"));
    }
}
