//! The steps of both kinds, and the order that they need among themselves.

use std::fmt;
use std::time::Duration;

use keelctl_kind::Work;
use keelctl_plan::{
    Failure, FailureKind, Impact, Operation, Outputs, Refusal, StepContext, Target,
};
use serde_json::Value;

use crate::cluster::ClusterId;
use crate::flux::bootstrap::Bootstrap;
use crate::helm::program::Helm;
use crate::hosts::Hosts;
use crate::kube::Kube;
use crate::losses::Extent;
use crate::object::ObjectId;
use crate::objects::apply::{Apply, Delete};
use crate::readiness::{self, Bar};
use crate::release::apply::{Adopt, Install, Uninstall};
use crate::ties::Ties;

/// One step on a cluster.
pub struct Op {
    pub(crate) cluster: ClusterId,
    pub(crate) task: Task,
    pub(crate) ties: Ties,
    pub(crate) doubts: Vec<Refusal>,
}

pub(crate) enum Task {
    Install(Box<Install>),
    Adopt(Box<Adopt>),
    Uninstall(Box<Uninstall>),
    Apply(Box<Apply>),
    Delete(Box<Delete>),
    Bootstrap(Box<Bootstrap>),
    /// Wait until these objects serve.
    Await(Vec<ObjectId>, Duration),
}

// Not derived: values and objects may be secret.
impl fmt::Debug for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Op").field("cluster", &self.cluster).finish_non_exhaustive()
    }
}

impl Operation for Op {
    fn impact(&self) -> Impact {
        match &self.task {
            Task::Await(..) => Impact::Reads,
            Task::Install(install) => Impact::Loses(install.losses.clone()),
            Task::Adopt(_) | Task::Apply(_) | Task::Bootstrap(_) => Impact::Writes,
            Task::Uninstall(..) => Impact::Deletes("Helm release"),
            Task::Delete(..) => Impact::Deletes("Kubernetes object"),
        }
    }
}

impl Work for Op {
    fn request(&self, _: &str) -> Value {
        match &self.task {
            Task::Install(install) => install.wanted.values.clone(),
            Task::Apply(apply) => apply.objects.iter().map(|it| it.body.clone()).collect(),
            _ => Value::Null,
        }
    }
}

impl Op {
    pub(crate) fn new(cluster: &ClusterId, task: Task, ties: Ties) -> Self {
        Self { cluster: cluster.clone(), task, ties, doubts: Vec::new() }
    }

    /// The cluster that it works on.
    pub fn cluster(&self) -> Target {
        self.cluster.target()
    }

    /// Whether it only takes away.
    pub fn is_removal(&self) -> bool {
        matches!(self.task, Task::Uninstall(..) | Task::Delete(..))
    }

    /// Whether it uninstalls Karpenter, which has to end its nodes first.
    pub fn removes_karpenter(&self) -> bool {
        matches!(&self.task, Task::Uninstall(it) if it.placement.name == keelctl_eks::KarpenterChart::NAME)
    }

    /// What the cluster would refuse now. Each stands, unless the step waits for one that may cure it.
    pub fn doubts(&self) -> &[Refusal] {
        &self.doubts
    }

    /// Fails if the environment lacks what it needs. A plan can do without that; an apply must not start.
    pub fn check_environment(&self) -> Result<(), Failure> {
        match &self.task {
            Task::Bootstrap(it) => it.section.missing_token().map_or(Ok(()), |variable| {
                let failure =
                    Failure::new(format!("`flux bootstrap` needs {variable}, which is not set"));
                Err(failure
                    .about(&it.address)
                    .hint("Set it to a token that may write to the repository."))
            }),
            _ => Ok(()),
        }
    }

    /// Whether it cannot work unless `other` has run.
    pub fn must_follow(&self, other: &Self) -> bool {
        self.cluster == other.cluster
            && match (self.is_removal(), other.is_removal()) {
                (false, false) => self.ties.needs(&other.ties),
                (true, true) => other.ties.needs(&self.ties) || self.removes_karpenter(),
                _ => false,
            }
    }

    /// Whether it had better follow `other`, for what no object says outright.
    pub fn should_follow(&self, other: &Self) -> bool {
        // An operator or Flux may make CRDs of its own once it runs.
        let may_help = other.ties.is_controller || matches!(other.task, Task::Bootstrap(_));
        self.cluster == other.cluster
            && match (self.is_removal(), other.is_removal()) {
                (false, false) if matches!(self.task, Task::Await(..)) => {
                    !matches!(other.task, Task::Await(..))
                }
                (false, false) => !self.doubts.is_empty() && other.doubts.is_empty() && may_help,
                (true, true) => self.ties.is_controller && !other.ties.is_controller,
                // What takes a thing's place is there before the thing goes.
                (is_removal, _) => is_removal,
            }
    }

    pub(crate) async fn run(
        &self,
        hosts: &Hosts,
        helm: &Helm,
        step: &StepContext,
    ) -> Result<Outputs, Failure> {
        let result = self.run_task(hosts, helm, step).await;
        let extent = match &self.task {
            Task::Uninstall(uninstall) => uninstall.extent,
            Task::Delete(delete) => delete.extent,
            _ => Extent::Objects,
        };
        match result {
            Err(failure) if extent == Extent::Cluster && failure.kind == FailureKind::Error => {
                step.warn(format!("left to go with its cluster: {failure}"));
            }
            result => result?,
        }
        Ok(Outputs::new())
    }

    async fn run_task(
        &self,
        hosts: &Hosts,
        helm: &Helm,
        step: &StepContext,
    ) -> Result<(), Failure> {
        let kube = &Kube::new(hosts.require(&self.cluster).await?);
        match &self.task {
            Task::Install(install) => Box::pin(install.run(kube, helm, step)).await,
            Task::Adopt(adopt) => Box::pin(adopt.run(kube)).await,
            Task::Uninstall(uninstall) => Box::pin(uninstall.run(kube, helm, step)).await,
            Task::Apply(apply) => Box::pin(apply.run(kube, step)).await,
            Task::Delete(delete) => Box::pin(delete.run(kube, step)).await,
            Task::Bootstrap(bootstrap) => {
                Box::pin(bootstrap.run(kube, &helm.processes, step)).await
            }
            Task::Await(ids, timeout) => {
                Box::pin(readiness::wait(kube, ids, (Bar::Available, *timeout), step)).await
            }
        }
    }
}
