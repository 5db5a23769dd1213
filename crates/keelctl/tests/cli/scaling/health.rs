//! Health checks, and the warm-up that gives them time to stop a refresh.

use serde_json::{Value, json};

use super::instances::versions;
use super::{Account, column};

fn checks(account: &Account) -> Value {
    let web = account.web();
    json!([web["HealthCheckType"], web["HealthCheckGracePeriod"].to_string().replace('"', "")])
}

#[test]
fn an_image_that_boots_and_does_not_serve_replaces_no_instance() {
    let account = Account::live(json!({"loadBalancers": [{"name": "lb2"}], "instanceRefresh": {}}));
    assert_eq!(checks(&account), json!(["ELB", "300"]));
    let members = || column(&account.web()["Instances"], "InstanceId");
    let old = members();
    account.new_version(json!({"InstanceType": "m6i.large"}));
    account.fault(json!({"kind": "nodes", "nodegroup": "web"}));
    account.apply().exits(1).says("failing their ELB health checks");
    account.until_in_service(2);
    assert_eq!(members(), old);
}

#[test]
fn a_refresh_warms_up_for_five_minutes_or_as_long_as_the_group_says() {
    let account = Account::live(json!({"instanceRefresh": {}, "healthCheckGracePeriod": 0}));
    let sent = || {
        let fields = [("AutoScalingGroupName", "web"), ("MaxRecords", "1")];
        let reply = account.query("autoscaling", "DescribeInstanceRefreshes", &fields);
        reply.split("InstanceWarmup>").nth(1).unwrap().trim_end_matches("</").to_owned()
    };
    account.new_version(json!({"InstanceType": "m6i.large"}));
    account.converges().says("instanceRefresh.instanceWarmup");
    assert_eq!((sent(), versions(&account)), ("300".to_owned(), vec![json!("2"); 2]));

    account.change_by_hand("UpdateAutoScalingGroup", &[("DefaultInstanceWarmup", "420")]);
    account.new_version(json!({"InstanceType": "c5.large"}));
    account.converges();
    assert_eq!(sent(), "420");
}

#[test]
fn a_live_group_gets_a_health_check_only_when_asked_and_then_with_a_grace_period() {
    let account = Account::new();
    account.create_by_hand(&[("LaunchTemplate.LaunchTemplateName", "workers")]);
    let set = |kind: Value| {
        account.set(json!({"loadBalancers": [{"name": "lb2"}], "healthCheckType": kind}));
    };
    set(Value::Null);
    account.run("apply -f it.yaml --yes --adopt").ok();
    assert_eq!(checks(&account), json!(["EC2", "0"]));

    set(json!("ELB, EC2"));
    account.converges_by(&[
        "update asg/web: healthCheckType EC2 -> ELB; healthCheckGracePeriod 0 -> 300",
    ]);
    set(json!("EC2"));
    account.converges();
    assert_eq!(checks(&account), json!(["EC2", "300"]));
}

#[test]
fn a_group_that_stays_unhealthy_or_short_is_no_success() {
    let account = Account::live(json!({}));
    account
        .change_by_hand("SuspendProcesses", &[("ScalingProcesses.member.1", "ReplaceUnhealthy")]);
    let id = account.ids("EC2::Instance").remove(0);
    let fields = [("InstanceId", id.as_str()), ("HealthStatus", "Unhealthy")];
    account.query("autoscaling", "SetInstanceHealth", &fields);
    account.apply().exits(1).says(&format!("has 1 of 2 instances: health checks fail on {id}"));

    account.change_by_hand("ResumeProcesses", &[]);
    account.apply().ok();
    account.change_by_hand("SuspendProcesses", &[("ScalingProcesses.member.1", "Launch")]);
    account.set(json!({"minSize": 3}));
    account.apply().exits(1).says("someone has suspended Launch");
}
