//! The record that a stack was adopted, in Parameter Store.
//!
//! A tag would not do: a change of a stack's tags touches every resource, and Sceptre and the AWS CLI
//! replace all of them. The record holds the stack's ID, so it says nothing of a later namesake.

use futures::future::try_join_all;
use keelctl_aws::{AwsError, ErrorClass};
use keelctl_plan::Failure;
use serde_json::{Value, json};

use crate::observe::Adoption;
use crate::owner::may_be_adopted;
use crate::{LiveStack, StackRef, Stacks};

const FOLDER: &str = "/keelctl/adopted/stack";
/// Up to this many records are asked for by name.
const FEW: usize = 3;

fn name_of(stack: &str) -> String {
    format!("{FOLDER}/{stack}")
}

fn parse(name: &str, text: &str) -> Result<Adoption, Failure> {
    let record: Value = serde_json::from_str(text).unwrap_or_default();
    if record["version"].as_u64().is_some_and(|it| it > Adoption::VERSION) {
        return Err(Failure::new(format!("the parameter {name} was written by a newer keelctl")));
    }
    serde_json::from_value(record).map_err(|_| {
        Failure::new(format!("the parameter {name} is not as keelctl wrote it"))
            .hint("Delete it, and adopt the stack again.")
    })
}

impl Stacks {
    /// As [`Stacks::describe`], with all that tells whose the stack is.
    pub async fn describe_with_owner(&self, stack: &str) -> Result<Option<LiveStack>, Failure> {
        let mut live = self.describe(stack).await?;
        self.read_adoptions(live.iter_mut().collect()).await?;
        Ok(live)
    }

    /// Fills in the records of `stacks`. To a caller who may not read them there are none, which
    /// makes no stranger ours.
    pub async fn read_adoptions(&self, mut stacks: Vec<&mut LiveStack>) -> Result<(), Failure> {
        stacks.retain(|it| may_be_adopted(it));
        let records = match self.records(stacks.iter().map(|it| name_of(&it.name)).collect()).await
        {
            Err(error) if error.class == ErrorClass::Denied => Vec::new(),
            records => records?,
        };
        for stack in stacks {
            let own = name_of(&stack.name);
            if let Some((name, text)) = records.iter().find(|(name, _)| *name == own) {
                stack.adoption = Some(parse(name, text)?).filter(|it| it.id == stack.id);
            }
        }
        Ok(())
    }

    async fn records(&self, names: Vec<String>) -> Result<Vec<(String, String)>, AwsError> {
        if names.len() > FEW {
            return self.aws.parameters_under(FOLDER).await;
        }
        let reads: Vec<_> = names.iter().map(|name| self.aws.parameter(name)).collect();
        let found = try_join_all(reads).await?;
        let found = names.into_iter().zip(found);
        Ok(found.filter_map(|(name, it)| Some((name, it?.value.expose().to_owned()))).collect())
    }

    pub(crate) async fn adopt(&self, stack: &str, record: &Adoption) -> Result<(), AwsError> {
        self.aws.put_parameter(&name_of(stack), &json!(record).to_string()).await
    }

    /// Removes the record of a stack that is deleted. One that stays does no harm.
    pub(crate) async fn forget_adoption(&self, stack: &StackRef) {
        if let Err(error) = self.aws.delete_parameter(&name_of(&stack.name)).await {
            tracing::warn!(%error, stack = stack.name, "the record of its adoption is left");
        }
    }
}
