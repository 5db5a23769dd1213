//! No plan takes the caller's own access to the cluster away.

use keelctl_plan::Address;

use crate::access::model::{Entry, Mapping, principal};
use crate::access::spec::AuthenticationMode;
use crate::control_plane::planned::PlannedCluster;
use crate::names::tag;
use crate::plan::Planner;

const HINT: &str = "Have another administrator of the cluster apply this.";

impl<'a> Planner<'a> {
    pub fn is_caller(&self, arn: &str) -> bool {
        self.seen.attached.caller.as_ref().is_some_and(|it| principal(&it.arn) == principal(arn))
    }

    fn callers_entry(&self) -> Option<&'a Entry> {
        let mut entries = self.seen.attached.entries.iter();
        entries.find(|(arn, _)| self.is_caller(arn)).map(|(_, live)| &live.model)
    }

    fn callers_row(&self) -> Option<&'a Mapping> {
        let auth = self.inside()?.aws_auth.as_ref().ok()?;
        auth.rows.iter().rfind(|row| self.is_caller(&row.subject))
    }

    fn declares_caller(&self) -> bool {
        let mut entries = self.cluster.config.access_entries().iter();
        entries.any(|it| self.is_caller(&it.principal_arn) && Entry::of(it).allows_anything())
    }

    /// Whether this plan creates the cluster, with `arn` as its administrator.
    pub fn gets_creators_entry(&self, arn: &str) -> bool {
        let access = self.cluster.config.access_config.as_ref();
        let is_creator = match &self.options.role {
            Some(role) => principal(role) == principal(arn),
            None => self.is_caller(arn),
        };
        self.seen.live.control_plane.is_none()
            && is_creator
            && access.and_then(|it| it.bootstrap_cluster_creator_admin_permissions) != Some(false)
    }

    /// Whether `arn` is the caller, and a run of keelctl made the cluster and did not finish.
    pub fn is_creating_as(&self, arn: &str) -> bool {
        let live = &self.seen.live;
        self.is_caller(arn)
            && live.stack.as_ref().is_some_and(|it| it.tag(tag::FORMAT).is_some())
            && live.control_plane.iter().all(|it| !it.tags.contains_key(tag::DEFAULT_ADDONS))
    }

    /// Checks the entry that `arn` is left with. An entry overrides a row of aws-auth.
    pub fn guard_entry(&mut self, address: &Address, arn: &str, after: Option<&Entry>) {
        let (was_admin, had_access) = match (self.callers_entry(), self.callers_row()) {
            (Some(entry), _) => (entry.is_admin(), entry.allows_anything()),
            (None, row) => (row.is_some_and(Mapping::is_admin), row.is_some()),
        };
        let loses = (was_admin && !after.is_some_and(Entry::is_admin))
            || (had_access && !after.is_some_and(Entry::allows_anything));
        if self.is_caller(arn) && loses {
            self.refuse(address, format!("you are {arn}, and this would lock you out"), HINT);
        }
    }

    /// Checks the row of aws-auth that a subject is left with.
    pub fn guard_row(&mut self, address: &Address, before: &Mapping, after: Option<&Mapping>) {
        let caller = self.seen.attached.caller.as_ref();
        let is_by_account =
            self.callers_row().is_none() && caller.is_some_and(|it| it.account == before.subject);
        let loses = after.is_none_or(|after| before.is_admin() && !after.is_admin());
        let has_entry = self.callers_entry().is_some() || self.declares_caller();
        if (self.is_caller(&before.subject) || is_by_account) && loses && !has_entry {
            let reason =
                format!("you are admitted as {}, and this would lock you out", before.subject);
            self.refuse(address, reason, HINT);
        }
    }

    /// The mode API ends aws-auth for good.
    pub fn guard_authentication(&mut self, ground: &PlannedCluster) {
        let live = self.seen.live.control_plane.as_ref().map(|it| it.settings.authentication);
        let ends_aws_auth = ground.authentication == AuthenticationMode::Api
            && live.is_some_and(AuthenticationMode::has_aws_auth);
        if ends_aws_auth
            && !self.callers_entry().is_some_and(Entry::allows_anything)
            && !self.declares_caller()
        {
            self.refuse(
                &self.address(),
                "the authentication mode API ends aws-auth, and you have no access entry: this would lock you out",
                "Add yourself to accessConfig.accessEntries.",
            );
        }
    }

    /// Refuses a change inside a new cluster that the caller will not be let into.
    pub fn guard_first_access(&mut self, address: &Address) {
        let Some(caller) =
            self.seen.attached.caller.as_ref().filter(|_| self.seen.live.control_plane.is_none())
        else {
            return;
        };
        if !self.gets_creators_entry(&caller.arn) && !self.declares_caller() {
            let reason = "it is written through the Kubernetes API, and you would have no access to the new cluster";
            self.refuse(
                address,
                reason,
                format!(
                    "Add {} to accessConfig.accessEntries as an administrator.",
                    principal(&caller.arn)
                ),
            );
        }
    }
}
