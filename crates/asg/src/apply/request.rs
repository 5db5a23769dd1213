//! Turns the model into AWS's requests. AWS keeps what a request leaves out, so each part of a
//! group is sent whole.

use std::collections::{BTreeMap, BTreeSet};

use aws_sdk_autoscaling::Client;
use aws_sdk_autoscaling::operation::create_auto_scaling_group::builders::CreateAutoScalingGroupFluentBuilder;
use aws_sdk_autoscaling::operation::put_lifecycle_hook::builders::PutLifecycleHookFluentBuilder;
use aws_sdk_autoscaling::operation::put_warm_pool::builders::PutWarmPoolFluentBuilder;
use aws_sdk_autoscaling::operation::update_auto_scaling_group::builders::UpdateAutoScalingGroupFluentBuilder;
use aws_sdk_autoscaling::types as aws;
use keelctl_plan::word;

use crate::op::{Launch, Update};
use crate::spec::Refresh;
use crate::{Hook, Instances, Requirements, Settings, Tag, WarmPool};

/// The file's schema keeps its numbers in range.
fn int(number: u32) -> i32 {
    number.try_into().unwrap_or(i32::MAX)
}

fn joined(subnets: &BTreeSet<String>) -> String {
    Vec::from_iter(subnets.iter().map(String::as_str)).join(",")
}

pub fn create(
    client: &Client,
    name: &str,
    settings: &Settings,
) -> CreateAutoScalingGroupFluentBuilder {
    let (template, policy) = launch(Launch::of(settings).as_ref(), None);
    let hooks = settings.hooks.iter().map(|(name, hook)| {
        aws::LifecycleHookSpecification::builder()
            .lifecycle_hook_name(name)
            .lifecycle_transition(hook.transition.event())
            .heartbeat_timeout(int(hook.heartbeat_timeout))
            .default_result(word(hook.default_result))
            .set_notification_target_arn(hook.target.clone())
            .set_role_arn(hook.role.clone())
            .set_notification_metadata(hook.metadata.clone())
            .build()
    });
    client
        .create_auto_scaling_group()
        .min_size(int(settings.min_size))
        .max_size(int(settings.max_size))
        .vpc_zone_identifier(joined(&settings.subnets))
        .set_launch_template(template)
        .set_mixed_instances_policy(policy)
        .capacity_rebalance(settings.capacity_rebalance)
        .set_max_instance_lifetime(settings.max_instance_lifetime.map(int))
        .new_instances_protected_from_scale_in(settings.instance_protection)
        .health_check_type(settings.health_check.list())
        .health_check_grace_period(int(settings.health_check.grace_period))
        .set_lifecycle_hook_specification_list(
            (!settings.hooks.is_empty()).then(|| hooks.collect()),
        )
        .set_tags(Some(tags(name, &settings.tags)))
}

pub fn update(client: &Client, update: &Update) -> UpdateAutoScalingGroupFluentBuilder {
    let (template, policy) = launch(update.launch.as_ref(), Some(String::new()));
    client
        .update_auto_scaling_group()
        .set_min_size(update.min_size.map(int))
        .set_max_size(update.max_size.map(int))
        .set_vpc_zone_identifier(update.subnets.as_ref().map(joined))
        .set_launch_template(template)
        .set_mixed_instances_policy(policy)
        .set_capacity_rebalance(update.capacity_rebalance)
        .set_max_instance_lifetime(update.max_instance_lifetime.map(int))
        .set_new_instances_protected_from_scale_in(update.instance_protection)
        .set_health_check_type(update.health_check_type.clone())
        .set_health_check_grace_period(update.health_check_grace_period.map(int))
}

/// A launch template or a mixed policy, never both. `no_price` is sent for a policy without a maximum
/// price, because an update clears the price only if it is given an empty one.
fn launch(
    launch: Option<&Launch>,
    no_price: Option<String>,
) -> (Option<aws::LaunchTemplateSpecification>, Option<aws::MixedInstancesPolicy>) {
    let Some(Launch { template, mixed }) = launch else { return (None, None) };
    let template = aws::LaunchTemplateSpecification::builder()
        .launch_template_id(&template.id)
        .version(&template.version)
        .build();
    let Some(mixed) = mixed else { return (Some(template), None) };
    let entry = aws::LaunchTemplateOverrides::builder;
    let overrides = match &mixed.instances {
        Instances::Types(types) => {
            types.iter().map(|it| entry().instance_type(it).build()).collect()
        }
        Instances::Requirements(needs) => {
            vec![entry().instance_requirements(requirements(needs)).build()]
        }
    };
    let distribution = aws::InstancesDistribution::builder()
        .on_demand_base_capacity(int(mixed.on_demand_base))
        .on_demand_percentage_above_base_capacity(int(mixed.on_demand_percentage))
        .on_demand_allocation_strategy(word(mixed.on_demand_strategy))
        .spot_allocation_strategy(word(mixed.spot_strategy))
        .set_spot_instance_pools(mixed.spot_pools.map(int))
        .set_spot_max_price(mixed.spot_max_price.as_ref().map(ToString::to_string).or(no_price));
    let inner = aws::LaunchTemplate::builder().launch_template_specification(template);
    let policy = aws::MixedInstancesPolicy::builder()
        .launch_template(inner.set_overrides(Some(overrides)).build())
        .instances_distribution(distribution.build());
    (None, Some(policy.build()))
}

fn requirements(needs: &Requirements) -> aws::InstanceRequirements {
    let Requirements { cpu, memory_mib: memory, excluded_instance_types: excluded } = needs;
    let cpu = aws::VCpuCountRequest::builder().min(int(cpu.min)).set_max(cpu.max.map(int));
    let memory = aws::MemoryMiBRequest::builder().min(int(memory.min)).set_max(memory.max.map(int));
    let excluded = (!excluded.is_empty()).then(|| excluded.iter().cloned().collect());
    let needs = aws::InstanceRequirements::builder().set_excluded_instance_types(excluded);
    needs.v_cpu_count(cpu.build()).memory_mib(memory.build()).build()
}

pub fn tag(group: &str, key: &str) -> aws::builders::TagBuilder {
    aws::Tag::builder().resource_type("auto-scaling-group").resource_id(group).key(key)
}

pub fn tags(group: &str, tags: &BTreeMap<String, Tag>) -> Vec<aws::Tag> {
    let each = tags
        .iter()
        .map(|(key, it)| tag(group, key).value(&it.value).propagate_at_launch(it.propagates));
    each.map(aws::builders::TagBuilder::build).collect()
}

pub fn put_hook(client: &Client, name: &str, hook: &Hook) -> PutLifecycleHookFluentBuilder {
    client
        .put_lifecycle_hook()
        .lifecycle_hook_name(name)
        .lifecycle_transition(hook.transition.event())
        .heartbeat_timeout(int(hook.heartbeat_timeout))
        .default_result(word(hook.default_result))
        .notification_target_arn(hook.target.clone().unwrap_or_default())
        .set_role_arn(hook.role.clone())
        .set_notification_metadata(hook.metadata.clone())
}

pub fn put_pool(client: &Client, pool: &WarmPool) -> PutWarmPoolFluentBuilder {
    let reuse = aws::InstanceReusePolicy::builder().reuse_on_scale_in(pool.reuse_on_scale_in);
    client
        .put_warm_pool()
        .min_size(int(pool.min_size))
        .max_group_prepared_capacity(pool.max_size.map_or(-1, int))
        .pool_state(word(pool.state).as_str().into())
        .instance_reuse_policy(reuse.build())
}

/// Left to itself, AWS would replace new instances too, and wait an hour for protected ones.
pub fn preferences(refresh: &Refresh) -> aws::RefreshPreferences {
    use aws::ScaleInProtectedInstances::{Ignore, Refresh};
    aws::RefreshPreferences::builder()
        .min_healthy_percentage(int(refresh.min_healthy_percentage))
        .max_healthy_percentage(int(refresh.max_healthy_percentage))
        .set_instance_warmup(refresh.instance_warmup.map(int))
        .skip_matching(true)
        .scale_in_protected_instances(if refresh.replace_protected { Refresh } else { Ignore })
        .standby_instances(aws::StandbyInstances::Ignore)
        .build()
}
