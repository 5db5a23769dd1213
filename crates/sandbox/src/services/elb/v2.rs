//! The API of application and network load balancers.

use serde_json::{Value, json};

use super::lifecycle::{create, create_listener, create_target_group, delete};
use super::listing::{names, paged};
use super::state::CLASSIC;
use crate::error::{ApiError, Result};
use crate::fields::{Fields, tag_list};
use crate::world::Cx;

const PROTECTION: &str = "deletion_protection.enabled";

pub fn handle(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    let arn = || input.need("LoadBalancerArn");
    match action {
        "CreateLoadBalancer" => {
            let arn =
                create(cx, &input.text_or("Type", "application"), &input.need("Name")?, input)?;
            balancers(cx, &json!({"LoadBalancerArns": [arn]}))
        }
        "CreateTargetGroup" => {
            let arn = create_target_group(cx, &input.need("Name")?, input)?;
            target_groups(cx, &json!({"TargetGroupArns": [arn]}))
        }
        "CreateListener" => {
            Ok(json!({"Listeners": [{"ListenerArn": create_listener(cx, input)?}]}))
        }
        "DeleteLoadBalancer" => delete(cx, &arn()?).map(|()| json!({})),
        "DeleteTargetGroup" => {
            cx.elb.delete_target_group(&input.need("TargetGroupArn")?).map(|()| json!({}))
        }
        "DescribeLoadBalancers" => balancers(cx, input),
        "DescribeTargetGroups" => target_groups(cx, input),
        "DescribeLoadBalancerAttributes" | "ModifyLoadBalancerAttributes" => {
            let balancer = cx.elb.balancer_mut(&arn()?)?;
            if let Some(value) = input.tags("Attributes").get(PROTECTION) {
                balancer.is_protected = value == "true";
            }
            Ok(json!({"Attributes": [{"Key": PROTECTION, "Value": balancer.is_protected}]}))
        }
        "DescribeTags" => {
            let row = |arn: &String| {
                let tags = match arn.contains(":targetgroup/") {
                    true => &cx.elb.target_group(arn)?.tags,
                    false => &cx.elb.balancer_mut(arn)?.tags,
                };
                Ok(json!({"ResourceArn": arn, "Tags": tag_list(tags)}))
            };
            let rows: Result<Value> = names(input, "ResourceArns")?.iter().map(row).collect();
            Ok(json!({"TagDescriptions": rows?}))
        }
        _ => Err(ApiError::unknown_action(action)),
    }
}

/// The rows that a request names by ARN or by name, each of which must exist.
fn selected(mut rows: Vec<Value>, input: &Value, noun: &str, code: &'static str) -> Result<Value> {
    for (parameter, field) in
        [(format!("{noun}Arns"), format!("{noun}Arn")), ("Names".to_owned(), format!("{noun}Name"))]
    {
        let wanted = input.texts(&parameter);
        if let Some(missing) = wanted.iter().find(|it| !rows.iter().any(|row| row[&field] == **it))
        {
            return Err(ApiError::new(code, format!("{noun} '{missing}' not found")));
        }
        rows.retain(|row| wanted.is_empty() || wanted.contains(&row.text_or(&field, "")));
    }
    paged(input, &format!("{noun}s"), rows)
}

fn balancers(cx: &Cx, input: &Value) -> Result<Value> {
    let rows = cx.elb.balancers.iter().filter(|(_, it)| it.kind != CLASSIC).map(|(arn, it)| {
        json!({
            "LoadBalancerArn": arn, "LoadBalancerName": it.name, "Type": it.kind, "DNSName": it.dns_name,
            "VpcId": it.vpc_id, "SecurityGroups": it.security_groups, "State": {"Code": "active"},
            "AvailabilityZones": it.subnets.iter().map(|id| json!({"SubnetId": id})).collect::<Value>(),
            "CreatedTime": it.created.iso(),
        })
    });
    selected(rows.collect(), input, "LoadBalancer", "LoadBalancerNotFound")
}

fn target_groups(cx: &Cx, input: &Value) -> Result<Value> {
    let rows = cx.elb.target_groups.iter().map(|(arn, it)| {
        json!({
            "TargetGroupArn": arn, "TargetGroupName": it.name, "VpcId": it.vpc_id, "Port": it.port,
            "Protocol": it.protocol, "TargetType": "instance", "LoadBalancerArns": cx.elb.users_of(arn),
        })
    });
    let is_wanted = |row: &Value| {
        input.text("LoadBalancerArn").is_none_or(|it| row.texts("LoadBalancerArns").contains(&it))
    };
    selected(rows.filter(is_wanted).collect(), input, "TargetGroup", "TargetGroupNotFound")
}
