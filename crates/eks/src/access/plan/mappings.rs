//! `iamIdentityMappings`: rows of the aws-auth ConfigMap, among those of others.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_plan::{Action, Address, Change, FieldChange};

use super::node_access::{Dismissal, Holders};
use crate::access::aws_auth::AwsAuth;
use crate::access::model::{Mapping, principal};
use crate::access::spec::IdentityMapping;
use crate::attached::apply_inside::InsideOp;
use crate::attached::spec::filled;
use crate::control_plane::planned::PlannedCluster;
use crate::inside::EMR;
use crate::plan::Planner;

impl Planner<'_> {
    fn row_address(&self, subject: &str) -> Address {
        let short = subject.splitn(5, ':').last().unwrap_or(subject);
        self.item_address("mapping", &short.replace(':', "/"))
    }

    fn row(&self, spec: &IdentityMapping) -> Mapping {
        if spec.service_name.is_some() {
            let account = self.seen.attached.caller.as_ref().map_or("", |it| &it.account);
            let partition = keelctl_aws::partition(self.cluster.region());
            let subject =
                format!("arn:{partition}:iam::{account}:role/AWSServiceRoleForAmazonEMRContainers");
            return Mapping { subject, username: Some(EMR.to_owned()), groups: BTreeSet::new() };
        }
        Mapping {
            subject: filled(&spec.arn).or(filled(&spec.account)).unwrap_or_default().to_owned(),
            username: filled(&spec.username).map(str::to_owned),
            groups: spec.groups.iter().flatten().cloned().collect(),
        }
    }

    /// The row that counts for each subject, with whether it has to be the only one.
    fn wanted_rows(&mut self) -> BTreeMap<String, (Mapping, bool)> {
        let mut wanted = BTreeMap::new();
        for spec in self.cluster.config.mappings().iter() {
            let (row, is_only) = (self.row(spec), spec.no_duplicate_arns == Some(true));
            let address = self.row_address(&row.subject);
            let earlier = wanted.insert(row.subject.clone(), (row.clone(), is_only));
            match earlier.filter(|(earlier, _)| *earlier != row) {
                Some((_, was_only)) if is_only || was_only => self.refuse(
                    &address,
                    "the files map it twice, and noDuplicateARNs forbids that",
                    "Keep one row.",
                ),
                Some(_) => {
                    self.notice(&address, "is mapped twice in the files; the last row counts")
                }
                None => {}
            }
        }
        wanted
    }

    pub fn identity_mappings(&mut self, ground: &PlannedCluster) {
        let (list, address) = (self.cluster.config.mappings(), self.address().join("aws-auth"));
        if !list.is_given() {
            return;
        }
        if !ground.authentication.has_aws_auth() {
            if list.iter().next().is_some() {
                let hint = "Move iamIdentityMappings to accessConfig.accessEntries.";
                self.refuse(
                    &address,
                    "the cluster's authentication mode, API, ignores aws-auth",
                    hint,
                );
            }
            return;
        }
        if self.inside_error().is_some() {
            if self.options.prune {
                self.draft.needs_kubernetes(&address, "--prune would remove rows from it");
            }
            return self.not_checked(&address);
        }
        let Some(auth) = self.editable_auth(&address) else { return };
        let wanted = self.wanted_rows();
        let put: Vec<_> = wanted
            .values()
            .filter(|(row, is_only)| self.put_row(&auth, row, *is_only))
            .map(|(row, _)| row.clone())
            .collect();
        let subjects: BTreeSet<_> = auth
            .rows
            .iter()
            .map(|row| &row.subject)
            .filter(|it| !wanted.contains_key(*it))
            .collect();
        let dropped: Vec<_> = subjects
            .into_iter()
            .filter_map(|it| auth.row(it))
            .filter(|row| self.drops_row(&auth, row))
            .map(|row| row.subject.clone())
            .collect();
        // Nodes keep their row until they have gone, or have an access entry.
        let (remove, late): (Vec<_>, Vec<_>) =
            dropped.into_iter().partition(|it| self.holders(it) == Holders::Nobody);
        let declared: BTreeSet<String> = wanted.into_keys().collect();
        if !put.is_empty() || !remove.is_empty() {
            let declared = declared.iter().chain(&late).cloned().collect();
            self.inside_step(
                ground,
                (&address, "edit"),
                [],
                InsideOp::EditAuth { put, remove, declared },
            );
        }
        if !late.is_empty() {
            self.ledger.dismissals.push(Dismissal::Rows { remove: late, declared });
        }
        self.emr_namespaces(ground);
    }

    fn has_entry(&self, subject: &str) -> bool {
        self.ledger.entries.contains_key(subject)
            || self.seen.attached.entries.keys().any(|it| principal(it) == subject)
    }

    /// Shows the change to a declared row, and says whether there is one.
    fn put_row(&mut self, auth: &AwsAuth, row: &Mapping, is_only: bool) -> bool {
        let address = self.row_address(&row.subject);
        let Some(live) = auth.row(&row.subject) else {
            self.change(Change::new(address, Action::Create).with_fields(row.fields().added()));
            return true;
        };
        let mut fields = live.fields().diff(&row.fields());
        let count = auth.rows.iter().filter(|it| it.subject == row.subject).count();
        if count > 1 && (is_only || !fields.is_empty()) {
            fields.push(FieldChange::new("rows", count, 1));
        }
        if fields.is_empty() {
            return false;
        }
        let is_needed = !auth.ours.contains(&row.subject)
            || (self.holders(&row.subject) != Holders::Nobody && !self.has_entry(&row.subject));
        if live.is_for_nodes() && !row.is_for_nodes() && is_needed {
            self.refuse(
                &address,
                "nodes join the cluster through its present row",
                "Use another role.",
            );
        }
        self.guard_row(&address, live, Some(row));
        self.change(Change::new(address, Action::Update).with_fields(fields));
        true
    }

    /// Shows what becomes of an undeclared row, and says whether it is removed.
    fn drops_row(&mut self, auth: &AwsAuth, row: &Mapping) -> bool {
        let address = self.row_address(&row.subject);
        if !auth.ours.contains(&row.subject) {
            if !row.is_for_nodes() {
                self.notice(&address, "not in these files, and not set by keelctl; left alone");
            }
            return false;
        }
        let has_entry = self.has_entry(&row.subject);
        if !has_entry && self.is_kept_for_nodes(&address, &row.subject) {
            return false;
        }
        let prunes = self.prunes(&address, true);
        if prunes {
            self.guard_row(&address, row, None);
            if row.is_for_nodes() && !has_entry {
                self.name_unknown_nodes(&address, &row.subject);
            }
        }
        prunes
    }

    fn emr_namespaces(&mut self, ground: &PlannedCluster) {
        let services = self.cluster.config.mappings().iter().filter(|it| it.service_name.is_some());
        let wanted: BTreeSet<&str> = services.filter_map(|it| filled(&it.namespace)).collect();
        let live = self.inside().map(|inside| inside.emr_namespaces.clone()).unwrap_or_default();
        for namespace in wanted.iter().filter(|it| !live.get(**it).is_some_and(|it| it.has_role)) {
            let address = self.item_address(EMR, namespace);
            self.change(
                Change::new(address.clone(), Action::Create)
                    .note("a Role and RoleBinding for EMR on EKS"),
            );
            self.inside_step(
                ground,
                (&address, "create"),
                [],
                InsideOp::GrantEmr { namespace: (*namespace).to_owned() },
            );
        }
        for (namespace, grant) in live.into_iter().filter(|(it, _)| !wanted.contains(it.as_str())) {
            let address = self.item_address(EMR, &namespace);
            if self.prunes(&address, grant.is_ours) {
                self.inside_step(
                    ground,
                    (&address, "delete"),
                    [],
                    InsideOp::RevokeEmr { namespace },
                );
            }
        }
    }
}
