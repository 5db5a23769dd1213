//! The executor, on random graphs and a clock turned by hand.
#![allow(clippy::unwrap_used)]

use std::collections::HashMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};

use futures::FutureExt;
use keelctl_plan::{
    Address, Draft, Failure, Input, Outcome, Outputs, Plan, Silent, StepId, Stop, Target, execute,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tokio::sync::watch;

#[derive(Clone, Debug)]
struct Work {
    seconds: u64,
    fails: bool,
}

fn plan_of(steps: &[(Work, Vec<usize>)]) -> Plan<Work> {
    let target = Target { address: Address::new("test", "graph"), region: "here".into() };
    let mut draft = Draft::<Work>::new(target);
    for (index, (work, after)) in steps.iter().enumerate() {
        let earlier =
            after.iter().filter(|_| index > 0).map(|n| draft.steps()[n % index].id.clone());
        let earlier: Vec<_> = earlier.collect();
        draft.check(index.to_string(), earlier, work.clone());
    }
    draft.finish()
}

async fn until(clock: &watch::Sender<u64>, second: u64) {
    clock.subscribe().wait_for(|now| *now >= second).await.unwrap();
}

/// Runs the plan, and gives the second at which each step started.
fn run(plan: &Plan<Work>, stop_at: u64) -> (Outcome, HashMap<StepId, u64>) {
    let (clock, starts) = (&watch::Sender::new(0), &Mutex::new(HashMap::new()));
    let mut run = pin!(execute(
        &plan.steps,
        |step, context| {
            let now = *clock.borrow();
            starts.lock().unwrap().insert(step.id.clone(), now);
            for id in &step.after {
                let input = Input::Output { step: id.clone(), name: "id".into() };
                assert_eq!(context.resolve(&input).unwrap(), id.to_string());
            }
            let result = match step.op.fails {
                true => Err(Failure::new("as asked")),
                false => Ok(Outputs::from([("id".into(), step.id.to_string())])),
            };
            until(clock, now + step.op.seconds).map(|()| result).boxed()
        },
        Arc::new(Silent),
        until(clock, stop_at).map(|()| Stop::TimedOut),
    ));
    loop {
        if let Some(outcome) = (0..3).find_map(|_| run.as_mut().now_or_never()) {
            return (outcome, starts.lock().unwrap().clone());
        }
        clock.send_modify(|now| *now += 1);
    }
}

fn graph() -> impl Strategy<Value = Vec<(Work, Vec<usize>)>> {
    let work =
        (1..20u64, prop::bool::weighted(0.1)).prop_map(|(seconds, fails)| Work { seconds, fails });
    prop::collection::vec((work, prop::collection::vec(0..100usize, 0..3)), 0..25)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn each_step_starts_the_moment_its_inputs_are_ready_and_never_after_a_failed_one(steps in graph()) {
        let plan = plan_of(&steps);
        let (outcome, starts) = run(&plan, 10_000);

        let mut succeeded_at: HashMap<&StepId, u64> = HashMap::new();
        for step in &plan.steps {
            let ends: Option<Vec<u64>> = step.after.iter().map(|id| succeeded_at.get(id).copied()).collect();
            let start = ends.map(|ends| ends.into_iter().max().unwrap_or(0));
            prop_assert_eq!(starts.get(&step.id).copied(), start);
            prop_assert_eq!(outcome.skipped.contains(&step.id), start.is_none());
            if let (Some(start), false) = (start, step.op.fails) {
                succeeded_at.insert(&step.id, start + step.op.seconds);
            }
        }
        prop_assert_eq!(outcome.is_success(), succeeded_at.len() == plan.steps.len());
    }
}

#[test]
fn a_stop_names_what_was_running_and_what_never_started() {
    let work = |seconds| Work { seconds, fails: false };
    let plan = plan_of(&[(work(1), vec![]), (work(60), vec![0]), (work(1), vec![1])]);
    let (outcome, _) = run(&plan, 30);
    assert_eq!(outcome.stopped, Some(Stop::TimedOut));
    assert_eq!(outcome.running, [plan.steps[1].id.clone()]);
    assert_eq!(outcome.skipped, [plan.steps[2].id.clone()]);
}
