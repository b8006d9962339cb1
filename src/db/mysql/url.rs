//! Reads a URL, whose options are named as the `mysql` client's are.

use std::{os::unix::ffi::OsStringExt, path::Path, sync::Arc, time::Duration};

use percent_encoding::percent_decode_str;

use super::wire::{Server, Settings, Tls};
use crate::{
    db::tls,
    domain::{At, Error, MASK, Result},
};

const DEFAULT_PORT: u16 = 3306;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);

/// All but the host and the port are still %-encoded, and what is left out is empty.
#[derive(Debug, Default, PartialEq)]
struct Url<'a> {
    user: &'a str,
    password: &'a str,
    host: &'a str,
    port: &'a str,
    database: &'a str,
    socket: &'a str,
    ssl_mode: &'a str,
    ssl_ca: &'a str,
    connect_timeout: &'a str,
}

/// Never quotes the URL, any part of which may be a piece of a badly encoded password.
fn malformed(fault: &str) -> Error {
    Error::fatal(fault).hint("write mysql://USER:PASSWORD@HOST:PORT/DATABASE, with odd characters %-encoded")
}

fn decoded(part: &str) -> Option<String> {
    (!part.is_empty()).then(|| percent_decode_str(part).decode_utf8_lossy().into())
}

impl<'a> Url<'a> {
    fn parse(text: &'a str) -> Result<Self> {
        let (mut url, mut rest) = (Self::default(), text.split_once("://").map_or(text, |(_, rest)| rest));
        let is_in_query = |before: &str| {
            before.split_once('?').is_some_and(|(base, query)| base.contains('/') && query.contains('='))
        };
        if let Some((at, _)) = rest.rmatch_indices('@').find(|(at, _)| !is_in_query(&rest[..*at])) {
            (url.user, url.password) = rest[..at].split_once(':').unwrap_or((&rest[..at], ""));
            rest = &rest[at + 1..];
        }
        let (base, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (server, database) = base.split_once('/').unwrap_or((base, ""));
        let (host, port) = server.rsplit_once(':').filter(|_| !server.ends_with(']')).unwrap_or((server, ""));
        (url.host, url.port, url.database) = (host.trim_start_matches('[').trim_end_matches(']'), port, database);
        for option in query.split('&').filter(|option| !option.is_empty()) {
            let (name, value) = option.split_once('=').ok_or_else(|| malformed("an option of the URL has no value"))?;
            match name.to_lowercase().replace(['-', '_'], "").as_str() {
                "user" => url.user = value,
                "password" => url.password = value,
                "socket" | "unixsocket" => url.socket = value,
                "sslmode" => url.ssl_mode = value,
                "sslca" => url.ssl_ca = value,
                "connecttimeout" => url.connect_timeout = value,
                // Text always travels as UTF-8.
                "charset" | "defaultcharacterset" => {}
                _ => {
                    return Err(Error::fatal(format_args!("the URL's `{name}` is not supported"))
                        .hint("its options are ssl-mode, ssl-ca, socket and connect-timeout"));
                }
            }
        }
        Ok(url)
    }

    fn server(&self, folder: &Path) -> Result<Server> {
        let port = if self.port.is_empty() { Ok(DEFAULT_PORT) } else { self.port.parse() };
        match (decoded(self.socket), self.host, port) {
            (Some(socket), ..) => Ok(Server::Socket(folder.join(socket))),
            (None, "", _) => Err(malformed("the URL names no host")),
            (None, _, Err(_)) => Err(malformed("the port is not a number")),
            (None, host, Ok(port)) => Ok(Server::Tcp { host: host.into(), port }),
        }
    }

    fn password(&self) -> Result<Vec<u8>> {
        match self.password {
            "" => Ok(std::env::var_os("MYSQL_PWD").unwrap_or_default().into_vec()),
            MASK => Err(Error::fatal("the URL's password is masked, because it was not stored")
                .hint("give it again, or use a secret")),
            encoded => Ok(percent_decode_str(encoded).collect()),
        }
    }

    fn tls(&self, folder: &Path) -> Result<Option<Tls>> {
        let authority = decoded(self.ssl_ca);
        let mode = match self.ssl_mode.to_uppercase().replace('-', "_") {
            given if !given.is_empty() => given,
            _ if authority.is_some() => "VERIFY_CA".into(),
            _ => "PREFERRED".into(),
        };
        let verifies = match mode.as_str() {
            "DISABLED" => return Ok(None),
            "PREFERRED" if !self.socket.is_empty() => return Ok(None),
            "PREFERRED" | "REQUIRED" => false,
            "VERIFY_CA" | "VERIFY_IDENTITY" => true,
            _ => {
                return Err(Error::fatal(format_args!("unknown ssl-mode `{}`", self.ssl_mode))
                    .hint("use DISABLED, PREFERRED, REQUIRED, VERIFY_CA or VERIFY_IDENTITY"));
            }
        };
        let trusted = verifies.then(|| tls::certificates(authority.as_deref(), folder)).transpose();
        // Anyone can get a certificate that the system trusts, for a name of their own.
        let checks_name = mode == "VERIFY_IDENTITY" || authority.is_none();
        let config = tls::client_config(trusted.at(format_args!("ssl-ca {}", self.ssl_ca))?, checks_name)?;
        Ok(Some(Tls { config: Arc::new(config), is_required: mode != "PREFERRED" }))
    }
}

pub(super) fn settings(url: &str, folder: &Path) -> Result<Settings> {
    let url = Url::parse(url)?;
    let timeout = match url.connect_timeout.parse() {
        Ok(seconds @ 1..) => Duration::from_secs(seconds),
        _ if url.connect_timeout.is_empty() => DEFAULT_TIMEOUT,
        _ => return Err(Error::fatal("the URL's `connect-timeout` must be a number of seconds, from 1")),
    };
    Ok(Settings {
        server: url.server(folder)?,
        user: decoded(url.user).ok_or_else(|| malformed("the URL names no user"))?,
        password: url.password()?,
        database: decoded(url.database),
        tls: url.tls(folder)?,
        timeout,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_falls_into_its_parts() {
        let plain = || Url { user: "u", host: "h", database: "d", ..Url::default() };
        for (text, parts) in [
            ("mysql://u@h/d", plain()),
            ("mysql://u:a@b/c:?@h:1/d", Url { password: "a@b/c:?", port: "1", ..plain() }),
            ("mariadb://u@[::1]/d?ssl_mode=x", Url { host: "::1", ssl_mode: "x", ..plain() }),
            ("mysql://h/d?user=u&password=a@b", Url { password: "a@b", ..plain() }),
        ] {
            assert_eq!(Url::parse(text).unwrap(), parts);
        }
    }
}
