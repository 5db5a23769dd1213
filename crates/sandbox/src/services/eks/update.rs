//! Updates in flight. Each takes effect when it ends, and its target takes no other until then.

use serde_json::Value;

use super::nodegroup_update;
use super::state::{Change, Cluster, Issue, Status, Target, Update};
use crate::error::{Result, refuse};
use crate::world::Cx;

impl Cluster {
    pub fn running_update(&self, target: &Target) -> Option<&Update> {
        self.updates.iter().find(|update| update.target == *target && update.change.is_some())
    }

    pub fn check_idle(&self, target: &Target) -> Result<()> {
        let Some(Update { id, .. }) = self.running_update(target) else { return Ok(()) };
        let what = match target {
            Target::Cluster => format!("cluster {}", self.name),
            Target::Nodegroup(name) => format!("nodegroup {name}"),
            Target::Addon(name) => format!("addon {name}"),
            Target::Capability(name) => format!("capability {name}"),
        };
        refuse!(409 "ResourceInUseException", "Cannot update because {what} currently has update {id} in progress")
    }

    /// Returns the update's description.
    pub fn start_update(
        &mut self,
        cx: &mut Cx,
        kind: &str,
        seconds: u32,
        change: Change,
        params: &[(&str, String)],
    ) -> Value {
        let update = Update {
            id: cx.ids.uuid(),
            target: change.target(),
            error: None,
            kind: kind.to_owned(),
            params: params
                .iter()
                .map(|(kind, value)| ((*kind).to_owned(), value.clone()))
                .collect(),
            change: Some(change),
            created: cx.clock.now,
            due: cx.clock.after(seconds),
        };
        let described = update.describe();
        self.updates.push(update);
        described
    }
}

pub fn tick(cx: &mut Cx, cluster: &mut Cluster) -> bool {
    let mut updates = std::mem::take(&mut cluster.updates);
    let mut progress = false;
    for update in &mut updates {
        if let Some(change) = update.change.take_if(|_| cx.clock.reached(update.due)) {
            update.error = apply(cx, cluster, change).err();
            progress = true;
        }
    }
    cluster.updates = updates;
    progress
}

fn apply(cx: &mut Cx, cluster: &mut Cluster, change: Change) -> Result<(), Issue> {
    match change {
        Change::Version(minor) => (cluster.minor, cluster.status) = (minor, Status::Active),
        Change::Config(config) => {
            cluster.config = config;
            cluster.take_effect(cx);
        }
        Change::NodegroupSettings(name, settings) => {
            return nodegroup_update::apply_settings(cx, cluster, &name, settings);
        }
        Change::NodegroupRelease(name, release) => {
            return nodegroup_update::apply_release(cx, cluster, &name, release);
        }
        Change::Capability(name, fields) => {
            super::subresources::capability::settle(cluster, &name, fields)
        }
        Change::Provider => super::subresources::provider::settle(cluster),
        Change::Addon(name, settings) => {
            if let Some(addon) =
                cluster.addons.get_mut(&name).filter(|addon| addon.status == Status::Updating)
            {
                (addon.settings, addon.status, addon.modified) =
                    (settings, Status::Active, cx.clock.now);
            }
        }
    }
    Ok(())
}
