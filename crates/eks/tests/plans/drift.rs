//! Plans for a cloud that is not as the last apply left it.

use serde_json::{Value, json};

use crate::clouds::{BOTH_KINDS, FULL, PLAIN, SETTINGS};
use crate::support::{Cloud, Snapshot, alter};

const CLUSTER_STACK: &str = "eksctl-shop-cluster";
const WEB_STACK: &str = "eksctl-shop-nodegroup-web";
const BIGGER_DISKS: &str = "managedNodeGroups[].volumeSize: 100";

/// Each case sets one field of the observed thing that has a name, and then plans an edit.
fn planned_after(cloud: &Cloud, cases: &[(&str, &str, Value, &str)]) -> Snapshot {
    let mut snapshot = Snapshot::against(&cloud.unchanged());
    for (name, field, value, edit) in cases {
        let outcome = cloud.edit_after(edit, |observed| alter(observed, name, field, value));
        snapshot.add(format!("{name} has {field} {value}; {edit}").trim_end(), &outcome);
    }
    snapshot
}

#[test]
fn a_stack_that_is_busy_or_stuck_comes_to_rest_first() {
    let cases = [
        (CLUSTER_STACK, "/status", json!("UPDATE_IN_PROGRESS"), BIGGER_DISKS),
        (WEB_STACK, "/status", json!("UPDATE_IN_PROGRESS"), BIGGER_DISKS),
        (WEB_STACK, "/status", json!("UPDATE_ROLLBACK_FAILED"), ""),
        (WEB_STACK, "/status", json!("DELETE_IN_PROGRESS"), ""),
    ];
    assert_plans!(planned_after(&PLAIN, &cases));
}

#[test]
fn what_eks_is_still_changing_is_waited_for() {
    let cases = [
        ("shop", "/status", json!("UPDATING"), BIGGER_DISKS),
        ("web", "/status", json!("UPDATING"), BIGGER_DISKS),
        ("web", "/status", json!("DEGRADED"), BIGGER_DISKS),
    ];
    assert_plans!(planned_after(&PLAIN, &cases));
}

#[test]
fn a_stack_without_our_tags_is_refused_until_adopted() {
    let cases = ["", "--adopt"].map(|flags| (CLUSTER_STACK, "/tags", json!({}), flags));
    assert_plans!(planned_after(&PLAIN, &cases));
}

#[test]
fn the_autoscalers_size_stays_and_other_drift_of_a_group_is_undone() {
    let desired = "/config/scaling/desired";
    let cases = [
        ("web", desired, json!(4), ""),
        ("web", desired, json!(4), "managedNodeGroups[].labels: {a: b}"),
        ("web", desired, json!(4), "managedNodeGroups[].desiredCapacity: 3"),
        ("web", desired, json!(4), "managedNodeGroups[].instanceType: m6i.large"),
        ("web", "/config/scaling/max", json!(9), ""),
        ("web", "/config/labels", json!({"theirs": "1"}), ""),
    ];
    assert_plans!(planned_after(&PLAIN, &cases));
}

#[test]
fn a_control_plane_that_was_upgraded_by_hand_moves_no_node_unasked() {
    let edits = ["", BIGGER_DISKS, "nodeGroups[].volumeSize: 100", "metadata.version: '1.35'"];
    let cases = edits.map(|edit| ("shop", "/version", json!("1.35"), edit));
    assert_plans!(planned_after(&BOTH_KINDS, &cases));
}

#[test]
fn a_setting_is_put_back_only_if_the_file_sets_it() {
    let cases = [
        ("shop", "/settings/zonal_shift", json!(false), ""),
        ("shop", "/settings/logging", json!([]), ""),
        ("shop", "/settings/logging", json!([]), "cloudWatch: ~"),
        ("shop", "/settings/logging", json!([]), "cloudWatch: ~, vpc.extraCIDRs: []"),
        ("shop", "/tags/team", json!("other"), ""),
    ];
    assert_plans!(planned_after(&SETTINGS, &cases));
}

#[test]
fn an_addon_that_failed_or_is_busy() {
    let statuses = ["CREATE_FAILED", "UPDATE_FAILED", "UPDATING", "DELETING", "DEGRADED"];
    let cases = statuses.map(|status| ("aws-efs-csi-driver", "/status", json!(status), ""));
    assert_plans!(planned_after(&FULL, &cases));
}

#[test]
fn a_role_that_was_edited_by_hand_is_put_back() {
    let cases = [
        ("app", "/live/Ok/attached", json!([]), ""),
        ("app", "/live/Ok/boundary", json!("arn:aws:iam::aws:policy/PowerUserAccess"), ""),
        ("app", "/live/Ok", json!(null), ""),
    ];
    assert_plans!(planned_after(&FULL, &cases));
}
