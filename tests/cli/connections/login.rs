//! URLs, variables, services and passwords.

use std::fs;

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::host::{Host, PASSWORD, free_port, set_mode};
use crate::harness::{Outcome, Project};

const WHO: &str = "select 'I am ' || current_user";

#[test]
fn variables_and_services_fill_what_the_url_leaves_out() {
    let host = Host::start();
    let port = host.port.to_string();
    let all = [
        ("PGHOST", "127.0.0.1"),
        ("PGPORT", &port),
        ("PGDATABASE", "postgres"),
        ("PGUSER", "analyst"),
        ("PGPASSWORD", PASSWORD),
        ("PGOPTIONS", "-c work_mem=77MB"),
    ];
    host.query("", &all, "show work_mem").exits(0).says("77MB");
    host.query("options='-c work_mem=78MB'", &all, "show work_mem").exits(0).says("78MB");
    host.query("postgresql:///template1", &all, "select current_database()").exits(0).says("template1");
    host.query("", &[("PGUSER", "analyst"), ("PGHOST", "")], WHO).exits(2).says("no database is given");

    let service =
        format!("[other]\nport=1\n\n# ours\n[shop]\n{}\n[last]\nport=2", host.address().replace(' ', "\n"));
    host.user.write(".pg_service.conf", service);
    let variables = [("PGSERVICE", "shop"), ("PGUSER", "nobody"), ("PGPASSWORD", PASSWORD)];
    host.query("", &variables, WHO).exits(0).says("I am analyst");
    host.query("dbname=template1", &variables, "select current_database()").exits(0).says("template1");
    host.query("service=shpo", &variables, WHO).exits(2).says("no service `shpo`");

    let second = host.login(&format!("host=127.0.0.1,127.0.0.1 port={},{port}", free_port()));
    host.cube("run --select facts", &second).exits(0).says(&format!("Host 127.0.0.1:{port},"));
}

#[test]
fn embedded_server_is_deaf_to_variables() {
    let project = Project::new();
    let mut command = project.command("sql");
    command.arg("show work_mem").env("PGHOST", project.dir.join("nowhere")).envs([
        ("PGOPTIONS", "-c work_mem=77MB"),
        ("PGSERVICE", "missing"),
        ("PGSSLMODE", "nonsense"),
    ]);
    Outcome::of(&mut command).exits(0).says("64MB");
}

#[test]
fn password_file_is_used_only_if_it_is_private() {
    let host = Host::start();
    let url = host.address();
    host.query(&url, &[], WHO).exits(1).says("password missing").says("~/.pgpass");

    let escaped = PASSWORD.replace('\\', r"\\").replace(':', r"\:");
    let lines = format!("*:*:*:other:wrong\n127.0.0.1:{}:*:analyst:{escaped}\n*:*:*:*:wrong\n", host.port);
    let file = host.user.write(".pgpass", lines).dir.join(".pgpass");
    set_mode(&file, 0o640);
    host.query(&url, &[], WHO).exits(1).says("chmod 600");
    set_mode(&file, 0o600);
    host.query(&url, &[], WHO).exits(0).says("I am analyst");
    host.query(&url, &[("PGPASSWORD", "wrong")], WHO).exits(1).says("password authentication failed");

    fs::rename(&file, host.user.dir.join("elsewhere")).unwrap();
    host.query(&url, &[("PGPASSFILE", "elsewhere")], WHO).exits(0).says("I am analyst");
}

#[test]
fn owner_of_two_schemas_runs_everything_and_leaves_no_password() {
    let host = Host::start();
    let password = utf8_percent_encode(PASSWORD, NON_ALPHANUMERIC);
    let url = format!("postgresql://analyst:{password}@127.0.0.1:{}/postgres", host.port);
    let mut said = String::new();
    for arguments in
        ["run --engine native", "run --engine sql --full-refresh", "plan", "report", "run --help"]
    {
        let outcome = host.cube(arguments, &url).exits(0);
        said += &(outcome.stdout + &outcome.stderr);
    }
    let total =
        "select sum(metric_value)::int from shop.metrics_daily where metric_key = 'sales' and dim_value = ''";
    assert_eq!(host.admin.value(total), "7");

    for table in host.admin.sql("select tablename from pg_tables where schemaname = 'shop__cube'") {
        said += &host.admin.sql(&format!("select * from shop__cube.\"{table}\"")).concat();
    }
    for entry in walkdir::WalkDir::new(host.user.dir.join("target")) {
        said += &String::from_utf8_lossy(&fs::read(entry.unwrap().path()).unwrap_or_default());
    }
    assert!(said.contains("<html") && !said.contains("s3cr3t"));
}

#[test]
fn mistakes_are_named_and_never_show_the_password() {
    let (project, port) = (Project::new(), free_port());
    project.write("models/one.sql", "select 1 as one");
    for (url, expected) in [
        ("postgresql://me:a@s3cr3t@127.0.0.1:PORT/db", "%40"),
        ("postgresql://me:12/s3cr3t@127.0.0.1:PORT/db", "%2F"),
        ("postgresql://me:a/b?s3cr3t=c@127.0.0.1:PORT/db", "%3F"),
        ("postgresql://me:s3cr3t%zz@127.0.0.1:PORT/db", "%25"),
        ("postgresql://me:s3cr3t/db", "`port`"),
        ("postgresql://127.0.0.1:PORT?password=a@s3cr3t", "%40"),
        ("postgresql://127.0.0.1:PORT/db?password=a&s3cr3t=b", "after the password"),
        ("postgresql+psycopg://me:s3cr3t@127.0.0.1:PORT/db?a=b", "neither as a URL"),
        ("host=127.0.0.1 port=PORT password=a s3cr3t", "single quotes"),
        ("host=127.0.0.1 port=PORT password='s3cr3t", "never closed"),
        ("host=127.0.0.1 port=PORT user= password=s3cr3t", "`user`"),
        ("port=PORT host=127.0.0.1;pwd=s3cr3t", "`host`"),
        ("postgresql://me:s3cr3t@127.0.0.1:PORT/db?sslmod=require", "`sslmod`"),
        ("postgresql://me:s3cr3t@127.0.0.1:PORT/db?sslmode=yes", "`verify-full`"),
        ("host=127.0.0.1 port=PORT sslpassword=s3cr3t", "`sslpassword` is not supported"),
    ] {
        let url = url.replace("PORT", &port.to_string());
        let outcome = Outcome::of(project.command("run --database-url").arg(&url)).exits(2).says(expected);
        assert!(!outcome.stderr.contains("s3cr3t"), "{}", outcome.stderr);
    }
    for arguments in ["run --database-url host=here password=s3cr3t", "postgresql://me:s3cr3t@here/db"] {
        assert!(!project.cube(arguments).exits(2).stderr.contains("s3cr3t"));
    }
}
