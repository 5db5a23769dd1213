//! STS. Every caller is the same user.

use serde_json::json;

use super::Service;
use crate::error::ApiError;
use crate::regions::ACCOUNT;
use crate::wire::Protocol;

pub const SERVICE: Service = Service {
    name: "sts",
    protocol: Protocol::Query,
    handle: |cx, action, _| match action {
        "GetCallerIdentity" => Ok(json!({
            "Account": ACCOUNT,
            "Arn": cx.region.iam_arn("user/sandbox"),
            "UserId": "AIDASANDBOX0000000000",
        })),
        _ => Err(ApiError::unknown_action(action)),
    },
    tick: |_| false,
    inventory: |_| Vec::new(),
};
