//! What ships beside the binary.

mod generated;
mod manual;
mod permissions;

use std::fs::File;
use std::process::Command;

use serde_json::json;

pub use self::generated::check_generated;
use crate::support::{Cloud, Home, Ran, Server, repository, tool};

fn script(home: &Home, name: &str) -> Command {
    let mut command = home.command(repository().join("scripts").join(name));
    command.env("KEELCTL", env!("CARGO_BIN_EXE_keelctl")).env("TMPDIR", home.path(""));
    command
}

#[test]
fn bash_completes_commands_and_flags() {
    let home = Home::offline();
    home.write("keelctl.bash", home.run("completions bash").ok().stdout);
    let complete = |words: &str| {
        let line = format!(
            "source keelctl.bash; COMP_WORDS=(keelctl {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
             _keelctl keelctl \"${{COMP_WORDS[COMP_CWORD]}}\" \"${{COMP_WORDS[COMP_CWORD - 1]}}\"; echo \"${{COMPREPLY[@]}}\""
        );
        Server::start(home.command("bash").args(["-c", &line])).finish().ok().stdout
    };
    assert_eq!([complete("dest"), complete("apply --allow-d")], ["destroy\n", "--allow-destroy\n"]);
    home.run("completions zsh").ok().says("#compdef keelctl");
    home.run("completions csh").exits(1).says("fish");
}

#[test]
fn each_command_has_a_man_page() {
    let home = Home::offline();
    home.run("man --out-dir man/man1").ok();
    assert!(home.read("man/man1/keelctl.1").contains("Exit codes"));
    assert!(home.read("man/man1/keelctl-stack-deploy.1").contains(r"\-\-template\-file"));
    home.run("man --out-dir man/man1/keelctl.1").exits(1).says("cannot write to");
}

#[test]
fn the_installer_takes_only_an_archive_with_the_right_checksum() {
    let home = Home::offline();
    home.write("stage/bin/keelctl", "#!/bin/sh\necho keelctl 1.2.3\n");
    let pack = "chmod +x stage/bin/keelctl && tar -czf it.tar.gz stage && sha256sum it.tar.gz >it.tar.gz.sha256";
    Server::start(home.command("sh").args(["-c", pack])).finish().ok();
    let install = || Server::start(script(&home, "install").arg("it.tar.gz")).finish();
    let checksum = home.read("it.tar.gz.sha256");
    home.write("it.tar.gz.sha256", format!("0{checksum}"));
    install().exits(1).says("does not have its checksum");
    assert!(!home.path(".local").exists());
    home.write("it.tar.gz.sha256", checksum);
    install().ok().says("Installed keelctl 1.2.3").says("to your PATH");
}

fn try_on(cloud: &Cloud, answer: &str, variables: &[(&str, &str)]) -> Ran {
    cloud.write("answer", answer);
    let mut command = script(cloud, "try-on-aws");
    // The charts are on the internet, so a `helm` of this machine's must not be found.
    command.env("KEELCTL_HELM", "no-helm").envs(variables.iter().copied());
    Server::start(
        command.args(["us-west-2", "1.34"]).stdin(File::open(cloud.path("answer")).unwrap()),
    )
    .finish()
}

#[test]
fn the_trial_for_real_accounts_asks_first_and_leaves_nothing() {
    let cloud = Cloud::new();
    for answer in ["", "y\n"] {
        cloud.without_writes(|| try_on(&cloud, answer, &[])).exits(3).says("US$");
    }
    try_on(&cloud, "yes\n", &[]).ok().says("1.34 → 1.35").says("PASSED");
    let files = std::fs::read_dir(cloud.path("")).unwrap().map(|it| it.unwrap().path());
    let reports = files.filter(|it| it.extension().is_some_and(|it| it == "txt"));
    let report: String = reports.map(|it| std::fs::read_to_string(it).unwrap()).collect();
    for text in ["s: a rename", "s: a successor", "not tried: the charts", "Account ACCOUNT"] {
        assert!(report.contains(text), "no `{text}` in {report}");
    }
    assert!(!report.contains("123456789012"), "{report}");
    assert_eq!(json!(cloud.resources()), json!([]));
}

#[test]
#[ignore = "needs peers"]
fn the_trial_goes_on_and_cleans_up_after_a_failure() {
    let cloud = Cloud::new();
    for id in ["Jobs", "ManagedNodeGroup"] {
        cloud.fault(json!({"kind": "resource", "logicalId": id, "operation": "create"}));
    }
    let path = format!("{}:/usr/bin:/bin", tool("peers", "aws").parent().unwrap().display());
    let role = "arn:aws:iam::222222222222:role/OrganizationAccountAccessRole";
    let ran = try_on(&cloud, "yes\n", &[("PATH", &path), ("KEELCTL_TRIAL_ROLE", role)]).exits(1);
    let ran = ran.says("FAILED: a rename").says("FAILED: a create, with").says("not tried: a size");
    assert_eq!(ran.stdout.lines().filter(|it| it.starts_with("passed in")).count(), 13, "{ran}");
    ran.says("Everything is destroyed");
    assert_eq!(json!(cloud.resources()), json!([]));
}
