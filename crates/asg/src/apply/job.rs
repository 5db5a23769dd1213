//! A running step's handle on its group, and its waits: for the group to reach its size, to finish
//! an instance refresh or to go. The SDK has no waiters for these.

use std::collections::BTreeSet;
use std::time::Duration;

use keelctl_aws::Aws;
use keelctl_plan::{Failure, Pace, StepContext, count, listed};

use crate::LiveGroup;
use crate::observe::{FailedLaunch, RefreshState};

/// How long a thing that was just made may be missing from AWS's listings.
pub(super) const LISTING_DELAY: Duration = Duration::from_secs(20);
/// So many instances may fail their health checks and be replaced before the cause is taken to last.
const MOST_UNHEALTHY: usize = 3;
/// While one of these is suspended, an unhealthy instance stays.
const HEALING_PROCESSES: [&str; 2] = ["ReplaceUnhealthy", "Terminate"];

/// One step at work on one group.
#[derive(Clone, Copy)]
pub(super) struct Job<'a> {
    pub aws: &'a Aws,
    pub name: &'a str,
    pub step: &'a StepContext,
}

impl Job<'_> {
    pub(super) fn outdated(self, how: &str) -> Failure {
        Failure::outdated(format!("group {} {how} after the plan", self.name))
    }

    /// The group as it is now. It is a failure if the group has gone or is going.
    pub(super) async fn live(self) -> Result<LiveGroup, Failure> {
        let look = |waited| async move {
            match LiveGroup::read(self.aws, self.name).await? {
                Some(live) if !live.is_deleting => Ok(Some(live)),
                None if waited < LISTING_DELAY => Ok(None),
                _ => {
                    let message = format!("something else has deleted group {}", self.name);
                    Err(Failure::new(message).hint("Run this again to make it anew."))
                }
            }
        };
        Pace::default().poll(look).await
    }

    pub(super) async fn until_deleted(self) -> Result<(), Failure> {
        let look = |waited| async move {
            let Some(live) = LiveGroup::read(self.aws, self.name).await? else {
                return Ok(Some(()));
            };
            // One that has been at rest for this long is another group of the same name.
            if !live.is_deleting && waited > LISTING_DELAY {
                return Err(self.outdated("was made again"));
            }
            self.step.status(format!("{} left", count(live.instances.len(), "instance")));
            Ok(None)
        };
        Pace::default().poll(look).await
    }

    /// Waits until the group has its instances. One that a launch hook holds counts, since only the
    /// hook's owner can let it go on.
    pub(super) async fn until_at_size(
        self,
        earlier_failure: Option<&str>,
        is_launch_suspended: bool,
    ) -> Result<(), Failure> {
        let (pace, mut unhealthy) = (Pace::default(), BTreeSet::new());
        loop {
            let live = self.live().await?;
            let up = live.members().filter(|it| it.is_healthy && it.has_launched()).count();
            let wanted = live.desired_capacity as usize;
            let is_suspended = |process: &str| live.settings.suspended_processes.contains(process);
            let short = |reason: &str| {
                let (name, wanted) = (self.name, count(wanted, "instance"));
                Failure::new(format!("group {name} has {up} of {wanted}: {reason}"))
            };
            self.step.status(format!("{up} of {} launched", count(wanted, "instance")));
            if live.is_short() && is_suspended("Launch") {
                if !is_launch_suspended {
                    return Err(short("someone has suspended Launch")
                        .hint("Resume it, or set `suspendProcesses` to what you want."));
                }
                self.step.warn(format!(
                    "group {} stays below its size while Launch is suspended",
                    self.name
                ));
                return Ok(());
            }
            if up >= wanted || (live.is_weighted && up > 0) {
                return Ok(());
            }
            let failing = || live.members().filter(|it| !it.is_healthy).map(|it| it.id.clone());
            unhealthy.extend(failing());
            let stays =
                failing().next().is_some() && HEALING_PROCESSES.into_iter().any(is_suspended);
            if stays || unhealthy.len() > wanted.max(MOST_UNHEALTHY) {
                return Err(short(&format!("health checks fail on {}", listed(&unhealthy)))
                    .hint("Fix the cause, or let AWS replace them, then run this again."));
            }
            if live.is_short()
                && let Some(failure) = FailedLaunch::latest(self.aws, self.name).await?
                && Some(failure.id.as_str()) != earlier_failure
            {
                return Err(short(&failure.reason)
                    .hint("AWS keeps trying. Fix the cause, then run this again."));
            }
            pace.wait().await;
        }
    }

    /// Waits for a refresh to end. Unless it succeeded, it returns how it ended, in words.
    pub(super) async fn until_refreshed(self, id: &str) -> Result<Option<String>, Failure> {
        let (mut pace, mut done) = (Pace::default(), 0);
        loop {
            match RefreshState::read(self.aws, self.name, Some(id)).await? {
                None if pace.quiet_for() < LISTING_DELAY => {}
                None => return Ok(Some("is no longer listed".to_owned())),
                Some(state) if state.has_succeeded() => {
                    self.step.status("100% replaced");
                    return Ok(None);
                }
                Some(state) => {
                    let reason =
                        state.reason.as_ref().map(|it| format!(": {it}")).unwrap_or_default();
                    if !state.is_running() {
                        return Ok(Some(format!("ended as {}{reason}", state.status)));
                    }
                    if std::mem::replace(&mut done, state.percentage) != state.percentage {
                        pace.news();
                    }
                    self.step.status(format!("{done}% replaced{reason}"));
                }
            }
            pace.wait().await;
        }
    }
}
