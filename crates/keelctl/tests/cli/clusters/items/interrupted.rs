//! A run that is cut short between two writes, and a later one with the file put back.

use super::*;
use crate::clusters::surroundings::cluster_template;

/// Applies `edit` as far as the first call of `action`, and then puts `base` back.
#[track_caller]
fn cut_and_put_back(cloud: &Cloud, (base, edit): (&str, &str), action: &str) {
    rewrite(cloud, edit);
    cloud.fault(json!({"kind": "call", "action": action, "effect": "cutOff", "times": 1}));
    let run = cloud.start("apply -f it.yaml --yes");
    crate::support::eventually("the cut", || {
        cloud.calls().iter().any(|it| it["isFaulted"] == true).then_some(())
    });
    drop(run);
    cloud.heal();
    // The next run need not wait for the dead one's Lease.
    let lease = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/keelctl";
    cloud.kubernetes("shop").call("DELETE", lease, Value::Null);
    cloud.forget_calls();
    rewrite(cloud, base);
}

const PROXY: &str = "addons: [{name: kube-proxy}]";

#[test]
fn values_that_an_addon_got_just_before_the_cut_go_again() {
    let cloud = live(PROXY);
    let before = addon(&cloud, "kube-proxy")["tags"].take();
    let edit = "addons: [{name: kube-proxy, configurationValues: 'mode: ipvs'}]";
    cut_and_put_back(&cloud, (PROXY, edit), "UpdateAddon");
    crate::support::eventually("the update", || {
        (addon(&cloud, "kube-proxy")["status"] == "ACTIVE").then_some(())
    });
    cloud.converges();
    let after = addon(&cloud, "kube-proxy");
    assert_eq!((&after["configurationValues"], &after["tags"]), (&json!("{}"), &before));
}

#[test]
fn a_mark_with_no_edit_behind_it_goes_and_others_values_stay() {
    let cloud = live(PROXY);
    let before = addon(&cloud, "kube-proxy")["tags"].take();
    let path = ("/addons/kube-proxy/update", "?addonName=kube-proxy");
    cloud.eks_update("shop", path, json!({"configurationValues": "mode: theirs"}));
    let edit = "addons: [{name: kube-proxy, configurationValues: 'mode: ipvs'}]";
    cut_and_put_back(&cloud, (PROXY, edit), "TagResource");
    cloud.converges().says("an edit was cut short");
    let after = addon(&cloud, "kube-proxy");
    assert_eq!((&after["configurationValues"], &after["tags"]), (&json!("mode: theirs"), &before));
}

#[test]
fn a_policy_that_a_capability_got_just_before_the_cut_goes_again() {
    let base = "capabilities: [{name: kro, type: KRO}]";
    let cloud = live(base);
    let policy = "KRO, accessPolicies: [{policyARN: EKS/ViewPolicy, accessScope: {type: cluster}}]";
    cut_and_put_back(&cloud, (base, &base.replace("KRO", policy)), "AssociateAccessPolicy");
    cloud.converges();
    let name = role_named(&cloud, "capability")["RoleName"].take();
    let policies = access_policies(&cloud, &format!("role/{}", name.as_str().unwrap()));
    assert!(!policies.contains(&"ViewPolicy".to_owned()), "{policies:?}");
}

#[test]
fn the_tag_of_a_log_retention_that_was_never_set_goes_again() {
    let base = "cloudWatch: {clusterLogging: {enableTypes: [api]}}";
    let cloud = live(base);
    let before = Cloud::tags(&cloud.the("EKS::Cluster"));
    cut_and_put_back(
        &cloud,
        (base, &base.replace("]", "], logRetentionInDays: 30")),
        "TagResource",
    );
    cloud.converges();
    assert_eq!(Cloud::tags(&cloud.the("EKS::Cluster")), before);
}

#[test]
fn the_fargate_role_is_pruned_with_the_last_profile_or_if_none_was_ever_made() {
    let (base, edit) =
        ("fargateProfiles: []", "fargateProfiles: [{name: jobs, selectors: [{namespace: jobs}]}]");
    let cloud = live(base);
    let before = (cloud.ids("IAM::Role"), cluster_template(&cloud));
    let prune = || {
        apply_with(&cloud, "--prune").ok().says("- fargate-role");
        assert_eq!((cloud.ids("IAM::Role"), cluster_template(&cloud)), before);
    };
    cut_and_put_back(&cloud, (base, edit), "ExecuteChangeSet");
    cloud.until_stack_is("eksctl-shop-cluster", "UPDATE_COMPLETE");
    assert_eq!(cloud.ids("EKS::FargateProfile"), [""; 0]);
    prune();

    rewrite(&cloud, edit);
    cloud.converges();
    rewrite(&cloud, base);
    prune();
}

#[test]
fn the_empty_stack_of_a_role_that_was_never_made_goes_with_the_next_apply_or_destroy() {
    let base = "addons: [{name: eks-pod-identity-agent}]";
    let edit = format!(
        "{base}\niam: {{podIdentityAssociations: [{{namespace: a, serviceAccountName: b, permissionPolicyARNs: [AWS/ReadOnlyAccess]}}]}}"
    );
    let (cloud, shell) = (live(base), "eksctl-shop-podidentityrole-a-b");
    let leave_shell = || {
        cut_and_put_back(&cloud, (base, &edit), "UpdateTerminationProtection");
        assert_eq!(cloud.stack(shell)["StackStatus"], "REVIEW_IN_PROGRESS");
    };
    leave_shell();
    cloud.converges_by(&[&format!("delete cluster/shop/{shell}")]);
    leave_shell();
    is_destroyed(&cloud);
}

#[test]
fn a_grant_for_emr_that_was_half_revoked_is_made_whole() {
    let base = "iamIdentityMappings: [{serviceName: emr-containers, namespace: emr}]";
    let cloud = live(base);
    let path = "/apis/rbac.authorization.k8s.io/v1/namespaces/emr/roles/emr-containers";
    cloud.kubernetes("shop").delete(path);
    cloud.converges_by(&["create cluster/shop/emr-containers/emr"]);
    assert!(cloud.kubernetes("shop").get(path)["rules"].is_array());
}

#[test]
fn the_creators_entry_needs_no_adoption_when_its_cluster_was_left_unfinished() {
    let cloud = cloud_with("");
    let caller = cloud.query("sts", "GetCallerIdentity", &[]);
    let caller = caller.split("<Arn>").nth(1).unwrap().split('<').next().unwrap();
    rewrite(
        &cloud,
        &format!(
            "accessConfig: {{accessEntries: [{{principalARN: '{caller}', kubernetesGroups: [ops]}}]}}"
        ),
    );
    cloud.fault(json!({"kind": "call", "action": "DescribeAccessEntry", "effect": "accessDenied"}));
    cloud.apply().exits(1);
    cloud.heal();
    cloud.converges().says("kubernetesGroups");
}
