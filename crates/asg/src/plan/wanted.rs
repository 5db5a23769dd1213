//! Works out the settings that a group is to have.
//!
//! It is a three-way merge of the file, the live group, and the record of what the file set before.
//! The file's values win; what it dropped is reset; what others set stays. It also checks that the
//! subnets, load balancers and launch template that the file names exist.

use std::collections::BTreeSet;

use keelctl_manifest::{FieldPath, Problems};
use keelctl_plan::{PlanError, listed};

use crate::observe::Observed;
use crate::owner::{Claim, Record};
use crate::spec::{BalancerName, Mix, Spec, field};
use crate::{Group, HealthCheck, Instances, Settings, Tag};

pub struct Wanted {
    /// Without keelctl's record among its tags.
    pub settings: Settings,
    /// What the file sets.
    pub record: Record,
    /// The fields that the file lacks, and that keep a value which someone else gave them.
    pub left: Vec<&'static str>,
    /// The protection that running instances are to have, if that is the file's to say.
    pub protection: Option<bool>,
}

struct Merge {
    before: Record,
    after: Record,
    left: Vec<&'static str>,
}

impl Merge {
    /// The file's value. Without one, the default if the file had one before, or else the live one.
    fn field<T: Clone + Default + PartialEq>(
        &mut self,
        name: &'static str,
        given: Option<T>,
        live: &T,
    ) -> T {
        match given {
            Some(value) if value == T::default() => value,
            Some(value) => {
                self.after.add(Claim::Field(name));
                value
            }
            None if self.before.has(Claim::Field(name)) => T::default(),
            None => {
                self.left.extend((*live != T::default()).then_some(name));
                live.clone()
            }
        }
    }

    /// The file's value. Without one, `usual` if the file had one before, or else `kept`.
    fn or_usual<T>(&mut self, name: &'static str, given: Option<T>, usual: T, kept: T) -> T {
        let unsaid = if self.before.has(Claim::Field(name)) { usual } else { kept };
        given.inspect(|_| self.after.add(Claim::Field(name))).unwrap_or(unsaid)
    }

    /// A live group gets no check unasked, since AWS replaces each instance that fails one.
    fn health_check(&mut self, spec: &Spec, live: Option<&HealthCheck>) -> HealthCheck {
        let has_balancer = !spec.load_balancers.is_empty() || !spec.target_group_arns.is_empty();
        let usual = HealthCheck::usual_types(has_balancer);
        let given = spec.health_check_type.as_deref().map(HealthCheck::types_in);
        let kept = live.map_or_else(|| usual.clone(), |live| live.types.clone());
        let types = self.or_usual("healthCheckType", given, usual, kept);
        // With no grace, a new check would end each instance before it has started.
        let live = live.filter(|live| live.grace_period > 0 || types.is_subset(&live.types));
        let grace_period = self.or_usual(
            "healthCheckGracePeriod",
            spec.health_check_grace_period,
            HealthCheck::STARTUP,
            live.map_or(HealthCheck::STARTUP, |live| live.grace_period),
        );
        HealthCheck { types, grace_period }
    }

    /// The file's entries, after the live ones that it never had.
    fn entries<V: Clone, C: FromIterator<(String, V)>>(
        &mut self,
        claim: fn(&str) -> Claim,
        given: impl IntoIterator<Item = (String, V)>,
        live: impl IntoIterator<Item = (String, V)>,
    ) -> C {
        let theirs = live.into_iter().filter(|(key, _)| !self.before.has(claim(key)));
        theirs.chain(given.into_iter().inspect(|(key, _)| self.after.add(claim(key)))).collect()
    }

    fn names(
        &mut self,
        claim: fn(&str) -> Claim,
        given: Vec<String>,
        live: &BTreeSet<String>,
    ) -> BTreeSet<String> {
        let bare = |name| (name, ());
        let all: Vec<_> =
            self.entries(claim, given.into_iter().map(bare), live.iter().cloned().map(bare));
        all.into_iter().map(|(name, ())| name).collect()
    }
}

pub fn wanted(group: &Group, seen: &Observed) -> Result<Wanted, PlanError> {
    let (spec, nothing) = (group.spec(), Settings::default());
    let existing = seen.live.as_ref().filter(|live| !live.is_deleting).map(|live| &live.settings);
    let live = existing.unwrap_or(&nothing);
    let mut lookup = Lookup { group, seen, live, problems: Problems::default() };
    let vpc = lookup.vpc();
    let balancers = spec.load_balancers.iter().enumerate();
    let balancers = balancers.filter_map(|(index, it)| lookup.balancer(index, it, vpc)).collect();
    lookup.check_target_groups(vpc);

    let mut merge =
        Merge { before: Record::of(&live.tags), after: Record::default(), left: Vec::new() };
    let set = |list: &Option<Vec<String>>| list.clone().map(BTreeSet::from_iter);
    let policy = spec.mixed_instances_policy.as_ref().map(Mix::policy);
    let lifetime = spec.max_instance_lifetime.map(|seconds| Some(seconds).filter(|it| *it > 0));
    let tags = spec.tags.iter().map(|(key, value)| (key.clone(), Tag::new(value)));
    let hooks = spec.lifecycle_hooks.iter().map(|it| (it.name.clone(), it.hook()));
    let Spec { capacity_rebalance: rebalance, instance_protection: protection, .. } = *spec;
    let (suspended, arns) = (set(&spec.suspend_processes), spec.target_group_arns.clone());
    let settings = Settings {
        min_size: spec.min_size,
        max_size: spec.max_size,
        subnets: spec.subnets.iter().cloned().collect(),
        launch_template: seen.template.as_ref().map(|found| found.template.clone()),
        mixed: merge.field("mixedInstancesPolicy", policy.map(Some), &live.mixed),
        capacity_rebalance: merge.field("capacityRebalance", rebalance, &live.capacity_rebalance),
        max_instance_lifetime: merge.field(
            "maxInstanceLifetime",
            lifetime,
            &live.max_instance_lifetime,
        ),
        instance_protection: merge.field(
            "instanceProtection",
            protection,
            &live.instance_protection,
        ),
        metrics: merge.field("metrics", set(&spec.metrics), &live.metrics),
        suspended_processes: merge.field("suspendProcesses", suspended, &live.suspended_processes),
        health_check: merge.health_check(spec, existing.map(|live| &live.health_check)),
        warm_pool: merge.field("warmPool", spec.warm_pool.clone().map(Some), &live.warm_pool),
        tags: merge.entries(|key| Claim::Tag(key), tags, live.tags.clone()),
        hooks: merge.entries(|name| Claim::Hook(name), hooks, live.hooks.clone()),
        load_balancers: merge.names(|name| Claim::Balancer(name), balancers, &live.load_balancers),
        target_groups: merge.names(|arn| Claim::TargetGroup(arn), arns, &live.target_groups),
    };
    lookup.check_template(&settings);
    if lookup.problems.has_errors() {
        return Err(PlanError::Files(lookup.problems));
    }
    let was_protected = merge.before.has(Claim::Field("instanceProtection"));
    let protection = protection.or(was_protected.then_some(false));
    Ok(Wanted { settings, record: merge.after, left: merge.left, protection })
}

/// Finds what the file names among what was observed.
struct Lookup<'a> {
    group: &'a Group,
    seen: &'a Observed,
    live: &'a Settings,
    problems: Problems,
}

impl<'a> Lookup<'a> {
    fn report(&mut self, path: &FieldPath, message: String) {
        self.problems.push(self.group.problem(path, message));
    }

    fn vpc(&mut self) -> Option<&'a String> {
        let subnets = &self.group.spec().subnets;
        let first = subnets.iter().find_map(|id| self.seen.vpcs.get(id));
        for (index, id) in subnets.iter().enumerate() {
            let at = field("subnets").index(index);
            match self.seen.vpcs.get(id) {
                None => self.report(&at, format!("there is no subnet {id} in this region")),
                own => self.check_vpc(&at, &format!("subnet {id}"), own, first),
            }
        }
        first
    }

    fn check_vpc(
        &mut self,
        at: &FieldPath,
        what: &str,
        own: Option<&String>,
        group: Option<&String>,
    ) {
        if let Some((own, group)) = own.zip(group).filter(|(own, group)| own != group) {
            self.report(at, format!("{what} is in {own}, and the group in {group}"));
        }
    }

    fn balancer(
        &mut self,
        index: usize,
        named: &BalancerName,
        vpc: Option<&String>,
    ) -> Option<String> {
        if let Some(name) =
            named.name.clone().filter(|name| self.live.load_balancers.contains(name))
        {
            return Some(name);
        }
        let at = field("loadBalancers").index(index);
        let all = self.seen.balancers.classic.iter();
        let (found, what): (Vec<_>, _) = match (&named.name, &named.name_tag) {
            (Some(name), _) => {
                (all.filter(|it| it.name == *name).collect(), format!("the name {name}"))
            }
            (None, tag) => {
                let what = format!("the tag Name={}", tag.as_deref().unwrap_or_default());
                (all.filter(|it| it.tags.get("Name") == tag.as_ref()).collect(), what)
            }
        };
        match found[..] {
            [it] => {
                self.check_vpc(&at, &format!("load balancer {}", it.name), it.vpc_id.as_ref(), vpc)
            }
            [] => self.report(&at, format!("no classic load balancer has {what}")),
            _ => {
                let names = listed(found.iter().map(|it| &it.name));
                self.report(&at, format!("several classic load balancers have {what}: {names}"));
            }
        }
        found.first().map(|it| it.name.clone())
    }

    fn check_target_groups(&mut self, vpc: Option<&String>) {
        for (index, arn) in self.group.spec().target_group_arns.iter().enumerate() {
            let at = field("targetGroupARNs").index(index);
            match self.seen.balancers.target_groups.get(arn) {
                Some(own) => self.check_vpc(&at, "the target group", own.as_ref(), vpc),
                None if self.live.target_groups.contains(arn) => {}
                None => self.report(&at, "there is no such target group in this region".to_owned()),
            }
        }
    }

    fn check_template(&mut self, settings: &Settings) {
        let (at, named) = (field("launchTemplate"), &self.group.spec().launch_template);
        let name = named.name.as_deref().or(named.id.as_deref()).unwrap_or_default();
        let Some(found) = &self.seen.template else {
            let version =
                named.version.map(|number| format!(" with a version {number}")).unwrap_or_default();
            return self.report(
                &at,
                format!("there is no launch template {name}{version} in this region"),
            );
        };
        let subject = format!("version {} of launch template {name}", found.template.version);
        let has_types =
            settings.mixed.as_ref().is_some_and(|it| it.instances != Instances::Types(Vec::new()));
        if found.instance_type.is_none() && !found.has_requirements && !has_types {
            self.report(
                &at,
                format!("{subject} has no instance type, and `mixedInstancesPolicy` gives none"),
            );
        }
        if found.is_spot && (settings.mixed.is_some() || settings.warm_pool.is_some()) {
            let message = format!(
                "{subject} asks for Spot instances, so the group can have neither a mixed policy nor a warm pool"
            );
            self.report(&at, message);
        }
    }
}
