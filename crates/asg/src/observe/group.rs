//! A live group and its instances.

use std::collections::BTreeMap;

use keelctl_plan::digest;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{Instances, LaunchTemplate, Settings};

/// A group as AWS has it now.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LiveGroup {
    /// Its name.
    pub name: String,
    /// Its ARN, which differs for each group that ever had the name.
    pub arn: String,
    /// Its settings.
    pub settings: Settings,
    /// The size that it is heading for.
    pub desired_capacity: u32,
    /// Its instances, less those in the warm pool.
    pub instances: Vec<Instance>,
    /// Whether it is being deleted.
    pub is_deleting: bool,
    /// Whether its warm pool is being deleted. The settings then have none.
    pub is_pool_deleting: bool,
    /// Seconds that its new instances are given to warm up, if someone has set that.
    pub default_warmup: Option<u32>,
    /// The launch configuration, if it has one in place of a launch template.
    pub launch_configuration: Option<String>,
    /// The tags that AWS put on it, such as its stack's name.
    pub aws_tags: BTreeMap<String, String>,
    /// What its mixed policy has that [`Settings`] cannot hold, in a few words each.
    #[serde(skip)]
    pub unmodelled: Vec<&'static str>,
    /// How it chooses the instances that a scale-in takes.
    pub termination_policies: Vec<String>,
    /// Whether its sizes count something other than instances.
    pub is_weighted: bool,
    /// Whether AWS refuses to delete it with its instances.
    pub is_deletion_protected: bool,
    /// The service that alone may change it.
    pub operator: Option<String>,
}

/// One instance of a group.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Instance {
    /// Its ID.
    pub id: String,
    /// Its lifecycle state in AWS's words, such as `Pending:Wait`.
    pub state: String,
    /// Whether Auto Scaling holds it to be healthy.
    pub is_healthy: bool,
    /// Whether it is protected from scale-in.
    pub is_protected: bool,
    /// Its type.
    pub instance_type: String,
    /// Its availability zone.
    pub zone: String,
    /// What it launched from. The version is a number.
    pub launch_template: Option<LaunchTemplate>,
}

impl Instance {
    /// Whether it has launched and is not set aside.
    pub fn is_in_service(&self) -> bool {
        self.state == "InService"
    }

    /// Whether it is in service, or only a launch hook holds it back.
    pub(crate) fn has_launched(&self) -> bool {
        self.is_in_service() || self.state == "Pending:Wait"
    }

    pub(crate) fn is_pending(&self) -> bool {
        self.state.starts_with("Pending")
    }

    /// Whether it is on standby, or on its way there.
    pub fn is_set_aside(&self) -> bool {
        self.state.ends_with("Standby")
    }

    /// Whether it is on its way out of the group.
    pub fn is_leaving(&self) -> bool {
        ["Terminat", "Detach", "Warmed"].iter().any(|start| self.state.starts_with(start))
    }

    /// Whether a group with `settings` could launch it today. `own_type` is the launch template's.
    pub(crate) fn fits(&self, settings: &Settings, own_type: Option<&str>) -> bool {
        let has_type = match settings.mixed.as_ref().map(|policy| &policy.instances) {
            Some(Instances::Requirements(_)) => true,
            Some(Instances::Types(types)) if !types.is_empty() => {
                types.contains(&self.instance_type)
            }
            _ => own_type.is_none_or(|own| own == self.instance_type),
        };
        has_type && settings.launch_template.as_ref().is_none_or(|it| self.is_from(it))
    }

    /// Whether it launched from this very version of `template`.
    pub fn is_from(&self, template: &LaunchTemplate) -> bool {
        (self.launch_template.as_ref())
            .is_some_and(|own| own.id == template.id && own.version == template.version)
    }
}

impl LiveGroup {
    /// Changes whenever its settings do, and not when it scales.
    pub(crate) fn revision(&self) -> String {
        digest([&self.arn, &json!(self.settings).to_string()], 16)
    }

    /// How many instances count toward its desired capacity.
    fn active_count(&self) -> usize {
        self.members().filter(|instance| instance.state != "Standby").count()
    }

    /// Whether it has fewer instances than it should, counting those that are still starting.
    pub(crate) fn is_short(&self) -> bool {
        let count = self.active_count();
        count < self.desired_capacity as usize && !(self.is_weighted && count > 0)
    }

    /// How many instances AWS terminates once the group has the bounds of `after`. Those that only
    /// their protection or a suspension keeps above the desired capacity go when that is taken off.
    pub(crate) fn capacity_lost(&self, after: &Settings, unprotects: bool) -> u32 {
        let size = self.desired_capacity.min(after.max_size).max(after.min_size);
        let is_suspended = |it: &Settings| it.suspended_processes.contains("Terminate");
        let releases = unprotects || (is_suspended(&self.settings) && !is_suspended(after));
        let held = if releases { self.active_count().try_into().unwrap_or(u32::MAX) } else { 0 };
        self.desired_capacity.max(held).saturating_sub(size)
    }

    /// The instances that are not on their way out.
    pub fn members(&self) -> impl Iterator<Item = &Instance> {
        self.instances.iter().filter(|instance| !instance.is_leaving())
    }
}
