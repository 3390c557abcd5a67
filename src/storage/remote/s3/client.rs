//! The S3 client: its settings, its time limits, and what its errors mean.

use std::error::Error as _;
use std::io::{self, ErrorKind};
use std::time::Duration;
use std::{env, iter};

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::client::{HttpError, HttpErrorKind};
use object_store::{ClientConfigKey, RetryConfig, RetryError};

use crate::storage::remote::network::{passing, past_the_end, runtime};
use crate::text::printable;

/// How long the service may stay silent.
const SILENCE: Duration = Duration::from_secs(30);
/// An upload is given time for this many bytes a second, on top of that.
const SLOWEST_UPLOAD: usize = 64 << 10;

/// A client with the settings of the `AWS_*` variables.
pub fn build(bucket: &str) -> Result<AmazonS3, String> {
    let mut builder = AmazonS3Builder::from_env().with_bucket_name(bucket);
    let setting = |key| builder.get_config_value(&key).filter(|value| !value.is_empty());

    // Lacking all of these, the client would go and ask the machine's metadata service.
    let has_credentials = setting(Key::AccessKeyId).is_some()
        || (setting(Key::WebIdentityTokenFile).is_some() && setting(Key::RoleArn).is_some())
        || setting(Key::SkipSignature).is_some_and(|skip| skip == "true")
        || env::var("BLOBPACK_S3_INSTANCE_CREDENTIALS").is_ok_and(|allowed| allowed == "1");
    if !has_credentials {
        return Err("no credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or \
                    BLOBPACK_S3_INSTANCE_CREDENTIALS=1 for this machine's role, or \
                    AWS_SKIP_SIGNATURE=true for a public bucket"
            .into());
    }
    // These go into headers, where the client meets a stray line end with a panic.
    let is_header = |value: String| value.bytes().all(|byte| byte.is_ascii_graphic());
    if ![Key::AccessKeyId, Key::Token, Key::Region].into_iter().filter_map(setting).all(is_header) {
        return Err("AWS_ACCESS_KEY_ID, AWS_SESSION_TOKEN or AWS_REGION holds a space or another stray \
                    character; set it again"
            .into());
    }
    if let Some(endpoint) = setting(Key::S3Endpoint).or_else(|| setting(Key::Endpoint)) {
        builder = builder.with_allow_http(is_plain_http(&endpoint)?);
    }

    // It fails only if a provider is there already.
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which S3 does not require")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    builder
        // The client's own limit is on a whole transfer, however well that is going. `send` has ours.
        .with_config(Key::Client(ClientConfigKey::Timeout), "1year")
        // Retrying is left to the caller, which has to know whether a create was sent twice.
        .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() })
        .with_disable_bulk_delete(true)
        .build()
        .map_err(|cause| format!("{cause}; check the AWS_* variables"))
}

/// Checks an endpoint without quoting it, since a wrong one may hold a password.
fn is_plain_http(endpoint: &str) -> Result<bool, String> {
    match reqwest::Url::parse(endpoint) {
        Ok(url) if matches!(url.scheme(), "http" | "https") && !endpoint.contains(['@', '?', ' ']) => {
            Ok(url.scheme() == "http")
        }
        _ => Err("AWS_ENDPOINT_URL must have the form https://HOST[:PORT], with no credentials in it".into()),
    }
}

/// Waits for one request, or one chunk of an answer.
pub fn call<T>(request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
    send(0, request)
}

/// Waits for one request that carries `bytes` bytes.
pub fn send<T>(bytes: usize, request: impl Future<Output = object_store::Result<T>>) -> io::Result<T> {
    let limit = SILENCE + Duration::from_secs((bytes / SLOWEST_UPLOAD) as u64);
    match runtime()?.block_on(async { tokio::time::timeout(limit, request).await }) {
        Ok(answer) => answer.map_err(|error| explain(&error)),
        Err(_) => Err(passing(format!("S3 did not answer in {} s", limit.as_secs()))),
    }
}

/// The error's own text is passed over where it can quote an answer, as those echo keys and tokens.
fn explain(error: &object_store::Error) -> io::Error {
    let causes = || iter::successors(error.source(), |&cause| cause.source());
    let refusal = causes().find_map(|cause| cause.downcast_ref::<RetryError>());
    let transport = causes().find_map(|cause| cause.downcast_ref::<HttpError>());
    let root = causes().last().map_or_else(|| error.to_string(), |cause| printable(cause.to_string()));

    if let Some(transport) = transport {
        return match transport.kind() {
            HttpErrorKind::InvalidRequest => io::Error::other(format!("{root}; check the AWS_* variables")),
            _ => passing(format!("the connection to S3 failed: {root}")),
        };
    }
    let Some(status) = refusal.and_then(RetryError::status) else {
        return io::Error::other(root);
    };
    let code = refusal.and_then(RetryError::body).and_then(error_code).unwrap_or_default();
    let answer = format!("S3 answered {} {code}", status.as_u16());
    let answer = answer.trim_end();
    match (status.as_u16(), code) {
        (_, "NoSuchBucket") => io::Error::other("there is no such bucket; check its name, or create it"),
        (404, _) if matches!(error, object_store::Error::NotFound { .. }) => {
            io::Error::new(ErrorKind::NotFound, "no such object")
        }
        (304 | 412, _) => ErrorKind::AlreadyExists.into(),
        (416, _) => past_the_end(),
        (401 | 403, _) => {
            io::Error::new(ErrorKind::PermissionDenied, format!("{answer} to these credentials"))
        }
        (408 | 409 | 429 | 500 | 502..=599, _) | (_, "RequestTimeout" | "InternalError" | "SlowDown") => {
            passing(answer)
        }
        _ => io::Error::other(format!("{answer}; check AWS_REGION, AWS_ENDPOINT_URL and the credentials")),
    }
}

/// The `<Code>` of an error document.
fn error_code(body: &str) -> Option<&str> {
    let (code, _) = body.split_once("<Code>")?.1.split_once("</Code>")?;
    code.bytes().all(|byte| byte.is_ascii_alphanumeric()).then_some(code)
}
