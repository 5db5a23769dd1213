//! No plan takes the caller's own access to the cluster away.

use keelctl_plan::Address;

use crate::access::model::{Entry, Mapping};
use crate::access::observe::LiveAccess;
use crate::control_plane::spec::AuthenticationMode;
use crate::iam::{name_in_arn, principal};
use crate::names::tag;
use crate::{Draft, ItemContext};

const HINT: &str = "Have another administrator of the cluster apply this.";

/// Whoever runs keelctl, and the access that it has or gets.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub cx: ItemContext<'a>,
    pub live: &'a LiveAccess,
}

impl<'a> Caller<'a> {
    pub fn is(self, arn: &str) -> bool {
        self.live.caller.as_ref().is_some_and(|it| principal(&it.arn) == principal(arn))
    }

    fn entry(self) -> Option<&'a Entry> {
        Some(&self.live.entry(&self.live.caller.as_ref()?.arn)?.1.model)
    }

    fn row(self) -> Option<&'a Mapping> {
        self.live.aws_auth.as_ref()?.as_ref().ok()?.rows.iter().rfind(|row| self.is(&row.subject))
    }

    /// Whether the files give it an entry that allows anything.
    fn is_declared(self) -> bool {
        let mut entries = self.cx.cluster.config.access_entries().iter();
        entries.any(|it| self.is(&it.principal_arn) && Entry::of(it).allows_anything())
    }

    /// Whether this plan creates the cluster, with `arn` as its administrator.
    pub fn creates_cluster_as(self, arn: &str) -> bool {
        let access = self.cx.cluster.config.access_config.as_ref();
        let is_creator = match &self.cx.options.role {
            Some(role) => principal(role) == principal(arn),
            None => self.is(arn),
        };
        self.cx.live.control_plane.is_none()
            && is_creator
            && access.and_then(|it| it.bootstrap_cluster_creator_admin_permissions) != Some(false)
    }

    /// Whether `arn` is the caller, and a run of keelctl made the cluster and did not finish.
    pub fn resumes_creation_as(self, arn: &str) -> bool {
        let live = self.cx.live;
        self.is(arn)
            && live.stack.as_ref().is_some_and(|it| it.tag(tag::FORMAT).is_some())
            && live.control_plane.iter().all(|it| !it.tags.contains_key(tag::DEFAULT_ADDONS))
    }

    /// Checks the entry that `arn` is left with. An entry overrides a row of aws-auth.
    pub fn guard_entry(
        self,
        draft: &mut Draft,
        address: &Address,
        arn: &str,
        after: Option<&Entry>,
    ) {
        let (was_admin, had_access) = match (self.entry(), self.row()) {
            (Some(entry), _) => (entry.is_admin(), entry.allows_anything()),
            (None, row) => (row.is_some_and(Mapping::is_admin), row.is_some()),
        };
        let loses = (was_admin && !after.is_some_and(Entry::is_admin))
            || (had_access && !after.is_some_and(Entry::allows_anything));
        if self.is(arn) && loses {
            draft.refuse(address, format!("you are {arn}, and this would lock you out"), HINT);
        }
    }

    /// Checks the row of aws-auth that a subject is left with.
    pub fn guard_row(
        self,
        draft: &mut Draft,
        address: &Address,
        before: &Mapping,
        after: Option<&Mapping>,
    ) {
        let (caller, subject) = (self.live.caller.as_ref(), &before.subject);
        let is_by_account = self.row().is_none() && caller.is_some_and(|it| it.account == *subject);
        let loses = after.is_none_or(|after| before.is_admin() && !after.is_admin());
        let has_entry = self.entry().is_some() || self.is_declared();
        if (self.is(subject) || is_by_account) && loses && !has_entry {
            let reason = format!("you are admitted as {subject}, and this would lock you out");
            draft.refuse(address, reason, HINT);
        }
    }

    /// Checks the authentication mode that the cluster is left with: `API` ends aws-auth for good.
    pub fn guard_mode(self, draft: &mut Draft, mode: AuthenticationMode) {
        let live = self.cx.live.control_plane.as_ref().map(|it| it.settings.authentication);
        let ends_aws_auth = !mode.has_aws_auth() && live.is_some_and(|it| it.has_aws_auth());
        if ends_aws_auth && !self.entry().is_some_and(Entry::allows_anything) && !self.is_declared()
        {
            draft.refuse(
                &self.cx.address(),
                "the authentication mode API ends aws-auth, and you have no access entry: this would lock you out",
                "Add yourself to accessConfig.accessEntries.",
            );
        }
    }

    /// Refuses a change inside a new cluster that the caller will not be let into.
    pub fn guard_first_access(self, draft: &mut Draft, address: &Address) {
        if let (Some(caller), None) = (&self.live.caller, &self.cx.live.control_plane)
            && !self.creates_cluster_as(&caller.arn)
            && !self.is_declared()
        {
            let reason = "it is written through the Kubernetes API, and you would have no access to the new cluster";
            let whole = &caller.arn;
            // A session's ARN lacks its role's path, which an entry needs, and which an SSO role has.
            let hint = match whole.contains(":assumed-role/") {
                true => format!(
                    "Add your role to accessConfig.accessEntries as an administrator. This prints its ARN, with the path: `aws iam get-role --role-name {} --query Role.Arn`",
                    name_in_arn(&principal(whole))
                ),
                false => format!("Add {whole} to accessConfig.accessEntries as an administrator."),
            };
            draft.refuse(address, reason, hint);
        }
    }
}
