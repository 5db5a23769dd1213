//! The steps on a set of objects.

use std::collections::BTreeSet;
use std::time::Duration;

use keelctl_nodes::ApiError;
use keelctl_plan::{Failure, Pace, StepContext, listed};

use super::inventory::{Inventory, address, owner};
use super::observe::namespaces;
use crate::cluster::Placement;
use crate::fields::Hidden;
use crate::kube::{Kube, few_at_once};
use crate::lease::exclusively;
use crate::losses::Extent;
use crate::object::{OWNER, Object, ObjectId, annotation, items};
use crate::readiness::{self, Bar};

/// Objects are applied in this order, and deleted in the reverse.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Wave {
    /// Namespaces and CRDs.
    Holders,
    Settings,
    Workloads,
    Webhooks,
    Custom,
}

impl Wave {
    const ALL: [Self; 5] =
        [Self::Holders, Self::Settings, Self::Workloads, Self::Webhooks, Self::Custom];

    fn of(id: &ObjectId) -> Self {
        match id.group.as_str() {
            _ if id.is_crd() || id.is_namespace() => Self::Holders,
            _ if id.is_transient() => Self::Workloads,
            "apps" | "batch" => Self::Workloads,
            "admissionregistration.k8s.io" => Self::Webhooks,
            _ if id.is_custom() => Self::Custom,
            _ => Self::Settings,
        }
    }
}

pub struct Apply {
    pub placement: Placement,
    /// Every object of the set.
    pub all: Vec<Object>,
    /// Those that change.
    pub objects: Vec<Object>,
    /// Those that the plan found absent.
    pub new: BTreeSet<ObjectId>,
    pub hidden: Hidden,
}

pub struct Delete {
    pub placement: Placement,
    pub ids: Vec<ObjectId>,
    /// Whether the inventory goes too.
    pub is_whole: bool,
    pub extent: Extent,
}

impl Apply {
    pub async fn run(&self, kube: &Kube, step: &StepContext) -> Result<(), Failure> {
        let work = Box::pin(self.apply_all(kube, step));
        let result = exclusively(&kube.host, &address(&self.placement), step, work).await;
        result.map_err(|it| Failure { message: self.hidden.scrub(it.message), ..it })
    }

    async fn apply_all(&self, kube: &Kube, step: &StepContext) -> Result<(), Failure> {
        let timeout = self.placement.timeout;
        for wave in Wave::ALL {
            let of_wave = |all: &[Object]| -> Vec<Object> {
                all.iter().filter(|it| Wave::of(&it.id) == wave).cloned().collect()
            };
            let (mut objects, mut listed) = (of_wave(&self.objects), of_wave(&self.all));
            if listed.is_empty() {
                continue;
            }
            await_kinds(kube, &objects, timeout, step).await?;
            kube.settle(&mut objects).await?;
            kube.settle(&mut listed).await?;
            self.check_still_absent(kube, &objects).await?;
            Inventory::edit(kube, &self.placement, |ids| {
                ids.extend(listed.into_iter().map(|it| it.id))
            })
            .await?;
            let holders = self.all.iter().filter(|it| it.id.is_namespace());
            for namespace in namespaces(objects.iter().chain(holders)) {
                kube.make_namespace(&namespace).await?;
            }
            few_at_once(objects.iter().map(|it| apply_one(kube, it, timeout, step)).collect())
                .await?;
            if wave == Wave::Holders {
                let ids: Vec<_> = objects.into_iter().map(|it| it.id).collect();
                readiness::wait(kube, &ids, (Bar::RolledOut, timeout), step).await?;
            }
        }
        let ids = |all: &[Object]| -> Vec<_> { all.iter().map(|it| it.id.clone()).collect() };
        readiness::wait(kube, &ids(&self.objects), (Bar::RolledOut, timeout), step).await?;
        readiness::wait(kube, &ids(&self.all), (Bar::Available, timeout), step).await
    }

    /// A namespace is left out, since any step of the same run may make one.
    async fn check_still_absent(&self, kube: &Kube, objects: &[Object]) -> Result<(), Failure> {
        let is_new = |id: &ObjectId| {
            !id.is_namespace()
                && self.new.iter().any(|it| {
                    (it.sort(), &it.name) == (id.sort(), &id.name)
                        && (id.namespace.is_empty() || it.namespace == id.namespace)
                })
        };
        let live =
            kube.get_all(objects.iter().map(|it| it.id.clone()).filter(is_new).collect()).await?;
        match live.iter().find(|(_, it)| annotation(it, OWNER) != Some(&owner(&self.placement))) {
            Some((id, _)) => Err(Failure::outdated(format!(
                "something else has made {} since the plan",
                id.label("")
            ))),
            None => Ok(()),
        }
    }
}

async fn await_kinds(
    kube: &Kube,
    objects: &[Object],
    timeout: Duration,
    step: &StepContext,
) -> Result<(), Failure> {
    let look = |waited| async move {
        for object in objects {
            if !kube.serves(object).await? {
                let kind = format!("{} in {}", object.id.kind, object.api_version());
                if waited > timeout {
                    let hint =
                        "Check its `apiVersion` and `kind`, and that something installs its CRD.";
                    return Err(Failure::new(format!("the cluster still has no {kind}")).hint(hint));
                }
                step.status(format!("waiting for the CRD of {kind}"));
                kube.rediscover().await;
                return Ok(None);
            }
        }
        Ok(Some(()))
    };
    Pace::default().poll(look).await
}

/// A webhook that guards it may still be starting.
async fn apply_one(
    kube: &Kube,
    object: &Object,
    timeout: Duration,
    step: &StepContext,
) -> Result<(), Failure> {
    let label = &object.id.label("");
    let attempt = |waited| async move {
        match kube.apply(object).await {
            Ok(_) => Ok(Some(())),
            Err(ApiError::Failing(why))
                if waited < timeout && why.contains("failed calling webhook") =>
            {
                step.status(format!("waiting for a webhook to take {label}"));
                Ok(None)
            }
            Err(error) => Err(Failure::new(error.to_string())
                .about(label)
                .hint("Correct it, and apply again.")),
        }
    };
    Pace::default().poll(attempt).await
}

impl Delete {
    pub async fn run(&self, kube: &Kube, step: &StepContext) -> Result<(), Failure> {
        let work = async {
            for wave in Wave::ALL.into_iter().rev() {
                let ids = self.ids.iter().filter(|it| Wave::of(it) == wave).cloned().collect();
                self.delete_all(kube, ids, step).await?;
            }
            let keeps = |id: &ObjectId| !self.is_whole && !self.ids.contains(id);
            Inventory::edit(kube, &self.placement, |ids| ids.retain(keeps)).await
        };
        exclusively(&kube.host, &address(&self.placement), step, Box::pin(work)).await
    }

    /// Deletes those that are still the set's own, and waits for their finalizers.
    async fn delete_all(
        &self,
        kube: &Kube,
        ids: Vec<ObjectId>,
        step: &StepContext,
    ) -> Result<(), Failure> {
        let own = || async {
            let mut live = kube.get_all(ids.clone()).await?;
            live.retain(|_, it| annotation(it, OWNER) == Some(&owner(&self.placement)));
            Ok::<_, Failure>(live)
        };
        few_at_once(own().await?.keys().map(|id| kube.delete(id)).collect()).await?;
        let look = |waited| async move {
            let Some((id, object)) = own().await?.pop_first() else { return Ok(Some(())) };
            if waited > self.placement.timeout {
                let finalizers = listed(items(&object["metadata"]["finalizers"]));
                let failure = Failure::new(format!(
                    "{} is still there, with the finalizers [{finalizers}]",
                    id.label("")
                ));
                return Err(failure.hint(
                    "Check the controller that is to clean up after it, then run this again.",
                ));
            }
            step.status(format!("waiting for {} to go", id.label("")));
            Ok(None)
        };
        Pace::default().poll(look).await
    }
}
