//! Handing a group's work over to its successor.

use keelctl_plan::{Action, Change, FieldChange, count};
use serde_json::Value;

use super::edit::with_sizes;
use super::group::Running;
use crate::control_plane::planned::PlannedCluster;
use crate::nodegroup::model::group::GroupModel;
use crate::nodegroup::model::node_role::NodeRoleSource;
use crate::plan::Planner;

impl<'a> Planner<'a> {
    /// A successor's template is the old one patched, so that what was added by hand carries over.
    pub fn succession(
        &mut self,
        ground: &PlannedCluster,
        old: &Running<'a>,
        model: &GroupModel,
        lists_types: bool,
    ) -> (Change, Value) {
        let (address, layout, site) =
            (self.group_address(&model.name), &ground.layout, ground.site());
        let rendered = model.render(&site);
        let mut template =
            self.draft.patched(&address, &old.live.stack, &old.applied.render(&site), &rendered);
        crate::nodegroup::template::group::start_afresh(&mut template, &rendered);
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
        (with_sizes(change, old.sizes, model.config.scaling), template)
    }
}
