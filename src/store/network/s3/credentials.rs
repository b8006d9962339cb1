//! Where S3's credentials come from: the AWS variables, or on request the instance's metadata service.

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, TimeDelta, Utc};
use parking_lot::Mutex;
use serde_json::Value as Json;

use crate::{
    domain::{At, Error, ErrorKind, Result, Stop, text::percent_encoded},
    http::{Client, Limit, Payload, Request, Url},
    store::access::Access,
};

const METADATA_SERVICE: &str = "http://169.254.169.254";
const METADATA_WITHIN: Duration = Duration::from_secs(5);
/// The service has new credentials at least this long before the old ones expire.
const RENEW_BEFORE: TimeDelta = TimeDelta::minutes(4);

#[derive(Clone)]
pub(super) struct Credentials {
    pub key_id: String,
    pub secret: String,
    pub token: Option<String>,
}

/// The last that a metadata service gave, with its address and their expiry.
#[derive(Default)]
pub(in crate::store) struct InstanceCredentials(Mutex<Option<(String, Credentials, DateTime<Utc>)>>);

pub(super) enum Source {
    Given(Credentials),
    Instance { service: String, known: Arc<InstanceCredentials> },
}

impl Source {
    pub fn of(access: &Access, known: &Arc<InstanceCredentials>) -> Result<Self> {
        // A value from a file often ends in a line break.
        let variable = |name| access.variable(name).map(|value| value.trim().to_string());
        let missing = match (variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY")) {
            (Some(key_id), Some(secret)) => {
                return Ok(Self::Given(Credentials { key_id, secret, token: variable("AWS_SESSION_TOKEN") }));
            }
            (None, None) if variable("BATCH_TUI_INSTANCE_CREDENTIALS").as_deref() == Some("1") => {
                if variable("AWS_EC2_METADATA_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true")) {
                    return Err(Error::fatal(
                        "AWS_EC2_METADATA_DISABLED forbids asking for the instance's credentials",
                    )
                    .hint("unset it, or set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"));
                }
                let service = variable("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or_else(|| METADATA_SERVICE.into());
                return Ok(Self::Instance { service, known: known.clone() });
            }
            (None, None) => "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY are",
            (None, Some(_)) => "AWS_ACCESS_KEY_ID is",
            (Some(_), None) => "AWS_SECRET_ACCESS_KEY is",
        };
        Err(Error::fatal(format_args!("there are no credentials: {missing} not set")).hint(
            "give them in the environment or the step's `env`; on EC2, BATCH_TUI_INSTANCE_CREDENTIALS=1 uses the role",
        ))
    }

    pub fn current(&self, stop: &Stop) -> Result<Credentials> {
        let (service, known) = match self {
            Self::Given(credentials) => return Ok(credentials.clone()),
            Self::Instance { service, known } => (service, known),
        };
        let last = known.0.lock().clone();
        if let Some((_, credentials, _)) =
            last.filter(|(from, _, expiry)| from == service && Utc::now() + RENEW_BEFORE < *expiry)
        {
            return Ok(credentials);
        }
        let (credentials, expiry) = ask_instance(service, stop).at("the instance's credentials")?;
        *known.0.lock() = Some((service.clone(), credentials.clone(), expiry));
        Ok(credentials)
    }
}

/// By version 2 of the service's protocol.
fn ask_instance(service: &str, stop: &Stop) -> Result<(Credentials, DateTime<Utc>)> {
    let client = Client::new(stop, Limit::Whole(METADATA_WITHIN));
    let ask = |method, path: &str, (name, value): (&str, &str)| {
        let url = &Url::parse(&format!("{}/latest/{path}", service.trim_end_matches('/')))?;
        let payload = if method == "PUT" { Payload::Bytes(&[]) } else { Payload::None };
        let mut response = client.send(Request { method, url, headers: &[(name.into(), value.into())], payload })?;
        match response.is_success() {
            true => Ok(String::from_utf8(response.read_all(64 << 10)?)?),
            false if response.is_transient() => Err(response.into_error(ErrorKind::Transient)),
            false => Err(response.into_error(ErrorKind::Fatal)),
        }
    };
    let session = ask("PUT", "api/token", ("x-aws-ec2-metadata-token-ttl-seconds", "60"))?;
    let (roles, header) = ("meta-data/iam/security-credentials/", ("x-aws-ec2-metadata-token", session.trim()));
    let role = percent_encoded(ask("GET", roles, header)?.lines().next().unwrap_or_default().trim());
    let answer: Json = serde_json::from_str(&ask("GET", &format!("{roles}{role}"), header)?)?;
    let text = |key: &str| {
        answer[key].as_str().map(String::from).ok_or_else(|| Error::fatal(format_args!("the answer has no {key}")))
    };
    let credentials =
        Credentials { key_id: text("AccessKeyId")?, secret: text("SecretAccessKey")?, token: Some(text("Token")?) };
    Ok((credentials, text("Expiration")?.parse()?))
}
