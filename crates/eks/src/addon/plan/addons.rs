//! Makes, updates and prunes add-ons.
//!
//! The default ones belong to a cluster's creation: its template lists them, and a tag on the
//! cluster says that they were all made. So an interrupted create is finished, and a default add-on
//! that a user removes stays away.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Action, Change, Fate, FieldChange, Loss, Shown, StepId, word};
use keelctl_stack::Tags;

use super::roles::{cni_account_has_role, plan_roles};
use super::view::{AddonView, check_origin, choose_version};
use crate::addon::apply::{AddonOp, AddonVerb, PutAddon};
use crate::addon::catalog::service_accounts_of;
use crate::addon::defaults::{CNI, DAEMONS, OF_GUARD_DUTY, usual_addons};
use crate::addon::model::{AddonSettings, Values};
use crate::addon::observe::LiveAddon;
use crate::addon::spec::{Addon, Conflicts};
use crate::fargate::plan::{DNS, PlannedProfiles};
use crate::item::list::filled;
use crate::item::plan::{ObjectEdit, distinct, known, prune, show_new_object, sources};
use crate::marks::Marks;
use crate::pod_roles::model::IDENTITY_AGENT;
use crate::pod_roles::plan::oidc::PlannedOidc;
use crate::pod_roles::plan::pod_identities::require_agent;
use crate::{Draft, ItemContext, Op};

/// The add-ons as this plan leaves them.
#[derive(Default)]
pub struct PlannedAddons {
    /// The step of each add-on that this plan makes or changes.
    pub steps: BTreeMap<String, StepId>,
    /// The first of those changes.
    pub first_change: Option<Shown>,
    pub pruned: BTreeSet<String>,
    /// The ARNs of the roles that they assume.
    pub roles: BTreeSet<String>,
    /// Whether the VPC CNI has a role of its own, so that nodes need not have its policy.
    pub cni_has_role: bool,
    has_identities: bool,
}

impl PlannedAddons {
    fn add(&mut self, name: &str, (change, step): (Shown, StepId)) {
        self.first_change.get_or_insert(change);
        self.steps.insert(name.to_owned(), step);
    }
}

/// What planning an add-on needs.
#[derive(Clone, Copy)]
pub struct AddonPlanner<'a> {
    pub cx: ItemContext<'a>,
    pub oidc: &'a PlannedOidc,
    pub profiles: &'a PlannedProfiles,
}

impl<'a> AddonPlanner<'a> {
    /// Plans all but a pod identity agent that the files leave out.
    pub fn plan(self, draft: &mut Draft) -> PlannedAddons {
        let (cx, cni_has_role) = (self.cx, cni_account_has_role(self.cx));
        let mut addons = PlannedAddons { cni_has_role, ..PlannedAddons::default() };
        if let Some(restart) = self.profiles.dns_restart.clone() {
            addons.add(DNS, restart);
        }
        let (mut names, mut seen) = (self.cx.planned.owed_addons.clone(), BTreeSet::new());
        names.extend(cx.cluster.config.addons().iter().map(Addon::name));
        names.extend(cx.live.addons.keys().cloned());
        names.retain(|name| seen.insert(name.clone()));
        // Pods that start before the agent get no credentials.
        names.sort_by_key(|name| name != IDENTITY_AGENT);
        for name in &names {
            let addon = self.view(name);
            if addon.declared.is_some()
                || (name != IDENTITY_AGENT && !prune_addon(&addon, draft, &mut addons, Vec::new()))
            {
                self.put(addon, draft, &mut addons);
            }
        }
        addons
    }

    /// The agent goes only after the last pod identity, so it is planned after those.
    pub fn plan_undeclared_agent(
        self,
        draft: &mut Draft,
        addons: &mut PlannedAddons,
        has_identities: bool,
    ) {
        let (addon, after) = (self.view(IDENTITY_AGENT), draft.all_steps());
        if addon.declared.is_some() || addon.live.is_none() {
            return;
        }
        if has_identities || addons.has_identities || draft.is_partial() {
            let message = "not in these files; left alone, since pod identities need it";
            draft.notice(&addon.address, message);
        } else if prune_addon(&addon, draft, addons, after) {
            return;
        }
        self.put(addon, draft, addons);
    }

    fn view(self, name: &'a str) -> AddonView<'a> {
        let Self { cx, oidc, profiles: _ } = self;
        let declared = cx.cluster.config.addons().with_paths().find(|(_, it)| it.name() == name);
        let (live, offer) = (cx.live.addons.get(name), cx.catalog.addons.get(name));
        let address = cx.item_address("addon", name);
        AddonView { cx, oidc, name, address, declared, live, offer }
    }

    fn put(
        self,
        mut addon: AddonView,
        draft: &mut Draft,
        addons: &mut PlannedAddons,
    ) -> Option<()> {
        let (cx, name, spec, found) = (self.cx, addon.name, addon.spec(), addon.live);
        let is_wanted = spec.is_some() || cx.planned.owed_addons.iter().any(|owed| owed == name);
        addon.live = found.filter(|live| !(is_wanted && live.is_dead()));
        check_origin(&addon, draft);
        let now = addon.live.map(|live| live.model.clone()).unwrap_or_default();
        let (settings, mut marks) = wanted_settings(&addon, draft, &now)?;
        addons.roles.extend(known(settings.inputs()));
        addons.has_identities |= !settings.identities.is_empty();
        addons.cni_has_role |= name == CNI && settings.inputs().next().is_some();

        let mut after =
            distinct(cx.planned.ready.iter().cloned().chain(sources(settings.inputs())));
        if settings.identities != now.identities && !settings.identities.is_empty() {
            require_agent(cx, draft, &addon.address);
            after.extend(addons.steps.get(IDENTITY_AGENT).cloned());
        }
        if !DAEMONS.contains(&name) {
            let namespace = settings.namespace.as_deref().unwrap_or("kube-system");
            after.extend(self.profiles.hosting(name, namespace).unwrap_or_default());
            after.extend(addons.steps.get(name).cloned());
        }
        let fields = match addon.live {
            Some(_) => now.fields().diff(&settings.fields()),
            None => settings.fields().added(),
        };
        let is_moved = now.namespace.is_some() && settings.namespace != now.namespace;
        // As in eksctl: nothing in a new cluster is the user's yet, and in a live one their edits are.
        let usual_conflicts = match addon.live {
            Some(_) if !is_moved => Conflicts::Preserve,
            _ if cx.planned.owed_addons.is_empty() && cx.live.control_plane.is_some() => {
                Conflicts::None
            }
            _ => Conflicts::Overwrite,
        };
        let conflicts = spec.and_then(|spec| spec.resolve_conflicts);
        let mut put = PutAddon {
            name: name.to_owned(),
            settings,
            tags: Tags::new(),
            conflicts: conflicts.unwrap_or(usual_conflicts),
            verb: match (found, addon.live) {
                (None, _) => AddonVerb::Create,
                (Some(_), None) => AddonVerb::Retry,
                (Some(_), Some(_)) if is_moved => AddonVerb::Move,
                (Some(_), Some(_)) => AddonVerb::Update(now),
            },
            awaits_health: DAEMONS.contains(&name),
        };
        let (change, step) = match addon.live.filter(|_| !is_moved) {
            Some(live) => update(&addon, draft, live, marks, fields, after, put)?,
            None => {
                let change = creation(&addon, draft, found).with_fields(fields);
                let tags = spec.and_then(|spec| spec.tags.as_ref());
                let (change, tags) = show_new_object(draft, change, &mut marks, tags);
                put.tags = tags;
                let op = Op::item(cx.name(), AddonOp::Put(Box::new(put)));
                (change, draft.step(change, format!("create add-on {name}"), after, op))
            }
        };
        let field =
            |how| FieldChange::new("resolveConflicts", None::<&str>, word(how).to_lowercase());
        draft[change].fields.extend(conflicts.map(field));
        addons.add(name, (change, step));
        Some(())
    }
}

/// What the add-on becomes, keeping whatever others gave it, and the record of what the files set.
fn wanted_settings(
    addon: &AddonView,
    draft: &mut Draft,
    now: &AddonSettings,
) -> Option<(AddonSettings, Marks)> {
    let spec = addon.spec();
    // Another file may declare it, so only a declaration drops what was set before.
    let mut marks = spec.and(addon.live).map(|it| Marks::read(&it.tags)).unwrap_or_default();
    let named = spec.and_then(Addon::namespace).map(str::to_owned);
    let namespace = marks.choose("namespaceConfig", named, now.namespace.clone());
    // A live add-on always has a namespace, so that is not worth a notice.
    marks.kept.clear();
    let usual_namespace =
        || addon.live.and(addon.offer?.namespace.clone().or(now.namespace.clone()));
    let values = spec.and_then(|spec| filled(&spec.configuration_values)).map(Values::from);
    let values = marks.choose("configurationValues", values, now.values.clone());
    let mut settings = AddonSettings {
        version: choose_version(addon, draft)?,
        namespace: namespace.or_else(usual_namespace),
        values: values.filter(|it| !it.is_empty()),
        ..now.clone()
    };
    plan_roles(addon, draft, &mut settings, &mut marks)?;
    Some((settings, marks))
}

/// The change that makes an add-on, in place of any that was `found`.
fn creation(addon: &AddonView, draft: &mut Draft, found: Option<&LiveAddon>) -> Change {
    let Some(old) = found else { return Change::new(addon.address.clone(), Action::Create) };
    let mut change = Change::new(addon.address.clone(), Action::Replace);
    if addon.live.is_none() {
        let status = &old.status;
        return change
            .note(format!("it is {status}: it is made again, and its software keeps running"));
    }
    await_lost_accounts(addon, draft);
    change.destroys.push(Loss::new(addon.address.clone(), "add-on", Fate::Replaced));
    change.note("EKS cannot move it: it is deleted, then made again")
}

fn update(
    addon: &AddonView,
    draft: &mut Draft,
    live: &LiveAddon,
    marks: Marks,
    fields: Vec<FieldChange>,
    mut after: BTreeSet<StepId>,
    put: PutAddon,
) -> Option<(Shown, StepId)> {
    let (AddonView { cx, name, address, .. }, spec) = (addon, addon.spec());
    let follows_cluster = put.settings.version != live.model.version
        && spec.and_then(|it| filled(&it.version)).is_none();
    let is_retried = live.status == "UPDATE_FAILED"
        && fields.is_empty()
        && (spec.is_some() || cx.planned.is_version_named);
    let send = |draft: &mut Draft, change, begun: Option<StepId>| {
        after.extend(begun);
        let op = Op::item(cx.name(), AddonOp::Put(Box::new(put)));
        Some(draft.step(change, format!("update add-on {name}"), after, op))
    };
    let (change, step) = match spec {
        Some(spec) if !is_retried => ObjectEdit { address, live, marks, tags: spec.tags.as_ref() }
            .plan(draft, fields, send)?,
        _ if fields.is_empty() && !is_retried => return None,
        _ => {
            let mut change = Change::new(address.clone(), Action::Update).with_fields(fields);
            change
                .notes
                .extend(is_retried.then(|| "its last update failed, and is tried again".into()));
            let change = draft.show(change);
            (change, send(draft, change, None)?)
        }
    };
    if cx.planned.addons_ahead.contains_key(*name) {
        let next = cx.planned.version.next();
        draft[change]
            .notes
            .push(format!("it moves first, since an upgrade insight for {next} fails on it"));
    } else if follows_cluster {
        let note = format!("EKS does not support the old one on {}", cx.planned.version);
        draft[change].notes.push(note);
    }
    Some((change, step))
}

/// Decides about an add-on that the files leave out, and says whether it is deleted.
fn prune_addon(
    addon: &AddonView,
    draft: &mut Draft,
    addons: &mut PlannedAddons,
    after: Vec<StepId>,
) -> bool {
    let AddonView { cx, name, .. } = *addon;
    if name == OF_GUARD_DUTY || usual_addons(cx.cluster.region()).contains(&name) {
        return false;
    }
    let has_list = cx.cluster.config.addons().is_given();
    let Some(change) = prune(cx, draft, &addon.address, has_list) else { return false };
    let change = draft.show(change);
    // What it met in the cluster was installed in some other way, and may be in use.
    let preserves = addon.live.is_some_and(|it| it.status == "CREATE_FAILED");
    if preserves {
        let note = "it was never installed, so whatever runs in the cluster stays";
        draft[change].notes.push(note.to_owned());
    } else {
        await_lost_accounts(addon, draft);
    }
    let op = Op::item(cx.name(), AddonOp::Delete { name: name.to_owned(), preserves });
    draft.step(change, format!("delete add-on {name}"), distinct(after), op);
    addons.pruned.insert(name.to_owned());
    true
}

/// EKS deletes an add-on's service accounts with it, even those that the files declare too. The
/// plan is made partial, so that the next one makes them again.
fn await_lost_accounts(addon: &AddonView, draft: &mut Draft) {
    let names = service_accounts_of(addon.name, addon.offer);
    let namespace = addon.live.and_then(|it| it.model.namespace.as_ref());
    let declared = addon.cx.cluster.config.service_accounts().iter();
    for account in declared.filter(|it| it.has_object()).map(|it| it.account()) {
        if Some(&account.namespace) == namespace && names.contains(&account.name.as_str()) {
            let address = addon.cx.item_address("serviceaccount", &account.to_string());
            let note = format!("goes with add-on {}, and is then made again", addon.name);
            draft.show(Change::new(address, Action::Wait).note(note));
        }
    }
}
