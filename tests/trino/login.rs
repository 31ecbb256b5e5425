use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::cluster::{Lake, shared, trino, variable};
use crate::harness::Outcome;

#[test]
fn a_password_or_a_token_logs_in_over_tls_and_is_never_shown() {
    let (_cluster, lake) = (shared(), Lake::new());
    trino(&format!(
        "create table {} as select date '2024-01-01' as day, 'A' as item, 5 as x",
        lake.table("facts")
    ));
    let [address, certificate, password, token] =
        ["TLS", "CERTIFICATE", "PASSWORD", "TOKEN"].map(|name| variable(&format!("TEST_TRINO_{name}")));
    let encoded = utf8_percent_encode(&password, NON_ALPHANUMERIC).to_string();
    let run = |login: &str, token: &str, authority: &str| {
        let url = format!("https://{login}{address}");
        let outcome = Outcome::of(lake.command("run").envs([
            ("CUBE_TRINO_URL", &*url),
            ("CUBE_TRINO_TOKEN", token),
            ("CUBE_TRINO_CA", authority),
        ]));
        assert!(!outcome.stderr.contains(&password[5..]), "{outcome:?}");
        outcome
    };
    run(&format!("analyst:{encoded}@"), "", &certificate).exits(0);
    run("", &token, &certificate).exits(0);
    run(&format!("analyst:{encoded}x@"), "", &certificate).exits(1).says("401 Unauthorized");
    run("", &format!("{token}x"), &certificate).exits(1).says("401 Unauthorized");
    run(&format!("analyst:{encoded}@"), "", "").exits(1).says("certificate").says("CUBE_TRINO_CA");
    run(&format!("analyst:{password}@"), "", &certificate).exits(2).says("percent-encoded");
}
