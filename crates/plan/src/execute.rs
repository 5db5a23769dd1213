//! Runs a plan's steps, each as soon as its own inputs are ready.

use std::collections::{BTreeSet, HashMap};
use std::pin::pin;
use std::sync::Arc;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;

use crate::{Event, Failure, Outputs, Progress, Step, StepContext, StepId, StepInfo};

/// Why a run was cut short. The cloud carries on with what it was already doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The time allowed ran out.
    TimedOut,
    /// The user interrupted.
    Interrupted,
}

/// How a run ended.
#[derive(Debug, Default)]
pub struct Outcome {
    /// The steps that failed, in the order in which they did.
    pub failed: Vec<(StepId, Failure)>,
    /// Set if the run was cut short.
    pub stopped: Option<Stop>,
    /// The steps that were running when it was cut short.
    pub running: Vec<StepId>,
    /// The steps that never started.
    pub skipped: Vec<StepId>,
}

impl Outcome {
    /// Whether every step succeeded.
    pub fn is_success(&self) -> bool {
        self.failed.is_empty() && self.stopped.is_none() && self.skipped.is_empty()
    }
}

/// Runs `steps` until all have ended or `stop` resolves.
///
/// A failure skips the steps that wait for it and no others. Stopping drops the running steps, so
/// each must be safe to abandon at any await.
pub async fn execute<'a, Op>(
    steps: &'a [Step<Op>],
    run: impl Fn(&'a Step<Op>, StepContext) -> BoxFuture<'a, Result<Outputs, Failure>>,
    progress: Arc<dyn Progress>,
    stop: impl Future<Output = Stop>,
) -> Outcome {
    let info = |step: &Step<Op>| StepInfo {
        id: step.id.clone(),
        target: step.target.clone(),
        title: step.title.clone(),
    };
    progress.report(Event::Began { steps: steps.iter().map(info).collect() });

    let mut dependents: HashMap<&StepId, Vec<usize>> = HashMap::new();
    for (index, step) in steps.iter().enumerate() {
        for id in &step.after {
            dependents.entry(id).or_default().push(index);
        }
    }
    let mut blockers: Vec<usize> = steps.iter().map(|step| step.after.len()).collect();
    let mut ready: Vec<usize> = (0..steps.len()).filter(|&index| blockers[index] == 0).collect();
    let mut outputs: HashMap<StepId, Arc<Outputs>> = HashMap::new();
    let mut active = BTreeSet::new();
    let mut running = FuturesUnordered::new();
    let mut outcome = Outcome::default();
    let mut stop = pin!(stop);

    loop {
        for index in ready.drain(..) {
            let step = &steps[index];
            let inputs =
                step.after.iter().filter_map(|id| Some((id.clone(), outputs.get(id)?.clone())));
            let context = StepContext {
                id: step.id.clone(),
                inputs: inputs.collect(),
                progress: progress.clone(),
            };
            progress.report(Event::Started { step: step.id.clone() });
            active.insert(index);
            let work = run(step, context);
            running.push(async move { (index, work.await) });
        }
        if running.is_empty() {
            break;
        }
        let (index, result) = tokio::select! {
            biased;
            reason = &mut stop => {
                outcome.stopped = Some(reason);
                break;
            }
            Some(ended) = running.next() => ended,
        };
        active.remove(&index);
        let id = &steps[index].id;
        match result {
            Ok(values) => {
                progress.report(Event::Done { step: id.clone() });
                outputs.insert(id.clone(), Arc::new(values));
                for dependent in dependents.remove(id).unwrap_or_default() {
                    blockers[dependent] -= 1;
                    if blockers[dependent] == 0 {
                        ready.push(dependent);
                    }
                }
            }
            Err(failure) => {
                progress.report(Event::Failed { step: id.clone(), failure: failure.clone() });
                outcome.failed.push((id.clone(), failure));
            }
        }
    }

    outcome.running = active.iter().map(|&index| steps[index].id.clone()).collect();
    let blocked = steps.iter().zip(&blockers).filter(|(_, blockers)| **blockers > 0);
    outcome.skipped = blocked.map(|(step, _)| step.id.clone()).collect();
    progress.report(Event::Ended);
    outcome
}
