//! `cube serve`: the catalog of reports, the runs, the explorer and the API. It only reads.

mod api;
mod explore;
mod guard;
mod openapi;
mod runs;

use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{StatusCode, Uri};
use axum::middleware;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;
use axum::serve::ListenerExt;
use clap::Args;
use itertools::Itertools;
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use super::access::{self, Doorkeeper, Tokens};
use super::ask::Holder;
use super::{Global, print, stop_signal};
use crate::diagnostic::{Context, Diagnostic, Mistakes, Result, problem};
use crate::project::Settings;
use crate::report::catalog;
use crate::runner::Stop;
use crate::store::Store;
use crate::templates::Templates;

/// How many pages of each report the catalog lists.
const PAGES_LISTED: u32 = 60;

#[derive(Args)]
pub struct Serve {
    /// The address to listen on; any but loopback needs a token from `cube token add`
    #[arg(long, default_value_t = Ipv4Addr::LOCALHOST.into())]
    host: IpAddr,
    /// The port; 0 takes a free one
    #[arg(long, default_value_t = 8080)]
    port: u16,
}

struct Site {
    holder: Holder,
    doorkeeper: Doorkeeper,
    settings: Arc<Settings>,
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
        let settings = Arc::new(global.settings()?);
        let templates = Templates::of_project(&settings.root).map_err(Mistakes::from)?;
        let is_loopback = self.host.is_loopback();
        let doorkeeper = self.doorkeeper(&settings).map_err(Mistakes::from)?;
        let listener = TcpListener::bind((self.host, self.port)).await.map_err(|error| {
            problem!("cannot listen on {}:{}: {error}", self.host, self.port).help("choose another --port")
        })?;
        let session = global.open(&settings).await?;
        session.announce(&settings);
        let site = Arc::new(Site {
            holder: Holder::new(global, settings.clone(), session.store.clone()),
            doorkeeper,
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
            .merge(api::routes())
            .fallback(async |site: Shared, uri: Uri| match api::is_under(uri.path()) {
                true => api::no_such_route().into_response(),
                false => site.answer(Err(not_found("page"))),
            })
            .layer(middleware::from_fn_with_state(site.clone(), guard::guard))
            .with_state(site);
        let stopped = stop_signal()?;
        print(format_args!("http://{}", listener.local_addr().context("cannot listen")?));
        // Otherwise the end of an answer can wait 40 ms for the client to acknowledge its start.
        let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
        tokio::select! {
            served = axum::serve(listener, routes) => served.context("cannot serve")?,
            () = stopped => {}
        }
        Ok(())
    }

    fn doorkeeper(&self, settings: &Settings) -> Result<Doorkeeper> {
        let file = Tokens::read(&settings.root)?;
        let has_tokens = file.as_ref().is_some_and(|file| !file.tokens.is_empty());
        match (self.host.is_loopback(), has_tokens) {
            (false, false) => {
                return Err(problem!(
                    "without tokens, anyone who can reach {} could read everything",
                    self.host
                )
                .help("make one with `cube token add NAME`"));
            }
            (false, true) => {
                tracing::warn!("tokens and answers travel unencrypted; put a TLS proxy in front")
            }
            (true, false) if file.is_some() => tracing::warn!("{}", access::NOBODY),
            (true, _) => {}
        }
        Ok(Doorkeeper::new(&settings.root, file.is_some()))
    }
}

type Shared = State<Arc<Site>>;

fn not_found(what: &str) -> Refusal {
    Refusal(StatusCode::NOT_FOUND, problem!("there is no such {what}").into())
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
