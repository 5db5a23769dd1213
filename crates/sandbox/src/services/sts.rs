//! STS. Every caller is the same user, even with a role's keys.

use serde_json::{Value, json};

use super::service::Service;
use crate::error::{ApiError, Result, invalid, refuse};
use crate::fields::Fields;
use crate::options::SECRET_ACCESS_KEY;
use crate::regions::ACCOUNT;
use crate::wire::Protocol;
use crate::world::Cx;

const USER: &str = "user/sandbox";
pub const SERVICE: Service = Service {
    name: "sts",
    protocol: Protocol::Query,
    handle: |cx, action, input| match action {
        "AssumeRole" => assume_role(cx, input),
        "GetCallerIdentity" => Ok(json!({
            "Account": ACCOUNT,
            "Arn": cx.region.iam_arn(USER),
            "UserId": "AIDASANDBOX0000000000",
        })),
        _ => Err(ApiError::unknown_action(action)),
    },
    tick: |_| false,
    inventory: |_| Vec::new(),
};

fn assume_role(cx: &mut Cx, input: &Value) -> Result<Value> {
    let (arn, session) = (input.need("RoleArn")?, input.need("RoleSessionName")?);
    let is_legal = |c: char| c.is_ascii_alphanumeric() || "+=,.@_-".contains(c);
    if !(2..=64).contains(&session.len()) || !session.chars().all(is_legal) {
        invalid!("Value '{session}' at 'roleSessionName' failed to satisfy constraint");
    }
    let user = cx.region.iam_arn(USER);
    let callers = [user.clone(), cx.region.iam_arn("root"), ACCOUNT.to_owned(), "*".to_owned()];
    let lets_in = |statement: &Value| {
        let names = |value: &Value, wanted: &dyn Fn(&str) -> bool| {
            one_or_many(value).iter().filter_map(Value::as_str).any(wanted)
        };
        statement["Effect"] == "Allow"
            && names(&statement["Action"], &|it| matches!(it, "sts:AssumeRole" | "sts:*" | "*"))
            && names(&statement["Principal"]["AWS"], &|it| callers.iter().any(|me| me == it))
    };
    // AWS does not tell a missing role from one that does not trust the caller.
    let role = cx.iam.role_by_arn(&arn);
    let Some(role) = role.filter(|role| one_or_many(&role.trust["Statement"]).iter().any(lets_in))
    else {
        refuse!(403 "AccessDenied", "User: {user} is not authorized to perform: sts:AssumeRole on resource: {arn}");
    };
    let seconds = input.int("DurationSeconds").unwrap_or(3600);
    if !(900..=role.session_seconds).contains(&seconds) {
        invalid!("The requested DurationSeconds exceeds the MaxSessionDuration set for this role.");
    }
    // Clients check it against their own clocks, so it is not scaled.
    let expiry = cx.clock.now.timestamp() + jiff::SignedDuration::from_secs(seconds);
    let partition = cx.region.partition();
    Ok(json!({
        "AssumedRoleUser": {
            "Arn": format!("arn:{partition}:sts::{ACCOUNT}:assumed-role/{}/{session}", role.entity.name),
            "AssumedRoleId": format!("{}:{session}", role.entity.id),
        },
        "Credentials": {
            "AccessKeyId": "ASIASANDBOX000000000", "SecretAccessKey": SECRET_ACCESS_KEY,
            "SessionToken": "sandbox", "Expiration": expiry.to_string(),
        },
    }))
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
