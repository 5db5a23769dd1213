//! The values that CloudFormation reads for itself when it deploys a template.
//!
//! They are in no file, yet decide what a deployment does. So a plan reads them too and shows them,
//! and its step stops if they have changed since.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use aws_sdk_cloudformation::types::Export;
use keelctl_aws::Service::{CloudFormation, S3, Ssm};
use keelctl_aws::{AwsError, ErrorClass};
use keelctl_plan::Secret;
use serde_json::Value;

use crate::Stacks;
use crate::evaluate::{entries, exports, imports, text_of, walk};

/// CloudFormation takes no larger template.
const LARGEST_OBJECT: i64 = 1 << 20;
pub(crate) const GET_STACK_OUTPUT: &str = "Fn::GetStackOutput";

/// One value outside the files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExternalValue {
    pub(crate) region: String,
    pub(crate) place: Location,
}

/// Where in a region a value is kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Location {
    /// In Parameter Store, under this name.
    Parameter(String),
    Output {
        stack: String,
        key: String,
    },
    Export(String),
    /// A nested template, or a part that `AWS::Include` puts in.
    Object {
        bucket: String,
        key: String,
    },
}

/// As the path of a field in a plan.
impl fmt::Display for ExternalValue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.place {
            Location::Parameter(name) => write!(f, "ssm.{name}"),
            Location::Output { stack, key } => write!(f, "stack.{stack}.{key}"),
            Location::Export(name) => write!(f, "export.{name}"),
            Location::Object { bucket, key } => write!(f, "s3://{bucket}/{key}"),
        }
    }
}

impl Location {
    pub(crate) fn in_region(self, region: &str) -> ExternalValue {
        ExternalValue { region: region.to_owned(), place: self }
    }

    /// The object that an S3 URL names, in any of its styles. The URL's own host is never called.
    pub(crate) fn of_url(url: &str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://").filter(|_| !url.contains(['?', '%']))?;
        let (host, path) = rest.split_once('/')?;
        let (bucket, key) = match host.rsplit_once(".s3.").or(host.rsplit_once(".s3-")) {
            _ if scheme == "s3" => (host, path),
            Some((bucket, _)) => (bucket, path),
            None => path.split_once('/')?,
        };
        Some(Location::Object { bucket: bucket.to_owned(), key: key.to_owned() })
    }
}

impl ExternalValue {
    /// What an evaluated template reads by `Fn::GetStackOutput`, by `{{resolve:ssm:NAME}}` and by
    /// `AWS::Include`. Another account's outputs are out of reach, and a version never changes.
    pub(crate) fn all_in(evaluated: &Value, region: &str) -> BTreeSet<Self> {
        let mut all = BTreeSet::new();
        walk(evaluated, &mut |value| {
            let call = &value[GET_STACK_OUTPUT];
            let there = call.get("Region").map_or(Some(region), Value::as_str);
            if let (Some(stack), Some(key), Some(there), None) = (
                text_of(&call["StackName"]),
                text_of(&call["OutputName"]),
                there,
                call.get("RoleArn"),
            ) && keelctl_aws::is_region(there)
            {
                all.insert(Location::Output { stack, key }.in_region(there));
            }
            let included = value["Fn::Transform"]["Parameters"]["Location"].as_str();
            all.extend(included.and_then(Location::of_url).map(|it| it.in_region(region)));
            let references = value.as_str().unwrap_or_default().split("{{resolve:ssm:").skip(1);
            let names = references.filter_map(|rest| Some(rest.split_once("}}")?.0));
            let names = names.filter(|name| !name.contains([':', '$']));
            all.extend(names.map(|name| Location::Parameter(name.to_owned()).in_region(region)));
        });
        all
    }

    pub(crate) fn imports_of(evaluated: &Value, region: &str) -> BTreeSet<Self> {
        imports(evaluated)
            .into_iter()
            .map(|name| Location::Export(name).in_region(region))
            .collect()
    }

    /// The exports and the parameters in Parameter Store that an evaluated template sets.
    pub(crate) fn written_by(evaluated: &Value, region: &str) -> BTreeSet<Self> {
        let parameters = entries(&evaluated["Resources"])
            .filter(|(_, resource)| resource["Type"] == "AWS::SSM::Parameter")
            .filter_map(|(_, resource)| text_of(&resource["Properties"]["Name"]));
        let exports = exports(evaluated).into_iter().map(Location::Export);
        exports.chain(parameters.map(Location::Parameter)).map(|it| it.in_region(region)).collect()
    }
}

impl Stacks {
    /// The value now. `None` if there is none, or if only CloudFormation's role may read it.
    pub(crate) async fn read(&self, place: &Location) -> Result<Option<Secret>, AwsError> {
        let value = match place {
            Location::Parameter(name) => self.parameter(name).await,
            Location::Output { stack, key } => {
                self.describe(stack).await.map(|live| live?.outputs.remove(key))
            }
            Location::Export(name) => self.export(name).await,
            Location::Object { bucket, key } => self.object(bucket, key).await,
        };
        match value {
            Err(error) if matches!(error.class, ErrorClass::Denied | ErrorClass::NotFound) => {
                Ok(None)
            }
            // S3 does not serve a bucket of another region, which CloudFormation may still read.
            Err(error)
                if error.class == ErrorClass::Other && matches!(place, Location::Object { .. }) =>
            {
                Ok(None)
            }
            value => Ok(value?.map(Secret::new)),
        }
    }

    async fn parameter(&self, name: &str) -> Result<Option<String>, AwsError> {
        let request = self.aws.ssm().get_parameters().names(name).send();
        let found = self.aws.call(Ssm, "GetParameters", request).await?.parameters;
        let mut found = found.into_iter().flatten();
        let plain = found.find(|it| it.r#type().is_none_or(|kind| kind.as_str() != "SecureString"));
        Ok(plain.and_then(|it| it.value))
    }

    async fn export(&self, name: &str) -> Result<Option<String>, AwsError> {
        let all = self.exports().await?;
        Ok(all.into_iter().find(|it| it.name() == Some(name)).and_then(|it| it.value))
    }

    /// The region's exports, each with the name of its stack. `None` if they may not be listed.
    pub(crate) async fn exporters(&self) -> Result<Option<BTreeMap<String, String>>, AwsError> {
        let all = match self.exports().await {
            Err(error) if error.class == ErrorClass::Denied => return Ok(None),
            all => all?,
        };
        let pair =
            |it: Export| Some((it.name?, it.exporting_stack_id?.split('/').nth(1)?.to_owned()));
        Ok(Some(all.into_iter().filter_map(pair).collect()))
    }

    async fn exports(&self) -> Result<Vec<Export>, AwsError> {
        let request = self.aws.cloudformation().list_exports().into_paginator().items().send();
        self.aws.call(CloudFormation, "ListExports", request.try_collect()).await
    }

    async fn object(&self, bucket: &str, key: &str) -> Result<Option<String>, AwsError> {
        let request = self.aws.s3().get_object().bucket(bucket).key(key).send();
        let reply = self.aws.call(S3, "GetObject", request).await?;
        if reply.content_length.is_some_and(|length| length > LARGEST_OBJECT) {
            return Ok(None);
        }
        let body = reply.body.collect().await.ok();
        Ok(body.map(|body| String::from_utf8_lossy(&body.to_vec()).into_owned()))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_style_of_url_names_the_same_object() {
        for url in [
            "s3://my.files/a/b.yaml",
            "https://my.files.s3.eu-west-1.amazonaws.com/a/b.yaml",
            "https://s3.amazonaws.com/my.files/a/b.yaml",
        ] {
            let reading = Location::of_url(url).unwrap().in_region("");
            assert_eq!(reading.to_string(), "s3://my.files/a/b.yaml");
        }
    }

    #[test]
    fn only_what_can_change_and_is_in_reach_is_read() {
        let template = json!([
            "{{resolve:ssm:/latest}} {{resolve:ssm:/pinned:3}} {{resolve:ssm-secure:/secret}}",
            {GET_STACK_OUTPUT: {"StackName": "a", "OutputName": "Here"}},
            {GET_STACK_OUTPUT: {"StackName": "a", "OutputName": "There", "RoleArn": "arn"}},
        ]);
        let all = ExternalValue::all_in(&template, "us-west-2");
        assert_eq!(
            keelctl_plan::listed(&all),
            keelctl_plan::listed(["ssm./latest", "stack.a.Here"])
        );
    }
}
