//! TLS for PostgreSQL, with the meanings that libpq gives to `sslmode` and `sslrootcert`.

use std::{path::Path, sync::Arc};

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
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::domain::{At, Error, Result};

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
    // ring builds with a C compiler alone. It is deprecated only for lacking post-quantum key exchange.
    #[allow(deprecated)]
    let provider = Arc::new(ring::default_provider());
    let verifier = Verifier {
        trusted: verifies.then(|| trusted(root_file.as_deref(), folder)).transpose()?,
        checks_name: mode == "verify-full",
        algorithms: provider.signature_verification_algorithms,
    };
    let builder = ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;
    let tls = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier)).with_no_client_auth();
    Ok((ssl_mode, MakeRustlsConnect::new(tls)))
}

/// A relative path is looked for in the job's folder, and then in the working directory.
fn trusted(root_file: Option<&str>, folder: &Path) -> Result<Vec<CertificateDer<'static>>> {
    match root_file {
        None | Some(SYSTEM) => Ok(rustls_native_certs::load_native_certs().certs),
        Some(file) => {
            let path = Some(folder.join(file)).filter(|path| path.exists()).unwrap_or_else(|| file.into());
            CertificateDer::pem_file_iter(path).and_then(Iterator::collect).at(format_args!("sslrootcert {file}"))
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
