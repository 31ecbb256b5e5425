//! Reaching a server that is not the embedded one.

mod host;
mod login;
mod names;
#[cfg(feature = "outside-tools")]
mod pooler;
mod sessions;
mod tls;
