//! Jobs on a cluster that is running: moving its access and roles on, and renaming, scaling and
//! draining its groups.

use serde_json::{Value, json};

use super::pods::run_pod;
use super::rolling::{PODS, is_tidy};
use super::self_managed::OWN;
use super::surroundings::{Theirs, control_plane, create_stack, each};
use super::{HEAD, WEB, change_web, group, group_names, instances, live, nodes};
use crate::support::Cloud;

const POLICY: &str = "arn:aws:iam::aws:policy/AmazonS3ReadOnlyAccess";
const AGENT: &str = "addons: [{name: eks-pod-identity-agent}]\n";

#[test]
fn a_role_keeps_its_arn_from_a_service_account_to_a_pod_identity() {
    let account = |name, more| {
        format!(
            "{{metadata: {{name: {name}, namespace: default}}, attachPolicyARNs: [{POLICY}]{more}}}"
        )
    };
    let accounts = format!("[{}, {}]", account("named", ", roleName: app"), account("plain", ""));
    let cloud = live(&format!("{AGENT}iam: {{withOIDC: true, serviceAccounts: {accounts}}}\n"));
    let arn = |name: &str| {
        let account = cloud
            .kubernetes("shop")
            .get(&format!("/api/v1/namespaces/default/serviceaccounts/{name}"));
        account["metadata"]["annotations"]["eks.amazonaws.com/role-arn"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let (arns, roles) = (["named", "plain"].map(arn), cloud.ids("IAM::Role"));
    let trusts = |arn: &String| {
        let name = arn.rsplit('/').next().unwrap();
        let role = cloud.query("iam", "GetRole", &[("RoleName", name)]);
        let trust = role.split("AssumeRolePolicyDocument>").nth(1).unwrap();
        ["pods", "oidc"].map(|it| trust.contains(it))
    };
    let container = json!({"name": "a", "image": "a", "env": [{"name": "AWS_WEB_IDENTITY_TOKEN_FILE", "value": "/a"}]});
    let pod = json!({"metadata": {"name": "old"}, "spec": {"serviceAccountName": "named", "containers": [container]}});
    cloud.kubernetes("shop").create(PODS, pod);

    let identities = format!(
        "[{{namespace: default, serviceAccountName: named, roleName: app, permissionPolicyARNs: [{POLICY}], tags: {{a: b}}}}, \
          {{namespace: default, serviceAccountName: plain, roleARN: '{}'}}]",
        arns[1]
    );
    cloud.write(
        "it.yaml",
        format!("{HEAD}{AGENT}iam: {{withOIDC: true, podIdentityAssociations: {identities}}}\n"),
    );
    cloud.converges().says("a restart of 1 pod: default/old");
    assert_eq!(arns.each_ref().map(trusts), [[true, true]; 2]);
    let mut sorted = arns.clone();
    sorted.sort();
    assert_eq!(each(&cloud, "EKS::PodIdentityAssociation", "RoleArn"), sorted);
    cloud.run("export shop").ok();

    cloud.run("apply -f it.yaml --yes --prune").ok();
    assert_eq!(arns.each_ref().map(trusts), [[true, true], [true, false]]);
    cloud.kubernetes("shop").delete(&format!("{PODS}/old?gracePeriodSeconds=0"));
    cloud.run("apply -f it.yaml --yes --prune").ok();
    assert_eq!((arns.each_ref().map(trusts), cloud.ids("IAM::Role")), ([[true, false]; 2], roles));
    cloud.run("plan -f it.yaml --prune --detailed-exitcode").ok();
    cloud.is_destroyed_whole();
}

#[test]
fn a_role_that_another_service_account_names_goes_on_trusting_the_provider() {
    let other = "{metadata: {name: app-b, namespace: default}, attachRoleARN: 'arn:aws:iam::123456789012:role/app'}";
    let first = format!(
        "{{metadata: {{name: app-a, namespace: default}}, roleName: app, subjectPattern: 'app-*', attachPolicyARNs: [{POLICY}]}}"
    );
    let cloud = live(&format!("{AGENT}iam: {{withOIDC: true, serviceAccounts: [{first}]}}\n"));
    let moved = format!(
        "{{namespace: default, serviceAccountName: app-a, roleName: app, permissionPolicyARNs: [{POLICY}]}}"
    );
    cloud.write(
        "it.yaml",
        format!("{HEAD}{AGENT}iam: {{withOIDC: true, serviceAccounts: [{other}], podIdentityAssociations: [{moved}]}}\n"),
    );
    cloud.apply().ok();
    cloud.run("apply -f it.yaml --yes --prune").ok().says("for the sake of default/app-b");
    let role = cloud.query("iam", "GetRole", &[("RoleName", "app")]);
    assert!(role.split("AssumeRolePolicyDocument>").nth(1).unwrap().contains("oidc"));
}

#[test]
fn the_entries_that_match_aws_auth_can_be_pasted() {
    let cloud = live("accessConfig: {authenticationMode: API_AND_CONFIG_MAP}\n");
    let trust = json!({"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "123456789012"}}]});
    let role = |name| json!({"Type": "AWS::IAM::Role", "Properties": {"RoleName": name, "Path": "/sso/", "AssumeRolePolicyDocument": trust}});
    let template = json!({"Resources": {"A": role("admin"), "B": role("dev")}}).to_string();
    create_stack(&cloud, "people", &template, &[("Capabilities.member.2", "CAPABILITY_NAMED_IAM")]);
    let row = |name, groups| {
        format!(
            "- {{rolearn: 'arn:aws:iam::123456789012:role/{name}', username: {name}, groups: [{groups}]}}\n"
        )
    };
    let rows = row("admin", "'system:masters'")
        + &row("dev", "web, 'system:monitoring'")
        + &row("gone", "web");
    let (api, maps) = (cloud.kubernetes("shop"), "/api/v1/namespaces/kube-system/configmaps");
    api.call("DELETE", &format!("{maps}/aws-auth"), Value::Null);
    api.create(maps, json!({"metadata": {"name": "aws-auth"}, "data": {"mapRoles": rows}}));

    cloud.write(
        "it.yaml",
        format!("{HEAD}accessConfig:\n  authenticationMode: API\n  accessEntries:\n"),
    );
    let plan = cloud
        .run("plan -f it.yaml")
        .ok()
        .says("role/dev would lose the group system:monitoring")
        .says("IAM has no such role");
    let entries: Vec<_> = plan.stdout.split('`').filter(|it| it.starts_with("- {")).collect();
    assert_eq!(entries.len(), 2, "{plan}");
    entries.iter().for_each(|entry| cloud.append("it.yaml", &format!("    {entry}\n")));
    cloud.apply().exits(3).says("role/dev as system:monitoring, web").never_says("role/admin as");
    cloud.run("apply -f it.yaml --yes --allow-destroy cluster/shop/aws-auth").ok();
    let principals = each(&cloud, "EKS::AccessEntry", "PrincipalArn").join(" ");
    assert!(
        principals.contains("role/sso/admin") && principals.contains("role/sso/dev"),
        "{principals}"
    );
}

#[test]
fn a_renamed_group_is_replaced_at_its_live_size() {
    let cloud = live(WEB);
    change_web(
        &cloud,
        json!({"scalingConfig": {"desiredSize": 3}, "labels": {"addOrUpdateLabels": {"theirs": "a"}}}),
    );
    cloud.edit("it.yaml", "name: web", "name: front\n    previousName: web");
    cloud.run("plan -f it.yaml").ok().says("name web → front").never_says("not in these files");
    cloud.converges();
    let labels = &group(&cloud, "front")["Labels"];
    assert_eq!(
        (&labels["theirs"], &labels["alpha.eksctl.io/nodegroup-name"]),
        (&json!("a"), &json!("front"))
    );
    assert_eq!((group_names(&cloud), instances(&cloud).len()), (vec!["front".to_owned()], 3));
    cloud.edit("it.yaml", "    previousName: web\n", "");
    assert_eq!(cloud.planned(), [""; 0]);
    cloud.append("it.yaml", "    previousName: front\n");
    cloud.run("validate -f it.yaml").exits(1).says("`front` is the name, or the previous name");
}

fn cordoned(cloud: &Cloud) -> usize {
    nodes(cloud).iter().filter(|it| it["spec"]["unschedulable"] == true).count()
}

#[test]
fn a_group_is_scaled_and_drained_by_name() {
    for (file, name) in [(WEB, "web"), (OWN, "own")] {
        let cloud = live(&format!(
            "{}  - {{name: other, desiredCapacity: 1}}\n",
            file.replace("name: web", &format!("name: {name}"))
        ));
        let run = |verb: &str, flags: &str| cloud.run(&format!("{verb} shop/{name} --yes {flags}"));
        run("scale", "--nodes 3").ok().says("desiredCapacity 2 → 3");
        assert_eq!((instances(&cloud).len(), cloud.planned()), (4, Vec::new()));
        run("scale", "--nodes 2").ok().says("1 node drained and removed");
        cloud.without_writes(|| {
            run("scale", "--nodes 2").ok().says("No changes");
            run("scale", "--nodes 99").exits(3).says("outside its bounds");
            cloud.run("scale shop/othr --nodes 1 --yes").exits(1).says("Did you mean `other`?");
            cloud.run(&format!("drain shop/{name}")).exits(3);
        });

        let is_in_group =
            |it: &Value| it["metadata"]["labels"]["alpha.eksctl.io/nodegroup-name"] == name;
        let node = nodes(&cloud).into_iter().rfind(is_in_group).unwrap();
        run_pod(&cloud, ("bare", None), &node, json!({}));
        run("drain", "").exits(3).says("cluster/shop/pod/default/bare");
        run("drain", "--allow-destroy cluster/shop/pod/default/bare").ok();
        assert_eq!((cordoned(&cloud), cloud.kubernetes("shop").list(PODS).len()), (2, 0));
        cloud.without_writes(|| {
            run("drain", "").ok().says("No changes");
            cloud.apply().ok().says(&format!("keelctl drain shop/{name} --undo"));
        });

        // The drained nodes are no place for the pods of the last group.
        let last = nodes(&cloud).into_iter().find(|it| !is_in_group(it)).unwrap();
        run_pod(&cloud, ("site-1", Some("site")), &last, json!({}));
        cloud.run("drain shop/other --yes").exits(3).says("cluster/shop/workload/default/site");
        run("drain", "--undo").ok();
        is_tidy(&cloud);
    }
}

#[test]
fn deletion_protection_and_the_update_strategy_are_set_and_taken_away() {
    let cloud = live(&format!(
        "deletionProtection: true\n{WEB}    updateConfig: {{updateStrategy: MINIMAL}}\n"
    ));
    let strategy = || {
        cloud.eks("GET", "/clusters/shop/node-groups/web", Value::Null)["nodegroup"]["updateConfig"]
            .take()
    };
    assert_eq!(control_plane(&cloud)["deletionProtection"], true);
    assert_eq!(strategy(), json!({"maxUnavailable": 1, "updateStrategy": "MINIMAL"}));
    let exported = cloud.run("export shop").ok().stdout;
    assert!(
        exported.contains("deletionProtection: true") && exported.contains("MINIMAL"),
        "{exported}"
    );

    cloud.write("it.yaml", format!("{HEAD}{WEB}"));
    cloud.converges();
    assert_eq!(strategy()["updateStrategy"], "DEFAULT");
    cloud.without_writes(|| {
        cloud.run("destroy -f it.yaml --yes").exits(3).says("deletionProtection: false")
    });
    cloud.append("it.yaml", "deletionProtection: false\n");
    cloud.converges_by(&["update cluster/shop: deletionProtection true -> false"]);
    cloud.is_destroyed_whole();
}

#[test]
fn a_subnet_that_is_added_is_a_default_for_new_groups_only() {
    let cloud = Theirs::of("us-west-2", include_str!("adopted/ground.yaml"));
    let groups =
        "managedNodeGroups:\n  - {name: old, privateNetworking: true, desiredCapacity: 0}\n";
    cloud.declare(&format!("vpc: {{subnets: {{private: {{a: {{id: ((PrivateA))}}, b: {{id: ((PrivateB))}}}}}}}}\n{groups}"));
    cloud.converges();
    cloud.edit("it.yaml", "private: {", &cloud.fill("private: {c: {id: ((IntraA))}, "));
    cloud.append("it.yaml", "  - {name: new, privateNetworking: true, desiredCapacity: 0}\n");
    cloud.converges_by(&["create cluster/shop/nodegroup/new"]);
    assert_eq!(
        ["old", "new"].map(|it| group(&cloud, it)["Subnets"].as_array().unwrap().len()),
        [2, 3]
    );
}
