//! For any two valid specs, applying the second over the first gives the group that creating the
//! second would, desired capacity aside.

use proptest::collection::btree_map;
use proptest::option::of;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};

use super::{Account, document, with};

/// They all go through one apply.
const PAIRS: usize = 40;

fn some_of<T: ToString>(items: &[T]) -> impl Strategy<Value = Vec<String>> + use<T> {
    subsequence(items.iter().map(ToString::to_string).collect::<Vec<_>>(), 0..=items.len())
        .prop_shuffle()
}

fn policy() -> impl Strategy<Value = Value> {
    let types = (some_of(&["m5.large", "m6i.large", "c5.large"]), of(select(&["prioritized", "lowest-price"])))
        .prop_map(|(types, strategy)| json!({"instanceTypes": types, "onDemandAllocationStrategy": strategy}));
    let needs = (1..3u32, of(4..9u32), of(Just(65536)), some_of(&["r*", "m5.*"])).prop_map(|(min, max, memory, excluded)| {
        json!({"instanceRequirements": {"cpu": {"min": min, "max": max}, "memoryMiB": {"min": 1024, "max": memory}, "excludedInstanceTypes": excluded}})
    });
    let spot = prop_oneof![
        of(1..5u32).prop_map(|pools| json!({"spotInstancePools": pools})),
        select(&["capacity-optimized", "price-capacity-optimized"])
            .prop_map(|it| json!({"spotAllocationStrategy": it})),
    ];
    (prop_oneof![types, needs], spot, of(0..3u32), of(select(&[0, 50, 100])), of(select(&["0.05", "0.50"]))).prop_map(
        |(instances, spot, base, share, price)| {
            let rest = json!({"onDemandBaseCapacity": base, "onDemandPercentageAboveBaseCapacity": share, "spotMaxPrice": price});
            with(&with(&instances, spot), rest)
        },
    )
}

fn hooks() -> impl Strategy<Value = Vec<Value>> {
    let hook = (
        select(&["Launching", "Terminating"]),
        30..40u32,
        of(select(&["x", "y"])),
        of(select(&["a", "b"])),
    );
    btree_map("h[12]", hook, 0..3).prop_map(|hooks| {
        let each = hooks.into_iter().map(|(name, (transition, seconds, metadata, topic))| {
            json!({
                "name": name, "transition": transition, "heartbeatTimeout": seconds, "notificationMetadata": metadata,
                "defaultResult": (transition == "Launching").then_some("CONTINUE"),
                "notificationTargetARN": topic.map(|it| format!("arn:aws:sns:us-west-2:123456789012:{it}")),
                "roleARN": topic.map(|it| format!("arn:aws:iam::123456789012:role/{it}")),
            })
        });
        each.collect()
    })
}

fn spec(account: &Account) -> impl Strategy<Value = Value> {
    let pool = (0..2u32, of(1..3u32), of(select(&["Stopped", "Running"])), of(any::<bool>()))
        .prop_map(|(min, max, state, reuse)| json!({"minSize": min, "maxSize": max, "state": state, "reuseOnScaleIn": reuse}));
    let launch = (0..2u32, 1..3u32, subsequence(account.subnets.clone(), 1..=2), of(1..3u32), of(policy()), of(pool)).prop_map(
        |(min, max, subnets, version, policy, pool)| {
            let has_spot = policy.as_ref().is_some_and(|it| it["onDemandPercentageAboveBaseCapacity"].as_u64().unwrap_or(100) < 100);
            json!({
                "minSize": min, "maxSize": max, "subnets": subnets, "launchTemplate": {"name": "workers", "version": version},
                "mixedInstancesPolicy": policy, "warmPool": pool.filter(|_| !has_spot),
            })
        },
    );
    let switches = (
        (of(any::<bool>()), of(any::<bool>()), of(select(&[0, 86400, 604800]))),
        of(some_of(&["GroupMinSize", "GroupMaxSize", "GroupTotalInstances"])),
        of(some_of(&["AZRebalance", "Launch", "HealthCheck"])),
    );
    let parts = (
        some_of(&["lb0", "lb1", "lb2"]),
        some_of(&account.target_groups),
        btree_map("[a-d]", "[xy]?", 0..4),
        hooks(),
    );
    // Without a type, only a new group asks its load balancers.
    let health = (select(&["EC2", "ELB", "ELB,EBS"]), of(select(&[0, 60])));
    (launch, switches, parts, health).prop_map(|(launch, ((rebalance, protection, lifetime), metrics, suspended), (names, arns, tags, hooks), (checks, grace))| {
        let balancers: Value = names.iter().map(|name| json!({"name": name})).collect();
        with(&launch, json!({
            "capacityRebalance": rebalance, "instanceProtection": protection, "maxInstanceLifetime": lifetime, "metrics": metrics,
            "suspendProcesses": suspended, "loadBalancers": balancers, "targetGroupARNs": arns, "tags": tags, "lifecycleHooks": hooks,
            "healthCheckType": checks, "healthCheckGracePeriod": grace,
        }))
    })
}

/// What AWS holds of a group, less its identity, its size and the order of its lists.
fn settings(group: &Value) -> Value {
    let name = group["AutoScalingGroupName"].to_string();
    let mut group: Value = serde_json::from_str(&group.to_string().replace(&name, "null")).unwrap();
    for key in ["LoadBalancerNames", "TargetGroupARNs"] {
        group[key].as_array_mut().unwrap().sort_by_key(Value::to_string);
    }
    let passing =
        ["AutoScalingGroupARN", "CreatedTime", "DesiredCapacity", "Instances", "WarmPoolSize"];
    with(&group, passing.into_iter().map(|key| (key, Value::Null)).collect())
}

#[test]
fn an_edit_ends_as_a_creation_would() {
    let account = Account::new();
    account.new_version(json!({"InstanceType": "m6i.large"}));
    let (strategy, mut runner) = (spec(&account), TestRunner::deterministic());
    let mut draw = || strategy.new_tree(&mut runner).unwrap().current();
    let pairs: Vec<(Value, Value)> = (0..PAIRS).map(|_| (draw(), draw())).collect();
    let file = |prefix: &str, pick: fn(&(Value, Value)) -> &Value| -> String {
        pairs
            .iter()
            .enumerate()
            .map(|(index, pair)| document(&format!("{prefix}{index}"), pick(pair)))
            .collect()
    };
    account.write("it.yaml", file("edited", |pair| &pair.0));
    account.apply().ok();
    account.write("it.yaml", file("edited", |pair| &pair.1) + &file("fresh", |pair| &pair.1));
    account.converges();

    let groups = account.all("AutoScaling::AutoScalingGroup");
    let named = |name: String| settings(groups.iter().find(|group| group["id"] == name).unwrap());
    for (index, (first, second)) in pairs.iter().enumerate() {
        assert_eq!(
            named(format!("edited{index}")),
            named(format!("fresh{index}")),
            "from {first}\nto {second}"
        );
    }
}
