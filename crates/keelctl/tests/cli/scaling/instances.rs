//! What happens to a group's instances.

use serde_json::json;

use super::{Account, column};
use crate::support::eventually;

pub fn versions(account: &Account) -> Vec<serde_json::Value> {
    column(&json!(account.all("EC2::Instance")), "LaunchTemplateVersion")
}

#[test]
fn old_instances_are_reported_and_replaced_only_when_asked() {
    let account = Account::live(json!({}));
    account.new_version(json!({"InstanceType": "m6i.large"}));
    account
        .converges_by(&["update asg/web: launchTemplate.version 1 -> 2"])
        .says("2 instances are of an older");
    assert_eq!(versions(&account), ["1", "1"]);
    account.run("status -f it.yaml").ok().says("2 old instances");

    account.set(json!({"instanceRefresh": {}, "instanceProtection": true}));
    account.converges().says("but protected or on standby");
    assert_eq!(versions(&account), ["1", "1"]);
    account.set(json!({"instanceRefresh": {"replaceProtected": true}, "instanceProtection": true}));
    account.converges().says("replaces 2 instances").says("instanceRefresh.replaceProtected");
    assert_eq!(versions(&account), ["2", "2"]);
}

#[test]
fn a_refresh_that_fails_says_why_and_one_that_runs_is_waited_for() {
    let account = Account::live(json!({"instanceRefresh": {}}));
    account.new_version(json!({"InstanceType": "m6i.large"}));
    account.fault(json!({"kind": "launch", "reason": "No m6i today."}));
    account.apply().exits(1).says("ended as Failed: No m6i today.");
    assert_eq!(versions(&account), ["1", "1"]);

    account.heal();
    account.change_by_hand("SuspendProcesses", &[("ScalingProcesses.member.1", "InstanceRefresh")]);
    account.change_by_hand("StartInstanceRefresh", &[]);
    assert_eq!(account.planned(), ["wait asg/web"]);
    let mut apply = account.start("apply -f it.yaml --yes");
    apply.until_it_says("% replaced");
    account.forget_calls();
    account.change_by_hand("ResumeProcesses", &[]);
    apply.finish().ok();
    assert_eq!((versions(&account), account.writes().len()), (vec![json!("2"); 2], 1));
}

#[test]
fn protection_reaches_running_instances_fifty_at_a_time() {
    let account = Account::live(json!({"minSize": 51, "maxSize": 51}));
    let protected = || column(&account.web()["Instances"], "ProtectedFromScaleIn");
    account.set(json!({"minSize": 51, "maxSize": 51, "instanceProtection": true}));
    assert_eq!(
        account.converges_with_writes(),
        [
            "CreateOrUpdateTags",
            "SetInstanceProtection",
            "SetInstanceProtection",
            "UpdateAutoScalingGroup",
        ]
    );
    assert_eq!(protected(), [true; 51]);
    account.set(json!({"minSize": 51, "maxSize": 51}));
    account.converges().says("protection is taken off 51 running instances");
    assert_eq!(protected(), [false; 51]);

    let id = account.ids("EC2::Instance").remove(0);
    account.change_by_hand(
        "SetInstanceProtection",
        &[("InstanceIds.member.1", &id), ("ProtectedFromScaleIn", "true")],
    );
    assert_eq!(account.planned(), [""; 0]);
}

#[test]
fn a_group_that_cannot_launch_is_no_success_however_often_it_is_applied() {
    let account = Account::new();
    account.set(json!({}));
    account.fault(json!({"kind": "launch", "reason": "No capacity."}));
    for _ in 0..2 {
        account.apply().exits(1).says("group web has 0 of 2 instances: No capacity.");
    }
    account.run("status -f it.yaml").ok().says("not healthy").says("No capacity.");
    account.heal();
    account.until_in_service(2);
    account.without_writes(|| account.apply().ok());
}

#[test]
fn an_instance_profile_that_aws_cannot_see_yet_is_waited_for_and_nothing_else_is() {
    let account = Account::new();
    account.new_version(json!({"IamInstanceProfile": {"Name": "late"}}));
    account.set(json!({}));
    let apply = account.start("apply -f it.yaml --yes");
    let creations =
        || account.writes().iter().filter(|it| it.starts_with("CreateAutoScalingGroup")).count();
    eventually("a second attempt", || (creations() > 1).then_some(()));
    let trust = json!({"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}}]});
    let template = json!({"Resources": {
        "Role": {"Type": "AWS::IAM::Role", "Properties": {"AssumeRolePolicyDocument": trust}},
        "Profile": {"Type": "AWS::IAM::InstanceProfile", "Properties": {"InstanceProfileName": "late", "Roles": [{"Ref": "Role"}]}},
    }});
    let fields = [
        ("StackName", "iam"),
        ("TemplateBody", &template.to_string()),
        ("Capabilities.member.1", "CAPABILITY_NAMED_IAM"),
    ];
    account.query("cloudformation", "CreateStack", &fields);
    apply.finish().ok().says("waiting for AWS to see the instance profile");

    account.new_version(json!({"KeyName": "lost"}));
    account.forget_calls();
    account.apply().exits(1).says("The key pair 'lost' does not exist");
    assert_eq!(account.writes(), ["UpdateAutoScalingGroup web"]);
}
