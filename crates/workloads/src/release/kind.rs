//! `HelmRelease` as a [`Kind`].

use std::path::PathBuf;

use futures::future::{join_all, try_join_all};
use keelctl_kind::{Described, Kind, PlanOptions, Planned, Request, Settings};
use keelctl_manifest::{Document, DocumentType, Problems};
use keelctl_plan::{Draft, Failure, Outputs, Plan, PlanError, StepContext, Target, word};

use super::engine::Releases;
use super::observe::Observed;
use super::plan::{self, Terms};
use super::spec::{HelmRelease, KIND, Release};
use super::wanted::{Wanted, target as target_of};
use crate::cluster::Placement;
use crate::hosts::Reach;
use crate::karpenter::{self, section_for};
use crate::kube::Kube;
use crate::losses::Extent;
use crate::op::Op;
use crate::status::WorkloadStatus;
use crate::undeclared::{unchecked, unreached};

/// The engine for Helm releases.
pub struct ReleaseKind(pub(crate) Releases);

impl ReleaseKind {
    fn placement(&self, release: &Release) -> Placement {
        release.wanted.placement.located(&self.0.hosts.settings)
    }

    async fn plan_one(
        &self,
        release: &Release,
        options: PlanOptions,
    ) -> Result<Plan<Op>, PlanError> {
        let mut wanted = Wanted { placement: self.placement(release), ..release.wanted.clone() };
        let target = target_of(&wanted.placement);
        let kube =
            match self.0.hosts.reach_for(&wanted.placement.cluster, &release.document).await? {
                Reach::Closed(error) => return Ok(unchecked(target, &error)),
                Reach::Absent => None,
                Reach::Open(host) => Some(Kube::new(host)),
            };
        let (mut draft, section) =
            (Draft::new(target), section_for(&self.0.hosts, &wanted.placement).await?);
        if let Some(section) = &section {
            karpenter::underlay(&mut draft, &mut wanted, section, kube.as_ref());
        }
        let seen = match &kube {
            Some(kube) => Observed::read(kube, &wanted.placement).await?,
            None => Observed::default(),
        };
        let terms = Terms { adopt: options.adopt, is_claimed: section.is_some() };
        self.0
            .converge(&mut draft, (&wanted, Some(&release.document)), (kube.as_ref(), seen), terms)
            .await?;
        Ok(draft.finish())
    }

    async fn destroy_one(&self, release: &Release) -> Result<Plan<Op>, PlanError> {
        let placement = self.placement(release);
        let (target, extent) =
            (target_of(&placement), self.0.hosts.extent_of_destroy(&placement.cluster));
        let kube = match self.0.hosts.reach(&placement.cluster).await? {
            Reach::Absent => return Ok(Plan::default()),
            Reach::Closed(error) => return Ok(unreached(target, error, extent)?),
            Reach::Open(host) => Kube::new(host),
        };
        let (address, mut draft) = (target.address.clone(), Draft::new(target));
        let seen = Observed::read(&kube, &placement).await?;
        let is_claimed = section_for(&self.0.hosts, &placement).await?.is_some();
        match plan::objection(&address, &seen, Terms { adopt: false, is_claimed }) {
            Some(refusal) if extent == Extent::Cluster => {
                draft.notice(
                    &address,
                    format!("left to go with its cluster, since {}", refusal.reason),
                );
            }
            Some(refusal) => draft.add_refusals([refusal]),
            None => self.0.remove(&mut draft, &placement, &seen, extent, None).await?,
        }
        Ok(draft.finish())
    }

    async fn status_of(&self, release: &Release) -> Result<WorkloadStatus, PlanError> {
        let placement = self.placement(release);
        let target = target_of(&placement);
        let seen = match self.0.hosts.reach(&placement.cluster).await? {
            Reach::Absent => Observed::default(),
            Reach::Closed(error) => {
                return Ok(WorkloadStatus::new(target, "unknown", vec![error.to_string()]));
            }
            Reach::Open(host) => Observed::read(&Kube::new(host), &placement).await?,
        };
        let Some(history) = seen.installed() else {
            return Ok(WorkloadStatus::new(target, "absent", Vec::new()));
        };
        let hidden = release.wanted.hidden(Some(history), &[], &seen.live);
        let missing = seen.missing().into_iter().map(|id| format!("{} was deleted", id.label("")));
        let issues =
            missing.chain(seen.unready.iter().map(|it| hidden.scrub(it.clone()))).collect();
        let status = WorkloadStatus::new(target, &word(history.latest.status), issues);
        Ok(WorkloadStatus { version: Some(history.current().version.clone()), ..status })
    }
}

impl Kind for ReleaseKind {
    const TYPE: DocumentType = KIND;
    type Schema = HelmRelease;
    type Document = Release;
    type Op = Op;
    type Status = WorkloadStatus;

    fn read(documents: Vec<Document>, _: &Settings, problems: &mut Problems) -> Vec<Release> {
        documents.into_iter().filter_map(|it| Release::read(it, problems)).collect()
    }

    async fn plan(
        &self,
        releases: &[Release],
        request: &Request<'_>,
    ) -> Result<Planned<Op>, PlanError> {
        let plans: Vec<_> = releases.iter().map(|it| self.plan_one(it, request.options)).collect();
        let (own, mut planned) = (join_all(plans).await, Planned::default());
        for (release, result) in releases.iter().zip(own) {
            planned.add(target_of(&self.placement(release)), result);
        }
        Ok(planned)
    }

    async fn plan_destroy(
        &self,
        releases: &[Release],
        _: &[&dyn Described],
    ) -> Result<Plan<Op>, PlanError> {
        let plans: Vec<_> = releases.iter().map(|it| self.destroy_one(it)).collect();
        Ok(Plan::from_iter(try_join_all(plans).await?))
    }

    async fn run(&self, _: &Target, op: &Op, context: &StepContext) -> Result<Outputs, Failure> {
        op.run(&self.0.hosts, &self.0.helm, context).await
    }

    async fn status(&self, releases: &[Release]) -> Result<Vec<WorkloadStatus>, PlanError> {
        try_join_all(releases.iter().map(|it| self.status_of(it)).collect::<Vec<_>>()).await
    }

    async fn render(&self, releases: &[Release]) -> Result<Vec<(PathBuf, String)>, PlanError> {
        let file = |release: &Release| {
            let (wanted, target) = (&release.wanted, target_of(&self.placement(release)));
            let values =
                wanted.hidden(None, &[], &Default::default()).masked(None, "", &wanted.values);
            (
                PathBuf::from(target.region).join(format!("{}.values.json", target.address)),
                format!("{values:#}\n"),
            )
        };
        Ok(releases.iter().map(file).collect())
    }

    async fn wind_down(&self) {
        self.0.helm.processes.wind_down("waiting for helm or flux to stop").await;
    }
}
