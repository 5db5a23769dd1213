//! What is wrong with a file is said with its line, before any write.

use serde_json::json;

use super::{Site, document, with};
use crate::support::Home;

#[test]
fn faults_that_need_no_cloud() {
    let home = Home::offline();
    let least = json!({"minSize": 1, "maxSize": 2, "subnets": ["subnet-0a"], "launchTemplate": {"name": "workers"}});
    let mix = |policy| json!({"mixedInstancesPolicy": policy});
    let needs = json!({"cpu": {"min": 2}, "memoryMiB": {"min": 1}});
    let cases = [
        (json!({"minSize": 3}), "`spec.minSize` must not be above `maxSize`"),
        (json!({"desiredCapacity": 1}), "unknown field `spec.desiredCapacity`"),
        (json!({"region": "west"}), "must be a region"),
        (json!({"subnets": ["subnet-0a,subnet-0b"]}), "must be a subnet's ID"),
        (
            json!({"launchTemplate": {"name": "abc", "id": "lt-0a"}}),
            "exactly one of `name` and `id`",
        ),
        (
            json!({"launchTemplate": {"name": "abc", "version": "$Latest"}}),
            "`spec.launchTemplate.version` must be",
        ),
        (json!({"maxInstanceLifetime": 3600}), "(a day) or more"),
        (json!({"metrics": ["GroupMinsize"]}), "did you mean `GroupMinSize`?"),
        (json!({"loadBalancers": [{}]}), "exactly one of `name` and `nameTag`"),
        (json!({"targetGroupARNs": ["web"]}), "must be a target group's ARN"),
        (json!({"tags": {"aws:x": "y"}}), "which are reserved"),
        (
            json!({"lifecycleHooks": [{"name": "a", "transition": "Launching", "roleARN": "arn:x"}]}),
            "both or neither",
        ),
        (json!({"instanceRefresh": {"minHealthyPercentage": 0}}), "at most 100 below"),
        (mix(json!({"instanceTypes": ["m5.large", "m5.large"]})), "is in the list twice"),
        (mix(json!({"spotMaxPrice": "cheap"})), "must be dollars an hour"),
        (
            mix(json!({"spotAllocationStrategy": "capacity-optimized", "spotInstancePools": 2})),
            "needs the Spot strategy",
        ),
        (
            mix(json!({"instanceTypes": ["m5.large"], "instanceRequirements": needs})),
            "cannot go with `instanceRequirements`",
        ),
        (
            mix(
                json!({"onDemandAllocationStrategy": "prioritized", "instanceRequirements": needs}),
            ),
            "goes by the order",
        ),
        (
            with(&mix(json!({"onDemandPercentageAboveBaseCapacity": 0})), json!({"warmPool": {}})),
            "cannot go with Spot",
        ),
    ];
    let documents = cases
        .iter()
        .enumerate()
        .map(|(index, (more, _))| document(&format!("g{index}"), &with(&least, more.clone())));
    home.write("it.yaml", documents.collect::<String>());
    let ran = home.run("validate -f it.yaml").exits(1).says(&format!("{} faults", cases.len()));
    cases.iter().zip(1..).fold(ran, |ran, ((_, message), number)| {
        ran.says(&format!("it.yaml:{}:", 5 * number)).says(message)
    });
}

#[test]
fn what_the_file_names_must_exist_once_and_in_one_vpc() {
    let site = Site::new();
    site.new_version(json!({"InstanceType": null}));
    site.set(json!({
        "subnets": [site.subnets[0], "subnet-0dead", site.far_subnet],
        "loadBalancers": [{"name": "gone"}, {"nameTag": "twin"}, {"nameTag": "nobody"}],
        "targetGroupARNs": [format!("{}0", site.target_groups[0])],
    }));
    site.append(
        "it.yaml",
        &document(
            "other",
            &site.spec(json!({"launchTemplate": {"name": "workers", "version": 7}})),
        ),
    );
    site.append(
        "it.yaml",
        &document("third", &site.spec(json!({"launchTemplate": {"name": "idlers"}}))),
    );
    let ran = site.without_writes(|| site.apply().exits(1));
    [
        "there is no subnet subnet-0dead",
        &format!("subnet {} is in vpc-", site.far_subnet),
        "no classic load balancer has the name gone",
        "several classic load balancers have the tag Name=twin: lb0, lb1",
        "no classic load balancer has the tag Name=nobody",
        "there is no such target group",
        "version 2 of launch template workers has no instance type",
        "there is no launch template workers with a version 7",
        "there is no launch template idlers",
    ]
    .into_iter()
    .fold(ran, |ran, message| ran.says(message));
}
