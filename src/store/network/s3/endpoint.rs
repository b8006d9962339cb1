//! Sends signed requests about one bucket.

use std::sync::Arc;

use super::{
    credentials::{InstanceCredentials, Source},
    signing::{Signed, sha256, sign},
};
use crate::{
    domain::{At, Error, Result, Stop, text::percent_encoded},
    http::{Client, Limit, Payload, Request, Response, Url},
    store::{access::Access, interface::SILENCE},
};

pub(super) struct Endpoint {
    /// The bucket's URL, without a slash at its end.
    root: String,
    region: String,
    credentials: Source,
    client: Client,
    stop: Stop,
}

#[derive(Default)]
pub(super) struct Call<'a> {
    pub method: &'a str,
    /// The key after a slash, or nothing for the bucket itself.
    pub name: &'a str,
    pub query: &'a [(&'a str, &'a str)],
    pub headers: Vec<(String, String)>,
}

impl Endpoint {
    pub fn new(bucket: &str, access: &Access, known: &Arc<InstanceCredentials>) -> Result<Self> {
        let either = |names: [&str; 2]| names.into_iter().find_map(|name| access.variable(name));
        let region = either(["AWS_REGION", "AWS_DEFAULT_REGION"]).unwrap_or_else(|| "us-east-1".into());
        if !region.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_')) {
            return Err(Error::fatal("AWS_REGION is not the name of a region, such as eu-north-1"));
        }
        let root = match either(["AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"]) {
            Some(url) => {
                Url::parse(&url).at("AWS_ENDPOINT_URL").map(|_| format!("{}/{bucket}", url.trim_end_matches('/')))?
            }
            None => root_at_aws(bucket, &region),
        };
        let (credentials, client) = (Source::of(access, known)?, Client::new(&access.stop, Limit::Silence(SILENCE)));
        Ok(Self { root, region, credentials, client, stop: access.stop.clone() })
    }

    pub fn send(&self, call: Call) -> Result<Response> {
        let payload = if matches!(call.method, "PUT" | "POST") { Payload::Bytes(&[]) } else { Payload::None };
        self.send_with(call, payload, &sha256(b""))
    }

    /// The server refuses a payload that doesn't have this hash.
    pub fn send_with(&self, call: Call, payload: Payload, payload_hash: &str) -> Result<Response> {
        let Call { method, name, query, mut headers } = call;
        let path = name.split('/').map(percent_encoded).collect::<Vec<_>>().join("/");
        let mut pairs: Vec<_> =
            query.iter().map(|(name, value)| format!("{name}={}", percent_encoded(value))).collect();
        pairs.sort();
        let query = if pairs.is_empty() { String::new() } else { format!("?{}", pairs.join("&")) };
        let url = Url::parse(&format!("{}{path}{query}", self.root))?;
        let signed = Signed { method, host: url.authority(), target: url.target(), payload_hash };
        sign(&signed, &mut headers, &self.credentials.current(&self.stop)?, &self.region, chrono::Utc::now());
        Ok(self.client.send(Request { method, url: &url, headers: &headers, payload })?)
    }
}

fn root_at_aws(bucket: &str, region: &str) -> String {
    let host = format!("s3.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" });
    // AWS's certificates cover one more level of name, and no dot in it.
    match bucket.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-') {
        true => format!("https://{bucket}.{host}"),
        false => format!("https://{host}/{bucket}"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_bucket_is_in_the_host_name_where_it_can_be() {
        assert_eq!(super::root_at_aws("a-1", "eu-north-1"), "https://a-1.s3.eu-north-1.amazonaws.com");
        assert_eq!(super::root_at_aws("a.b", "cn-north-1"), "https://s3.cn-north-1.amazonaws.com.cn/a.b");
    }
}
