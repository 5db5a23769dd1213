//! Telling this engine's failures apart, for a front end that reports each under its own name.

use keelctl_aws::Service::CloudFormation;
use keelctl_plan::Failure;

use crate::upload::CANNOT_PUT;

/// What went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The template did not get to S3.
    Upload,
    /// A call to CloudFormation was refused, or got no answer.
    Call,
    /// CloudFormation took the request, and then the change set or the operation failed.
    Work,
}

impl Fault {
    /// The fault behind a failure that this engine gave.
    pub fn of(failure: &Failure) -> Self {
        let message = failure.message.as_str();
        // A resource's own reason may quote a call too, so only the opening counts.
        let after_stack = message.strip_prefix("stack ").and_then(|rest| rest.split_once(": "));
        let opening = after_stack.map_or(message, |(_, rest)| rest);
        match opening.split_once(':') {
            _ if message.starts_with(CANNOT_PUT) => Fault::Upload,
            Some((service, _)) if service == CloudFormation.to_string() => Fault::Call,
            _ => Fault::Work,
        }
    }
}
