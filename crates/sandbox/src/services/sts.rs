//! STS. An access key tells its account, and within an account every caller is the same user.

use serde_json::{Value, json};

use super::service::Service;
use crate::error::{ApiError, Result, invalid, refuse};
use crate::fields::Fields;
use crate::options::SECRET_ACCESS_KEY;
use crate::regions::{ACCOUNT, Region};
use crate::wire::Protocol;
use crate::world::Cx;

const USER: &str = "user/sandbox";
/// What every member account of an organisation has, for the management account to assume.
const MEMBER_ROLE: &str = "role/OrganizationAccountAccessRole";
const ROLE_KEY_PREFIX: &str = "ASIA";
const CALLER: &str = "CallerAccount";

fn is_account(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|it| it.is_ascii_digit())
}

/// A key that is an account's number is of that account, and so is a key of one of its roles.
pub fn account_of(access_key: &str) -> &str {
    let number = access_key.strip_prefix(ROLE_KEY_PREFIX).and_then(|it| it.get(..12));
    Some(number.unwrap_or(access_key)).filter(|it| is_account(it)).unwrap_or(ACCOUNT)
}

/// Where a call is answered. A role is assumed in its own account, which `input` tells of the caller.
pub fn answering(caller: &'static Region, action: &str, input: &mut Value) -> &'static Region {
    let Some(arn) = input.text("RoleArn").filter(|_| action == "AssumeRole") else { return caller };
    input[CALLER] = caller.account.into();
    arn.split(':').nth(4).filter(|it| is_account(it)).map_or(caller, |it| caller.in_account(it))
}

pub const SERVICE: Service = Service {
    name: "sts",
    protocol: Protocol::Query,
    handle: |cx, action, input| match action {
        "AssumeRole" => assume_role(cx, input),
        "GetCallerIdentity" => Ok(json!({
            "Account": cx.region.account,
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
    let (caller, account) = (cx.region.in_account(&input.need(CALLER)?), cx.region.account);
    let user = caller.iam_arn(USER);
    let callers = [user.clone(), caller.iam_arn("root"), caller.account.to_owned(), "*".to_owned()];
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
    let role = role.filter(|role| one_or_many(&role.trust["Statement"]).iter().any(lets_in));
    let role = role.map(|it| (it.entity.name.as_str(), it.entity.id.as_str(), it.session_seconds));
    let is_member =
        caller.account == ACCOUNT && account != ACCOUNT && arn == cx.region.iam_arn(MEMBER_ROLE);
    let of_organisation = (MEMBER_ROLE.trim_start_matches("role/"), "AROASANDBOX0000000000", 3600);
    let Some((name, id, longest)) = role.or(is_member.then_some(of_organisation)) else {
        refuse!(403 "AccessDenied", "User: {user} is not authorized to perform: sts:AssumeRole on resource: {arn}");
    };
    let seconds = input.int("DurationSeconds").unwrap_or(3600);
    if !(900..=longest).contains(&seconds) {
        invalid!("The requested DurationSeconds exceeds the MaxSessionDuration set for this role.");
    }
    // Clients check it against their own clocks, so it is not scaled.
    let expiry = cx.clock.now.timestamp() + jiff::SignedDuration::from_secs(seconds);
    let partition = cx.region.partition();
    Ok(json!({
        "AssumedRoleUser": {
            "Arn": format!("arn:{partition}:sts::{account}:assumed-role/{name}/{session}"),
            "AssumedRoleId": format!("{id}:{session}"),
        },
        "Credentials": {
            "AccessKeyId": format!("{ROLE_KEY_PREFIX}{account}SAND"), "SecretAccessKey": SECRET_ACCESS_KEY,
            "SessionToken": "sandbox", "Expiration": expiry.to_string(),
        },
    }))
}

fn one_or_many(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}
