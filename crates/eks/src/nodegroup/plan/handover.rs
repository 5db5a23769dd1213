//! What others added to a group that goes. Each thing is copied to its successor, or is a named loss.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_asg::Triggers;
use keelctl_plan::{Address, Change, Fate, Fields, Loss, Shown, StepId, listed};
use serde_json::{Value, json};

use super::running::RunningGroup;
use crate::nodegroup::apply::{AsgUpdate, EksUpdate, GroupRef, NodeOp};
use crate::nodegroup::model::GroupModel;
use crate::nodegroup::observe::{AddedRules, LiveGroup};
use crate::template::read;
use crate::values::texts;
use crate::{Draft, names};

/// The termination policies that EKS gives a managed group's Auto Scaling group.
const POLICIES_OF_EKS: [&str; 3] = ["AllocationStrategy", "OldestLaunchTemplate", "OldestInstance"];

/// The group that takes over.
pub struct Successor<'h> {
    pub target: &'h GroupRef,
    pub model: &'h GroupModel,
    /// Unset if this plan makes it.
    pub live: Option<&'h LiveGroup>,
}

/// What becomes of all that others added to one group.
#[derive(Default)]
pub struct Handover {
    /// What is copied.
    fields: Fields,
    notes: Vec<String>,
    losses: Vec<Loss>,
    /// The copying, with a word for each step's title.
    ops: Vec<(&'static str, NodeOp)>,
}

/// What others put on a group's Auto Scaling group that cannot be copied, since whatever answers to
/// it is bound to that group. Each is keyed by the end of its address, and has its kind in words.
fn uncopyable(group: &LiveGroup) -> BTreeMap<String, &'static str> {
    let Some(live) = &group.scaling_group else { return BTreeMap::new() };
    let (settings, template) = (&live.settings, group.additions.template.to_string());
    // A policy's physical ID is its ARN.
    let is_stacks = |name: &str| {
        group.resources.values().any(|id| id.rsplit(":policyName/").next() == Some(name))
            || template.contains(&format!("\"LifecycleHookName\":{}", json!(name)))
    };
    let hooks =
        settings.hooks.keys().filter(|it| !(group.is_managed() && it.ends_with("-LC-Hook")));
    let Triggers { policies, schedules, .. } = &group.additions.triggers;
    let named = (hooks.map(|name| ("hook", name, "lifecycle hook")))
        .chain(policies.iter().map(|name| ("policy", name, "scaling policy")))
        .chain(schedules.iter().map(|name| ("schedule", name, "scheduled action")))
        .filter(|(_, name, _)| !is_stacks(name));
    let is_usual = |policy: &String| {
        policy == "Default" || (group.is_managed() && POLICIES_OF_EKS.contains(&policy.as_str()))
    };
    let has_check = !settings.health_check.types.is_empty();
    let has_policy = !live.termination_policies.iter().all(is_usual);
    let has_topic = !group.additions.topics.is_empty();
    let has_lifetime = settings.max_instance_lifetime.is_some();
    // Whether each is set, and the word that a template which sets it has.
    let single = [
        (has_check, "HealthCheckType", "health-check", "health check beside EC2's"),
        (has_policy, "TerminationPolicies", "termination-policies", "termination policy"),
        (has_topic, "NotificationConfiguration", "notifications", "SNS notification"),
        (settings.warm_pool.is_some(), "AWS::AutoScaling::WarmPool", "warm-pool", "warm pool"),
        (settings.instance_protection, "ProtectedFromScaleIn", "protection", "scale-in protection"),
        (has_lifetime, "MaxInstanceLifetime", "lifetime", "maximum instance lifetime"),
    ];
    let single = single.into_iter().filter(|(is_set, key, ..)| *is_set && !template.contains(key));
    (named.map(|(end, name, kind)| (format!("{end}/{name}"), kind)))
        .chain(single.map(|(_, _, end, kind)| (end.to_owned(), kind)))
        .collect()
}

/// Shows what goes with a group that has no successor. Removing it was asked for, so only what
/// lies outside it is a loss.
pub fn show_orphans(change: &mut Change, old: &LiveGroup) {
    let rules = &old.additions.rules;
    let outside = rules.filtered(|rule| rules.is_outside(rule));
    change.destroys.extend(rule_losses(&change.address, &outside));
    let going = listed(uncopyable(old).into_keys());
    change.notes.extend((!going.is_empty()).then(|| format!("others' {going} go with it")));
}

fn rule_losses(address: &Address, lost: &AddedRules) -> Vec<Loss> {
    let groups: BTreeSet<_> = lost.rules.iter().map(|rule| &rule.group).collect();
    let loss = |group: &String| {
        let rules = listed(lost.rules.iter().filter(|rule| rule.group == *group));
        let what = format!("the rule that {rules}");
        Loss::new(address.join("rules").join(group), what, Fate::Removed)
    };
    groups.into_iter().map(loss).collect()
}

impl Handover {
    /// `running` is unset for a group whose stack has failed.
    pub fn to(
        successor: &Successor,
        draft: &Draft,
        old: &LiveGroup,
        running: Option<&RunningGroup>,
    ) -> Self {
        let (mut handover, GroupRef { cluster, name, .. }) = (Self::default(), successor.target);
        let address = names::group_address(cluster, &old.declared_name);
        if let Some(old) = running {
            handover.pass_settings(&address, old.eks_additions(), successor);
            handover.pass_asg_settings(old.asg_additions(cluster));
        }
        handover.pass_policies(&address, old, successor);
        let template = draft.templates.get(&names::group_stack(cluster, name));
        handover.pass_rules(&address, &old.additions.rules, template.unwrap_or(&Value::Null));
        let has = successor.live.map(uncopyable).unwrap_or_default();
        for (key, kind) in uncopyable(old).into_iter().filter(|(key, _)| !has.contains_key(key)) {
            handover.lose(address.join(&key), format!("{kind} that its successor will lack"));
        }
        handover
    }

    /// Shows it on the change that removes `old`, and adds the steps that copy. Gives the last.
    pub fn plan(
        self,
        draft: &mut Draft,
        shown: Shown,
        old: &LiveGroup,
        successor: &GroupRef,
        after: Option<StepId>,
    ) -> Option<StepId> {
        let change = &mut draft[shown];
        change.fields.extend(self.fields.added());
        change.notes.extend(self.notes);
        change.destroys.extend(self.losses);
        self.ops.into_iter().fold(after, |after, (what, op)| {
            let title = format!("copy others' {what} from {}", old.actual_name);
            Some(draft.step(shown, title, after, op.on(successor)))
        })
    }

    fn lose(&mut self, address: Address, what: impl Into<String>) {
        self.losses.push(Loss::new(address, what, Fate::Removed));
    }

    fn copy(&mut self, word: &'static str, what: &str, op: NodeOp) {
        self.notes.push(format!("the {what} that others added are copied over"));
        self.ops.push((word, op));
    }

    /// `template` is the successor's. A rule passes if that has the security groups which it concerns.
    fn pass_rules(&mut self, address: &Address, all: &AddedRules, template: &Value) {
        let has = |id: &String| read::has(template, id);
        let rules = all.filtered(|rule| all.own_ends(rule).all(has));
        self.losses.extend(rule_losses(address, &all.filtered(|rule| !rules.rules.contains(rule))));
        if !rules.rules.is_empty() {
            self.fields.set("copied.securityGroupRules", texts(&rules.rules));
            self.copy("rules", "security group rules", NodeOp::CopyRules(rules));
        }
    }

    fn pass_policies(&mut self, address: &Address, old: &LiveGroup, successor: &Successor) {
        let Some(policies) = old.additions.policies.clone() else { return };
        let attached = policies.attached.iter().filter_map(|arn| arn.rsplit('/').next());
        let names = listed(attached.chain(policies.inline.iter().map(String::as_str)));
        let what = format!("policies ({names})");
        if !successor.model.role_source.is_in_stack() {
            return self
                .lose(address.join("policies"), format!("{what} that others gave its role"));
        }
        self.fields.set("copied.policies", texts(policies.attached.iter().chain(&policies.inline)));
        self.copy("policies", &what, NodeOp::CopyPolicies(policies));
    }

    fn pass_settings(&mut self, address: &Address, update: EksUpdate, successor: &Successor) {
        let EksUpdate { labels, taints, tags, .. } = &update;
        if update == EksUpdate::default() {
            return;
        } else if !successor.model.is_managed() {
            let keys =
                listed(labels.keys().chain(taints.iter().map(|it| &it.key)).chain(tags.keys()));
            let what = format!("labels, taints and tags ({keys}) that others added");
            return self.lose(address.join("settings"), what);
        }
        self.fields.set_each("copied.labels", labels);

        self.fields.set("copied.taints", texts(taints));
        self.fields.set_each("copied.tags", tags);
        self.copy("settings", "labels, taints and tags", NodeOp::UpdateEks(update));
    }

    fn pass_asg_settings(&mut self, update: AsgUpdate) {
        if update == AsgUpdate::default() {
            return;
        }
        let tags = update.tags.iter().filter_map(|(key, tag)| Some((key, &tag.as_ref()?.value)));
        self.fields.set_each("copied.autoScalingTags", tags);
        self.fields.set("copied.asgSuspendProcesses", texts(&update.suspend));
        self.fields.set("copied.asgMetricsCollection", texts(&update.metrics));
        self.fields.set("copied.classicLoadBalancerNames", texts(&update.load_balancers));
        self.fields.set("copied.targetGroupARNs", texts(&update.target_groups));
        let op = NodeOp::UpdateAsg(update);
        self.copy("attachments", "Auto Scaling settings and load balancers", op);
    }
}
