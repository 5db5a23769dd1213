//! Instances that others rely on go only as far as the plan showed.

use serde_json::json;

use super::Account;

const TERMINATING: &str = "autoscaling:EC2_INSTANCE_TERMINATING";

#[test]
fn a_saved_plan_takes_no_more_instances_than_it_showed() {
    let account = Account::live(json!({"maxSize": 6}));
    account.set(json!({"maxSize": 3}));
    account.run("plan -f it.yaml --out plan.json").ok();
    account.change_by_hand("SetDesiredCapacity", &[("DesiredCapacity", "6")]);
    account.without_writes(|| account.run("apply --plan plan.json --yes").exits(3));

    let plan = account.run("plan -f it.yaml --out plan.json -o json").ok().json();
    assert!(plan.to_string().contains(r#""capacityLost":3"#), "{plan}");
    account.change_by_hand("SetDesiredCapacity", &[("DesiredCapacity", "5")]);
    account.run("apply --plan plan.json --yes").ok();
    assert_eq!(account.web()["DesiredCapacity"], 3);
}

#[test]
fn the_nodes_of_a_cluster_go_undrained_only_when_named() {
    let tags = json!({"kubernetes.io/cluster/shop": "owned"});
    let account = Account::live(json!({"tags": tags, "instanceRefresh": {}}));
    account.new_version(json!({"InstanceType": "m6i.large"}));
    let ran = account.without_writes(|| account.apply().exits(3));
    ran.says("Kubernetes cluster shop, with no drain").says("--allow-destroy asg/web/instances");

    let hooks = json!([{"name": "drain", "transition": "Terminating", "heartbeatTimeout": 30}]);
    account.set(json!({"tags": tags, "lifecycleHooks": hooks}));
    account.converges();
    account.set(json!({"tags": tags, "lifecycleHooks": hooks, "minSize": 1, "maxSize": 1}));
    account.converges();
    account.run("destroy -f it.yaml --yes").ok();
}

#[test]
fn destroy_names_what_others_attached_and_skips_their_hook_only_when_asked() {
    let account = Account::live(json!({}));
    account.change_by_hand("AttachLoadBalancers", &[("LoadBalancerNames.member.1", "lb5")]);
    let hook = [("LifecycleHookName", "backup"), ("LifecycleTransition", TERMINATING)];
    account.change_by_hand("PutLifecycleHook", &hook);
    let ran = account.without_writes(|| account.run("destroy -f it.yaml --yes").exits(3));
    ran.says("no drain by lifecycle hook backup").says("others have it serve lb5");
    account.run("destroy -f it.yaml --yes --allow-destroy asg/web").ok();
}
