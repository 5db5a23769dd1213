//! The `karpenter` section, with a stand-in for its chart. The tests play its controller.

use serde_json::{Value, json};

use super::rig::{CLUSTER, Rig};
use crate::support::{Cloud, eventually};

const ADDRESS: &str = "cluster/shop/release/karpenter/karpenter";
const STACK: (&str, &str) = ("StackName", "launched");
const POOLS: &str = "/apis/karpenter.sh/v1/nodepools";
const DEPLOYMENT: &str = "/apis/apps/v1/namespaces/karpenter/deployments/karpenter";

fn values(rig: &Rig) -> Value {
    rig.helm("get values karpenter --namespace karpenter -o json").ok().json()
}

/// Makes a NodePool, and launches an instance for it.
fn launch(rig: &Rig) {
    let pool = json!({"apiVersion": "karpenter.sh/v1", "kind": "NodePool", "metadata": {"name": "general"}});
    rig.kubernetes("shop").create(POOLS, pool);
    let node = rig.all("EC2::Instance").remove(0);
    let tags = [("kubernetes.io/cluster/shop", "owned"), ("karpenter.sh/nodepool", "general")]
        .map(|(key, value)| json!({"Key": key, "Value": value, "PropagateAtLaunch": true}));
    let data = json!({"ImageId": node["ImageId"], "InstanceType": "m5.large"});
    // The sandbox launches instances only for groups.
    let template = json!({"Resources": {
        "Launch": {"Type": "AWS::EC2::LaunchTemplate", "Properties": {"LaunchTemplateData": data}},
        "Group": {"Type": "AWS::AutoScaling::AutoScalingGroup", "Properties": {
            "MinSize": "1", "MaxSize": "1", "Tags": tags, "VPCZoneIdentifier": [node["SubnetId"]],
            "LaunchTemplate": {"LaunchTemplateId": {"Ref": "Launch"}, "Version": "1"},
        }},
    }});
    rig.query("cloudformation", "CreateStack", &[STACK, ("TemplateBody", &template.to_string())]);
    eventually("the instance", || (rig.all("EC2::Instance").len() == 2).then_some(()));
}

/// Runs a command that has to wait for the instance, which ends once its pool is gone.
fn ends_instance(rig: &Rig, command: &str) {
    rig.forget_calls();
    let mut run = rig.start(command);
    run.until_it_says("waiting for 1 instance to end");
    eventually("the pool's deletion", || {
        rig.kubernetes("shop").list(POOLS).is_empty().then_some(())
    });
    assert!(rig.has(DEPLOYMENT) && !rig.writes().iter().any(|it| it.starts_with("DeleteStack")));
    rig.query("cloudformation", "DeleteStack", &[STACK]);
    run.finish().ok();
}

#[test]
#[ignore = "needs apiserver, helm"]
fn its_chart_comes_with_a_new_cluster_by_pod_identity_and_goes_with_prune_after_its_nodes() {
    let rig = Rig::new();
    rig.publish("karpenter", "1.8.1");
    let section = "karpenter: {version: 1.8.1, withSpotInterruptionQueue: true}\n";
    rig.write("it.yaml", [CLUSTER, "addons: [{name: eks-pod-identity-agent}]\n", section].concat());
    rig.apply("").ok();
    rig.sign_in();
    let endpoint = rig.eks("GET", "/clusters/shop", Value::Null)["cluster"]["endpoint"].take();
    let given = values(&rig);
    assert_eq!(
        [&given["settings"]["clusterEndpoint"], &given["settings"]["interruptionQueue"]],
        [&endpoint, &json!("shop")]
    );
    assert_eq!(given["serviceAccount"], json!({"create": false, "name": "karpenter"}));
    assert_eq!(
        (rig.all("EKS::PodIdentityAssociation").len(), rig.all("IAM::OIDCProvider").len()),
        (1, 0)
    );
    assert_eq!(rig.planned("--prune"), [""; 0]);

    // A HelmRelease takes its place, and keeps the section's values under its own.
    let (plain, mirror) = (rig.read("it.yaml"), &rig.repository.address);
    rig.append("it.yaml", &format!(
        "---\napiVersion: keelctl/v1alpha1\nkind: HelmRelease\nmetadata: {{name: karpenter}}\n\
         spec: {{cluster: shop, chart: 'oci://{mirror}/mirror/karpenter', version: 1.8.1, values: {{logLevel: debug}}}}\n"
    ));
    assert_eq!(rig.planned(""), [format!("update {ADDRESS}: values.logLevel null -> debug")]);
    rig.apply("").ok();

    rig.write("it.yaml", plain.replace(section, ""));
    launch(&rig);
    rig.run("plan -f it.yaml --detailed-exitcode").ok().says("left alone (--prune removes it)");
    rig.apply("--prune").exits(3).says("--allow-destroy cluster/shop/karpenter/nodepools");
    ends_instance(&rig, "apply -f it.yaml --yes --prune --allow-destroy cluster/shop/karpenter");
    assert!(!rig.has(DEPLOYMENT) && rig.all("EKS::PodIdentityAssociation").is_empty());
    assert!(!rig.ids("CloudFormation::Stack").concat().contains("karpenter"));
}

#[test]
#[ignore = "needs apiserver, helm"]
fn eksctls_release_is_taken_over_with_an_empty_plan_and_a_destroy_ends_its_nodes_first() {
    let rig = Rig::new();
    ["1.8.1", "1.9.0"].iter().for_each(|version| rig.publish("karpenter", version));
    let section = "iam: {withOIDC: true}\nkarpenter: {version: 1.8.1, createServiceAccount: true, withSpotInterruptionQueue: true}\n";
    rig.write("it.yaml", [CLUSTER, section].concat());
    rig.apply(&format!("--exclude {ADDRESS}")).ok();
    assert!(!rig.path("helm.log").exists());
    rig.sign_in();

    let endpoint = rig.eks("GET", "/clusters/shop", Value::Null)["cluster"]["endpoint"].take();
    let (profile, role) = (
        "eksctl-KarpenterNodeInstanceProfile-shop",
        "arn:aws:iam::123456789012:role/eksctl-shop-iamservice-role",
    );
    let mut theirs = json!({
        "clusterName": "shop", "clusterEndpoint": endpoint, "aws": {"defaultInstanceProfile": profile},
        "settings": {"defaultInstanceProfile": profile, "clusterName": "shop", "clusterEndpoint": endpoint, "interruptionQueueName": "shop"},
        "serviceAccount": {"create": true, "annotations": {"eks.amazonaws.com/role-arn": role}, "name": "karpenter"},
        "logLevel": "debug",
    });
    rig.write("theirs.json", theirs.to_string());
    rig.helm("install karpenter packages/karpenter-1.8.1.tgz --namespace karpenter --create-namespace --wait -f theirs.json").ok();
    rig.without_writes(|| Cloud::apply(&rig)).ok().says("No changes.").never_says("release/");

    rig.edit("it.yaml", "1.8.1", "1.9.0");
    let upgrade = format!(
        "update {ADDRESS}: version 1.8.1 -> 1.9.0; values.settings.interruptionQueue null -> shop"
    );
    assert_eq!(rig.planned(""), [upgrade]);
    rig.apply("").ok();
    theirs["settings"]["interruptionQueue"] = "shop".into();
    assert_eq!(values(&rig), theirs);

    launch(&rig);
    ends_instance(&rig, "destroy -f it.yaml --yes");
    rig.is_empty();
}
