//! A live cluster as the `ClusterConfig` that a person would write for it: the reverse of planning.
//!
//! Defaults are left out, and so is whatever seems to hold a secret. The result is then planned, so
//! that it is known to ask for no change.

mod access;
mod addons;
mod cluster;
mod exporter;
mod network;
mod roles;
mod workloads;

use futures::future::try_join_all;
use keelctl_manifest::Problems;
use keelctl_plan::{Change, Failure, PlanError};
use keelctl_stack::{DeployPath, Previews};
use serde_json::{Value, json};

use self::exporter::Exporter;
use crate::engine::Engine;
use crate::live::eks::group_names;
use crate::live::others;
use crate::nodegroup::observe::LiveGroup;
use crate::nodegroup::spec::kind::GroupKind;
use crate::observe::Observed;
use crate::preflight::Claims;
use crate::spec::KIND;
use crate::template::without_nulls;
use crate::{Cluster, ClusterConfig, ControlPlane, Live, Options, names};

/// What [`Engine::export`] gives.
#[derive(Clone, Debug)]
pub struct Exported {
    /// The document.
    pub document: Value,
    /// The same as YAML, under a comment for each omission.
    pub yaml: String,
    /// What it leaves out, and why.
    pub omissions: Vec<String>,
    /// What a plan of it still asks for or refuses. Empty unless no file can describe the cluster.
    pub differences: Vec<String>,
}

impl Engine<'_> {
    /// Describes a cluster, whoever made it. It only reads.
    pub async fn export(&self, name: &str) -> Result<Exported, Failure> {
        let (probe, seen) = self.observe_all(name).await?;
        let mut exporter = Exporter::of(&probe, &seen)?;
        let mut config = exporter.config();
        for name in others::scaling_groups(self.stacks.aws(), &seen.live).await? {
            exporter.omissions.push(format!(
                "Auto Scaling group {name} is left alone: another tool runs its nodes"
            ));
        }
        exporter.omissions.extend(seen.holding_stack.as_deref().map(others::held_by));
        let adopt = seen.live.stack.is_none() || seen.live.groups.iter().any(LiveGroup::is_foreign);
        let options = &Options { adopt, ..Options::default() };
        let mut exported = self.checked(&config, &exporter.omissions, options).await?;
        // Naming the version asks for all that lags to catch up with it.
        if !exported.differences.is_empty() {
            config.metadata.version = None;
            let reason = "nodes or add-ons are behind the control plane, and would be upgraded";
            exporter.omit("metadata.version", reason);
            let unversioned = self.checked(&config, &exporter.omissions, options).await?;
            if unversioned.differences.len() < exported.differences.len() {
                exported = unversioned;
            }
        }
        Ok(exported)
    }

    /// Observes the cluster for a file that has every list, since only what a file has is read.
    async fn observe_all(&self, name: &str) -> Result<(Cluster, Observed), Failure> {
        let (aws, mut live) = (self.stacks.aws(), Live::from_listing(self.listing, name, &[]));
        let Some(control_plane) = ControlPlane::read(aws, name).await? else {
            let missing = Failure::new(format!("{} has no EKS cluster named {name}", aws.region()));
            return Err(missing.hint("`keelctl status` lists the region's clusters."));
        };
        if let Some(stack) = live.stack.take().filter(|it| names::owner(it) != Some(name)) {
            let reason =
                format!("stack {} has the name of the cluster's own, but not its tags", stack.name);
            return Err(Failure::refused(reason)
                .hint("If it is this cluster's, take it over with `apply --adopt`."));
        }
        let mut stackless = group_names(aws, name).await?;
        stackless.retain(|name| live.groups.iter().all(|it| it.actual_name != *name));
        let groups = |kind: GroupKind| -> Vec<Value> {
            let of_kind = live.groups.iter().filter(|group| group.kind() == kind);
            let stackless = stackless.iter().filter(|_| kind == GroupKind::Managed);
            of_kind
                .map(|it| &it.declared_name)
                .chain(stackless)
                .map(|name| json!({"name": name}))
                .collect()
        };
        let probe = document(json!({
            "metadata": {"name": name, "region": aws.region(), "version": control_plane.version},
            "iam": {"withOIDC": true, "serviceAccounts": [], "podIdentityAssociations": []},
            "accessConfig": {"accessEntries": []},
            "cloudWatch": {"clusterLogging": {"logRetentionInDays": 1}},
            "iamIdentityMappings": [], "identityProviders": [], "fargateProfiles": [], "capabilities": [],
            "managedNodeGroups": groups(GroupKind::Managed),
            "nodeGroups": groups(GroupKind::SelfManaged),
        }));
        let (probe, _) = load(&probe.to_string());
        let probe = probe.ok_or_else(|| Failure::new(format!("`{name}` is no cluster's name")))?;
        let mut seen =
            Observed::read(self.stacks, self.listing, &probe, &Options::default()).await?;
        let unread = seen.live.other_stacks.iter().filter(|stack| {
            DeployPath::of(Some(stack)) == DeployPath::Update
                && !seen.templates.contains_key(&stack.name)
        });
        let more =
            try_join_all(unread.map(|stack| crate::template::deployed::fetch(self.stacks, stack)))
                .await?;
        seen.templates.extend(more);
        Ok((probe, seen))
    }

    /// The file as text, with what planning that very text finds.
    async fn checked(
        &self,
        config: &ClusterConfig,
        omissions: &[String],
        options: &Options,
    ) -> Result<Exported, Failure> {
        let mut document = document(json!(config));
        drop_switches_that_are_off(&mut document);
        let style = serde_saphyr::ser_options! { compact_list_indent: false, folded_wrap_chars: usize::MAX };
        let yaml = serde_saphyr::to_string_with_options(&document, style)
            .map_err(|error| Failure::new(format!("cannot write the file: {error}")))?;
        let comments =
            omissions.iter().map(|it| format!("# {}\n", it.replace(char::is_control, " ")));
        let mut yaml = comments.chain([yaml]).collect::<String>();
        let planned = match load(&yaml) {
            (Some(cluster), problems) if !problems.has_errors() => {
                self.plan(&cluster, options, Previews::None, &Claims::default()).await
            }
            (_, problems) => Err(PlanError::Files(problems)),
        };
        let differences = match planned {
            Err(PlanError::Cloud(failure)) => return Err(failure),
            Err(PlanError::Files(all)) => all.iter().map(|it| it.message().to_owned()).collect(),
            Ok(plan) => {
                let refused = plan.refusals().map(|it| format!("{}: {}", it.address, it.reason));
                let is_only_marked = |change: &&Change| {
                    let mut steps = plan
                        .steps
                        .iter()
                        .filter(|it| it.serves().contains(&change.address))
                        .peekable();
                    options.adopt
                        && change.fields.is_empty()
                        && steps.peek().is_some()
                        && steps.all(|it| it.op.only_tags())
                };
                let (marked, changed): (Vec<_>, Vec<_>) = plan.changes().partition(is_only_marked);
                if !marked.is_empty() {
                    yaml.insert_str(0, "# `keelctl apply --adopt` of this file takes over what it describes, and writes only tags.\n");
                }
                let changed = changed.into_iter().map(|change| {
                    let fields = change.fields.iter().map(|field| &field.path);
                    let what: Vec<&str> = fields.chain(&change.notes).map(String::as_str).collect();
                    format!("{}: {}", change.address, what.join(", "))
                });
                refused.chain(changed).collect()
            }
        };
        Ok(Exported { document, yaml, omissions: omissions.to_vec(), differences })
    }
}

fn document(config: Value) -> Value {
    let head = [("apiVersion", KIND.api_version), ("kind", KIND.kind)];
    let head = head.into_iter().map(|(key, value)| (key.to_owned(), json!(value)));
    head.chain(without_nulls(config).as_object().cloned().unwrap_or_default()).collect()
}

fn load(text: &str) -> (Option<Cluster>, Problems) {
    let (documents, mut problems) = keelctl_manifest::parse("<export>", text, &[KIND]);
    (Cluster::read_all(documents, &mut problems).pop(), problems)
}

/// These sections are of plain booleans, which cannot be unset.
fn drop_switches_that_are_off(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_switches_that_are_off),
        Value::Object(map) => {
            for (key, inner) in map {
                match (key.as_str(), inner) {
                    (
                        "wellKnownPolicies" | "withAddonPolicies" | "addonsConfig",
                        Value::Object(all),
                    ) => all.retain(|_, is_on| *is_on != false),
                    (_, inner) => drop_switches_that_are_off(inner),
                }
            }
        }
        _ => {}
    }
}
