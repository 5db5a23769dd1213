//! A group's options: tags, metrics, processes, attachments, hooks and the warm pool.

use serde_json::{Value, json};

use super::input::{choice, number};
use super::state::{Group, Pool, Tag};
use crate::error::{Result, invalid, refuse};
use crate::fields::{Fields, without_nulls};
use crate::world::Cx;

/// AWS's quota of tags, of each kind of attachment, and of hooks.
const MOST: usize = 50;
const METRICS: &str = "GroupMinSize GroupMaxSize GroupDesiredCapacity GroupInServiceInstances GroupPendingInstances \
    GroupStandbyInstances GroupTerminatingInstances GroupTotalInstances GroupInServiceCapacity GroupPendingCapacity \
    GroupStandbyCapacity GroupTerminatingCapacity GroupTotalCapacity WarmPoolDesiredCapacity WarmPoolWarmedCapacity \
    WarmPoolPendingCapacity WarmPoolTerminatingCapacity WarmPoolTotalCapacity GroupAndWarmPoolDesiredCapacity \
    GroupAndWarmPoolTotalCapacity";

const PROCESSES: &str = "Launch Terminate AddToLoadBalancer AlarmNotification AZRebalance HealthCheck InstanceRefresh \
    ReplaceUnhealthy ScheduledActions";

/// The names in a request. None stands for all.
fn named(input: &Value, key: &str, all: &str) -> Result<Vec<String>> {
    let (names, all) = (input.texts(key), all.split(' ').map(str::to_owned).collect::<Vec<_>>());
    match names.iter().find(|name| !all.contains(name)) {
        Some(name) => invalid!("{name} is not a valid value for {key}"),
        None => Ok(if names.is_empty() { all } else { names }),
    }
}

fn attach(attached: &mut Vec<String>, more: &[String]) -> Result<()> {
    let new: Vec<String> = more.iter().filter(|name| !attached.contains(name)).cloned().collect();
    if attached.len() + new.len() > MOST {
        invalid!("A group can have at most {MOST} load balancers, and as many target groups");
    }
    attached.extend(new);
    Ok(())
}

pub fn detach(attached: &mut Vec<String>, names: &[String]) -> Result<()> {
    if let Some(name) = names.iter().find(|name| !attached.contains(name)) {
        invalid!(
            "Trying to remove load balancers or target groups that are not part of the group: {name}"
        );
    }
    attached.retain(|name| !names.contains(name));
    Ok(())
}

impl Group {
    pub fn put_tags(&mut self, given: &[Value]) -> Result<()> {
        let mut tags = self.tags.clone();
        for tag in given {
            let (key, value) = (tag.need("Key")?, tag.text_or("Value", ""));
            if key.starts_with("aws:")
                || !(1..=128).contains(&key.chars().count())
                || value.chars().count() > 256
            {
                invalid!(
                    "The tag {key} is not valid: keys take 1 to 128 characters and no aws: prefix, and values 256"
                );
            }
            tags.insert(
                key,
                Tag { value, propagates: tag.flag("PropagateAtLaunch").unwrap_or(true) },
            );
        }
        if tags.keys().filter(|key| !key.starts_with("aws:")).count() > MOST {
            refuse!("LimitExceeded", "A group can have at most {MOST} tags");
        }
        self.tags = tags;
        Ok(())
    }

    pub fn set_metrics(&mut self, input: &Value, is_on: bool) -> Result<()> {
        if is_on {
            input.need("Granularity").and(choice(input, "Granularity", "1Minute"))?;
        }
        let names = named(input, "Metrics", METRICS)?;
        self.metrics.retain(|name| !names.contains(name));
        self.metrics.extend(names.into_iter().filter(|_| is_on));
        Ok(())
    }

    pub fn set_suspended(&mut self, input: &Value, is_suspended: bool) -> Result<()> {
        let names = named(input, "ScalingProcesses", PROCESSES)?;
        self.suspended.retain(|name| !names.contains(name));
        self.suspended.extend(names.into_iter().filter(|_| is_suspended));
        Ok(())
    }

    pub fn attach_balancers(&mut self, cx: &Cx, names: &[String]) -> Result<()> {
        if names.iter().any(|name| cx.elb.classic(name).is_err()) {
            invalid!(
                "Provided Load Balancers may not be valid. Please ensure they exist and try again."
            );
        }
        attach(&mut self.load_balancers, names)
    }

    pub fn attach_targets(&mut self, cx: &Cx, arns: &[String]) -> Result<()> {
        if arns.iter().any(|arn| !cx.elb.target_groups.contains_key(arn)) {
            invalid!(
                "Provided Target Groups may not be valid. Please ensure they exist and try again."
            );
        }
        attach(&mut self.target_groups, arns)
    }

    /// What a request leaves out of an existing hook stays. Only the target can be cleared.
    pub fn put_hook(&mut self, input: &Value) -> Result<()> {
        let name = input.need("LifecycleHookName")?;
        if !(1..=255).contains(&name.len())
            || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_/".contains(c))
        {
            invalid!("The lifecycle hook name '{name}' must match [A-Za-z0-9\\-_\\/]+");
        }
        if let Some(key) =
            ["NotificationMetadata", "RoleARN"].into_iter().find(|key| input[key] == "")
        {
            invalid!("{key} must have length greater than or equal to 1");
        }
        let transitions = "autoscaling:EC2_INSTANCE_LAUNCHING autoscaling:EC2_INSTANCE_TERMINATING";
        let given = without_nulls(json!({
            "LifecycleHookName": name,
            "LifecycleTransition": choice(input, "LifecycleTransition", transitions)?,
            "HeartbeatTimeout": number(input, "HeartbeatTimeout", 30..=7200)?,
            "DefaultResult": choice(input, "DefaultResult", "CONTINUE ABANDON")?,
            "NotificationTargetARN": input["NotificationTargetARN"], "RoleARN": input["RoleARN"],
            "NotificationMetadata": input["NotificationMetadata"],
        }));
        let usual = json!({"HeartbeatTimeout": 3600, "DefaultResult": "ABANDON"});
        let mut hook = self.hooks.get(&name).cloned().unwrap_or(usual);
        json_patch::merge(&mut hook, &given);
        if hook["NotificationTargetARN"] == "" {
            json_patch::merge(&mut hook, &json!({"NotificationTargetARN": null, "RoleARN": null}));
        }
        hook.need("LifecycleTransition")?;
        if hook.has("NotificationTargetARN") != hook.has("RoleARN") {
            invalid!("'RoleARN' and 'NotificationTargetARN' must be specified together");
        }
        if self.hooks.len() == MOST && !self.hooks.contains_key(&name) {
            refuse!("LimitExceeded", "A group can have at most {MOST} lifecycle hooks");
        }
        self.hooks.insert(name, hook);
        Ok(())
    }

    pub fn delete_hook(&mut self, name: &str) -> Result<()> {
        if self.hooks.remove(name).is_none() {
            invalid!("No Lifecycle Hook found with name {name} for group {}", self.name);
        }
        Ok(())
    }

    pub fn put_pool(&mut self, input: &Value) -> Result<()> {
        self.check_no_refresh()?;
        let old = self.pool.clone();
        if old.as_ref().is_some_and(|pool| pool.is_deleting) {
            invalid!("The warm pool of {} is being deleted", self.name);
        }
        let max = number(input, "MaxGroupPreparedCapacity", -1..=10_000)?;
        let state = choice(input, "PoolState", "Stopped Running Hibernated")?;
        let reuses = input["InstanceReusePolicy"].flag("ReuseOnScaleIn");
        let pool = Pool {
            min: number(input, "MinSize", 0..=10_000)?
                .or(old.as_ref().map(|it| it.min))
                .unwrap_or(0),
            max: max.or(old.as_ref().and_then(|it| it.max)).filter(|max| *max >= 0),
            state: state
                .or(old.as_ref().map(|it| it.state.clone()))
                .unwrap_or("Stopped".to_owned()),
            reuses: reuses.or(old.as_ref().map(|it| it.reuses)).unwrap_or(false),
            is_deleting: false,
        };
        if pool.max.is_some_and(|max| max < pool.min) {
            invalid!("MaxGroupPreparedCapacity must not be below the warm pool's MinSize");
        }
        self.pool = Some(pool);
        self.check_pool().inspect_err(|_| self.pool = old)
    }

    pub(super) fn check_pool(&self) -> Result<()> {
        if self.pool.is_some() && self.mixed.as_ref().is_some_and(|mixed| mixed.percentage < 100) {
            invalid!(
                "You can't use a warm pool with an Auto Scaling group that requests Spot Instances."
            );
        }
        Ok(())
    }

    pub fn delete_pool(&mut self) -> Result<()> {
        match &mut self.pool {
            Some(pool) => pool.is_deleting = true,
            None => invalid!("No warm pool found for Auto Scaling group {}", self.name),
        }
        Ok(())
    }
}
