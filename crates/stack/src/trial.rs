//! Having CloudFormation check a stack that does not exist yet.
//!
//! A first change set makes an empty stack, which has to be deleted again. So it is made under a
//! throwaway name, and a role that only plans needs to delete no other stacks. The name follows from
//! the real one, so that the next plan removes what a killed one left.

use std::time::Duration;

use keelctl_aws::Service::CloudFormation;
use keelctl_aws::{AwsError, ErrorClass, Found, StackReason};
use keelctl_plan::{Failure, Pace, digest};
use serde_json::Value;
use tokio::time::timeout;

use crate::change_set::{State, rejected};
use crate::evaluate::as_call;
use crate::nested::parsed;
use crate::{Base, Deployment, Effect, INLINE_LIMIT, Phase, Stacks, ascii_json};

/// Plans of one stack share its throwaway, and each that ends deletes it under the others.
const ATTEMPTS: usize = 6;
/// An empty stack goes in seconds, and does so whether or not anyone waits.
const LONGEST_DELETION: Duration = Duration::from_secs(30);

/// What came of asking.
#[derive(Clone, Debug)]
pub(crate) enum Trial {
    /// CloudFormation would make these resources.
    Passed(Vec<Effect>),
    Rejected(Failure),
    /// It could not be asked, for this reason.
    Unchecked(String),
}

pub(crate) fn throwaway_name(stack: &str) -> String {
    format!("keelctl-plan-{}", digest([stack], 12))
}

/// `value` with `name` in place of `AWS::StackName`.
fn with_stack_name(value: &Value, name: &str) -> Value {
    let fill = |text: &mut Value| {
        if let Value::String(text) = text {
            *text = text.replace("${AWS::StackName}", name);
        }
    };
    let mut filled = match value {
        _ if as_call(value).is_some() && value["Ref"] == "AWS::StackName" => return name.into(),
        Value::Array(items) => items.iter().map(|it| with_stack_name(it, name)).collect(),
        Value::Object(map) => {
            map.iter().map(|(key, it)| (key, with_stack_name(it, name))).collect()
        }
        scalar => scalar.clone(),
    };
    match filled.get_mut("Fn::Sub") {
        Some(Value::Array(arguments)) => arguments.iter_mut().take(1).for_each(fill),
        text => text.into_iter().for_each(fill),
    }
    filled
}

/// The same request for the throwaway. Names, conditions and lookups that are built from the
/// stack's name keep the real one. `None` if the template is then too large to send.
fn for_throwaway(real: &Deployment) -> Option<Deployment> {
    let mut copy = Deployment { name: throwaway_name(&real.name), ..real.clone() };
    (copy.options.notification_arns, copy.rollback) = (None, None);
    if real.template.contains("AWS::StackName") {
        copy.template = ascii_json(&with_stack_name(&parsed(&real.template), &real.name));
    }
    (copy.template.len() <= INLINE_LIMIT || copy.bucket.is_some()).then_some(copy)
}

impl Stacks {
    /// Asks what creating `deployment` would do. The caller ends with [`Stacks::remove_throwaway`].
    pub(crate) async fn trial(&self, deployment: &Deployment) -> Result<Trial, Failure> {
        let Some(copy) = for_throwaway(deployment) else {
            return Ok(Trial::Unchecked(
                "its template needs --template-bucket for that".to_owned(),
            ));
        };
        self.has_previewed.store(true, std::sync::atomic::Ordering::Relaxed);
        let uploaded = async {
            self.upload_artifacts(&copy, false).await?;
            self.upload_if_large(&copy).await
        };
        let answer = match uploaded.await {
            Err(failure) => Trial::Rejected(failure),
            Ok(url) => match self.try_throwaway(&copy, url.as_deref()).await {
                Err(error) if error.class == ErrorClass::Denied => {
                    Trial::Unchecked(error.to_string())
                }
                answer => answer?,
            },
        };
        let Trial::Rejected(mut failure) = answer else { return Ok(answer) };
        failure.message = failure.message.replace(&copy.name, &deployment.name);
        deployment.secrets().hide(&mut failure.message);
        Ok(match StackReason(&failure.message).is_denial() {
            true => Trial::Unchecked(failure.message),
            false => Trial::Rejected(rejected(deployment, self.aws.region(), failure)),
        })
    }

    async fn try_throwaway(&self, copy: &Deployment, url: Option<&str>) -> Result<Trial, AwsError> {
        for _ in 0..ATTEMPTS {
            match self.describe(&copy.name).await?.map(|it| it.status.phase()) {
                // Deleting no stack does nothing, and tells whether one could be deleted again.
                None => self.delete_stack(&copy.name).await?,
                Some(Phase::Empty) => {}
                Some(Phase::Busy) => self.await_deletion(&copy.name).await,
                Some(_) => return Ok(Trial::Unchecked(format!("stack {} is in use", copy.name))),
            }
            let name = format!("keelctl-plan-{}", uuid::Uuid::new_v4().simple());
            let id = match self.create_change_set(copy, &Base::Absent, &name, url, false).await {
                Err(error) if StackReason(&error.message).is_name_in_use() => continue,
                Err(error) if error.class == ErrorClass::Other => {
                    return Ok(Trial::Rejected(error.into()));
                }
                made => made?,
            };
            let Some(change_set) = self.settled_change_set(&copy.name, &id).await? else {
                continue;
            };
            match &change_set.state {
                State::Failed(reason) => {
                    let details = self.failed_validations(&id, reason).await;
                    return Ok(Trial::Rejected(Failure::new(format!("{reason}{details}"))));
                }
                State::Obsolete => {}
                _ => return Ok(Trial::Passed(self.effects(&copy.name, &change_set).await?)),
            }
        }
        Ok(Trial::Unchecked("other plans kept removing its throwaway stack".to_owned()))
    }

    /// Deletes the throwaway of `stack`, with its change sets, if it is there and empty.
    pub(crate) async fn remove_throwaway(&self, stack: &str) -> Result<(), AwsError> {
        let live = self.describe(&throwaway_name(stack)).await?;
        if let Some(live) = live.filter(|it| it.status.phase() == Phase::Empty) {
            self.delete_stack(&live.id).await?;
            self.await_deletion(&live.id).await;
        }
        Ok(())
    }

    async fn delete_stack(&self, stack: &str) -> Result<(), AwsError> {
        let request = self.aws.cloudformation().delete_stack().stack_name(stack).send();
        self.aws.call(CloudFormation, "DeleteStack", request).await.found().map(drop)
    }

    async fn await_deletion(&self, stack: &str) {
        let ended = Pace::brisk().poll(|_| async move {
            let live = self.describe(stack).await?;
            Ok::<_, AwsError>(live.is_none_or(|it| it.status.phase() != Phase::Busy).then_some(()))
        });
        let _ = timeout(LONGEST_DELETION, ended).await;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_real_name_stands_wherever_the_template_reads_it_and_nowhere_else() {
        let (read, text) = (json!({"Ref": "AWS::StackName"}), "${AWS::StackName}-${A}");
        let template = json!([read, {"Fn::Sub": text}, {"Fn::Sub": [text, {"A": read}]}, text]);
        assert_eq!(
            with_stack_name(&template, "shop"),
            json!(["shop", {"Fn::Sub": "shop-${A}"}, {"Fn::Sub": ["shop-${A}", {"A": "shop"}]}, text])
        );
    }
}
