//! The PostgreSQL server that `cube` runs itself.

use std::fs::{self, Permissions};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;

use tempfile::TempDir;

use crate::harness::{Outcome, eventually, isolated, psql};

struct Project {
    dir: PathBuf,
    variables: Vec<(&'static str, String)>,
    /// Closed to other accounts, as root's home is.
    home: TempDir,
    /// Open to the account that the server runs as.
    public: TempDir,
}

impl Project {
    fn new() -> Self {
        Self::at("project")
    }

    fn at(path: &str) -> Self {
        let (home, public) = (TempDir::new().unwrap(), TempDir::new_in("/tmp").unwrap());
        set_mode(home.path(), 0o700);
        set_mode(public.path(), 0o755);
        let dir = home.path().join(path);
        fs::create_dir_all(&dir).unwrap();
        fs::write(dir.join("cube.yml"), "name: x\ndatabase: embedded\n").unwrap();
        let cache = public.path().join("cache").display().to_string();
        // A machine without PostgreSQL fails these tests, and downloads nothing.
        let variables = vec![("CUBE_CACHE_DIR", cache), ("CUBE_POSTGRES_MIRROR", mirror(|_| None))];
        Self { dir, variables, home, public }
    }

    fn hide_installed_binaries(&mut self) {
        self.variables.push(("CUBE_POSTGRES_PATH", self.public.path().display().to_string()));
    }

    fn cube(&self, arguments: &[&str]) -> Command {
        let mut command = isolated(env!("CARGO_BIN_EXE_cube"));
        command.envs(self.variables.clone()).arg("--project-dir").arg(&self.dir).args(arguments);
        command
    }

    fn run(&self, arguments: &[&str]) -> String {
        succeeds(&mut self.cube(arguments))
    }

    fn refuses(&self, arguments: &[&str], expected: &str) -> Outcome {
        fails(&mut self.cube(arguments), expected)
    }

    /// The single value that a query returns.
    fn value(&self, query: &str) -> String {
        self.run(&["sql", query, "--format", "csv"]).lines().nth(1).expect("a row").to_owned()
    }

    /// A command that is using the server by the time it is returned, and goes on for a minute.
    fn busy_command(&self) -> Busy {
        let mut command = self.cube(&["sql", "select pg_sleep(60)", "--format", "csv"]);
        let busy = Busy(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        eventually(|| self.is_running());
        eventually(|| {
            self.value("select count(*) from pg_stat_activity where wait_event = 'PgSleep'") == "1"
        });
        busy
    }

    fn pid_file(&self) -> PathBuf {
        self.dir.join(".cube/postgres/postmaster.pid")
    }

    fn is_running(&self) -> bool {
        self.pid_file().exists()
    }
}

impl Drop for Project {
    fn drop(&mut self) {
        drop(self.cube(&["db", "stop"]).output());
    }
}

/// Killed outright when it is dropped.
struct Busy(Child);

impl Drop for Busy {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

#[track_caller]
fn succeeds(command: &mut Command) -> String {
    Outcome::of(command).exits(0).stdout.trim().to_owned()
}

#[track_caller]
fn fails(command: &mut Command, expected: &str) -> Outcome {
    let outcome = Outcome::of(command).says(expected);
    assert_ne!(outcome.code, Some(0), "{outcome:?}");
    outcome
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().permissions().mode() & 0o777
}

fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    (listener, port)
}

/// Serves files on loopback, by the path requested, and returns its URL.
fn mirror(file: impl Fn(&str) -> Option<Vec<u8>> + Send + 'static) -> String {
    let (listener, port) = listen();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let body = request.first().and_then(|line| file(line.split(' ').nth(1)?));
            let status = if body.is_some() { "200 OK" } else { "404 Not Found" };
            let body = body.unwrap_or_default();
            let head =
                format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.len());
            drop(stream.write_all(&[head.into_bytes(), body].concat()));
        }
    });
    format!("http://127.0.0.1:{port}")
}

/// A Maven repository with one release.
fn repository(archive: Vec<u8>, checksum: String) -> String {
    const METADATA: &str = "<metadata><groupId>g</groupId><artifactId>binaries</artifactId><versioning>\
        <latest>15.1.0</latest><release>15.1.0</release><lastUpdated>0</lastUpdated>\
        <versions><version>13.9.0</version><version>15.1.0</version></versions></versioning></metadata>";
    mirror(move |path| match path.rsplit('/').next()? {
        "maven-metadata.xml" => Some(METADATA.into()),
        "binaries-15.1.0.jar" => Some(archive.clone()),
        "binaries-15.1.0.jar.sha512" => Some(checksum.clone().into()),
        _ => None,
    })
}

/// An archive laid out as the real ones are, of scripts that run the installed server, and its checksum.
fn archive_of_installed_binaries() -> (Vec<u8>, String) {
    let installed = Project::new().value("select setting from pg_config where name = 'BINDIR'");
    let dir = TempDir::new().unwrap();
    fs::create_dir(dir.path().join("bin")).unwrap();
    for program in ["initdb", "postgres"] {
        let script = dir.path().join("bin").join(program);
        fs::write(&script, format!("#!/bin/sh\nexec '{installed}/{program}' \"$@\"\n")).unwrap();
        set_mode(&script, 0o700);
    }
    let run = |program, arguments: &[&str]| succeeds(Command::new(program).args(arguments).current_dir(&dir));
    run("tar", &["-cJf", "postgres.txz", "bin"]);
    run("zip", &["binaries.jar", "postgres.txz"]);
    let checksum = run("sha512sum", &["binaries.jar"])[..128].to_owned();
    (fs::read(dir.path().join("binaries.jar")).unwrap(), checksum)
}

#[test]
fn data_survives_between_commands_and_no_server_is_left() {
    let project = Project::new();
    let url = project.run(&["db", "start"]);
    succeeds(&mut psql(&url, "create table kept as select 'ÉTÉ' as season"));
    project.run(&["db", "stop"]);

    assert_eq!(project.value("select lower(season) from kept"), "été");
    assert!(!project.is_running());
    let socket_dir = project.value("select current_setting('unix_socket_directories')");
    assert!(!Path::new(&socket_dir).exists());
    assert_eq!(fs::read_to_string(project.dir.join(".cube/.gitignore")).unwrap(), "*\n");
}

#[test]
fn server_is_private_durable_and_open_to_tuning() {
    let project = Project::new();
    let url = project.run(&["db", "start"]);
    let show = |name: &str| succeeds(&mut psql(&url, &format!("show {name}")));
    assert_eq!(["fsync", "synchronous_commit", "full_page_writes"].map(show), ["on"; 3]);
    assert_eq!(["wal_level", "jit", "listen_addresses"].map(show), ["minimal", "off", ""]);
    let socket_dir = PathBuf::from(show("unix_socket_directories"));
    assert_eq!(mode(&socket_dir), 0o700);

    succeeds(&mut psql(&url, "alter system set work_mem = '77MB'"));
    project.run(&["db", "stop"]);
    assert_eq!(project.run(&["db", "start"]), url);
    assert_eq!(show("work_mem"), "77MB");

    project.run(&["db", "stop"]);
    fs::create_dir(&socket_dir).unwrap();
    set_mode(&socket_dir, 0o755);
    project.refuses(&["db", "start"], "is not private");
    fs::remove_dir(&socket_dir).unwrap();
}

#[test]
fn works_deep_under_a_closed_home_and_leaves_it_closed() {
    let project = Project::at(&"a folder's long name, with spaces/".repeat(12));
    assert_eq!(project.value("select 1"), "1");
    assert_eq!(mode(project.home.path()), 0o700);
}

#[test]
fn started_server_stays_up_for_psql_until_stopped() {
    let project = Project::new();
    project.run(&["db", "stop"]);
    project.refuses(&["db", "url"], "cube db start");

    let url = project.run(&["db", "start"]);
    assert_eq!(project.value("select 1"), "1");
    assert_eq!(project.run(&["db", "url"]), url);
    assert_eq!(succeeds(&mut psql(&url, "select current_user")), "cube");

    project.run(&["db", "stop"]);
    assert!(!project.is_running());
    project.refuses(&["db", "url"], "not running");
}

#[test]
fn port_needs_the_password() {
    let project = Project::new();
    let socket_url = project.run(&["db", "start"]);
    let (_taken, taken_port) = listen();
    project.refuses(&["db", "start", "--port", &taken_port], "already in use");
    assert_eq!(project.run(&["db", "url"]), socket_url);

    let port = listen().1;
    let url = project.run(&["db", "start", "--port", &port]);
    assert_eq!(succeeds(&mut psql(&url, "show listen_addresses")), "127.0.0.1");
    let as_user = |user: &str| psql(&format!("postgresql://{user}@127.0.0.1:{port}/postgres"), "select 1");
    fails(&mut as_user("cube"), "password");
    fails(&mut as_user("cube:wrong"), "password");
    assert_eq!(mode(&project.dir.join(".cube/password")), 0o600);

    assert_eq!(project.value("select 1"), "1");
    assert_eq!(project.run(&["db", "start"]), url);
    assert_eq!(project.run(&["db", "start", "--port", &port]), url);
}

#[test]
fn concurrent_commands_share_the_server_and_the_last_stops_it() {
    let project = Project::new();
    thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| (0..3).for_each(|_| assert_eq!(project.value("select 1"), "1")));
        }
    });
    assert!(!project.is_running());
}

#[test]
fn server_in_use_is_left_alone_and_adopted_when_its_command_is_killed() {
    let project = Project::new();
    let busy = project.busy_command();
    project.refuses(&["db", "stop"], "another cube command");
    project.refuses(&["db", "start", "--port", &listen().1], "another cube command");
    let started = "select pg_postmaster_start_time()";
    let before = project.value(started);

    drop(busy);
    assert_eq!(project.value(started), before);
    assert!(!project.is_running());
}

#[test]
fn killed_server_recovers_committed_data() {
    let project = Project::new();
    let url = project.run(&["db", "start"]);
    succeeds(&mut psql(&url, "create table kept as select generate_series(1, 1000)"));
    let pid_file = fs::read_to_string(project.pid_file()).unwrap();
    succeeds(Command::new("sh").args(["-c", "kill -9 $0", pid_file.lines().next().unwrap()]));
    eventually(|| !project.cube(&["db", "url"]).output().unwrap().status.success());

    assert_eq!(project.value("select count(*) from kept"), "1000");
    assert!(!project.is_running());
}

#[test]
fn copy_of_a_running_project_gets_its_own_server() {
    let (original, copy) = (Project::new(), Project::new());
    let url = original.run(&["db", "start"]);
    succeeds(Command::new("cp").arg("-R").arg(original.dir.join(".cube")).arg(&copy.dir));

    assert_ne!(copy.run(&["db", "start"]), url);
    copy.run(&["db", "stop"]);
    assert_eq!(succeeds(&mut psql(&url, "select 1")), "1");
}

#[test]
fn failed_start_says_why() {
    let project = Project::new();
    project.value("select 1");
    fs::write(project.dir.join(".cube/postgres/postgresql.auto.conf"), "work_mem = 'plenty'\n").unwrap();
    project.refuses(&["db", "start"], "plenty");

    fs::write(project.dir.join(".cube/postgres/PG_VERSION"), "99\n").unwrap();
    project.refuses(&["db", "start"], "needs PostgreSQL 99");
}

#[test]
fn missing_server_is_downloaded_once() {
    let (archive, checksum) = archive_of_installed_binaries();
    let mut project = Project::new();
    project.hide_installed_binaries();
    project.variables.push(("CUBE_POSTGRES_MIRROR", repository(archive, checksum)));
    assert_eq!(project.value("select 1"), "1");

    project.variables.pop();
    assert_eq!(project.value("select 2"), "2");
}

#[test]
fn download_with_a_bad_checksum_is_refused() {
    let mut project = Project::new();
    project.hide_installed_binaries();
    project.variables.push(("CUBE_POSTGRES_MIRROR", repository(b"damaged".into(), "0".repeat(128))));
    project.refuses(&["db", "start"], "does not match its checksum");
    assert_eq!(fs::read_dir(project.public.path().join("cache")).unwrap().count(), 0);
}

#[test]
fn install_command_is_printed_when_nothing_is_available() {
    let mut project = Project::new();
    project.hide_installed_binaries();
    project.refuses(&["db", "start"], "install it with `").says("cannot download PostgreSQL");
    assert!(!project.dir.join(".cube/postgres").exists());
}
