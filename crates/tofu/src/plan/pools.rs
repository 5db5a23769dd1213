//! What a provider's change does to a pool's nodes, for built-in modules and users' alike.
//!
//! keelctl does not drain these nodes. Where the cloud does not either, the change is a named loss.

use keelctl_cluster_spec::{NO_EXECUTE, undrained_pods};
use keelctl_plan::{Action, Change, Fate, FieldChange, Loss};
use serde_json::Value;

use super::attributes::inside;
use crate::tool::Resource;

/// Where azurerm keeps the system pool inside the cluster's resource.
pub const SYSTEM_POOL: &str = "default_node_pool.0.";
/// azurerm calls a change of these an update, and carries it out by making the pool again.
const CYCLING: [&str; 17] = [
    "name",
    "vm_size",
    "os_disk_size_gb",
    "os_disk_type",
    "zones",
    "vnet_subnet_id",
    "pod_subnet_id",
    "only_critical_addons_enabled",
    "fips_enabled",
    "host_encryption_enabled",
    "kubelet_config",
    "kubelet_disk_type",
    "linux_os_config",
    "max_pods",
    "node_public_ip_enabled",
    "snapshot_id",
    "ultra_ssd_enabled",
];
/// Where providers keep the number of nodes, and then where they keep a new pool's.
const SIZES: [&str; 5] =
    ["/node_count", "/size", "/scaling_config/0/desired_size", "/initial_node_count", "/min_count"];
/// The attributes that an autoscaler moves.
const LIVE_COUNTS: [&str; 3] = ["node_count", "size", "scaling_config.0.desired_size"];
/// google lists a taint that it did not set itself only among the effective ones.
const TAINTS: [&str; 4] =
    ["/node_config/0/taint", "/node_config/0/effective_taints", "/node_taints", "/taint"];

/// One pool's attributes, before and after a change.
pub struct Pool<'a> {
    resource: &'a Resource,
    before: &'a Value,
    after: &'a Value,
    /// What its attributes' paths start with.
    prefix: &'static str,
}

fn list<'a>(attributes: &'a Value, pointer: &str) -> &'a [Value] {
    attributes.pointer(pointer).and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// GKE's sizes count the nodes in each of these.
fn zones(attributes: &Value) -> &[Value] {
    list(attributes, "/node_locations")
}

fn size(attributes: &Value) -> Option<u32> {
    SIZES.iter().find_map(|pointer| attributes.pointer(pointer)?.as_u64()?.try_into().ok())
}

fn nodes(attributes: &Value) -> u32 {
    let zones = zones(attributes).len().max(1).try_into().unwrap_or(u32::MAX);
    size(attributes).unwrap_or_default().saturating_mul(zones)
}

fn evicting_taints(attributes: &Value) -> Vec<&Value> {
    let evicts = |taint: &&Value| {
        taint["effect"] == "NO_EXECUTE"
            || taint.as_str().is_some_and(|it| it.ends_with(":NoExecute"))
    };
    TAINTS.iter().flat_map(|pointer| list(attributes, pointer)).filter(evicts).collect()
}

impl<'a> Pool<'a> {
    /// A pool that is a resource of its own.
    pub fn of(resource: &'a Resource) -> Self {
        let (before, after) = (&resource.change.before, &resource.change.after);
        Self { resource, before, after, prefix: "" }
    }

    /// The system pool, if `cluster` has one inside it.
    pub fn within(cluster: &'a Resource) -> Option<Self> {
        let [before, after] =
            [&cluster.change.before, &cluster.change.after].map(|it| &it["default_node_pool"][0]);
        after.is_object().then_some(Self { resource: cluster, before, after, prefix: SYSTEM_POOL })
    }

    /// google gives the zones' average, rounded down, so only one zone's zero means no node.
    fn is_empty(&self) -> bool {
        size(self.before) == Some(0) && zones(self.before).len() <= 1
    }

    pub fn is_to_have_nodes(&self) -> bool {
        nodes(self.after) > 0
    }

    /// Its size now, and the size that it is made again with.
    pub fn size_change(&self) -> FieldChange {
        FieldChange::new("size", size(self.before), size(self.after)).from_live_count()
    }

    /// Lets the old value of a size move during a pause.
    pub fn with_live_counts(&self, fields: Vec<FieldChange>) -> Vec<FieldChange> {
        let mark = |field: FieldChange| match field.path.strip_prefix(self.prefix) {
            Some(path) if LIVE_COUNTS.contains(&path) => field.from_live_count(),
            _ => field,
        };
        fields.into_iter().map(mark).collect()
    }

    /// Those of the provider's `fields` for which it makes the pool again, and calls that an update.
    pub fn cycling(&self, fields: &[FieldChange]) -> Vec<FieldChange> {
        let cycles = |field: &&FieldChange| {
            let path = field.path.strip_prefix(self.prefix).unwrap_or_default();
            self.resource.kind.starts_with("azurerm_")
                && field.after != FieldChange::UNKNOWN
                && CYCLING.iter().any(|attribute| inside(path, attribute).is_some())
        };
        fields.iter().filter(cycles).cloned().collect()
    }

    fn lose(&self, change: &mut Change, fate: Fate) {
        change.destroys.push(Loss::new(change.address.clone(), "node pool, with no drain", fate));
    }

    /// Adds the cost of deleting the pool, now or in a later round.
    pub fn remove(&self, change: &mut Change) {
        change.capacity_lost = nodes(self.before);
        if !self.is_empty() {
            change.notes.push("its nodes go with no drain, whatever their budgets".to_owned());
            self.lose(change, Fate::Removed);
        }
    }

    /// Adds the cost of the provider's replacing the pool, which takes its settings too.
    pub fn replace(&self, change: &mut Change) {
        let is_deleted_first = self.resource.is_deleted_first();
        let meanwhile = if is_deleted_first { 0 } else { nodes(self.after) };
        change.capacity_lost = nodes(self.before).saturating_sub(meanwhile);
        let when = if is_deleted_first { "before" } else { "after" };
        change.notes.push(format!("all its nodes go with no drain, {when} the new ones are made"));
        // One whose creation failed has no settings but the file's.
        if !(self.is_empty() && self.resource.forcing_paths().is_empty()) {
            self.lose(change, Fate::Replaced);
        }
    }

    /// Adds the cost of what the provider calls an update, with these `fields` of its own.
    pub fn update(&self, fields: &[FieldChange], change: &mut Change) {
        let is_cycled = !self.cycling(fields).is_empty();
        if is_cycled {
            change.action = Action::Replace;
        }
        if self.is_empty() {
            return;
        }
        let is_resized = fields.iter().any(|it| it.is_live_count() && it.after.is_number());
        let drops_zones = !zones(self.after).is_empty()
            && zones(self.before).iter().any(|zone| !zones(self.after).contains(zone));
        if is_resized || drops_zones {
            change.capacity_lost = nodes(self.before).saturating_sub(nodes(self.after));
        }
        let old_taints = evicting_taints(self.before);
        if is_cycled {
            let note = "its nodes go with no drain, and then so do those of a temporary pool";
            change.notes.push(note.to_owned());
            self.lose(change, Fate::Replaced);
        } else if drops_zones {
            change.destroys.push(undrained_pods(&change.address, "in the zones that are dropped"));
        } else if evicting_taints(self.after).iter().any(|taint| !old_taints.contains(taint)) {
            change.destroys.push(undrained_pods(&change.address, NO_EXECUTE));
        }
    }
}

#[cfg(test)]
mod tests {
    use keelctl_plan::Address;
    use serde_json::json;

    use super::*;
    use crate::tool::TofuPlan;

    /// The nodes and the addresses that an update of a pool of this type loses.
    fn cost(kind: &str, before: Value, after: Value) -> (u32, Vec<String>) {
        let change = json!({"actions": ["update"], "before": before, "after": after});
        let resource = json!({"address": "it", "mode": "managed", "type": kind, "change": change});
        let plan: TofuPlan =
            serde_json::from_value(json!({"resource_changes": [resource]})).unwrap();
        let resource = &plan.resource_changes[0];
        let (pool, mut change) =
            (Pool::of(resource), Change::new(Address::new("pool", "a"), Action::Update));
        pool.update(&pool.with_live_counts(plan.fields(resource)), &mut change);
        (change.capacity_lost, change.destroys.iter().map(|it| it.address.to_string()).collect())
    }

    #[test]
    fn a_shrink_counts_each_zone_and_only_a_dropped_zone_is_a_loss() {
        let pool = |size, zones: &[&str]| json!({"node_count": size, "node_locations": zones});
        let cost = |after| cost("google_container_node_pool", pool(4, &["a", "b"]), after);
        assert_eq!(cost(pool(1, &["a", "b"])), (6, vec![]));
        assert_eq!(cost(pool(4, &["b", "a", "c"])), (0, vec![]));
        assert_eq!(cost(pool(4, &["a"])), (4, vec!["pool/a/pods".to_owned()]));
    }

    #[test]
    fn only_a_new_taint_that_evicts_running_pods_is_a_loss() {
        let taint = |effect| json!([{"key": "a", "value": "b", "effect": effect}]);
        let losses = |size, live, effect| {
            let before = json!({"node_count": size, "node_config": [{"effective_taints": live}]});
            let after = json!({"node_count": size, "node_config": [{"taint": taint(effect)}]});
            cost("google_container_node_pool", before, after).1.len()
        };
        assert_eq!(losses(2, json!([]), "NO_EXECUTE"), 1);
        assert_eq!(losses(2, json!([]), "NO_SCHEDULE"), 0);
        assert_eq!(losses(2, taint("NO_EXECUTE"), "NO_EXECUTE"), 0);
        assert_eq!(losses(0, json!([]), "NO_EXECUTE"), 0);
    }

    #[test]
    fn an_update_that_azurerm_makes_by_cycling_the_pool_is_a_loss() {
        let losses = |after| {
            let before = json!({"node_count": 2, "max_pods": 30, "max_count": 3});
            cost("azurerm_kubernetes_cluster_node_pool", before, after).1
        };
        assert_eq!(losses(json!({"node_count": 2, "max_pods": 60, "max_count": 3})), ["pool/a"]);
        assert_eq!(losses(json!({"node_count": 2, "max_pods": 30, "max_count": 9})), [""; 0]);
    }
}
