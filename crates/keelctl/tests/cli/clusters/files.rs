//! How the program finds ClusterConfig files, and shows what is wrong with them. The checks
//! themselves are tested in `crates/eks/tests/plans`.

use std::fs::File;

use super::{HEAD, WEB};
use crate::support::{Cloud, Home, Server};

#[test]
fn all_faults_are_shown_at_once_with_line_and_suggestion() {
    let home = Home::offline();
    let groups = "managedNodeGroups:\n  - name: web\n    instancetype: m5.large\n    volumeSize: 80GB\n    minSize: 3\n    maxSize: 1\n";
    home.write(
        "it.yaml",
        format!("{HEAD}outpost: {{controlPlaneInstanceType: m5.large}}\n{groups}"),
    );
    insta::assert_snapshot!(home.run("validate -f it.yaml").exits(1).stderr);
}

#[test]
fn an_error_in_a_file_stops_an_apply_before_any_call_and_a_warning_stops_nothing() {
    let cloud =
        Cloud::with(&format!("{HEAD}nodeGroups:\n- name: a\n  instanceName: x-${{NAME}}\n"));
    cloud.apply().exits(1).says("unfilled placeholder `${NAME}`").says("it.yaml:8");
    assert_eq!(cloud.calls().len(), 0);

    cloud.write("it.yaml", format!("{HEAD}  version: 1.30\n"));
    cloud.run("validate -f it.yaml").ok().says("EKS has retired Kubernetes 1.30");
}

#[test]
fn what_the_cloud_lacks_stops_an_apply_before_any_write_with_each_error_and_its_line() {
    let groups = "managedNodeGroups:\n- {name: a, instanceType: m99.large}\n- {name: b, subnets: [subnet-0123]}\n";
    let cloud = Cloud::with(&format!("{HEAD}{groups}"));
    let ran = cloud.without_writes(|| cloud.run("apply -f it.yaml --yes -o json").exits(1));
    let errors = ran.json()["errors"].take();
    let lines: Vec<_> = errors.as_array().unwrap().iter().map(|it| it["line"].clone()).collect();
    assert_eq!(lines, [7, 8]);
    ran.says("EC2 does not offer m99.large in us-west-2");
}

#[test]
fn a_private_key_given_by_mistake_is_not_echoed() {
    let home = Home::offline();
    home.write(
        "it.yaml",
        format!("{HEAD}{WEB}    ssh: {{publicKey: '-----BEGIN PRIVATE KEY----- c2VjcmV0'}}\n"),
    );
    home.run("validate -f it.yaml").exits(1).says("this is a private key").never_says("c2VjcmV0");
}

#[test]
fn one_cluster_split_over_a_folder_stdin_or_windows_files_plans_the_same() {
    let cloud = Cloud::with(&format!("{HEAD}  version: 1.35\n{WEB}  - name: batch\n"));
    let expected = cloud.run("plan -f it.yaml").ok().stdout;

    cloud.write("split/a.yaml", format!("{HEAD}{WEB}"));
    cloud.write(
        "split/b.yml",
        format!("---\n{HEAD}  version: '1.35'\n---\n{HEAD}managedNodeGroups: [{{name: batch}}]\n"),
    );
    cloud.write("split/unrelated.yaml", "apiVersion: v1\nkind: ConfigMap\n");
    assert_eq!(cloud.run("plan -f split").ok().stdout, expected);
    cloud.write("windows.yaml", format!("\u{feff}{}", cloud.read("it.yaml").replace('\n', "\r\n")));
    assert_eq!(cloud.run("plan -f windows.yaml").ok().stdout, expected);
    let piped =
        Server::start(cloud.keelctl("plan -f -").stdin(File::open(cloud.path("it.yaml")).unwrap()))
            .finish();
    assert_eq!(piped.ok().stdout, expected);

    cloud.write("split/c.yaml", format!("{HEAD}  version: '1.36'\n"));
    cloud.run("plan -f split").exits(1).says("b.yml").says("c.yaml");
}

#[test]
fn a_fault_or_a_warning_beside_a_secret_gives_its_place_and_not_the_secret() {
    let stack = "apiVersion: cloudformation.contrib.fluxcd.io/v1alpha1\nkind: CloudFormationStack\nmetadata: {name: a}\nspec:\n  stackParameters:\n";
    let home = Home::offline();
    home.write("template.yaml", "Resources: {A: {Type: AWS::SNS::Topic}}");
    for file in [
        format!("{stack}  - {{key: Password, value: *hunter2}}"),
        format!("{stack}  - key: Password=hunter2"),
        format!("{stack}  - {{Key: Password, Value: hunter2}}"),
        format!("{HEAD}addons: [{{name: a, configurationValues: '{{\"password\": \"hunter2\"'}}]"),
        format!("{HEAD}addons: [{{name: a, configurationValues: 'password: x<hunter2>'}}]"),
        format!("{HEAD}nodeGroups: [{{name: a, volumeSize: 1, preBootstrapCommands: [hunter2]}}]"),
        format!("{HEAD}nodeGroups: [{{name: a, ssh: {{publicKeyPath: 'PRIVATE KEY/hunter2'}}}}]"),
    ] {
        home.write("it.yaml", file);
        home.run("validate -f it.yaml").says("it.yaml:6:").never_says("hunter2");
    }
}
