//! Killed at every call.
//!
//! Each job is run once undisturbed, which tells its calls and its end state. Then it is run again
//! for each call and each mishap, in a sandbox of its own, and must come to the same end.
//!
//! By default a seeded sample of those trials runs. `KEELCTL_CRASHES` chooses otherwise: `all`, a
//! seed, or a part of the names of trials as they are printed.

pub mod jobs;
mod moment;
mod state;
mod trial;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use sha2::{Digest, Sha256};

use self::jobs::Job;
use self::trial::{Baseline, Trial};

const SAMPLE: usize = 2;
/// Trials mostly wait.
const AT_ONCE: usize = 4;

fn chosen(job: &Job, mut trials: Vec<Trial>) -> Vec<Trial> {
    let choice = std::env::var("KEELCTL_CRASHES").unwrap_or_else(|_| "1".to_owned());
    if choice.parse::<u64>().is_ok() {
        trials
            .sort_by_key(|trial| Sha256::digest(format!("{choice} {} {trial}", job.name)).to_vec());
        trials.truncate(SAMPLE);
    } else if choice != "all" {
        trials.retain(|trial| trial.to_string().contains(&choice));
    }
    trials
}

fn survives(job: &Job) {
    let baseline = Baseline::of(job);
    let trials = baseline.trials();
    println!("{}: {} trials in all", job.name, trials.len());
    let queue = Mutex::new(chosen(job, trials).into_iter());
    let next = || queue.lock().unwrap().next();
    let work = || {
        let mut failed = Vec::new();
        while let Some(trial) = next() {
            let outcome = catch_unwind(AssertUnwindSafe(|| trial.run(job, &baseline)));
            println!("{}: {trial}: {}", job.name, outcome.as_ref().unwrap_or(&"FAILED"));
            failed.extend(outcome.is_err().then(|| trial.to_string()));
        }
        failed
    };
    let failed: Vec<String> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..AT_ONCE).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(failed.is_empty(), "repeat one with KEELCTL_CRASHES='NAME': {failed:#?}");
}

#[test]
fn cluster_create() {
    survives(&jobs::CREATE);
}

#[test]
fn cluster_edit() {
    survives(&jobs::EDIT);
}

#[test]
fn group_replacement() {
    survives(&jobs::REPLACE);
}

#[test]
fn cluster_upgrade() {
    survives(&jobs::UPGRADE);
}

#[test]
fn cluster_destroy() {
    survives(&jobs::DESTROY);
}

#[test]
fn stack_update() {
    survives(&jobs::STACKS);
}

#[test]
fn auto_scaling_update() {
    survives(&jobs::SCALING);
}
