//! Steps inside the cluster, and letting in the roles of nodes that EKS does not manage.

use keelctl_nodes::ApiError;
use keelctl_plan::{Action, Address, Change, FieldChange, Input, StepId};

use crate::access::apply::PutEntry;
use crate::access::aws_auth::AwsAuth;
use crate::access::model::{Entry, principal};
use crate::access::spec::EntryType;
use crate::attached::apply::AttachOp;
use crate::attached::apply_inside::InsideOp;
use crate::attached::model::shown;
use crate::attached::observe_inside::Inside;
use crate::attached::plan::sources;
use crate::control_plane::planned::PlannedCluster;
use crate::plan::Planner;

impl<'a> Planner<'a> {
    /// `None` also for a cluster that does not exist yet.
    pub fn inside(&self) -> Option<&'a Inside> {
        self.seen.attached.inside.as_ref()?.as_ref().ok()
    }

    pub fn inside_error(&self) -> Option<&'a ApiError> {
        self.seen.attached.inside.as_ref()?.as_ref().err()
    }

    pub fn not_checked(&mut self, address: &Address) {
        if let Some(error) = self.inside_error() {
            self.draft.not_checked(address, format!("not checked, and not applied: {error}"));
        }
    }

    /// aws-auth, for a change at `address` that has to edit it. If its text is broken, the plan is refused.
    pub fn editable_auth(&mut self, address: &Address) -> Option<AwsAuth> {
        let auth = self.inside().map_or_else(|| Ok(AwsAuth::default()), |it| it.aws_auth.clone());
        auth.map_err(|reason| {
            self.refuse(
                address,
                reason,
                "Repair it with `kubectl -n kube-system edit configmap aws-auth`.",
            )
        })
        .ok()
    }

    /// A step that does `verb` to the thing at `address` through the Kubernetes API.
    pub fn inside_step(
        &mut self,
        ground: &PlannedCluster,
        (address, verb): (&Address, &str),
        after: impl IntoIterator<Item = StepId>,
        op: InsideOp,
    ) -> StepId {
        self.guard_first_access(address);
        self.draft.needs_kubernetes(address, "it is changed inside the cluster");
        let after: Vec<_> = after
            .into_iter()
            .chain(ground.ready.clone())
            .chain(self.ledger.doorway.clone())
            .collect();
        self.attach(format!("{verb} {}", self.label(address)), after, AttachOp::Inside(op))
    }

    fn has_node_row(&self, role: &str) -> bool {
        let auth = self.inside().and_then(|inside| inside.aws_auth.as_ref().ok());
        auth.and_then(|auth| auth.row(&principal(role))).is_some_and(|row| row.is_for_nodes())
    }

    /// Lets the nodes of `role` join, as a change at `address`, unless they may already. Gives the
    /// step after which they may.
    pub fn admit_nodes(
        &mut self,
        ground: &PlannedCluster,
        address: &Address,
        role: &Input,
        is_windows: bool,
        after: Vec<StepId>,
    ) -> Option<StepId> {
        let known = if let Input::Known(arn) = role { Some(arn.as_str()) } else { None };
        if let Some(arn) = known {
            if let Some(step) = self.ledger.entries.get(&principal(arn)) {
                return step.clone();
            }
            let has_row = ground.authentication.has_aws_auth() && self.has_node_row(arn);
            if has_row
                || self.seen.attached.entries.keys().any(|it| principal(it) == principal(arn))
            {
                return None;
            }
        }
        let by_entry = ground.authentication.has_access_entries();
        if !by_entry && self.inside_error().is_some() && known.is_some() && after.is_empty() {
            self.not_checked(address);
            return None;
        }
        let way = if by_entry { "an access entry" } else { "a row of aws-auth" };
        let field = FieldChange::new("role", None::<&str>, shown(role));
        self.change(
            Change::new(address.clone(), Action::Create)
                .with_fields(vec![field])
                .note(format!("{way} lets its nodes join")),
        );
        let after = after.into_iter().chain(sources([role]));
        let step = if by_entry {
            let entry_type = if is_windows { EntryType::Ec2Windows } else { EntryType::Ec2Linux };
            let put = PutEntry::new(role.clone(), Entry { entry_type, ..Entry::default() });
            self.attach(
                format!("create {}", self.label(address)),
                after.chain(ground.ready.clone()),
                AttachOp::PutEntry(put),
            )
        } else {
            self.editable_auth(address)?;
            self.inside_step(
                ground,
                (address, "create"),
                after,
                InsideOp::AdmitNodes { role: role.clone(), is_windows },
            )
        };
        self.ledger.entries.extend(known.map(|arn| (principal(arn), Some(step.clone()))));
        Some(step)
    }

    /// Takes away what [`Self::admit_nodes`] or eksctl gave a role outside any stack, as a change at
    /// `address`. The caller knows that no other group has the role.
    pub fn dismiss_nodes(
        &mut self,
        ground: &PlannedCluster,
        address: &Address,
        role: &str,
        after: Vec<StepId>,
    ) -> Option<StepId> {
        let is_declared = self
            .cluster
            .config
            .mappings()
            .iter()
            .any(|it| it.arn.as_deref() == Some(&principal(role)));
        let has_stack = self.stack_of(&crate::attached::part::Part::access_entry(role)).is_some();
        if is_declared || has_stack || self.ledger.entries.insert(principal(role), None).is_some() {
            return None;
        }
        let mut last = None;
        if self
            .seen
            .attached
            .entries
            .get(role)
            .is_some_and(|it| it.model.entry_type != EntryType::Standard)
        {
            let op = AttachOp::DeleteEntry { principal: role.to_owned() };
            last = Some(self.attach(format!("delete {}", self.label(address)), after.clone(), op));
        }
        if ground.authentication.has_aws_auth() && self.has_node_row(role) {
            let op = InsideOp::EditAuth {
                put: Vec::new(),
                remove: vec![principal(role)],
                declared: Default::default(),
            };
            last = Some(self.inside_step(
                ground,
                (address, "unmap"),
                after.into_iter().chain(last),
                op,
            ));
        }
        if last.is_some() {
            self.change(
                Change::new(address.clone(), Action::Delete)
                    .note(format!("{role} may no longer join")),
            );
        }
        last
    }
}
