//! The URLs that may stand for a file. Past `Stores::locate` they travel as paths, and never hold a password.

use std::path::{Path, PathBuf};

use crate::domain::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Scheme {
    S3,
    Sftp,
    /// `http` or `https`.
    Web,
}

const SCHEMES: [(&str, Scheme); 4] =
    [("s3://", Scheme::S3), ("sftp://", Scheme::Sftp), ("http://", Scheme::Web), ("https://", Scheme::Web)];

fn begins_with(text: &str, prefix: &str) -> bool {
    text.get(..prefix.len()).is_some_and(|start| start.eq_ignore_ascii_case(prefix))
}

/// A URL in its parts, each as it was written.
#[derive(Clone, Copy)]
pub(super) struct Location<'a> {
    pub scheme: Scheme,
    /// With its `://`.
    prefix: &'a str,
    /// What stands before the `@`.
    pub login: Option<&'a str>,
    /// A bucket, or a host and its port.
    pub server: &'a str,
    /// All the rest, from its first slash.
    pub name: &'a str,
}

impl<'a> Location<'a> {
    /// None for a local path, and for a URL of another scheme.
    pub fn of(path: &'a Path) -> Option<Self> {
        let text = path.to_str()?;
        let (prefix, scheme) = SCHEMES.into_iter().find(|(prefix, _)| begins_with(text, prefix))?;
        let rest = &text[prefix.len()..];
        let ends_server = |c: char| c == '/' || (scheme == Scheme::Web && matches!(c, '?' | '#'));
        let (authority, name) = rest.split_at(rest.find(ends_server).unwrap_or(rest.len()));
        let (login, server) = authority.rsplit_once('@').map_or((None, authority), |(who, at)| (Some(who), at));
        Some(Self { scheme, prefix, login, server, name })
    }

    /// Its messages quote nothing of the URL, since a password with a slash in it would be taken for another part.
    pub fn check(&self) -> Result<()> {
        let is_word = |text: &str| !text.is_empty() && text.chars().all(|c| c.is_alphanumeric() || "-._".contains(c));
        let (host, port) = self.host_and_port();
        let is_host = (is_word(host) && !host.starts_with('-')) || host.parse::<std::net::Ipv6Addr>().is_ok();
        match self.scheme {
            Scheme::S3 if self.login.is_some() || !is_word(self.server) => {
                Err(Error::fatal("the s3:// URL has no valid bucket")
                    .hint("write s3://BUCKET/KEY, and give the rest in AWS_ENDPOINT_URL and the other AWS variables"))
            }
            Scheme::Sftp | Scheme::Web if !is_host || port.is_some_and(|port| port.parse::<u16>().is_err()) => {
                Err(Error::fatal(format_args!("the {} URL has no valid host and port", self.prefix))
                    .hint("in a password, write / as %2F, ? as %3F and # as %23"))
            }
            _ => Ok(()),
        }
    }

    pub fn host_and_port(&self) -> (&'a str, Option<&'a str>) {
        let parts = self.server.rsplit_once(':').filter(|_| !self.server.ends_with(']'));
        let (host, port) = parts.map_or((self.server, None), |(host, port)| (host, Some(port)));
        (host.strip_prefix('[').and_then(|host| host.strip_suffix(']')).unwrap_or(host), port)
    }

    /// Without the password. A web server's user goes too, since one without a password is usually a token.
    pub fn public(self) -> Self {
        let user = self.login.filter(|_| self.scheme == Scheme::Sftp).and_then(|login| login.split(':').next());
        self.with_login(user)
    }

    pub fn with_login(self, login: Option<&'a str>) -> Self {
        Self { login, ..self }
    }

    /// All before the name.
    pub fn root(&self) -> String {
        format!("{}{}{}", self.prefix, self.login.map(|login| format!("{login}@")).unwrap_or_default(), self.server)
    }

    pub fn path(&self) -> PathBuf {
        (self.root() + self.name).into()
    }
}

/// Whether the file is on a server.
pub(crate) fn is_url(path: &Path) -> bool {
    Location::of(path).is_some()
}

pub(super) fn is_in_bucket(path: &Path) -> bool {
    Location::of(path).is_some_and(|location| location.scheme == Scheme::S3)
}

/// How a URL would begin that has lost one of its slashes, as it does in a tool that tidies paths.
pub(super) fn mangled_prefix(text: &str) -> Option<&'static str> {
    let is_mangled = |prefix: &&str| begins_with(text, &prefix[..prefix.len() - 1]) && !begins_with(text, prefix);
    SCHEMES.into_iter().map(|(prefix, _)| prefix).find(is_mangled)
}

/// A web URL without its query, which is no part of the file's name and may hold a key. Any other path as it is.
pub(super) fn without_query(path: &Path) -> &Path {
    let web = Location::of(path).filter(|location| location.scheme == Scheme::Web);
    web.and_then(|_| path.to_str()?.split(['?', '#']).next()).map_or(path, Path::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_password_is_parted_from_its_url() {
        for (written, public) in [
            ("sftp://ann:p@ss:w?rd@host:22/in/a%20b@c.csv", "sftp://ann@host:22/in/a%20b@c.csv"),
            ("SFTP://[::1]/in", "sftp://[::1]/in"),
            ("https://token@host?to=ann@example.org", "https://host?to=ann@example.org"),
            ("s3://bucket", "s3://bucket"),
        ] {
            let location = Location::of(Path::new(written)).unwrap();
            assert_eq!((location.check(), location.public().path().to_str()), (Ok(()), Some(public)));
        }
    }

    #[test]
    fn a_bad_url_is_refused_without_quoting_it() {
        for written in ["sftp://ann:tulip/7@host/x", "sftp://-tulip/x", "sftp:///tulip", "s3://key:tulip@bucket/x"] {
            let error = Location::of(Path::new(written)).unwrap().check().unwrap_err();
            assert!(!error.to_string().contains("tulip"), "{error}");
        }
    }
}
