//! The engines of one run, and the part of a plan that no document of theirs asks for.

use std::sync::Arc;

use futures::future::try_join_all;
use keelctl_cluster::ClusterKind;
use keelctl_kind::{PlanOptions, Settings};
use keelctl_plan::{Plan, PlanError, Target};
use keelctl_stack::Regions;

use crate::hosts::{Files, Hosts};
use crate::release::engine::Releases;
use crate::undeclared::Sweep;
use crate::{Clusters, ObjectSet, ObjectsKind, Op, Release, ReleaseKind, sections};

/// What the engines of clusters, releases and objects share in one run.
#[derive(Clone)]
pub struct Workloads(Releases);

impl Workloads {
    /// It calls nothing until it is used.
    pub fn new(regions: Regions, settings: &Settings) -> Self {
        Self(Releases { hosts: Hosts::new(regions, settings), helm: Arc::default() })
    }

    /// Starts a plan with all that the files now say. A kind may be asked to plan only some of its
    /// documents, and must not take the others for removed.
    pub fn refresh(&self, clusters: Clusters, releases: &[Release], sets: &[ObjectSet]) {
        let settings = &self.0.hosts.settings;
        let ids = |set: &ObjectSet| set.objects.iter().map(|it| it.id.clone()).collect();
        self.0.hosts.refresh(Files {
            clusters,
            releases: releases.iter().map(|it| it.wanted.placement.located(settings)).collect(),
            sets: sets.iter().map(|it| (it.placement.located(settings), ids(it))).collect(),
        });
    }

    /// The engine for `Cluster` documents. A run has only one, since it locks their folders.
    pub fn cluster_kind(&self) -> ClusterKind {
        self.0.hosts.cluster_kind.clone()
    }

    /// The engine for `HelmRelease` documents. It also runs the steps of [`Self::plan_rest`].
    pub fn release_kind(&self) -> ReleaseKind {
        ReleaseKind(self.0.clone())
    }

    /// The engine for `KubernetesObjects` documents.
    pub fn objects_kind(&self) -> ObjectsKind {
        ObjectsKind(self.0.hosts.clone())
    }

    /// Plans `karpenter` and `gitops` for those of the files' clusters that are `due`, and what has
    /// left the files. It also makes sure of Helm and the charts for the `later` releases, whose own
    /// plans come only after others' writes.
    pub async fn plan_rest(
        &self,
        options: PlanOptions,
        due: &[Target],
        later: &[Release],
    ) -> Result<Plan<Op>, PlanError> {
        let (releases, objects, files) = (&self.0, self.objects_kind(), self.0.hosts.files());
        let configs = files.clusters.eks.iter().filter(|it| due.contains(&it.target()));
        let of_sections = configs.map(|it| sections::plan(releases, it, options));
        let of_releases = Sweep::all(&releases.hosts, files.releases.iter(), options.prune);
        let of_sets = Sweep::all(&releases.hosts, files.sets.iter().map(|it| &it.0), options.prune);
        let (sections, of_releases, of_sets, _) = tokio::try_join!(
            try_join_all(of_sections.collect::<Vec<_>>()),
            try_join_all(
                of_releases.iter().map(|it| releases.plan_undeclared(it)).collect::<Vec<_>>()
            ),
            try_join_all(of_sets.iter().map(|it| objects.plan_undeclared(it)).collect::<Vec<_>>()),
            try_join_all(later.iter().map(|it| releases.prepare(it)).collect::<Vec<_>>()),
        )?;
        Ok(sections.into_iter().chain(of_releases).chain(of_sets).collect())
    }
}
