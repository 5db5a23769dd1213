//! Describes a live group, and turns AWS's reply into the model. What AWS fills in by default
//! leaves no trace, so that it is never taken for a change.

use std::collections::BTreeSet;

use aws_sdk_autoscaling::types as aws;
use keelctl_aws::Service::AutoScaling;
use keelctl_aws::{Aws, AwsError, Found, is_group_deleting};
use keelctl_plan::from_word;
use serde::de::DeserializeOwned;

use crate::{
    Bounds, HealthCheck, Hook, Instance, Instances, LaunchTemplate, LiveGroup, MixedPolicy, Price,
    Requirements, Settings, Tag, Transition, WarmPool,
};

/// A part of a reply, or the name of what the reply lacks.
type Parsed<T> = Result<T, &'static str>;

impl LiveGroup {
    /// The group, in one call. Its settings lack the hooks: see [`Self::read_with_hooks`].
    pub async fn read(aws: &Aws, name: &str) -> Result<Option<Self>, AwsError> {
        const ACTION: &str = "DescribeAutoScalingGroups";
        let request = aws.autoscaling().describe_auto_scaling_groups();
        let reply = aws.call(AutoScaling, ACTION, request.auto_scaling_group_names(name).send());
        let reply = reply.await?;
        let mut groups = reply.auto_scaling_groups().iter();
        let group = groups.find(|group| group.auto_scaling_group_name() == Some(name));
        let unreadable = |part| AwsError::incomplete(AutoScaling, ACTION, part);
        group.map(live_group).transpose().map_err(unreadable)
    }

    /// The group and its lifecycle hooks.
    pub async fn read_with_hooks(aws: &Aws, name: &str) -> Result<Option<Self>, AwsError> {
        const ACTION: &str = "DescribeLifecycleHooks";
        let Some(mut group) = Self::read(aws, name).await? else { return Ok(None) };
        let request = aws.autoscaling().describe_lifecycle_hooks().auto_scaling_group_name(name);
        let Some(reply) = aws.call(AutoScaling, ACTION, request.send()).await.found()? else {
            return Ok(None);
        };
        let hooks: Result<_, _> = reply.lifecycle_hooks().iter().map(hook).collect();
        group.settings.hooks =
            hooks.map_err(|part| AwsError::incomplete(AutoScaling, ACTION, part))?;
        Ok(Some(group))
    }
}

/// AWS writes -1 for "not set".
fn natural(number: Option<i32>) -> Option<u32> {
    number?.try_into().ok()
}

fn owned(text: Option<&str>) -> String {
    text.unwrap_or_default().to_owned()
}

fn non_empty(text: Option<&str>) -> Option<String> {
    text.filter(|text| !text.is_empty()).map(str::to_owned)
}

fn set<'a>(items: impl Iterator<Item = &'a str>) -> BTreeSet<String> {
    items.map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
}

fn known<T: DeserializeOwned>(word: Option<&str>, what: &'static str) -> Parsed<Option<T>> {
    non_empty(word).map(|word| from_word(&word).ok_or(what)).transpose()
}

fn live_group(group: &aws::AutoScalingGroup) -> Parsed<LiveGroup> {
    let policy = group.mixed_instances_policy();
    let mixed_launch = policy.and_then(|policy| policy.launch_template());
    let overrides = mixed_launch.map(|launch| launch.overrides()).unwrap_or_default();
    let template = mixed_launch.and_then(|launch| launch.launch_template_specification());
    let pool = group.warm_pool_configuration();
    let is_pool_deleting =
        pool.and_then(|pool| pool.status()) == Some(&aws::WarmPoolStatus::PendingDelete);
    let tags = group.tags().iter().map(|tag| {
        let propagates = tag.propagate_at_launch().unwrap_or_default();
        (owned(tag.key()), Tag { value: owned(tag.value()), propagates })
    });
    let (aws_tags, tags): (Vec<_>, Vec<_>) = tags.partition(|(key, _)| key.starts_with("aws:"));
    let suspended = group.suspended_processes().iter().filter_map(|it| it.process_name());

    let settings = Settings {
        min_size: natural(group.min_size()).ok_or("minimum size")?,
        max_size: natural(group.max_size()).ok_or("maximum size")?,
        subnets: set(group.vpc_zone_identifier().unwrap_or_default().split(',')),
        launch_template: template.or(group.launch_template()).map(launch_template),
        mixed: policy.map(|it| mixed(overrides, it.instances_distribution())).transpose()?,
        tags: tags.into_iter().collect(),
        capacity_rebalance: group.capacity_rebalance().unwrap_or_default(),
        max_instance_lifetime: natural(group.max_instance_lifetime()).filter(|it| *it > 0),
        instance_protection: group.new_instances_protected_from_scale_in().unwrap_or_default(),
        metrics: set(group.enabled_metrics().iter().filter_map(|it| it.metric())),
        suspended_processes: set(suspended),
        load_balancers: group.load_balancer_names().iter().cloned().collect(),
        target_groups: group.target_group_arns().iter().cloned().collect(),
        health_check: HealthCheck {
            types: HealthCheck::types_in(group.health_check_type().unwrap_or_default()),
            grace_period: natural(group.health_check_grace_period()).unwrap_or_default(),
        },
        warm_pool: pool.filter(|_| !is_pool_deleting).map(warm_pool).transpose()?,
        hooks: Default::default(),
    };
    Ok(LiveGroup {
        name: owned(group.auto_scaling_group_name()),
        arn: owned(group.auto_scaling_group_arn()),
        settings,
        desired_capacity: natural(group.desired_capacity()).ok_or("desired capacity")?,
        instances: group.instances().iter().map(instance).collect(),
        is_deleting: group.status().is_some_and(is_group_deleting),
        is_pool_deleting,
        default_warmup: natural(group.default_instance_warmup()),
        launch_configuration: non_empty(group.launch_configuration_name()),
        aws_tags: aws_tags.into_iter().map(|(key, tag)| (key, tag.value)).collect(),
        unmodelled: policy.map(|policy| unmodelled(policy, overrides)).unwrap_or_default(),
        termination_policies: group.termination_policies().to_vec(),
        is_weighted: overrides.iter().any(|it| it.weighted_capacity().is_some_and(|it| it != "1"))
            || group.desired_capacity_type().is_some_and(|unit| unit != "units"),
        is_deletion_protected: group.deletion_protection().is_some_and(|it| it.as_str() != "none"),
        operator: non_empty(group.operator().and_then(|operator| operator.principal())),
    })
}

fn launch_template(template: &aws::LaunchTemplateSpecification) -> LaunchTemplate {
    LaunchTemplate {
        id: owned(template.launch_template_id()),
        name: owned(template.launch_template_name()),
        version: template.version().unwrap_or("$Default").to_owned(),
    }
}

fn instance(instance: &aws::Instance) -> Instance {
    Instance {
        id: owned(instance.instance_id()),
        state: owned(instance.lifecycle_state().map(|state| state.as_str())),
        is_healthy: instance.health_status().is_some_and(|it| it.eq_ignore_ascii_case("Healthy")),
        is_protected: instance.protected_from_scale_in().unwrap_or_default(),
        instance_type: owned(instance.instance_type()),
        zone: owned(instance.availability_zone()),
        launch_template: instance.launch_template().map(launch_template),
    }
}

fn mixed(
    overrides: &[aws::LaunchTemplateOverrides],
    distribution: Option<&aws::InstancesDistribution>,
) -> Parsed<MixedPolicy> {
    let types = overrides.iter().filter_map(|it| it.instance_type.clone());
    let usual =
        MixedPolicy::new(match overrides.iter().find_map(|it| it.instance_requirements()) {
            Some(needs) => Instances::Requirements(requirements(needs)),
            None => Instances::Types(types.collect()),
        });
    let Some(given) = distribution else { return Ok(usual) };
    let on_demand = known(given.on_demand_allocation_strategy(), "known on-demand strategy")?;
    let spot = known(given.spot_allocation_strategy(), "known Spot strategy")?;
    let policy = MixedPolicy {
        on_demand_base: natural(given.on_demand_base_capacity()).unwrap_or(usual.on_demand_base),
        on_demand_percentage: natural(given.on_demand_percentage_above_base_capacity())
            .unwrap_or(usual.on_demand_percentage),
        on_demand_strategy: on_demand.unwrap_or(usual.on_demand_strategy),
        spot_max_price: given.spot_max_price().and_then(Price::parse),
        ..usual
    };
    Ok(policy.with_spot(spot, natural(given.spot_instance_pools())))
}

fn requirements(needs: &aws::InstanceRequirements) -> Requirements {
    let bounds = |(min, max)| Bounds { min: natural(min).unwrap_or_default(), max: natural(max) };
    Requirements {
        cpu: needs.v_cpu_count().map(|it| (it.min, it.max)).map(bounds).unwrap_or_default(),
        memory_mib: needs.memory_mib().map(|it| (it.min, it.max)).map(bounds).unwrap_or_default(),
        excluded_instance_types: needs.excluded_instance_types().iter().cloned().collect(),
    }
}

fn unmodelled(
    policy: &aws::MixedInstancesPolicy,
    overrides: &[aws::LaunchTemplateOverrides],
) -> Vec<&'static str> {
    let needs: Vec<_> = overrides.iter().filter_map(|it| it.instance_requirements()).collect();
    let any = |has: fn(&aws::LaunchTemplateOverrides) -> bool| overrides.iter().any(has);
    let segments = policy.instances_distribution().map(|it| it.distribution_segments());
    [
        (any(|it| it.weighted_capacity.is_some()), "weights"),
        (any(|it| it.launch_template_specification.is_some()), "further launch templates"),
        (any(|it| it.image_id.is_some()), "images for each type"),
        (needs.len() > 1 || needs.iter().any(|it| asks_for_more(it)), "further requirements"),
        (segments.is_some_and(|segments| !segments.is_empty()), "distribution segments"),
    ]
    .into_iter()
    .filter_map(|(is_there, what)| is_there.then_some(what))
    .collect()
}

fn asks_for_more(needs: &aws::InstanceRequirements) -> bool {
    let mut rest = needs.clone();
    (rest.v_cpu_count, rest.memory_mib, rest.excluded_instance_types) = (None, None, None);
    // Replies may hold empty lists for what was never set.
    rest.cpu_manufacturers.take_if(|list| list.is_empty());
    rest.instance_generations.take_if(|list| list.is_empty());
    rest.local_storage_types.take_if(|list| list.is_empty());
    rest.accelerator_types.take_if(|list| list.is_empty());
    rest.accelerator_manufacturers.take_if(|list| list.is_empty());
    rest.accelerator_names.take_if(|list| list.is_empty());
    rest.allowed_instance_types.take_if(|list| list.is_empty());
    rest != aws::InstanceRequirements::builder().build()
}

fn warm_pool(pool: &aws::WarmPoolConfiguration) -> Parsed<WarmPool> {
    let state = known(pool.pool_state().map(|state| state.as_str()), "known warm pool state")?;
    let reuse = pool.instance_reuse_policy().and_then(|policy| policy.reuse_on_scale_in());
    Ok(WarmPool {
        min_size: natural(pool.min_size()).unwrap_or_default(),
        max_size: natural(pool.max_group_prepared_capacity()),
        state: state.unwrap_or_default(),
        reuse_on_scale_in: reuse.unwrap_or_default(),
    })
}

fn hook(hook: &aws::LifecycleHook) -> Parsed<(String, Hook)> {
    let mut transitions = [Transition::Launching, Transition::Terminating].into_iter();
    let transition = transitions.find(|it| hook.lifecycle_transition() == Some(it.event()));
    let target = non_empty(hook.notification_target_arn());
    let settings = Hook {
        transition: transition.ok_or("known lifecycle transition")?,
        heartbeat_timeout: natural(hook.heartbeat_timeout()).unwrap_or(Hook::DEFAULT_TIMEOUT),
        default_result: known(hook.default_result(), "known default result")?.unwrap_or_default(),
        role: non_empty(hook.role_arn()).filter(|_| target.is_some()),
        target,
        metadata: non_empty(hook.notification_metadata()),
    };
    Ok((owned(hook.lifecycle_hook_name()), settings))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_the_planner_refuses_for_is_read_from_the_reply() {
        let weighted = aws::LaunchTemplateOverrides::builder().weighted_capacity("2").build();
        let launch = aws::LaunchTemplate::builder().overrides(weighted).build();
        let stack =
            aws::TagDescription::builder().key("aws:cloudformation:stack-name").value("theirs");
        let reply = (aws::AutoScalingGroup::builder().min_size(0).max_size(1).desired_capacity(0))
            .mixed_instances_policy(
                aws::MixedInstancesPolicy::builder().launch_template(launch).build(),
            )
            .deletion_protection("prevent-all-deletion".into())
            .tags(stack.build());
        let live = live_group(&reply.build()).unwrap();
        assert!(live.is_weighted && live.is_deletion_protected && live.settings.tags.is_empty());
        assert_eq!(live.unmodelled, ["weights"]);
        assert_eq!(live.aws_tags["aws:cloudformation:stack-name"], "theirs");
    }
}
