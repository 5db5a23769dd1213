//! The API of classic load balancers.

use serde_json::{Value, json};

use super::lifecycle::{create, delete};
use super::listing::{names, paged};
use super::state::CLASSIC;
use crate::error::{ApiError, Result, invalid};
use crate::fields::{Fields, tag_list};
use crate::world::Cx;

pub fn handle(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    match action {
        "CreateLoadBalancer" => {
            if input.list("Listeners").is_empty() {
                invalid!("Listeners cannot be empty");
            }
            let name = create(cx, CLASSIC, &input.need("LoadBalancerName")?, input)?;
            Ok(json!({"DNSName": cx.elb.classic(&name)?.dns_name}))
        }
        "DeleteLoadBalancer" => delete(cx, &input.need("LoadBalancerName")?).map(|()| json!({})),
        "DescribeLoadBalancers" => {
            let wanted = input.texts("LoadBalancerNames");
            wanted.iter().try_for_each(|name| cx.elb.classic(name).map(drop))?;
            let all = cx.elb.balancers.values().filter(|it| it.kind == CLASSIC);
            let rows = all.filter(|it| wanted.is_empty() || wanted.contains(&it.name)).map(|it| {
                json!({
                    "LoadBalancerName": it.name, "DNSName": it.dns_name, "VPCId": it.vpc_id, "Subnets": it.subnets,
                    "SecurityGroups": it.security_groups, "CreatedTime": it.created.iso(),
                })
            });
            paged(input, "LoadBalancerDescriptions", rows.collect())
        }
        "DescribeTags" => {
            let row = |name: &String| {
                Ok(json!({"LoadBalancerName": name, "Tags": tag_list(&cx.elb.classic(name)?.tags)}))
            };
            let rows: Result<Value> = names(input, "LoadBalancerNames")?.iter().map(row).collect();
            Ok(json!({"TagDescriptions": rows?}))
        }
        _ => Err(ApiError::unknown_action(action)),
    }
}
