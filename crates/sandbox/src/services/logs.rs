//! CloudWatch Logs: log groups and their retention. They hold no events.

use serde_json::{Value, json};

use super::service::Service;
use crate::error::{ApiError, Result, refuse};
use crate::fields::{Fields, page, page_size};
use crate::wire::Protocol;
use crate::world::Cx;

pub const LOG_GROUP: &str = "AWS::Logs::LogGroup";
const RETENTIONS: [i64; 22] = [
    1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922,
    3288, 3653,
];

/// Stacks make log groups too, so they are kept with the inert resources.
pub const SERVICE: Service = Service {
    name: "logs",
    protocol: Protocol::Json,
    handle,
    tick: |_| false,
    inventory: |_| Vec::new(),
};

pub fn create_group(cx: &mut Cx, name: &str) -> Result<()> {
    if cx.inert.get(LOG_GROUP, name).is_some() {
        refuse!("ResourceAlreadyExistsException", "The specified log group already exists");
    }
    cx.inert.put(
        LOG_GROUP,
        name,
        &json!({"LogGroupName": name, "CreationTime": cx.clock.now.millis()}),
    );
    Ok(())
}

fn describe_groups(cx: &Cx, input: &Value) -> Result<Value> {
    let prefix = input.text_or("logGroupNamePrefix", "");
    let groups =
        cx.inert.inventory().filter(|item| item.kind == LOG_GROUP && item.id.starts_with(&prefix));
    let rows = groups.map(|group| {
        json!({
            "logGroupName": group.id, "arn": cx.region.arn("logs", &format!("log-group:{}:*", group.id)),
            "retentionInDays": group.properties.int("RetentionInDays"),
            "creationTime": group.properties.int("CreationTime"),
        })
    });
    let (rows, next) = page(rows, input.text("nextToken"), page_size(input, "limit", 50))?;
    Ok(json!({"logGroups": rows, "nextToken": next}))
}

fn handle(cx: &mut Cx, action: &str, input: &Value) -> Result<Value> {
    let name = input.text_or("logGroupName", "");
    let retain = |cx: &mut Cx, days: Option<i64>| {
        let Some(mut group) = cx.inert.get(LOG_GROUP, &name).cloned() else {
            refuse!("ResourceNotFoundException", "The specified log group does not exist.");
        };
        group.set("RetentionInDays", days);
        cx.inert.put(LOG_GROUP, &name, &group);
        Ok(())
    };
    match action {
        "DescribeLogGroups" => return describe_groups(cx, input),
        "CreateLogGroup" => create_group(cx, &input.need("logGroupName")?)?,
        "PutRetentionPolicy" => match input.int("retentionInDays") {
            Some(days) if RETENTIONS.contains(&days) => retain(cx, Some(days))?,
            _ => refuse!(
                "InvalidParameterException",
                "Invalid retention value. Valid values are: {RETENTIONS:?}"
            ),
        },
        "DeleteRetentionPolicy" => retain(cx, None)?,
        "DeleteLogGroup" => retain(cx, None).map(|()| cx.inert.delete(LOG_GROUP, &name))?,
        _ => return Err(ApiError::unknown_action(action)),
    }
    Ok(json!({}))
}
