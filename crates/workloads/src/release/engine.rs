//! Observing, rendering and planning put together.

use std::collections::BTreeSet;
use std::sync::Arc;

use keelctl_manifest::{Document, is_unknown};
use keelctl_plan::{Draft, Failure, Plan, PlanError, from_word};

use super::observe::Observed;
use super::plan::{self, Terms};
use super::spec::Release;
use super::wanted::{Wanted, address, target};
use crate::cluster::{Origin, Placement, problem};
use crate::helm::chart::Chart;
use crate::helm::program::{Helm, Package};
use crate::helm::record::{label, list_records};
use crate::hosts::{Hosts, Reach};
use crate::karpenter;
use crate::kube::Kube;
use crate::losses::Extent;
use crate::object::{Object, ObjectId};
use crate::op::Op;
use crate::undeclared::Sweep;

#[derive(Clone)]
pub struct Releases {
    pub hosts: Hosts,
    pub helm: Arc<Helm>,
}

impl Releases {
    /// With no `document`, it is Karpenter's.
    async fn fetch(
        &self,
        wanted: &Wanted,
        document: Option<&Document>,
    ) -> Result<Arc<Package>, PlanError> {
        let address = wanted.address();
        self.helm.find().await.map_err(|it| it.about(&address))?;
        self.helm.fetch(&wanted.chart).await.map_err(|failure| match document {
            Some(document) => {
                let help = "Check its name and version, and that `helm pull` can get it.";
                let problem = problem(document, "spec.chart", format!("cannot get the chart: {failure}"));
                PlanError::Files(problem.help(help).into())
            }
            None => {
                let hint = format!(
                    "Check `karpenter.version`. A HelmRelease named karpenter can name a mirror, and `--exclude {address}` leaves the chart out."
                );
                failure.about(&address).hint(hint).into()
            }
        })
    }

    /// Fails now for a release that a later plan will install, and would fail for.
    pub async fn prepare(&self, release: &Release) -> Result<(), PlanError> {
        let (wanted, placement) =
            (&release.wanted, release.wanted.placement.located(&self.hosts.settings));
        let is_known = match &wanted.chart {
            Chart::Remote { reference, repo, version } => {
                !repo.iter().chain(version).chain([reference]).any(|it| is_unknown(it))
            }
            Chart::Local { .. } => true,
        };
        if !is_known {
            self.helm.find().await.map_err(|it| it.about(wanted.address()))?;
        } else if wanted.has_unknown_values()
            || matches!(self.hosts.reach(&placement.cluster).await?, Reach::Absent)
        {
            self.fetch(wanted, Some(&release.document)).await?;
        }
        Ok(())
    }

    /// Plans making the release what `wanted` says. Only a change needs Helm and the chart.
    pub async fn converge(
        &self,
        draft: &mut Draft<Op>,
        (wanted, document): (&Wanted, Option<&Document>),
        (kube, mut seen): (Option<&Kube>, Observed),
        terms: Terms,
    ) -> Result<(), PlanError> {
        let address = wanted.address();
        if let Some(refusal) = plan::objection(&address, &seen, terms) {
            draft.add_refusals([refusal]);
            return Ok(());
        }
        if seen.is_settled(wanted) {
            plan::settled(draft, wanted, &seen, terms);
            return Ok(());
        }
        let package = self.fetch(wanted, document).await?;
        let preview = seen.preview((&self.helm, kube), wanted, package).await?;
        // A document that it depends on may bring what the chart looks for.
        if let Err(why) = &preview.rendered
            && wanted.placement.depends_on.is_empty()
            && !wanted.has_unknown_values()
        {
            let why = wanted.hidden(seen.history.as_ref(), &[], &seen.live).scrub(why.clone());
            let message = format!("the chart does not render with these values: {why}");
            let help = "If it needs what another document makes, name that one in `dependsOn`.";
            return Err(match document {
                Some(it) => PlanError::Files(problem(it, "spec.chart", message).help(help).into()),
                None => Failure::new(message).about(&address).into(),
            });
        }
        if let Ok(rendered) = &preview.rendered {
            self.refuse_declared(draft, &wanted.placement, &seen, &rendered.objects);
        }
        match plan::objection(&address, &seen, terms) {
            Some(refusal) => draft.add_refusals([refusal]),
            None => plan::revise(draft, wanted, &seen, &preview, terms),
        }
        Ok(())
    }

    /// Refuses to have Helm delete an object that a set of the files declares.
    fn refuse_declared(
        &self,
        draft: &mut Draft<Op>,
        placement: &Placement,
        seen: &Observed,
        staying: &[Object],
    ) {
        let files = self.hosts.files();
        for (id, _) in seen.going(placement, staying) {
            let is_it = |other: &ObjectId| {
                (id.sort(), &id.name) == (other.sort(), &other.name)
                    && (id.namespace.is_empty() || id.namespace == other.namespace)
            };
            let mut sets = files.sets.iter().filter(|(it, _)| it.cluster == placement.cluster);
            if let Some((set, _)) = sets.find(|(_, ids)| ids.iter().any(is_it)) {
                let reason = format!(
                    "Helm would delete {}, which objects/{} declares",
                    id.label(""),
                    set.name
                );
                let hint = "Have the chart mark it with `helm.sh/resource-policy: keep` first, or declare it only once the release has dropped it.";
                draft.refuse(&address(placement), reason, hint);
            }
        }
    }

    /// Plans uninstalling it, if it is installed.
    pub async fn remove(
        &self,
        draft: &mut Draft<Op>,
        placement: &Placement,
        seen: &Observed,
        extent: Extent,
        why: Option<&str>,
    ) -> Result<(), Failure> {
        if seen.installed().is_some() {
            self.helm.find().await.map_err(|it| it.about(address(placement)))?;
            plan::remove(draft, placement, seen, extent, why);
        }
        Ok(())
    }

    /// The releases that keelctl installed on one cluster, and that no file has. One that a
    /// `karpenter` section has, or had, stays and goes with that.
    pub async fn plan_undeclared(&self, sweep: &Sweep) -> Result<Plan<Op>, PlanError> {
        let Reach::Open(host) = self.hosts.reach(&sweep.cluster).await? else {
            return Ok(Plan::default());
        };
        let (kube, files, mut plan) = (Kube::new(host), self.hosts.files(), Plan::default());
        let mut known: BTreeSet<_> = files.releases.iter().map(target).collect();
        if let Some(config) = files.config_of(&sweep.cluster)
            && karpenter::goes_with_cluster(&self.hosts, config).await?
        {
            known.insert(target(&karpenter::placement(sweep.cluster.clone())));
        }
        for (namespace, labels) in
            sweep.unless_denied(list_records(&kube, None, label::FORMAT).await)?
        {
            let name = labels.get("name").map_or("", String::as_str);
            let placement = Placement::new(sweep.cluster.clone(), &namespace, name);
            let origin = labels.get(label::ORIGIN).and_then(|it| from_word(it)).unwrap_or_default();
            if !known.insert(target(&placement))
                || origin == Origin::Section
                || !self.hosts.selects(&target(&placement))
            {
                continue;
            }
            let (seen, mut draft) =
                (Observed::read(&kube, &placement).await?, Draft::new(target(&placement)));
            if seen.installed().is_some()
                && seen.controller().is_none()
                && sweep.removes(&mut draft, &address(&placement), origin)
            {
                self.refuse_declared(&mut draft, &placement, &seen, &[]);
                self.remove(
                    &mut draft,
                    &placement,
                    &seen,
                    Extent::Objects,
                    Some("not in these files"),
                )
                .await?;
            }
            plan.absorb(draft.finish());
        }
        Ok(plan)
    }
}
