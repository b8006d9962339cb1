//! Turns libpq's options into the driver's settings for each server to try.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use tokio_postgres::{Config, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::{password_file, tls, url::UrlOptions};
use crate::domain::{Error, Result};

const DEFAULT_PORT: u16 = 5432;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
/// A server that has vanished is noticed sooner than the system's two hours would allow.
const KEEPALIVE_IDLE: Duration = Duration::from_secs(30);
/// Where distributions, and PostgreSQL itself, put the socket.
const SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];

pub(super) struct Settings {
    /// In the order in which to try them.
    pub servers: Vec<Config>,
    pub tls: MakeRustlsConnect,
    /// For each server, up to its first answer to a query.
    pub timeout: Duration,
}

impl Settings {
    pub fn from_url(url: &str, folder: &Path) -> Result<Self> {
        let mut options = UrlOptions::read(url)?;
        let (ssl_mode, tls) = tls::configure(options.take("sslmode"), options.take("sslrootcert"), folder)?;
        let [hosts, addresses, ports] = ["host", "hostaddr", "port"].map(|name| {
            options.take(name).map(|list| list.split(',').map(String::from).collect::<Vec<_>>()).unwrap_or_default()
        });
        let password = options.take_bytes("password");
        let password_file =
            options.take("passfile").map(PathBuf::from).or_else(|| Some(dirs::home_dir()?.join(".pgpass")));
        let is_shuffled = options.take("load_balance_hosts").is_some_and(|order| order == "random");
        let mut common = common_config(options)?;
        common.ssl_mode(ssl_mode);

        let mut servers = Vec::new();
        for at in 0..hosts.len().max(addresses.len()).max(1) {
            let server = Server::new(hosts.get(at), addresses.get(at), ports.get(at).or(ports.first()))?;
            let mut config = server.config(&common)?;
            if let Some(password) = password.clone().or_else(|| server.password_in(password_file.as_ref()?, &common)) {
                config.password(password);
            }
            servers.push(config);
        }
        if is_shuffled {
            servers.sort_by_cached_key(|_| uuid::Uuid::new_v4());
        }
        Ok(Self { servers, tls, timeout: common.get_connect_timeout().copied().unwrap_or(DEFAULT_TIMEOUT) })
    }
}

struct Server<'a> {
    host: &'a str,
    address: Option<&'a String>,
    port: u16,
}

impl<'a> Server<'a> {
    fn new(host: Option<&'a String>, address: Option<&'a String>, port: Option<&String>) -> Result<Self> {
        let [host, address] = [host, address].map(|given| given.filter(|text| !text.is_empty()));
        let port = port.filter(|port| !port.is_empty()).map_or(Ok(DEFAULT_PORT), |port| port.parse());
        let port =
            port.map_err(|_| Error::fatal("the port is not a number").hint("%-encode odd characters in the URL"))?;
        let has_socket = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
        let socket_folder = || SOCKET_FOLDERS.into_iter().find(has_socket).unwrap_or(SOCKET_FOLDERS[0]);
        Ok(Self { host: host.or(address).map_or_else(socket_folder, String::as_str), address, port })
    }

    fn config(&self, common: &Config) -> Result<Config> {
        let mut config = common.clone();
        config.host(self.host).port(self.port);
        if let Some(address) = self.address {
            config.hostaddr(address.parse().map_err(|_| Error::fatal("`hostaddr` is not an IP address"))?);
        } else if self.host.starts_with('/') {
            config.ssl_mode(SslMode::Disable);
        }
        Ok(config)
    }

    fn password_in(&self, file: &Path, common: &Config) -> Option<Vec<u8>> {
        let user = common.get_user().map(String::from).or_else(login_name).unwrap_or_default();
        let host = if SOCKET_FOLDERS.contains(&self.host) { "localhost" } else { self.host };
        password_file::password(file, [host, &self.port.to_string(), common.get_dbname().unwrap_or(&user), &user])
    }
}

fn login_name() -> Option<String> {
    let id = rustix::process::geteuid().as_raw().to_string();
    let accounts = std::fs::read_to_string("/etc/passwd").unwrap_or_default();
    let account = accounts.lines().find(|account| account.split(':').nth(2) == Some(&id));
    account.and_then(|account| account.split(':').next()).map(String::from).or_else(|| std::env::var("USER").ok())
}

fn common_config(mut options: UrlOptions) -> Result<Config> {
    let fallback_name = options.take("fallback_application_name");
    let mut pairs = String::new();
    for (name, value) in options.into_rest() {
        if let Some((name, value)) = for_driver(&name, &value)? {
            pairs += &format!("{name}='{}' ", value.replace('\\', "\\\\").replace('\'', "\\'"));
        }
    }
    let mut config: Config = pairs.parse().map_err(super::errors::classify)?;
    if let (None, Some(name)) = (config.get_application_name(), fallback_name) {
        config.application_name(name);
    }
    config.keepalives_idle(config.get_keepalives_idle().min(KEEPALIVE_IDLE));
    Ok(config)
}

/// An option as the driver spells it. None for one that changes nothing here. One that asks for protection which
/// the driver can't give is refused.
fn for_driver<'a>(name: &'a str, value: &'a str) -> Result<Option<(&'a str, &'a str)>> {
    Ok(match (name, value) {
        ("keepalives_count", _) => Some(("keepalives_retries", value)),
        ("target_session_attrs", "primary") => Some((name, "read-write")),
        ("target_session_attrs", "standby") => Some((name, "read-only")),
        // Text always travels as UTF-8.
        ("client_encoding", _)
        | ("target_session_attrs", "prefer-standby")
        | ("gssencmode", "disable" | "prefer")
        | ("gsslib" | "gssdelegation" | "krbsrvname" | "sslcompression" | "sslsni" | "max_protocol_version", _)
        | ("sslcertmode", "disable" | "allow")
        | ("requiressl", "0")
        | ("ssl_min_protocol_version", "TLSv1" | "TLSv1.1" | "TLSv1.2")
        | ("ssl_max_protocol_version", "TLSv1.3")
        | ("min_protocol_version", "3.0") => None,
        (
            "user"
            | "dbname"
            | "options"
            | "application_name"
            | "sslnegotiation"
            | "connect_timeout"
            | "tcp_user_timeout"
            | "keepalives"
            | "keepalives_idle"
            | "keepalives_interval"
            | "keepalives_retries"
            | "target_session_attrs"
            | "channel_binding",
            _,
        ) => Some((name, value)),
        _ => return Err(Error::fatal(format_args!("the URL's `{name}` is not supported")).hint("leave it out")),
    })
}
