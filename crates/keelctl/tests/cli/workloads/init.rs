//! `init`, and the project that it writes.

use serde_json::Value;

use super::rig::Rig;
use crate::support::Home;

#[test]
fn its_project_is_valid_in_a_region_of_two_zones_too_and_no_file_is_overwritten() {
    let home = Home::offline();
    let role = "arn:aws:iam::222222222222:role/deploy";
    home.run(&format!("init --name shop --dev-account 111111111111 --prod-account {role}"))
        .ok()
        .says(".github/workflows/keelctl.yml");
    home.run("validate")
        .ok()
        .says("cluster/shop-dev")
        .says("cluster/shop-prod")
        .never_says("warning");
    assert!(home.read("keelctl.yaml").contains(role));

    home.write("small/k8s/storage.yaml", "mine");
    home.run("init small").exits(3).says("small/k8s/storage.yaml");
    assert!(home.read("small/k8s/storage.yaml") == "mine" && !home.path("small/base").exists());
    std::fs::remove_file(home.path("small/k8s/storage.yaml")).unwrap();
    home.run("init small --region us-west-1").ok().says("cd small");
    home.run("validate --project small/keelctl.yaml").ok().says("cluster/small-dev");
    assert!(!home.read("small/templates/network.yaml").contains("PrivateC"));
}

#[test]
#[ignore = "needs python"]
fn on_a_terminal_it_asks_what_no_flag_says_until_the_answer_is_usable() {
    let home = Home::offline();
    let mut run = home.start_on_terminal("init --prod-account 222222222222");
    for (question, answer) in [
        ("Project name", "shop"),
        ("Region [us-west-2]", "Ireland"),
        ("a region looks like", "eu-west-1"),
        ("Account number for dev", ""),
    ] {
        run.until_it_says(question);
        run.answer(answer);
    }
    run.finish().ok().never_says("number for prod");
    home.run("validate").ok().says("cluster/shop-dev");
    assert!(home.read("keelctl.yaml").contains("region: eu-west-1"));
}

#[test]
#[ignore = "needs apiserver, helm"]
fn its_project_applies_as_it_stands_and_is_destroyed_whole() {
    let rig = Rig::new();
    rig.publish("karpenter", "1.9.0");
    rig.publish("aws-load-balancer-controller", "1.14.0");
    rig.run("init --name shop").ok();
    rig.run("plan --env prod").ok();
    rig.run("apply --env dev --yes").ok().never_says("keelctl-unknown");
    rig.without_writes(|| rig.run("plan --env dev --prune --detailed-exitcode").ok());

    let cluster = rig.kubernetes("shop-dev");
    let pool = cluster.get("/apis/karpenter.sh/v1/nodepools/default");
    assert_eq!(pool["spec"]["limits"]["cpu"], 64);
    let balancer = "/apis/apps/v1/namespaces/kube-system/deployments/aws-load-balancer-controller";
    let vpc =
        rig.eks("GET", "/clusters/shop-dev", Value::Null)["cluster"]["resourcesVpcConfig"]["vpcId"]
            .take();
    assert_eq!(cluster.get(balancer)["spec"]["template"]["spec"]["containers"][0]["args"][1], vpc);
    let status = || rig.run("status --env dev --detailed-exitcode");
    status().ok().says("aws-load-balancer-controller us-west-2 1.14.0 - healthy none");
    cluster.delete("/apis/storage.k8s.io/v1/storageclasses/gp3");
    status().exits(2).says("StorageClass/gp3");

    rig.run("destroy --env dev --yes").ok();
    rig.is_empty();
}
