//! References in a chart's values and in manifests.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::rig::{CLUSTER, Rig};

const DOCUMENTS: &str = "---
apiVersion: keelctl/v1alpha1
kind: HelmRelease
metadata: {name: demo, namespace: apps}
spec: {cluster: shop, chart: charts/demo, valuesFiles: [values.yaml]}
---
apiVersion: keelctl/v1alpha1
kind: KubernetesObjects
metadata: {name: base}
spec: {cluster: shop, paths: [objects.yaml]}
";
const OBJECTS: &str = "\
apiVersion: v1
kind: ConfigMap
metadata: {name: facts}
data:
  endpoint: ${cluster.shop.endpoint}
  script: echo ${HOME}
---
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData:
  word: ${ssm./word}
";

#[test]
#[ignore = "needs apiserver, helm"]
fn a_secret_reaches_the_cluster_and_no_output_and_its_rotation_is_a_change() {
    let rig = Rig::new();
    let put = |value: &str| {
        let parameter =
            json!({"Name": "/word", "Type": "SecureString", "Value": value, "Overwrite": true});
        rig.ssm("PutParameter", parameter);
    };
    let has = |path: &str, key: &str, value: &str| {
        let secret = rig.kubernetes("shop").get(&format!("/api/v1/namespaces/{path}"));
        assert_eq!(secret["data"][key], BASE64_STANDARD.encode(value));
    };
    put("hunter2-first");
    rig.write("it.yaml", [CLUSTER, DOCUMENTS].concat());
    rig.write("values.yaml", "dsn: db://${ssm./word}\nplain: ${ssm./word}\n");
    rig.write("objects.yaml", OBJECTS.replace("echo ${HOME}", "${ssm./word}"));
    rig.apply("").exits(1).says("objects.yaml:6").never_says("hunter2");

    rig.write("objects.yaml", OBJECTS);
    rig.apply("-v").ok().never_says("hunter2");
    let facts = rig.kubernetes("shop").get("/api/v1/namespaces/default/configmaps/facts");
    let endpoint = rig.eks("GET", "/clusters/shop", json!(null))["cluster"]["endpoint"].take();
    assert_eq!(facts["data"], json!({"endpoint": endpoint, "script": "echo ${HOME}"}));
    assert_eq!(rig.planned(""), [""; 0]);

    put("hunter2-second");
    let hidden = BASE64_STANDARD.encode("hunter2");
    rig.run("plan -f it.yaml --out saved")
        .ok()
        .says("values.plain")
        .never_says("hunter2")
        .never_says(&hidden[..8]);
    rig.run("render -f it.yaml --out-dir out").ok();
    for file in walkdir::WalkDir::new(rig.path("out"))
        .into_iter()
        .flatten()
        .filter(|it| it.path().is_file())
    {
        assert!(!std::fs::read_to_string(file.path()).unwrap().contains("hunter2"));
    }
    assert!(!rig.read("saved").contains("hunter2"));
    rig.run("apply --plan saved --yes -o json").ok().never_says("hunter2");
    has("apps/secrets/demo", "dsn", "db://hunter2-second");
    has("default/secrets/login", "word", "hunter2-second");
}
