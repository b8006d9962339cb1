//! TLS for PostgreSQL, with the meanings that libpq gives to `sslmode` and `sslrootcert`.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rustls::{
    ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
    client::{
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_cert_signed_by_trust_anchor, verify_server_name,
    },
    crypto::{WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
};
use tokio_postgres::{Config, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::domain::{At, Error, Result};

/// Reads a URL. The driver knows neither `sslrootcert` nor the verifying modes, so they are taken out first.
pub(super) fn configure(url: &str) -> Result<(Config, MakeRustlsConnect)> {
    let (base, query) = url.split_once('?').unwrap_or((url, ""));
    let (ours, others): (Vec<&str>, Vec<&str>) =
        query.split('&').partition(|option| option.starts_with("sslmode=") || option.starts_with("sslrootcert="));
    let option = |name: &str| {
        ours.iter()
            .find_map(|option| option.strip_prefix(name))
            .map(|text| percent_decode_str(text).decode_utf8_lossy())
    };
    let mut config: Config = format!("{base}?{}", others.join("&")).parse().map_err(|_| {
        Error::fatal(
            "not a valid URL; write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with odd characters %-encoded",
        )
    })?;
    let (mode, root_file) = (option("sslmode="), option("sslrootcert="));
    let (ssl_mode, verifies) = match mode.as_deref() {
        Some("disable") => (SslMode::Disable, false),
        None | Some("allow" | "prefer") => (SslMode::Prefer, false),
        Some("require") => (SslMode::Require, root_file.is_some()),
        Some("verify-ca" | "verify-full") => (SslMode::Require, true),
        Some(other) => {
            return Err(Error::fatal(format_args!(
                "unknown sslmode `{other}`; use disable, prefer, require, verify-ca or verify-full"
            )));
        }
    };
    config.ssl_mode(ssl_mode);
    // ring builds with a C compiler alone. It is deprecated only for lacking post-quantum key exchange.
    #[allow(deprecated)]
    let provider = Arc::new(ring::default_provider());
    let verifier = Verifier {
        trusted: verifies.then(|| trusted(root_file.as_deref())).transpose()?,
        checks_name: mode.as_deref() == Some("verify-full"),
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let tls = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
    Ok((config, MakeRustlsConnect::new(tls)))
}

fn trusted(root_file: Option<&str>) -> Result<Vec<CertificateDer<'static>>> {
    match root_file {
        None | Some("system") => Ok(rustls_native_certs::load_native_certs().certs),
        Some(file) => {
            CertificateDer::pem_file_iter(file).and_then(Iterator::collect).at(format_args!("sslrootcert {file}"))
        }
    }
}

#[derive(Debug)]
struct Verifier {
    /// None encrypts without checking who the server is.
    trusted: Option<Vec<CertificateDer<'static>>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(trusted) = &self.trusted {
            let parsed = ParsedCertificate::try_from(certificate)?;
            // A self-signed server certificate may be given as its own root.
            if !trusted.contains(certificate) {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(trusted.iter().cloned());
                verify_server_cert_signed_by_trust_anchor(&parsed, &roots, intermediates, now, self.algorithms.all)?;
            }
            if self.checks_name {
                verify_server_name(&parsed, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
