//! TLS for PostgreSQL, with the meanings that libpq gives to `sslmode` and `sslrootcert`.

use std::path::Path;

use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::{
    db::tls,
    domain::{At, Error, Result},
};

const SYSTEM: &str = "system";

/// The driver knows neither `sslrootcert` nor the verifying modes.
pub(super) fn configure(
    mode: Option<String>,
    root_file: Option<String>,
    folder: &Path,
) -> Result<(SslMode, MakeRustlsConnect)> {
    let mode = match (mode.as_deref(), root_file.as_deref()) {
        (Some("disable"), Some(SYSTEM)) => {
            return Err(Error::fatal("sslrootcert=system means sslmode=verify-full").hint("remove sslmode=disable"));
        }
        // Anyone can get a certificate that the system trusts, for a name of their own.
        (None | Some("allow" | "prefer" | "require" | "verify-ca"), Some(SYSTEM)) => "verify-full",
        (mode, _) => mode.unwrap_or("prefer"),
    };
    let (ssl_mode, verifies) = match mode {
        "disable" => (SslMode::Disable, false),
        "allow" | "prefer" => (SslMode::Prefer, false),
        "require" => (SslMode::Require, root_file.is_some()),
        "verify-ca" | "verify-full" => (SslMode::Require, true),
        other => {
            return Err(Error::fatal(format_args!("unknown sslmode `{other}`"))
                .hint("use disable, prefer, require, verify-ca or verify-full"));
        }
    };
    let file = root_file.as_deref().filter(|file| *file != SYSTEM);
    let trusted = verifies.then(|| tls::certificates(file, folder)).transpose();
    let trusted = trusted.at(format_args!("sslrootcert {}", file.unwrap_or(SYSTEM)))?;
    Ok((ssl_mode, MakeRustlsConnect::new(tls::client_config(trusted, mode == "verify-full")?)))
}
