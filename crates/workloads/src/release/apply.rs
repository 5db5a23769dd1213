//! The steps on a release. Each can be killed at any point: Helm writes a revision's record, with
//! our labels, before it touches an object.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use keelctl_plan::{Address, Failure, FieldChange, Pace, StepContext, listed};
use serde_json::Value;

use super::observe::{Observed, records, subject};
use super::wanted::{Wanted, address};
use crate::cluster::Placement;
use crate::helm::chart::Chart;
use crate::helm::program::{Helm, Package, Rendered, words};
use crate::helm::record::{History, Labels, Premise};
use crate::kube::Kube;
use crate::lease::exclusively;
use crate::losses::{Extent, loss};
use crate::object::{OWNER, Object, ObjectId, annotation, release_of};
use crate::readiness::{self, Bar, causes, has_readiness};

/// How often it looks at the pods while Helm waits.
const WATCH_PAUSE: Duration = Duration::from_secs(2);

/// Makes a new revision.
pub struct Install {
    pub wanted: Wanted,
    pub package: Arc<Package>,
    pub expected: Premise,
    /// Those that the plan showed.
    pub losses: Vec<Address>,
    pub takes_ownership: bool,
}

/// Marks a release as ours.
pub struct Adopt {
    pub placement: Placement,
    pub revision: u32,
    pub labels: Labels,
}

pub struct Uninstall {
    pub placement: Placement,
    pub revision: u32,
    pub losses: Vec<Address>,
    pub extent: Extent,
}

fn overtaken(placement: &Placement) -> Failure {
    Failure::outdated(format!("{} has changed since the plan", address(placement)))
}

/// The objects that go if only `staying` stay. It fails if that loses more than was `shown`.
fn going(
    (placement, seen): (&Placement, &Observed),
    staying: &[Object],
    (shown, extent): (&[Address], Extent),
) -> Result<Vec<ObjectId>, Failure> {
    let (going, address) = (seen.going(placement, staying), address(placement));
    let mut losses =
        going.iter().filter_map(|it| loss((&address, &placement.namespace), *it, extent));
    match losses.find(|it| !shown.contains(&it.address)) {
        Some(loss) => Err(Failure::outdated(format!(
            "{} would be deleted, which the plan did not show",
            loss.address
        ))),
        None => Ok(going.into_iter().map(|(id, _)| id.clone()).collect()),
    }
}

/// Helm compares with one revision only, and so leaves behind what an unfinished one made.
async fn delete_strays(
    kube: &Kube,
    placement: &Placement,
    ids: Vec<ObjectId>,
) -> Result<(), Failure> {
    for (id, object) in kube.get_all(ids).await? {
        if release_of(&object) == Some((&placement.namespace, &placement.name)) {
            kube.delete(&id).await?;
        }
    }
    Ok(())
}

/// Karpenter's values hold the endpoint, which a new cluster has only now.
fn fill_in_endpoint(values: &mut Value, endpoint: &str) {
    for (key, value) in values.as_object_mut().into_iter().flatten() {
        match key == "clusterEndpoint" && value == FieldChange::UNKNOWN {
            true => *value = endpoint.into(),
            false => fill_in_endpoint(value, endpoint),
        }
    }
}

impl Install {
    pub async fn run(&self, kube: &Kube, helm: &Helm, step: &StepContext) -> Result<(), Failure> {
        let mut wanted = self.wanted.clone();
        fill_in_endpoint(&mut wanted.values, kube.host.endpoint());
        if let Chart::Local { path, .. } = &wanted.chart
            && Chart::local(path.clone()).ok().as_ref() != Some(&wanted.chart)
        {
            let failure = Failure::refused(format!("{} was edited after the plan", path.display()));
            return Err(failure.hint("Run this again."));
        }
        let work = Box::pin(self.revise(&wanted, kube, helm, step));
        exclusively(&kube.host, &wanted.address(), step, work).await
    }

    async fn revise(
        &self,
        wanted: &Wanted,
        kube: &Kube,
        helm: &Helm,
        step: &StepContext,
    ) -> Result<(), Failure> {
        let placement = &wanted.placement;
        let mut seen = Observed::read(kube, placement).await?;
        if History::premise(seen.history.as_ref()) != self.expected {
            return Err(overtaken(placement));
        }
        let preview = seen.preview((helm, Some(kube)), wanted, self.package.clone()).await?;
        let objects = preview.rendered.iter().flat_map(|it| it.objects.iter().chain(&it.hooks));
        let hidden = wanted.hidden(seen.history.as_ref(), objects, &seen.live);
        let rendered = &preview.rendered.map_err(|why| Failure::new(hidden.scrub(why)))?;
        let going = going((placement, &seen), &rendered.objects, (&self.losses, Extent::Objects))?;

        let own = ObjectId::of_namespace(&placement.namespace);
        match rendered.objects.iter().find(|it| it.id == own) {
            Some(_) if seen.live.contains_key(&own) => {}
            // Helm needs it for its record first, and takes it only if it is marked as the release's.
            Some(namespace) => drop(kube.apply(&as_part_of(namespace, placement)).await?),
            None => kube.make_namespace(&placement.namespace).await?,
        }
        for (crd, _) in &preview.crds {
            kube.apply(crd).await.map_err(|it| Failure::from(it).about(crd.id.label("")))?;
        }
        let crds: Vec<_> = preview.crds.iter().map(|(it, _)| it.id.clone()).collect();
        readiness::wait(kube, &crds, (Bar::RolledOut, placement.timeout), step).await?;
        if let Some((revision, _)) = self.expected.filter(|(_, status)| status.is_unfinished()) {
            records(kube, placement).mark_failed(revision).await?;
        }

        // Else the set that had them would prune them from under the release.
        for Object { id, .. } in rendered.objects.iter().filter(|_| self.takes_ownership) {
            let is_of_set =
                |it: &Value| annotation(it, OWNER).is_some() && release_of(it).is_none();
            if seen.live.get(id).is_some_and(is_of_set) {
                kube.disown(id).await?;
            }
        }

        let (verb, flags) = self.command(wanted, seen.history.as_ref(), helm.find().await?.1);
        let (subject, noted) = (subject(wanted, &self.package), Mutex::default());
        let report = |text: &String| step.status(hidden.scrub(text.clone()));
        let result = tokio::select! {
            result = helm.deploy(verb, &subject, flags, &kube.host) => result,
            never = watch(kube, rendered, &noted, report) => never,
        };
        if let Err(failure) = result {
            let noted = noted.into_inner().unwrap_or_else(PoisonError::into_inner);
            let causes = explain(kube, placement, rendered, noted).await.unwrap_or_default();
            let message =
                causes.into_iter().chain([failure.message]).collect::<Vec<_>>().join("\n");
            let hint = "Fix the cause and apply again. If it only needs more time, raise `spec.timeout` of its HelmRelease.";
            return Err(Failure::new(hidden.scrub(message)).hint(hint));
        }
        // What Helm has deployed counts, which a preview may not have had in full.
        let history = records(kube, placement).history().await?;
        let deployed = history.map(|it| it.latest.objects).unwrap_or_default();
        let strays = going.into_iter().filter(|id| deployed.iter().all(|it| it.id != *id));
        delete_strays(kube, placement, strays.collect()).await
    }

    fn command(
        &self,
        wanted: &Wanted,
        history: Option<&History>,
        major: u64,
    ) -> (&'static str, Vec<String>) {
        let revision = self.expected.map_or(1, |(number, _)| number + 1);
        let labels = wanted.labels(revision, &self.package.metadata);
        let mut flags: Vec<_> =
            labels.iter().map(|(key, it)| format!("--labels={key}={it}")).collect();
        flags.push(format!("--timeout={}s", wanted.placement.timeout.as_secs()));
        let upgraded = history.filter(|it| !it.needs_install());
        // As in Helm 3, the chart's fields win over an edit by hand.
        let is_server_side =
            major > 3 && upgraded.is_none_or(|it| it.latest.is_applied_server_side);
        let switches = [
            ("--wait", true),
            ("--wait-for-jobs", true),
            ("--skip-crds", true),
            ("--reset-values", upgraded.is_some()),
            ("--replace", upgraded.is_none() && history.is_some()),
            ("--take-ownership", self.takes_ownership),
            ("--force-conflicts", is_server_side),
        ];
        flags.extend(switches.into_iter().filter(|(_, is_on)| *is_on).map(|(it, _)| it.to_owned()));
        (if upgraded.is_some() { "upgrade" } else { "install" }, flags)
    }
}

fn as_part_of(object: &Object, placement: &Placement) -> Object {
    let mut object = (object.clone())
        .annotated("meta.helm.sh/release-name", &placement.name)
        .annotated("meta.helm.sh/release-namespace", &placement.namespace);
    object.body["metadata"]["labels"] = serde_json::json!({"app.kubernetes.io/managed-by": "Helm"});
    object
}

async fn causes_in(kube: &Kube, objects: &[Object]) -> Result<Vec<String>, Failure> {
    let ids = objects.iter().map(|it| it.id.clone()).filter(has_readiness);
    Ok(causes(kube, &kube.get_all(ids.collect()).await?, Bar::RolledOut).await?)
}

/// Reports what Helm waits for. It notes what is wrong with the hooks, which Helm may delete.
async fn watch<T>(
    kube: &Kube,
    rendered: &Rendered,
    noted: &Mutex<Vec<String>>,
    report: impl Fn(&String),
) -> T {
    let pace = Pace::slowing_to(WATCH_PAUSE);
    loop {
        pace.wait().await;
        let mut found = causes_in(kube, &rendered.hooks).await.unwrap_or_default();
        match found.is_empty() {
            true => found = causes_in(kube, &rendered.objects).await.unwrap_or_default(),
            false => noted.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&found),
        }
        found.first().inspect(|it| report(it));
    }
}

/// The hook that failed, or else the workloads that are not ready.
async fn explain(
    kube: &Kube,
    placement: &Placement,
    rendered: &Rendered,
    noted: Vec<String>,
) -> Result<Vec<String>, Failure> {
    let hooks =
        records(kube, placement).history().await?.into_iter().flat_map(|it| it.latest.hooks);
    let failed: Vec<_> = hooks.filter(|(_, phase)| phase == "Failed").map(|(it, _)| it).collect();
    if failed.is_empty() {
        return causes_in(kube, &rendered.objects).await;
    }
    let found = Some(causes_in(kube, &failed).await?).filter(|it| !it.is_empty()).unwrap_or(noted);
    Ok(match found.is_empty() {
        true => vec![format!("hook {} failed", listed(failed.iter().map(|it| it.id.label(""))))],
        false => found.iter().map(|it| format!("hook {it}")).collect(),
    })
}

impl Adopt {
    pub async fn run(&self, kube: &Kube) -> Result<(), Failure> {
        let records = records(kube, &self.placement);
        if records.history().await?.map(|it| it.latest.number) != Some(self.revision) {
            return Err(overtaken(&self.placement));
        }
        Ok(records.label(self.revision, &self.labels).await?)
    }
}

impl Uninstall {
    pub async fn run(&self, kube: &Kube, helm: &Helm, step: &StepContext) -> Result<(), Failure> {
        let placement = &self.placement;
        let work = async {
            let seen = Observed::read(kube, placement).await?;
            let Some(History { latest, .. }) = seen.installed() else { return Ok(()) };
            if latest.number != self.revision {
                return Err(overtaken(placement));
            }
            let mut going = going((placement, &seen), &[], (&self.losses, self.extent))?;
            // First, since nothing tells of them once the records are gone.
            going.retain(|id| latest.objects.iter().all(|it| it.id != *id));
            delete_strays(kube, placement, going).await?;
            let namespace = format!("--namespace={}", placement.namespace);
            let timeout = format!("--timeout={}s", placement.timeout.as_secs());
            let arguments = words(["uninstall", &placement.name, &namespace, "--wait", &timeout]);
            step.status("waiting for its objects to go");
            helm.run(arguments, Some(&kube.host), None).await.map(drop)
        };
        exclusively(&kube.host, &address(placement), step, Box::pin(work)).await
    }
}
