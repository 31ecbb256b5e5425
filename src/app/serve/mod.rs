//! `cube serve`: the catalog of reports, the runs and the explorer. It only reads.

mod explore;
mod runs;

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use clap::Args;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::{Global, print};
use crate::diagnostic::{Context, Diagnostic, Mistakes, Result, problem};
use crate::project::Settings;
use crate::report::catalog;
use crate::runner::Stop;
use crate::store::Store;
use crate::templates::Templates;

/// How many pages of each report the catalog lists.
const PAGES_LISTED: u32 = 60;

/// No page has a script, so none that a member's name might smuggle in could run.
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; frame-ancestors 'self'";

#[derive(Args)]
pub struct Serve {
    /// The address to listen on
    #[arg(long, default_value_t = Ipv4Addr::LOCALHOST.into())]
    host: IpAddr,
    /// The port; 0 takes a free one
    #[arg(long, default_value_t = 8080)]
    port: u16,
}

struct Site {
    global: Global,
    settings: Settings,
    templates: Templates,
    store: Store,
    is_loopback: bool,
}

/// A page that could not be shown.
struct Refusal(StatusCode, Mistakes);

impl From<Diagnostic> for Refusal {
    fn from(fault: Diagnostic) -> Self {
        Self(StatusCode::INTERNAL_SERVER_ERROR, fault.into())
    }
}

impl Serve {
    pub async fn execute(self, global: &Global) -> Result<(), Stop> {
        let settings = global.settings()?;
        let templates = Templates::of_project(&settings.root).map_err(Mistakes::from)?;
        let listener = TcpListener::bind((self.host, self.port)).await.map_err(|error| {
            problem!("cannot listen on {}:{}: {error}", self.host, self.port).help("choose another --port")
        })?;
        let session = global.open(&settings).await?;
        session.announce(&settings);
        let is_loopback = self.host.is_loopback();
        if !is_loopback {
            tracing::warn!("anyone who can reach {} can read every report and cube", self.host);
        }
        let site = Arc::new(Site {
            global: global.clone(),
            settings,
            templates,
            store: session.store.clone(),
            is_loopback,
        });
        let routes = Router::new()
            .route("/", get(async |site: Shared| site.answer(site.catalog().await)))
            .route("/reports/{id}", get(async |site: Shared, Path(id)| site.answer(site.report(id).await)))
            .route("/runs", get(async |site: Shared| site.answer(site.run(None).await)))
            .route("/runs/{id}", get(async |site: Shared, Path(id)| site.answer(site.run(Some(id)).await)))
            .route(
                "/explore",
                get(async |site: Shared, axum::extract::Query(view)| site.answer(site.explore(view).await)),
            )
            .fallback(async |site: Shared| site.answer(Err(not_found("page"))))
            .layer(middleware::from_fn_with_state(site.clone(), guard))
            .with_state(site);
        let mut terminate = signal(SignalKind::terminate()).context("cannot watch for signals")?;
        print(format_args!("http://{}", listener.local_addr().context("cannot listen")?));
        tokio::select! {
            served = axum::serve(listener, routes) => served.context("cannot serve")?,
            _ = tokio::signal::ctrl_c() => {}
            _ = terminate.recv() => {}
        }
        Ok(())
    }
}

type Shared = State<Arc<Site>>;

fn not_found(what: &str) -> Refusal {
    Refusal(StatusCode::NOT_FOUND, problem!("there is no such {what}").into())
}

/// A site on the web can point its own name at 127.0.0.1, and would then read these pages as its own.
async fn guard(site: Shared, request: Request, next: Next) -> Response {
    let host = request.headers().get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    let is_local = |name: &str| {
        name == "localhost"
            || name.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    };
    if site.is_loopback && !host.is_some_and(|host| is_local(host.host())) {
        return (StatusCode::FORBIDDEN, "Open this server as localhost.\n").into_response();
    }
    let mut response = next.run(request).await;
    response.headers_mut().insert(header::CONTENT_SECURITY_POLICY, HeaderValue::from_static(POLICY));
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

impl Site {
    fn answer(&self, page: Result<String, Refusal>) -> Response {
        let Refusal(status, mistakes) = match page {
            Ok(page) => return Html(page).into_response(),
            Err(refusal) => refusal,
        };
        let messages = mistakes.iter().map(Diagnostic::to_string).collect_vec();
        match self.page("refusal", json!({ "messages": messages })) {
            Ok(page) => (status, Html(page)).into_response(),
            Err(fault) => (status, fault.to_string()).into_response(),
        }
    }

    fn page(&self, name: &str, mut context: Value) -> Result<String> {
        context["project"] = self.settings.name.as_str().into();
        self.templates.render(&format!("serve/{name}.html"), context)
    }

    fn moment(&self, time: Timestamp) -> String {
        let zoned = time.in_tz(&self.settings.timezone);
        zoned.map_or_else(|_| time.to_string(), |time| time.strftime("%-d %b %Y, %H:%M:%S %Z").to_string())
    }

    async fn catalog(&self) -> Result<String, Refusal> {
        let entries = catalog::list(&self.store, None, PAGES_LISTED).await?;
        let by_name = entries.iter().into_group_map_by(|entry| &entry.name).into_values();
        let reports =
            by_name.sorted_by_key(|pages| (&pages[0].folder, &pages[0].title, &pages[0].name)).map(|pages| {
                let shown = pages.iter().map(|page| {
                    let as_of = page.as_of.strftime("%-d %b %Y").to_string();
                    json!({ "id": page.id, "as_of": as_of, "rendered": self.moment(page.rendered_at) })
                });
                json!({ "folder": pages[0].folder, "title": pages[0].title, "pages": shown.collect_vec() })
            });
        Ok(self.page("catalog", json!({ "reports": reports.collect_vec() }))?)
    }

    async fn report(&self, id: i64) -> Result<String, Refusal> {
        catalog::load(&self.store, id).await?.ok_or_else(|| not_found("report"))
    }
}
