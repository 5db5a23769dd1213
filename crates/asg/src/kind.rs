//! `AutoScalingGroup` as a [`Kind`].

use std::path::PathBuf;
use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use keelctl_aws::{Aws, Connection};
use keelctl_kind::{Described, Kind, Planned, Previews, Request, Settings, Work};
use keelctl_manifest::{Document, FieldPath, Problems};
use keelctl_plan::{Address, Failure, Outputs, Plan, PlanError, StepContext, Target};
use serde_json::{Value, json};

use crate::observe::Observed;
use crate::spec::{Group, KIND, Manifest};
use crate::status::{Status, status};
use crate::{LiveGroup, Op, Triggers, plan};

/// The engine for Auto Scaling groups.
pub struct AsgKind {
    connection: Arc<Connection>,
    settings: Settings,
}

impl AsgKind {
    /// An engine that calls nothing until it is used.
    pub fn new(connection: Arc<Connection>, settings: Settings) -> Self {
        Self { connection, settings }
    }

    /// Each group with its region's clients.
    async fn with_clients<'a>(
        &self,
        groups: &'a [Group],
    ) -> Result<Vec<(&'a Group, Aws)>, PlanError> {
        let mut all: Vec<(&Group, Aws)> = Vec::new();
        for group in groups {
            let region = self.settings.region_or(group.region());
            if all.iter().any(|(other, aws)| other.name() == group.name() && aws.region() == region)
            {
                let message = format!("another document describes this group in {region} too");
                let problem = group.problem(&FieldPath::dotted("metadata.name"), message);
                let help = "Give both the same `region`, and they are merged.";
                return Err(PlanError::Files(problem.help(help).into()));
            }
            all.push((group, self.connection.region(region).await));
        }
        Ok(all)
    }
}

async fn converge(aws: &Aws, group: &Group, request: &Request<'_>) -> Result<Plan<Op>, PlanError> {
    let (seen, adopt) = (Observed::read(aws, group).await?, request.options.adopt);
    let mut edited = request.upstream.iter().flat_map(|it| it.product.edited_launch_templates);
    let followed = seen.template.as_ref().filter(|_| group.follows_newest());
    match followed.is_some_and(|found| edited.any(|id| *id == found.template.id)) {
        true => plan::foreseen::with_next_version(group, aws.region(), seen, adopt),
        false => plan::converge(group, aws.region(), &seen, adopt),
    }
}

async fn destroy(aws: &Aws, group: &Group) -> Result<Plan<Op>, Failure> {
    let name = group.name();
    let (live, triggers) =
        tokio::try_join!(LiveGroup::read_with_hooks(aws, name), Triggers::read(aws, name))?;
    Ok(plan::destroy(group.target(aws.region()), name, live.as_ref(), &triggers))
}

impl Kind for AsgKind {
    const TYPE: keelctl_manifest::DocumentType = KIND;
    /// A group's instances may use what any stack or cluster made.
    const IS_DESTROYED_FIRST: bool = true;
    type Schema = Manifest;
    type Document = Group;
    type Op = Op;
    type Status = Status;

    fn read(documents: Vec<Document>, _: &Settings, problems: &mut Problems) -> Vec<Group> {
        Group::read_all(documents, problems)
    }

    async fn plan(
        &self,
        groups: &[Group],
        request: &Request<'_>,
    ) -> Result<Planned<Op>, PlanError> {
        let groups = self.with_clients(groups).await?;
        let plans: Vec<_> = groups.iter().map(|(it, aws)| converge(aws, it, request)).collect();
        let mut planned = Planned::default();
        for ((group, aws), result) in groups.iter().zip(join_all(plans).await) {
            // A stack may make what the group names by ID.
            let mut coming = request.upstream.iter().filter(|it| {
                it.target.region == aws.region()
                    && it.target.address.kind() == "stack"
                    && request.previews != Previews::Verify
            });
            let waits = matches!(result, Err(PlanError::Files(_))) && coming.next().is_some();
            let why = "is planned once the stacks, which may make what it names, are deployed";
            match waits {
                true => planned.wait(group.target(aws.region()), why),
                false => planned.add(group.target(aws.region()), result),
            }
        }
        Ok(planned)
    }

    async fn plan_destroy(
        &self,
        groups: &[Group],
        _: &[&dyn Described],
    ) -> Result<Plan<Op>, PlanError> {
        let groups = self.with_clients(groups).await?;
        let plans: Vec<_> = groups.iter().map(|(it, aws)| destroy(aws, it)).collect();
        Ok(Plan::from_iter(try_join_all(plans).await?))
    }

    async fn run(
        &self,
        target: &Target,
        op: &Op,
        context: &StepContext,
    ) -> Result<Outputs, Failure> {
        op.run(&self.connection.region(&target.region).await, context).await
    }

    async fn status(&self, groups: &[Group]) -> Result<Vec<Status>, PlanError> {
        let groups = self.with_clients(groups).await?;
        let reads: Vec<_> = groups.iter().map(|(it, aws)| status(aws, it.name())).collect();
        Ok(try_join_all(reads).await?)
    }

    async fn render(&self, groups: &[Group]) -> Result<Vec<(PathBuf, String)>, PlanError> {
        let mut files = Vec::new();
        for (group, aws) in self.with_clients(groups).await? {
            let name: String = form_urlencoded::byte_serialize(group.name().as_bytes()).collect();
            let settings =
                json!(plan::wanted(group, &Observed::read(&aws, group).await?)?.settings);
            let path = PathBuf::from(aws.region()).join(format!("asg/{name}.json"));
            files.push((path, format!("{settings:#}\n")));
        }
        Ok(files)
    }
}

impl Described for Group {
    fn address(&self) -> Address {
        self.address()
    }

    fn region(&self) -> Option<&str> {
        self.region()
    }

    fn document(&self) -> Option<&Document> {
        Some(&self.document)
    }
}

impl Work for Op {
    fn request(&self, _: &str) -> Value {
        json!(self)
    }
}
