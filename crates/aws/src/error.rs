//! The one place where the errors of AWS's calls are classified.
//!
//! Callers go by an [`ErrorClass`], never by a code or a message. The code decides where it can;
//! some services have one code for many things, and there the message has to.

use std::error::Error;
use std::fmt;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_sts::error::{ProvideErrorMetadata, SdkError};
use keelctl_plan::Failure;
use serde::{Deserialize, Serialize};

/// A service that keelctl calls. It displays as its IAM prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Service {
    AutoScaling,
    CloudFormation,
    Ec2,
    Eks,
    Elb,
    Iam,
    Kms,
    Logs,
    S3,
    SecretsManager,
    ServiceQuotas,
    Ssm,
    Sts,
}

impl fmt::Display for Service {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Service::Elb => f.write_str("elasticloadbalancing"),
            other => f.write_str(&format!("{other:?}").to_lowercase()),
        }
    }
}

/// What an error means to the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum ErrorClass {
    /// AWS says that the thing does not exist. No other class may be read as "absent".
    NotFound,
    /// The name is taken.
    AlreadyExists,
    /// This very request was already accepted.
    AlreadyDone,
    /// Another operation holds the thing, or for an EKS create, it exists.
    InUse,
    /// The request names an IAM object that may be too new for this service to see.
    NotYetVisible,
    /// Still throttled after all retries.
    Throttled,
    /// The caller lacks a permission.
    Denied,
    /// There are no credentials, or AWS does not accept them.
    Credentials,
    /// No reply came.
    Unreachable,
    /// Anything else.
    Other,
}

/// A failed call.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
#[error("{service}:{action} failed: {message}")]
pub struct AwsError {
    service: Service,
    #[serde(skip)]
    action: &'static str,
    /// What it means.
    pub class: ErrorClass,
    /// AWS's own words.
    pub message: String,
}

impl AwsError {
    pub(crate) fn classify<E>(service: Service, action: &'static str, error: &SdkError<E>) -> Self
    where
        E: ProvideErrorMetadata + Error + 'static,
    {
        let (class, message) = match (error.code(), error.message()) {
            (Some(code), Some(text)) => (class_of(service, code, text), format!("{text} ({code})")),
            (Some(code), None) => (class_of(service, code, ""), code.to_owned()),
            (None, _) => {
                let causes = || std::iter::successors(error.source(), |&cause| cause.source());
                let class = match error {
                    _ if causes().any(|cause| cause.is::<CredentialsError>()) => {
                        ErrorClass::Credentials
                    }
                    SdkError::DispatchFailure(_) | SdkError::TimeoutError(_) => {
                        ErrorClass::Unreachable
                    }
                    _ => ErrorClass::Other,
                };
                let mut parts: Vec<String> = causes().map(ToString::to_string).collect();
                parts.extend(error.raw_response().map(|reply| format!("HTTP {}", reply.status())));
                parts.retain(|part| {
                    !matches!(part.as_str(), "other" | "io error" | "unhandled error")
                });
                parts.dedup();
                (class, if parts.is_empty() { error.to_string() } else { parts.join(": ") })
            }
        };
        Self { service, action, class, message }
    }

    /// A reply that lacks something AWS always sends.
    pub fn incomplete(service: Service, action: &'static str, missing: &str) -> Self {
        let message = format!("the reply has no {missing}");
        Self { service, action, class: ErrorClass::Other, message }
    }
}

const UNSEEN_ROLE: [&str; 4] = [
    "Role provided in the request does not exist",
    "Trust policy of the role provided is invalid",
    "Misconfigured PodExecutionRole Trust Policy",
    "invalid principal",
];

fn class_of(service: Service, code: &str, message: &str) -> ErrorClass {
    use ErrorClass::*;
    match (service, code) {
        // CloudFormation has one code for nearly everything, so only its words tell absence.
        (Service::CloudFormation, "ValidationError")
            if message.starts_with("Stack") && message.contains("does not exist") =>
        {
            NotFound
        }
        (Service::CloudFormation, "ChangeSetNotFound" | "ChangeSetNotFoundException") => NotFound,
        (Service::CloudFormation, "AlreadyExistsException") => AlreadyExists,
        (Service::CloudFormation, "TokenAlreadyExistsException") => AlreadyDone,
        // So has Auto Scaling. A missing launch template or subnet is not the group's absence.
        (Service::AutoScaling, "ValidationError") => {
            let says = |words: &str| message.to_lowercase().contains(words);
            if says("invalid iam instance profile") || says("invalid iaminstanceprofile") {
                NotYetVisible
            } else if ["group name not found", "instance id not found", "no lifecycle hook found"]
                .into_iter()
                .any(says)
                || (message.starts_with("Group ") && message.ends_with(" not found"))
            {
                NotFound
            } else {
                Other
            }
        }
        (Service::AutoScaling, "AlreadyExists") => AlreadyExists,
        (
            Service::AutoScaling,
            "ResourceContention"
            | "ScalingActivityInProgress"
            | "ResourceInUse"
            | "InstanceRefreshInProgress",
        ) => InUse,
        (Service::Eks, "ResourceNotFoundException") => NotFound,
        (Service::Eks, "ResourceInUseException") => InUse,
        // EKS says of a role that IAM has not yet spread what it says of one that is wrong.
        (Service::Eks, "InvalidParameterException")
            if UNSEEN_ROLE.iter().any(|words| message.contains(words)) =>
        {
            NotYetVisible
        }
        (Service::Ec2, _) if code.ends_with(".NotFound") => NotFound,
        (
            Service::Ec2,
            "InvalidLaunchTemplateName.NotFoundException"
            | "InvalidLaunchTemplateId.VersionNotFound",
        ) => NotFound,
        (Service::Ec2, _) if code.ends_with(".Duplicate") => AlreadyExists,
        (Service::Elb, "LoadBalancerNotFound" | "TargetGroupNotFound") => NotFound,
        (Service::Ec2, "DependencyViolation" | "InvalidNetworkInterface.InUse")
        | (Service::Elb, "ResourceInUse") => InUse,
        (Service::Iam, "NoSuchEntity") => NotFound,
        (Service::Iam, "EntityAlreadyExists") => AlreadyExists,
        (Service::Kms, "NotFoundException") => NotFound,
        (Service::Logs | Service::SecretsManager, "ResourceNotFoundException") => NotFound,
        (Service::ServiceQuotas, "NoSuchResourceException") => NotFound,
        (Service::Logs, "ResourceAlreadyExistsException") => AlreadyExists,
        (Service::Ssm, "ParameterNotFound") => NotFound,
        (Service::S3, "NotFound" | "NoSuchKey" | "NoSuchBucket") => NotFound,
        (Service::S3, "BucketAlreadyOwnedByYou") => AlreadyDone,
        (Service::S3, "OperationAborted") => InUse,
        (
            _,
            "Throttling"
            | "ThrottlingException"
            | "RequestLimitExceeded"
            | "TooManyRequestsException"
            | "SlowDown",
        ) => Throttled,
        (_, "AccessDenied" | "AccessDeniedException" | "UnauthorizedOperation") => Denied,
        (_, "ExpiredToken" | "ExpiredTokenException" | "InvalidClientTokenId" | "AuthFailure")
        | (
            _,
            "UnrecognizedClientException" | "SignatureDoesNotMatch" | "InvalidSignatureException",
        ) => Credentials,
        _ => Other,
    }
}

impl From<AwsError> for Failure {
    fn from(error: AwsError) -> Self {
        let AwsError { service, action, .. } = &error;
        let hint = match error.class {
            ErrorClass::Denied => Some(format!("Allow {service}:{action} for the caller, then run this again.")),
            ErrorClass::Credentials => Some(
                "Sign in (`aws sso login`, or AWS_PROFILE or --profile), or try keelctl with no account: --sandbox."
                    .to_owned(),
            ),
            ErrorClass::Unreachable => Some("Check the network, the region's name and AWS_ENDPOINT_URL.".to_owned()),
            ErrorClass::Throttled => Some("AWS kept throttling. Run this again; it carries on where it stopped.".to_owned()),
            _ => None,
        };
        Failure { hint, origin: keelctl_plan::Origin::Call, ..Failure::new(error.to_string()) }
    }
}

/// Stands in for the reason of a failure that came with none.
pub const NO_REASON: &str = "AWS gave no reason";

/// Turns "not found", and nothing else, into `None`.
pub trait Found<T> {
    /// `None` if AWS says that the thing does not exist.
    fn found(self) -> Result<Option<T>, AwsError>;
}

impl<T> Found<T> for Result<T, AwsError> {
    fn found(self) -> Result<Option<T>, AwsError> {
        match self {
            Err(error) if error.class == ErrorClass::NotFound => Ok(None),
            other => other.map(Some),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_stack_is_absence() {
        let class = |message| class_of(Service::CloudFormation, "ValidationError", message);
        assert_eq!(class("Stack with id shop does not exist"), ErrorClass::NotFound);
        assert_eq!(class("Stack [shop] does not exist"), ErrorClass::NotFound);
        assert_eq!(class("Role arn:aws:iam::1:role/x does not exist"), ErrorClass::Other);
        assert_eq!(class("S3 error: The specified key does not exist."), ErrorClass::Other);
    }
}
