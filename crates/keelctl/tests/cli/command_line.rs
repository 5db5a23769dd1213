//! What holds for every command.

use serde_json::json;

use crate::support::{Cloud, Home, Server, repository};

fn home_with_example() -> Home {
    let home = Home::offline();
    home.write("it.yaml", std::fs::read(repository().join("examples/cluster.yaml")).unwrap());
    home
}

#[test]
fn the_built_in_sandbox_keeps_its_state_and_uses_nothing_of_the_environment() {
    let home = home_with_example();
    let run = |arguments: &str| {
        let mut command = home.keelctl(&format!("{arguments} --sandbox --time-scale 0.0005"));
        let closed = "http://127.0.0.1:1";
        command.envs([
            ("AWS_PROFILE", "missing"),
            ("AWS_SECRET_ACCESS_KEY", "real"),
            ("AWS_ENDPOINT_URL_EKS", closed),
            ("HTTP_PROXY", closed),
            ("HTTPS_PROXY", closed),
        ]);
        Server::start(&mut command).finish()
    };
    run("apply -f it.yaml --yes").ok().says("2 of 2 Ready").says("Applied and verified");
    run("plan -f it.yaml --detailed-exitcode").ok();
    run("status").ok().says("cluster/shop (us-west-2): healthy");
    run("destroy -f it.yaml --yes").ok();
    run("status").ok().says("There is no EKS cluster in us-west-2.");
    assert!(home.path(".local/state/keelctl/sandbox").is_dir());
}

#[test]
fn a_run_whose_output_nobody_reads_any_more_finishes() {
    let cloud = Cloud::with(&home_with_example().read("it.yaml"));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = cloud.keelctl("apply -f it.yaml --yes -v");
    let status = command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap();
    assert_eq!(status.code(), Some(0));
    assert_eq!(cloud.planned(), [""; 0]);
}

#[test]
fn status_tells_by_its_detailed_exit_code_whether_all_is_healthy() {
    let cloud = Cloud::with(&home_with_example().read("it.yaml"));
    cloud.run("status -f it.yaml").ok();
    cloud.run("status -f it.yaml --detailed-exitcode").exits(2);
    cloud.apply().ok();
    cloud.run("status -f it.yaml --detailed-exitcode").ok();
}

#[test]
fn usage_errors_exit_1_and_help_exits_0() {
    let home = home_with_example();
    for arguments in [
        "",
        "plan",
        "frobnicate",
        "apply -f it.yaml --timeout soon",
        "plan -f it.yaml --time-scale 1",
        "apply -f it.yaml -o markdown",
    ] {
        home.run(arguments).exits(1);
    }
    home.run("destroy -f it.yaml --yes --region eu-west-1")
        .exits(1)
        .says("--region is eu-west-1, but the file says otherwise");
    home.run("validate -f missing.yaml").exits(1).says("cannot read missing.yaml");
    home.run("sandbox serve --listen 0.0.0.0:0").exits(1).says("loopback");
    home.run("--help").ok().says("130 interrupted");
}

#[test]
fn missing_credentials_are_named_and_validate_needs_none() {
    let home = home_with_example();
    let run = |arguments: &str| {
        Server::start(
            home.keelctl(arguments)
                .env_remove("AWS_ACCESS_KEY_ID")
                .env_remove("AWS_SECRET_ACCESS_KEY"),
        )
        .finish()
    };
    run("validate -f it.yaml").ok().says("cluster/shop is valid.");
    run("plan -f it.yaml").exits(1).says("credentials").says("--sandbox");
}

#[test]
fn every_example_is_valid() {
    for entry in std::fs::read_dir(repository().join("examples")).unwrap() {
        let path = entry.unwrap().path();
        let flag = if path.join("keelctl.yaml").exists() { "--project" } else { "-f" };
        Server::start(Home::offline().keelctl("validate").arg(flag).arg(path)).finish().ok();
    }
}

#[test]
fn json_is_one_document_on_stdout_whatever_happens() {
    let cloud = Cloud::with(&home_with_example().read("it.yaml"));
    let plan = cloud.run("plan -f it.yaml -o json").ok().json();
    assert_eq!(plan["formatVersion"], 1);
    let field = json!({"path": "version", "before": null, "after": "1.35"});
    assert_eq!(
        json!([
            plan["changes"][1]["address"],
            plan["changes"][1]["action"],
            plan["changes"][1]["fields"][0]
        ]),
        json!(["cluster/shop", "create", field])
    );

    cloud.fault(
        json!({"kind": "resource", "logicalId": "VPC", "reason": "No \u{9b}2Jroom", "times": 1}),
    );
    let failed = cloud.run("apply -f it.yaml --yes -o json").exits(1);
    assert!(failed.json()["errors"][0]["message"].as_str().unwrap().contains("room"));
    assert!(!failed.stderr.contains('\u{9b}'), "the cloud's text must not steer the terminal");
    assert_eq!(cloud.run("apply -f it.yaml --yes -o json").ok().json()["changed"], true);
}
