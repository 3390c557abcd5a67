//! What the `AWS_*` variables and the chosen profile say about reaching a bucket.

use std::collections::HashMap;
use std::sync::Arc;
use std::{env, fs};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use reqsign_aws_v4::{Profile, SharedConfig};
use reqsign_core::StaticEnv;
use ureq::http::Uri;
use ureq::tls::{PemItem, RootCerts, parse_pem};

use super::system;
use crate::text::printable;

pub type Headers = Vec<(&'static str, String)>;

pub struct Settings {
    /// As they were when the store was opened. An empty one counts as unset.
    pub variables: StaticEnv,
    pub profile: Profile,
    /// Where to ask first. The service names the right region if this is wrong.
    pub region: String,
    /// Of a service other than Amazon's, with no `/` at its end.
    pub endpoint: Option<String>,
    pub roots: RootCerts,
    /// For every request.
    pub payer: Headers,
    /// For those that begin an object.
    pub encryption: Headers,
    /// For those that carry or ask for an object's bytes.
    pub customer_key: Headers,
}

impl Settings {
    pub fn load() -> Result<Self, String> {
        let envs: HashMap<String, String> = env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .filter(|(name, value)| {
                !value.is_empty() && (name.starts_with("AWS_") || name.starts_with("BLOBPACK_"))
            })
            .collect();
        let variables = StaticEnv { home_dir: env::home_dir(), envs };
        let get = |name: &str| variables.envs.get(name).map(String::as_str);
        for name in ["AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN"] {
            if get(name).is_some_and(|value| !value.bytes().all(|byte| byte.is_ascii_graphic())) {
                return Err(format!("{name} holds a space or another stray character; set it again"));
            }
        }
        let profile = pollster::block_on(SharedConfig::new().load(&system::context(&variables)))
            // The cause may quote a line, and so a key.
            .map_err(
                |_| "~/.aws/config or ~/.aws/credentials is malformed; `aws configure list` shows where",
            )?;
        let region = profile.region().unwrap_or("us-east-1");
        if !is_region(region) {
            return Err("the region holds a space or another stray character; set AWS_REGION again".into());
        }
        let endpoint = get("AWS_ENDPOINT_URL_S3").or(profile.endpoint_url()).or(get("AWS_ENDPOINT"));
        let pays = get("AWS_REQUEST_PAYER")
            .is_some_and(|payer| payer.eq_ignore_ascii_case("requester") || is_true(payer));
        let (encryption, customer_key) = encryption(get)?;
        Ok(Self {
            region: region.into(),
            endpoint: endpoint.map(checked_endpoint).transpose()?,
            roots: get("AWS_CA_BUNDLE")
                .or(profile.get("ca_bundle"))
                .map_or(Ok(RootCerts::PlatformVerifier), roots)?,
            payer: Vec::from_iter(pays.then(|| ("x-amz-request-payer", "requester".into()))),
            encryption,
            customer_key,
            profile,
            variables,
        })
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.envs.get(name).map(String::as_str)
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.variable(name).is_some_and(is_true)
    }

    /// What the URLs of a bucket's objects start with.
    pub fn address(&self, bucket: &str, region: &str) -> String {
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        match (&self.endpoint, self.is_on("AWS_VIRTUAL_HOSTED_STYLE_REQUEST")) {
            (Some(endpoint), true) => endpoint.clone(),
            (Some(endpoint), false) => format!("{endpoint}/{bucket}"),
            (None, true) => format!("https://{bucket}.s3.{region}.{domain}"),
            (None, false) => format!("https://s3.{region}.{domain}/{bucket}"),
        }
    }

    /// Cloudflare's R2 refuses an upload whose parts, but for the last, differ in size.
    pub fn needs_equal_parts(&self) -> bool {
        self.endpoint.as_ref().is_some_and(|endpoint| endpoint.contains(".r2.cloudflarestorage.com"))
    }
}

/// A region becomes part of a host name.
pub fn is_region(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
}

fn is_true(value: &str) -> bool {
    ["1", "true", "yes", "on"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

/// A wrong endpoint is not quoted, since it may hold a password.
fn checked_endpoint(endpoint: &str) -> Result<String, String> {
    let is_http = endpoint.parse::<Uri>().is_ok_and(|uri| matches!(uri.scheme_str(), Some("http" | "https")));
    if is_http && !endpoint.contains(['@', '?', '#']) {
        return Ok(endpoint.trim_end_matches('/').into());
    }
    Err("AWS_ENDPOINT_URL must have the form https://HOST[:PORT], with no credentials in it".into())
}

fn roots(bundle: &str) -> Result<RootCerts, String> {
    let pem = fs::read(bundle)
        .map_err(|cause| format!("cannot read the CA bundle {}: {cause}", printable(bundle)))?;
    let certificates = parse_pem(&pem).filter_map(|item| match item {
        Ok(PemItem::Certificate(certificate)) => Some(certificate),
        _ => None,
    });
    Ok(RootCerts::Specific(Arc::new(certificates.collect())))
}

/// The headers for encryption with the service's keys, and those for a key of the customer's.
fn encryption<'a>(get: impl Fn(&str) -> Option<&'a str>) -> Result<(Headers, Headers), String> {
    let kms_key = get("AWS_SSE_KMS_KEY_ID");
    match get("AWS_SERVER_SIDE_ENCRYPTION").or(kms_key.and(Some("aws:kms"))) {
        None => Ok(Default::default()),
        Some(kind @ ("AES256" | "aws:kms" | "aws:kms:dsse")) => {
            let headers = [
                ("x-amz-server-side-encryption", Some(kind)),
                ("x-amz-server-side-encryption-aws-kms-key-id", kms_key),
                ("x-amz-server-side-encryption-bucket-key-enabled", get("AWS_SSE_BUCKET_KEY_ENABLED")),
            ];
            Ok((
                headers.iter().filter_map(|&(name, value)| Some((name, value?.into()))).collect(),
                Vec::new(),
            ))
        }
        Some("sse-c") => {
            let key = get("AWS_SSE_CUSTOMER_KEY_BASE64").and_then(|key| BASE64_STANDARD.decode(key).ok());
            let key = key.ok_or("sse-c needs a key in AWS_SSE_CUSTOMER_KEY_BASE64")?;
            let headers = vec![
                ("x-amz-server-side-encryption-customer-algorithm", "AES256".into()),
                ("x-amz-server-side-encryption-customer-key", BASE64_STANDARD.encode(&key)),
                ("x-amz-server-side-encryption-customer-key-md5", BASE64_STANDARD.encode(Md5::digest(&key))),
            ];
            Ok((Vec::new(), headers))
        }
        Some(_) => Err("AWS_SERVER_SIDE_ENCRYPTION must be AES256, aws:kms, aws:kms:dsse or sse-c".into()),
    }
}
