//! `KubernetesObjects`.

use serde_json::json;

use super::rig::{CLUSTER, Rig};

const SET: &str = "---
apiVersion: keelctl/v1alpha1
kind: KubernetesObjects
metadata: {name: base, namespace: apps}
spec: {cluster: shop, paths: [k8s]}
";
const SETTINGS: &str = "\
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {a: '1', b: '2'}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {word: hunter2-first}
";
const CLASS: &str = "\
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata: {name: gp3}
provisioner: ebs.csi.aws.com
";
const WIDGET: &str = "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: one}\n";
const MAP: &str = "/api/v1/namespaces/apps/configmaps/settings";

#[test]
#[ignore = "needs apiserver, helm"]
fn objects_are_applied_in_order_compared_by_dry_run_and_removed_only_when_asked() {
    let rig = Rig::new();
    let cluster = rig.kubernetes("shop");
    rig.write("it.yaml", [CLUSTER, SET].concat());
    rig.write("k8s/a-widget.yaml", WIDGET);
    rig.write("k8s/class.yaml", CLASS);
    rig.write("k8s/crd.yaml", rig.read("charts/demo/crds/widgets.yaml"));
    rig.write("k8s/settings.yaml", SETTINGS);
    rig.apply("").ok().never_says("hunter2");
    assert_eq!(rig.without_writes(|| rig.planned("")), [""; 0]);
    assert_eq!(rig.planned("--read-only"), [""; 0]);

    // What others added stays, and what they changed of ours is put back.
    cluster.patch(MAP, json!({"data": {"a": "theirs", "c": "theirs"}}));
    rig.edit("k8s/settings.yaml", ", b: '2'", "");
    rig.edit("k8s/settings.yaml", "first", "second");
    assert_eq!(
        rig.planned(""),
        [
            "update cluster/shop/objects/base/ConfigMap/settings: data.a theirs -> 1; data.b 2 -> null",
            "update cluster/shop/objects/base/Secret/login: data.word (hidden) -> (hidden)",
        ]
    );
    rig.apply("").ok();
    assert_eq!(cluster.get(MAP)["data"], json!({"a": "1", "c": "theirs"}));

    for (text, refusal) in [
        (CLASS.replace("ebs", "efs"), "the cluster rejects it"),
        (WIDGET.replace("Widget", "Gadget"), "the cluster has no Gadget in example.com/v1"),
        (
            SETTINGS.replace("settings", "kube-root-ca.crt").replace("login", "other"),
            "keelctl did not make it",
        ),
    ] {
        rig.write("k8s/class.yaml", text);
        rig.apply("").exits(3).says(refusal);
    }

    // The class moves to another document, and all else leaves the files.
    rig.write("class.yaml", CLASS);
    rig.append("it.yaml", &SET.replace("base", "storage").replace("[k8s]", "[class.yaml]"));
    rig.edit("it.yaml", "[k8s]", "[]");
    let class =
        || cluster.get("/apis/storage.k8s.io/v1/storageclasses/gp3")["metadata"]["uid"].clone();
    let (before, crd) = (
        class(),
        "--allow-destroy cluster/shop/objects/base/CustomResourceDefinition/widgets.example.com",
    );
    rig.run("plan -f it.yaml").ok().says("not in these files; left alone (--prune removes it)");
    rig.apply("--prune").exits(3).says(crd);
    rig.apply(&format!("--prune {crd}")).ok();
    assert!(!rig.has(MAP) && class() == before);

    rig.write("it.yaml", CLUSTER);
    rig.apply("--prune").ok().says("StorageClass/gp3");
    let inventories = "/api/v1/namespaces/kube-system/configmaps?labelSelector=keelctl/inventory";
    assert!(
        cluster.list(inventories).is_empty()
            && !rig.has("/apis/storage.k8s.io/v1/storageclasses/gp3")
    );
}

#[test]
#[ignore = "needs apiserver, helm"]
fn an_object_that_moves_between_a_set_and_a_release_is_not_pruned_from_under_its_new_owner() {
    const RELEASE: &str = "---
apiVersion: keelctl/v1alpha1
kind: HelmRelease
metadata: {name: demo, namespace: apps}
spec: {cluster: shop, chart: charts/demo}
";
    let rig = Rig::new();
    rig.write("k8s/secret.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: demo}\n");
    rig.write("it.yaml", [CLUSTER, SET].concat());
    rig.apply("").ok();
    rig.write("it.yaml", [CLUSTER, RELEASE].concat());
    rig.apply("--adopt").ok();
    rig.apply("--prune").ok();
    assert!(rig.has("/api/v1/namespaces/apps/secrets/demo"));

    rig.write("it.yaml", [CLUSTER, SET].concat());
    rig.apply("--adopt --prune").exits(3).says("Helm would delete Secret/apps/demo");
}

#[test]
#[ignore = "needs apiserver, helm"]
fn an_object_that_is_marked_to_be_kept_outlives_its_set() {
    let rig = Rig::new();
    let kept = "{name: settings, annotations: {helm.sh/resource-policy: keep}}";
    rig.write("k8s/settings.yaml", SETTINGS.replace("{name: settings}", kept));
    rig.write("it.yaml", [CLUSTER, SET].concat());
    rig.apply("").ok();
    rig.write("it.yaml", CLUSTER);
    rig.apply("--prune").ok().says("stays, since it has `helm.sh/resource-policy: keep`");
    assert!(rig.has(MAP) && !rig.has("/api/v1/namespaces/apps/secrets/login"));
}
