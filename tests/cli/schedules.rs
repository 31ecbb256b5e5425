//! The recipes in `examples/schedule/`, run as their schedulers would run them.

use std::path::Path;
use std::process::Command;

use crate::harness::{Outcome, Project};

fn command_of(file: &str, start: &str) -> String {
    let text =
        std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/schedule").join(file))
            .unwrap();
    let command =
        text.lines().find_map(|line| line.trim().strip_prefix(start)).expect("the recipe has its command");
    command.trim_end_matches("\",").to_owned()
}

fn night(project: &Project, command: &str) -> Outcome {
    let (program, dir) = (Path::new(env!("CARGO_BIN_EXE_cube")), project.dir.to_str().unwrap());
    let command =
        command.replace("/usr/local/bin/cube", program.to_str().unwrap()).replace("/srv/sales", dir);
    let path = format!("{}:/usr/bin:/bin", program.parent().unwrap().display());
    let variables = [("PATH", &*path), ("CUBE_PROJECT_DIR", dir), ("CUBE_DATABASE_URL", project.url())];
    Outcome::of(Command::new("/bin/sh").args(["-c", &command]).current_dir("/").env_clear().envs(variables))
}

#[test]
fn each_recipe_builds_and_reports_a_failure() {
    let project = Project::new().started();
    project.write("cube.yml", "database: external");
    let recipes =
        [("crontab", "30 2 * * * "), ("cube.service", "ExecStart="), ("airflow_dag.py", "bash_command=\"")];
    for (file, start) in recipes {
        let command = command_of(file, start);
        let good = night(project.model("last", "", &format!("select '{file}'::text")), &command).exits(0);
        assert_eq!(project.value("select * from last"), file);
        let bad = night(project.model("last", "", "select nothing"), &command).says("nothing");
        if file == "crontab" {
            assert_eq!(good.stdout + &good.stderr, "");
            bad.says("cube exited with 1");
        } else {
            bad.exits(1);
        }
    }
}
