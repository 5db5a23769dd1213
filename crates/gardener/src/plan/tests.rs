//! The planner, from a document and a live Shoot to a snapshot of the plan and what it sends.

use insta::assert_snapshot;
use keelctl_cluster_spec::{Cluster, KIND, Options, Provider};
use keelctl_plan::PlanError;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::desired::Inputs;
use crate::garden::ShootRef;
use crate::op::Task;
use crate::shoot::Shoot;

/// The document that `shoot.yaml` was made from.
const DOCUMENT: &str = r#"apiVersion: keelctl/v1alpha1
kind: Cluster
metadata: {name: demo}
spec:
  version: "1.34"
  location: eu-west-1
  labels: {team: data}
  network: {podCIDR: 100.96.0.0/11}
  gardener: {project: dev, provider: aws, credentialsBinding: aws}
  nodePools:
  - {name: main, machineType: m6i.large, minSize: 2, maxSize: 3, labels: {a: b}}
  - {name: batch, machineType: m6i.large, minSize: 1, maxSize: 2}
"#;

const USUAL: Options = Options { prune: false, adopt: false };
const PRUNE: Options = Options { prune: true, adopt: false };
const ADOPT: Options = Options { prune: false, adopt: true };

struct Case {
    document: String,
    live: Value,
}

impl Case {
    fn new() -> Self {
        let live = serde_saphyr::from_str(include_str!("shoot.yaml")).unwrap();
        Self { document: DOCUMENT.to_owned(), live }
    }

    fn edit(mut self, old: &str, new: &str) -> Self {
        assert!(self.document.contains(old), "{old} is not in\n{}", self.document);
        self.document = self.document.replace(old, new);
        self
    }

    fn without_batch(self) -> Self {
        self.edit("- {name: batch", "# {name: batch")
    }

    /// Applies a JSON merge patch to the live Shoot. Null takes the Shoot away.
    fn live(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.live, &patch);
        self
    }

    fn foreign(self) -> Self {
        self.live(json!({"metadata": {"labels": {"keelctl-managed": null}, "annotations": null}}))
    }

    fn plan(&self, options: Options) -> String {
        self.outline(Some(&options))
    }

    fn destroy(&self) -> String {
        self.outline(None)
    }

    /// The plan and what it sends, or why there is no plan.
    fn outline(&self, options: Option<&Options>) -> String {
        let (documents, mut problems) = keelctl_manifest::parse("c.yaml", &self.document, &[KIND]);
        let [cluster] = Cluster::read_all(documents, &mut problems).try_into().unwrap();
        assert!(problems.is_empty(), "{problems}");
        let Provider::Gardener(gardener) = cluster.provider() else { panic!("no Shoot") };
        let (namespace, name) = ("garden-dev".to_owned(), "demo".to_owned());
        let shoot_ref = ShootRef { namespace, name, ..ShootRef::default() };
        let live = Option::<Shoot>::deserialize(&self.live).unwrap();
        let inputs = Inputs { cluster: &cluster, gardener, shoot_ref, live };
        let plan = match super::plan(&inputs, options) {
            Ok(plan) => plan,
            Err(PlanError::Files(problems)) => return problems.to_string(),
            Err(PlanError::Cloud(failure)) => return format!("error: {failure}"),
        };
        let text = plan.outline();
        assert!(!text.contains("VIOLATION"), "{text}");
        match plan.steps.first().map(|step| &step.op.task) {
            Some(Task::Create(shoot)) => format!("{text}\nsends: {}", shoot.to_json()),
            Some(Task::Update { patch, .. }) => format!("{text}\nsends: {}", json!(patch)),
            _ => text,
        }
    }
}

#[test]
fn a_shoot_is_created() {
    assert_snapshot!(Case::new().live(Value::Null).plan(USUAL));
}

#[test]
fn a_new_shoot_needs_a_pool() {
    let case = Case::new().live(Value::Null).edit("- {name", "# {name").edit("nodePools:", "");
    assert_snapshot!(case.plan(USUAL));
}

#[test]
fn what_gardener_and_others_added_is_no_change() {
    assert_snapshot!(Case::new().plan(USUAL));
}

#[test]
fn a_dropped_label_goes_and_those_of_others_stay() {
    let case = Case::new().edit("team: data", "tier: gold").edit(", labels: {a: b}", "");
    assert_snapshot!(case.plan(USUAL));
}

#[test]
fn an_omitted_pool_stays() {
    assert_snapshot!(Case::new().without_batch().plan(USUAL));
}

#[test]
fn an_omitted_pool_goes_when_pruned() {
    assert_snapshot!(Case::new().without_batch().plan(PRUNE));
}

#[test]
fn another_machine_type_rolls_the_pool() {
    assert_snapshot!(
        Case::new().edit("m6i.large, minSize: 1", "m7i.large, minSize: 1").plan(USUAL)
    );
}

#[test]
fn a_lower_maximum_loses_capacity() {
    assert_snapshot!(
        Case::new().edit("minSize: 2, maxSize: 3", "minSize: 1, maxSize: 1").plan(USUAL)
    );
}

#[test]
fn a_new_no_execute_taint_is_a_loss() {
    let case = Case::new().edit("maxSize: 3", "maxSize: 3, taints: [{key: a, effect: NoExecute}]");
    assert_snapshot!(case.plan(USUAL));
}

#[test]
fn an_upgrade_rolls_every_node() {
    assert_snapshot!(Case::new().edit("1.34", "1.35").plan(USUAL));
}

#[test]
fn an_upgrade_cannot_skip_a_minor_version() {
    assert_snapshot!(Case::new().edit("1.34", "1.36").plan(USUAL));
}

#[test]
fn hibernation_says_that_all_nodes_go() {
    assert_snapshot!(
        Case::new().edit("project: dev", "project: dev, hibernated: true").plan(USUAL)
    );
}

#[test]
fn another_pod_range_would_replace_the_cluster() {
    assert_snapshot!(Case::new().edit("100.96.0.0", "100.64.0.0").plan(USUAL));
}

#[test]
fn an_edit_says_that_it_waits_for_the_maintenance_window() {
    let case =
        Case::new().live(json!({"spec": {"maintenance": {"confineSpecUpdateRollout": true}}}));
    assert_snapshot!(case.edit("1.34", "1.34.3").plan(USUAL));
}

#[test]
fn a_failed_operation_is_retried() {
    let failed = json!({"lastOperation": {"state": "Failed", "description": "no more vCPUs"}});
    assert_snapshot!(Case::new().live(json!({"status": failed})).plan(USUAL));
}

#[test]
fn a_shoot_that_is_being_deleted_is_waited_for() {
    let deleting = json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}});
    assert_snapshot!(Case::new().live(deleting).plan(USUAL));
}

#[test]
fn a_record_that_cannot_be_read_is_an_error() {
    let damaged = json!({"metadata": {"annotations": {"keelctl/applied-v1": "{"}}});
    assert_snapshot!(Case::new().live(damaged).plan(USUAL));
}

#[test]
fn a_shoot_without_our_label_is_not_changed() {
    assert_snapshot!(Case::new().foreign().plan(USUAL));
}

#[test]
fn a_shoot_without_our_label_is_not_destroyed() {
    assert_snapshot!(Case::new().foreign().destroy());
}

#[test]
fn a_shoot_without_our_label_is_adopted_when_asked() {
    assert_snapshot!(Case::new().foreign().plan(ADOPT));
}

#[test]
fn a_pool_that_the_files_lack_is_a_loss_of_a_destroy() {
    assert_snapshot!(Case::new().without_batch().destroy());
}
