//! The calls that change a group.

use std::collections::BTreeSet;
use std::time::Duration;

use keelctl_aws::Service::AutoScaling;
use keelctl_aws::{Aws, AwsError, ErrorClass, Found};
use keelctl_plan::{Failure, Pace};

use super::job::Job;
use super::request;
use crate::op::Call;
use crate::{LiveGroup, Settings};

/// How long IAM may take to show a new instance profile to Auto Scaling.
const PROFILE_PATIENCE: Duration = Duration::from_secs(120);
const MOST_PROTECTED: usize = 50;

impl Call {
    /// Sends it once to the group of this name, and does not wait for its effect.
    pub async fn send(&self, aws: &Aws, group: &str) -> Result<(), AwsError> {
        // The SDK's requests share no trait, so only a macro can name the group and send any of them.
        macro_rules! send {
            ($action:literal, $request:expr) => {{
                let request = $request.auto_scaling_group_name(group);
                aws.call(AutoScaling, $action, request.send()).await.map(drop)
            }};
        }
        let client = aws.autoscaling();
        let list = |names: &Vec<String>| Some(names.clone());
        match self {
            Call::Create(settings) => {
                send!("CreateAutoScalingGroup", request::create(client, group, settings))
            }
            Call::Update(it) => send!("UpdateAutoScalingGroup", request::update(client, it)),
            Call::Tag(tags) => {
                let tags = request::tags(group, tags);
                let request = client.create_or_update_tags().set_tags(Some(tags));
                aws.call(AutoScaling, "CreateOrUpdateTags", request.send()).await.map(drop)
            }
            Call::Untag(keys) => {
                let tags = keys.iter().map(|key| request::tag(group, key).build()).collect();
                let request = client.delete_tags().set_tags(Some(tags));
                aws.call(AutoScaling, "DeleteTags", request.send()).await.map(drop)
            }
            Call::Suspend(names) => {
                let request = client.suspend_processes();
                send!("SuspendProcesses", request.set_scaling_processes(list(names)))
            }
            Call::Resume(names) => {
                let request = client.resume_processes();
                send!("ResumeProcesses", request.set_scaling_processes(list(names)))
            }
            Call::EnableMetrics(names) => {
                let request = client.enable_metrics_collection().granularity("1Minute");
                send!("EnableMetricsCollection", request.set_metrics(list(names)))
            }
            Call::DisableMetrics(names) => {
                let request = client.disable_metrics_collection();
                send!("DisableMetricsCollection", request.set_metrics(list(names)))
            }
            Call::AttachBalancers(names) => {
                let request = client.attach_load_balancers();
                send!("AttachLoadBalancers", request.set_load_balancer_names(list(names)))
            }
            Call::DetachBalancers(names) => {
                let request = client.detach_load_balancers();
                send!("DetachLoadBalancers", request.set_load_balancer_names(list(names)))
            }
            Call::AttachTargets(arns) => {
                let request = client.attach_load_balancer_target_groups();
                send!("AttachLoadBalancerTargetGroups", request.set_target_group_arns(list(arns)))
            }
            Call::DetachTargets(arns) => {
                let request = client.detach_load_balancer_target_groups();
                send!("DetachLoadBalancerTargetGroups", request.set_target_group_arns(list(arns)))
            }
            Call::PutHook(name, hook) => {
                send!("PutLifecycleHook", request::put_hook(client, name, hook))
            }
            Call::DeleteHook(name) => {
                let request = client.delete_lifecycle_hook().lifecycle_hook_name(name);
                send!("DeleteLifecycleHook", request).found().map(drop)
            }
            Call::PutPool(pool) => send!("PutWarmPool", request::put_pool(client, pool)),
            Call::DeletePool => {
                send!("DeleteWarmPool", client.delete_warm_pool().force_delete(true))
            }
            Call::Protect(_) => Ok(()),
        }
    }

    /// Whether it is a removal that takes AWS a while, and fails when it is repeated.
    fn is_slow_removal(&self) -> bool {
        matches!(self, Call::DetachBalancers(_) | Call::DetachTargets(_) | Call::DeletePool)
    }

    /// Whether the group still has what such a removal takes away.
    fn is_outstanding(&self, settings: &Settings) -> bool {
        match self {
            Call::DetachBalancers(names) => {
                names.iter().any(|it| settings.load_balancers.contains(it))
            }
            Call::DetachTargets(arns) => arns.iter().any(|it| settings.target_groups.contains(it)),
            Call::DeletePool => settings.warm_pool.is_some(),
            _ => false,
        }
    }

    fn is_finished(&self, live: &LiveGroup) -> bool {
        let pool_lingers = *self == Call::DeletePool && live.is_pool_deleting;
        !self.is_outstanding(&live.settings) && !pool_lingers
    }
}

impl Job<'_> {
    pub(super) async fn make(self, call: &Call) -> Result<(), Failure> {
        let on_wait = || self.step.status("waiting for AWS to see the instance profile");
        let is_passing =
            |it: &AwsError| (it.class == ErrorClass::NotYetVisible).then(on_wait).is_some();
        let send = || call.send(self.aws, self.name);
        let sent = Pace::default().retry(PROFILE_PATIENCE, is_passing, send).await;
        if call.is_slow_removal() {
            // The SDK repeats a call whose reply was lost, and the repeat then fails.
            if sent.is_err() && call.is_outstanding(&self.live().await?.settings) {
                return Ok(sent?);
            }
            self.step.status("waiting for a detachment, or for the warm pool to go");
            let look = |_| async move { Ok(call.is_finished(&self.live().await?).then_some(())) };
            return Pace::default().poll(look).await;
        }
        match (sent, call) {
            (Ok(()), Call::Protect(is_on)) => self.protect(*is_on).await,
            (Err(error), _) if error.class == ErrorClass::AlreadyExists => Err(self.outdated("was made")),
            (Err(error), _) if error.class == ErrorClass::NotYetVisible => Err(Failure::from(error)
                .hint("AWS has not found it in two minutes. Check the launch template's instance profile.")),
            (sent, _) => Ok(sent?),
        }
    }

    /// An instance that is still launching takes no change, and is waited for.
    async fn protect(self, is_on: bool) -> Result<(), Failure> {
        let (pace, mut done) = (Pace::default(), BTreeSet::new());
        loop {
            let live = self.live().await?;
            let left =
                live.members().filter(|it| it.is_protected != is_on && !done.contains(&it.id));
            let (launching, ready): (Vec<_>, Vec<_>) = left.partition(|it| it.is_pending());
            for batch in ready.chunks(MOST_PROTECTED) {
                let ids: Vec<String> = batch.iter().map(|instance| instance.id.clone()).collect();
                done.extend(ids.clone());
                let request = (self.aws.autoscaling().set_instance_protection())
                    .auto_scaling_group_name(self.name)
                    .set_instance_ids(Some(ids))
                    .protected_from_scale_in(is_on);
                self.aws.call(AutoScaling, "SetInstanceProtection", request.send()).await?;
            }
            let Some(next) = launching.first() else { return Ok(()) };
            self.step.status(format!("waiting for {} to launch, to set its protection", next.id));
            pace.wait().await;
        }
    }
}
