//! Failures that a test asks for.

use std::cell::Cell;
use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use serde::{Deserialize, Serialize};

use crate::clock::Time;
use crate::fields::glob;
use crate::regions::Region;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Verb {
    Create,
    Update,
    Delete,
}

#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Effect {
    Throttle,
    ServerError,
    AccessDenied,
    LostReply,
    /// The caller's last call: it is carried out, and then nothing gets through and time stands still.
    CutOff,
}

impl Effect {
    pub fn loses_reply(self) -> bool {
        matches!(self, Effect::LostReply | Effect::CutOff)
    }
}

/// A name with `*` in it. Left out, it matches everything.
#[derive(Default, Deserialize)]
pub struct Glob(Option<String>);

impl Glob {
    fn matches(&self, name: &str) -> bool {
        self.0.as_ref().is_none_or(|pattern| glob(pattern, name))
    }
}

#[derive(Deserialize)]
#[serde(
    tag = "kind",
    rename_all = "camelCase",
    rename_all_fields = "camelCase",
    deny_unknown_fields
)]
pub enum Fault {
    Resource {
        #[serde(default)]
        stack: Glob,
        #[serde(default)]
        logical_id: Glob,
        operation: Option<Verb>,
        reason: Option<String>,
        #[serde(default)]
        skip: u64,
        times: Option<u64>,
    },
    Hold {
        #[serde(default)]
        stack: Glob,
        #[serde(default)]
        logical_id: Glob,
        operation: Option<Verb>,
    },
    Drift {
        #[serde(default)]
        stack: Glob,
        #[serde(default)]
        logical_id: Glob,
    },
    Call {
        #[serde(default)]
        service: Glob,
        #[serde(default)]
        action: Glob,
        #[serde(default)]
        target: Glob,
        /// Only writes, or only reads.
        write: Option<bool>,
        effect: Effect,
        probability: Option<f64>,
        #[serde(default)]
        seed: u64,
        #[serde(default)]
        skip: u64,
        times: Option<u64>,
    },
    Rate(RateLimit),
    Join {
        #[serde(default)]
        nodegroup: Glob,
    },
    OlderImages,
    Launch {
        #[serde(default)]
        nodegroup: Glob,
        reason: Option<String>,
    },
    Nodes {
        #[serde(default)]
        nodegroup: Glob,
    },
    Kubernetes {},
    /// IAM's delay: so many times, EKS does not see the role of a pod identity or Fargate profile.
    UnseenRole {
        times: Cell<u64>,
    },
    Latency {
        ms: u16,
    },
    Insight(Insight),
    /// The account's value of a quota, in place of the usual one.
    Quota {
        code: String,
        value: usize,
    },
    /// A health issue of managed groups.
    Health {
        #[serde(default)]
        nodegroup: Glob,
        code: String,
    },
    /// All images but the newest have been withdrawn.
    WithdrawnImages,
}

/// AWS's throttling: a token bucket for each action, in each account and region.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct RateLimit {
    #[serde(default)]
    service: Glob,
    #[serde(default)]
    action: Glob,
    /// Only writes, or only reads.
    write: Option<bool>,
    per_second: NonZeroU32,
    burst: NonZeroU32,
    /// When each bucket will be full again, in seconds since the epoch.
    #[serde(skip)]
    full_at: HashMap<[String; 4], f64>,
}

impl RateLimit {
    /// Takes a token from the bucket. False if it has none.
    fn admits(&mut self, bucket: [&str; 4], now: Time) -> bool {
        let refill = 1.0 / f64::from(self.per_second.get());
        let full_at = self.full_at.entry(bucket.map(str::to_owned)).or_default();
        let taken = (*full_at - now.epoch()).max(0.0) / refill;
        let has_token = taken <= f64::from(self.burst.get() - 1);
        if has_token {
            *full_at = full_at.max(now.epoch()) + refill;
        }
        has_token
    }
}

/// What EKS finds when it checks whether clusters are ready for a version.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Insight {
    pub version: String,
    pub status: String,
    pub name: String,
    pub reason: Option<String>,
    /// The add-on that it is about. It passes once a refresh has seen a version of that which fits.
    pub addon: Option<String>,
}

#[derive(Default)]
pub struct Faults {
    all: Vec<(Fault, StdRng)>,
    pub drops_calls: bool,
    pub stops_time: bool,
}

impl Faults {
    pub fn add(&mut self, fault: Fault) -> Result<(), &'static str> {
        let seed = match &fault {
            Fault::Call { probability: Some(p), .. } if !(0.0..=1.0).contains(p) => {
                return Err("probability must be between 0 and 1");
            }
            Fault::Call { seed, .. } => *seed,
            _ => 0,
        };
        self.all.push((fault, StdRng::seed_from_u64(seed)));
        Ok(())
    }

    /// The reason with which this resource operation is to fail, if it is.
    pub fn fail_resource(&mut self, name: &str, id: &str, verb: Verb) -> Option<String> {
        self.all.iter_mut().find_map(|(fault, _)| {
            let Fault::Resource { stack, logical_id, operation, reason, skip, times } = fault
            else {
                return None;
            };
            let hit = stack.matches(name) && logical_id.matches(id) && covers(*operation, verb);
            (hit && past(skip) && spend(times))
                .then(|| reason.clone().unwrap_or_else(|| "Injected failure".to_owned()))
        })
    }

    pub fn holds(&self, name: &str, id: &str, verb: Verb) -> bool {
        self.all.iter().any(|(fault, _)| {
            matches!(fault, Fault::Hold { stack, logical_id, operation }
                if stack.matches(name) && logical_id.matches(id) && covers(*operation, verb))
        })
    }

    pub fn fails_drift_detection(&self, name: &str, id: &str) -> bool {
        self.all.iter().any(|(fault, _)| {
            matches!(fault, Fault::Drift { stack, logical_id }
                if stack.matches(name) && logical_id.matches(id))
        })
    }

    pub fn affect_call(
        &mut self,
        to: &str,
        name: &str,
        about: &str,
        is_write: bool,
    ) -> Option<Effect> {
        let effect = self.all.iter_mut().find_map(|(fault, rng)| {
            let Fault::Call {
                service,
                action,
                target,
                write,
                effect,
                probability,
                skip,
                times,
                ..
            } = fault
            else {
                return None;
            };
            let hit = service.matches(to)
                && action.matches(name)
                && target.matches(about)
                && write.is_none_or(|it| it == is_write)
                && past(skip);
            (hit && rng.random_bool(probability.unwrap_or(1.0)) && spend(times)).then_some(*effect)
        });
        if effect == Some(Effect::CutOff) {
            (self.drops_calls, self.stops_time) = (true, true);
        }
        effect
    }

    /// Whether this call is over a rate limit. One that is not counts towards it.
    pub fn is_over_rate(
        &mut self,
        region: &Region,
        (service, action): (&str, &str),
        is_write: bool,
        now: Time,
    ) -> bool {
        self.all.iter_mut().any(|(fault, _)| {
            let Fault::Rate(limit) = fault else { return false };
            limit.service.matches(service)
                && limit.action.matches(action)
                && limit.write.is_none_or(|it| it == is_write)
                && !limit.admits([region.account, region.name, service, action], now)
        })
    }

    /// How long each request takes to arrive.
    pub fn latency(&self) -> Option<Duration> {
        self.all.iter().find_map(|(fault, _)| match fault {
            Fault::Latency { ms } => Some(Duration::from_millis((*ms).into())),
            _ => None,
        })
    }

    /// Whether new instances of the group with these names fail to join their cluster.
    pub fn blocks_join(&self, names: &[String]) -> bool {
        self.all.iter().any(|(fault, _)| {
            matches!(fault, Fault::Join { nodegroup } if names.iter().any(|it| nodegroup.matches(it)))
        })
    }

    /// Whether the newest images are still unpublished.
    pub fn holds_back_images(&self) -> bool {
        self.all.iter().any(|(fault, _)| matches!(fault, Fault::OlderImages))
    }

    /// The reason with which a launch in the group with these names is to fail, if it is.
    pub fn fail_launch(&self, names: &[String]) -> Option<&str> {
        self.all.iter().find_map(|(fault, _)| match fault {
            Fault::Launch { nodegroup, reason } if names.iter().any(|it| nodegroup.matches(it)) => {
                Some(reason.as_deref().unwrap_or("We currently do not have sufficient capacity."))
            }
            _ => None,
        })
    }

    pub fn nodes_unready(&self, name: &str) -> bool {
        self.all
            .iter()
            .any(|(f, _)| matches!(f, Fault::Nodes { nodegroup } if nodegroup.matches(name)))
    }

    pub fn insights(&self) -> impl Iterator<Item = &Insight> {
        self.all.iter().filter_map(|(fault, _)| match fault {
            Fault::Insight(insight) => Some(insight),
            _ => None,
        })
    }

    pub fn quota(&self, wanted: &str) -> Option<usize> {
        self.all.iter().rev().find_map(|(fault, _)| match fault {
            Fault::Quota { code, value } if code == wanted => Some(*value),
            _ => None,
        })
    }

    /// The code of a managed group's health issue.
    pub fn health_issue(&self, name: &str) -> Option<&str> {
        self.all.iter().find_map(|(fault, _)| match fault {
            Fault::Health { nodegroup, code } if nodegroup.matches(name) => Some(code.as_str()),
            _ => None,
        })
    }

    pub fn withdraws_images(&self) -> bool {
        self.all.iter().any(|(fault, _)| matches!(fault, Fault::WithdrawnImages))
    }

    pub fn hides_role(&self) -> bool {
        self.all.iter().any(|(fault, _)| {
            matches!(fault, Fault::UnseenRole { times } if times.replace(times.get().saturating_sub(1)) > 0)
        })
    }

    pub fn kubernetes_down(&self) -> bool {
        self.drops_calls || self.all.iter().any(|(fault, _)| matches!(fault, Fault::Kubernetes {}))
    }
}

fn covers(operation: Option<Verb>, verb: Verb) -> bool {
    operation.is_none_or(|operation| operation == verb)
}

fn past(skip: &mut u64) -> bool {
    std::mem::replace(skip, skip.saturating_sub(1)) == 0
}

fn spend(times: &mut Option<u64>) -> bool {
    times.as_mut().is_none_or(|left| !past(left))
}
