//! The files, programs, HTTP and hashes that `reqsign` asks its user for. Each call blocks.

use std::process::{Command, Stdio};

use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, StaticEnv};
use ring::{digest, hmac};
use ureq::Agent;
use ureq::http::{Request, Response};

#[derive(Debug)]
struct System;

/// All but HTTP.
pub fn context(variables: &StaticEnv) -> Context {
    Context::new()
        .with_env(variables.clone())
        .with_file_read(System)
        .with_command_execute(System)
        .with_crypto(System)
}

impl FileRead for System {
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        std::fs::read(path).map_err(|cause| Error::config_invalid(format!("cannot read {path} ({cause})")))
    }
}

impl CommandExecute for System {
    /// As under the AWS tools, the program may prompt on stderr. Stdin may be an input, so it gets none.
    async fn command_execute(&self, program: &str, arguments: &[&str]) -> Result<CommandOutput> {
        let output = Command::new(program).args(arguments).stderr(Stdio::inherit()).output();
        let output =
            output.map_err(|cause| Error::config_invalid(format!("cannot run {program} ({cause})")))?;
        Ok(CommandOutput {
            status: output.status.code().unwrap_or(-1),
            stdout: output.stdout,
            stderr: Vec::new(),
        })
    }
}

fn array<const N: usize>(hash: impl AsRef<[u8]>) -> Result<[u8; N]> {
    hash.as_ref().try_into().map_err(|_| Error::unexpected("a hash has the wrong length"))
}

impl CryptoProvider for System {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        array(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        array(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}

/// For the services that hand out credentials.
#[derive(Debug)]
pub struct Http(pub Agent);

impl HttpSend for Http {
    async fn http_send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let failed =
            |cause| Error::unexpected(format!("the connection failed ({cause})")).set_retryable(true);
        let (head, body) = request.into_parts();
        // Metadata services speak plain HTTP, and lie on this machine or its link, where no proxy leads.
        let is_local = head.uri.scheme_str() == Some("http");
        let request = self.0.configure_request(Request::from_parts(head, &body[..]));
        let request = if is_local { request.proxy(None) } else { request }.build();
        let (head, mut body) = self.0.run(request).map_err(failed)?.into_parts();
        Ok(Response::from_parts(head, body.read_to_vec().map_err(failed)?.into()))
    }
}
