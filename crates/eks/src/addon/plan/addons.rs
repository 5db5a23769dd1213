//! `addons`, and the default ones.
//!
//! Those belong to a cluster's creation: its template lists them, and a tag on the cluster says that
//! they were all made. So an interrupted create is finished, and one that a user removes stays away.

use std::collections::BTreeSet;

use keelctl_manifest::FieldPath;
use keelctl_plan::{Action, Address, Change, Fate, FieldChange, Loss, StepId, listed, word};

use crate::addon::apply::{AddonOp, AddonVerb};
use crate::addon::observe::{AddonVersions, LiveAddon, Offer};
use crate::addon::spec::{Addon, Conflicts};
use crate::apply::Op;
use crate::attached::apply::AttachOp;
use crate::attached::model::{AddonSettings, Values};
use crate::attached::part::{Account, Part};
use crate::attached::plan::sources;
use crate::attached::spec::filled;
use crate::control_plane::planned::PlannedCluster;
use crate::marks::Marks;
use crate::plan::Planner;
use crate::spec::Cluster;

pub const CNI: &str = "vpc-cni";
pub const IDENTITY_AGENT: &str = "eks-pod-identity-agent";
/// These run on every node, so they are healthy even with none.
pub const DAEMONS: [&str; 3] = [CNI, "kube-proxy", IDENTITY_AGENT];
const METRICS: &str = "metrics-server";
/// GuardDuty installs this by itself.
pub const OF_GUARD_DUTY: &str = "aws-guardduty-agent";

/// The add-ons that eksctl gives a cluster of this region unless told otherwise.
pub fn usual_addons(region: &str) -> Vec<&'static str> {
    let has_metrics_server = matches!(keelctl_aws::partition(region), "aws" | "aws-eusc");
    [CNI, "kube-proxy", "coredns"]
        .into_iter()
        .chain(has_metrics_server.then_some(METRICS))
        .collect()
}

/// Those that a new cluster gets. Auto Mode has networking built in.
pub fn default_addons(cluster: &Cluster) -> Vec<&'static str> {
    let mut names = usual_addons(cluster.region());
    names.retain(|name| {
        !cluster.config.addons_config().disable_default_addons
            && (!cluster.config.is_auto_mode() || *name == METRICS)
    });
    names
}

/// One add-on, in the files, the cluster and EKS's catalogue.
pub struct Subject<'a> {
    pub name: &'a str,
    pub address: Address,
    pub declared: Option<(FieldPath, &'a Addon)>,
    /// Unset also for one that has to be made again.
    pub live: Option<&'a LiveAddon>,
    pub offer: Option<&'a Offer>,
}

impl<'a> Subject<'a> {
    pub fn spec(&self) -> Option<&'a Addon> {
        self.declared.as_ref().map(|(_, spec)| *spec)
    }

    /// The service accounts that the file lets assume its role.
    pub fn trusted(&self) -> &'a [String] {
        self.spec().and_then(|it| it.trusted_service_accounts.as_deref()).unwrap_or_default()
    }
}

impl<'a> Planner<'a> {
    fn subject<'s>(&self, name: &'s str) -> Subject<'s>
    where
        'a: 's,
    {
        let (cluster, seen) = (self.cluster, self.seen);
        Subject {
            name,
            address: self.item_address("addon", name),
            declared: cluster.config.addons().with_paths().find(|(_, spec)| spec.name() == name),
            live: seen.live.addons.get(name),
            offer: seen.catalog.addons.get(name),
        }
    }

    /// The pod identity agent goes only after the last pod identity.
    pub fn undeclared_agent(&mut self, ground: &PlannedCluster) {
        let subject = self.subject(IDENTITY_AGENT);
        if subject.declared.is_some() || subject.live.is_none() {
            return;
        }
        if self.ledger.has_identities || self.draft.is_partial() {
            let message = "not in these files; left alone, since pod identities need it";
            self.notice(&subject.address, message);
        } else if self.prunes_addon(&subject, self.draft.all_steps()) {
            return;
        }
        self.addon(ground, subject);
    }

    pub fn addons(&mut self, ground: &PlannedCluster) {
        let (config, seen) = (&self.cluster.config, self.seen);
        let mut names: Vec<String> = ground.owed_addons.clone();
        names.extend(
            config.addons().iter().map(Addon::name).chain(seen.live.addons.keys().cloned()),
        );
        let mut listed = BTreeSet::new();
        names.retain(|name| listed.insert(name.clone()));
        // Pods that start before the agent get no credentials.
        names.sort_by_key(|name| name != IDENTITY_AGENT);
        for name in &names {
            let subject = self.subject(name);
            let may_wait = subject.declared.is_none() && name == IDENTITY_AGENT;
            if !may_wait && (subject.declared.is_some() || !self.prunes_addon(&subject, Vec::new()))
            {
                self.addon(ground, subject);
            }
        }
        self.ledger.cni_has_role |= self.cni_account_has_role();
    }

    /// Nodes need the CNI, and their role depends on whether it has one of its own.
    pub fn waits_for_cni(&self) -> bool {
        let (cluster, cni) = (self.cluster.name(), self.item_address("addon", CNI));
        let roles = [Part::ServiceAccountRole, Part::PodIdentityRole];
        let roles = roles.map(|role| role(Account::of_cni()).address(cluster));
        let mut waits = self.draft.section().changes.iter().filter(|it| it.action == Action::Wait);
        waits.any(|it| it.address.relative_to(&cni).is_some() || roles.contains(&it.address))
    }

    /// EKS deletes an add-on's service accounts with it, even those that the files declare too.
    fn await_lost_accounts(&mut self, subject: &Subject) {
        let (names, namespace) = (
            self.accounts_of(subject.name),
            subject.live.and_then(|it| it.model.namespace.as_ref()),
        );
        let declared = self.cluster.config.service_accounts().iter();
        for account in declared.filter(|it| it.role_only != Some(true)).map(|it| it.account()) {
            if Some(&account.namespace) == namespace && names.contains(&account.name.as_str()) {
                let address = self.item_address("serviceaccount", &account.to_string());
                let note = format!("goes with add-on {}, and is then made again", subject.name);
                self.change(Change::new(address, Action::Wait).note(note));
            }
        }
    }

    fn prunes_addon(&mut self, subject: &Subject, after: Vec<StepId>) -> bool {
        let (config, name) = (&self.cluster.config, subject.name);
        if name == OF_GUARD_DUTY || usual_addons(self.cluster.region()).contains(&name) {
            return false;
        }
        let prunes = self.prunes(&subject.address, config.addons().is_given());
        if prunes {
            // What it met in the cluster was installed in some other way, and may be in use.
            let preserves = subject.live.is_some_and(|it| it.status == "CREATE_FAILED");
            if preserves {
                let note = "it was never installed, so whatever runs in the cluster stays";
                self.draft.note(&subject.address, note.to_owned());
            }
            if !preserves {
                self.await_lost_accounts(subject);
            }
            let op = AttachOp::DeleteAddon { name: name.to_owned(), preserves };
            self.attach(format!("delete add-on {name}"), after, op);
            self.ledger.pruned_addons.insert(name.to_owned());
        }
        prunes
    }

    fn addon(&mut self, ground: &PlannedCluster, mut subject: Subject) -> Option<()> {
        let (name, spec, found) = (subject.name, subject.spec(), subject.live);
        let is_wanted = spec.is_some() || ground.owed_addons.iter().any(|owed| owed == name);
        subject.live = found.filter(|live| !(is_wanted && live.is_dead()));
        self.check_origin(&subject);

        let now = subject.live.map(|live| live.model.clone()).unwrap_or_default();
        // Another file may declare it, so only a declaration drops what was set before.
        let mut marks = subject
            .live
            .filter(|_| spec.is_some())
            .map(|it| Marks::read(&it.tags))
            .unwrap_or_default();
        let values = spec.and_then(|spec| filled(&spec.configuration_values)).map(Values::from);
        let named = spec.and_then(Addon::namespace).map(str::to_owned);
        let namespace = marks.choose("namespaceConfig", named, now.namespace.clone());
        // A live add-on always has a namespace.
        marks.kept.clear();
        let usual_namespace =
            || subject.live.and(subject.offer?.namespace.clone().or(now.namespace.clone()));
        let mut settings = AddonSettings {
            version: self.addon_version(ground, &subject)?,
            namespace: namespace.or_else(usual_namespace),
            values: marks
                .choose("configurationValues", values, now.values.clone())
                .filter(|it| !it.is_empty()),
            ..now.clone()
        };
        self.addon_roles(ground, &subject, &mut settings, &mut marks)?;
        self.ledger.uses(settings.inputs());
        self.ledger.has_identities |= !settings.identities.is_empty();
        self.ledger.cni_has_role |= name == CNI && settings.inputs().next().is_some();

        let mut after: Vec<StepId> =
            ground.ready.iter().cloned().chain(sources(settings.inputs())).collect();
        let changes_identities = settings.identities != now.identities;
        if changes_identities && !settings.identities.is_empty() {
            after.extend(self.need_agent(ground, &subject.address));
        }
        if !DAEMONS.contains(&name) {
            after.extend(
                self.fargate_for(name, settings.namespace.as_deref().unwrap_or("kube-system"))
                    .unwrap_or_default(),
            );
            after.extend(self.ledger.addons.get(name).cloned());
        }
        let fields = match subject.live {
            Some(_) => now.fields().diff(&settings.fields()),
            None => settings.fields().added(),
        };
        let is_moved = subject.live.is_some()
            && now.namespace.is_some()
            && settings.namespace != now.namespace;
        // As in eksctl: nothing in a new cluster is the user's yet, and in a live one all that they changed is.
        let usual_conflicts = match subject.live {
            Some(_) if !is_moved => Conflicts::Preserve,
            _ if ground.owed_addons.is_empty() && self.seen.live.control_plane.is_some() => {
                Conflicts::None
            }
            _ => Conflicts::Overwrite,
        };
        let mut op = AddonOp {
            cluster: self.cluster.name().to_owned(),
            name: name.to_owned(),
            settings,
            tags: Default::default(),
            conflicts: spec.and_then(|spec| spec.resolve_conflicts).unwrap_or(usual_conflicts),
            verb: match found {
                None => AddonVerb::Create,
                Some(_) if is_moved => AddonVerb::Move,
                Some(_) => AddonVerb::Retry,
            },
            awaits_health: DAEMONS.contains(&name),
        };
        let tags = spec.and_then(|spec| spec.tags.as_ref());
        let is_sent =
            !fields.is_empty() || subject.live.is_none_or(|it| it.status == "UPDATE_FAILED");
        let step = match subject.live.filter(|_| !is_moved) {
            Some(live) => {
                op.verb = AddonVerb::Update(now);
                self.update_addon(ground, (&subject, live), (marks, fields), after, op)?
            }
            None => {
                let action = if found.is_some() { Action::Replace } else { Action::Create };
                let mut change = Change::new(subject.address.clone(), action).with_fields(fields);
                if is_moved {
                    self.await_lost_accounts(&subject);
                    change.destroys.push(Loss::new(
                        subject.address.clone(),
                        "add-on",
                        Fate::Replaced,
                    ));
                    change
                        .notes
                        .push("EKS cannot move it: it is deleted, then made again".to_owned());
                } else if let Some(dead) = found {
                    change.notes.push(format!(
                        "it is {}: it is made again, and its software keeps running",
                        dead.status
                    ));
                }
                op.tags = self.new_object(change, &mut marks, tags);
                self.step(
                    format!("create add-on {name}"),
                    crate::attached::plan::distinct(after),
                    Op::Addon(Box::new(op)),
                )
            }
        };
        if let Some(how) = spec.and_then(|spec| spec.resolve_conflicts).filter(|_| is_sent) {
            let field =
                FieldChange::new("resolveConflicts", None::<&str>, word(how).to_lowercase());
            self.draft.amend(Change::new(subject.address, Action::Update).with_fields(vec![field]));
        }
        self.ledger.addons.insert(name.to_owned(), step);
        Some(())
    }

    fn update_addon(
        &mut self,
        ground: &PlannedCluster,
        (subject, live): (&Subject, &LiveAddon),
        (mut marks, fields): (Marks, Vec<FieldChange>),
        after: Vec<StepId>,
        op: AddonOp,
    ) -> Option<StepId> {
        let (spec, address) = (subject.spec(), &subject.address);
        let is_moved_along = op.settings.version != live.model.version
            && spec.and_then(|it| filled(&it.version)).is_none();
        let is_retried = live.status == "UPDATE_FAILED"
            && fields.is_empty()
            && (spec.is_some() || ground.is_version_named);
        let title = format!("update add-on {}", subject.name);
        let update = |planner: &mut Self, begun: Option<StepId>| {
            let after = crate::attached::plan::distinct(after.into_iter().chain(begun));
            planner.step(title, after, Op::Addon(Box::new(op)))
        };
        if is_retried {
            self.change(
                Change::new(address.clone(), Action::Update)
                    .note("its last update failed, and is tried again"),
            );
            return Some(update(self, None));
        }
        let step = match spec {
            Some(spec) => self.edit_object(
                (address, live),
                (&mut marks, spec.tags.as_ref()),
                fields,
                |it, begun| Some(update(it, begun)),
            )?,
            None if fields.is_empty() => return None,
            None => {
                self.change(Change::new(address.clone(), Action::Update).with_fields(fields));
                update(self, None)
            }
        };
        if is_moved_along {
            let note = format!("EKS does not support the old one on {}", ground.version);
            self.draft.amend(Change::new(address.clone(), Action::Update).note(note));
        }
        Some(step)
    }

    /// `publishers`, `types` and `owners` say what the add-on has to be.
    fn check_origin(&mut self, subject: &Subject) {
        let (Some(spec), Some(offer)) = (subject.spec(), subject.offer) else { return };
        let filters = [
            ("publishers", &spec.publishers, &offer.publisher),
            ("types", &spec.types, &offer.kind),
            ("owners", &spec.owners, &offer.owner),
        ];
        for (field, allowed, actual) in filters {
            let actual = actual.as_deref().unwrap_or("none");
            if allowed.as_ref().is_some_and(|list| {
                !list.is_empty() && !list.iter().any(|it| it.eq_ignore_ascii_case(actual))
            }) {
                let reason =
                    format!("EKS lists it under `{actual}`, which is not among its {field}");
                self.refuse(
                    &subject.address,
                    reason,
                    format!("Check the add-on's name, or correct `{field}`."),
                );
            }
        }
    }

    fn addon_version(&mut self, ground: &PlannedCluster, subject: &Subject) -> Option<String> {
        let (name, live) = (subject.name, subject.live.map(|live| &live.model.version));
        let none = AddonVersions::default();
        let on =
            |version| subject.offer.and_then(|offer| offer.versions.get(version)).unwrap_or(&none);
        let (offered, at_goal) = (on(&ground.version), on(&ground.goal));
        let asked = subject.spec().and_then(|spec| filled(&spec.version));
        let is_upgrade =
            self.seen.live.control_plane.as_ref().is_some_and(|it| it.version != ground.goal);
        let nodes_lag = self.seen.live.eks_groups().any(|it| it.version < Some(ground.version));
        // EKS takes old versions out of its catalogue while they still run.
        let is_delisted = live.zip(subject.offer).is_some_and(|(live, offer)| {
            offer.versions.values().all(|it| !it.compatible.contains(live))
        });
        let fitting = live.filter(|live| offered.compatible.contains(*live));
        let usual = || offered.default.as_ref().or_else(|| offered.newest(""));
        let chosen = match asked {
            None if !ground.is_version_named || (is_delisted && !is_upgrade && !nodes_lag) => {
                live.or_else(usual)
            }
            None => fitting.or_else(usual).or(live),
            Some(text) if text.eq_ignore_ascii_case("latest") => offered.newest(""),
            Some(text)
                if !is_upgrade
                    && live.is_some_and(|live| AddonVersions::starts_with(live, text)) =>
            {
                live
            }
            Some(text) if at_goal.newest(text).is_none() => None,
            Some(text) => {
                let pinned = fitting
                    .filter(|live| AddonVersions::starts_with(live, text))
                    .or_else(|| offered.newest(text));
                pinned.or(fitting).or_else(usual)
            }
        };
        if chosen.is_none() {
            let goal = ground.goal;
            match (&subject.declared, asked) {
                (Some((path, _)), _) if subject.offer.is_none() => {
                    let help = "`aws eks describe-addon-versions` lists the region's add-ons.";
                    self.fault(
                        &path.key("name"),
                        format!("EKS has no add-on named `{name}`"),
                        help,
                    );
                }
                (Some((path, _)), Some(text)) if !at_goal.compatible.is_empty() => {
                    let help =
                        format!("It has {}.", listed(at_goal.compatible.iter().rev().take(6)));
                    self.fault(
                        &path.key("version"),
                        format!("EKS has no {name} {text} for Kubernetes {goal}"),
                        help,
                    );
                }
                (declared, _) => {
                    let path = declared.as_ref().map_or_else(
                        || FieldPath::dotted("metadata.version"),
                        |(path, _)| path.key("name"),
                    );
                    self.fault(
                        &path,
                        format!("EKS has no {name} add-on for Kubernetes {}", ground.version),
                        "Choose another version.",
                    );
                }
            }
        }
        chosen.cloned()
    }
}
