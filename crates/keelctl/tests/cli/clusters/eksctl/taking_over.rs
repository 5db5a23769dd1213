//! eksctl makes a cluster, keelctl edits it, and eksctl has it back.

use serde_json::{Value, json};

use super::{Eksctl, edits_in_place, everything, has_empty_plan, is_taken_over};
use crate::clusters::surroundings::{Theirs, add_by_hand, each, stack_template};
use crate::clusters::{HEAD, WEB, group, instances};
use crate::support::Cloud;

const OWN: &str = "\
nodeGroups:
  - name: own
    minSize: 1
    desiredCapacity: 2
    maxSize: 4
";

fn made_by(eksctl: &Eksctl, body: &str) -> Cloud {
    let cloud = Cloud::with(&format!("{HEAD}{body}"));
    eksctl.create(&cloud).ok();
    is_taken_over(&cloud);
    cloud
}

fn is_given_back(eksctl: &Eksctl, cloud: &Cloud, groups: &[&str]) {
    eksctl.lists_and_scales(cloud, groups);
    eksctl.deletes(cloud);
    cloud.is_empty();
}

#[test]
#[ignore = "needs eksctl"]
fn a_cluster_with_a_managed_group() {
    let eksctl = Eksctl::find();
    let cloud =
        made_by(&eksctl, &format!("  tags: {{team: data}}\n{WEB}    labels: {{role: web}}\n"));

    cloud.append("it.yaml", "    iam: {withAddonPolicies: {externalDNS: true}}\n");
    let stack = "eksctl-shop-nodegroup-web";
    let before = stack_template(&cloud, stack);
    cloud.forget_calls();
    edits_in_place(
        &cloud,
        &["update cluster/shop/nodegroup/web: iam.withAddonPolicies.externalDNS null -> true"],
    );
    let executed: Vec<_> = cloud
        .writes()
        .into_iter()
        .filter(|it| !it.contains("ChangeSet ") || it.starts_with("Execute"))
        .collect();
    assert_eq!(executed, [format!("ExecuteChangeSet {stack}")]);
    for id in ["LaunchTemplate", "ManagedNodeGroup"] {
        let properties = format!("/Resources/{id}/Properties");
        assert_eq!(stack_template(&cloud, stack).pointer(&properties), before.pointer(&properties));
    }

    cloud.edit("it.yaml", "role: web", "role: edge");
    cloud.append("it.yaml", "cloudWatch: {clusterLogging: {enableTypes: [audit]}}\n");
    edits_in_place(
        &cloud,
        &[
            r#"update cluster/shop: clusterLogging.enableTypes null -> ["audit"]"#,
            "update cluster/shop/nodegroup/web: labels.role web -> edge",
        ],
    );
    is_given_back(&eksctl, &cloud, &["web"]);
}

#[test]
#[ignore = "needs eksctl"]
fn a_cluster_with_a_self_managed_group() {
    let eksctl = Eksctl::find();
    let cloud = made_by(&eksctl, OWN);
    let policy = || {
        stack_template(&cloud, "eksctl-shop-nodegroup-own")["Resources"]["NodeGroup"]["UpdatePolicy"].take()
    };
    assert!(policy().is_object());

    cloud.edit("it.yaml", "maxSize: 4", "maxSize: 5");
    cloud.run("plan -f it.yaml").ok().says("rolling-update policy is removed");
    edits_in_place(&cloud, &["update cluster/shop/nodegroup/own: maxSize 4 -> 5"])
        .says("remove the update policy of own");
    assert_eq!(policy(), Value::Null);

    let old = instances(&cloud);
    cloud.append("it.yaml", "    volumeSize: 100\n");
    cloud.converges().never_says("rolling-update").says("2 nodes drained and replaced");
    assert!(instances(&cloud).iter().all(|id| !old.contains(id)));
    is_given_back(&eksctl, &cloud, &["own"]);
}

#[test]
#[ignore = "needs eksctl"]
fn a_cluster_with_service_accounts() {
    let eksctl = Eksctl::find();
    let accounts = "\
iam:
  withOIDC: true
  serviceAccounts:
    - metadata: {name: reader, namespace: apps, labels: {tier: back}}
      attachPolicyARNs: [arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess]
    - metadata: {name: scaler, namespace: kube-system}
      wellKnownPolicies: {autoScaler: true}
";
    let cloud = made_by(&eksctl, &format!("{WEB}{accounts}"));
    cloud.edit("it.yaml", "autoScaler: true", "autoScaler: true, externalDNS: true");
    cloud.append(
        "it.yaml",
        "    - {metadata: {name: dns}, wellKnownPolicies: {certManager: true}}\n",
    );
    edits_in_place(
        &cloud,
        &[
            r#"update cluster/shop/serviceaccount/kube-system/scaler/role: wellKnownPolicies ["AutoScaling"] -> ["AutoScaling","ExternalDNSChangeSet","ExternalDNSHostedZones"]"#,
            "create cluster/shop/serviceaccount/default/dns/role",
            "create cluster/shop/serviceaccount/default/dns",
        ],
    );
    assert_eq!(
        eksctl.lists(&cloud, "iamserviceaccounts", "/metadata/name"),
        ["dns", "reader", "scaler"]
    );
    is_given_back(&eksctl, &cloud, &["web"]);
}

#[test]
#[ignore = "needs eksctl"]
fn a_cluster_on_fargate() {
    let eksctl = Eksctl::find();
    let cloud = made_by(
        &eksctl,
        "fargateProfiles:\n  - {name: system, selectors: [{namespace: default}, {namespace: kube-system}]}\n",
    );
    cloud.append("it.yaml", "  - {name: jobs, selectors: [{namespace: jobs}]}\n");
    edits_in_place(&cloud, &["create cluster/shop/fargateprofile/jobs"]);
    assert_eq!(eksctl.lists(&cloud, "fargateprofiles", "/name"), ["jobs", "system"]);
    eksctl.deletes(&cloud);
    cloud.is_empty();
}

#[test]
#[ignore = "needs eksctl"]
fn a_cluster_in_a_vpc_that_was_there() {
    let eksctl = Eksctl::find();
    let theirs = Theirs::new();
    let (network, all) = (theirs.network(), everything(&theirs));
    let vpc = "vpc: {id: ((Vpc)), subnets: {private: {us-west-2a: {id: ((PrivateA))}, us-west-2b: {id: ((PrivateB))}}}}\n";
    theirs.declare(&format!(
        "{vpc}{OWN}    privateNetworking: true\n{WEB}    privateNetworking: true\n"
    ));
    eksctl.create(&theirs).ok();
    is_taken_over(&theirs);

    theirs.append("it.yaml", "    taints: [{key: web, effect: NoSchedule}]\n");
    theirs.edit(
        "it.yaml",
        "vpc: {",
        "vpc: {clusterEndpoints: {publicAccess: true, privateAccess: true}, ",
    );
    edits_in_place(
        &theirs,
        &[
            "update cluster/shop: clusterEndpoints.privateAccess false -> true",
            "update cluster/shop/nodegroup/web: taints.web null -> :NoSchedule",
        ],
    );
    eksctl.lists_and_scales(&theirs, &["own", "web"]);
    eksctl.deletes(&theirs);
    assert_eq!((theirs.network(), everything(&theirs)), (network, all));
}

#[test]
#[ignore = "needs eksctl"]
fn what_eksctl_moved_outside_the_stacks_and_what_was_added_by_hand_outlives_an_edit() {
    let eksctl = Eksctl::find();
    let cloud = Cloud::with(&format!("{HEAD}  version: '1.34'\n{OWN}{WEB}"));
    cloud.fault(json!({"kind": "olderImages"}));
    eksctl.create(&cloud).ok();
    cloud.heal();
    cloud.edit("it.yaml", "  version: '1.34'\n", "");
    let stacks =
        ["cluster", "nodegroup-own", "nodegroup-web"].map(|it| format!("eksctl-shop-{it}"));
    stacks.iter().for_each(|stack| add_by_hand(&cloud, stack));
    eksctl.run(&cloud, "upgrade cluster --name shop --version 1.35 --approve").ok();
    eksctl.lists_and_scales(&cloud, &["own", "web"]);
    let moved = |cloud: &Cloud| {
        let web = group(cloud, "web");
        json!([
            cloud.the("EKS::Cluster")["Version"],
            web["Version"],
            web["ReleaseVersion"],
            each(cloud, "EC2::Instance", "ImageId")
        ])
    };
    let before = moved(&cloud);
    assert_eq!(
        (&before[0], &before[1], instances(&cloud).len()),
        (&json!("1.35"), &json!("1.34"), 6)
    );

    cloud.edit(
        "it.yaml",
        "maxSize: 4\n",
        "maxSize: 4\n    asgMetricsCollection: [{granularity: 1Minute, metrics: [GroupMinSize]}]\n",
    );
    cloud.append("it.yaml", "    labels: {role: web}\nvpc: {extraCIDRs: [10.9.0.0/16]}\n");
    edits_in_place(
        &cloud,
        &[
            r#"update cluster/shop/vpc: extraCIDRs null -> ["10.9.0.0/16"]"#,
            "update cluster/shop/nodegroup/web: labels.role null -> web",
            r#"update cluster/shop/nodegroup/own: asgMetricsCollection null -> ["GroupMinSize"]"#,
        ],
    );
    assert_eq!((moved(&cloud), cloud.all("SNS::Topic").len()), (before, 3));
    crate::clusters::export::exports_an_empty_plan(&cloud, "shop")
        .says("metadata.version is left out");

    cloud.edit("it.yaml", HEAD, &format!("{HEAD}  version: '1.36'\n"));
    cloud.converges();
    assert!(eksctl.lists(&cloud, "nodegroups", "/Version").iter().all(|it| it.starts_with("1.36")));
    has_empty_plan(&cloud);
    cloud.is_destroyed_whole();
}
