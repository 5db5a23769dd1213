//! Load balancers' health checks, and the time that a new instance is given before it counts.

use serde_json::Value;

use super::input::number;
use super::state::{Group, Member, State};
use crate::error::{Result, invalid};
use crate::fields::Fields;
use crate::world::Cx;

const TYPES: [&str; 4] = ["EC2", "EBS", "ELB", "VPC_LATTICE"];

pub fn check(input: &Value) -> Result<()> {
    number(input, "HealthCheckGracePeriod", 0..=i32::MAX.into())?;
    let list = input.text("HealthCheckType");
    if list.is_some_and(|list| list.split(',').any(|it| !TYPES.contains(&it))) {
        invalid!("Valid health check types are {}", TYPES.join(", "));
    }
    Ok(())
}

impl Group {
    /// Starts the clocks of an instance that enters service.
    pub(super) fn begin_probation(&mut self, cx: &mut Cx, id: &str) {
        let grace = self.inert.int("HealthCheckGracePeriod");
        let warmup = self.refresh_warmup().or(self.inert.int("DefaultInstanceWarmup")).or(grace);
        let mut after = |seconds: Option<i64>| match seconds.and_then(|it| it.try_into().ok()) {
            None | Some(0) => cx.clock.now,
            Some(seconds) => cx.clock.after_exactly(seconds),
        };
        if let Some(member) = self.members.iter_mut().find(|member| member.id == id) {
            member.warmup.grace_ends = after(grace);
            member.warmup.warmup_ends = after(warmup);
        }
    }

    fn fails_balancer(&self, member: &Member) -> bool {
        member.warmup.is_broken
            && !(self.load_balancers.is_empty() && self.target_groups.is_empty())
            && self.inert.text("HealthCheckType").is_some_and(|list| list.contains("ELB"))
    }

    /// Whether a refresh may rely on the instance.
    pub(super) fn has_proved(&self, cx: &Cx, member: &Member) -> bool {
        cx.clock.reached(member.warmup.warmup_ends) && !self.fails_balancer(member)
    }

    /// Marks the instances that still fail a load balancer's check when their grace is over.
    pub(super) fn check_health(&mut self, cx: &Cx) {
        let has_failed = |member: &Member| {
            member.state == State::InService
                && member.is_healthy
                && self.fails_balancer(member)
                && cx.clock.reached(member.warmup.grace_ends)
                && !self.suspended.contains("HealthCheck")
        };
        let failed: Vec<bool> = self.members.iter().map(has_failed).collect();
        self.count_unhealthy(failed.iter().filter(|has_failed| **has_failed).count());
        for (member, has_failed) in self.members.iter_mut().zip(failed) {
            member.is_healthy &= !has_failed;
        }
    }
}
