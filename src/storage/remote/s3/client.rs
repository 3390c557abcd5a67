//! One try at a request to a bucket: signing it, finding the bucket's region, and what a refusal means.

use std::io::{self, ErrorKind, Read};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqsign_aws_v4::{Credential, RequestSigner};
use reqsign_core::Signer;
use ring::digest::{SHA256, digest};
use ureq::http::{self, Method, Response};
use ureq::tls::TlsConfig;
use ureq::{Agent, Body};

use super::credentials::{self, Sources};
use super::settings::{Headers, Settings, is_region};
use super::{system, xml};
use crate::context::most_threads;
use crate::parallel::{PerProcess, lock};
use crate::storage::remote::network::{passing, past_the_end};
use crate::text::printable;

/// How long the service may stay silent.
const SILENCE: Option<Duration> = Some(Duration::from_secs(30));
const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');

pub struct Request<'a> {
    pub method: Method,
    /// Empty for the bucket itself.
    pub key: &'a str,
    pub query: Vec<(&'static str, String)>,
    pub headers: Headers,
    pub body: &'a [u8],
}

impl<'a> Request<'a> {
    pub fn new(method: Method, key: &'a str) -> Self {
        Self { method, key, query: Vec::new(), headers: Vec::new(), body: &[] }
    }

    pub fn query(mut self, name: &'static str, value: impl ToString) -> Self {
        self.query.push((name, value.to_string()));
        self
    }

    pub fn headers(mut self, headers: &[(&'static str, String)]) -> Self {
        self.headers.extend_from_slice(headers);
        self
    }

    pub fn body(self, body: &'a [u8]) -> Self {
        Self { body, ..self }
    }

    /// A key is sent as it is, with any `//` and `..`.
    fn url(&self, address: &str) -> String {
        let mut url = format!("{address}/{}", utf8_percent_encode(self.key, IN_PATH));
        for (number, (name, value)) in self.query.iter().enumerate() {
            let joint = if number == 0 { '?' } else { '&' };
            url += &format!("{joint}{name}={}", utf8_percent_encode(value, IN_QUERY));
        }
        url
    }
}

pub struct S3Bucket {
    name: String,
    pub settings: Settings,
    /// Whether any answer has named a version of an object.
    pub has_shown_versions: AtomicBool,
    connections: PerProcess<Connections>,
}

/// What a process needs to send requests, and cannot share with a forked child.
struct Connections {
    agent: Agent,
    /// Keeps the credentials, and renews them before they expire. None for a public bucket.
    signer: Option<Signer<Credential>>,
    /// The bucket's region, as far as it is known. The lock is never held during a request.
    region: Mutex<String>,
}

impl Connections {
    fn new(settings: &Settings) -> Self {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, which S3 does not require")]
        let ring = Arc::new(rustls::crypto::ring::default_provider());
        let tls =
            TlsConfig::builder().root_certs(settings.roots.clone()).unversioned_rustls_crypto_provider(ring);
        let idle = most_threads().min(256);
        let agent = Agent::config_builder()
            .tls_config(tls.build())
            .user_agent(concat!("blobpack/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(idle)
            .max_idle_connections_per_host(idle)
            .input_buffer_size(64 << 10)
            .output_buffer_size(64 << 10)
            .timeout_connect(SILENCE)
            .timeout_per_read(SILENCE)
            .timeout_per_write(SILENCE)
            .build()
            .new_agent();
        let signer = (!settings.is_on("AWS_SKIP_SIGNATURE")).then(|| {
            let context = system::context(&settings.variables).with_http_send(system::Http(agent.clone()));
            Signer::new(context, Sources::new(settings), RequestSigner::new("s3", &settings.region))
        });
        Self { agent, signer, region: Mutex::new(settings.region.clone()) }
    }
}

impl S3Bucket {
    pub fn new(name: &str, settings: Settings) -> Self {
        let name = utf8_percent_encode(name, IN_QUERY).to_string();
        Self { name, settings, has_shown_versions: false.into(), connections: PerProcess::new() }
    }

    /// Returns the answer only if it is a success.
    pub fn send(&self, request: &Request<'_>) -> io::Result<Response<Body>> {
        let connections =
            self.connections.get_or_make(|| io::Result::Ok(Connections::new(&self.settings)))?;
        let mut region = lock(&connections.region).clone();
        let mut may_move = true;
        loop {
            let mut answer = self.send_to(connections, &region, request)?;
            if header(&answer, "x-amz-version-id").is_some_and(|version| version != "null") {
                self.has_shown_versions.store(true, Relaxed);
            }
            let status = answer.status();
            if status.is_success() {
                return Ok(answer);
            }
            let body = answer.body_mut().read_to_string().unwrap_or_default();
            let named = header(&answer, "x-amz-bucket-region").map(String::from);
            match named.or_else(|| xml::first(&body, "Region")) {
                Some(right) if may_move && right != region && is_region(&right) => {
                    lock(&connections.region).clone_from(&right);
                    (region, may_move) = (right, false);
                }
                _ => return Err(refusal(status.as_u16(), &body)),
            }
        }
    }

    fn send_to(
        &self,
        connections: &Connections,
        region: &str,
        request: &Request<'_>,
    ) -> io::Result<Response<Body>> {
        let url = request.url(&self.settings.address(&self.name, region));
        // TLS guards the body already, and hashing it again would cost as much as compressing it.
        let hash = match url.starts_with("https:") && !request.body.is_empty() {
            true => "UNSIGNED-PAYLOAD".into(),
            false => hex::encode(digest(&SHA256, request.body)),
        };
        let mut head =
            http::Request::builder().method(&request.method).uri(url).header("x-amz-content-sha256", hash);
        for (name, value) in request.headers.iter().chain(&self.settings.payer) {
            head = head.header(*name, value);
        }
        let unsendable = |cause| io::Error::other(format!("{cause}; check the AWS_* variables"));
        let (mut head, ()) = head.body(()).map_err(unsendable)?.into_parts();
        if let Some(signer) = &connections.signer {
            let signer = signer.clone().with_request_signer(RequestSigner::new("s3", region));
            pollster::block_on(signer.sign(&mut head, None)).map_err(|error| credentials::explain(&error))?;
        }
        match request.method {
            Method::PUT | Method::POST => {
                connections.agent.run(http::Request::from_parts(head, request.body))
            }
            _ => connections.agent.run(http::Request::from_parts(head, ())),
        }
        .map_err(|error| broken(&error.into_io()))
    }

    /// The answer's XML. A request that takes long is answered with 200 at once, and may fail after that.
    pub fn document(&self, request: &Request<'_>) -> io::Result<String> {
        let mut text = String::new();
        body_of(self.send(request)?).read_to_string(&mut text)?;
        if xml::parse(&text)?.root_element().has_tag_name("Error") {
            return Err(refusal(200, &text));
        }
        Ok(text)
    }

    /// For a request whose answer has nothing to say but in its headers.
    pub fn command(&self, request: &Request<'_>) -> io::Result<Response<Body>> {
        let mut answer = self.send(request)?;
        // Only a connection that was read to its end is used again.
        let _ = answer.body_mut().read_to_vec();
        Ok(answer)
    }
}

pub fn header<'a>(answer: &'a Response<Body>, name: &str) -> Option<&'a str> {
    answer.headers().get(name)?.to_str().ok()
}

/// The body, whose errors say nothing about the object.
pub fn body_of(answer: Response<Body>) -> Box<dyn Read + Send> {
    struct BodyReader<R>(R);
    impl<R: Read> Read for BodyReader<R> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            self.0.read(buffer).map_err(|cause| broken(&cause))
        }
    }
    Box::new(BodyReader(answer.into_body().into_reader()))
}

fn broken(cause: &io::Error) -> io::Error {
    let text = printable(format!("the connection to S3 failed: {cause}"));
    if text.contains("certificate") {
        return io::Error::other(format!("{text}; name the authority's certificates with AWS_CA_BUNDLE"));
    }
    passing(text)
}

/// Only the code of an answer is quoted, since the rest may echo keys and tokens.
fn refusal(status: u16, body: &str) -> io::Error {
    let code = xml::first(body, "Code").filter(|code| code.bytes().all(|byte| byte.is_ascii_alphanumeric()));
    let code = code.unwrap_or_default();
    let answer = format!("S3 answered {status} {code}");
    let answer = answer.trim_end();
    match (status, code.as_str()) {
        (_, "NoSuchBucket") => io::Error::other("there is no such bucket; check its name, or create it"),
        (_, "InvalidObjectState") => io::Error::other(
            "the object is archived; bring it back with `aws s3api restore-object`, and run the command again",
        ),
        (_, "RequestTimeTooSkewed") => io::Error::other(format!("{answer}; set this machine's clock")),
        (_, "ExpiredToken" | "InvalidAccessKeyId" | "SignatureDoesNotMatch") => {
            io::Error::other(format!("{answer} to these credentials; renew or correct them"))
        }
        (404, _) => io::Error::new(ErrorKind::NotFound, "no such object"),
        (304 | 412, _) => ErrorKind::AlreadyExists.into(),
        (416, _) => past_the_end(),
        (401 | 403, _) => io::Error::new(
            ErrorKind::PermissionDenied,
            format!(
                "{answer} to these credentials, as it also does for a missing object if they may not list"
            ),
        ),
        (501, _) => {
            io::Error::new(ErrorKind::Unsupported, format!("{answer}; this service lacks a part of S3"))
        }
        (408 | 409 | 429 | 500..=599, _) | (_, "RequestTimeout" | "InternalError" | "SlowDown") => {
            passing(answer)
        }
        _ => io::Error::other(format!("{answer}; check AWS_REGION, AWS_ENDPOINT_URL and the credentials")),
    }
}
