//! Load balancers of both generations, and target groups. They carry no traffic.

mod classic;
pub mod lifecycle;
mod listing;
pub mod state;
mod v2;

use serde_json::json;

use self::state::CLASSIC;
use super::item::Item;
use super::service::Service;
use crate::fields::{Fields, tag_list};
use crate::wire::Protocol;
use crate::world::Cx;

pub const SERVICE: Service = Service {
    name: "elasticloadbalancing",
    protocol: Protocol::Query,
    // The two APIs share a name, and many of their actions' names.
    handle: |cx, action, input| match input.need("Version")?.as_str() {
        "2012-06-01" => classic::handle(cx, action, input),
        _ => v2::handle(cx, action, input),
    },
    tick,
    inventory,
};

fn tick(cx: &mut Cx) -> bool {
    let released = cx.elb.releases.extract_if(.., |(_, due)| cx.clock.reached(*due));
    released.map(|(holder, _)| cx.ec2.interfaces.remove(&holder)).count() > 0
}

fn inventory(cx: &Cx) -> Vec<Item> {
    let balancers = cx.elb.balancers.iter().map(|(key, it)| {
        let api = if it.kind == CLASSIC { "ElasticLoadBalancing" } else { "ElasticLoadBalancingV2" };
        let properties = json!({
            "Name": it.name, "Type": it.kind, "Subnets": it.subnets, "SecurityGroups": it.security_groups,
            "Tags": tag_list(&it.tags),
        });
        Item::new(&format!("AWS::{api}::LoadBalancer"), key, properties)
    });
    let groups = cx.elb.target_groups.iter().map(|(arn, it)| {
        let properties = json!({"Name": it.name, "VpcId": it.vpc_id, "Tags": tag_list(&it.tags)});
        Item::new("AWS::ElasticLoadBalancingV2::TargetGroup", arn, properties)
    });
    balancers.chain(groups).collect()
}
