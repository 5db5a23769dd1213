//! A group's settings: its creation, update and deletion.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::input::{self, choice, number};
use super::launch;
use super::state::{Group, Member, State, missing};
use crate::error::{Result, invalid, refuse};
use crate::fields::Fields;
use crate::world::Cx;

/// So that a slip of the finger does not fill the memory.
const LARGEST: i64 = 10_000;
const SHORTEST_LIFETIME: i64 = 86_400;
/// Settings that are kept and described as they were given.
const INERT: [&str; 6] = [
    "DefaultCooldown",
    "DefaultInstanceWarmup",
    "HealthCheckGracePeriod",
    "HealthCheckType",
    "PlacementGroup",
    "TerminationPolicies",
];

impl Group {
    pub fn new(cx: &mut Cx, name: &str) -> Group {
        let resource = format!("autoScalingGroup:{}:autoScalingGroupName/{name}", cx.ids.uuid());
        Group {
            name: name.to_owned(),
            arn: cx.region.arn("autoscaling", &resource),
            created: cx.clock.now,
            inert: json!({
                "DefaultCooldown": 300, "HealthCheckType": "EC2", "HealthCheckGracePeriod": 0,
                "TerminationPolicies": ["Default"],
            }),
            ..Group::default()
        }
    }

    /// The members that count towards the desired capacity.
    pub fn active(&self) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(|member| member.is_active())
    }

    pub fn active_ids(&self) -> Vec<String> {
        self.active().map(|member| member.id.clone()).collect()
    }

    pub fn desired_count(&self) -> usize {
        self.desired.try_into().unwrap_or(0)
    }

    /// Whether it has `size` instances in service, and none on the way.
    pub fn is_steady_at(&self, size: usize) -> bool {
        self.active().count() >= size && self.active().all(|it| it.state == State::InService)
    }

    /// Applies what a request has of the group's own settings, or changes nothing.
    pub fn update(&mut self, cx: &Cx, input: &Value) -> Result<()> {
        let mut new = self.clone();
        new.set_sizes(input)?;
        if let Some(list) = input.text("VPCZoneIdentifier") {
            new.subnets = list.split(',').map(|id| id.trim().to_owned()).collect();
        }
        let subnets = new.subnets.iter().map(|id| Ok(&cx.ec2.subnets.get(id)?.vpc_id));
        match subnets.collect::<Result<BTreeSet<_>>>() {
            Ok(vpcs) if vpcs.len() == 1 => {}
            Ok(vpcs) if vpcs.is_empty() => {
                invalid!("At least one Availability Zone or VPC Subnet is required.")
            }
            Ok(_) => invalid!("The specified subnets must belong to the same VPC"),
            Err(error) => invalid!("{}", error.message),
        }
        new.set_launch(cx, input)?;
        if let Some(seconds) = number(input, "MaxInstanceLifetime", 0..=31_536_000)? {
            if (1..SHORTEST_LIFETIME).contains(&seconds) {
                invalid!(
                    "MaxInstanceLifetime must be equal to 0 or at least {SHORTEST_LIFETIME} seconds"
                );
            }
            new.lifetime = (seconds > 0).then_some(seconds);
        }
        new.capacity_rebalance = input.flag("CapacityRebalance").unwrap_or(new.capacity_rebalance);
        new.protects_new =
            input.flag("NewInstancesProtectedFromScaleIn").unwrap_or(new.protects_new);
        let levels = "none prevent-force-deletion prevent-all-deletion";
        new.deletion_protection =
            choice(input, "DeletionProtection", levels)?.or(new.deletion_protection);
        super::health::check(input)?;
        for key in INERT.into_iter().filter(|key| input.has(key)) {
            let is_cleared = matches!(input.text(key).as_deref(), Some("" | "-1"));
            new.inert.set(key, if is_cleared { Value::Null } else { input[key].clone() });
        }
        new.check_pool()?;
        new.failures = Default::default();
        *self = new;
        Ok(())
    }

    /// A bound that passes the desired capacity takes it along, unless that is given too.
    fn set_sizes(&mut self, input: &Value) -> Result<()> {
        let size = |key| number(input, key, 0..=LARGEST);
        let (min, max) =
            (size("MinSize")?.unwrap_or(self.min), size("MaxSize")?.unwrap_or(self.max));
        if min > max {
            invalid!("Max bound, {max}, must be greater than or equal to min bound, {min}");
        }
        let desired = size("DesiredCapacity")?.unwrap_or(self.desired.clamp(min, max));
        if !(min..=max).contains(&desired) {
            invalid!(
                "Desired capacity:{desired} must be between the specified min size:{min} and max size:{max}"
            );
        }
        (self.min, self.max, self.desired) = (min, max, desired);
        Ok(())
    }

    fn set_launch(&mut self, cx: &Cx, input: &Value) -> Result<()> {
        let policy = &input["MixedInstancesPolicy"];
        let named = match (input.has("LaunchTemplate"), !policy.is_null()) {
            _ if input.has("LaunchConfigurationName") => {
                invalid!("Launch configuration name not found")
            }
            (false, false) if !self.template.id.is_empty() => return Ok(()),
            (true, false) => {
                self.mixed = None;
                &input["LaunchTemplate"]
            }
            (false, true) => {
                let named = &policy["LaunchTemplate"]["LaunchTemplateSpecification"];
                if named.is_null() && self.mixed.is_none() {
                    invalid!("The mixed instances policy must specify a launch template");
                }
                self.set_mixed(policy)?;
                named
            }
            _ => invalid!(
                "Valid requests must contain either LaunchTemplate, LaunchConfigurationName, InstanceId or MixedInstancesPolicy parameter."
            ),
        };
        if !named.is_null() {
            self.template = launch::resolve(cx, named)?;
        }
        launch::check(cx, self)
    }
}

pub fn create(cx: &mut Cx, input: &Value) -> Result<()> {
    let name = input.need("AutoScalingGroupName")?;
    if !(1..=255).contains(&name.len())
        || !name.chars().all(|c| (c.is_ascii_graphic() || c == ' ') && c != ':')
    {
        invalid!(
            "The name '{name}' is not valid. It takes up to 255 ASCII characters, and no colon"
        );
    }
    if let Some(other) = cx.autoscaling.groups.get(&name) {
        let state = if other.deleted_at.is_some() { " and is pending delete" } else { "" };
        refuse!(
            "AlreadyExists",
            "AutoScalingGroup by this name already exists - A group with the name {name} already exists{state}"
        );
    }
    input.need("MinSize").and(input.need("MaxSize"))?;
    if input.int("MaxInstanceLifetime") == Some(0) {
        invalid!("MaxInstanceLifetime must be at least {SHORTEST_LIFETIME} seconds");
    }
    let mut group = Group::new(cx, &name);
    group.update(cx, input)?;
    group.put_tags(input.list("Tags"))?;
    group.attach_balancers(cx, &input::batch(input, "LoadBalancerNames", 50)?)?;
    group.attach_targets(cx, &input::batch(input, "TargetGroupARNs", 50)?)?;
    input
        .list("LifecycleHookSpecificationList")
        .iter()
        .try_for_each(|hook| group.put_hook(hook))?;
    cx.autoscaling.groups.insert(name, group);
    Ok(())
}

pub fn delete(cx: &mut Cx, group: &mut Group, is_forced: bool) -> Result<()> {
    let level = group.deletion_protection.as_deref().unwrap_or("none");
    if level == "prevent-all-deletion" || (level == "prevent-force-deletion" && is_forced) {
        invalid!(
            "The group {} cannot be deleted while its deletion protection is {level}",
            group.name
        );
    }
    if !is_forced && (!group.members.is_empty() || group.pool.is_some()) {
        refuse!(
            "ResourceInUse",
            "You cannot delete an AutoScalingGroup while there are instances or pending Spot instance request(s) still in the group."
        );
    }
    (group.min, group.max, group.desired) = (0, 0, 0);
    group.hooks.clear();
    group.deleted_at.get_or_insert_with(|| cx.clock.after(10));
    Ok(())
}

/// Takes a group out of the world for the length of `work`, which can then change both.
pub fn with_group<T>(
    cx: &mut Cx,
    name: &str,
    work: impl FnOnce(&mut Cx, &mut Group) -> Result<T>,
) -> Result<T> {
    let mut group = cx.autoscaling.groups.remove(name).ok_or_else(|| missing(name))?;
    let result = work(cx, &mut group);
    cx.autoscaling.groups.insert(name.to_owned(), group);
    result
}
