//! The commands that the README and the tutorial show, run as they stand.

use std::path::Path;

use itertools::Itertools;

use crate::harness::{Outcome, Project, isolated};

/// The lines of the fenced blocks in one language.
fn lines_of<'a>(page: &'a str, language: &str) -> Vec<&'a str> {
    let blocks = page.split("\n```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).flat_map(str::lines).collect()
}

/// Every line of a `text` block must be in what the `sh` blocks print.
fn follow(page: &str, preamble: &str, project: &Project) -> Outcome {
    let programs = Path::new(env!("CARGO_BIN_EXE_cube")).parent().unwrap().display();
    let script = format!("PATH='{programs}':$PATH\n{preamble}\n{}", lines_of(page, "sh").join("\n"));
    let outcome =
        Outcome::of(isolated("bash").args(["-euo", "pipefail", "-c", &script]).current_dir(&project.dir))
            .exits(0);
    lines_of(page, "text").into_iter().fold(outcome, |outcome, line| outcome.says(line.trim()))
}

#[test]
fn the_commands_of_the_readme_work() {
    let demo = Project::copy_of(".");
    let orders = (1..=9).map(|day| format!("2024-01-0{day},Desk,Europe,{day}0,1\n")).join("");
    demo.write("orders.csv", format!("ordered_on,product,region,amount,units\n{orders}"));
    // `cargo test` is what is running, and scripts/check-install has `cargo install`.
    let cargo = r#"cargo() { case "$*" in "run --release -- "*) cube "${@:4}" ;; install* | test*) ;; *) exit 9 ;; esac; }"#;
    follow(include_str!("../../README.md"), cargo, &demo)
        .says("sales_dashboard.html")
        .says("2024-01-09  Europe");
}

#[test]
fn the_tutorial_can_be_followed() {
    let page = include_str!("../../docs/tutorial.md");
    assert!(lines_of(page, "text").len() > 10);
    follow(page, "", &Project::blank());
}

#[test]
fn each_command_has_an_example_in_its_help_and_completes_in_a_shell() {
    let project = Project::blank();
    project.ok("--version").says(env!("CARGO_PKG_VERSION"));
    let (help, completions) = (project.ok("--help").stdout, project.ok("completions bash").stdout);
    let commands = help
        .lines()
        .skip_while(|line| *line != "Commands:")
        .skip(1)
        .take_while(|line| !line.is_empty())
        .filter_map(|line| line[2..].split(' ').next())
        .filter(|name| !name.is_empty());
    for command in commands.filter(|command| *command != "help") {
        project.ok(&format!("{command} --help")).says(&format!("\n  cube {command}"));
        assert!(completions.contains(command));
    }
    assert!(completions.contains("--full-refresh"));
}

#[test]
fn a_store_of_a_newer_format_is_refused_and_left_alone() {
    let project = Project::small_cube("('2024-01-01', 'A', 1)").started();
    project.ok("run");
    project.sql("update public__cube.format set version = 99");
    let before = project.relations();
    for command in ["run", "status", "pin close", "diff stage2", "query --metrics x --from-cube"] {
        let outcome = project
            .cube(command)
            .says("public__cube is in format 99, and this program reads 1")
            .says("upgrade cube");
        assert_ne!(outcome.code, Some(0));
    }
    assert_eq!(project.relations(), before);
}
