//! What every request passes through, whatever its route.

use std::net::IpAddr;

use axum::extract::Request;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, HeaderValue, StatusCode, Uri, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::api::{self, Failure};
use super::{Shared, Site};
use crate::app::access::Denial;
use crate::query::Members;

/// No page has a script, so none that a member's name might smuggle in could run.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'self'";

/// All that the asker may see. Empty if that is everything.
#[derive(Clone)]
pub struct Scope(pub Members);

pub async fn guard(site: Shared, mut request: Request, next: Next) -> Response {
    let mut response = match site.admit(&request) {
        Ok(scope) => {
            request.extensions_mut().insert(scope);
            next.run(request).await
        }
        Err(failure) if api::is_under(request.uri().path()) => failure.into_response(),
        Err(Failure { status, error }) => (status, error + "\n").into_response(),
    };
    let is_unknown = response.status() == StatusCode::UNAUTHORIZED;
    let headers = response.headers_mut();
    for challenge in ["Basic realm=\"cube\"", "Bearer realm=\"cube\""].into_iter().filter(|_| is_unknown) {
        headers.append(header::WWW_AUTHENTICATE, HeaderValue::from_static(challenge));
    }
    headers.insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    headers.insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

impl Site {
    fn admit(&self, request: &Request) -> Result<Scope, Failure> {
        if self.is_loopback {
            check_site(request.headers())?;
        }
        let scope = self.doorkeeper.admit(secret(request.headers()).as_deref()).map_err(|denial| {
            let status = match denial {
                Denial::Unknown => StatusCode::UNAUTHORIZED,
                Denial::Unreadable => StatusCode::INTERNAL_SERVER_ERROR,
            };
            Failure::new(status, denial.message())
        })?;
        if !scope.is_empty() && !api::KEEP_TO_A_SCOPE.contains(&request.uri().path()) {
            let message = format!("a limited token may use only {}", api::KEEP_TO_A_SCOPE.join(", "));
            return Err(Failure::new(StatusCode::FORBIDDEN, message));
        }
        Ok(Scope(scope))
    }
}

/// A site on the web can point its own name at 127.0.0.1 and read these pages as its own, or just post to them.
fn check_site(headers: &HeaderMap) -> Result<(), Failure> {
    let is_local = |name: &str| {
        name.eq_ignore_ascii_case("localhost")
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    };
    let host = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let Some(host) = host.filter(|host| is_local(host.host())) else {
        return Err(Failure::new(StatusCode::FORBIDDEN, "open this server as localhost"));
    };
    let is_own = |origin: &HeaderValue| {
        Uri::try_from(origin.as_bytes())
            .is_ok_and(|uri| uri.scheme().is_some() && uri.authority() == Some(&host))
    };
    if !headers.get_all(header::ORIGIN).iter().all(is_own) {
        return Err(Failure::new(StatusCode::FORBIDDEN, "pages of other sites may not use this server"));
    }
    Ok(())
}

/// A browser sends it as the password, under any name.
fn secret(headers: &HeaderMap) -> Option<String> {
    let (scheme, credentials) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(credentials.trim().to_owned()),
        "basic" => {
            let pair = BASE64_STANDARD.decode(credentials.trim()).ok()?;
            Some(String::from_utf8_lossy(&pair).split_once(':')?.1.to_owned())
        }
        _ => None,
    }
}
