//! Reads a URL as libpq does, with the `PG` variables for what it leaves out.

use std::{collections::BTreeMap, os::unix::ffi::OsStringExt};

use percent_encoding::percent_decode_str;

use crate::domain::{Error, MASK, Result};

/// The options that can come from the environment.
const VARIABLES: [(&str, &str); 16] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
];

/// A connection's options, by libpq's names. None is empty.
#[derive(Default)]
pub(super) struct UrlOptions(BTreeMap<String, Vec<u8>>);

impl UrlOptions {
    pub fn read(url: &str) -> Result<Self> {
        let mut options = Self::parse(url).ok_or_else(|| {
            Error::fatal("not a valid URL")
                .hint("write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with odd characters %-encoded")
        })?;
        if options.0.get("password").is_some_and(|password| password == MASK.as_bytes()) {
            return Err(Error::fatal("the URL's password is masked, because it was not stored")
                .hint("give it again, or use a secret"));
        }
        if std::env::var_os("PGSERVICE").is_some() && !options.0.contains_key("host") {
            return Err(Error::fatal("PGSERVICE is not supported").hint("name the host in the URL"));
        }
        for (name, variable) in VARIABLES {
            if let Some(value) = std::env::var_os(variable).filter(|value| !value.is_empty()) {
                options.0.entry(name.into()).or_insert(value.into_vec());
            }
        }
        Ok(options)
    }

    fn parse(url: &str) -> Option<Self> {
        let (mut options, mut rest) = (Self::default(), url.split_once("://")?.1);
        let is_in_query = |before: &str| {
            before.split_once('?').is_some_and(|(base, query)| base.contains('/') && query.contains('='))
        };
        if let Some((credentials, after)) = rest.split_once('@').filter(|(before, _)| !is_in_query(before)) {
            let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
            options.set("user", user);
            options.set("password", password);
            rest = after;
        }
        let (base, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (servers, database) = base.split_once('/').unwrap_or((base, ""));
        let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).collect::<Option<_>>()?;
        options.set("host", &hosts.join(","));
        if ports.iter().any(|port| !port.is_empty()) {
            options.set("port", &ports.join(","));
        }
        options.set("dbname", database);
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=')?;
            options.set(&percent_decode_str(name).decode_utf8_lossy(), value);
        }
        Some(options)
    }

    fn set(&mut self, name: &str, encoded: &str) {
        if !encoded.is_empty() {
            self.0.insert(name.into(), percent_decode_str(encoded).collect());
        }
    }

    pub fn take_bytes(&mut self, name: &str) -> Option<Vec<u8>> {
        self.0.remove(name)
    }

    pub fn take(&mut self, name: &str) -> Option<String> {
        self.take_bytes(name).map(|value| String::from_utf8_lossy(&value).into())
    }

    /// The options that nothing has taken.
    pub fn into_rest(self) -> impl Iterator<Item = (String, String)> {
        self.0.into_iter().map(|(name, value)| (name, String::from_utf8_lossy(&value).into()))
    }
}

fn host_and_port(server: &str) -> Option<(&str, &str)> {
    match server.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once("]:").or_else(|| Some((bracketed.strip_suffix(']')?, ""))),
        None => Some(server.split_once(':').unwrap_or((server, ""))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_falls_into_libpqs_options() {
        for (url, options) in [
            ("postgres://", ""),
            ("postgres://u:a/b?%40@h/d", "dbname=d host=h password=a/b?@ user=u"),
            ("postgresql://[::1]:1,h/d?user=a@b&dbname=e", "dbname=e host=::1,h port=1, user=a@b"),
            ("postgres://u@%2Frun:5?", "host=/run port=5 user=u"),
        ] {
            let read = UrlOptions::parse(url).unwrap().into_rest().map(|(name, value)| format!("{name}={value}"));
            assert_eq!(read.collect::<Vec<_>>().join(" "), options);
        }
    }
}
