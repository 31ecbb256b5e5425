//! Reaching a server that is not the embedded one.

mod host;
mod login;
mod names;
mod pooler;
mod sessions;
mod tls;
