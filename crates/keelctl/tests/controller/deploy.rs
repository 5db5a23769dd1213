//! What `deploy/` ships.

use std::fs;

use serde_json::Value;

use crate::rig::Cluster;
use crate::support::{Home, Server, data, repository, tool};

fn documents(text: &str) -> Vec<Value> {
    serde_saphyr::from_multiple(text).unwrap()
}

fn shipped(path: &str) -> String {
    fs::read_to_string(repository().join("deploy").join(path)).unwrap()
}

#[test]
fn the_crd_is_fresh() {
    let generated = Home::offline().run("controller --print-crd").ok().stdout;
    for path in ["base/crd.yaml", "chart/crds/crd.yaml"] {
        assert!(
            shipped(path) == generated,
            "run: keelctl controller --print-crd > deploy/base/crd.yaml"
        );
    }
}

/// Whatever `old` takes, `new` takes, and defaults in the same way.
fn check_only_adds(path: &str, old: &Value, new: &Value) {
    if new["x-kubernetes-preserve-unknown-fields"] == true && new.get("type").is_none() {
        return assert_eq!(old["default"], new["default"], "{path}");
    }
    for keyword in ["type", "default"].into_iter().filter(|keyword| old.get(keyword).is_some()) {
        assert_eq!(old[keyword], new[keyword], "{path}: {keyword}");
    }
    for keyword in ["enum", "minLength", "maxLength"].into_iter().filter(|it| new.get(it).is_some())
    {
        assert_eq!(old[keyword], new[keyword], "{path}: {keyword}");
    }
    for field in new["required"].as_array().into_iter().flatten() {
        assert!(old["required"].as_array().unwrap().contains(field), "{path}: {field}");
    }
    for (name, field) in old["properties"].as_object().into_iter().flatten() {
        check_only_adds(&format!("{path}.{name}"), field, &new["properties"][name]);
    }
    if let Some(items) = old.get("items") {
        check_only_adds(&format!("{path}[]"), items, &new["items"]);
    }
}

#[test]
#[ignore = "needs data"]
fn the_crd_only_adds_to_the_archived_one() {
    let old = data("flux/cloudformation.contrib.fluxcd.io_cloudformationstacks.yaml");
    let [mut old, mut new] = [fs::read_to_string(old).unwrap(), shipped("base/crd.yaml")]
        .map(|text| documents(&text)[0]["spec"].take());
    let [old_schema, new_schema] =
        [&mut old, &mut new].map(|spec| spec["versions"][0]["schema"]["openAPIV3Schema"].take());
    assert_eq!(old, new);
    check_only_adds("", &old_schema, &new_schema);
}

#[test]
#[ignore = "needs apiserver, data, helm, kubectl"]
fn the_chart_grants_what_the_base_does_and_passes_flags_that_exist() {
    let (helm, cluster) = (tool("helm", "helm"), Cluster::shared());
    let home = Home::offline();
    let render = |values: &str| {
        home.write("values.yaml", format!("image: {{repository: keelctl}}\n{values}"));
        let mut command = home.command(&helm);
        command.args(["template", "charted", "-n", "flux-system", "-f", "values.yaml"]);
        let text =
            Server::start(command.arg(repository().join("deploy/chart"))).finish().ok().stdout;
        home.write("all.yaml", &text);
        cluster
            .kubectl(&format!("create --dry-run=server -f {}", home.path("all.yaml").display()))
            .ok();
        documents(&text)
    };
    let rules = |all: &[Value]| {
        let mut rules: Vec<_> =
            all.iter().filter_map(|it| Some(it.get("rules")?.to_string())).collect();
        rules.sort();
        rules
    };
    let all = render(
        "shards: [a]\nregion: eu-north-1\nstackTags: {cost: 12}\nvalueNamespaces: [default]\ntemplateBucket: 't-{region}'\n\
         allowedRegions: ['eu-*', us-east-1]\nallowedRoles: ['shop=arn:aws:iam::1:role/*']\nenv: [{name: A, value: b}]\n",
    );
    let base = documents(&(shipped("base/rbac.yaml") + "---\n" + &shipped("base/deployment.yaml")));
    assert_eq!(rules(&all), rules(&base));
    let mut selectors = Vec::new();
    for deployment in all.iter().chain(&base).filter(|it| it["kind"] == "Deployment") {
        let flags =
            deployment["spec"]["template"]["spec"]["containers"][0]["args"].as_array().unwrap();
        let flags: Vec<&str> = flags.iter().map(|flag| flag.as_str().unwrap()).collect();
        home.run(&format!("controller --print-crd {}", flags.join(" "))).ok();
        selectors
            .extend(flags.into_iter().filter_map(|it| it.strip_prefix("--watch-label-selector=")));
    }
    assert_eq!(selectors, ["!sharding.fluxcd.io/key", "sharding.fluxcd.io/key=a"]);
    let local = render("watchAllNamespaces: false\n");
    assert!(local.iter().all(|it| !it["kind"].as_str().unwrap().starts_with("Cluster")));
}

#[test]
fn the_iam_policy_allows_every_call_of_the_stack_engine() {
    let (policy, mut calls) = (shipped("iam-policy.json"), 0);
    serde_json::from_str::<Value>(&policy).unwrap();
    for file in walkdir::WalkDir::new(repository().join("crates/stack/src")).into_iter().flatten() {
        let source: String =
            fs::read_to_string(file.path()).unwrap_or_default().split_whitespace().collect();
        for call in source.split("call(CloudFormation,\"").skip(1) {
            let (action, _) = call.split_once('"').unwrap();
            let is_allowed = policy.contains(&format!("\"cloudformation:{action}\""));
            // Only `stack cancel` makes that call.
            assert_eq!(is_allowed, action != "CancelUpdateStack", "{action}");
            calls += 1;
        }
    }
    assert!(calls > 15, "{calls}");
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn a_bad_start_says_why_and_exits_1() {
    let cluster = Cluster::shared();
    let home = Home::offline();
    let start = |flags: &str| {
        home.run(&format!("controller --metrics-addr=0 --health-addr=0 {flags}")).exits(1)
    };
    let log: Value = serde_json::from_str(&start("").stderr).unwrap();
    assert_eq!(log["hint"], "Run the controller in a pod, or pass --kubeconfig.");
    home.write(".kube/config", cluster.kubeconfig.to_string());
    start("--watch-label-selector=a==(").says("Check --watch-label-selector");
    start("--enable-leader-election --leader-election-renew-deadline=35s")
        .says("two replicas could lead");
    start("--stack-tags=cfn-flux-controller/name=x").says("reserved");
    start("--allowed-roles=admin").says("NAMESPACE=ARN");
    start("--aws-region=moon").says("not a region");
    start("--events-addr=notifications:80").says("not an HTTP URL");
    start("--concurrent=0").says("--concurrent");
}

#[test]
fn the_iam_policy_allows_finding_who_uses_what_goes() {
    let (policy, mut calls) = (shipped("iam-policy.json"), 0);
    for file in fs::read_dir(repository().join("crates/eks/src/users")).unwrap() {
        let source: String =
            fs::read_to_string(file.unwrap().path()).unwrap().split_whitespace().collect();
        for call in source.split("aws.call(").skip(1) {
            let mut words = call.split([',', '"']).filter(|it| !it.is_empty());
            let (service, action) = (words.next().unwrap().to_lowercase(), words.next().unwrap());
            assert!(policy.contains(&format!("\"{service}:{action}\"")), "{service}:{action}");
            calls += 1;
        }
    }
    assert!(calls > 10, "{calls}");
}
