//! One mishap at one call, and what must hold after it.

use std::fmt;

use serde_json::{Value, json};

use super::jobs::{Job, another_machine};
use super::moment::{Call, Moment};
use super::state::{snapshot, surplus};
use crate::support::{Cloud, Ran, Server, eventually};

const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/keelctl";
/// Doing one of these twice ends in the same state, at the cost of the pods on some nodes.
const DISRUPTIVE: [&str; 3] =
    ["TerminateInstanceInAutoScalingGroup", "UpdateNodegroupVersion", "StartInstanceRefresh"];

/// What an undisturbed run does.
pub struct Baseline {
    log: Vec<Value>,
    /// The calls of one more run, which has nothing to do.
    log_at_rest: Vec<Value>,
    end: Vec<String>,
}

#[derive(Clone, Copy, Debug)]
enum Mishap {
    /// Killed after a write, and run again before the cloud has moved on.
    Killed,
    /// The same, but run again when the cloud has finished.
    KilledLongAgo,
    ReplyLost,
    /// A second run starts when the first has sent this write.
    Joined,
    /// Two runs start together.
    Raced,
    ReadFails,
    /// A read fails in a run that has nothing to do.
    ReadFailsAtRest,
}

pub struct Trial {
    mishap: Mishap,
    /// A trial that takes several runs has several.
    moments: Vec<Moment>,
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.moments[..] {
            [moment] => write!(f, "{:?} at {moment}", self.mishap),
            _ => write!(f, "{:?}", self.mishap),
        }
    }
}

/// A cloud in which the job is about to run.
struct Scene<'a> {
    cloud: Cloud,
    job: &'a Job,
}

impl<'a> Scene<'a> {
    fn new(job: &'a Job) -> Self {
        let cloud = Cloud::new();
        (job.prepare)(&cloud);
        cloud.forget_calls();
        Self { cloud, job }
    }

    /// Each run has a home folder of its own, which lasts as long as `meanwhile`.
    fn start<T>(&self, meanwhile: impl FnOnce(Server) -> T) -> T {
        meanwhile(another_machine(&self.cloud).start(self.job.command))
    }

    fn run(&self) -> Ran {
        self.start(Server::finish)
    }

    /// Waits until the log shows something, or `run` has ended.
    fn until(&self, run: &mut Server, shows: impl Fn(&[Value]) -> bool) {
        eventually("a call, or the run's end", || {
            (run.has_ended() || shows(&self.cloud.calls())).then_some(())
        });
    }

    fn kill_at(&self, moment: &Moment) {
        self.cloud.fault(moment.fault("cutOff"));
        // Dropping the process sends it SIGKILL.
        self.start(|mut run| self.until(&mut run, has_struck));
        expire_lease(&self.cloud);
    }

    /// The cloud stands still until the run has seen it so, and is waiting for it.
    fn run_before_the_cloud_moves(&self) -> Ran {
        self.cloud.reconnect();
        let earlier = self.cloud.calls().len();
        self.start(|mut run| {
            self.until(&mut run, |log| is_waiting(&log[earlier..]));
            self.cloud.heal();
            run.finish()
        })
    }

    fn run_two(&self, head_start: Option<&Moment>) {
        let runs = self.start(|mut first| {
            self.until(&mut first, |log| head_start.is_none_or(|it| it.has_passed(log)));
            [self.run(), first.finish()]
        });
        for ran in runs {
            assert!([0, 1, 3].contains(&ran.code), "{ran}");
        }
    }

    /// Cloud work that a run has no reason to wait for, such as an instance's end, may still go on.
    fn ends_like(&self, baseline: &Baseline) {
        let mut end = Vec::new();
        for _ in 0..300 {
            end = snapshot(&self.cloud);
            if end == baseline.end {
                return;
            }
            std::thread::sleep(std::time::Duration::from_millis(100));
        }
        let [extra, missing] = [surplus(&end, &baseline.end), surplus(&baseline.end, &end)];
        panic!("extra:\n{}\nmissing:\n{}", extra.join("\n"), missing.join("\n"));
    }
}

/// Spares a trial the wait for a dead run's Lease, which the lock's own tests cover.
pub fn expire_lease(cloud: &Cloud) {
    let long_ago = json!({"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}});
    cloud.kubernetes("shop").call("PATCH", LEASE, long_ago);
}

pub fn has_struck(log: &[Value]) -> bool {
    log.iter().any(|call| call["isFaulted"] == true)
}

/// Whether the last calls only repeat earlier ones.
fn is_waiting(log: &[Value]) -> bool {
    let calls: Vec<Call> = log.iter().map(Call::of).collect();
    let (earlier, last) = calls.split_at(calls.len().saturating_sub(3));
    !earlier.is_empty() && last.iter().all(|call| earlier.contains(call))
}

/// The accepted writes that change something. Change sets and the Lease do not.
fn changes(log: &[Value]) -> Vec<Call> {
    let accepted = log.iter().filter(|it| it["write"] == true && it["status"].as_u64() < Some(300));
    let is_change = |call: &Call| {
        !call.is_of_lease() && !["CreateChangeSet", "DeleteChangeSet"].contains(&&*call.action)
    };
    accepted.map(Call::of).filter(is_change).collect()
}

impl Baseline {
    pub fn of(job: &Job) -> Self {
        let scene = Scene::new(job);
        scene.run().ok();
        let log = scene.cloud.calls();
        assert!(!changes(&log).is_empty());
        scene.cloud.forget_calls();
        scene.run().ok();
        let log_at_rest = scene.cloud.calls();
        assert_eq!(changes(&log_at_rest), []);
        let mut last = Vec::new();
        let end = eventually("the cloud's rest", || {
            let now = snapshot(&scene.cloud);
            (std::mem::replace(&mut last, now.clone()) == now).then_some(now)
        });
        Self { log, log_at_rest, end }
    }

    pub fn trials(&self) -> Vec<Trial> {
        use Mishap::*;
        let (writes, reads) = Moment::all_in(&self.log);
        let at_writes = [Killed, KilledLongAgo, ReplyLost, Joined].map(|it| (it, &writes));
        let mut trials = vec![
            Trial { mishap: Raced, moments: Vec::new() },
            Trial { mishap: ReadFailsAtRest, moments: Moment::all_in(&self.log_at_rest).1 },
        ];
        for (mishap, moments) in at_writes.into_iter().chain([(ReadFails, &reads)]) {
            trials.extend(moments.iter().map(|it| Trial { mishap, moments: vec![it.clone()] }));
        }
        trials
    }
}

impl Trial {
    /// Panics if the job does not survive. A run may poll less than the baseline did, and so never
    /// make the call that was to fail.
    pub fn run(&self, job: &Job, baseline: &Baseline) -> &'static str {
        let scene = Scene::new(job);
        let (cloud, moment) = (&scene.cloud, self.moments.first());
        let unusual = || surplus(&changes(&cloud.calls()), &changes(&baseline.log));
        match (self.mishap, moment) {
            (Mishap::Killed, Some(moment)) => {
                scene.kill_at(moment);
                scene.run_before_the_cloud_moves().ok();
            }
            (Mishap::KilledLongAgo, Some(moment)) => {
                scene.kill_at(moment);
                cloud.heal();
                eventually("the stacks' rest", || {
                    let is_busy = |it: &Value| {
                        let status = it["StackStatus"].as_str().unwrap();
                        status.ends_with("IN_PROGRESS") && !status.starts_with("REVIEW")
                    };
                    (!cloud.all("CloudFormation::Stack").iter().any(is_busy)).then_some(())
                });
                scene.run().ok();
            }
            (Mishap::ReplyLost, Some(moment)) => {
                cloud.fault(moment.fault("lostReply"));
                scene.run().ok();
            }
            (Mishap::ReadFails, Some(moment)) => {
                // The SDK would repeat a call that failed in any other way.
                cloud.fault(moment.fault("accessDenied"));
                let ran = scene.run();
                let mut unusual = unusual();
                // A step that fails puts back a node's cordon, or a stack's protection.
                let undoing = ["PATCH /api/v1/nodes", "UpdateTerminationProtection"];
                // A destroy that cannot delete a Service deletes its load balancer through AWS.
                let fallback = ["DeleteLoadBalancer", "RevokeSecurityGroup", "DeleteSecurityGroup"];
                let fallback = fallback.iter().filter(|_| job.command.starts_with("destroy"));
                let expected: Vec<_> = undoing.iter().chain(fallback).collect();
                unusual.retain(|it| !expected.iter().any(|start| it.action.starts_with(*start)));
                assert_eq!(unusual, [], "{ran}");
                assert!([0, 1, 3].contains(&ran.code), "{ran}");
                cloud.heal();
                if ran.code != 0 {
                    expire_lease(cloud);
                    scene.run().ok();
                }
            }
            (Mishap::ReadFailsAtRest, _) => {
                scene.run().ok();
                for moment in &self.moments {
                    let earlier = cloud.calls().len();
                    cloud.fault(moment.fault("accessDenied"));
                    let ran = scene.run();
                    assert_eq!(changes(&cloud.calls()[earlier..]), [], "at {moment}: {ran}");
                    cloud.heal();
                }
            }
            _ => {
                scene.run_two(moment);
                scene.run().ok();
            }
        }
        scene.ends_like(baseline);
        if !matches!(self.mishap, Mishap::ReplyLost) {
            let mut repeated = unusual();
            repeated.retain(|call| DISRUPTIVE.contains(&call.action.as_str()));
            assert_eq!(repeated, []);
        }
        let mut skipped = surplus(&changes(&baseline.log), &changes(&cloud.calls()));
        skipped.retain(|call| call.action.ends_with("/eviction"));
        assert_eq!(skipped, [], "pods went without an eviction");
        let needs_fault = !matches!(self.mishap, Mishap::Joined | Mishap::Raced);
        if needs_fault && !has_struck(&cloud.calls()) {
            "ok, but the call never came"
        } else {
            "ok"
        }
    }
}
