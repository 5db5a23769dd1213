//! What others attached to a group that goes. Each thing passes to its successor, or is a named loss.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Address, Change, Fate, Fields, Loss, StepId, listed};
use serde_json::{Value, json};

use super::group::Running;
use crate::apply::Op;
use crate::live::cluster::LiveGroup;
use crate::names;
use crate::names::tag;
use crate::nodegroup::apply::group::Adjustment;
use crate::nodegroup::apply::node_op::NodeOp;
use crate::nodegroup::apply::pool::Pool;
use crate::nodegroup::apply::tuning::Tuning;
use crate::nodegroup::model::group::GroupModel;
use crate::nodegroup::observe::rules::AddedRules;
use crate::plan::Planner;

/// The termination policies that EKS gives a managed group's Auto Scaling group.
const POLICIES_OF_EKS: [&str; 3] = ["AllocationStrategy", "OldestLaunchTemplate", "OldestInstance"];

/// The group that takes over.
pub struct Heir<'h> {
    pub pool: &'h Pool,
    pub model: &'h GroupModel,
    /// Unset if this plan makes it.
    pub live: Option<&'h LiveGroup>,
}

/// What becomes of all that is attached to one group.
#[derive(Default)]
pub struct Estate {
    /// What is copied.
    fields: Fields,
    notes: Vec<String>,
    losses: Vec<Loss>,
    /// The copying, with a word for each step's title.
    ops: Vec<(&'static str, Op)>,
}

impl Running<'_> {
    /// The labels, taints and tags that others gave a managed group.
    fn additions(&self) -> Adjustment {
        let Some(live) = &self.live.eks else { return Adjustment::default() };
        let ours = [&self.applied, &self.wanted];
        let mut theirs = Adjustment {
            labels: live.config.labels.clone(),
            taints: live.config.taints.clone(),
            tags: live.tags.clone(),
            ..Adjustment::default()
        };
        theirs.labels.retain(|key, _| {
            !tag::is_reserved(key) && ours.iter().all(|it| !it.config.labels.contains_key(key))
        });
        theirs.taints.retain(|taint| {
            ours.iter()
                .flat_map(|it| &it.config.taints)
                .all(|it| (&it.key, it.effect) != (&taint.key, taint.effect))
        });
        theirs.tags.retain(|key, _| {
            !tag::is_reserved(key)
                && !key.starts_with("aws:")
                && ours.iter().all(|it| !it.tags.contains_key(key))
        });
        theirs
    }
}

/// What is on a group's Auto Scaling group and cannot be copied, as what answers to it is bound to
/// that group: by the last part of its address, with its kind. The stack's own do not count.
fn fixtures(group: &LiveGroup) -> BTreeMap<String, &'static str> {
    let Some(live) = &group.scaling_group else { return BTreeMap::new() };
    let (settings, template) = (&live.settings, group.ties.template.to_string());
    // A policy's physical ID is its ARN.
    let is_stacks = |name: &str| {
        group.parts.values().any(|id| id.rsplit(":policyName/").next() == Some(name))
            || template.contains(&format!("\"LifecycleHookName\":{}", json!(name)))
    };
    let hooks = settings.hooks.keys().filter(|it| !(group.is_managed && it.ends_with("-LC-Hook")));
    let named = (hooks.map(|name| ("hook", name, "lifecycle hook")))
        .chain(group.ties.triggers.policies.iter().map(|name| ("policy", name, "scaling policy")))
        .chain(group.ties.triggers.schedules.iter().map(|it| ("schedule", it, "scheduled action")));
    let named = named.filter(|(_, name, _)| !is_stacks(name));
    let is_usual = |policy: &String| {
        policy == "Default" || (group.is_managed && POLICIES_OF_EKS.contains(&policy.as_str()))
    };
    let single = [
        (
            !settings.health_check.types.is_empty(),
            "HealthCheckType",
            "health-check",
            "health check beside EC2's",
        ),
        (
            !live.termination_policies.iter().all(is_usual),
            "TerminationPolicies",
            "termination-policies",
            "termination policy",
        ),
        (
            !group.ties.topics.is_empty(),
            "NotificationConfiguration",
            "notifications",
            "SNS notification",
        ),
        (settings.warm_pool.is_some(), "AWS::AutoScaling::WarmPool", "warm-pool", "warm pool"),
        (settings.instance_protection, "ProtectedFromScaleIn", "protection", "scale-in protection"),
        (
            settings.max_instance_lifetime.is_some(),
            "MaxInstanceLifetime",
            "lifetime",
            "maximum instance lifetime",
        ),
    ];
    let single = single.into_iter().filter(|(is_set, key, ..)| *is_set && !template.contains(key));
    (named.map(|(part, name, kind)| (format!("{part}/{name}"), kind)))
        .chain(single.map(|(_, _, part, kind)| (part.to_owned(), kind)))
        .collect()
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> Value {
    let items: Vec<String> = items.into_iter().map(|it| it.to_string()).collect();
    if items.is_empty() { Value::Null } else { items.into() }
}

impl Estate {
    /// Of a group with no successor. Removing it was asked for, so only what lies outside it is a loss.
    pub fn without_heir(address: &Address, old: &LiveGroup) -> Self {
        let (mut estate, rules) = (Self::default(), &old.ties.rules);
        estate.lose_rules(address, &rules.filtered(|rule| rules.is_outside(rule)));
        let going = listed(fixtures(old).into_keys());
        estate.notes.extend((!going.is_empty()).then(|| format!("others' {going} go with it")));
        estate
    }

    fn lose(&mut self, address: Address, what: impl Into<String>) {
        self.losses.push(Loss::new(address, what, Fate::Removed));
    }

    fn copy(&mut self, (word, what): (&'static str, &str), op: Op) {
        self.notes.push(format!("the {what} that others added are copied over"));
        self.ops.push((word, op));
    }

    fn lose_rules(&mut self, address: &Address, lost: &AddedRules) {
        for group in lost.rules.iter().map(|rule| &rule.group).collect::<BTreeSet<_>>() {
            let rules = listed(lost.rules.iter().filter(|rule| rule.group == *group));
            self.lose(address.join("rules").join(group), format!("the rule that {rules}"));
        }
    }

    /// `template` is the heir's. A rule passes if that has the security groups which it concerns.
    fn pass_rules(
        &mut self,
        address: &Address,
        all: &AddedRules,
        (heir, template): (&Pool, &Value),
    ) {
        let has = |id: &String| template["Resources"].get(id).is_some();
        let rules = all.filtered(|rule| all.parts_in(rule).all(has));
        self.lose_rules(address, &all.filtered(|rule| !rules.rules.contains(rule)));
        if !rules.rules.is_empty() {
            self.fields.set("copied.securityGroupRules", list(&rules.rules));
            self.copy(
                ("rules", "security group rules"),
                Op::CopyRules { rules, heir: heir.clone() },
            );
        }
    }

    fn pass_policies(&mut self, address: &Address, old: &LiveGroup, heir: &Heir<'_>) {
        let Some(policies) = old.added_policies.clone() else { return };
        let what = format!("policies ({})", policies.names());
        if !heir.model.fixed.role.is_in_stack() {
            return self
                .lose(address.join("policies"), format!("{what} that others gave its role"));
        }
        self.fields.set("copied.policies", list(policies.attached.iter().chain(&policies.inline)));
        self.copy(("policies", &what), Op::CopyPolicies { policies, heir: heir.pool.clone() });
    }

    fn pass_settings(&mut self, address: &Address, adjustment: Adjustment, heir: &Heir<'_>) {
        let Adjustment { labels, taints, tags, .. } = &adjustment;
        if adjustment == Adjustment::default() {
            return;
        } else if !heir.model.fixed.is_managed() {
            let keys =
                listed(labels.keys().chain(taints.iter().map(|it| &it.key)).chain(tags.keys()));
            let what = format!("labels, taints and tags ({keys}) that others added");
            return self.lose(address.join("settings"), what);
        }
        self.fields.set_each("copied.labels", labels);
        let taints = taints.iter().map(|it| format!("{}={}:{:?}", it.key, it.value, it.effect));
        self.fields.set("copied.taints", list(taints));
        self.fields.set_each("copied.tags", tags);
        let (cluster, group) = (heir.pool.cluster.clone(), heir.pool.name.clone());
        self.copy(
            ("settings", "labels, taints and tags"),
            Op::AdjustGroup { cluster, group, adjustment },
        );
    }

    fn pass_tuning(&mut self, tuning: Tuning, heir: &Pool) {
        if tuning == Tuning::default() {
            return;
        }
        let tags = tuning.tags.iter().filter_map(|(key, tag)| Some((key, &tag.as_ref()?.value)));
        self.fields.set_each("copied.autoScalingTags", tags);
        self.fields.set("copied.asgSuspendProcesses", list(&tuning.suspend));
        self.fields.set("copied.asgMetricsCollection", list(&tuning.metrics));
        self.fields.set("copied.classicLoadBalancerNames", list(&tuning.load_balancers));
        self.fields.set("copied.targetGroupARNs", list(&tuning.target_groups));
        let op = Op::Nodes { pool: heir.clone(), op: NodeOp::Tune(tuning) };
        self.copy(("attachments", "Auto Scaling settings and load balancers"), op);
    }

    pub fn show(self, change: &mut Change) {
        change.fields.extend(self.fields.added());
        change.notes.extend(self.notes);
        change.destroys.extend(self.losses);
    }
}

impl Planner<'_> {
    /// `running` is unset for a group whose stack has failed.
    pub fn estate(
        &self,
        (old, running): (&LiveGroup, Option<&Running<'_>>),
        heir: &Heir<'_>,
    ) -> Estate {
        let (mut estate, address) = (Estate::default(), self.group_address(&old.declared_name));
        if let Some(old) = running {
            estate.pass_settings(&address, old.additions(), heir);
            estate.pass_tuning(old.fleet_additions(self.cluster.name()), heir.pool);
        }
        estate.pass_policies(&address, old, heir);
        let template =
            self.draft.templates.get(&names::group_stack(&heir.pool.cluster, &heir.pool.name));
        estate.pass_rules(&address, &old.ties.rules, (heir.pool, template.unwrap_or(&Value::Null)));
        let has = heir.live.map(fixtures).unwrap_or_default();
        for (part, kind) in fixtures(old).into_iter().filter(|(part, _)| !has.contains_key(part)) {
            estate.lose(address.join(&part), format!("{kind} that its successor will lack"));
        }
        estate
    }

    /// Adds the steps that copy what passes from `old`. Gives the last.
    pub fn pass_on(
        &mut self,
        estate: &mut Estate,
        old: &LiveGroup,
        after: Option<StepId>,
    ) -> Option<StepId> {
        estate.ops.drain(..).fold(after, |after, (what, op)| {
            Some(self.step(format!("copy others' {what} from {}", old.actual_name), after, op))
        })
    }

    /// Frees a group's stack of what would keep it from being deleted. Gives what that deletion waits for.
    pub fn untie(
        &mut self,
        address: &Address,
        group: &LiveGroup,
        mut after: Vec<StepId>,
    ) -> Vec<StepId> {
        self.draft.departing.push(group.declared_name.clone());
        if !group.ties.users.is_empty() {
            let users = listed(&group.ties.users);
            let reason = format!("stack {} would be deleted, but {users}", group.stack.name);
            self.refuse(address, reason, "Have those do without it first.");
        }
        let rules = group.ties.rules.filtered(|rule| group.ties.rules.is_outside(rule));
        if !rules.rules.is_empty() {
            let note = "others' rules that name its security group are revoked last";
            self.draft.note(address, note.to_owned());
            let title = format!("revoke others' rules for {}", group.actual_name);
            after = vec![self.step(title, after, Op::RevokeRules(rules))];
        }
        after
    }
}
