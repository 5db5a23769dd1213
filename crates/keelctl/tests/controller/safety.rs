//! Nothing is destroyed, taken over or reached unless that was asked for and is allowed.

use serde_json::{Value, json};

use crate::rig::{QUEUE, Rig, SETTING, STACKS, condition};
use crate::support::{Cloud, Server, eventually};

const APPROVE: &str = "keelctl/approve";

fn plan_id(object: &Value) -> &str {
    object["status"]["pendingPlan"]["id"].as_str().unwrap()
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn destroying_data_waits_for_the_approval_of_that_very_plan() {
    let rig = Rig::new("approval", QUEUE);
    let controller = rig.controller("");
    let commit = |queue| rig.commit(&[("template.yaml", &QUEUE.replace("jobs", queue))]);
    let waits_at = |revision: String| {
        rig.until("shop", |it| {
            it["status"]["lastAttemptedRevision"] == revision.as_str()
                && it["status"]["pendingPlan"].is_object()
        })
    };
    rig.declare(
        "shop",
        json!({"interval": "1s", "terminationProtection": true, "destroyStackOnDeletion": true}),
    );
    rig.ready("shop");
    let first = waits_at(commit("tasks"));
    rig.says(
        "shop",
        "ApprovalRequired",
        &format!(
            "is replaced. To approve this plan, annotate the object: {APPROVE}={}",
            plan_id(&first)
        ),
    );
    assert_eq!(condition(&first, "Stalled")["reason"], "ApprovalRequired");
    let change = json!({
        "address": "stack/shop/Queue", "action": "replace", "details": [r#"QueueName: "jobs" → "tasks""#],
        "destroys": ["stack/shop/Queue (AWS::SQS::Queue) is replaced"],
    });
    assert_eq!(first["status"]["pendingPlan"]["changes"][0], change);
    rig.cloud.without_writes(|| {
        eventually("two checks", || (rig.cloud.calls().len() >= 2).then_some(()))
    });

    // Another plan has another ID, and the same plan keeps its own through commits and restarts.
    let second = waits_at(commit("chores"));
    rig.annotate("shop", APPROVE, plan_id(&first));
    assert_ne!(plan_id(&rig.reconcile("shop")), plan_id(&first));
    drop(controller);
    let _controller = rig.controller("");
    assert_eq!(plan_id(&waits_at(commit("chores"))), plan_id(&second));
    assert_eq!(
        (rig.accepted("ExecuteChangeSet").len(), &rig.cloud.the("SQS::Queue")["QueueName"]),
        (0, &json!("jobs"))
    );
    rig.annotate("shop", APPROVE, plan_id(&second));
    assert_eq!(rig.ready("shop")["status"]["pendingPlan"], Value::Null);
    assert_eq!(rig.cloud.the("SQS::Queue")["QueueName"], "chores");

    rig.delete("shop");
    let last = rig.says("shop", "ApprovalRequired", "termination protection");
    assert_eq!(rig.accepted("DeleteStack"), [0; 0]);
    rig.annotate("shop", APPROVE, plan_id(&last));
    rig.until_gone("shop");
    assert_eq!(rig.cloud.ids("SQS::Queue"), [""; 0]);
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn one_approval_covers_a_plan_that_also_changes_protection() {
    let rig = Rig::new("once", QUEUE);
    let _controller = rig.controller("");
    rig.declare("shop", json!({}));
    rig.ready("shop");
    rig.commit(&[("template.yaml", QUEUE), ("tasks.yaml", &QUEUE.replace("jobs", "tasks"))]);
    rig.edit("shop", json!({"templatePath": "tasks.yaml", "terminationProtection": true}));
    let waiting = rig.says("shop", "ApprovalRequired", "is replaced");
    rig.annotate("shop", APPROVE, plan_id(&waiting));
    rig.ready("shop");
    assert_eq!(rig.cloud.the("SQS::Queue")["QueueName"], "tasks");
    assert_eq!(rig.accepted("UpdateTerminationProtection").len(), 1);
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn a_stack_whose_export_is_imported_outlives_its_importer() {
    let exporter = SETTING.replace("!Ref Setting}", "!Ref Setting, Export: {Name: setting}}");
    let rig = Rig::new("exports", &exporter);
    let _controller = rig.controller("");
    rig.declare("shop", json!({"destroyStackOnDeletion": true}));
    rig.ready("shop");
    let importer = SETTING.replace("!Ref Value", "!ImportValue setting");
    let stack = ("StackName", "importer");
    rig.cloud.query("cloudformation", "CreateStack", &[stack, ("TemplateBody", &importer)]);
    rig.cloud.until_stack_is("importer", "CREATE_COMPLETE");
    rig.cloud.without_writes(|| {
        rig.delete("shop");
        rig.says("shop", "UnexpectedStatus", "its exports are imported by importer");
    });
    rig.cloud.query("cloudformation", "DeleteStack", &[stack]);
    rig.until_gone("shop");
    assert_eq!(rig.cloud.stack("shop"), Value::Null);
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn two_objects_never_own_one_stack() {
    let rig = Rig::new("owners", SETTING);
    rig.cluster.namespace("owners-far");
    let names = ["owners/shop", "owners-far/shop"];
    for name in names {
        let parameters = json!([{"key": "Value", "value": name}]);
        rig.declare(name, json!({"stackParameters": parameters, "destroyStackOnDeletion": true}));
        rig.annotate(name, "keelctl/adopt", "true");
    }
    let _controller = rig.controller("--allow-adoption");
    let is_ready = |name: &&str| condition(&rig.get(STACKS, name), "Ready")["status"] == "True";
    let owner = eventually("an owner", || names.into_iter().find(is_ready));
    let other = names.into_iter().find(|name| *name != owner).unwrap();
    rig.says(other, "OwnershipConflict", &format!("belongs to CloudFormationStack {owner}"));
    assert_eq!(rig.cloud.writes(), ["CreateChangeSet shop", "ExecuteChangeSet shop"]);
    rig.cloud.without_writes(|| {
        rig.delete(other);
        rig.until_gone(other);
    });
    assert_eq!(rig.value("shop"), owner);
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn nor_do_two_objects_in_different_shards() {
    let rig = Rig::new("rivals", SETTING);
    let shards = ["rivals-a", "rivals-b"];
    let stacks = ["first", "second", "third"];
    for shard in shards {
        rig.cluster.namespace(shard);
        for stack in stacks {
            let name = format!("{shard}/{stack}");
            let parameters = json!([{"key": "Value", "value": shard}]);
            let spec = json!({"stackParameters": parameters, "retryInterval": "1s"});
            rig.declare(&name, spec);
            rig.call("PATCH", STACKS, &name, json!({"metadata": {"labels": {"shard": shard}}}));
        }
    }
    // Both see no stack, and then ask for a change set of the same name.
    rig.cloud.fault(json!({"kind": "call", "action": "CreateChangeSet", "effect": "accessDenied"}));
    let _controllers = shards.map(|shard| {
        Server::start(&mut rig.command(&format!("--watch-label-selector=shard={shard}")))
    });
    for (shard, stack) in shards.iter().flat_map(|shard| stacks.map(|stack| (shard, stack))) {
        rig.says(&format!("{shard}/{stack}"), "CloudFormationApiCallFailed", "");
    }
    rig.cloud.heal();
    rig.cloud.fault(json!({"kind": "latency", "ms": 600}));

    for stack in stacks {
        let object = |shard| format!("{shard}/{stack}");
        let is_ready = |it| condition(&rig.get(STACKS, &object(it)), "Ready")["status"] == "True";
        let owner = eventually("an owner", || shards.into_iter().find(|shard| is_ready(*shard)));
        let other = shards.into_iter().find(|shard| *shard != owner).unwrap();
        let whose = format!("belongs to CloudFormationStack {}", object(owner));
        rig.says(&object(other), "OwnershipConflict", &whose);
        assert_eq!(rig.value(stack), owner);
    }
    assert_eq!(rig.accepted("ExecuteChangeSet").len(), stacks.len());
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn adoption_takes_the_annotation_and_the_flag() {
    let rig = Rig::new("adoption", SETTING);
    rig.cloud.query(
        "cloudformation",
        "CreateStack",
        &[("StackName", "stranger"), ("TemplateBody", SETTING)],
    );
    // The command line leaves the namespace out of the tags if the manifest does.
    rig.cloud.write("template.yaml", SETTING);
    rig.cloud.write("it.yaml", "{apiVersion: cloudformation.contrib.fluxcd.io/v1alpha1, kind: CloudFormationStack, metadata: {name: shop}, spec: {}}");
    rig.cloud.apply().ok();
    rig.cloud.without_writes(|| {
        let controller = rig.controller("");
        rig.declare("shop", json!({}));
        rig.declare("stranger", json!({}));
        rig.annotate("stranger", "keelctl/adopt", "true");
        rig.says("shop", "OwnershipConflict", "--allow-adoption");
        assert_eq!(condition(&rig.reconcile("stranger"), "Ready")["reason"], "OwnershipConflict");
        drop(controller);
    });
    let _controller = rig.controller("--allow-adoption");
    rig.ready("stranger");
    assert_eq!(condition(&rig.reconcile("shop"), "Ready")["reason"], "OwnershipConflict");
    rig.annotate("shop", "keelctl/adopt", "true");
    rig.ready("shop");
    assert_eq!(Cloud::tags(&rig.cloud.stack("shop"))["cfn-flux-controller/namespace"], "adoption");
    // One with no object's tags is adopted by a record, which touches no resource.
    assert_eq!(rig.cloud.stack("stranger")["StackStatus"], "CREATE_COMPLETE");
    rig.cloud.run("stack list").ok().says("CloudFormationStack adoption/stranger");
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn a_deletion_that_waits_for_a_running_stack_can_be_called_off() {
    let rig = Rig::new("regret", SETTING);
    let _controller = rig.controller("");
    rig.cloud.fault(json!({"kind": "hold"}));
    rig.declare("shop", json!({"destroyStackOnDeletion": true}));
    rig.cloud.until_stack_is("shop", "CREATE_IN_PROGRESS");
    rig.delete("shop");
    rig.says("shop", "Progressing", "waiting for the running operation");
    rig.edit("shop", json!({"destroyStackOnDeletion": false}));
    rig.until_gone("shop");
    rig.cloud.heal();
    rig.cloud.until_stack_is("shop", "CREATE_COMPLETE");
    assert_eq!(rig.accepted("DeleteStack"), [0; 0]);
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn regions_and_roles_are_those_that_the_operator_allows() {
    let rig = Rig::new("roles", SETTING);
    let role = |name| format!("arn:aws:iam::123456789012:role/{name}");
    let rules = format!("roles={},others={}", role("shop-*"), role("admin"));
    let _controller = rig.controller(&format!("--allowed-regions=eu-* --allowed-roles={rules}"));
    let output =
        json!({"stackOutput": {"stackName": "a", "outputKey": "B", "region": "us-east-1"}});
    for (name, mut spec, words) in [
        ("far", json!({"region": "us-east-1"}), "--allowed-regions"),
        ("odd", json!({"region": "eu-west-1.example"}), "is not a region"),
        (
            "reader",
            json!({"stackParameters": [{"key": "Value", "valueFrom": output}]}),
            "--allowed-regions",
        ),
        ("passer", json!({"roleARN": role("admin")}), "--allowed-roles for namespace roles"),
        ("assumer", json!({"assumeRoleARN": role("admin")}), "--allowed-roles for namespace roles"),
    ] {
        spec["destroyStackOnDeletion"] = true.into();
        rig.declare(name, spec);
        rig.says(name, "AccessDenied", words);
        rig.delete(name);
        rig.until_gone(name);
    }
    assert_eq!(rig.cloud.calls(), [Value::Null; 0]);

    rig.declare("shop", json!({"region": "eu-north-1", "assumeRoleARN": role("shop-deploy")}));
    rig.says("shop", "CloudFormationApiCallFailed", "sts:AssumeRole");
    assert!(rig.cloud.calls().iter().all(|call| call["action"] == "AssumeRole"));
    let trust = json!({"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"AWS": "123456789012"}}]});
    let roles = json!({"Resources": {"Role": {"Type": "AWS::IAM::Role", "Properties": {"RoleName": "shop-deploy", "AssumeRolePolicyDocument": trust}}}});
    rig.cloud.write("roles.json", roles.to_string());
    rig.cloud.run("stack deploy roles --template-file roles.json --capabilities CAPABILITY_NAMED_IAM --yes").ok();
    let change_set = rig.ready("shop")["status"]["lastAppliedChangeSet"].clone();
    assert!(change_set.as_str().unwrap().contains(":eu-north-1:"));
    assert_eq!(rig.accepted("AssumeRole").len(), 1);
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn a_key_is_neither_removed_nor_deleted_while_a_cluster_uses_it() {
    let with_key = format!("{QUEUE}  Key: {{Type: AWS::KMS::Key}}\n");
    let rig = Rig::new("keys", &with_key);
    let _controller = rig.controller("");
    rig.declare("base", json!({"destroyStackOnDeletion": true, "retryInterval": "1s"}));
    rig.ready("base");
    let key = &rig.cloud.ids("KMS::Key")[0];
    let cluster = json!({
        "apiVersion": "eksctl.io/v1alpha5", "kind": "ClusterConfig",
        "metadata": {"name": "shop", "region": "us-west-2"},
        "secretsEncryption": {"keyARN": format!("arn:aws:kms:us-west-2:123456789012:key/{key}")},
    });
    rig.cloud.write("it.yaml", cluster.to_string());
    rig.cloud.apply().ok();

    rig.cloud.forget_calls();
    rig.commit(&[("template.yaml", QUEUE)]);
    rig.says("base", "UnexpectedStatus", "cluster shop uses what would go: Key");
    rig.delete("base");
    rig.says("base", "UnexpectedStatus", "cluster shop uses what would go: Key");
    assert_eq!([rig.accepted("ExecuteChangeSet"), rig.accepted("DeleteStack")], [[0; 0]; 2]);

    rig.cloud.run("destroy -f it.yaml --yes").ok();
    rig.until_gone("base");
    assert_eq!(rig.cloud.ids("SQS::Queue"), [""; 0]);
}

#[test]
#[ignore = "needs apiserver, data, kubectl"]
fn a_deleted_objects_stack_stays_until_its_moved_resource_is_taken() {
    let template = "Resources: {Jobs: {Type: AWS::SQS::Queue}}";
    let rig = Rig::new("moves", template);
    let _controller = rig.controller("");
    rig.declare("old", json!({"destroyStackOnDeletion": true}));
    rig.ready("old");
    let queues = rig.cloud.ids("SQS::Queue");
    let moved = json!([{"from": "stack/old/Jobs", "to": "Jobs"}]);
    rig.declare("new", json!({"moved": moved, "dependsOn": [{"name": "absent"}]}));
    rig.says("new", "DependencyNotReady", "absent");
    rig.delete("old");
    rig.says("old", "DependencyNotReady", "once stack new has taken Jobs");

    rig.edit("new", json!({"dependsOn": null}));
    rig.ready("new");
    rig.until_gone("old");
    assert_eq!(rig.cloud.ids("SQS::Queue"), queues);
}
