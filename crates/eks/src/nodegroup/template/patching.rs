//! Corrections to a deployed template after it was patched. A patch makes only the difference
//! between two models, which is not enough where order matters or eksctl wrote something harmful.

use serde_json::{Value, json};

use super::ids::{
    GROUP, LAUNCH_VERSION_OUTPUT, SCALING_GROUP, SSH_GROUP, group_id, kind_of, launch_template_id,
};
use super::launch::launch_data;
use crate::nodegroup::spec::GroupKind;
use crate::template::{attribute, read, reference};

const MANAGED_LAUNCH_TEMPLATE: &str = launch_template_id(GroupKind::Managed);

/// Copies a value whole from `rendered`. `pointer` starts at the group's resource.
fn take_over(template: &mut Value, rendered: &Value, pointer: &str) {
    let pointer = format!("/Resources/{}{pointer}", group_id(kind_of(template)));
    let Some((parent, key)) = pointer.rsplit_once('/') else { return };
    let Some(parent) = template.pointer_mut(parent).and_then(Value::as_object_mut) else { return };
    match rendered.pointer(&pointer) {
        Some(value) => parent.insert(key.to_owned(), value.clone()),
        None => parent.shift_remove(key),
    };
}

/// Makes the old group's patched template fit for its successor, by dropping all that is pinned to
/// the old nodes. `rendered` is the successor's template as keelctl alone would write it.
pub fn unpin_for_successor(template: &mut Value, rendered: &Value) {
    drop_unused_ssh_group(template);
    let pinned: &[&str] = match kind_of(template) {
        GroupKind::Managed => {
            &["LaunchTemplate", "ScalingConfig", "InstanceTypes", "Version", "ReleaseVersion"]
        }
        GroupKind::SelfManaged => {
            &["MinSize", "MaxSize", "DesiredCapacity", "MixedInstancesPolicy"]
        }
    };
    pinned.iter().for_each(|key| take_over(template, rendered, &format!("/Properties/{key}")));
    remove_update_policy(template, rendered);
    add_launch_version_output(template);
}

/// Whether CloudFormation would replace the nodes by itself, which it does with no drain.
pub fn has_update_policy(template: &Value) -> bool {
    !template["Resources"][SCALING_GROUP]["UpdatePolicy"].is_null()
}

/// CloudFormation takes this only together with another change, so our record is written too.
pub fn remove_update_policy(template: &mut Value, rendered: &Value) {
    take_over(template, rendered, "/UpdatePolicy");
    let id = group_id(kind_of(rendered));
    if let Some(group) = template.pointer_mut(&format!("/Resources/{id}")) {
        group["Metadata"]["keelctl"] = rendered["Resources"][id]["Metadata"]["keelctl"].clone();
    }
}

/// A patch takes a list for a set, but the order of instance types is their priority.
pub fn order_instance_types(template: &mut Value, rendered: &Value) {
    take_over(template, rendered, "/Properties/MixedInstancesPolicy/LaunchTemplate/Overrides");
}

/// Readies a managed group's template for an edit of its launch template. The edit itself must
/// roll no node, and must leave running nodes the security group that they have.
pub fn hold_nodes(template: &mut Value, deployed: &Value, live_version: u64) {
    add_launch_version_output(template);
    let version =
        template.pointer_mut(&format!("/Resources/{GROUP}/Properties/LaunchTemplate/Version"));
    if let Some(version) = version.filter(|version| version.is_object()) {
        *version = live_version.to_string().into();
    }
    if read::has(deployed, SSH_GROUP) && !read::has(template, SSH_GROUP) {
        template["Resources"][SSH_GROUP] = deployed["Resources"][SSH_GROUP].clone();
    }
}

/// eksctl's templates lack this output.
pub fn add_launch_version_output(template: &mut Value) {
    if read::has(template, MANAGED_LAUNCH_TEMPLATE) {
        template["Outputs"][LAUNCH_VERSION_OUTPUT] =
            json!({"Value": attribute(MANAGED_LAUNCH_TEMPLATE, "LatestVersionNumber")});
    }
}

/// Drops the SSH security group if only nodes from an earlier launch template use it. True if it did.
pub fn drop_unused_ssh_group(template: &mut Value) -> bool {
    let is_used = launch_data(template).to_string().contains(&reference(SSH_GROUP).to_string());
    let resources =
        template.get_mut("Resources").and_then(Value::as_object_mut).filter(|_| !is_used);
    resources.is_some_and(|resources| resources.shift_remove(SSH_GROUP).is_some())
}
