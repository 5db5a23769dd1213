//! The sandbox's own store behaves as a real API server does.

use serde_json::{Value, json};

use super::{WEB, with_cluster};
use crate::support::{Cloud, Home, Server, eventually, tool};

const MAPS: &str = "/api/v1/namespaces/default/configmaps";
const PODS: &str = "/api/v1/namespaces/default/pods";
const BUDGETS: &str = "/apis/policy/v1/namespaces/default/poddisruptionbudgets";

fn names(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|object| object["metadata"]["name"].as_str().unwrap()).collect()
}

fn verbs(cloud: &Cloud) {
    let api = cloud.kubernetes("shop");
    let map = |name: &str, tier: &str| json!({"metadata": {"name": name, "labels": {"tier": tier}}, "data": {"k": "v"}});
    let first = api.create(MAPS, map("a", "web"));
    api.create(MAPS, map("b", "web"));
    api.create(MAPS, map("c", "db"));
    let (a, status) =
        (format!("{MAPS}/a"), |method, path: &str, body| api.call(method, path, body).0);
    assert_eq!(status("POST", MAPS, map("a", "web")), 409);
    assert_eq!(status("POST", MAPS, map("No_good", "web")), 422);
    assert_eq!(status("POST", "/api/v1/namespaces/nowhere/configmaps", map("a", "web")), 404);
    assert_eq!(status("GET", &format!("{MAPS}?fieldSelector=data.k=v"), Value::Null), 400);
    assert_eq!(
        names(&api.list(&format!("{MAPS}?labelSelector=tier=web&fieldSelector=metadata.name!=a"))),
        ["b"]
    );
    let page = api.get(&format!("{MAPS}?labelSelector=tier&limit=2"));
    let rest = api.list(&format!(
        "{MAPS}?labelSelector=tier&continue={}",
        page["metadata"]["continue"].as_str().unwrap()
    ));
    assert_eq!(names(&rest), ["c"]);

    api.patch(&a, json!({"data": {"k": null, "m": "1"}}));
    assert_eq!(status("PUT", &a, first.clone()), 409);
    let patch = |kind: &str, query: &str, body| {
        api.call_as(&format!("application/{kind}"), "PATCH", &format!("{a}{query}"), body).1
    };
    patch("json-patch+json", "", json!([{"op": "add", "path": "/data/j", "value": "1"}]));
    patch("strategic-merge-patch+json", "", json!({"data": {"s": "1"}}));
    let applied = |data| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": data});
    patch("apply-patch+yaml", "?fieldManager=me", applied(json!({"old": "1"})));
    let last = patch("apply-patch+yaml", "?fieldManager=me", applied(json!({"new": "1"})));
    assert_eq!(last["data"], json!({"m": "1", "j": "1", "s": "1", "new": "1"}));

    api.patch(&a, json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    api.delete(&a);
    api.patch(&a, json!({"metadata": {"finalizers": null}}));
    assert_eq!(status("GET", &a, Value::Null), 404);

    let since = first["metadata"]["resourceVersion"].as_str().unwrap();
    let watch = format!(
        "{MAPS}?watch=true&timeoutSeconds=1&labelSelector=tier=web&resourceVersion={since}"
    );
    let events = api.get(&watch);
    let kinds = events
        .as_str()
        .unwrap()
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["type"].take());
    let mut kinds: Vec<Value> = kinds.collect();
    kinds.dedup();
    assert_eq!(kinds, ["ADDED", "MODIFIED", "DELETED"]);
}

/// `allow` lets the budget's one pod go.
fn pods(cloud: &Cloud, allow: impl Fn(&str)) {
    let api = cloud.kubernetes("shop");
    let nodes = api.list("/api/v1/nodes?labelSelector=eks.amazonaws.com/nodegroup=web");
    assert_eq!(nodes.len(), 2);
    let running = |name: &str, node: &str| {
        let spec = json!({"nodeName": node, "containers": [{"name": "it", "image": "it"}]});
        api.create(
            PODS,
            json!({"metadata": {"name": name, "labels": {"app": name}}, "spec": spec}),
        );
        eventually("a running pod", || {
            (api.get(&format!("{PODS}/{name}"))["status"]["phase"] == "Running").then_some(())
        });
    };
    let until_gone = |path: String| {
        eventually(&path, || (api.call("GET", &path, Value::Null).0 == 404).then_some(()))
    };
    running("held", names(&nodes)[0]);
    api.create(BUDGETS, json!({"metadata": {"name": "keep"}, "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "held"}}}}));
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "held"}});
    let evict = || api.call("POST", &format!("{PODS}/held/eviction"), eviction.clone());
    let (status, refusal) = evict();
    assert!(status == 429 && refusal["details"].to_string().contains("budget keep"), "{refusal}");
    allow(&format!("{BUDGETS}/keep"));
    eventually("the eviction", || (evict().0 == 201).then_some(()));
    until_gone(format!("{PODS}/held"));

    running("doomed", names(&nodes)[0]);
    let instance = nodes[0]["spec"]["providerID"].as_str().unwrap().rsplit('/').next().unwrap();
    cloud.query("ec2", "TerminateInstances", &[("InstanceId.1", instance)]);
    until_gone(format!("/api/v1/nodes/{}", names(&nodes)[0]));
    until_gone(format!("{PODS}/doomed"));
    eventually("a new node", || (api.list("/api/v1/nodes").len() == 2).then_some(()));
}

fn kubectl(cloud: &Cloud) {
    let program = tool("kubectl", "kubectl");
    cloud.run("kubeconfig shop").ok();
    let kubectl =
        |line: &str| Server::start(cloud.command(&program).args(line.split(' '))).finish();
    for value in ["1", "2"] {
        cloud.write("map.yaml", format!("{{apiVersion: v1, kind: ConfigMap, metadata: {{name: typed}}, data: {{k: '{value}'}}}}").replacen('{', "---\n{", 1));
        kubectl("apply -f map.yaml").ok();
    }
    kubectl("create serviceaccount robot").ok();
    kubectl("get cm/typed sa/robot -o yaml").ok().says("k: \"2\"").says("name: robot");
    kubectl("drain -l eks.amazonaws.com/nodegroup=web --ignore-daemonsets --force").ok();
    kubectl("get nodes").ok().says("SchedulingDisabled");
    cloud.fault(json!({"kind": "call", "service": "kubernetes", "action": "DELETE *", "effect": "accessDenied"}));
    kubectl("delete cm typed").exits(1).says("Forbidden");
    assert!(cloud.writes().contains(&format!("DELETE {MAPS}/typed shop")));
}

#[test]
#[ignore = "needs kubectl"]
fn the_sandboxs_own_store() {
    let cloud = with_cluster(Cloud::new(), WEB);
    verbs(&cloud);
    pods(&cloud, |budget| {
        cloud
            .kubernetes("shop")
            .patch(&format!("{budget}/status"), json!({"status": {"disruptionsAllowed": 1}}));
    });
    kubectl(&cloud);
}

#[test]
#[ignore = "needs apiserver, kubectl"]
fn a_real_control_plane_does_the_same_and_ends_with_its_sandbox() {
    let cloud = Cloud::with_kubernetes();
    let cloud = with_cluster(cloud, WEB);
    let api = cloud.kubernetes("shop");
    verbs(&cloud);
    pods(&cloud, |budget| drop(api.patch(budget, json!({"spec": {"minAvailable": 0}}))));
    kubectl(&cloud);

    let address = api.get("/api")["serverAddressByClientCIDRs"][0]["serverAddress"].take();
    let is_listening = || std::net::TcpStream::connect(address.as_str().unwrap()).is_ok();
    assert!(is_listening());
    drop(cloud);
    eventually("the API server's end", || (!is_listening()).then_some(()));
}

#[test]
fn a_real_control_plane_needs_its_programs() {
    let home = Home::offline();
    let mut serve = home.keelctl("sandbox serve --kubernetes --listen 127.0.0.1:0");
    Server::start(serve.env("PATH", home.path("")))
        .finish()
        .exits(1)
        .says("needs etcd, which is not on PATH");
}
