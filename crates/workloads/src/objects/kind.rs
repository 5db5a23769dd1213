//! `KubernetesObjects` as a [`Kind`].

use std::path::PathBuf;

use futures::future::{join_all, try_join_all};
use keelctl_kind::{Described, Kind, Planned, Previews, Request, Settings};
use keelctl_manifest::{Document, DocumentType, Problems};
use keelctl_plan::{Draft, Failure, Outputs, Plan, PlanError, StepContext, Target};
use serde_json::json;

use super::inventory::{Inventory, address, owner};
use super::observe::Observed;
use super::plan::{self, Context};
use super::spec::{KIND, KubernetesObjects, ObjectSet};
use crate::cluster::Placement;
use crate::fields::Hidden;
use crate::helm::program::Helm;
use crate::hosts::{Hosts, Reach};
use crate::kube::Kube;
use crate::losses::Extent;
use crate::object::{Object, ObjectId};
use crate::op::Op;
use crate::status::WorkloadStatus;
use crate::undeclared::{Sweep, unchecked, unreached};

/// The engine for plain manifests.
pub struct ObjectsKind(pub(crate) Hosts);

fn target_of(placement: &Placement) -> Target {
    placement.cluster.target_at(address(placement))
}

impl ObjectsKind {
    fn placement(&self, set: &ObjectSet) -> Placement {
        set.placement.located(&self.0.settings)
    }

    /// The other sets that the files have for the cluster of `placement`: their owners, and their objects.
    fn siblings(&self, placement: &Placement) -> (Vec<String>, Vec<ObjectId>) {
        let files = self.0.files();
        let others = files
            .sets
            .iter()
            .filter(|(it, _)| it.cluster == placement.cluster && it.name != placement.name);
        (
            others.clone().map(|(it, _)| owner(it)).collect(),
            others.flat_map(|(_, ids)| ids.clone()).collect(),
        )
    }

    async fn plan_one(
        &self,
        set: &ObjectSet,
        request: &Request<'_>,
    ) -> Result<Plan<Op>, PlanError> {
        let placement = &self.placement(set);
        let reach = self.0.reach_for(&placement.cluster, &set.document).await?;
        let is_live = !matches!(reach, Reach::Absent);
        let seen = match reach {
            Reach::Closed(error) => return Ok(unchecked(target_of(placement), &error)),
            Reach::Absent => Observed::of_new_cluster(placement, &set.objects),
            Reach::Open(host) => {
                let with_dry_run = request.previews != Previews::None;
                Observed::read(&Kube::new(host), placement, &set.objects, with_dry_run).await?
            }
        };
        let (siblings, elsewhere) = self.siblings(placement);
        let cx = Context {
            placement,
            adopt: request.options.adopt,
            prune: request.options.prune,
            is_live,
            siblings,
            elsewhere,
            secrets: &set.secrets,
        };
        let mut draft = Draft::new(target_of(placement));
        plan::converge(&cx, &seen, &mut draft);
        Ok(draft.finish())
    }

    /// The sets that keelctl applied to one cluster, and that no file has.
    pub(crate) async fn plan_undeclared(&self, sweep: &Sweep) -> Result<Plan<Op>, PlanError> {
        let Reach::Open(host) = self.0.reach(&sweep.cluster).await? else {
            return Ok(Plan::default());
        };
        let (kube, mut plan) = (Kube::new(host), Plan::default());
        for inventory in sweep.unless_denied(Inventory::list(&kube).await)? {
            let placement =
                &Placement::new(sweep.cluster.clone(), &inventory.namespace, &inventory.name);
            let target = target_of(placement);
            if !self.0.selects(&target)
                || self.0.files().sets.iter().any(|(it, _)| target_of(it) == target)
            {
                continue;
            }
            let mut draft = Draft::new(target);
            if sweep.removes(&mut draft, &address(placement), inventory.origin) {
                let seen = Observed::read(&kube, placement, &[], false).await?;
                let going = plan::not_moved(&seen.undeclared, &self.siblings(placement).1);
                plan::remove(&mut draft, placement, (&going, Extent::Objects), true, None);
            }
            plan.absorb(draft.finish());
        }
        Ok(plan)
    }

    async fn destroy_one(&self, set: &ObjectSet) -> Result<Plan<Op>, PlanError> {
        let placement = &self.placement(set);
        let (target, extent) = (target_of(placement), self.0.extent_of_destroy(&placement.cluster));
        let seen = match self.0.reach(&placement.cluster).await? {
            Reach::Absent => return Ok(Plan::default()),
            Reach::Closed(error) => return Ok(unreached(target, error, extent)?),
            Reach::Open(host) => Observed::read(&Kube::new(host), placement, &[], false).await?,
        };
        let mut draft = Draft::new(target);
        if !seen.inventory.objects.is_empty() {
            plan::remove(&mut draft, placement, (&seen.undeclared, extent), true, None);
        }
        Ok(draft.finish())
    }

    async fn status_of(&self, set: &ObjectSet) -> Result<WorkloadStatus, PlanError> {
        let placement = &self.placement(set);
        let target = target_of(placement);
        let seen = match self.0.reach(&placement.cluster).await? {
            Reach::Absent => Observed::default(),
            Reach::Closed(error) => {
                return Ok(WorkloadStatus::new(target, "unknown", vec![error.to_string()]));
            }
            Reach::Open(host) => {
                Observed::read(&Kube::new(host), placement, &set.objects, false).await?
            }
        };
        if seen.inventory.objects.is_empty() && !set.objects.is_empty() {
            return Ok(WorkloadStatus::new(target, "absent", Vec::new()));
        }
        let missing =
            seen.declared.iter().filter(|it| it.live.is_none() && !it.object.id.is_transient());
        let missing = missing.map(|it| format!("{} does not exist", it.object.id.label("")));
        Ok(WorkloadStatus::new(target, "applied", missing.chain(seen.unready.clone()).collect()))
    }
}

impl Kind for ObjectsKind {
    const TYPE: DocumentType = KIND;
    type Schema = KubernetesObjects;
    type Document = ObjectSet;
    type Op = Op;
    type Status = WorkloadStatus;

    fn read(documents: Vec<Document>, _: &Settings, problems: &mut Problems) -> Vec<ObjectSet> {
        documents.into_iter().filter_map(|it| ObjectSet::read(it, problems)).collect()
    }

    async fn plan(
        &self,
        sets: &[ObjectSet],
        request: &Request<'_>,
    ) -> Result<Planned<Op>, PlanError> {
        let own =
            join_all(sets.iter().map(|it| self.plan_one(it, request)).collect::<Vec<_>>()).await;
        let mut planned = Planned::default();
        for (set, result) in sets.iter().zip(own) {
            planned.add(target_of(&self.placement(set)), result);
        }
        Ok(planned)
    }

    async fn plan_destroy(
        &self,
        sets: &[ObjectSet],
        _: &[&dyn Described],
    ) -> Result<Plan<Op>, PlanError> {
        let plans: Vec<_> = sets.iter().map(|it| self.destroy_one(it)).collect();
        Ok(Plan::from_iter(try_join_all(plans).await?))
    }

    async fn run(&self, _: &Target, op: &Op, context: &StepContext) -> Result<Outputs, Failure> {
        op.run(&self.0, &Helm::default(), context).await
    }

    async fn status(&self, sets: &[ObjectSet]) -> Result<Vec<WorkloadStatus>, PlanError> {
        try_join_all(sets.iter().map(|it| self.status_of(it)).collect::<Vec<_>>()).await
    }

    async fn render(&self, sets: &[ObjectSet]) -> Result<Vec<(PathBuf, String)>, PlanError> {
        let file = |set: &ObjectSet| {
            let hidden = Hidden::default().with(set.secrets.iter().cloned());
            let masked = |it: &Object| hidden.masked(Some(&it.id), "", &it.body);
            let items: Vec<_> = set.objects.iter().map(masked).collect();
            let (list, target) = (
                json!({"apiVersion": "v1", "kind": "List", "items": items}),
                target_of(&self.placement(set)),
            );
            (
                PathBuf::from(target.region).join(format!("{}.json", target.address)),
                format!("{list:#}\n"),
            )
        };
        Ok(sets.iter().map(file).collect())
    }
}
