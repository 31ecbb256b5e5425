//! A server on a loopback port, and an `external` project that uses it as the role `analyst`.

use std::fs::{self, Permissions};
use std::net::TcpListener;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::harness::{Outcome, Project, eventually};

pub const PASSWORD: &str = r"s3cr3t:@/ '\é";
pub const FACTS: &str = "day,region,sales\n2024-01-01,north,1\n2024-01-02,south,2\n2024-01-09,north,4\n";

pub struct Host {
    /// Only lends its embedded server. Its `sql` runs as the superuser.
    pub admin: Project,
    /// Its folder is also the home folder.
    pub user: Project,
    pub port: u16,
}

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

impl Host {
    pub fn start() -> Self {
        let (admin, port) = (Project::new(), free_port());
        admin.ok(&format!("db start --port {port}"));
        admin.sql(&format!(
            "create role analyst login password $${PASSWORD}$$;
             alter role analyst set client_connection_check_interval = 0;
             revoke create, temporary on database postgres from public; revoke all on schema public from public;
             create schema shop authorization analyst; create schema shop__cube authorization analyst"
        ));
        let user = Project::init(FACTS, "region", "sales");
        user.write("cube.yml", "name: test\ndatabase: external\nschema: shop\n");
        Self { admin, user, port }
    }

    /// All but the password.
    pub fn address(&self) -> String {
        format!("host=127.0.0.1 port={} dbname=postgres user=analyst", self.port)
    }

    /// A connection string that works, with more options that override its own.
    pub fn login(&self, more: &str) -> String {
        format!("{} password='{}' {more}", self.address(), PASSWORD.replace('\\', r"\\").replace('\'', r"\'"))
    }

    pub fn command(&self, arguments: &str, url: &str) -> Command {
        let mut command = self.user.command(arguments);
        command.env("HOME", &self.user.dir).env("CUBE_DATABASE_URL", url);
        command
    }

    pub fn cube(&self, arguments: &str, url: &str) -> Outcome {
        Outcome::of(&mut self.command(arguments, url))
    }

    pub fn query(&self, url: &str, variables: &[(&str, &str)], sql: &str) -> Outcome {
        Outcome::of(self.command("sql --format csv", url).arg(sql).envs(variables.iter().copied()))
    }

    pub fn data(&self) -> PathBuf {
        self.admin.dir.join(".cube/postgres")
    }

    /// Puts a file in the data directory, for the server's account alone.
    pub fn install(&self, name: &str, contents: &str) {
        let (path, owner) = (self.data().join(name), fs::metadata(self.data()).unwrap());
        fs::write(&path, contents).unwrap();
        chown(&path, Some(owner.uid()), None).unwrap();
        set_mode(&path, 0o600);
    }

    pub fn reload(&self) {
        let loaded = || self.admin.value("select pg_conf_load_time()");
        let before = loaded();
        self.admin.sql("select pg_reload_conf()");
        eventually(|| loaded() != before);
    }
}
