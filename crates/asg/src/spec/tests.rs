//! The checks that need no cloud.

use serde_json::json;

use crate::spec::{Group, KIND};

#[test]
fn each_mistake_is_one_problem_with_its_line() {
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
        (json!({"healthCheckType": "ALB"}), "must be among EC2"),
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
            json!({"mixedInstancesPolicy": {"onDemandPercentageAboveBaseCapacity": 0}, "warmPool": {}}),
            "cannot go with Spot",
        ),
    ];
    for (fields, message) in cases {
        let mut spec = json!({"minSize": 1, "maxSize": 2, "subnets": ["subnet-0a"], "launchTemplate": {"name": "workers"}});
        json_patch::merge(&mut spec, &fields);
        let head = "apiVersion: keelctl/v1alpha1\nkind: AutoScalingGroup\nmetadata: {name: web}";
        let (documents, mut problems) =
            keelctl_manifest::parse("it.yaml", &format!("{head}\nspec: {spec}"), &[KIND]);
        Group::read_all(documents, &mut problems);
        let text = problems.to_string();
        assert_eq!(problems.iter().count(), 1, "{fields}: {text}");
        assert!(text.contains("it.yaml:4:") && text.contains(message), "{fields}: {text}");
    }
}
