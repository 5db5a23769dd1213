//! Making one plan of all kinds' documents.

use std::sync::Arc;

use keelctl_kind::{PlanOptions, Planned, Previews, Request, Upstream, Work};
use keelctl_plan::{Plan, PlanError};

use crate::dependencies::{self, Waiting};
use crate::engines::{Engines, Goal};
use crate::op::{Graph, Op};
use crate::{Error, Manifests, drift};

/// Observes and plans everything that `goal` covers. The caller keeps `graph`, so that it can discard
/// what was planned before a failure or an interruption.
pub(crate) async fn plan(
    engines: &Engines<'_>,
    manifests: &Manifests,
    goal: &Goal,
    previews: Previews,
    graph: &mut Graph,
) -> Result<(), Error> {
    match goal {
        Goal::Converge(options) => converge(engines, manifests, *options, previews, graph).await?,
        Goal::Named(_) => {
            converge(engines, manifests, PlanOptions::default(), previews, graph).await?
        }
        Goal::Destroy => *graph = destroy(engines, manifests).await?,
    }
    dependencies::link(&engines.scope, manifests, graph).await
}

fn of_kind(kind: usize, plan: Plan<Arc<dyn Work>>) -> Graph {
    plan.map(|work| Op { kind, work })
}

async fn converge(
    engines: &Engines<'_>,
    manifests: &Manifests,
    options: PlanOptions,
    previews: Previews,
    graph: &mut Graph,
) -> Result<(), Error> {
    let mut waiting = Waiting::new(manifests.described(), &engines.scope.settings);
    for (kind, engine) in engines.all.iter().enumerate() {
        let skipped = waiting.hold_dependents(&engine.described(), graph);
        let upstream = upstream(graph);
        let request = Request { options, previews, upstream: &upstream };
        let Planned { plan, errors } = engine.plan(&skipped, &request).await?;
        graph.absorb(of_kind(kind, plan));

        let mut first = None;
        for (target, error) in errors {
            let error = match error {
                PlanError::Files(problems) => {
                    waiting.add(target, problems).err().map(PlanError::Files)
                }
                cloud => Some(cloud),
            };
            match (&mut first, error) {
                (Some(PlanError::Files(all)), Some(PlanError::Files(more))) => all.extend(more),
                (None, error) => first = error,
                _ => {}
            }
        }
        first.map_or(Ok(()), Err)?;
    }
    waiting.announce(graph)?;
    if options.drift && previews != Previews::Verify {
        drift::add_notices(&engines.scope.regions, graph).await?;
    }
    Ok(())
}

fn upstream(graph: &Graph) -> Vec<Upstream<'_>> {
    let steps = graph.steps.iter().filter_map(|step| {
        Some(Upstream { step: &step.id, target: &step.target, product: step.op.work.product()? })
    });
    steps.collect()
}

async fn destroy(engines: &Engines<'_>, manifests: &Manifests) -> Result<Graph, Error> {
    let mut all = manifests.described();
    all.retain(|document| document.is_on_aws());
    let (mut first, mut rest, mut elsewhere): (Graph, Graph, Graph) = Default::default();
    for (kind, engine) in engines.all.iter().enumerate() {
        let plan = of_kind(kind, engine.plan_destroy(&all).await?);
        match engine.described().iter().all(|document| document.is_on_aws()) {
            true if engine.is_destroyed_first() => first.absorb(plan),
            true => rest.absorb(plan),
            false => elsewhere.absorb(plan),
        }
    }
    for step in &mut rest.steps {
        let before = first.steps.iter().filter(|it| it.target.region == step.target.region);
        step.after.extend(before.map(|it| it.id.clone()));
    }
    Ok(Graph::from_iter([first, rest, elsewhere]))
}
