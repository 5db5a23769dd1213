//! Joins the node groups to the planner of access, so that neither feature imports the other.

use keelctl_plan::{Address, Input, Refusal, StepId, listed};

use crate::access::observe::LiveAccess;
use crate::access::plan::node_roles::NodeRoles;
use crate::access::plan::planned::PlannedAccess;
use crate::iam::principal;
use crate::nodegroup::model::node_role::NodeRoleSource;
use crate::nodegroup::observe::group::LiveGroup;
use crate::nodegroup::observe::references::References;
use crate::nodegroup::plan::access::NodeAccess;
use crate::nodegroup::plan::lookup::{is_declared, is_pruned, role_of};
use crate::nodegroup::template::ids::{NODE_ROLE, NODE_ROLE_OUTPUT};
use crate::template::read;
use crate::{Context, Draft};

/// Which groups have which roles, now and once the plan is applied.
pub fn node_roles(cx: Context, references: &References) -> NodeRoles {
    let (mut roles, specs) = (NodeRoles::default(), || cx.cluster.groups().map(|(_, spec)| spec));
    let mut keep = |role: &str, group: &String| {
        roles.staying.entry(principal(role)).or_insert_with(|| group.clone());
    };
    for spec in specs() {
        references.role_of(&NodeRoleSource::of(&spec.iam())).inspect(|it| keep(it, &spec.name));
    }
    for group in &cx.live.groups {
        let Some(role) = role_of(references, group) else { continue };
        roles.live.insert(principal(role));
        let owns_role = group.template(cx.templates).is_some_and(|it| read::has(it, NODE_ROLE));
        // A declared group keeps a role that its own stack made, and no other that its file omits.
        let stays = match specs().find(|it| it.name == group.declared_name) {
            Some(spec) => NodeRoleSource::of(&spec.iam()).is_in_stack() && owns_role,
            None => !is_pruned(cx, group),
        };
        if stays {
            keep(role, &group.declared_name);
        }
    }
    for group in &cx.live.stackless_groups {
        roles.live.insert(principal(&group.role));
        keep(&group.role, &group.name);
    }
    roles
}

/// Why aws-auth may not end. A declared group gets its access entry from this plan, but no other.
pub fn stranded_nodes(cx: Context, live: &LiveAccess) -> Option<Refusal> {
    let has_entry = |group: &LiveGroup| {
        group.output(NODE_ROLE_OUTPUT).is_some_and(|role| live.entry(role).is_some())
    };
    let groups = cx.live.groups.iter().filter(|it| !it.is_managed() && it.may_hold_nodes());
    let stranded = groups.filter(|it| !is_declared(cx, it) && !has_entry(it));
    let names = listed(stranded.map(|it| &it.declared_name));
    let reason = format!(
        "the authentication mode API ends aws-auth, and the nodes of {names} have no access entry"
    );
    let hint = "Add those groups to the files, and they get one.";
    (!names.is_empty()).then(|| Refusal::new(&cx.address(), reason, hint))
}

impl NodeAccess for PlannedAccess<'_> {
    fn admit(
        &mut self,
        draft: &mut Draft,
        address: &Address,
        role: &Input,
        is_windows: bool,
    ) -> Option<StepId> {
        self.admit_nodes(draft, address, role, is_windows, Vec::new())
    }

    fn dismiss(
        &mut self,
        draft: &mut Draft,
        address: &Address,
        role: &str,
        after: Vec<StepId>,
    ) -> Option<StepId> {
        self.dismiss_nodes(draft, address, role, after)
    }

    fn caller_ready(&self) -> Vec<StepId> {
        self.caller_ready.clone()
    }
}
