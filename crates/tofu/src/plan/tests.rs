//! The planners against what the real tofu and its providers printed.
//!
//! Each recording is a document, `NAME.yaml`, and what keelctl saw when it planned it, `NAME.json`:
//! - `live`: GKE's reply for the cluster, or the attributes of azurerm's data source;
//! - `state`: the output of `tofu state pull`;
//! - `plans`: the output of `tofu show -json` for each plan that was asked for, in order.
//!
//! They come from the scenarios in `crates/keelctl/tests/clouds`, less the attributes that are unset.

use insta::assert_snapshot;
use keelctl_cluster_spec::{Cluster, KIND, Options, Provider};
use keelctl_plan::{Draft, PlanError};
use serde::Deserialize;
use serde_json::{Value, json};

use super::built_in::{self, Inputs};
use super::module::{self, StateOwner};
use super::review;
use crate::cluster_id::ClusterId;
use crate::observe::{aks, gke};
use crate::op::{Op, PlanFile};
use crate::root::module::UserModule;
use crate::tool::{Secrets, State, TofuPlan};

/// Every secret in the recordings starts so.
const SECRET: &str = "s3cr3t";
const GKE_ID: &str = "projects/p1/locations/europe-west3-a/clusters/demo";

const USUAL: Options = Options { prune: false, adopt: false };
const PRUNE: Options = Options { prune: true, adopt: false };
const ADOPT: Options = Options { prune: false, adopt: true };

#[derive(Deserialize)]
struct Recording {
    #[serde(skip)]
    document: String,
    live: Value,
    state: Value,
    plans: Vec<Value>,
}

fn recording(name: &str) -> Recording {
    let path = format!("{}/src/plan/recordings/{name}", env!("CARGO_MANIFEST_DIR"));
    let read = |extension| std::fs::read_to_string(format!("{path}.{extension}")).unwrap();
    Recording { document: read("yaml"), ..serde_json::from_str(&read("json")).unwrap() }
}

fn file(plan: &TofuPlan) -> PlanFile {
    let (folder, hash, init) = Default::default();
    PlanFile { folder, hash, init, deletes: plan.deletes() }
}

impl Recording {
    fn edit(mut self, old: &str, new: &str) -> Self {
        assert!(self.document.contains(old), "{old} is not in\n{}", self.document);
        self.document = self.document.replace(old, new);
        self
    }

    /// Marks the state's resource of this name as one whose creation failed.
    fn taint(mut self, name: &str) -> Self {
        let mut resources = self.state["resources"].as_array_mut().unwrap().iter_mut();
        resources.find(|it| it["name"] == name).unwrap()["instances"][0]["status"] =
            json!("tainted");
        self
    }

    fn plan(&self, options: Options) -> String {
        self.outline(Some(&options))
    }

    fn destroy(&self) -> String {
        self.outline(None)
    }

    /// The plan as text, or why there is none.
    fn outline(&self, options: Option<&Options>) -> String {
        let (documents, mut problems) = keelctl_manifest::parse("c.yaml", &self.document, &[KIND]);
        let [cluster] = Cluster::read_all(documents, &mut problems).try_into().unwrap();
        assert!(problems.is_empty(), "{problems}");
        let mut draft = Draft::new(cluster.target());
        let text = match self.fill(&cluster, options, &mut draft) {
            Ok(()) => draft.finish().outline(),
            Err(PlanError::Files(problems)) => problems.to_string(),
            Err(PlanError::Cloud(failure)) => format!("error: {failure}"),
        };
        assert!(!text.contains("VIOLATION") && !text.contains(SECRET), "{text}");
        text
    }

    /// Calls the planners as the engine does, with the recorded plans in place of tofu.
    fn fill(
        &self,
        cluster: &Cluster,
        options: Option<&Options>,
        draft: &mut Draft<Op>,
    ) -> Result<(), PlanError> {
        let (state, mut secrets) = (State::deserialize(&self.state).unwrap(), Secrets::default());
        state.add_secrets_to(&mut secrets);
        let mut plans = self.plans.iter().map(|recorded| {
            let mut plan = TofuPlan::deserialize(recorded).unwrap();
            plan.share_secrets(&mut secrets);
            plan
        });

        if let Provider::Module(spec) = cluster.provider() {
            let (user_module, plan) = (UserModule { cluster, spec }, plans.next().unwrap());
            let Some(options) = options else {
                module::destroy(user_module, &StateOwner::of(user_module, &state), &plan, draft);
                keelctl_cluster_spec::step_for_all(draft, "destroy", None, Op::Apply(file(&plan)));
                return Ok(());
            };
            module::check_files(user_module, &plan).map_err(PlanError::Files)?;
            module::converge(user_module, &plan, options, draft);
            let mut applied = file(&plan);
            if !module::successors(&plan).is_empty() && !draft.is_refused() {
                let first = plans.next().unwrap();
                module::defer(user_module, &first, draft);
                applied = file(&first);
            }
            module::add_steps(cluster, &plan, applied, draft);
            return Ok(());
        }

        let id = ClusterId::of(cluster).unwrap();
        let live = (!self.live.is_null()).then(|| match id {
            ClusterId::Gke { .. } => {
                gke::live(GKE_ID.to_owned(), Deserialize::deserialize(&self.live).unwrap())
            }
            ClusterId::Aks { .. } => aks::parse(&id, &self.live.to_string()).unwrap(),
        });
        let mut inputs = Inputs::new(cluster, &id, live.as_ref(), &state)?;
        if self.plans.len() > 1 {
            inputs.imported_system_pool =
                review::other_system_pool(&inputs, &plans.next().unwrap())?;
        }
        let request = match options {
            Some(options) => built_in::converge(&inputs, options, draft)?,
            None => built_in::destroy(&inputs, draft)?,
        };
        if let Some(request) = request {
            let plan = plans.next().unwrap();
            review::finish(&inputs, request, &plan, file(&plan), draft)?;
        }
        Ok(())
    }
}

#[test]
fn gke_is_created() {
    assert_snapshot!(recording("gke-create").plan(USUAL));
}

#[test]
fn gke_needs_a_pool_to_be_created() {
    let mut it = recording("gke-create");
    it.document.truncate(it.document.find("  nodePools").unwrap());
    assert_snapshot!(it.plan(USUAL));
}

#[test]
fn gke_keeps_the_name_of_its_temporary_pool() {
    let it = recording("gke-create").edit("name: main", "name: default-pool");
    assert_snapshot!(it.plan(USUAL));
}

#[test]
fn gke_edits_have_the_names_of_the_file() {
    assert_snapshot!(recording("gke-edit").plan(USUAL));
}

#[test]
fn gke_is_not_upgraded_past_a_minor_version() {
    let it = recording("gke-edit").edit("1.35", "1.36");
    assert_snapshot!(it.plan(USUAL));
}

#[test]
fn gke_is_not_downgraded() {
    let it = recording("gke-adopted").edit("1.34", "1.33");
    assert_snapshot!(it.plan(USUAL));
}

#[test]
fn gke_without_our_label_is_not_changed() {
    assert_snapshot!(recording("gke-adopt").plan(USUAL));
}

#[test]
fn gke_without_our_label_is_not_destroyed() {
    assert_snapshot!(recording("gke-adopt").destroy());
}

#[test]
fn gke_is_adopted_by_an_import() {
    assert_snapshot!(recording("gke-adopt").plan(ADOPT));
}

#[test]
fn gke_is_not_replaced_for_another_network() {
    assert_snapshot!(recording("gke-other-network").plan(ADOPT));
}

#[test]
fn gke_is_not_replaced_for_another_pod_range() {
    let mut it = recording("gke-adopted").edit("name: default", "podCIDR: 10.8.0.0/14");
    it.live["clusterIpv4Cidr"] = json!("10.4.0.0/14");
    assert_snapshot!(it.plan(USUAL));
}

#[test]
fn gke_pool_that_others_made_is_not_pruned() {
    assert_snapshot!(recording("gke-adopted").plan(PRUNE));
}

#[test]
fn gke_pool_that_the_files_lack_is_a_loss_of_a_destroy() {
    assert_snapshot!(recording("gke-destroy").destroy());
}

#[test]
fn gke_pool_that_is_made_again_shows_each_setting_it_drops() {
    assert_snapshot!(recording("gke-spot").plan(USUAL));
}

#[test]
fn gke_pool_is_pruned_only_after_its_successor_is_made() {
    assert_snapshot!(recording("gke-prune-first-round").plan(PRUNE));
}

#[test]
fn gke_pool_is_pruned_after_a_check_of_those_that_stay() {
    assert_snapshot!(recording("gke-prune").plan(PRUNE));
}

#[test]
fn gke_pool_with_no_node_is_pruned_with_no_loss() {
    let mut it = recording("gke-prune");
    it.plans[0]["resource_changes"][3]["change"]["before"]["node_count"] = json!(0);
    assert_snapshot!(it.plan(PRUNE));
}

#[test]
fn gke_pool_that_nobody_pruned_is_not_deleted() {
    assert_snapshot!(recording("gke-prune").plan(USUAL));
}

#[test]
fn gke_that_is_being_created_is_waited_for() {
    let mut it = recording("gke-adopted");
    it.live["status"] = json!("PROVISIONING");
    assert_snapshot!(it.plan(USUAL));
}

#[test]
fn gke_that_is_tainted_and_works_is_untainted() {
    let it = recording("gke-adopted").taint("this");
    assert_snapshot!(it.plan(USUAL));
}

#[test]
fn gke_that_is_tainted_and_broken_is_not_replaced() {
    let mut it = recording("gke-adopted").taint("this");
    it.live["status"] = json!("ERROR");
    assert_snapshot!(it.plan(USUAL));
}

#[test]
fn gke_pool_that_is_tainted_and_works_is_untainted() {
    let it = recording("gke-adopted").taint("pool_main");
    assert_snapshot!(it.plan(USUAL));
}

#[test]
fn gke_is_not_planned_with_the_state_of_another_cluster() {
    let mut it = recording("gke-adopted");
    it.state["resources"][0]["instances"][0]["attributes"]["id"] =
        json!("projects/p2/clusters/demo");
    assert_snapshot!(it.plan(USUAL));
}

#[test]
fn gke_is_not_planned_with_a_state_that_cannot_be_read() {
    let mut it = recording("gke-adopted");
    it.state["resources"][0]["instances"][0]["attributes"]["resource_labels"] = json!([SECRET]);
    assert_snapshot!(it.plan(USUAL));
}

#[test]
fn aks_import_leaves_undeclared_pools_alone() {
    assert_snapshot!(recording("aks-import").plan(USUAL));
}

#[test]
fn aks_import_stops_short_of_replacing_a_pool() {
    assert_snapshot!(recording("aks-import-machine-type").plan(USUAL));
}

#[test]
fn aks_pool_of_another_machine_type_is_a_loss() {
    assert_snapshot!(recording("aks-machine-type").plan(USUAL));
}

#[test]
fn aks_is_not_replaced_for_a_private_endpoint() {
    assert_snapshot!(recording("aks-private").plan(USUAL));
}

#[test]
fn aks_system_pool_cannot_be_spot() {
    let it = recording("aks-machine-type").edit("maxSize: 3", "maxSize: 3, spot: true");
    assert_snapshot!(it.plan(USUAL));
}

#[test]
fn module_cluster_is_never_replaced() {
    assert_snapshot!(recording("module-new-cluster").plan(USUAL));
}

#[test]
fn module_must_declare_each_variable() {
    let it = recording("module-new-cluster").edit("generation", "generaton");
    assert_snapshot!(it.plan(USUAL));
}

#[test]
fn module_must_have_the_named_resource() {
    let it = recording("module-new-cluster").edit("data.cluster", "data.clustre");
    assert_snapshot!(it.plan(USUAL));
}

#[test]
fn module_resource_that_goes_is_a_loss() {
    assert_snapshot!(recording("module-dropped-disk").plan(USUAL));
}

#[test]
fn module_pool_that_is_made_again_is_a_loss() {
    assert_snapshot!(recording("module-spot").plan(USUAL));
}

#[test]
fn module_pool_goes_only_with_prune() {
    assert_snapshot!(recording("module-prune").plan(USUAL));
}

#[test]
fn module_pool_is_pruned_only_after_its_successor_is_made() {
    assert_snapshot!(recording("module-renamed-pool").plan(PRUNE));
}

#[test]
fn module_pool_is_pruned_after_a_check_of_the_nodes() {
    assert_snapshot!(recording("module-prune").plan(PRUNE));
}

#[test]
fn module_cluster_without_our_label_is_not_imported() {
    assert_snapshot!(recording("module-import").plan(USUAL));
}

#[test]
fn module_cluster_is_adopted_by_an_import() {
    assert_snapshot!(recording("module-import").plan(ADOPT));
}

#[test]
fn module_state_that_others_wrote_is_all_losses_in_a_destroy() {
    assert_snapshot!(recording("module-destroy").destroy());
}
