//! Each field is set, changed and dropped, by the calls that AWS wants.

use serde_json::{Value, json};

use super::{Account, column};
use crate::support::{Cloud, repository};

#[test]
fn the_example_from_creation_to_destruction() {
    let cloud = Cloud::new();
    let read = |name| {
        std::fs::read_to_string(repository().join("examples/auto-scaling").join(name)).unwrap()
    };
    cloud.write("base.yaml", read("base.template.yaml"));
    cloud.run("stack deploy base --template-file base.yaml --yes").ok();
    cloud.write(
        "it.yaml",
        read("workers.yaml").replace("subnet-0123456789abcdef0", &cloud.ids("EC2::Subnet")[0]),
    );
    cloud.run("validate -f it.yaml").ok().says("asg/workers is valid.");
    cloud.run("status -f it.yaml").ok().says("asg/workers (us-west-2): does not exist");
    cloud.without_writes(|| {
        cloud.run("plan -f it.yaml").ok().says("+ group minSize 2").says("launchTemplate.version 1")
    });
    cloud.converges_by(&["create asg/workers"]);

    let instances = cloud.all("EC2::Instance");
    assert_eq!(instances.iter().filter(|it| it["Spot"] == true).count(), 1);
    assert_eq!(Cloud::tags(&instances[0])["team"], "data");
    assert_eq!(Cloud::tags(&instances[0])["keelctl/format"], Value::Null);
    cloud
        .run("status -f it.yaml")
        .ok()
        .says("healthy ACTIVE 2/2 in service (2-9) workers version 1");
    assert_eq!(
        cloud.run("status -f it.yaml -o json").ok().json()["autoScalingGroups"][0]["inService"],
        2
    );
    cloud.forget_calls();
    cloud.run("plan -f it.yaml --drift --detailed-exitcode").ok();
    assert!(cloud.calls().iter().all(|call| call["service"] != "cloudformation"));
    cloud.run("render -f it.yaml --out-dir out").ok();
    assert!(cloud.read("out/us-west-2/asg/workers.json").contains("price-capacity-optimized"));

    cloud
        .without_writes(|| cloud.run("destroy -f it.yaml --dry-run").ok().says("with 2 instances"));
    cloud.run("destroy -f it.yaml --yes").ok();
    assert!(
        cloud.all("AutoScaling::AutoScalingGroup").is_empty()
            && cloud.all("EC2::Instance").is_empty()
    );
    cloud.without_writes(|| cloud.run("destroy -f it.yaml --yes").ok());
}

#[test]
fn order_and_defaults_are_no_changes() {
    let account = Account::live(json!({
        "warmPool": {}, "maxInstanceLifetime": 604800, "metrics": ["GroupMinSize", "GroupMaxSize"],
        "lifecycleHooks": [{"name": "bye", "transition": "Terminating"}], "loadBalancers": [{"name": "lb3"}, {"name": "lb2"}],
    }));
    account.set(json!({
        "warmPool": {"minSize": 0, "state": "Stopped"}, "maxInstanceLifetime": 604800, "metrics": ["GroupMaxSize", "GroupMinSize"],
        "lifecycleHooks": [{"name": "bye", "transition": "Terminating", "heartbeatTimeout": 3600}],
        "loadBalancers": [{"nameTag": "lb2.example.com"}, {"name": "lb3"}], "capacityRebalance": false,
        "subnets": [account.subnets[1], account.subnets[0]], "launchTemplate": {"id": account.ids("EC2::LaunchTemplate")[0], "version": 1},
    }));
    for _ in 0..2 {
        account.run("plan -f it.yaml --detailed-exitcode").ok();
        account.without_writes(|| account.apply().ok());
    }
    assert_eq!(
        (&account.web()["WarmPoolSize"], &account.web()["MaxInstanceLifetime"]),
        (&json!(2), &json!(604800))
    );
}

#[test]
fn types_give_way_to_requirements_and_the_policy_to_none() {
    let account = Account::live(json!({}));
    account.set(json!({"mixedInstancesPolicy": {
        "instanceTypes": ["m6i.large", "m5.large"], "onDemandPercentageAboveBaseCapacity": 50, "spotMaxPrice": 0.050, "spotInstancePools": 4,
    }}));
    account.converges().says("AWS replaces running instances");
    assert_eq!(
        account.web()["MixedInstancesPolicy"]["InstancesDistribution"]["SpotMaxPrice"],
        "0.05"
    );

    let needs = json!({"cpu": {"min": 2, "max": 8}, "memoryMiB": {"min": 4096}, "excludedInstanceTypes": ["c*"]});
    account.set(json!({"mixedInstancesPolicy": {"instanceRequirements": needs, "spotAllocationStrategy": "capacity-optimized"}}));
    assert_eq!(account.converges_with_writes(), ["UpdateAutoScalingGroup"]);
    let policy = &account.web()["MixedInstancesPolicy"];
    assert_eq!(column(&policy["LaunchTemplate"]["Overrides"], "InstanceType"), [Value::Null]);
    assert_eq!(
        policy["InstancesDistribution"],
        json!({
            "OnDemandAllocationStrategy": "lowest-price", "OnDemandBaseCapacity": 0,
            "OnDemandPercentageAboveBaseCapacity": 100, "SpotAllocationStrategy": "capacity-optimized",
        })
    );

    account.edit("it.yaml", r#""cpu""#, r#""acceleratorCount": {"min": 1}, "cpu""#);
    account.without_writes(|| account.apply().exits(1).says("it.yaml:5:").says("acceleratorCount"));
    account.set(json!({}));
    account.converges();
    assert_eq!(
        (&account.web()["MixedInstancesPolicy"], &account.web()["LaunchTemplate"]["Version"]),
        (&Value::Null, &json!("1"))
    );
}

#[test]
fn desired_capacity_is_the_autoscalers_until_a_bound_passes_it() {
    let account = Account::live(json!({}));
    account.change_by_hand("SetDesiredCapacity", &[("DesiredCapacity", "4")]);
    account.set(json!({"maxSize": 9}));
    account.converges_by(&["update asg/web: maxSize 4 -> 9"]).never_says("desired capacity");
    assert_eq!(account.web()["DesiredCapacity"], 4);
    account.set(json!({"maxSize": 3}));
    account.converges().says("the new maximum moves the desired capacity from 4 to 3");
    account.set(json!({"minSize": 5, "maxSize": 5}));
    account.converges().says("the new minimum moves the desired capacity from 3 to 5");
    assert_eq!(account.all("EC2::Instance").len(), 5);
}

#[test]
fn attachments_come_before_detachments_in_batches() {
    let account = Account::new();
    let names = |range: std::ops::Range<usize>| {
        range.map(|it| json!({"name": format!("lb{it}")})).collect::<Value>()
    };
    account
        .set(json!({"loadBalancers": names(0..11), "targetGroupARNs": account.target_groups[..1]}));
    account.converges();
    account.set(
        json!({"loadBalancers": names(11..12), "targetGroupARNs": account.target_groups[1..]}),
    );
    let writes = account.converges_with_writes();
    assert_eq!(
        writes[1..writes.len() - 1],
        [
            "AttachLoadBalancers",
            "AttachLoadBalancerTargetGroups",
            "AttachLoadBalancerTargetGroups",
            "DetachLoadBalancers",
            "DetachLoadBalancers",
            "DetachLoadBalancerTargetGroups",
        ]
    );
    assert_eq!(account.web()["LoadBalancerNames"], json!(["lb11"]));
}

#[test]
fn an_empty_list_means_none_and_never_all() {
    let account = Account::live(json!({"metrics": [], "suspendProcesses": []}));
    let lists =
        || (account.web()["EnabledMetrics"].clone(), account.web()["SuspendedProcesses"].clone());
    assert_eq!(lists(), (json!([]), json!([])));
    account.change_by_hand("EnableMetricsCollection", &[("Granularity", "1Minute")]);
    account.change_by_hand("SuspendProcesses", &[("ScalingProcesses.member.1", "Terminate")]);
    assert_eq!(account.converges_with_writes(), ["DisableMetricsCollection", "ResumeProcesses"]);
    assert_eq!(lists(), (json!([]), json!([])));
}

#[test]
fn a_group_made_with_launch_suspended_launches_nothing() {
    let account = Account::new();
    account.set(json!({"suspendProcesses": ["Launch"]}));
    account.converges().says("stays below its size");
    assert_eq!((account.all("EC2::Instance").len(), &account.web()["MinSize"]), (0, &json!(2)));
}

#[test]
fn a_group_waits_for_the_stack_that_makes_its_launch_template_and_goes_before_it() {
    let account = Account::new();
    let data = json!({"ImageId": account.the("EC2::LaunchTemplate")["LaunchTemplateData"]["ImageId"], "InstanceType": "m5.large"});
    let properties = json!({"LaunchTemplateName": "later", "LaunchTemplateData": data});
    account.write("t.json", json!({"Resources": {"It": {"Type": "AWS::EC2::LaunchTemplate", "Properties": properties}}}).to_string());
    account.set(json!({"launchTemplate": {"name": "later"}}));
    account.append(
        "it.yaml",
        "---\napiVersion: cloudformation.contrib.fluxcd.io/v1alpha1\nkind: CloudFormationStack\n\
        metadata: {name: later}\nspec: {stackName: later, templatePath: t.json}\n",
    );
    assert_eq!(account.planned().last().unwrap(), "wait asg/web");
    account.converges();
    account.edit("t.json", "m5.large", "m6i.large");
    account.converges();
    assert_eq!(account.web()["LaunchTemplate"]["Version"], "2");
    account.forget_calls();
    account.run("destroy -f it.yaml --yes").ok();
    assert_eq!(account.writes(), ["DeleteAutoScalingGroup web", "DeleteStack later"]);
}
