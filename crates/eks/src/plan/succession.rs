//! Handing a group's work over to its successor.

use keelctl_plan::{Action, Change, FieldChange, StepId, count};
use serde_json::Value;

use super::group::Running;
use super::{Ground, Planner};
use crate::Op;
use crate::apply::{Adjustment, NodeOp, Pool, Tuning};
use crate::model::{GroupModel, NodeRoleSource};
use crate::names::tag;
use crate::spec::GroupKind;
use crate::template;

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

    /// Says of each kind of thing that others added whether `heir` gets it.
    fn fate_of_additions(&self, cluster: &str, heir: &GroupModel) -> Vec<String> {
        let kinds = [
            (
                (self.additions() != Adjustment::default())
                    .then(|| "labels, taints and tags".into()),
                heir.fixed.is_managed(),
            ),
            (
                (self.fleet_additions(cluster) != Tuning::default())
                    .then(|| "Auto Scaling tags and load balancers".into()),
                true,
            ),
            (
                self.live.added_policies.as_ref().map(|it| format!("policies ({})", it.names())),
                heir.fixed.role.is_in_stack(),
            ),
        ];
        let lost = self.lost_with_fleet().into_iter().map(|what| (Some(what), false));
        let note = |(what, is_copied): (Option<String>, bool)| {
            let fate = if is_copied { "copied over" } else { "not copied" };
            Some(format!("the {} that others added are {fate}", what?))
        };
        kinds.into_iter().chain(lost).filter_map(note).collect()
    }
}

impl<'a> Planner<'a> {
    /// A successor's template is the old one patched, so that what was added by hand carries over.
    pub(super) fn succession(
        &mut self,
        ground: &Ground,
        old: &Running<'a>,
        model: &GroupModel,
        lists_types: bool,
    ) -> (Change, Value) {
        let (address, layout, site) =
            (self.group_address(&model.name), &ground.layout, ground.site());
        let rendered = model.render(&site);
        let mut template =
            self.patched(&address, &old.live.stack, &old.applied.render(&site), &rendered);
        template::start_afresh(&mut template, &rendered);
        if matches!(model.fixed.role, NodeRoleSource::Named(_))
            && model.fixed.role == old.applied.fixed.role
        {
            let hint = "Change iam.instanceRoleName with this edit, or remove it.";
            self.refuse(
                &address,
                "its successor needs a role of its own, and cannot have the same name for it",
                hint,
            );
        }

        let mut now = old.applied.clone();
        now.config.scaling = old.sizes;
        let image = if model.fixed.ami_type.is_some() && model.pins.release.is_none() {
            ", on the newest AMI"
        } else {
            ""
        };
        let nodes = count(old.sizes.size() as usize, "node");
        let mut change = Change::new(address, Action::Replace)
            .with_fields(now.fields(layout, lists_types).diff(&model.fields(layout, lists_types)))
            .note(format!(
                "{} first{image}; then {} and its {nodes} drained and removed",
                model.actual_name, old.live.actual_name
            ));
        change.notes.extend(match (old.applied.fixed.role.is_in_stack(), old.live.is_managed) {
            (true, true) => Some(
                "the node role's ARN and the eks.amazonaws.com/nodegroup label change".to_owned(),
            ),
            (true, false) => Some("the node role's ARN changes".to_owned()),
            (false, true) => Some("the eks.amazonaws.com/nodegroup label changes".to_owned()),
            (false, false) => None,
        });
        let version = old.live.eks.as_ref().and_then(|eks| eks.version);
        let behind =
            version.filter(|version| *version != ground.version && model.fixed.ami_type.is_some());
        change.fields.extend(behind.map(|version| {
            FieldChange::new("version", version.to_string(), ground.version.to_string())
        }));
        change.notes.extend(old.fate_of_additions(self.cluster.name(), model));
        (change, template)
    }

    /// Gives `heir` what others added to `old`.
    pub(super) fn pass_on_additions(
        &mut self,
        old: &Running<'a>,
        (heir, model): (&Pool, &GroupModel),
        after: Option<StepId>,
    ) -> Option<StepId> {
        let (adjustment, tuning) = (old.additions(), old.fleet_additions(&heir.cluster));
        let adjusts = heir.kind == GroupKind::Managed && adjustment != Adjustment::default();
        let (cluster, group) = (heir.cluster.clone(), heir.name.clone());
        let policies = old.live.added_policies.clone().filter(|_| model.fixed.role.is_in_stack());
        let ops = [
            ("settings", adjusts.then_some(Op::AdjustGroup { cluster, group, adjustment })),
            (
                "attachments",
                (tuning != Tuning::default())
                    .then(|| Op::Nodes { pool: heir.clone(), op: NodeOp::Tune(tuning) }),
            ),
            (
                "policies",
                policies.map(|policies| Op::CopyPolicies { policies, heir: heir.clone() }),
            ),
        ];
        let ops = ops.into_iter().filter_map(|(what, op)| Some((what, op?)));
        ops.fold(after, |after, (what, op)| {
            Some(self.step(format!("copy others' {what} from {}", old.live.actual_name), after, op))
        })
    }
}
