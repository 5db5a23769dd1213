//! Comparing the roles of the cluster's stacks with IAM. What a role lacks is put back before all
//! else, since any step may rely on it. What others added is listed, and stays.

use keelctl_plan::{Action, Address, Change, FieldChange, listed};
use keelctl_stack::LiveStack;
use serde_json::{Value, json};

use super::apply::{Creation, Restoration, StaleEntry};
use super::declared_roles::DeclaredRole;
use super::observe::{LiveRole, StackRole, policy_name};
use super::policies;
use crate::access::model::Entry;
use crate::access::spec::EntryType;
use crate::apply::Op;
use crate::attached::apply::AttachOp;
use crate::attached::part::Part;
use crate::attached::side_stacks::Trust;
use crate::control_plane::template::roles::{AUTO_MODE_ROLE, FARGATE_ROLE};
use crate::live::cluster::Live;
use crate::names;
use crate::nodegroup::model::node_role::name_in_arn;
use crate::plan::Planner;

const AS_IN_STACK: &str = "as in its stack";

/// The address of a role in one of a cluster's stacks.
pub fn role_address(cluster: &str, live: &Live, stack: &LiveStack, id: &str) -> Address {
    match (live.groups.iter().find(|it| it.stack.id == stack.id), Part::of(stack, cluster)) {
        (Some(group), _) => names::group_address(cluster, &group.declared_name).join("role"),
        (None, Some(part)) if part.is_role() => part.address(cluster),
        (None, Some(part)) => part.address(cluster).join("role"),
        (None, None) => names::cluster_address(cluster).join("role").join(id),
    }
}

fn fields(it: &Restoration, live: &LiveRole) -> Vec<FieldChange> {
    let restored = |path: String, now: Option<&str>| FieldChange::new(path, now, AS_IN_STACK);
    let attached = it.attach.iter().map(|arn| format!("policies.{}", policy_name(arn)));
    let put = it.put.keys().map(|name| {
        restored(format!("policies.{name}"), live.inline.contains_key(name).then_some("edited"))
    });
    let removed = it.remove.iter().map(|name| format!("policies.{name}"));
    let boundary = it.boundary.as_deref();
    (attached.map(|path| FieldChange::new(path, Value::Null, "attached")))
        .chain(put)
        .chain(removed.map(|path| FieldChange::new(path, "left by a failed cleanup", Value::Null)))
        .chain((!it.trust.is_empty()).then(|| restored("trustPolicy".to_owned(), Some("edited"))))
        .chain(
            it.stale_entry.iter().map(|_| {
                FieldChange::new("accessEntry", "of the role that was deleted", "made again")
            }),
        )
        .chain(
            boundary.map(|arn| FieldChange::new("permissionsBoundary", live.boundary.clone(), arn)),
        )
        .chain(
            it.profiles
                .iter()
                .map(|name| FieldChange::new("instanceProfile", Value::Null, name.as_str())),
        )
        .collect()
}

/// A trust policy's statements by meaning. IAM gives each an empty `Sid`.
fn trust_meaning(document: &Value) -> Value {
    let mut statements = policies::statements_of(document).to_vec();
    statements
        .iter_mut()
        .filter_map(Value::as_object_mut)
        .for_each(|it| drop(it.shift_remove("Sid")));
    policies::meaning(&json!(statements))
}

impl Planner<'_> {
    pub fn restore_roles(&mut self) {
        let (seen, cluster) = (self.seen, self.cluster.name());
        let mut steps = Vec::new();
        for role in &seen.roles {
            let Some(planned) = self.planned_role(role) else { continue };
            let address = role_address(cluster, &seen.live, &role.stack, &planned.logical_id);
            if let Some(restoration) = self.restoration(&address, role, &planned) {
                let op = Box::new(AttachOp::RestoreRole(restoration));
                let op = Op::Attach { cluster: cluster.to_owned(), op };
                steps.push((format!("restore role {}", role.name), op));
            }
        }
        self.draft.begin_with(steps);
    }

    /// The role as this plan leaves it in its stack. `None` if it goes, or nothing uses it.
    fn planned_role(&self, role: &StackRole) -> Option<DeclaredRole> {
        let stack = &role.stack;
        let is_idle = Part::of(stack, self.cluster.name()).is_some()
            && !self.ledger.claimed.contains(&stack.name)
            && !self.ledger.roles_in_use.iter().any(|arn| name_in_arn(arn) == role.name);
        let is_deleted = self
            .draft
            .steps()
            .iter()
            .filter_map(|it| it.op.deletion())
            .any(|it| it.stack.id == stack.id);
        if is_idle || is_deleted || self.seen.live.control_plane.is_none() {
            return None;
        }
        role.declared.kept_in(&self.draft.template_of(stack), &role.refs)
    }

    /// Shows how a role differs from its stack, and gives what is done about it.
    fn restoration(
        &mut self,
        address: &Address,
        role: &StackRole,
        planned: &DeclaredRole,
    ) -> Option<Restoration> {
        let (live, creation) = match &role.live {
            Ok(Some(live)) => (live.clone(), None),
            Ok(None) => (LiveRole::default(), Some(self.creation(address, role)?)),
            Err(error) => {
                self.draft.not_checked(address, format!("not compared with IAM: {error}"));
                return None;
            }
        };
        let found = role.differences(&live, planned);
        if !found.added.is_empty() {
            self.notice(address, format!("others gave it {}; left as it is", listed(&found.added)));
        }
        if creation.is_none() && found.trust.is_empty() {
            self.check_trust(address, role, &live, planned);
        }
        let it = Restoration {
            role: role.name.clone(),
            trust: if creation.is_some() { Vec::new() } else { found.trust },
            boundary: if creation.is_some() {
                role.declared.boundary.clone()
            } else {
                found.boundary
            },
            creation,
            stale_entry: live
                .has_stale_entry
                .then(|| StaleEntry { principal: live.arn.clone(), usual: self.usual_entry(role) }),
            attach: found.detached,
            put: found.inline,
            profiles: found.profiles,
            remove: found.abandoned,
        };
        let (action, note) = match (&it.creation, fields(&it, &live).is_empty()) {
            (Some(_), _) => (Action::Create, "was deleted outside its stack, and is made again"),
            (None, false) => (Action::Update, "differs from its stack"),
            (None, true) => return None,
        };
        let change = Change::new(address.clone(), action).with_fields(fields(&it, &live));
        self.draft.amend(change.note(format!("{} {note}", role.name)));
        Some(it)
    }

    fn creation(&mut self, address: &Address, role: &StackRole) -> Option<Creation> {
        let Some(trust) = role.declared.trust.clone() else {
            let reason = format!(
                "{} was deleted, and only CloudFormation can work out its trust policy",
                role.name
            );
            let hint =
                format!("Make it again under that name, as stack {} has it.", role.stack.name);
            self.refuse(address, reason, hint);
            return None;
        };
        let control_plane = self.seen.live.control_plane.as_ref();
        Some(Creation {
            path: role.declared.path.clone(),
            trust,
            tags: role.stack.tags.clone().into_iter().chain(role.declared.tags.clone()).collect(),
            may_have_entry: control_plane
                .is_some_and(|it| it.settings.authentication.has_access_entries()),
        })
    }

    /// The entry that EKS makes by itself for a role. The plan sees to those that keelctl makes.
    fn usual_entry(&self, role: &StackRole) -> Option<Entry> {
        let of_type = |entry_type| Entry { entry_type, ..Entry::default() };
        let mut groups = self.seen.live.eks_groups();
        if let Some(group) = groups.find(|it| name_in_arn(&it.role) == role.name) {
            let is_windows = group.ami_type.as_ref().is_some_and(|it| it.starts_with("WINDOWS"));
            let entry_type = if is_windows { EntryType::Ec2Windows } else { EntryType::Ec2Linux };
            return Some(of_type(entry_type));
        }
        match role.declared.logical_id.as_str() {
            FARGATE_ROLE => Some(of_type(EntryType::FargateLinux)),
            AUTO_MODE_ROLE => {
                let partition = keelctl_aws::partition(self.cluster.region());
                let policy = format!(
                    "arn:{partition}:eks::aws:cluster-access-policy/AmazonEKSAutoNodePolicy"
                );
                let policies = [(policy, Default::default())].into();
                Some(Entry { policies, ..of_type(EntryType::Ec2) })
            }
            _ => None,
        }
    }

    /// An edit may be someone's way of narrowing it, so only a lost principal is put back.
    fn check_trust(
        &mut self,
        address: &Address,
        role: &StackRole,
        live: &LiveRole,
        planned: &DeclaredRole,
    ) {
        let Some(trust) = planned.trust.as_ref().filter(|_| planned.trust == role.declared.trust)
        else {
            return;
        };
        if trust_meaning(trust) != trust_meaning(&live.trust) {
            self.notice(address, "its trust policy was edited outside its stack; left as it is");
        }
        if let Some(Part::AddonRole(addon)) = Part::of(&role.stack, self.cluster.name())
            && Trust::is_open_to_all(trust)
            && Trust::is_open_to_all(&live.trust)
        {
            let accounts = json!(self.accounts_of(&addon));
            let message = format!(
                "trusts every service account, so any pod can assume it; to narrow it, give the add-on `trustedServiceAccounts: {accounts}`"
            );
            self.notice(address, message);
        }
    }
}
