//! Each `sslmode`, checked against what psql does with the same options.

use std::fs;
use std::process::Command;

use super::host::{Host, set_mode};
use crate::harness::{Outcome, isolated};

const HOW: &str =
    "select case when ssl then 'encrypted' else 'plain' end from pg_stat_ssl where pid = pg_backend_pid()";
const MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
const SIGNED: &str = "-CA ca.crt -CAkey ca.key -addext basicConstraints=CA:FALSE";

impl Host {
    fn openssl(&self, arguments: &str) {
        Outcome::of(Command::new("openssl").current_dir(&self.user.dir).args(arguments.split_whitespace()))
            .exits(0);
    }

    /// Writes `<file>.crt` and `<file>.key`.
    fn certify(&self, file: &str, name: &str, more: &str) {
        let key = format!("-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout {file}.key");
        self.openssl(&format!("req -x509 {key} -out {file}.crt -subj /CN={name} {more}"));
    }

    /// A server whose certificate is for `localhost`, from the authority `ca`.
    fn with_tls() -> Self {
        let host = Self::start();
        host.certify("ca", "authority", "");
        host.certify("stranger", "stranger", "");
        host.certify("server", "server", &format!("{SIGNED} -addext subjectAltName=DNS:localhost"));
        host.install("ca.crt", &host.user.read("ca.crt"));
        host.admin.sql("alter system set ssl_ca_file = 'ca.crt'");
        host.admin.sql("alter system set ssl = on");
        host.present("server");
        host
    }

    fn present(&self, file: &str) {
        for kind in ["crt", "key"] {
            self.install(&format!("server.{kind}"), &self.user.read(&format!("{file}.{kind}")));
        }
        self.reload();
    }

    fn admit(&self, kind: &str, method: &str) {
        let rules = format!(
            "local all all trust\nhost all cube all scram-sha-256\n{kind} all analyst all {method}\n"
        );
        self.install("pg_hba.conf", &rules);
        self.reload();
    }

    /// `encrypted`, `plain` or `refused`.
    #[track_caller]
    fn connects(&self, options: &str) -> String {
        let url = self.login(options);
        let mut psql = isolated("psql");
        psql.current_dir(&self.user.dir).env("HOME", &self.user.dir).args(["-XAtw", "-c", HOW, "-d", &url]);
        let outcomes = [self.query(&url, &[], HOW), Outcome::of(&mut psql)];
        let [ours, theirs] =
            outcomes.each_ref().map(|outcome| outcome.stdout.lines().last().unwrap_or("refused"));
        assert_eq!(ours, theirs, "{options}: {outcomes:#?}");
        ours.to_owned()
    }

    #[track_caller]
    fn in_each_mode(&self, options: &str) -> String {
        let mut outcomes = Vec::new();
        for mode in MODES {
            outcomes.push(self.connects(&format!("sslmode={mode} {options}")));
        }
        outcomes.join(" ")
    }
}

#[test]
fn server_without_tls_is_refused_from_require_up() {
    let host = Host::start();
    host.certify("ca", "authority", "");
    assert_eq!(host.in_each_mode("sslrootcert=ca.crt"), "plain plain plain refused refused refused");
    host.query(&host.login(""), &[("PGSSLMODE", "require")], HOW).exits(1).says("does not support TLS");
}

#[test]
fn each_mode_means_what_it_does_in_libpq() {
    let host = Host::with_tls();
    let trusted = "sslrootcert=ca.crt host=localhost hostaddr=127.0.0.1";
    assert_eq!(host.in_each_mode(""), "plain plain encrypted encrypted refused refused");
    assert_eq!(host.in_each_mode(trusted), "plain plain encrypted encrypted encrypted encrypted");
    assert_eq!(host.in_each_mode("sslrootcert=ca.crt"), "plain plain encrypted encrypted encrypted refused");
    assert_eq!(host.in_each_mode("sslrootcert=stranger.crt"), "plain plain plain refused refused refused");
    assert_eq!(host.connects("channel_binding=require"), "encrypted");
    assert_eq!(host.connects("channel_binding=require sslmode=disable"), "refused");
    host.admit("hostnossl", "scram-sha-256");
    assert_eq!(host.in_each_mode(trusted), "plain plain plain refused refused refused");
    host.admit("hostssl", "scram-sha-256");
    assert_eq!(host.in_each_mode(trusted), "refused encrypted encrypted encrypted encrypted encrypted");
    host.cube("run", &host.login(&format!("{trusted} sslmode=verify-full"))).exits(0);
}

#[test]
fn roots_come_from_the_home_folder_or_the_system() {
    let host = Host::with_tls();
    let system = host.login("host=localhost hostaddr=127.0.0.1 sslrootcert=system");
    host.query(&system, &[("SSL_CERT_FILE", "ca.crt")], HOW).exits(0).says("encrypted");
    host.query(&system, &[("SSL_CERT_FILE", "stranger.crt")], HOW).exits(1).says("invalid peer certificate");
    host.query(&system, &[("PGSSLMODE", "require")], HOW).exits(2).says("needs sslmode=verify-full");

    host.query(&host.login("sslmode=verify-ca"), &[], HOW).exits(2).says("root.crt does not exist");
    host.user.write(".postgresql/root.crt", host.user.read("ca.crt"));
    host.query(&host.login("sslmode=verify-ca"), &[], HOW).exits(0).says("encrypted");

    let config = "[ca]\ndefault_ca=own\n[own]\ndatabase=index\ncrlnumber=number\ndefault_md=sha256\ndefault_crl_days=1\n";
    host.user.write("ca.cnf", config).write("index", "").write("number", "01\n");
    let authority = "ca -config ca.cnf -cert ca.crt -keyfile ca.key";
    host.openssl(&format!("{authority} -gencrl -out ca.crl"));
    assert_eq!(host.connects("sslmode=verify-ca sslrootcert=ca.crt sslcrl=ca.crl"), "encrypted");
    host.openssl(&format!("{authority} -revoke server.crt"));
    host.openssl(&format!("{authority} -gencrl -out ca.crl"));
    assert_eq!(host.connects("sslmode=verify-ca sslrootcert=ca.crt sslcrl=ca.crl"), "refused");
}

#[test]
fn home_made_certificates_work() {
    let host = Host::with_tls();
    let full = |name: &str, root: &str| {
        host.connects(&format!("sslmode=verify-full hostaddr=127.0.0.1 host={name} sslrootcert={root}.crt"))
    };
    host.certify("own", "*.shop.test", "");
    host.present("own");
    assert_eq!([full("db.shop.test", "own"), full("a.db.shop.test", "own")], ["encrypted", "refused"]);
    assert_eq!(full("db.shop.test", "ca"), "refused");

    host.certify("both", "common.test", &format!("{SIGNED} -addext subjectAltName=DNS:other.test"));
    host.present("both");
    assert_eq!([full("other.test", "ca"), full("common.test", "ca")], ["encrypted", "refused"]);

    host.openssl("req -new -key both.key -subj /CN=localhost -out both.csr");
    host.openssl("x509 -req -in both.csr -CA ca.crt -CAkey ca.key -out both.crt");
    host.present("both");
    assert_eq!(host.connects("sslmode=require"), "encrypted");
}

#[test]
fn client_certificate_logs_in() {
    let host = Host::with_tls();
    host.certify("me", "analyst", SIGNED);
    host.admit("hostssl", "cert");
    let mine = "password='' sslcert=me.crt sslkey=me.key";
    assert_eq!([host.connects("password=''"), host.connects(mine)], ["refused", "encrypted"]);

    let folder = host.user.dir.join(".postgresql");
    fs::create_dir(&folder).unwrap();
    for kind in ["crt", "key"] {
        fs::copy(host.user.dir.join(format!("me.{kind}")), folder.join(format!("postgresql.{kind}")))
            .unwrap();
    }
    host.query(&host.login("password=''"), &[], HOW).exits(0).says("encrypted");
    set_mode(&host.user.dir.join("me.key"), 0o644);
    host.query(&host.login(mine), &[], HOW).exits(2).says("chmod 600");
}
