//! Each field is set, changed and dropped, by the calls that AWS wants.

use serde_json::{Value, json};

use super::{Site, column};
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
    let site = Site::live(json!({
        "warmPool": {}, "maxInstanceLifetime": 604800, "metrics": ["GroupMinSize", "GroupMaxSize"],
        "lifecycleHooks": [{"name": "bye", "transition": "Terminating"}], "loadBalancers": [{"name": "lb3"}, {"name": "lb2"}],
    }));
    site.set(json!({
        "warmPool": {"minSize": 0, "state": "Stopped"}, "maxInstanceLifetime": 604800, "metrics": ["GroupMaxSize", "GroupMinSize"],
        "lifecycleHooks": [{"name": "bye", "transition": "Terminating", "heartbeatTimeout": 3600}],
        "loadBalancers": [{"nameTag": "lb2.example.com"}, {"name": "lb3"}], "capacityRebalance": false,
        "subnets": [site.subnets[1], site.subnets[0]], "launchTemplate": {"id": site.ids("EC2::LaunchTemplate")[0], "version": 1},
    }));
    for _ in 0..2 {
        site.run("plan -f it.yaml --detailed-exitcode").ok();
        site.without_writes(|| site.apply().ok());
    }
    assert_eq!(
        (&site.web()["WarmPoolSize"], &site.web()["MaxInstanceLifetime"]),
        (&json!(2), &json!(604800))
    );
}

#[test]
fn types_give_way_to_requirements_and_the_policy_to_none() {
    let site = Site::live(json!({}));
    site.set(json!({"mixedInstancesPolicy": {
        "instanceTypes": ["m6i.large", "m5.large"], "onDemandPercentageAboveBaseCapacity": 50, "spotMaxPrice": 0.050, "spotInstancePools": 4,
    }}));
    site.converges().says("AWS replaces running instances");
    assert_eq!(site.web()["MixedInstancesPolicy"]["InstancesDistribution"]["SpotMaxPrice"], "0.05");

    let needs = json!({"cpu": {"min": 2, "max": 8}, "memoryMiB": {"min": 4096}, "excludedInstanceTypes": ["c*"]});
    site.set(json!({"mixedInstancesPolicy": {"instanceRequirements": needs, "spotAllocationStrategy": "capacity-optimized"}}));
    assert_eq!(site.converges_with_writes(), ["UpdateAutoScalingGroup"]);
    let policy = &site.web()["MixedInstancesPolicy"];
    assert_eq!(column(&policy["LaunchTemplate"]["Overrides"], "InstanceType"), [Value::Null]);
    assert_eq!(
        policy["InstancesDistribution"],
        json!({
            "OnDemandAllocationStrategy": "lowest-price", "OnDemandBaseCapacity": 0,
            "OnDemandPercentageAboveBaseCapacity": 100, "SpotAllocationStrategy": "capacity-optimized",
        })
    );

    site.edit("it.yaml", r#""cpu""#, r#""acceleratorCount": {"min": 1}, "cpu""#);
    site.without_writes(|| site.apply().exits(1).says("it.yaml:5:").says("acceleratorCount"));
    site.set(json!({}));
    site.converges();
    assert_eq!(
        (&site.web()["MixedInstancesPolicy"], &site.web()["LaunchTemplate"]["Version"]),
        (&Value::Null, &json!("1"))
    );
}

#[test]
fn desired_capacity_is_the_autoscalers_until_a_bound_passes_it() {
    let site = Site::live(json!({}));
    site.meddle("SetDesiredCapacity", &[("DesiredCapacity", "4")]);
    site.set(json!({"maxSize": 9}));
    site.converges_by(&["update asg/web: maxSize 4 -> 9"]).never_says("desired capacity");
    assert_eq!(site.web()["DesiredCapacity"], 4);
    site.set(json!({"maxSize": 3}));
    site.converges().says("the new maximum moves the desired capacity from 4 to 3");
    site.set(json!({"minSize": 5, "maxSize": 5}));
    site.converges().says("the new minimum moves the desired capacity from 3 to 5");
    assert_eq!(site.all("EC2::Instance").len(), 5);
}

#[test]
fn attachments_come_before_detachments_in_batches() {
    let site = Site::new();
    let names = |range: std::ops::Range<usize>| {
        range.map(|it| json!({"name": format!("lb{it}")})).collect::<Value>()
    };
    site.set(json!({"loadBalancers": names(0..11), "targetGroupARNs": site.target_groups[..1]}));
    site.converges();
    site.set(json!({"loadBalancers": names(11..12), "targetGroupARNs": site.target_groups[1..]}));
    let writes = site.converges_with_writes();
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
    assert_eq!(site.web()["LoadBalancerNames"], json!(["lb11"]));
}

#[test]
fn an_empty_list_means_none_and_never_all() {
    let site = Site::live(json!({"metrics": [], "suspendProcesses": []}));
    let lists = || (site.web()["EnabledMetrics"].clone(), site.web()["SuspendedProcesses"].clone());
    assert_eq!(lists(), (json!([]), json!([])));
    site.meddle("EnableMetricsCollection", &[("Granularity", "1Minute")]);
    site.meddle("SuspendProcesses", &[("ScalingProcesses.member.1", "Terminate")]);
    assert_eq!(site.converges_with_writes(), ["DisableMetricsCollection", "ResumeProcesses"]);
    assert_eq!(lists(), (json!([]), json!([])));
}

#[test]
fn a_group_made_with_launch_suspended_launches_nothing() {
    let site = Site::new();
    site.set(json!({"suspendProcesses": ["Launch"]}));
    site.converges().says("stays below its size");
    assert_eq!((site.all("EC2::Instance").len(), &site.web()["MinSize"]), (0, &json!(2)));
}

#[test]
fn a_group_waits_for_the_stack_that_makes_its_launch_template_and_goes_before_it() {
    let site = Site::new();
    let data = json!({"ImageId": site.the("EC2::LaunchTemplate")["LaunchTemplateData"]["ImageId"], "InstanceType": "m5.large"});
    let properties = json!({"LaunchTemplateName": "later", "LaunchTemplateData": data});
    site.write("t.json", json!({"Resources": {"It": {"Type": "AWS::EC2::LaunchTemplate", "Properties": properties}}}).to_string());
    site.set(json!({"launchTemplate": {"name": "later"}}));
    site.append(
        "it.yaml",
        "---\napiVersion: cloudformation.contrib.fluxcd.io/v1alpha1\nkind: CloudFormationStack\n\
        metadata: {name: later}\nspec: {stackName: later, templatePath: t.json}\n",
    );
    assert_eq!(site.planned().last().unwrap(), "wait asg/web");
    site.converges();
    site.edit("t.json", "m5.large", "m6i.large");
    site.converges();
    assert_eq!(site.web()["LaunchTemplate"]["Version"], "2");
    site.forget_calls();
    site.run("destroy -f it.yaml --yes").ok();
    assert_eq!(site.writes(), ["DeleteAutoScalingGroup web", "DeleteStack later"]);
}
