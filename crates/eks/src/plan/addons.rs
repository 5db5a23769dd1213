//! Planning the default add-ons.
//!
//! They belong to a cluster's creation: its template lists them, and a tag on the cluster says that
//! they were all made. So an interrupted create is finished, and one that a user removes stays away.

use keelctl_manifest::FieldPath;
use keelctl_plan::{Action, Change, FieldChange, StepId};

use super::group::Nodes;
use super::{Ground, Planner};
use crate::Op;
use crate::apply::{AddonOp, AddonVerb};
use crate::names;

/// These run on every node, so they are healthy even with none.
const DAEMONS: [&str; 2] = ["vpc-cni", "kube-proxy"];

/// eksctl's default add-ons.
pub fn default_addons(region: &str) -> Vec<&'static str> {
    let has_metrics_server = matches!(keelctl_aws::partition(region), "aws" | "aws-eusc");
    DAEMONS
        .into_iter()
        .chain(["coredns"])
        .chain(has_metrics_server.then_some("metrics-server"))
        .collect()
}

impl Planner<'_> {
    pub(super) fn addons(&mut self, ground: &Ground) -> Vec<StepId> {
        default_addons(self.cluster.region())
            .into_iter()
            .filter_map(|name| self.addon(ground, name))
            .collect()
    }

    fn addon(&mut self, ground: &Ground, name: &str) -> Option<StepId> {
        let live = self.seen.live.addons.iter().find(|addon| addon.name == name);
        let versions = self.seen.catalog.addons.get(&(name.to_owned(), ground.version));
        let is_owed = ground.owed_addons.iter().any(|owed| owed == name);
        let (verb, action, word) = match live {
            None if is_owed => (AddonVerb::Create, Action::Create, "create"),
            Some(live) if is_owed && live.status == "CREATE_FAILED" => {
                (AddonVerb::Recreate, Action::Replace, "create")
            }
            Some(live)
                if ground.is_version_named
                    && versions.is_some_and(|it| !it.compatible.contains(&live.version)) =>
            {
                (AddonVerb::Update, Action::Update, "update")
            }
            _ => return None,
        };
        let Some(version) = versions.and_then(|versions| versions.default.clone()) else {
            let message = format!("EKS has no {name} add-on for Kubernetes {}", ground.version);
            self.fault(&FieldPath::dotted("metadata.version"), message, "Choose another version.");
            return None;
        };
        let field =
            FieldChange::new("version", live.map(|live| live.version.as_str()), version.as_str());
        let mut change = Change::new(names::addon_address(self.cluster.name(), name), action)
            .with_fields(vec![field]);
        match verb {
            AddonVerb::Create => {}
            AddonVerb::Recreate => {
                change.notes.push("its creation failed: it is deleted and made again".to_owned())
            }
            AddonVerb::Update => {
                change.notes.push(format!("EKS does not support the old one on {}", ground.version))
            }
        }
        self.change(change);
        let awaits_health = DAEMONS.contains(&name);
        let op = AddonOp {
            cluster: self.cluster.name().to_owned(),
            name: name.to_owned(),
            version,
            verb,
            awaits_health,
        };
        Some(self.step(format!("{word} add-on {name}"), ground.ready.clone(), Op::Addon(op)))
    }

    /// Waits for the add-ons that need a node, and records that none is owed any more.
    pub(super) fn finish_addons(&mut self, ground: &Ground, made: Vec<StepId>, groups: &[Nodes]) {
        if ground.owed_addons.is_empty() {
            return;
        }
        let address = self.address();
        if made.is_empty() {
            self.change(
                Change::new(address.join("addon"), Action::Update)
                    .note("see the default add-ons to the end"),
            );
        }
        let host = groups.iter().find(|nodes| nodes.takes_any_pod);
        let (awaited, pending): (Vec<String>, Vec<String>) = ground
            .owed_addons
            .iter()
            .cloned()
            .partition(|name| host.is_some() || DAEMONS.contains(&name.as_str()));
        for name in pending {
            self.notice(
                &names::addon_address(self.cluster.name(), &name),
                "cannot run until there is an untainted node",
            );
        }
        let after = made
            .into_iter()
            .chain(host.map(|nodes| nodes.ready.clone()))
            .chain(ground.ready.clone());
        self.step(
            "check add-ons",
            after,
            Op::FinishAddons { cluster: self.cluster.name().to_owned(), awaited },
        );
    }
}
