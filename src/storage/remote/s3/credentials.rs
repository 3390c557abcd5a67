//! Where credentials are looked for: as the AWS tools do, but in a metadata service only on request.

use std::io;

use reqsign_aws_v4::{
    AssumeRoleWithWebIdentityCredentialProvider as WebIdentity, Credential, DefaultCredentialProvider,
    ECSCredentialProvider, IMDSv2CredentialProvider, ProcessCredentialProvider,
};
use reqsign_core::{Context, Error, ProvideCredential, ProvideCredentialDyn, Result};

use super::settings::Settings;
use crate::storage::remote::network::passing;
use crate::text::printable;

/// Sources in the order in which they are asked. One that fails ends the search, since the next
/// would act as somebody else; `reqsign`'s own chain would go on.
#[derive(Debug)]
pub struct Sources {
    sources: Vec<Box<dyn ProvideCredentialDyn<Credential = Credential>>>,
    /// What to say if none has any.
    lack: String,
}

impl Sources {
    pub fn new(settings: &Settings) -> Self {
        let may_ask_metadata = settings.is_on("BLOBPACK_S3_INSTANCE_CREDENTIALS");
        // Keys in the environment, keys in the profile, the profile's role, and single sign-on.
        let mut first = DefaultCredentialProvider::builder();
        if settings.profile.get("role_arn").is_none() {
            first = first.no_web_identity().no_process().no_ecs().no_imds();
        } else if !may_ask_metadata {
            first = first.no_ecs().no_imds();
        }
        let mut sources: Vec<Box<dyn ProvideCredentialDyn<Credential = Credential>>> = vec![
            Box::new(first.build()),
            Box::new(WebIdentity::default()),
            Box::new(ProcessCredentialProvider::default()),
        ];
        if let Some(name) = settings.variable("AWS_PROFILE").filter(|_| !has_settings(settings)) {
            let lack =
                format!("the profile {name} is not in ~/.aws/config or ~/.aws/credentials, or is empty");
            return Self { sources, lack };
        }
        let in_container = ["RELATIVE", "FULL"]
            .iter()
            .any(|kind| settings.variable(&format!("AWS_CONTAINER_CREDENTIALS_{kind}_URI")).is_some());
        match (may_ask_metadata, in_container) {
            (true, true) => sources.push(Box::new(ECSCredentialProvider::default())),
            (true, false) => sources.push(Box::new(IMDSv2CredentialProvider::default())),
            (false, _) => {}
        }
        let lack = "there are none; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, or \
                    BLOBPACK_S3_INSTANCE_CREDENTIALS=1 for the role of this machine or container, or \
                    AWS_SKIP_SIGNATURE=true for a public bucket";
        Self { sources, lack: lack.into() }
    }
}

fn has_settings(settings: &Settings) -> bool {
    ["region", "output", "endpoint_url"].iter().any(|name| settings.profile.get(name).is_some())
}

impl ProvideCredential for Sources {
    type Credential = Credential;

    async fn provide_credential(&self, context: &Context) -> Result<Option<Credential>> {
        for source in &self.sources {
            if let Some(credential) = source.provide_credential_dyn(context).await? {
                return Ok(Some(credential));
            }
        }
        Err(Error::config_invalid(&self.lack))
    }
}

pub fn explain(error: &Error) -> io::Error {
    // What follows a colon is a service's answer, which may echo a token.
    let whole = error.to_string();
    let cause = printable(whole.split(": ").next().unwrap_or_default());
    let remedy =
        if cause.contains("provider is disabled") { "; set BLOBPACK_S3_INSTANCE_CREDENTIALS=1" } else { "" };
    let text = format!("cannot get AWS credentials: {cause}{remedy}");
    if error.is_retryable() { passing(text) } else { io::Error::other(text) }
}
