//! The records in Parameter Store. They are stored formats.
//!
//! A stack or cluster has one record, beside it, which names its one environment. So when another
//! environment takes it over, the first can no longer prune it.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_aws::Aws;
use keelctl_kind::{EnvironmentId, Work};
use keelctl_plan::{Address, Failure, Impact, Operation};
use keelctl_stack::Stacks;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::json;

const VERSION: u32 = 1;
const DEPLOYED: &str = "/keelctl/deployed";

/// Whose a stack or a cluster is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Record {
    version: u32,
    project: String,
    environment: String,
    /// A stack's ID. It is unset while the stack is being made, and for a cluster.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) id: Option<String>,
}

impl Record {
    pub(super) fn is_of(&self, id: &EnvironmentId) -> bool {
        self.project == id.project && self.environment == id.name
    }

    /// `project/environment`.
    pub(super) fn owner(&self) -> String {
        format!("{}/{}", self.project, self.environment)
    }
}

/// A region of an account.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Place {
    pub(super) region: String,
    /// The role that leads there, if it is not the environment's own account.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) role: Option<String>,
}

/// Where else than in its own region an environment has records.
#[derive(Serialize, Deserialize)]
struct Places {
    version: u32,
    places: BTreeSet<Place>,
}

fn places_name(id: &EnvironmentId) -> String {
    format!("/keelctl/environments/{}/{}", id.project, id.name)
}

fn parse<T: DeserializeOwned>(name: &str, text: &str) -> Result<T, Failure> {
    #[derive(Deserialize)]
    struct Header {
        version: u32,
    }
    if serde_json::from_str::<Header>(text).is_ok_and(|it| it.version > VERSION) {
        return Err(Failure::new(format!("the parameter {name} was written by a newer keelctl")));
    }
    serde_json::from_str(text).map_err(|_| {
        Failure::new(format!("the parameter {name} is not as keelctl wrote it"))
            .hint("Delete it. The next apply of its environment writes it again.")
    })
}

/// All records of a region, whoever's they are, by the address of their thing.
pub(super) async fn records(aws: &Aws) -> Result<BTreeMap<Address, Record>, Failure> {
    let mut records = BTreeMap::new();
    for (name, text) in aws.parameters_under(DEPLOYED).await? {
        let inside =
            name.strip_prefix(DEPLOYED).and_then(|it| it.strip_prefix('/')?.split_once('/'));
        if let Some((kind @ ("stack" | "cluster"), thing)) = inside {
            records.insert(Address::new(kind, thing), parse(&name, &text)?);
        }
    }
    Ok(records)
}

pub(super) async fn places(aws: &Aws, id: &EnvironmentId) -> Result<BTreeSet<Place>, Failure> {
    let name = places_name(id);
    let Some(found) = aws.parameter(&name).await? else { return Ok(BTreeSet::new()) };
    let Places { places, .. } = parse(&name, found.value.expose())?;
    Ok(places.into_iter().filter(|it| keelctl_aws::is_region(&it.region)).collect())
}

/// A write of a record.
#[derive(Debug)]
pub(crate) enum RecordOp {
    /// Records that a thing is the environment's. With `has_id`, that is the stack which is there now.
    Record {
        thing: Address,
        environment: EnvironmentId,
        has_id: bool,
    },
    Forget(Address),
    /// Sets the environment's other places, in its own `region`.
    SetPlaces {
        environment: EnvironmentId,
        region: String,
        places: BTreeSet<Place>,
    },
}

impl Operation for RecordOp {
    fn impact(&self) -> Impact {
        Impact::Writes
    }
}

impl Work for RecordOp {}

impl RecordOp {
    /// The region in which it runs, if that is not its step's.
    pub(crate) fn region(&self) -> Option<&str> {
        if let Self::SetPlaces { region, .. } = self { Some(region) } else { None }
    }

    pub(crate) async fn run(&self, stacks: &Stacks) -> Result<(), Failure> {
        let aws = stacks.aws();
        match self {
            Self::Record { thing, environment, has_id } => {
                let id = if *has_id {
                    stacks.describe(thing.name()).await?.map(|it| it.id)
                } else {
                    None
                };
                let EnvironmentId { project, name } = environment.clone();
                let record = Record { version: VERSION, project, environment: name, id };
                aws.put_parameter(&format!("{DEPLOYED}/{thing}"), &json!(record).to_string())
                    .await?
            }
            Self::Forget(thing) => aws.delete_parameter(&format!("{DEPLOYED}/{thing}")).await?,
            Self::SetPlaces { environment, places, .. } if places.is_empty() => {
                aws.delete_parameter(&places_name(environment)).await?
            }
            Self::SetPlaces { environment, places, .. } => {
                let text = json!(Places { version: VERSION, places: places.clone() }).to_string();
                aws.put_parameter(&places_name(environment), &text).await?
            }
        }
        Ok(())
    }
}
