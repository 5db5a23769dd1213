//! The planner, from a document and an [`Observed`] to a snapshot of the plan and its calls.

use insta::assert_snapshot;
use keelctl_plan::{Plan, PlanError};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Triggers;
use crate::observe::Observed;
use crate::op::{Call, Op, Task};
use crate::spec::{Group, KIND};

const REGION: &str = "us-west-2";
const CLUSTER_TAG: &str = "tags: {kubernetes.io/cluster/shop: owned}";
const DRAIN_HOOK: &str = "lifecycleHooks: [{name: drain, transition: Terminating}]";

fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

/// The group of `observed.yaml`, with `fields` added to its spec or in place of its own.
fn group(fields: &str) -> Group {
    let mut spec = yaml(
        "{minSize: 2, maxSize: 4, subnets: [subnet-0a, subnet-0b], launchTemplate: {name: workers}}",
    );
    json_patch::merge(&mut spec, &yaml(&format!("{{{fields}}}")));
    let head = "apiVersion: keelctl/v1alpha1\nkind: AutoScalingGroup\nmetadata: {name: web}";
    let (documents, mut problems) =
        keelctl_manifest::parse("it.yaml", &format!("{head}\nspec: {spec}"), &[KIND]);
    let [group] = Group::read_all(documents, &mut problems).try_into().unwrap();
    assert!(problems.is_empty(), "{problems}");
    group
}

/// A serialised [`Observed`].
struct Cloud(Value);

impl Cloud {
    fn new() -> Self {
        Self(yaml(include_str!("observed.yaml")))
    }

    /// Applies a JSON merge patch, written as the inside of a YAML map.
    fn with(mut self, patch: &str) -> Self {
        json_patch::merge(&mut self.0, &yaml(&format!("{{{patch}}}")));
        self
    }

    /// The launch template gets a second version, of another instance type.
    fn with_new_version(self) -> Self {
        self.with("template: {template: {version: '2'}, instance_type: m6i.large}")
    }

    /// The group gets the settings that applying `fields` leads to.
    fn after_apply(mut self, fields: &str) -> Self {
        let plan = self.converge(fields, false).unwrap();
        let Task::Change { result, .. } = &plan.steps[0].op.task else { panic!("no change") };
        self.0["live"]["settings"] = json!(result);
        self
    }

    fn converge(&self, fields: &str, adopt: bool) -> Result<Plan<Op>, PlanError> {
        super::converge(&group(fields), REGION, &Observed::deserialize(&self.0).unwrap(), adopt)
    }

    fn plan(&self, fields: &str) -> String {
        outline(self.converge(fields, false))
    }

    fn adopt(&self, fields: &str) -> String {
        outline(self.converge(fields, true))
    }

    fn destroy(&self, triggers: &Triggers) -> String {
        let live = Observed::deserialize(&self.0).unwrap().live;
        outline(Ok(super::destroy(group("").target(REGION), "web", live.as_ref(), triggers)))
    }
}

/// The plan and the calls that it makes, or the problems of the file.
fn outline(plan: Result<Plan<Op>, PlanError>) -> String {
    let plan = match plan {
        Ok(plan) => plan,
        Err(PlanError::Files(problems)) => return problems.to_string(),
        Err(PlanError::Cloud(failure)) => panic!("{failure}"),
    };
    let mut text = plan.outline();
    assert!(!text.contains("VIOLATION"), "{text}");
    for step in plan.steps.iter().filter(|_| plan.refusals().next().is_none()) {
        let Task::Change { calls, .. } = &step.op.task else { continue };
        for call in calls {
            let mut sent = json!(call);
            if let (Call::Update(_), Some(Value::Object(fields))) = (call, sent.get_mut("update")) {
                fields.retain(|_, value| !value.is_null());
            }
            text += &format!("\ncall: {sent}");
        }
    }
    text
}

#[test]
fn a_new_group_has_its_hooks_from_the_first_call_and_the_rest_after_it() {
    let fields =
        format!("{DRAIN_HOOK}, loadBalancers: [{{nameTag: lb2.example.com}}], warmPool: {{}}");
    assert_snapshot!(Cloud::new().with("live: null").plan(&fields));
}

#[test]
fn a_new_group_with_launch_suspended_starts_empty() {
    assert_snapshot!(Cloud::new().with("live: null").plan("suspendProcesses: [Launch]"));
}

#[test]
fn a_group_that_is_as_its_file_says_is_only_checked() {
    assert_snapshot!(
        Cloud::new().plan("capacityRebalance: false, subnets: [subnet-0b, subnet-0a]")
    );
}

#[test]
fn what_the_file_names_must_exist_once_and_in_one_vpc() {
    let fields = "subnets: [subnet-0a, subnet-0dead, subnet-0far], \
        loadBalancers: [{name: gone}, {nameTag: twin}, {nameTag: nobody}], \
        targetGroupARNs: ['arn:aws:elasticloadbalancing:us-west-2:1:targetgroup/gone/1']";
    assert_snapshot!(Cloud::new().with("template: {instance_type: null}").plan(fields));
}

#[test]
fn a_dropped_field_is_reset_and_what_others_set_stays() {
    let cloud = Cloud::new()
        .after_apply(&format!("capacityRebalance: true, tags: {{team: a}}, {DRAIN_HOOK}"));
    let others = "live: {settings: {maxInstanceLifetime: 86400, tags: {owner: {value: ops, propagates: true}}}}";
    assert_snapshot!(cloud.with(others).plan(""));
}

#[test]
fn an_attachment_comes_before_a_detachment() {
    let cloud = Cloud::new().after_apply("loadBalancers: [{name: lb0}]");
    assert_snapshot!(cloud.plan("loadBalancers: [{name: lb1}]"));
}

#[test]
fn a_hook_that_loses_its_metadata_is_made_again() {
    let hook = "lifecycleHooks: [{name: drain, transition: Terminating, notificationMetadata: x}]";
    assert_snapshot!(Cloud::new().after_apply(hook).plan(DRAIN_HOOK));
}

#[test]
fn a_maximum_below_the_desired_capacity_loses_instances() {
    assert_snapshot!(Cloud::new().with("live: {desired_capacity: 4}").plan("maxSize: 3"));
}

#[test]
fn a_group_without_our_tags_is_refused() {
    assert_snapshot!(Cloud::new().with("live: {settings: {tags: null}}").plan(""));
}

#[test]
fn a_group_without_our_tags_is_adopted_when_asked() {
    assert_snapshot!(Cloud::new().with("live: {settings: {tags: null}}").adopt(""));
}

#[test]
fn a_stacks_group_is_never_adopted() {
    let live =
        "live: {settings: {tags: null}, aws_tags: {'aws:cloudformation:stack-name': theirs}}";
    assert_snapshot!(Cloud::new().with(live).adopt(""));
}

#[test]
fn weights_are_never_dropped() {
    let mixed = |types| format!("mixedInstancesPolicy: {{instanceTypes: [{types}]}}");
    let cloud = Cloud::new().after_apply(&mixed("m5.large")).with("live: {is_weighted: true}");
    assert_snapshot!(cloud.adopt(&mixed("m5.large, m5.xlarge")));
}

#[test]
fn a_group_cannot_move_to_another_vpc() {
    assert_snapshot!(Cloud::new().plan("subnets: [subnet-0far]"));
}

#[test]
fn our_tags_and_those_of_others_count_toward_the_quota() {
    let tag = "{value: v, propagates: false}";
    let cloud = Cloud::new()
        .with(&format!("live: {{settings: {{tags: {{a: {tag}, b: {tag}, c: {tag}}}}}}}"));
    let refusals = |count| {
        let tags: Value = (0..count).map(|it| (format!("t{it}"), "v")).collect();
        let plan = cloud.converge(&format!("tags: {tags}"), false).unwrap();
        plan.refusals().map(|it| it.reason.clone()).collect::<Vec<_>>()
    };
    assert_eq!(refusals(44), [""; 0]);
    assert_eq!(
        refusals(45),
        ["with keelctl's own and those of others it would have 51 tags, and AWS allows 50"]
    );
}

#[test]
fn a_group_that_is_being_deleted_is_waited_for() {
    assert_snapshot!(Cloud::new().with("live: {is_deleting: true}").plan(""));
}

#[test]
fn a_running_refresh_is_waited_for() {
    let cloud = Cloud::new().with("refresh: {id: r1, status: InProgress, percentage: 50}");
    assert_snapshot!(cloud.plan("instanceRefresh: {}, maxSize: 9"));
}

#[test]
fn old_instances_are_only_reported() {
    assert_snapshot!(Cloud::new().with_new_version().plan(""));
}

#[test]
fn old_instances_are_replaced_after_the_update_when_asked() {
    assert_snapshot!(Cloud::new().with_new_version().plan("instanceRefresh: {}"));
}

#[test]
fn a_refresh_spares_protected_instances() {
    let fields = "instanceRefresh: {}, instanceProtection: true";
    assert_snapshot!(Cloud::new().with_new_version().plan(fields));
}

#[test]
fn a_refresh_is_refused_while_terminate_is_suspended() {
    let fields = "instanceRefresh: {}, suspendProcesses: [Terminate]";
    assert_snapshot!(Cloud::new().with_new_version().plan(fields));
}

#[test]
fn a_refresh_of_a_clusters_nodes_is_a_loss() {
    let cloud = Cloud::new().after_apply(CLUSTER_TAG).with_new_version();
    assert_snapshot!(cloud.plan(&format!("{CLUSTER_TAG}, instanceRefresh: {{}}")));
}

#[test]
fn a_shrink_of_a_clusters_nodes_is_a_loss() {
    let cloud = Cloud::new().after_apply(CLUSTER_TAG);
    assert_snapshot!(cloud.plan(&format!("{CLUSTER_TAG}, minSize: 1, maxSize: 1")));
}

#[test]
fn a_shrink_is_no_loss_if_a_hook_drains_the_nodes() {
    let fields = format!("{CLUSTER_TAG}, {DRAIN_HOOK}");
    assert_snapshot!(
        Cloud::new().after_apply(&fields).plan(&format!("{fields}, minSize: 1, maxSize: 1"))
    );
}

#[test]
fn a_hook_that_the_same_edit_drops_drains_nothing() {
    let cloud = Cloud::new().after_apply(&format!("{CLUSTER_TAG}, {DRAIN_HOOK}"));
    assert_snapshot!(cloud.plan(&format!("{CLUSTER_TAG}, minSize: 1, maxSize: 1")));
}

#[test]
fn resuming_terminations_loses_a_clusters_surplus_nodes() {
    let fields = |suspended| format!("{CLUSTER_TAG}, minSize: 0, suspendProcesses: [{suspended}]");
    let cloud = Cloud::new().after_apply(&fields("Terminate")).with("live: {desired_capacity: 0}");
    assert_snapshot!(cloud.plan(&fields("")));
}

#[test]
fn destroy_asks_nothing_for_what_the_file_set() {
    let cloud = Cloud::new().after_apply(&format!("{CLUSTER_TAG}, {DRAIN_HOOK}"));
    assert_snapshot!(cloud.destroy(&Triggers::default()));
}

#[test]
fn destroy_names_what_others_attached() {
    let hook = "{transition: Terminating, heartbeatTimeout: 60, defaultResult: ABANDON}";
    let others = format!("live: {{settings: {{loadBalancers: [lb0], hooks: {{backup: {hook}}}}}}}");
    let triggers = Triggers { policies: vec!["cpu".into()], schedules: vec!["night".into()] };
    assert_snapshot!(Cloud::new().with(&others).destroy(&triggers));
}

#[test]
fn destroy_is_refused_under_deletion_protection() {
    let cloud = Cloud::new().with("live: {is_deletion_protected: true}");
    assert_snapshot!(cloud.destroy(&Triggers::default()));
}
