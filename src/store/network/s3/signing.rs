//! AWS Signature Version 4, as S3 takes it.

use chrono::{DateTime, Utc};
use ring::{digest, hmac};

use super::credentials::Credentials;
use crate::domain::text::hex;

/// What is signed of a request.
pub(super) struct Signed<'a> {
    pub method: &'a str,
    pub host: &'a str,
    /// The path and the query as they are sent: encoded, and with the parameters sorted.
    pub target: &'a str,
    pub payload_hash: &'a str,
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    hex(digest::digest(&digest::SHA256, bytes).as_ref())
}

/// Adds to `headers`, whose names are in lower case, those that prove who sends them.
pub(super) fn sign(
    request: &Signed,
    headers: &mut Vec<(String, String)>,
    credentials: &Credentials,
    region: &str,
    now: DateTime<Utc>,
) {
    let (time, day) = (now.format("%Y%m%dT%H%M%SZ").to_string(), now.format("%Y%m%d").to_string());
    let own = [("host", request.host), ("x-amz-content-sha256", request.payload_hash), ("x-amz-date", &time)];
    let token = credentials.token.as_deref().map(|token| ("x-amz-security-token", token));
    headers.extend(own.into_iter().chain(token).map(|(name, value)| (name.into(), value.into())));
    headers.sort();
    let lines: String = headers.iter().map(|(name, value)| format!("{name}:{}\n", value.trim())).collect();
    let names = headers.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(";");
    let (path, query) = request.target.split_once('?').unwrap_or((request.target, ""));
    let canonical = [request.method, path, query, &lines, &names, request.payload_hash].join("\n");

    let scope = format!("{day}/{region}/s3/aws4_request");
    let text = format!("AWS4-HMAC-SHA256\n{time}\n{scope}\n{}", sha256(canonical.as_bytes()));
    let mac = |key: Vec<u8>, text: &str| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &key), text.as_bytes()).as_ref().to_vec()
    };
    let key = scope.split('/').fold(format!("AWS4{}", credentials.secret).into_bytes(), mac);
    let (id, signature) = (&credentials.key_id, hex(&mac(key, &text)));
    let proof = format!("AWS4-HMAC-SHA256 Credential={id}/{scope}, SignedHeaders={names}, Signature={signature}");
    headers.push(("authorization".into(), proof));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_example_in_the_s3_reference_gets_its_signature() {
        let credentials = Credentials {
            key_id: "AKIAIOSFODNN7EXAMPLE".into(),
            secret: "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY".into(),
            token: None,
        };
        let (host, payload_hash) = ("examplebucket.s3.amazonaws.com", &sha256(b""));
        let mut headers = vec![("range".into(), "bytes=0-9".into())];
        let request = Signed { method: "GET", host, target: "/test.txt", payload_hash };
        sign(&request, &mut headers, &credentials, "us-east-1", "2013-05-24T00:00:00Z".parse().unwrap());
        let signature = headers.last().unwrap().1.rsplit('=').next();
        assert_eq!(signature, Some("f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41"));
    }
}
