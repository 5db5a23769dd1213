//! The secrets that a stack took from another's output, into a parameter that is not NoEcho.
//!
//! The stack keeps no record of where a value came from, and the files may no longer say. So its
//! values are looked for among the outputs of its region.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_aws::{AwsError, ErrorClass};
use tokio::sync::Mutex;

use crate::observe::is_mask;
use crate::{LiveStack, Secrecy, Stacks};

/// Finds them. It reads each region's listing and each template once, so it serves one command.
#[derive(Default)]
pub struct TakenSecrets(Mutex<Read>);

#[derive(Default)]
struct Read {
    /// By region.
    listings: BTreeMap<String, Vec<LiveStack>>,
    /// By stack ID.
    secrecies: BTreeMap<String, Secrecy>,
}

impl TakenSecrets {
    /// Those of the stack's parameters that `matter`, and hold one, whoever deployed it.
    pub(crate) async fn keys(
        &self,
        (api, stack): (&Stacks, &LiveStack),
        matter: impl Fn(&String, &String) -> bool,
    ) -> Result<BTreeSet<String>, AwsError> {
        let mut given = stack.parameters.clone();
        given.retain(|key, value| !value.is_empty() && !is_mask(value) && matter(key, value));
        let mut keys = BTreeSet::new();
        if given.is_empty() {
            return Ok(keys);
        }
        let Read { listings, secrecies } = &mut *self.0.lock().await;
        let region = api.aws.region();
        if !listings.contains_key(region) {
            let listing = match api.list().await {
                Err(error) if error.class == ErrorClass::Denied => Vec::new(),
                listing => listing?,
            };
            listings.insert(region.to_owned(), listing);
        }
        for source in listings.get(region).into_iter().flatten().filter(|it| it.id != stack.id) {
            for (output, value) in &source.outputs {
                // An output that repeats a parameter is not where a secret starts.
                let is_repeated = source.parameters.values().any(|it| it == value);
                if is_repeated || given.values().all(|it| it != value) {
                    continue;
                }
                if !secrecies.contains_key(&source.id) {
                    let secrecy = api.secrecy(source).await.unwrap_or_else(|_| Secrecy::total());
                    secrecies.insert(source.id.clone(), secrecy);
                }
                if secrecies.get(&source.id).is_some_and(|it| it.hides_output(output)) {
                    keys.extend(given.iter().filter(|it| it.1 == value).map(|it| it.0.clone()));
                }
            }
        }
        Ok(keys)
    }

    /// As [`Stacks::secrecy`], and what the stack builds from such a parameter is secret too.
    pub async fn secrecy(&self, api: &Stacks, stack: &LiveStack) -> Result<Secrecy, AwsError> {
        let is_shown = |_: &String, value: &String| {
            !stack.status.is_deployed() || stack.outputs.values().any(|it| it.contains(value))
        };
        let taken = self.keys((api, stack), is_shown).await?;
        api.secrecy_beyond(stack, (&BTreeSet::new(), &taken)).await
    }

    /// The same, for a caller that shows the properties of resources too.
    pub(crate) async fn whole_secrecy(
        &self,
        api: &Stacks,
        stack: &LiveStack,
    ) -> Result<Secrecy, AwsError> {
        let taken = self.keys((api, stack), |_, _| true).await?;
        api.secrecy_beyond(stack, (&BTreeSet::new(), &taken)).await
    }
}
