//! Changing `metadata.version`, and what `status` says of versions.

use serde_json::{Value, json};

use super::surroundings::{control_plane, each};
use super::{HEAD, WEB, group, live};
use crate::support::Cloud;

const SELF_MANAGED: &str = "nodeGroups: [{name: own, desiredCapacity: 1}]\n";

fn on(version: &str, body: &str) -> Cloud {
    live(&format!("  version: '{version}'\n{body}"))
}

fn updates(cloud: &Cloud) -> Vec<String> {
    let writes =
        cloud.writes().into_iter().filter_map(|it| it.strip_suffix(" shop").map(str::to_owned));
    let mut kinds: Vec<String> = writes.filter(|it| it.starts_with("Update")).collect();
    kinds.dedup();
    kinds
}

fn versions(cloud: &Cloud) -> Value {
    let status = cloud.run("status -f it.yaml -o json").json()["clusters"][0].take();
    let groups = status["nodeGroups"].as_array().unwrap().iter();
    std::iter::once(&status).chain(groups).map(|it| it["version"].clone()).collect()
}

#[test]
fn the_first_plan_shows_the_whole_journey_and_one_apply_makes_it() {
    let cloud = on("1.33", &format!("{WEB}{SELF_MANAGED}"));
    cloud.edit("it.yaml", "1.33", "1.36");
    cloud.append("it.yaml", "upgradePolicy: {supportType: STANDARD}\n");
    insta::assert_snapshot!(
        cloud.without_writes(|| cloud.run("plan -f it.yaml --read-only").ok().stdout)
    );

    cloud.forget_calls();
    cloud.converges();
    let (cluster, addon, nodes) = ("UpdateClusterVersion", "UpdateAddon", "UpdateNodegroupVersion");
    assert_eq!(updates(&cloud), [cluster, nodes, cluster, addon, nodes, cluster, addon, nodes]);
    let rolls = cloud.writes().iter().filter(|it| it.starts_with("TerminateInstance")).count();
    assert_eq!(rolls, 1, "a self-managed node within the skew is replaced only at the end");
    assert_eq!(versions(&cloud), json!(["1.36", "1.36", "1.36"]));
    assert_eq!(control_plane(&cloud)["upgradePolicy"]["supportType"], "STANDARD");
}

#[test]
fn a_journey_cut_off_at_any_kind_of_step_is_finished_by_the_same_command() {
    let cloud = on("1.34", WEB);
    cloud.edit("it.yaml", "1.34", "1.36");
    for (action, reached) in [
        ("UpdateNodegroupVersion", ["1.35", "1.34"]),
        ("UpdateClusterVersion", ["1.35", "1.35"]),
        ("UpdateAddon", ["1.36", "1.35"]),
    ] {
        cloud.fault(json!({"kind": "call", "action": action, "effect": "accessDenied"}));
        cloud.apply().exits(1).says(action);
        cloud.heal();
        assert_eq!(versions(&cloud), json!(reached), "{action}");
    }
    cloud.converges();
    assert_eq!(versions(&cloud), json!(["1.36", "1.36"]));
    assert!(each(&cloud, "EKS::Addon", "AddonVersion").iter().any(|it| it.starts_with("v1.36")));
}

#[test]
fn a_failing_insight_anywhere_on_the_way_stops_it_before_it_starts_unless_it_is_forced() {
    let cloud = on("1.34", "");
    cloud.fault(json!({"kind": "insight", "version": "1.36", "status": "ERROR", "name": "Deprecated APIs", "reason": "In use."}));
    cloud.fault(json!({"kind": "insight", "version": "1.35", "status": "WARNING", "name": "kube-proxy skew"}));
    cloud.edit("it.yaml", "1.34", "1.35");
    cloud
        .run("plan -f it.yaml")
        .ok()
        .says("warns for 1.35: kube-proxy skew")
        .never_says("Deprecated");
    cloud.edit("it.yaml", "1.35", "1.36");
    cloud
        .without_writes(|| cloud.apply().exits(3).says("fails for 1.36: Deprecated APIs: In use."));

    cloud
        .append("it.yaml", "  forceUpdateVersion: true\n  rollbackConfig: {timeoutMinutes: 120}\n");
    cloud.converges().says("forceUpdateVersion overrides");
    assert_eq!(control_plane(&cloud)["version"], "1.36");
}

#[test]
fn what_could_not_follow_is_named_before_the_first_step() {
    let cloud = on("1.32", &format!("{WEB}{SELF_MANAGED}"));
    for (version, body, code, reason) in [
        (
            "1.34",
            SELF_MANAGED.to_owned(),
            3,
            "EKS needs it on 1.33 before the control plane goes further, but it is not in these files",
        ),
        ("1.36", WEB.to_owned(), 3, "would be more than three versions behind 1.36"),
        (
            "1.35",
            format!("{WEB}addons: [{{name: kube-proxy, version: v1.32.6-eksbuild.12}}]\n"),
            1,
            "for Kubernetes 1.35",
        ),
        (
            "1.34",
            format!("{WEB}  - {{name: old, amiFamily: AmazonLinux2}}\n"),
            1,
            "has no image for Kubernetes 1.33",
        ),
        ("1.40", WEB.to_owned(), 1, "EKS does not offer Kubernetes 1.40"),
    ] {
        cloud.write("it.yaml", format!("{HEAD}  version: '{version}'\n{body}"));
        cloud.without_writes(|| cloud.apply().exits(code).says(reason));
    }
    cloud.write("it.yaml", format!("{HEAD}  version: '1.33'\n"));
    cloud.converges().says("stays on 1.32");
    assert_eq!(group(&cloud, "web")["Version"], "1.32");
}

#[test]
fn self_managed_nodes_move_on_the_way_only_when_the_skew_demands_it() {
    let cloud = on("1.32", SELF_MANAGED);
    cloud.edit("it.yaml", "1.32", "1.36");
    let planned = cloud.planned();
    let moves: Vec<_> =
        planned.iter().filter_map(|it| it.split_once("nodegroup/own ")).map(|it| it.1).collect();
    assert_eq!(moves, ["1.32 -> 1.35", "1.35 -> 1.36"]);
    cloud.forget_calls();
    cloud.converges();
    assert_eq!(cloud.writes().iter().filter(|it| it.starts_with("TerminateInstance")).count(), 2);
}

#[test]
fn status_shows_the_end_of_support_and_newer_images() {
    let cloud = Cloud::with(&format!("{HEAD}  version: '1.35'\n{WEB}{SELF_MANAGED}"));
    cloud.fault(json!({"kind": "olderImages"}));
    cloud.apply().ok();
    cloud.run("status -f it.yaml").ok().says("1.35 has standard support until 2027-03-27, and extended until 2028-03-27. The newest is 1.36.").never_says("newer AMI");
    cloud.heal();
    let groups =
        cloud.run("status -f it.yaml -o json").ok().json()["clusters"][0]["nodeGroups"].take();
    for group in groups.as_array().unwrap() {
        assert!(
            group["newerRelease"].is_string() && group["newerRelease"] != group["release"],
            "{group:#}"
        );
    }
    cloud.run("status -f it.yaml").ok().says("`apply --update-ami` moves nodes");

    cloud.without_writes(|| cloud.apply().ok().says("No changes."));
    cloud.run("apply -f it.yaml --yes --update-ami").ok();
    // AWS can withdraw its recommendation of a release.
    cloud.fault(json!({"kind": "olderImages"}));
    cloud.run("status -f it.yaml").ok().never_says("newer AMI").never_says("20261112");
}

#[test]
fn an_image_of_a_later_step_waits_for_that_step_and_one_beyond_the_last_is_a_fault() {
    let cloud = Cloud::new();
    let declare = |version: &str, of_image: &str| {
        let name = format!(
            "/aws/service/eks/optimized-ami/{of_image}/amazon-linux-2023/x86_64/standard/recommended/image_id"
        );
        let image = cloud.ssm("GetParameter", json!({"Name": name}))["Parameter"]["Value"].take();
        let group = format!(
            "nodeGroups: [{{name: own, desiredCapacity: 1, amiFamily: AmazonLinux2023, ami: {image}}}]"
        );
        cloud.write("it.yaml", format!("{HEAD}  version: '{version}'\n{group}\n"));
    };
    declare("1.33", "1.33");
    cloud.apply().ok();
    declare("1.34", "1.35");
    cloud.without_writes(|| cloud.apply().exits(1).says("is for a newer Kubernetes"));
    declare("1.35", "1.35");
    cloud.forget_calls();
    cloud.converges();
    let last = |start| cloud.writes().iter().rposition(|it| it.starts_with(start)).unwrap();
    assert!(last("UpdateClusterVersion") < last("TerminateInstanceInAutoScalingGroup"));
    assert_eq!(cloud.writes().iter().filter(|it| it.starts_with("TerminateInstanceIn")).count(), 1);
}

#[test]
fn core_software_that_is_no_add_on_is_named() {
    let cloud = on("1.34", "addonsConfig: {disableDefaultAddons: true}\n");
    cloud.edit("it.yaml", "1.34", "1.35");
    cloud.run("plan -f it.yaml").ok().says("addon/kube-proxy is no EKS add-on here");
}
