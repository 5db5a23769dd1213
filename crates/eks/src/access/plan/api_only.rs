//! Who loses access when the authentication mode becomes `API`, which ends aws-auth.

use std::collections::BTreeSet;

use keelctl_plan::{Fate, Loss, Refusal, listed};

use crate::access::model::{Entry, Mapping, principal};
use crate::nodegroup::observe::group::LiveGroup;
use crate::nodegroup::plan::lookup::{is_declared, role_of};
use crate::nodegroup::template::ids::NODE_ROLE_OUTPUT;
use crate::plan::Planner;

impl Planner<'_> {
    /// What forbids ending aws-auth, and what ending it loses.
    pub fn cost_of_api_only(&self) -> (Option<Refusal>, Option<Loss>) {
        (self.stranded_nodes(), self.lost_rows())
    }

    /// A declared group gets its access entry from this plan, but no other does.
    fn stranded_nodes(&self) -> Option<Refusal> {
        let has_entry = |group: &LiveGroup| {
            let role = group.stack.outputs.get(NODE_ROLE_OUTPUT).map(|arn| principal(arn));
            self.seen.attached.entries.keys().any(|arn| Some(principal(arn)) == role)
        };
        let groups =
            self.seen.live.groups.iter().filter(|it| !it.is_managed() && it.may_hold_nodes());
        let stranded: Vec<_> = groups
            .filter(|it| !is_declared(self.cx, it) && !has_entry(it))
            .map(|it| &it.declared_name)
            .collect();
        (!stranded.is_empty()).then(|| {
            let reason = format!(
                "the authentication mode API ends aws-auth, and the nodes of {} have no access entry",
                listed(stranded)
            );
            Refusal::new(&self.address(), reason, "Add those groups to the files, and they get one.")
})
    }

    /// Whoever aws-auth allows more than an entry will. The nodes of groups, Fargate and Karpenter
    /// get entries.
    fn lost_rows(&self) -> Option<Loss> {
        let (config, live) = (&self.cluster.config, &self.seen.live);
        let of_groups: BTreeSet<String> =
            (live.groups.iter().filter_map(|it| role_of(&self.seen.groups.references, it)))
                .chain(live.eks_groups().map(|it| &it.role))
                .map(|arn| principal(arn))
                .collect();
        let is_lost = |row: &&Mapping| {
            let gets_entry = row.groups.contains("system:node-proxier")
                || (config.karpenter.is_some() && row.subject.contains("KarpenterNodeRole"))
                || of_groups.contains(&principal(&row.subject));
            !gets_entry && !self.entry_after(&row.subject).is_some_and(|it| it.covers(row))
        };
        let whom = match self.seen.attached.inside.as_ref()?.as_ref().map(|it| &it.aws_auth) {
            Ok(Ok(auth)) => {
                let rows = auth.rows.iter().filter(|row| auth.row(&row.subject) == Some(*row));
                listed(rows.filter(is_lost).map(Mapping::rights))
            }
            _ => "whoever is in aws-auth, which cannot be read".to_owned(),
        };
        let address = self.address().join("aws-auth");
        (!whom.is_empty())
            .then(|| Loss::new(address, format!("the access of {whom}"), Fate::Removed))
    }

    /// The access entry that a user or role has once the files are applied.
    fn entry_after(&self, arn: &str) -> Option<Entry> {
        let is_it = |other: &str| principal(other) == principal(arn);
        let live = self.seen.attached.entries.iter().find(|(other, _)| is_it(other));
        let mut declared = self.cluster.config.access_entries().iter();
        match (declared.find(|it| is_it(&it.principal_arn)).map(Entry::of), live) {
            (Some(wanted), Some((arn, live))) => {
                Some(wanted.over(&live.model, &mut self.entry_marks(arn, live)))
            }
            (wanted, live) => wanted.or(live.map(|(_, it)| it.model.clone())),
        }
    }
}
