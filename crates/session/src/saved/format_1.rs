//! Reading format 1, which holds steps, and neither flags nor hashes. The steps are never run: they
//! only tell what the flags were, and what was to be sent.

use std::collections::BTreeMap;
use std::path::PathBuf;

use keelctl_cluster::ClusterKind;
use keelctl_eks::EksKind;
use keelctl_kind::{PlanOptions, Product, Source};
use keelctl_plan::Action;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::format_2::{self, Flags, Header, Revision};
use crate::review::{Difference, Reviewed, ReviewedChange, ReviewedField, new_salt};
use crate::{Manifests, Plan};

/// The defaults for new things that format 1 knew nothing of. They make no plan stale.
const NEWER_DEFAULTS: [&str; 3] = ["healthCheckType", "healthCheckGracePeriod", "subject"];
/// What the notes of a plan that was made with `--read-only` say.
const READ_ONLY: &str = "without a change set";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct File {
    account: Option<String>,
    files: Vec<PathBuf>,
    source_root: Option<PathBuf>,
    plan: Content,
}

#[derive(Deserialize)]
struct Content {
    sections: Vec<Section>,
    steps: Vec<Step>,
    premises: Vec<Premise>,
}

#[derive(Deserialize)]
struct Target {
    address: String,
    region: String,
}

#[derive(Deserialize)]
struct Section {
    target: Target,
    changes: Vec<ReviewedChange>,
}

#[derive(Deserialize)]
struct Step {
    target: Target,
    op: Value,
}

#[derive(Deserialize)]
struct Premise {
    target: Target,
    name: String,
    revision: Option<String>,
}

/// What its steps were to send, of which its changes show only a part.
#[derive(Default)]
pub(super) struct Sent {
    /// Users' own templates, by the stack's region and name.
    templates: BTreeMap<(String, String), String>,
    /// The user data that groups' stacks were to end with, by the same.
    user_data: BTreeMap<(String, String), String>,
    /// Add-ons' values, as they were typed.
    addon_values: Vec<String>,
}

fn user_data(template: &str) -> Option<String> {
    find(&serde_json::from_str(template).ok()?, "UserData")
}

/// The first value of `key`, at any depth, that is a `T`.
fn find<T: DeserializeOwned>(value: &Value, key: &str) -> Option<T> {
    match value {
        Value::Object(entries) => entries
            .get(key)
            .and_then(|found| T::deserialize(found).ok())
            .or_else(|| entries.values().find_map(|inner| find(inner, key))),
        Value::Array(items) => items.iter().find_map(|inner| find(inner, key)),
        _ => None,
    }
}

impl Content {
    fn in_steps<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        self.steps.iter().find_map(|step| find(&step.op, key))
    }

    fn flags(&self, source_root: Option<PathBuf>) -> Flags {
        let deployments: Vec<Value> = self.steps.iter().filter_map(Step::deployment).collect();
        // A role that only some stacks have is their own, and in their files.
        let role = deployments.first().map(|first| &first["role"]);
        let role = role.filter(|role| deployments.iter().all(|it| it["role"] == **role));
        let mut changes = self.sections.iter().flat_map(|section| &section.changes);
        let own_regions = self.sections.iter().map(|section| &section.target);
        let mut own_regions = own_regions.filter(|it| !it.address.starts_with("cluster/"));
        let region = own_regions.next().map(|first| &first.region);
        Flags {
            read_only: changes.any(|it| it.notes.iter().any(|note| note.contains(READ_ONLY))),
            max_surge: self.in_steps("surge"),
            max_unavailable: self.in_steps("unavailable"),
            drain_timeout: self.in_steps("drainTimeout"),
            node_timeout: self.in_steps("joinTimeout"),
            region: region.filter(|first| own_regions.all(|it| it.region == **first)).cloned(),
            cfn_role_arn: role.and_then(Value::as_str).map(str::to_owned),
            template_bucket: deployments
                .iter()
                .find_map(|it| it["bucket"]["name"].as_str().map(str::to_owned)),
            source_root,
            ..Flags::default()
        }
    }

    fn sent(&self) -> Sent {
        let mut sent = Sent::default();
        for step in &self.steps {
            let addon = &step.op["eks"]["addon"];
            if addon["verb"]["update"]["has_values"] != false {
                sent.addon_values.extend(addon["settings"]["values"].as_str().map(str::to_owned));
            }
            let Some(deployment) = step.deployment() else { continue };
            let [name, template] =
                ["name", "template"].map(|key| deployment[key].as_str().unwrap_or_default());
            let key = (step.target.region.clone(), name.to_owned());
            match step.op.get("stack") {
                // A template with a secret default was left out.
                Some(_) if template.is_empty() => {}
                Some(_) => sent.templates.extend([(key, template.to_owned())]),
                None => sent.user_data.extend(user_data(template).map(|it| (key, it))),
            }
        }
        sent
    }
}

impl Step {
    fn deployment(&self) -> Option<Value> {
        find(&self.op, "deployment").or_else(|| find(&self.op, "deploy"))
    }
}

impl File {
    /// The same plan in the current format, with what its steps were to send in place of hashes.
    pub(super) fn upgraded(self) -> (format_2::File, Sent) {
        let File { account, files, source_root, plan } = self;
        let (flags, sent) = (plan.flags(source_root), plan.sent());
        let changes = plan.sections.into_iter().flat_map(|Section { target, changes }| {
            changes
                .into_iter()
                .map(move |it| ReviewedChange { region: target.region.clone(), ..it })
        });
        let revision = |it: Premise| Revision {
            name: it.name,
            is_group: it.target.address.starts_with("asg/"),
            region: it.target.region,
            revision: it.revision,
            role: None,
        };
        let file = format_2::File {
            header: Header::of_format(1),
            hashes: BTreeMap::new(),
            account,
            files,
            folder: None,
            flags,
            composition: Default::default(),
            remarks: Vec::new(),
            revisions: plan.premises.into_iter().map(revision).collect(),
            reviewed: Reviewed { salt: new_salt(), changes: changes.collect() },
        };
        (file, sent)
    }
}

/// The steps do not tell `--prune`, `--adopt` and `--update-ami`. Any mix of them that gives the
/// reviewed changes is as good as the one that was used.
pub(super) fn possible_options(known: PlanOptions, manifests: &Manifests) -> Vec<PlanOptions> {
    let has_nodes = !manifests.documents::<EksKind>().is_empty();
    let has_lists = has_nodes || !manifests.documents::<ClusterKind>().is_empty();
    let mixes = [0, 1, 2, 4, 3, 5, 6, 7].map(|bits| PlanOptions {
        prune: bits & 1 != 0,
        adopt: bits & 2 != 0,
        update_ami: bits & 4 != 0,
        ..known
    });
    mixes
        .into_iter()
        .filter(|it| (has_lists || !it.prune) && (has_nodes || !it.update_ami))
        .collect()
}

impl Sent {
    /// How the files, and the steps that are planned from them now, differ in what no change shows.
    pub(super) fn differences(&self, manifests: &Manifests, plan: &Plan) -> Vec<Difference> {
        let last_deployments = plan.0.steps.iter().filter_map(|step| {
            let Product { source: Source::Stack(name), template, .. } = step.op.work.product()?
            else {
                return None;
            };
            Some(((step.target.region.clone(), name), template))
        });
        let mut found = Vec::new();
        for (key, template) in last_deployments.collect::<BTreeMap<_, _>>() {
            if self.templates.get(&key).is_some_and(|then| then != template) {
                found.push(format!("stack {}: its template has changed", key.1));
            }
            if self
                .user_data
                .get(&key)
                .is_some_and(|then| Some(then) != user_data(template).as_ref())
            {
                found.push(format!("stack {}: its user data has changed", key.1));
            }
        }
        let texts: Vec<_> =
            manifests.documents::<EksKind>().iter().flat_map(|it| it.texts()).collect();
        if self.addon_values.iter().any(|it| !texts.contains(&it.as_str()) && it != "{}") {
            found.push("an add-on's values have changed".to_owned());
        }
        found.into_iter().map(Difference::more).collect()
    }
}

/// `reviewed` as it would be shown now: with the values hidden that `plan` hides, and newer defaults.
pub(super) fn as_shown_now(reviewed: &Reviewed, plan: &Plan) -> Reviewed {
    let changes = plan.sections().iter().flat_map(|section| {
        section
            .changes
            .iter()
            .map(|it| ((section.target.region.clone(), it.address.to_string()), it))
    });
    let (changes, mut reviewed): (BTreeMap<_, _>, _) = (changes.collect(), reviewed.clone());
    for then in &mut reviewed.changes {
        let now = changes.get(&(then.region.clone(), then.address.clone()));
        for field in now.into_iter().flat_map(|it| &it.fields) {
            let shown = ReviewedField::of(field, &reviewed.salt);
            match then.fields.iter_mut().find(|it| it.path == field.path) {
                Some(old) if shown.is_hidden() => *old = shown,
                None if then.action == Action::Create && NEWER_DEFAULTS.contains(&&*field.path) => {
                    then.fields.push(shown);
                }
                _ => {}
            }
        }
    }
    reviewed
}
