//! `HelmRelease`.

use serde_json::json;

use super::rig::{CLUSTER, Rig};
use crate::support::{eventually, tool};

const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/apps/deployments/demo";
const CRD: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.com";
const WIDGETS: &str = "---
apiVersion: keelctl/v1alpha1
kind: KubernetesObjects
metadata: {name: widgets, namespace: apps}
spec: {cluster: shop, paths: [widget.yaml]}
";

fn release(source: &str) -> String {
    format!(
        "---
apiVersion: keelctl/v1alpha1
kind: HelmRelease
metadata: {{name: demo, namespace: apps}}
spec:
  cluster: shop
  {source}
  values: {{replicas: 1, dsn: hunter2-first}}
"
    )
}

#[test]
#[ignore = "needs apiserver, helm"]
fn one_apply_makes_a_cluster_a_chart_and_an_object_of_its_crd_and_helm_still_knows_the_release() {
    let rig = Rig::new();
    rig.publish("demo", "1.0.0");
    let source =
        format!("chart: demo\n  repo: http://{}\n  version: 1.0.0", rig.repository.address);
    rig.write("it.yaml", [CLUSTER, WIDGETS, &release(&source)].concat());
    rig.write(
        "widget.yaml",
        "apiVersion: example.com/v1\nkind: Widget\nmetadata: {name: one}\nspec: {size: 1}\n",
    );

    let without_helm = rig.without_writes(|| crate::support::Cloud::apply(&rig));
    without_helm.exits(1).says("`helm` is not on PATH").says("brew install helm");
    (rig.apply("").ok().never_says("hunter2").never_says("wait for"))
        .says("makes CustomResourceDefinition/widgets.example.com, Secret/demo, Deployment/demo")
        .says("runs the hooks ConfigMap/demo-hook");
    assert!(rig.has("/api/v1/namespaces/apps/configmaps/demo-hook"));
    assert!(rig.has("/apis/example.com/v1/namespaces/apps/widgets/one"));
    assert!(!rig.path(".kube").exists() && !rig.read("helm.log").contains("hunter2"));
    assert_eq!(std::fs::read_dir(rig.path("tmp")).unwrap().count(), 0);

    // An unchanged release needs no download, and not even helm.
    let downloads = rig.repository.requests();
    rig.without_writes(|| crate::support::Cloud::apply(&rig)).ok().says("No changes.");
    assert_eq!(
        (rig.repository.requests(), rig.history("apps", "demo")),
        (downloads, vec!["deployed".into()])
    );
    rig.run("status -f it.yaml --detailed-exitcode").ok().says("deployed 1.0.0");

    // The object takes a field that only the new CRD has.
    rig.edit("charts/demo/crds/widgets.yaml", "{size:", "{colour: {type: string}, size:");
    rig.publish("demo", "1.1.0");
    rig.edit("widget.yaml", "{size: 1}", "{size: 1, colour: red}");
    rig.run("plan -f it.yaml").exits(3).says("the cluster rejects it");
    rig.edit("it.yaml", "1.0.0", "1.1.0");
    rig.edit("it.yaml", "replicas: 1, dsn: hunter2-first", "replicas: 2, dsn: hunter2-second");
    let upgrade = "update cluster/shop/release/apps/demo: version 1.0.0 -> 1.1.0; values.replicas 1 -> 2; values.dsn (hidden) -> (hidden)";
    assert_eq!(rig.planned("--out saved")[0], upgrade);
    assert!(!rig.read("saved").contains("hunter2"));
    (rig.run("apply --plan saved --yes").ok().never_says("hunter2"))
        .says("changes CustomResourceDefinition/widgets.example.com")
        .says("changes Deployment/demo: spec.replicas 1 → 2");
    assert_eq!(rig.kubernetes("shop").get(DEPLOYMENT)["status"]["availableReplicas"], 2);

    rig.sign_in();
    rig.helm("list --namespace apps").ok().says("deployed demo-1.1.0");
    rig.helm("rollback demo 1 --namespace apps").ok();
    assert_eq!(rig.planned(""), [upgrade]);
    rig.apply("").ok();
    rig.kubernetes("shop").delete(DEPLOYMENT);
    rig.run("status -f it.yaml --detailed-exitcode")
        .exits(2)
        .says("Deployment/apps/demo was deleted");
    rig.apply("").ok().says("makes Deployment/demo (which was deleted)");

    rig.forget_calls();
    rig.run("destroy -f it.yaml --yes").ok();
    let writes = rig.writes();
    let at = |text: &str| writes.iter().position(|it| it.contains(text)).unwrap();
    assert!(
        at("/widgets/one") < at(DEPLOYMENT) && at(DEPLOYMENT) < at("DeleteStack"),
        "{writes:#?}"
    );
    rig.is_empty();
}

#[test]
#[ignore = "needs apiserver, helm"]
fn a_killed_install_and_a_killed_upgrade_are_recovered_and_a_failure_names_its_pod_or_hook() {
    let rig = Rig::new();
    rig.write("it.yaml", CLUSTER.to_owned() + &release("chart: charts/demo\n  timeout: 60s"));
    // No node has the label at first, so helm waits.
    let label_nodes = |pool: &str| {
        let node = rig.kubernetes("shop").list("/api/v1/nodes").remove(0);
        let path = format!("/api/v1/nodes/{}", node["metadata"]["name"].as_str().unwrap());
        rig.kubernetes("shop").patch(&path, json!({"metadata": {"labels": {"pool": pool}}}));
    };
    rig.edit("it.yaml", "replicas: 1", "nodeSelector: {pool: a}");
    for (pool, status) in [("a", "pending-install"), ("b", "pending-upgrade")] {
        rig.edit("it.yaml", "{pool: a}", &format!("{{pool: {pool}}}"));
        let mut killed = rig.start("apply -f it.yaml --yes");
        killed.until_it_says("has no place to run");
        if pool == "b" {
            rig.apply("").exits(3).says("another run is changing cluster/shop/release/apps/demo");
        }
        drop(killed);
        eventually("the end of helm", || {
            std::fs::read_dir(rig.path("tmp")).unwrap().next().is_none().then_some(())
        });
        assert_eq!(rig.history("apps", "demo").last().unwrap(), status);
        label_nodes(pool);
        rig.apply("").ok().says(&format!("was left {status}"));
    }
    assert_eq!(rig.history("apps", "demo"), ["failed", "superseded", "failed", "deployed"]);

    let good = rig.read("it.yaml");
    rig.edit("it.yaml", "60s", "3s");
    rig.edit("it.yaml", "{pool: b}", "{pool: c}");
    rig.apply("")
        .exits(1)
        .says("Deployment/apps/demo has 0 of 1 pods ready: pod demo-")
        .says("didn't match Pod's node affinity");
    rig.edit("it.yaml", "nodeSelector: {pool: c}", "migrate: true");
    rig.apply("").exits(1).says("hook Job/apps/migrate has not finished: pod migrate-");
    rig.write("it.yaml", good);
    rig.apply("").ok().says("revision 6 is failed");
    assert_eq!(rig.planned(""), [""; 0]);
}

#[test]
#[ignore = "needs apiserver, helm"]
fn only_our_releases_are_changed_and_what_holds_data_goes_only_by_name() {
    let rig = Rig::new();
    rig.write("it.yaml", CLUSTER);
    rig.apply("").ok();
    rig.sign_in();
    rig.publish("demo", "1.0.0");
    let values = "--set replicas=1,dsn=hunter2-first,claim=true";
    rig.helm(&format!(
        "install demo packages/demo-1.0.0.tgz --namespace apps --create-namespace {values}"
    ))
    .ok();
    let source = format!("chart: oci://{}/charts/demo\n  version: 1.0.0", rig.repository.address);
    rig.append("it.yaml", &release(&source).replace("replicas: 1", "claim: true, replicas: 1"));
    rig.apply("").exits(3).says("keelctl did not install it");

    let mark = |value| {
        rig.kubernetes("shop").patch(
            DEPLOYMENT,
            json!({"metadata": {"labels": {"helm.toolkit.fluxcd.io/name": value}}}),
        )
    };
    mark(json!("demo"));
    rig.apply("--adopt").exits(3).says("Flux manages its objects");
    mark(json!(null));
    assert_eq!(rig.planned("--adopt"), ["import cluster/shop/release/apps/demo"]);
    rig.apply("--adopt").ok();
    assert_eq!(rig.history("apps", "demo"), ["deployed"]);

    let claim = "--allow-destroy cluster/shop/release/apps/demo/PersistentVolumeClaim/data";
    rig.edit("it.yaml", "claim: true, replicas: 1", "replicas: 1");
    rig.apply("").exits(3).says(claim);
    rig.edit("it.yaml", "replicas: 1", "claim: true, replicas: 2");
    rig.apply("").ok();

    let whole = rig.read("it.yaml");
    rig.write("it.yaml", CLUSTER);
    assert_eq!(rig.planned(""), [""; 0]);
    rig.apply("--prune")
        .exits(3)
        .says(claim)
        .says("leaves PersistentVolume/data, CustomResourceDefinition/");
    rig.apply(&format!("--prune {claim}")).ok();
    assert!(rig.has(CRD) && !rig.has(DEPLOYMENT) && rig.history("apps", "demo").is_empty());

    rig.write("it.yaml", whole);
    rig.write("alone.yaml", release(&source));
    rig.fault(json!({"kind": "kubernetes"}));
    rig.apply("").exits(5).says("cannot be reached");
    rig.run("destroy -f alone.yaml --yes").exits(1).says("cannot be reached");
    rig.run("destroy -f it.yaml --yes").ok().says("left to go with its cluster");
    rig.is_empty();
}

#[test]
#[ignore = "needs apiserver, helm"]
fn a_value_that_goes_into_a_hooks_secret_is_hidden() {
    let rig = Rig::new();
    let release = release("chart: charts/demo").replace("replicas: 1", "seed: swordfish");
    rig.write("it.yaml", CLUSTER.to_owned() + &release);
    rig.run("plan -f it.yaml").ok().never_says("swordfish");
}

#[test]
#[ignore = "needs apiserver, helm, tofu"]
fn a_release_comes_and_goes_with_a_cluster_of_another_cloud() {
    let rig = Rig::new();
    rig.write("it.yaml", CLUSTER);
    rig.apply("").ok();
    // The module makes nothing, and hands on the sandbox's cluster as its own.
    let eks = rig.eks("GET", "/clusters/shop", json!(null))["cluster"].take();
    let token = rig.run("token shop").ok().json()["status"]["token"].take();
    let cluster = json!({"server": eks["endpoint"], "certificate-authority-data": eks["certificateAuthority"]["data"]});
    let kubeconfig = json!({
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": cluster}],
        "users": [{"name": "u", "user": {"token": token}}],
    });
    let module = json!({
        "resource": {"terraform_data": {"cluster": {}}},
        "output": {"kubeconfig": {"value": kubeconfig.to_string(), "sensitive": true}},
    });
    rig.write("mod/main.tf.json", module.to_string());
    rig.script("bin/tofu", &format!("#!/bin/sh\nexec {:?} \"$@\"\n", tool("tofu", "tofu")));
    let other = "apiVersion: keelctl/v1alpha1\nkind: Cluster\nmetadata: {name: other}\n\
                 spec: {module: {source: ./mod, address: terraform_data.cluster}}\n";
    rig.write(
        "it.yaml",
        other.to_owned() + &release("chart: charts/demo").replace("shop", "other"),
    );

    assert!(rig.planned("")[1].starts_with("create cluster/other/release/apps/demo"));
    rig.apply("").ok();
    assert!(rig.has(DEPLOYMENT) && rig.planned("").is_empty());
    rig.run("destroy -f it.yaml --yes").ok();
    assert!(!rig.has(DEPLOYMENT));
}

#[test]
#[ignore = "needs apiserver, helm, helm3"]
fn helm_3_previews_a_chart_with_the_clusters_own_capabilities() {
    let rig = Rig::new();
    let helm = format!("#!/bin/sh\nexec '{}' \"$@\"\n", tool("helm3", "helm").display());
    rig.script("bin/helm", &helm);
    // Helm's built-in capabilities have groups and versions, but no kinds.
    let template = r#"{{- if .Capabilities.APIVersions.Has "apps/v1/Deployment" }}
apiVersion: v1
kind: ConfigMap
metadata: {name: capable}
data: {replicas: "{{ .Values.replicas }}"}
{{- end }}"#;
    rig.write("charts/demo/templates/capable.yaml", template);
    rig.write("it.yaml", CLUSTER.to_owned() + &release("chart: charts/demo"));
    rig.apply("").ok();
    rig.edit("it.yaml", "replicas: 1", "replicas: 2");
    rig.apply("").ok().says("capable").never_says("deletes");
    assert!(rig.has("/api/v1/namespaces/apps/configmaps/capable"));
}
