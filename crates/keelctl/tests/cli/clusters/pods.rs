//! However a node goes, its pods keep a place to run, or their loss is asked for by name.

use serde_json::{Value, json};

use super::rolling::{BIGGER_DISKS, PODS, hold_every_node, is_tidy, lift_the_budget};
use super::self_managed::OWN;
use super::{HEAD, WEB, change_web, instances, live, nodes};
use crate::support::{Cloud, eventually};

/// A running pod on `node`, with `spec`. It belongs to the ReplicaSet `owner`, if there is one.
pub fn run_pod(cloud: &Cloud, (name, owner): (&str, Option<&str>), node: &Value, mut spec: Value) {
    let api = cloud.kubernetes("shop");
    let owner = owner.map(|it| json!([{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": it, "uid": it, "controller": true}]));
    spec["nodeName"] = node["metadata"]["name"].clone();
    spec["containers"] = json!([{"name": "a", "image": "a"}]);
    let metadata = json!({"name": name, "ownerReferences": owner.unwrap_or(json!([]))});
    api.create(PODS, json!({"metadata": metadata, "spec": spec}));
    eventually("a running pod", || {
        (api.get(&format!("{PODS}/{name}"))["status"]["phase"] == "Running").then_some(())
    });
}

fn pod_names(cloud: &Cloud) -> Vec<Value> {
    cloud.kubernetes("shop").list(PODS).iter().map(|it| it["metadata"]["name"].clone()).collect()
}

/// Files that take every node of `group` away: by a roll, a successor, a prune and a shrink.
fn ways_to_go(group: &str) -> [String; 4] {
    let list = group.lines().next().unwrap();
    [
        format!("{group}{BIGGER_DISKS}"),
        format!("{group}    privateNetworking: true\n"),
        format!("{list} [{{name: other}}]\n"),
        group.replace(": 2", ": 0") + "  - name: other\n",
    ]
}

#[test]
fn an_edit_that_leaves_a_workload_no_place_is_refused_before_any_write() {
    for group in [OWN, WEB] {
        let cloud = live(&format!("{group}    labels: {{role: web}}\n"));
        let selects = json!({"nodeSelector": {"role": "web"}});
        run_pod(&cloud, ("site-1", Some("site")), &nodes(&cloud)[0], selects);
        let old = instances(&cloud);
        run_pod(&cloud, ("free-1", Some("free")), &nodes(&cloud)[0], json!({}));
        for file in ways_to_go(group) {
            cloud.write("it.yaml", format!("{HEAD}{file}"));
            cloud
                .run("apply -f it.yaml --yes --prune")
                .exits(3)
                .says("--allow-destroy cluster/shop/workload/default/site")
                .never_says("default/free");
        }
        assert_eq!((instances(&cloud), pod_names(&cloud).len()), (old, 2));
        cloud.write("it.yaml", format!("{HEAD}{group}{BIGGER_DISKS}"));
        cloud.run("apply -f it.yaml --yes --allow-destroy cluster/shop/workload/default/site").ok();
    }
}

#[test]
fn a_place_in_a_new_group_is_ready_before_the_old_one_is_drained() {
    let cloud = live(&format!("{OWN}    labels: {{role: web}}\n"));
    let selects = json!({"nodeSelector": {"role": "web"}});
    run_pod(&cloud, ("site-1", Some("site")), &nodes(&cloud)[0], selects);
    cloud.write("it.yaml", format!("{HEAD}{OWN}  - {{name: other, labels: {{role: web}}}}\n"));
    let said = cloud.converges().stderr;
    let at = |text| said.find(text).unwrap_or_else(|| panic!("{text}\n{said}"));
    assert!(at("check nodes of other: done") < at("roll nodes of own: started"));
}

#[test]
fn a_cluster_rolls_one_group_at_a_time() {
    let cloud = live(&format!("{WEB}{OWN}"));
    cloud.write("it.yaml", format!("{HEAD}{WEB}{BIGGER_DISKS}{OWN}{BIGGER_DISKS}"));
    let said = cloud.converges().stderr;
    let turns = said.lines().filter(|line| line.contains("roll nodes of"));
    let turns =
        turns.filter_map(|it| [": started", ": done"].into_iter().find(|word| it.contains(word)));
    assert_eq!(turns.collect::<String>(), ": started: done: started: done", "{said}");
}

#[test]
fn no_group_is_rolled_while_a_killed_runs_work_on_another_goes_on() {
    const STACK: &str = "eksctl-shop-nodegroup-other";
    let cloud = live(OWN);
    cloud.append("it.yaml", &format!("{BIGGER_DISKS}  - name: other\n"));
    cloud.fault(json!({"kind": "hold", "stack": STACK, "logicalId": "NodeGroup"}));
    let killed = cloud.start("apply -f it.yaml --yes");
    cloud.until_stack_is(STACK, "CREATE_IN_PROGRESS");
    killed.interrupt();
    assert!(cloud.planned().iter().all(|change| change.starts_with("wait ")));
    cloud.heal();
    cloud.converges().says("2 nodes drained and replaced");
}

#[test]
fn eks_is_not_left_to_roll_nodes_whose_hand_made_label_a_workload_needs() {
    let cloud = live(WEB);
    label_by_hand(&cloud);
    run_pod(
        &cloud,
        ("site-1", Some("site")),
        &nodes(&cloud)[0],
        json!({"nodeSelector": {"disk": "ssd"}}),
    );
    cloud.append("it.yaml", BIGGER_DISKS);
    cloud.apply().exits(3).says("cluster/shop/workload/default/site");
}

#[test]
fn a_successor_lacks_the_label_with_its_predecessors_name() {
    let cloud = live(WEB);
    let selects = json!({"nodeSelector": {"eks.amazonaws.com/nodegroup": "web"}});
    run_pod(&cloud, ("site-1", Some("site")), &nodes(&cloud)[0], selects);
    cloud.edit("it.yaml", "m5.large", "m6i.large");
    cloud.apply().exits(3).says("cluster/shop/workload/default/site");
}

#[test]
fn a_pod_with_no_controller_is_a_named_loss_and_an_empty_dir_is_listed() {
    for group in [OWN, WEB] {
        let cloud = live(group);
        let scratch = json!({"volumes": [{"name": "tmp", "emptyDir": {}}]});
        run_pod(&cloud, ("debug", None), &nodes(&cloud)[0], json!({}));
        run_pod(&cloud, ("cache-1", Some("cache")), &nodes(&cloud)[1], scratch);
        for file in ways_to_go(group) {
            cloud.write("it.yaml", format!("{HEAD}{file}"));
            cloud
                .run("apply -f it.yaml --yes --prune")
                .exits(3)
                .says("--allow-destroy cluster/shop/pod/default/debug")
                .says("the emptyDir volumes of default/cache-1 are lost");
        }
        assert_eq!(pod_names(&cloud).len(), 2);
        cloud.run("apply -f it.yaml --yes --allow-destroy cluster/shop/pod/default/debug").ok();
        assert_eq!(pod_names(&cloud).len(), 0);
    }
}

#[test]
fn an_upgrade_names_the_pod_that_its_last_step_would_lose() {
    let cloud = live(OWN);
    run_pod(&cloud, ("debug", None), &nodes(&cloud)[0], json!({}));
    cloud.edit("it.yaml", "  name: shop\n", "  name: shop\n  version: '1.36'\n");
    cloud.without_writes(|| cloud.apply().exits(3).says("cluster/shop/pod/default/debug"));
}

#[test]
fn a_pod_with_no_controller_that_comes_after_the_plan_stops_the_drain() {
    let cloud = live(OWN);
    let old = nodes(&cloud);
    cloud.append("it.yaml", BIGGER_DISKS);
    cloud.fault(json!({"kind": "join"}));
    let mut apply = cloud.start("apply -f it.yaml --yes");
    apply.until_it_says("roll nodes of own: started");
    run_pod(&cloud, ("debug-0", None), &old[0], json!({}));
    run_pod(&cloud, ("debug-1", None), &old[1], json!({}));
    cloud.heal();
    apply.finish().exits(3).says("cluster/shop/pod/default/debug-0");
    assert_eq!(pod_names(&cloud).len(), 2);
}

#[test]
fn a_taint_evicts_within_budgets_and_spares_the_pods_that_tolerate_it() {
    let cloud = live(&format!("{OWN}{WEB}"));
    let is_webs =
        |node: &&Value| node["metadata"]["labels"]["eks.amazonaws.com/nodegroup"] == "web";
    let node = nodes(&cloud).iter().find(is_webs).unwrap().clone();
    hold_every_node(&cloud);
    run_pod(
        &cloud,
        ("tough", None),
        &node,
        json!({"tolerations": [{"key": "gpu", "operator": "Exists"}]}),
    );
    cloud.append("it.yaml", "    taints: {gpu: NoExecute}\n");
    cloud.run("apply -f it.yaml --yes --drain-timeout 1s").exits(1).says("budget quorum");
    assert!(!json!(nodes(&cloud)).to_string().contains("NoExecute"));

    lift_the_budget(&cloud);
    cloud.converges();
    let left = pod_names(&cloud);
    assert!(left.len() == 3 && left.contains(&json!("tough")), "{left:?}");
    is_tidy(&cloud);
}

#[test]
fn a_rename_says_that_capacity_falls() {
    let cloud = live(WEB);
    change_web(&cloud, json!({"scalingConfig": {"desiredSize": 4}}));
    cloud.edit("it.yaml", "name: web", "name: site");
    cloud.run("plan -f it.yaml --prune").ok().says("capacity falls from 4 nodes to 2");
}

/// A cluster with a real control plane, and on it the Deployment `site` with two pods of `spec`.
fn site_on_kubernetes(prepare: fn(&Cloud), mut spec: Value) -> Cloud {
    let cloud = Cloud::with_kubernetes();
    cloud.write("it.yaml", format!("{HEAD}nodeGroups:\n  - name: own\n    desiredCapacity: 1\n"));
    cloud.apply().ok();
    prepare(&cloud);
    spec["containers"] = json!([{"name": "a", "image": "a"}]);
    deploy(&cloud, "site", spec);
    eventually("running pods", || (running(&cloud) == 2).then_some(()));
    cloud.append("it.yaml", BIGGER_DISKS);
    cloud
}

fn deploy(cloud: &Cloud, name: &str, spec: Value) {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": spec});
    let spec = json!({"replicas": 2, "selector": {"matchLabels": labels}, "template": template});
    let deployment = json!({"metadata": {"name": name}, "spec": spec});
    cloud.kubernetes("shop").create("/apis/apps/v1/namespaces/default/deployments", deployment);
}

fn running(cloud: &Cloud) -> usize {
    cloud
        .kubernetes("shop")
        .list(PODS)
        .iter()
        .filter(|it| it["status"]["phase"] == "Running")
        .count()
}

fn label_by_hand(cloud: &Cloud) {
    for node in nodes(cloud) {
        let path = format!("/api/v1/nodes/{}", node["metadata"]["name"].as_str().unwrap());
        cloud.kubernetes("shop").patch(&path, json!({"metadata": {"labels": {"disk": "ssd"}}}));
    }
}

#[test]
#[ignore = "needs apiserver"]
fn a_roll_stops_at_the_first_node_whose_pods_find_no_place_even_after_a_kill() {
    let selects = json!({"nodeSelector": {"disk": "ssd"}});
    let cloud = site_on_kubernetes(label_by_hand, selects);
    let old = instances(&cloud).remove(0);
    let broken =
        json!({"nodeSelector": {"no": "where"}, "containers": [{"name": "a", "image": "a"}]});
    deploy(&cloud, "broken", broken);
    let killed = cloud.start("apply -f it.yaml --yes");
    eventually("the evictions", || (running(&cloud) == 0).then_some(()));
    drop(killed);

    let stopped = cloud.run("apply -f it.yaml --yes --drain-timeout 3s").exits(1);
    stopped.says("pod default/site-").says("has no place to run").never_says("default/broken");
    assert!(instances(&cloud).contains(&old));
    eventually("the pods' return", || (running(&cloud) == 2).then_some(()));

    label_by_hand(&cloud);
    cloud.converges();
    assert!(!instances(&cloud).contains(&old) && running(&cloud) == 2);
    is_tidy(&cloud);
}

#[test]
#[ignore = "needs apiserver"]
fn a_pod_that_tolerates_the_cordon_is_evicted_once() {
    let spec = json!({"nodeSelector": {"disk": "ssd"}, "tolerations": [{"operator": "Exists"}]});
    let cloud = site_on_kubernetes(label_by_hand, spec);
    cloud.forget_calls();
    cloud.apply().exits(1).says("despite its cordon").says("fits no node that stays");
    assert_eq!(cloud.writes().iter().filter(|it| it.contains("/pods/site-")).count(), 2);
    label_by_hand(&cloud);
    cloud.converges();
}

#[test]
#[ignore = "needs apiserver"]
fn with_no_surge_pods_may_wait_for_the_node_that_replaces_theirs() {
    let cloud = site_on_kubernetes(|_| (), json!({}));
    cloud.run("apply -f it.yaml --yes --max-surge 0").ok();
    assert_eq!(running(&cloud), 2);
}

#[test]
fn a_move_to_another_zone_names_the_workload_that_is_held_to_the_old_one() {
    let cloud = live(&format!("{WEB}    availabilityZones: [us-west-2a]\n"));
    let volume = json!({"metadata": {"name": "disk"}, "spec": {
        "claimRef": {"namespace": "default", "name": "data"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [
            {"key": "topology.ebs.csi.aws.com/zone", "operator": "In", "values": ["us-west-2a"]},
        ]}]}},
    }});
    cloud.kubernetes("shop").create("/api/v1/persistentvolumes", volume);
    let claims =
        json!({"volumes": [{"name": "a", "persistentVolumeClaim": {"claimName": "data"}}]});
    run_pod(&cloud, ("db-1", Some("db")), &nodes(&cloud)[0], claims);
    cloud.edit("it.yaml", "[us-west-2a]", "[us-west-2b]");
    cloud.apply().exits(3).says("--allow-destroy cluster/shop/workload/default/db");
}

#[test]
fn neither_a_stranded_karpenter_nor_a_profile_for_other_pods_counts_as_a_place() {
    let cloud = live(&format!("{WEB}    labels: {{role: web}}\n"));
    let selects = json!({"nodeSelector": {"role": "web"}});
    run_pod(&cloud, ("site-1", Some("site")), &nodes(&cloud)[0], selects.clone());
    run_pod(&cloud, ("karpenter-1", Some("karpenter")), &nodes(&cloud)[0], selects);
    let profile = "[{name: jobs, selectors: [{namespace: default, labels: {run: fargate}}]}]";
    cloud.write("it.yaml", format!("{HEAD}{WEB}{BIGGER_DISKS}fargateProfiles: {profile}\n"));
    cloud.apply().exits(3).says("--allow-destroy cluster/shop/workload/default/site");
}

#[test]
fn a_fargate_profile_that_runs_pods_is_pruned_only_by_name() {
    let profiles = "fargateProfiles: [{name: jobs, selectors: [{namespace: default}]}]\n";
    let cloud = live(&format!("{WEB}{profiles}"));
    run_pod(&cloud, ("job-1", Some("job")), &nodes(&cloud)[0], json!({}));
    let labels = json!({"metadata": {"labels": {"eks.amazonaws.com/fargate-profile": "jobs"}}});
    cloud.kubernetes("shop").call("PATCH", &format!("{PODS}/job-1"), labels);
    cloud.write("it.yaml", format!("{HEAD}{WEB}fargateProfiles: []\n"));
    let (prune, loss) = ("apply -f it.yaml --yes --prune", "cluster/shop/fargateprofile/jobs");
    cloud.run(prune).exits(3).says("Fargate stops 1 pod at once").says(loss);
    cloud.run(&format!("{prune} --allow-destroy {loss}")).ok();
}
