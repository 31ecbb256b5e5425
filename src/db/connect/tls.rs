//! What `sslmode` means, and the certificates and keys that go with it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use rustls::ClientConfig;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::version::TLS13;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::options::Options;
use super::verify::{Trust, Verifier};
use crate::diagnostic::{Context, Result, problem};

/// From the weakest to the strongest.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Mode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

impl Mode {
    pub fn of(options: &Options) -> Result<Self> {
        let trusts_system = options.get("sslrootcert") == Some("system");
        let mode = match options.get("sslmode") {
            Some("disable") => Self::Disable,
            Some("allow") => Self::Allow,
            Some("require") => Self::Require,
            Some("verify-ca") => Self::VerifyCa,
            None if !trusts_system => Self::Prefer,
            Some("prefer") => Self::Prefer,
            _ => Self::VerifyFull,
        };
        // Anybody can get some certificate from a public authority.
        if trusts_system && mode < Self::VerifyFull {
            return Err(options.invalid("sslmode", "sslrootcert=system needs sslmode=verify-full"));
        }
        if options.get("sslnegotiation") == Some("direct") && mode < Self::Require {
            return Err(options.invalid("sslmode", "sslnegotiation=direct needs sslmode=require or stronger"));
        }
        Ok(mode)
    }

    /// The driver's own `Prefer` gives up where libpq tries again without TLS.
    pub fn attempts(self) -> &'static [SslMode] {
        match self {
            Self::Disable => &[SslMode::Disable],
            Self::Allow => &[SslMode::Disable, SslMode::Require],
            Self::Prefer => &[SslMode::Require, SslMode::Disable],
            Self::Require | Self::VerifyCa | Self::VerifyFull => &[SslMode::Require],
        }
    }
}

#[expect(deprecated, reason = "ring lacks post-quantum key exchange, which no server demands")]
pub fn cryptography() -> CryptoProvider {
    ring::default_provider()
}

/// The driver wants a connector even where none `is_used`, and then no file is read.
pub fn connector(options: &Options, is_used: bool) -> Result<MakeRustlsConnect> {
    let (provider, mode) = (Arc::new(cryptography()), Mode::of(options)?);
    let (trust, identity) = if is_used {
        (trust(options, mode, &provider)?, identity(options, &provider)?)
    } else {
        (None, None)
    };
    let verifier = Verifier {
        trust,
        checks_name: mode == Mode::VerifyFull,
        algorithms: provider.signature_verification_algorithms,
    };
    let versions = match options.get("ssl_min_protocol_version") {
        Some("TLSv1.3") => &[&TLS13],
        _ => rustls::DEFAULT_VERSIONS,
    };
    let builder = ClientConfig::builder_with_provider(provider).with_protocol_versions(versions);
    let builder = builder
        .context("cannot set up TLS")?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match identity {
        Some(identity) => builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity))),
        None => builder.with_no_client_auth(),
    };
    config.enable_sni = options.get("sslsni") != Some("0");
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(MakeRustlsConnect::new(config))
}

/// As in libpq, a root certificate that exists is used in every mode.
fn trust(options: &Options, mode: Mode, provider: &Arc<CryptoProvider>) -> Result<Option<Trust>> {
    let roots = match options.file("sslrootcert", ".postgresql/root.crt") {
        Some(file) if file == Path::new("system") => rustls_native_certs::load_native_certs().certs,
        Some(file) if file.exists() => read_pem(&file, "certificate")?,
        _ if mode < Mode::VerifyCa => return Ok(None),
        file => {
            let file = file.unwrap_or_else(|| "~/.postgresql/root.crt".into());
            return Err(problem!("the root certificate {} does not exist", file.display()).help(
                "name the certificate of the server's authority in `sslrootcert`, or use sslrootcert=system",
            ));
        }
    };
    let revoked = options.file("sslcrl", ".postgresql/root.crl").filter(|file| file.exists());
    let revoked = revoked.map(|file| read_pem(&file, "revocation list")).transpose()?;
    Trust::new(roots, revoked.unwrap_or_default(), provider.clone()).map(Some)
}

fn identity(options: &Options, provider: &CryptoProvider) -> Result<Option<CertifiedKey>> {
    let is_wanted = options.get("sslcertmode") != Some("disable");
    let file =
        options.file("sslcert", ".postgresql/postgresql.crt").filter(|file| is_wanted && file.exists());
    let Some(file) = file else { return Ok(None) };
    let chain: Vec<CertificateDer> = read_pem(&file, "certificate")?;
    let key_file = options.file("sslkey", ".postgresql/postgresql.key");
    let Some((metadata, key_file)) = key_file.and_then(|file| Some((fs::metadata(&file).ok()?, file))) else {
        return Err(
            problem!("the certificate {} has no key", file.display()).help("name its file in `sslkey`")
        );
    };
    // Root may share a key with a group.
    if metadata.mode() & if metadata.uid() == 0 { 0o037 } else { 0o077 } != 0 {
        return Err(
            problem!("others have access to the key {}", key_file.display()).help("run `chmod 600` on it")
        );
    }
    let bytes = fs::read(&key_file).context(format_args!("cannot read {}", key_file.display()))?;
    let key = PrivateKeyDer::from_pem_slice(&bytes).ok().or_else(|| PrivateKeyDer::try_from(bytes).ok());
    let key = key.and_then(|key| provider.key_provider.load_private_key(key).ok()).ok_or_else(|| {
        problem!("{} holds no key that can be used", key_file.display())
            .help("give an RSA, ECDSA or Ed25519 key without a passphrase; `openssl pkey` removes one")
    })?;
    Ok(Some(CertifiedKey::new(chain, key)))
}

/// The parser's errors are left out: they quote the file, which may hold a key too.
fn read_pem<T: PemObject>(file: &Path, what: &str) -> Result<Vec<T>> {
    let bytes = fs::read(file).context(format_args!("cannot read {}", file.display()))?;
    let items: Option<Vec<T>> = T::pem_slice_iter(&bytes).try_collect().ok();
    items
        .filter(|items| !items.is_empty())
        .ok_or_else(|| problem!("{} holds no {what}", file.display()).help("give a file in PEM format"))
}
