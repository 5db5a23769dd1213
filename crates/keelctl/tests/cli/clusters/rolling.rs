//! Draining and replacing nodes.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::self_managed::{OWN, scaling_group, sizes};
use super::{HEAD, WEB, instances, live, nodes};
use crate::support::{Cloud, Home, eventually};

pub const PODS: &str = "/api/v1/namespaces/default/pods";
const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";
const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/keelctl";
pub const BIGGER_DISKS: &str = "    volumeSize: 100\n";

/// Puts a pod on each node, under a budget that allows no disruption.
pub fn hold_every_node(cloud: &Cloud) {
    let api = cloud.kubernetes("shop");
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "db", "controller": true});
    for (number, node) in nodes(cloud).iter().enumerate() {
        let spec = json!({"nodeName": node["metadata"]["name"], "containers": [{"name": "a", "image": "a"}]});
        api.create(PODS, json!({"metadata": {"name": format!("db-{number}"), "labels": {"app": "db"}, "ownerReferences": [owner]}, "spec": spec}));
    }
    api.create(BUDGETS, json!({"metadata": {"name": "quorum"}, "spec": {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "db"}}}}));
    eventually("running pods", || {
        api.list(PODS).iter().all(|pod| pod["status"]["phase"] == "Running").then_some(())
    });
}

pub fn lift_the_budget(cloud: &Cloud) {
    cloud.kubernetes("shop").delete(&format!("{BUDGETS}/quorum"));
}

/// No taint, cordon or tag of a roll is left.
#[track_caller]
pub fn is_tidy(cloud: &Cloud) {
    let all = json!([
        nodes(cloud),
        cloud.all("AutoScaling::AutoScalingGroup"),
        cloud.all("EKS::Nodegroup")
    ])
    .to_string();
    let marks = ["leaving", "cordoned", "workloads", "roll", "drain", "resize"];
    for mark in marks.map(|it| format!("keelctl/{it}")).into_iter().chain(["unschedulable".into()])
    {
        assert!(!all.contains(&mark), "{mark}");
    }
}

#[test]
fn a_roll_surges_first_even_at_the_maximum_and_gives_the_surge_back() {
    let cloud = live(&OWN.replace("maxSize: 4", "maxSize: 2"));
    let old = instances(&cloud);
    cloud.append("it.yaml", BIGGER_DISKS);
    cloud.forget_calls();
    cloud.converges().says("2 nodes drained and replaced: up to 1 extra, 0 unavailable");
    let writes = cloud.writes();
    let first = |action: &str| writes.iter().position(|it| it.starts_with(action)).unwrap();
    assert!(first("UpdateAutoScalingGroup") < first("PATCH /api/v1/nodes"));
    assert!(first("PATCH /api/v1/nodes") < first("TerminateInstanceInAutoScalingGroup"));
    assert!(instances(&cloud).iter().all(|id| !old.contains(id)));
    assert_eq!(sizes(&cloud), "2 2 2");
    is_tidy(&cloud);
}

#[test]
fn with_no_surge_the_group_never_grows() {
    let cloud = live(OWN);
    cloud.append("it.yaml", BIGGER_DISKS);
    cloud.forget_calls();
    cloud.run("apply -f it.yaml --yes --max-surge 0").ok().says("up to 0 extra, 1 unavailable");
    assert!(!cloud.writes().iter().any(|it| it.starts_with("UpdateAutoScalingGroup")));
    assert_eq!(cloud.planned(), [""; 0]);
}

#[test]
fn no_old_node_is_touched_if_the_first_new_one_never_comes_up() {
    for (fault, reason) in [
        (json!({"kind": "join"}), "has not joined the cluster"),
        (json!({"kind": "launch", "reason": "There is no capacity"}), "There is no capacity"),
    ] {
        let cloud = live(OWN);
        let old = nodes(&cloud);
        cloud.append("it.yaml", BIGGER_DISKS);
        cloud.fault(fault);
        cloud
            .run("apply -f it.yaml --yes --node-timeout 3s")
            .exits(1)
            .says(reason)
            .says("No node was drained");
        let specs = |nodes: &[Value]| nodes.iter().map(|it| it["spec"].clone()).collect::<Vec<_>>();
        assert_eq!(specs(&nodes(&cloud)), specs(&old));

        cloud.heal();
        cloud.edit("it.yaml", "volumeSize: 100", "volumeSize: 120");
        cloud.converges();
        assert_eq!(sizes(&cloud), "2 2 4");
        is_tidy(&cloud);
    }
}

#[test]
fn a_blocked_drain_names_the_pod_and_the_budget_at_once_and_forces_nothing() {
    let cloud = live(OWN);
    hold_every_node(&cloud);
    let old = instances(&cloud);
    cloud.append("it.yaml", BIGGER_DISKS);
    cloud.run("apply -f it.yaml --yes --drain-timeout 1s").exits(1).says("No pod was forced out");
    assert!(old.iter().all(|id| instances(&cloud).contains(id)));
    assert!(!json!(nodes(&cloud)).to_string().contains("unschedulable"));
    assert!(
        !cloud.writes().iter().any(|it| it.starts_with("DELETE /api/v1/namespaces/default/pods"))
    );
    assert_eq!(cloud.kubernetes("shop").list(PODS).len(), 2);

    let mut apply = cloud.start("apply -f it.yaml --yes");
    apply.until_it_says("budget quorum").says("pod default/db-");
    lift_the_budget(&cloud);
    apply.finish().ok();
    assert_eq!(sizes(&cloud), "2 2 4");
    is_tidy(&cloud);
}

#[test]
fn daemon_set_and_mirror_pods_are_passed_over() {
    let cloud = live(OWN);
    hold_every_node(&cloud);
    let api = cloud.kubernetes("shop");
    let owner = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "a", "uid": "1", "controller": true});
    api.patch(&format!("{PODS}/db-0"), json!({"metadata": {"ownerReferences": [owner]}}));
    api.patch(
        &format!("{PODS}/db-1"),
        json!({"metadata": {"annotations": {"kubernetes.io/config.mirror": "1"}}}),
    );
    cloud.append("it.yaml", BIGGER_DISKS);
    cloud.converges();
    assert!(!cloud.writes().iter().any(|it| it.contains("/eviction")));
}

#[test]
fn budgets_hold_up_pruning_and_replacement_of_either_kind_but_not_destroy() {
    for (group, list) in [(OWN, "nodeGroups"), (WEB, "managedNodeGroups")] {
        let cloud = live(group);
        hold_every_node(&cloud);
        let old = instances(&cloud);
        cloud.write("pruned.yaml", format!("{HEAD}{list}: [{{name: other}}]"));
        cloud.write("replaced.yaml", cloud.read("it.yaml") + "    privateNetworking: true\n");
        for flags in ["-f pruned.yaml --prune", "-f replaced.yaml"] {
            cloud
                .run(&format!("apply --yes --drain-timeout 1s {flags}"))
                .exits(1)
                .says("budget quorum");
            assert!(old.iter().all(|id| instances(&cloud).contains(id)));
        }
        cloud.run("apply -f it.yaml --yes --prune").ok();
        assert_eq!(instances(&cloud), old);
        is_tidy(&cloud);
        cloud.is_destroyed_whole();
    }
}

#[test]
fn a_second_apply_is_refused_while_the_first_lives_and_takes_over_when_it_is_killed() {
    let cloud = live(OWN);
    hold_every_node(&cloud);
    cloud.append("it.yaml", BIGGER_DISKS);
    let mut first = cloud.start("apply -f it.yaml --yes");
    first.until_it_says("budget quorum");
    let elsewhere = Home::at(&cloud.endpoint);
    elsewhere.write("it.yaml", cloud.read("it.yaml"));
    elsewhere.run("apply -f it.yaml --yes").exits(3).says("another run is changing cluster shop");

    drop(first);
    assert!(Cloud::tags(&scaling_group(&cloud))["keelctl/roll"].is_string());
    lift_the_budget(&cloud);
    elsewhere.run("apply -f it.yaml --yes").ok();
    assert_eq!((cloud.planned().len(), sizes(&cloud)), (0, "2 2 4".to_owned()));
    assert_eq!(cloud.kubernetes("shop").get(LEASE)["spec"]["holderIdentity"], Value::Null);
    is_tidy(&cloud);
}

#[test]
fn without_the_api_a_plan_that_needs_it_is_refused_and_any_other_applies() {
    let cloud = live(OWN);
    cloud.fault(json!({"kind": "kubernetes"}));
    cloud.edit("it.yaml", "maxSize: 4", "maxSize: 5");
    cloud.apply().exits(5).says("not checked");
    assert_eq!(sizes(&cloud), "2 2 5");
    cloud.append("it.yaml", BIGGER_DISKS);
    cloud.without_writes(|| {
        cloud
            .apply()
            .exits(3)
            .says("its nodes would be drained, but the Kubernetes API cannot be reached")
    });
}

#[test]
fn self_managed_nodes_that_cannot_be_seen_are_never_called_verified() {
    let cloud = live(WEB);
    cloud.fault(json!({"kind": "kubernetes"}));
    cloud.fault(json!({"kind": "join"}));
    cloud.apply().ok();
    cloud.append("it.yaml", OWN);
    for _ in ["the first run", "a run with nothing to change"] {
        cloud.apply().exits(5).says("the nodes of own were not checked").never_says("and verified");
    }
    cloud.run("apply -f it.yaml --yes --allow-unverified").ok();

    cloud.write("it.yaml", format!("{HEAD}managedNodeGroups: []\n{OWN}"));
    let prune = "apply -f it.yaml --yes --prune --allow-unverified --allow-destroy *";
    cloud.without_writes(|| cloud.run(prune).exits(3));
}

/// The fewest objects of a list that were `usable` at one time, from all its events since `before`.
fn fewest_since(cloud: &Cloud, path: &str, before: &Value, usable: fn(&Value) -> bool) -> usize {
    let name = |object: &Value| object["metadata"]["name"].to_string();
    let mut states: BTreeMap<_, _> =
        before["items"].as_array().unwrap().iter().map(|it| (name(it), usable(it))).collect();
    let version = before["metadata"]["resourceVersion"].as_str().unwrap();
    let events = cloud
        .kubernetes("shop")
        .get(&format!("{path}?watch=1&timeoutSeconds=3&resourceVersion={version}"));
    let counts = events.as_str().unwrap().lines().map(|line| {
        let event: Value = serde_json::from_str(line).unwrap();
        assert_ne!(event["type"], "ERROR", "{event}");
        states
            .insert(name(&event["object"]), event["type"] != "DELETED" && usable(&event["object"]));
        states.values().filter(|is_usable| **is_usable).count()
    });
    counts.min().unwrap()
}

fn is_serving(object: &Value) -> bool {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
        && object["metadata"]["deletionTimestamp"].is_null()
        && object["spec"]["unschedulable"] != true
}

#[test]
#[ignore = "needs apiserver"]
fn a_six_node_roll_on_a_real_control_plane_keeps_a_budget_also_when_killed_halfway() {
    let cloud = Cloud::with_kubernetes();
    cloud.write(
        "it.yaml",
        format!("{HEAD}nodeGroups:\n  - name: own\n    desiredCapacity: 6\n    volumeSize: 50\n"),
    );
    cloud.apply().ok();
    // With two pods on a node, one node that goes undrained breaks the budget.
    let (api, labels) = (cloud.kubernetes("shop"), json!({"app": "db"}));
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [{"name": "a", "image": "a"}]}});
    let spec = json!({"replicas": 12, "selector": {"matchLabels": labels}, "template": pod});
    api.create(
        "/apis/apps/v1/namespaces/default/deployments",
        json!({"metadata": {"name": "db"}, "spec": spec}),
    );
    api.create(BUDGETS, json!({"metadata": {"name": "quorum"}, "spec": {"minAvailable": 11, "selector": {"matchLabels": labels}}}));

    for (from, to, is_killed) in
        [("volumeSize: 50", "volumeSize: 60", false), ("volumeSize: 60", "volumeSize: 70", true)]
    {
        eventually("12 pods", || {
            (api.list(PODS).iter().filter(|it| is_serving(it)).count() == 12).then_some(())
        });
        let (pods, serving, old) = (api.get(PODS), api.get("/api/v1/nodes"), instances(&cloud));
        let old_left = || instances(&cloud).iter().filter(|id| old.contains(id)).count();
        cloud.edit("it.yaml", from, to);
        if is_killed {
            let apply = cloud.start("apply -f it.yaml --yes");
            eventually("half of the roll", || (old_left() <= 3).then_some(()));
            drop(apply);
            assert!(old_left() > 0);
        }
        cloud.run("apply -f it.yaml --yes --max-surge 2").ok();
        assert_eq!((old_left(), sizes(&cloud), cloud.planned().len()), (0, "6 6 6".to_owned(), 0));
        assert_eq!(fewest_since(&cloud, PODS, &pods, is_serving), 11);
        assert_eq!(fewest_since(&cloud, "/api/v1/nodes", &serving, is_serving), 6);
        is_tidy(&cloud);
    }
}

#[test]
fn a_node_stays_until_its_pods_are_ready_elsewhere() {
    let cloud = live(OWN);
    let api = cloud.kubernetes("shop");
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "app", "uid": "1", "controller": true});
    let pod = |name: String, node: &Value| {
        let spec = json!({"nodeName": node, "containers": [{"name": "a", "image": "a"}]});
        api.create(
            PODS,
            json!({"metadata": {"name": name, "ownerReferences": [owner]}, "spec": spec}),
        );
    };
    for (number, node) in nodes(&cloud).iter().enumerate() {
        pod(format!("app-{number}"), &node["metadata"]["name"]);
    }
    eventually("running pods", || {
        api.list(PODS).iter().all(|pod| pod["status"]["phase"] == "Running").then_some(())
    });
    pod("app-next".to_owned(), &Value::Null);

    let old = instances(&cloud);
    cloud.append("it.yaml", BIGGER_DISKS);
    let mut run = cloud.start("apply -f it.yaml --yes");
    let listings =
        || cloud.calls().iter().filter(|it| it["action"] == format!("GET {PODS}")).count();
    eventually("the wait", || (listings() > 2 || run.has_ended()).then_some(()));
    assert!(old.iter().all(|id| instances(&cloud).contains(id)));
    api.delete(&format!("{PODS}/app-next"));
    run.finish().ok();
}

#[test]
fn a_node_stays_for_load_balancers_to_let_it_go() {
    let service = json!({"metadata": {"name": "site"}, "spec": {"type": "LoadBalancer"}});
    stays_for_traffic("/api/v1/namespaces/default/services", service);
}

#[test]
fn a_node_stays_for_the_load_balancer_of_an_ingress_too() {
    let ingress = json!({"metadata": {"name": "site"}, "spec": {"ingressClassName": "alb"}});
    stays_for_traffic("/apis/networking.k8s.io/v1/namespaces/default/ingresses", ingress);
}

fn stays_for_traffic(path: &str, object: Value) {
    let cloud = live("nodeGroups: [{name: own, desiredCapacity: 1}]\n");
    cloud.kubernetes("shop").create(path, object);
    cloud.edit("it.yaml", "name: own", "name: own, volumeSize: 100");
    cloud.forget_calls();
    cloud.apply().ok();
    let calls = cloud.calls();
    let first = |start: &str| {
        let call = calls.iter().find(|it| it["action"].as_str().unwrap().starts_with(start));
        call.unwrap()["atMs"].as_i64().unwrap()
    };
    // A least time, which no slow machine can break.
    let stay = first("TerminateInstanceInAutoScalingGroup") - first("PATCH /api/v1/nodes");
    assert!(stay >= 20_000, "{stay} ms");
}
