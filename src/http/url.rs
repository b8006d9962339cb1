//! `http://` and `https://` URLs, and the references between them.

use std::fmt;

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use crate::domain::{Error, MASK, Result, mask_passwords, text::percent_encoded};

/// What can't stand in a request as it is. `%` can, so what is already encoded stays as it is.
const ILLEGAL: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

/// It is displayed with its password masked.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Url {
    scheme: &'static str,
    /// `user:password`, as written.
    credentials: Option<String>,
    /// The host in lower case, with the port unless that is the scheme's own.
    authority: String,
    /// The path and the query.
    target: String,
}

impl Url {
    /// The path is kept as it is written, dots and doubled slashes too. A fragment is dropped.
    pub fn parse(text: &str) -> Result<Self> {
        let refuse = |why: &str| Error::fatal(format_args!("`{}` {why}", mask_passwords(text)));
        let (scheme, own_port, rest) = match text.split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => ("http", 80, rest),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => ("https", 443, rest),
            _ => return Err(refuse("is no URL").hint("begin it with http:// or https://")),
        };
        let (server, target) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        let (credentials, address) = server.rsplit_once('@').map_or((None, server), |(who, at)| (Some(who.into()), at));
        let (host, port) = address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, ""));
        let is_host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(numbers) => numbers.parse::<std::net::Ipv6Addr>().is_ok(),
            None => !host.is_empty() && host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)),
        };
        let authority = match if port.is_empty() { Ok(own_port) } else { port.parse::<u16>() } {
            Ok(port) if is_host && port == own_port => host.to_ascii_lowercase(),
            Ok(port) if is_host => format!("{}:{port}", host.to_ascii_lowercase()),
            _ => return Err(refuse("has no valid host and port")),
        };
        Ok(Self { scheme, credentials, authority, target: request_target(target) })
    }

    /// What the `Host` header says.
    pub fn authority(&self) -> &str {
        &self.authority
    }

    /// The path and the query, as they are sent.
    pub fn target(&self) -> &str {
        &self.target
    }

    /// Whether scheme, host and port are the same.
    pub fn has_origin_of(&self, other: &Self) -> bool {
        (self.scheme, &self.authority) == (other.scheme, &other.authority)
    }

    /// The same server, with another path and query.
    pub fn with_target(&self, target: &str) -> Self {
        Self { target: request_target(target), ..self.clone() }
    }

    /// Gives a query parameter this value, in place of any that it has.
    pub fn with_parameter(&self, name: &str, value: &str) -> Self {
        let (path, query) = self.target.split_once('?').unwrap_or((&self.target, ""));
        let is_named = |pair: &str| percent_decode_str(pair.split('=').next().unwrap_or(pair)).eq(name.bytes());
        let new = format!("{}={}", percent_encoded(name), percent_encoded(value));
        let pairs: Vec<_> =
            query.split('&').filter(|pair| !pair.is_empty() && !is_named(pair)).chain([&*new]).collect();
        Self { target: format!("{path}?{}", pairs.join("&")), ..self.clone() }
    }

    /// Resolves a reference as RFC 3986 does. The credentials are kept within the origin only.
    pub fn join(&self, reference: &str) -> Result<Self> {
        let reference = reference.trim().split('#').next().unwrap_or_default();
        let has_scheme = reference.find([':', '/', '?']).is_some_and(|at| reference[at..].starts_with(':'));
        if has_scheme || reference.starts_with("//") {
            let scheme = if has_scheme { String::new() } else { format!("{}:", self.scheme) };
            let mut url = Self::parse(&(scheme + reference))?;
            if url.credentials.is_none() && url.has_origin_of(self) {
                url.credentials = self.credentials.clone();
            }
            return Ok(url);
        }
        let own_path = self.target.split('?').next().unwrap_or_default();
        let (path, query) = reference.split_at(reference.find('?').unwrap_or(reference.len()));
        let target = match path.chars().next() {
            None if query.is_empty() => self.target.clone(),
            None => format!("{own_path}{query}"),
            Some('/') => without_dots(path) + query,
            Some(_) => without_dots(&format!("{}/{path}", own_path.rsplit_once('/').unwrap_or_default().0)) + query,
        };
        Ok(self.with_target(&target))
    }

    pub(super) fn without_credentials(&self) -> String {
        format!("{}://{}{}", self.scheme, self.authority, self.target)
    }

    pub(super) fn basic_authorization(&self) -> Option<String> {
        let credentials = self.credentials.as_ref()?;
        let colon = (!credentials.contains(':')).then_some(b':');
        Some(format!("Basic {}", STANDARD.encode(percent_decode_str(credentials).chain(colon).collect::<Vec<_>>())))
    }
}

fn request_target(text: &str) -> String {
    let text = text.split('#').next().unwrap_or_default();
    format!("{}{}", if text.starts_with('/') { "" } else { "/" }, utf8_percent_encode(text, ILLEGAL))
}

/// Resolves `.` and `..` in a path that starts with a slash.
fn without_dots(path: &str) -> String {
    let mut kept = Vec::new();
    for segment in path.split('/').skip(1) {
        match segment {
            "." => {}
            ".." => drop(kept.pop()),
            _ => kept.push(segment),
        }
    }
    if path.ends_with("/.") || path.ends_with("/..") {
        kept.push("");
    }
    format!("/{}", kept.join("/"))
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        // A name without a password is usually a token.
        let who = self.credentials.as_ref().map(|credentials| match credentials.split_once(':') {
            Some((user, password)) if !password.is_empty() => format!("{user}:{MASK}@"),
            _ => format!("{MASK}@"),
        });
        let text = format!("{}://{}{}{}", self.scheme, who.unwrap_or_default(), self.authority, self.target);
        f.write_str(&mask_passwords(&text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn references_are_resolved_as_in_rfc_3986() {
        let base = Url::parse("http://a/b/c/d;p?q").unwrap();
        for (reference, whole) in [
            ("g", "http://a/b/c/g"),
            ("./g/", "http://a/b/c/g/"),
            ("/g", "http://a/g"),
            ("//g", "http://g/"),
            ("?y", "http://a/b/c/d;p?y"),
            ("g?y/../x#s", "http://a/b/c/g?y/../x"),
            ("", "http://a/b/c/d;p?q"),
            ("..", "http://a/b/"),
            ("../../../g", "http://a/g"),
            ("?at=10:30 é", "http://a/b/c/d;p?at=10:30%20%C3%A9"),
            ("HTTPS://A:443?x", "https://a/?x"),
        ] {
            assert_eq!(base.join(reference).unwrap().to_string(), whole);
        }
    }

    #[test]
    fn credentials_are_masked_and_stay_with_their_origin() {
        let url = Url::parse("http://Aladdin:open%20sesame@[::1]:8080/a").unwrap();
        assert_eq!(url.to_string(), "http://Aladdin:***@[::1]:8080/a");
        let authorization = |reference| url.join(reference).unwrap().basic_authorization();
        assert_eq!(authorization("http://[::1]:8080/b").unwrap(), "Basic QWxhZGRpbjpvcGVuIHNlc2FtZQ==");
        assert_eq!((authorization("https://[::1]:8080/b"), authorization("//[::1]/b")), (None, None));
    }

    #[test]
    fn a_parameter_replaces_its_namesake() {
        let url = Url::parse("http://a/b?page%5B%5D=1&k=v").unwrap();
        assert_eq!(url.with_parameter("page[]", "a&b +").target(), "/b?k=v&page%5B%5D=a%26b%20%2B");
    }

    #[test]
    fn what_is_no_url_is_refused() {
        for text in ["a/b", "ftp://a", "http://", "http://a:port/", "http://a:65536", "http://a b/", "http://[a]/"] {
            assert!(Url::parse(text).is_err(), "{text}");
        }
    }
}
