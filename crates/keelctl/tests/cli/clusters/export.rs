//! `export`.

use serde_json::{Value, json};

use super::surroundings::Theirs;
use super::{HEAD, KEY, WEB, change_web, live};
use crate::support::{Cloud, Ran};

/// Exports to `exported.yaml` with no write, and checks that nothing is left to do or to prune.
#[track_caller]
pub fn exports_an_empty_plan(cloud: &Cloud, arguments: &str) -> Ran {
    cloud.without_writes(|| {
        let exported = cloud.run(&format!("export {arguments}")).ok();
        cloud.write("exported.yaml", &exported.stdout);
        cloud.run("plan -f exported.yaml --prune --read-only --detailed-exitcode").ok();
        exported
    })
}

/// Lists whose order is the exporter's own are sorted.
fn meaning(value: &Value) -> Value {
    match value {
        Value::Object(map) => map.iter().map(|(key, inner)| (key, meaning(inner))).collect(),
        Value::Array(items) => {
            let mut items: Vec<Value> = items.iter().map(meaning).collect();
            items.iter_mut().for_each(Value::sort_all_objects);
            items.sort_by_key(Value::to_string);
            items.into()
        }
        other => other.clone(),
    }
}

/// Applies a file that is written as `export` writes them, and checks that it comes back whole.
#[track_caller]
fn comes_back(body: &str) {
    let theirs = Theirs::new();
    theirs.declare(&body.replace("((Ssh))", KEY));
    theirs.apply().ok();
    let yaml = exports_an_empty_plan(&theirs, "shop").never_says("left out").stdout;
    let [file, exported] =
        [&theirs.read("it.yaml"), &yaml].map(|text| serde_saphyr::from_str::<Value>(text).unwrap());
    let sections = file.as_object().unwrap().keys().chain(exported.as_object().unwrap().keys());
    for section in sections {
        assert_eq!(meaning(&exported[section]), meaning(&file[section]), "{section} of\n{yaml}");
    }
    assert_eq!(theirs.run("export shop -o json").ok().json(), exported);
}

#[test]
fn a_plain_cluster_is_a_short_file() {
    insta::assert_snapshot!(exports_an_empty_plan(&live(WEB), "shop").stdout);
}

#[test]
fn the_control_plane_and_all_that_hangs_on_it_come_back_as_they_were_written() {
    comes_back(include_str!("exported/attached.yaml"));
}

#[test]
fn groups_of_both_kinds_come_back_as_they_were_written() {
    comes_back(include_str!("exported/groups.yaml"));
}

#[test]
fn a_private_cluster_in_a_vpc_of_the_users_comes_back_as_it_was_written() {
    comes_back(include_str!("exported/their-vpc.yaml"));
}

#[test]
fn what_moved_outside_the_stacks_is_exported_as_it_is_now() {
    let cloud = live(&format!("  version: '1.34'\n{WEB}    labels: {{a: b}}\n"));
    change_web(&cloud, json!({"scalingConfig": {"minSize": 1, "desiredSize": 5, "maxSize": 9}}));
    change_web(&cloud, json!({"labels": {"addOrUpdateLabels": {"c": "d"}, "removeLabels": ["a"]}}));
    cloud.eks_update("shop", ("/updates", ""), json!({"version": "1.35"}));
    let exported =
        exports_an_empty_plan(&cloud, "shop -o json").says("metadata.version is left out").json();
    assert_eq!(exported["metadata"], json!({"name": "shop", "region": "us-west-2"}));
    assert_eq!(
        exported["managedNodeGroups"],
        json!([{"name": "web", "instanceType": "m5.large", "minSize": 1, "maxSize": 9, "labels": {"c": "d"}}])
    );
}

#[test]
fn what_holds_a_secret_is_named_and_left_out_whole() {
    let cloud = live(
        r#"
addons: [{name: coredns, configurationValues: '{"podAnnotations": {"apiKey": "hunter2"}}'}]
managedNodeGroups:
  - {name: login, preBootstrapCommands: ['docker login --password hunter2']}
  - {name: rocket, amiFamily: Bottlerocket, bottlerocket: {settings: {network: {https-proxy: 'jo:hunter2@proxy:3128'}}}}
  - {name: plain, preBootstrapCommands: ['echo hello']}
"#,
    );
    for format in ["text", "json"] {
        let exported = cloud
            .run(&format!("export shop -o {format}"))
            .ok()
            .never_says("hunter2")
            .says("echo hello");
        let exported = ["addon/coredns", "nodegroup/login", "nodegroup/rocket"]
            .iter()
            .fold(exported, |ran, what| ran.says(&format!("{what} is left out")));
        cloud.write("it.yaml", exported.stdout);
        cloud.without_writes(|| cloud.apply().ok().says("No changes."));
    }
}

#[test]
fn a_cluster_that_no_file_describes_is_printed_and_the_exit_code_says_so() {
    let cloud = live("  tags: {team: data}\n");
    let arn = cloud.the("EKS::Cluster")["Arn"].as_str().unwrap().replace('/', "%2F");
    cloud.eks("POST", &format!("/tags/{arn}"), json!({"tags": {"team": "other"}}));
    let exported = cloud.run("export shop").exits(1).says("not empty: cluster/shop: tags.team");
    assert!(exported.stdout.contains("team: data"), "{exported}");
}

#[test]
fn a_cluster_with_no_stack_of_either_tool_is_neither_changed_nor_destroyed_unasked() {
    let theirs = Theirs::new();
    theirs.write("it.yaml", HEAD);
    theirs.run("export shop").exits(1).says("has no EKS cluster named shop");
    let template = json!({"Resources": {"Theirs": {"Type": "AWS::EKS::Cluster", "Properties": {
        "Name": "shop", "RoleArn": "((Role))", "ResourcesVpcConfig": {"SubnetIds": ["((PrivateA))", "((PrivateB))"]},
    }}}});
    super::surroundings::create_stack(
        &theirs,
        "another-tools",
        &theirs.fill(&template.to_string()),
        &[],
    );
    for command in ["apply -f it.yaml --yes", "destroy -f it.yaml --yes --allow-destroy *"] {
        theirs
            .without_writes(|| theirs.run(command).exits(3).says("no stack of eksctl or keelctl"));
    }
}
