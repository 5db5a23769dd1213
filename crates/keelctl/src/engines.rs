//! All engines behind one plan.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{join_all, try_join_all};
use keelctl_plan::{Failure, Outcome, Outputs, Progress, Step, StepContext, Stop};
use keelctl_stack::{Deployment, LiveStack, Previews, Regions, Stacks};
use serde::{Deserialize, Serialize};

use crate::cli::Reach;
use crate::context::Context;
use crate::error::Error;
use crate::manifests::Manifests;

pub type Plan = keelctl_plan::Plan<Op>;

/// An operation of any engine.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Op {
    Eks(keelctl_eks::Op),
}

impl From<keelctl_eks::Op> for Op {
    fn from(op: keelctl_eks::Op) -> Self {
        Op::Eks(op)
    }
}

impl Op {
    fn deployment(&self) -> Option<&Deployment> {
        match self {
            Op::Eks(op) => op.deployment(),
        }
    }
}

/// What a plan is for.
#[derive(Clone, Copy)]
pub enum Goal {
    Converge(Reach),
    Destroy,
}

/// One listing of the stacks in each region, which all of its clusters share.
pub struct Listings(BTreeMap<String, (Stacks, Vec<LiveStack>)>);

impl Listings {
    pub async fn read<'a>(
        regions: &Regions,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Result<Self, Error> {
        let list = |name: &'a str| async move {
            let stacks = regions.get(name).await;
            let listing = stacks.list().await?;
            Ok::<_, Error>((name.to_owned(), (stacks, listing)))
        };
        let names: BTreeSet<&str> = names.into_iter().collect();
        Ok(Self(try_join_all(names.into_iter().map(list)).await?.into_iter().collect()))
    }

    pub async fn of(regions: &Regions, manifests: &Manifests) -> Result<Self, Error> {
        Self::read(regions, manifests.clusters.iter().map(|cluster| cluster.region())).await
    }

    pub fn eks(&self, region: &str) -> Result<keelctl_eks::Engine<'_>, Error> {
        let (stacks, listing) =
            self.0.get(region).ok_or_else(|| Error::new(format!("{region} was not listed")))?;
        Ok(keelctl_eks::Engine { stacks, listing })
    }
}

pub fn eks_options(context: &Context<'_>, Reach { prune, adopt }: Reach) -> keelctl_eks::Options {
    keelctl_eks::Options { prune, adopt, role: context.global.cfn_role_arn.clone() }
}

/// Observes and plans everything in the files.
pub async fn plan(
    context: &Context<'_>,
    manifests: &Manifests,
    goal: Goal,
    previews: Previews,
) -> Result<Plan, Error> {
    let listings = &Listings::of(&context.regions, manifests).await?;
    let clusters = manifests.clusters.iter().map(|cluster| async move {
        let engine = listings.eks(cluster.region())?;
        Ok::<_, Error>(match goal {
            Goal::Converge(reach) => {
                engine.plan(cluster, &eks_options(context, reach), previews).await?
            }
            Goal::Destroy => {
                engine.plan_destroy(cluster, &eks_options(context, Reach::default())).await?
            }
        })
    });

    // Each part runs to its end, so that none is cut off between making and deleting a change set.
    let mut plan = Plan::default();
    let mut failure = None;
    for part in join_all(clusters).await {
        match (part, &mut failure) {
            (Ok(part), _) => plan.absorb(part),
            (Err(Error::Files(more)), Some(Error::Files(problems))) => problems.extend(more),
            (Err(error), None) => failure = Some(error),
            (Err(_), Some(_)) => {}
        }
    }
    match failure.or(plan.check_order().err().map(Error::new)) {
        None => Ok(plan),
        Some(error) => {
            discard(context, &plan).await;
            Err(error)
        }
    }
}

/// Deletes the change sets that planning kept and no step used.
pub async fn discard(context: &Context<'_>, plan: &Plan) {
    let kept =
        plan.steps.iter().filter_map(|step| Some((&step.target.region, step.op.deployment()?)));
    let discards = kept.map(|(region, deployment)| async move {
        if let Err(error) = context.regions.get(region).await.discard(deployment).await {
            context
                .output
                .warn(&format!("a change set is left on stack {}: {error}", deployment.name));
        }
    });
    join_all(discards).await;
}

pub async fn execute(
    regions: &Regions,
    plan: &Plan,
    progress: Arc<dyn Progress>,
    stop: impl Future<Output = Stop>,
) -> Outcome {
    keelctl_plan::execute(
        &plan.steps,
        |step, context| run(regions, step, context).boxed(),
        progress,
        stop,
    )
    .await
}

async fn run(regions: &Regions, step: &Step<Op>, context: StepContext) -> Result<Outputs, Failure> {
    let stacks = regions.get(&step.target.region).await;
    match &step.op {
        Op::Eks(op) => op.run(&stacks, &context).await,
    }
}
