//! The pages of the manual that are generated from the binary's help and schema.

use std::fs;

use crate::schema::fields;
use crate::support::{Home, repository};

const COMMANDS: &str = "\
# Every command and flag

<!-- Generated from `--help` by `INSTA_UPDATE=always scripts/test installed::generated`. -->

This page has the `--help` of each command. [Commands](commands.md) describes what they have in common.
";

const KINDS: &str = "\
# Fields of the other kinds

<!-- Generated from `keelctl schema` by `INSTA_UPDATE=always scripts/test installed::generated`. -->

This page has every field of each kind but `ClusterConfig`, which has [a page of its own](fields.md).
";

/// Each kind, and the page that explains it.
const EXPLAINED: [(&str, &str); 6] = [
    ("CloudFormationStack", "stacks.md"),
    ("AutoScalingGroup", "auto-scaling.md"),
    ("Cluster", "other-clouds.md"),
    ("HelmRelease", "workloads.md"),
    ("KubernetesObjects", "workloads.md"),
    ("Project", "environments.md"),
];

#[track_caller]
pub fn check_generated(path: &str, page: &str) {
    let path = repository().join(path);
    if std::env::var("INSTA_UPDATE").is_ok_and(|it| it == "always") {
        fs::write(&path, page).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == page, "generate it again, as its head says");
}

/// The parts of a command's help, each a paragraph or a list under a title.
fn help(home: &Home, command: &str) -> Vec<String> {
    let mut program = home.command(env!("CARGO_BIN_EXE_keelctl"));
    let output = program.args(command.split(' ').skip(1)).arg("-h").env("COLUMNS", "110").output();
    let text = String::from_utf8(output.unwrap().stdout).unwrap();
    let text = Vec::from_iter(text.lines().map(str::trim_end)).join("\n");
    text.split("\n\n").map(str::to_owned).collect()
}

fn describe(home: &Home, command: &str, page: &mut String) {
    let parts = help(home, command);
    let listed = parts.iter().filter_map(|it| it.strip_prefix("Commands:\n")).flat_map(str::lines);
    let names = listed.filter_map(|it| it.strip_prefix("  ")?.split(' ').next());
    let names: Vec<_> = names.filter(|it| !["", "help"].contains(it)).collect();
    if command.contains(' ') {
        let own = parts[1..].iter().filter(|it| !it.starts_with("Global options:"));
        let (about, own) = (parts[0].replace('\n', " "), Vec::from_iter(own.cloned()).join("\n\n"));
        *page += &format!("\n## {command}\n\n{about}.\n\n```text\n{own}\n```\n");
    }
    names.iter().for_each(|name| describe(home, &format!("{command} {name}"), page));
}

#[test]
fn the_page_of_commands_is_up_to_date() {
    let (home, mut page) = (Home::offline(), COMMANDS.to_owned());
    let parts = help(&home, "keelctl");
    let global = parts.iter().find_map(|it| it.strip_prefix("Global options:\n")).unwrap();
    page += &format!("\n## Global flags\n\nEvery command takes these.\n\n```text\n{global}\n```\n");
    describe(&home, "keelctl", &mut page);
    check_generated("docs/cli.md", &page);
}

#[test]
fn the_page_of_kinds_is_up_to_date() {
    let (schema, mut page) = (Home::offline().run("schema").ok().json(), KINDS.to_owned());
    let kinds = schema["properties"]["kind"]["enum"].as_array().unwrap();
    assert_eq!(kinds.len(), EXPLAINED.len() + 1, "a kind has no page");
    for (kind, explained) in EXPLAINED {
        let definition = &schema["definitions"][kind];
        let version = definition["properties"]["apiVersion"]["const"].as_str().unwrap();
        page += &format!("\n## {kind}\n\nIts `apiVersion` is `{version}`. ");
        page += &format!("[Its page]({explained}) has an example.\n\n");
        for field in fields(&schema, definition) {
            let steps: Vec<_> = field.path.split('.').collect();
            let (indent, name) = ("  ".repeat(steps.len() - 1), steps[steps.len() - 1]);
            let meaning = field.description.replace('\n', " ");
            let colon = if meaning.is_empty() { "" } else { ": " };
            page += &format!("{indent}- `{name}`{colon}{meaning}\n");
        }
    }
    check_generated("docs/kinds.md", &page);
}
