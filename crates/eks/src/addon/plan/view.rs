//! All that is known of one add-on, and the version that follows from it. One that runs keeps its
//! version, unless the files name another or the cluster moves to a Kubernetes that it does not fit.

use keelctl_manifest::{FieldPath, Problem, closest};
use keelctl_plan::{Address, listed};

use crate::addon::catalog::{AddonVersions, Offer};
use crate::addon::defaults::WELL_KNOWN;
use crate::addon::observe::LiveAddon;
use crate::addon::spec::Addon;
use crate::item::list::filled;
use crate::pod_roles::plan::oidc::PlannedOidc;
use crate::{Draft, ItemContext};

/// One add-on, as the files, the cluster and EKS's catalogue have it.
pub struct AddonView<'a> {
    pub cx: ItemContext<'a>,
    pub oidc: &'a PlannedOidc,
    pub name: &'a str,
    pub address: Address,
    pub declared: Option<(FieldPath, &'a Addon)>,
    /// Unset also for one that has to be made again.
    pub live: Option<&'a LiveAddon>,
    pub offer: Option<&'a Offer>,
}

impl<'a> AddonView<'a> {
    pub fn spec(&self) -> Option<&'a Addon> {
        self.declared.as_ref().map(|(_, spec)| *spec)
    }
}

/// `publishers`, `types` and `owners` say what the add-on has to be.
pub fn check_origin(addon: &AddonView, draft: &mut Draft) {
    let (Some(spec), Some(offer)) = (addon.spec(), addon.offer) else { return };
    let filters = [
        ("publishers", &spec.publishers, &offer.publisher),
        ("types", &spec.types, &offer.kind),
        ("owners", &spec.owners, &offer.owner),
    ];
    for (field, allowed, actual) in filters {
        let (allowed, actual) =
            (allowed.as_deref().unwrap_or_default(), actual.as_deref().unwrap_or("none"));
        if !allowed.is_empty() && !allowed.iter().any(|it| it.eq_ignore_ascii_case(actual)) {
            let reason = format!("EKS lists it under `{actual}`, which is not among its {field}");
            draft.refuse(
                &addon.address,
                reason,
                format!("Check the add-on's name, or correct `{field}`."),
            );
        }
    }
}

/// `None` if EKS has none that fits, which is a problem in the files.
pub fn choose_version(addon: &AddonView, draft: &mut Draft) -> Option<String> {
    let (AddonView { cx, offer, .. }, none) = (addon, AddonVersions::default());
    let live = addon.live.map(|live| &live.model.version);
    let on = |version| offer.and_then(|offer| offer.versions.get(version)).unwrap_or(&none);
    let (offered, at_goal) = (on(&cx.planned.version), on(&cx.planned.goal));
    let asked = addon.spec().and_then(|spec| filled(&spec.version));
    let is_upgrade = cx.live.control_plane.as_ref().is_some_and(|it| it.version != cx.planned.goal);
    let nodes_lag = cx.live.eks_groups().any(|it| it.version < Some(cx.planned.version));
    // EKS takes old versions out of its catalogue while they still run.
    let is_delisted = live.zip(*offer).is_some_and(|(live, offer)| {
        offer.versions.values().all(|it| !it.compatible.contains(live))
    });
    let fitting = offered.choose(asked, live);
    let chosen = match asked {
        None if !cx.planned.is_version_named || (is_delisted && !is_upgrade && !nodes_lag) => {
            live.or(fitting)
        }
        None => fitting.or(live),
        Some(text) if text.eq_ignore_ascii_case("latest") => fitting,
        Some(text)
            if !is_upgrade && live.is_some_and(|it| AddonVersions::starts_with(it, text)) =>
        {
            live
        }
        Some(text) => at_goal.newest(text).and(fitting),
    };
    if chosen.is_none() {
        draft.problems.push(missing_version(addon, asked, at_goal));
    }
    chosen.map(|chosen| cx.planned.addons_ahead.get(addon.name).unwrap_or(chosen).clone())
}

fn missing_version(addon: &AddonView, asked: Option<&str>, at_goal: &AddonVersions) -> Problem {
    let AddonView { cx, name, .. } = addon;
    match (addon.declared.as_ref().map(|(path, _)| path), asked) {
        (Some(path), _) if addon.offer.is_none() => {
            let help = match closest(name, WELL_KNOWN).filter(|near| near != name) {
                Some(near) => format!("Did you mean `{near}`?"),
                None => "`aws eks describe-addon-versions` lists the region's add-ons.".to_owned(),
            };
            cx.problem(&path.key("name"), format!("EKS has no add-on named `{name}`"), help)
        }
        (Some(path), Some(text)) if !at_goal.compatible.is_empty() => {
            let message = format!("EKS has no {name} {text} for Kubernetes {}", cx.planned.goal);
            let help = format!("It has {}.", listed(at_goal.compatible.iter().rev().take(6)));
            cx.problem(&path.key("version"), message, help)
        }
        (path, _) => {
            let path = path.map_or(FieldPath::dotted("metadata.version"), |it| it.key("name"));
            let message = format!("EKS has no {name} add-on for Kubernetes {}", cx.planned.version);
            cx.problem(&path, message, "Choose another version.")
        }
    }
}
