//! Where Trino is and how to log in, from the environment.

use std::sync::Arc;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use reqwest::header::{HeaderMap, HeaderValue};
use reqwest::{Client, RequestBuilder, Url, redirect};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use crate::diagnostic::{Context, Result, problem};

const URL: &str = "CUBE_TRINO_URL";
const TOKEN: &str = "CUBE_TRINO_TOKEN";
const AUTHORITY: &str = "CUBE_TRINO_CA";

/// Trino answers within seconds even while a query runs, with a page that has no rows.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Login {
    /// With no user or password in it.
    pub url: Url,
    user: Option<String>,
    secret: Option<Secret>,
}

#[derive(Clone)]
enum Secret {
    Password(String),
    Token(String),
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

impl Login {
    pub fn from_environment() -> Result<Self> {
        let example = format!("set {URL} to something like https://user:password@trino.example.com:8443");
        let text = variable(URL).ok_or_else(|| problem!("no Trino is given").help(&example))?;
        // The text is never shown: a password with a `/` or a `#` in it is what most often spoils it.
        let mut url = Url::parse(&text)
            .ok()
            .filter(|url| {
                matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none()
            })
            .filter(|url| !url.path().contains('@'))
            .ok_or_else(|| {
                problem!("{URL} is not a URL of Trino")
                    .help(format!("{example}, with any sign in the password percent-encoded"))
            })?;
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let user = Some(decoded(url.username())).filter(|user| !user.is_empty());
        let secret = match (url.password().map(decoded), variable(TOKEN)) {
            (Some(_), Some(_)) => {
                return Err(problem!("{URL} has a password, and {TOKEN} is set too").help("keep one"));
            }
            (password, token) => password.map(Secret::Password).or(token.map(Secret::Token)),
        };
        if secret.is_some() && url.scheme() == "http" {
            return Err(problem!("a password or a token would go to Trino unencrypted")
                .help(format!("begin {URL} with https://")));
        }
        _ = (url.set_username(""), url.set_password(None));
        // A token names its user.
        Ok(Self { url, user: user.or_else(|| secret.is_none().then(|| "cube".to_owned())), secret })
    }

    pub fn client(&self, timezone: &str) -> Result<Client> {
        let mut headers = HeaderMap::new();
        // The language decides how Trino formats numbers.
        let fixed =
            [("x-trino-source", "cube"), ("x-trino-time-zone", timezone), ("x-trino-language", "en-US")];
        let fixed = fixed.into_iter().chain([("x-trino-client-capabilities", "PARAMETRIC_DATETIME")]);
        for (name, value) in fixed.chain(self.user.as_deref().map(|user| ("x-trino-user", user))) {
            headers.insert(name, HeaderValue::from_str(value).context(format_args!("cannot send {name}"))?);
        }
        let builder = Client::builder().default_headers(headers).redirect(redirect::Policy::none());
        let builder =
            builder.connect_timeout(PATIENCE).read_timeout(PATIENCE).tls_backend_preconfigured(self.tls()?);
        builder.build().context("cannot set up the connection to Trino")
    }

    fn tls(&self) -> Result<ClientConfig> {
        let mut roots = RootCertStore::empty();
        if let Some(file) = variable(AUTHORITY) {
            let found = CertificateDer::pem_file_iter(&file)
                .context(format_args!("cannot read {AUTHORITY}, {file}"))?;
            if roots.add_parsable_certificates(found.flatten()).0 == 0 {
                return Err(problem!("{file} holds no certificate")
                    .help(format!("give {AUTHORITY} a file in PEM format")));
            }
        } else if self.url.scheme() == "https" {
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
        }
        let builder = ClientConfig::builder_with_provider(Arc::new(crate::db::connect::cryptography()));
        let builder = builder.with_safe_default_protocol_versions().context("cannot set up TLS")?;
        Ok(builder.with_root_certificates(roots).with_no_client_auth())
    }

    /// Where a reply says to go next. A secret goes nowhere but where it was given for.
    pub fn follow(&self, next: &str) -> Result<Url> {
        let next = Url::parse(next).context("Trino named a next page that is no URL")?;
        if self.secret.is_some() && next.origin() != self.url.origin() {
            return Err(problem!(
                "Trino named its next page at {}, and the login is for {}",
                next.origin().ascii_serialization(),
                self.url
            )
            .help("behind a proxy, the coordinator needs `http-server.process-forwarded=true`"));
        }
        Ok(next)
    }

    pub fn sign(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.secret {
            Some(Secret::Password(password)) => {
                request.basic_auth(self.user.as_deref().unwrap_or_default(), Some(password))
            }
            Some(Secret::Token(token)) => request.bearer_auth(token),
            None => request,
        }
    }

    pub fn remedy(is_about_certificate: bool) -> String {
        match is_about_certificate {
            true => format!("name the certificate of the server's authority in {AUTHORITY}"),
            false => format!("check {URL}, and the password in it or {TOKEN}"),
        }
    }
}
