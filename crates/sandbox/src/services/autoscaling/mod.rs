//! Auto Scaling: groups, their instances, warm pools, hooks and instance refreshes.

mod api;
pub mod capacity;
mod describe;
pub mod group;
mod health;
mod input;
mod launch;
mod members;
mod mixed;
pub mod options;
pub mod refresh;
pub mod state;
mod triggers;

use serde_json::json;

use self::state::Group;
use super::item::Item;
use super::service::Service;
use crate::fields::Fields;
use crate::wire::Protocol;
use crate::world::Cx;

pub const SERVICE: Service = Service {
    name: "autoscaling",
    protocol: Protocol::Query,
    handle: api::handle,
    tick: capacity::tick,
    inventory,
};

fn inventory(cx: &Cx) -> Vec<Item> {
    let item = |(name, group): (&String, &Group)| {
        let mut properties = describe::group(cx, group);
        properties.set("LifecycleHookSpecificationList", json!(describe::hooks(group)));
        Item::new("AWS::AutoScaling::AutoScalingGroup", name, properties)
    };
    cx.autoscaling.groups.iter().map(item).collect()
}
