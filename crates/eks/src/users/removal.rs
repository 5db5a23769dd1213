//! What a plan takes from a user's own stack, and what it means that something still uses it.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_aws::{AwsError, Found};
use keelctl_plan::{Action, Change, Fate, Loss, Refusal, Section, Target, listed};
use keelctl_stack::{LiveResource, Stacks};
use serde_json::Value;

use super::policies;
use super::region::Users;
use super::user::{Use, User, Wanted};
use crate::role_drift::declared::of_type;

/// A stack of which something goes.
#[derive(Debug)]
pub struct Removal {
    /// The stack.
    pub target: Target,
    /// The account that it is in.
    pub account: String,
    /// Whether it goes whole.
    pub is_deleted: bool,
    /// The resources that are certain to go.
    pub going: Vec<LiveResource>,
    /// The physical IDs of all its resources.
    own: BTreeSet<String>,
    /// The logical IDs of those that go for a new one.
    replaced: BTreeSet<String>,
    /// The clusters' roles that have one of the policies that go.
    holders: Vec<Use>,
    /// The cluster whose stack it is, and whose planner sees to its own parts.
    cluster: Option<String>,
}

/// Whether it is certain to take the resource away.
fn is_removal(change: &Change) -> bool {
    matches!(change.action, Action::Delete | Action::Replace)
        && change.destroys.iter().all(|loss| loss.fate != Fate::MaybeReplaced)
}

impl Removal {
    /// `None`, with no call, if `section` takes nothing away.
    pub async fn read(stacks: &Stacks, section: &Section) -> Result<Option<Self>, AwsError> {
        let removals = section.changes.iter().filter(|change| is_removal(change));
        let removals: BTreeMap<_, _> = removals.map(|it| (&it.address, it.action)).collect();
        if removals.is_empty() {
            return Ok(None);
        }
        let target = section.target.clone();
        let name = target.address.name();
        let all = stacks.resources(name).await.found()?.unwrap_or_default();
        // A DeletionPolicy keeps nothing that is replaced.
        let goes = |it: &&LiveResource| match removals.get(&target.address.join(&it.logical_id)) {
            Some(Action::Replace) => it.exists(),
            Some(_) => it.exists() && !it.is_retained,
            None => false,
        };
        let going: Vec<_> = all.iter().filter(goes).cloned().collect();
        let is_replaced =
            |id: &&String| removals.get(&target.address.join(id)) == Some(&Action::Replace);
        Ok(Some(Self {
            is_deleted: removals.get(&target.address) == Some(&Action::Delete),
            own: all.iter().filter_map(|it| it.physical_id.clone()).collect(),
            replaced: going.iter().map(|it| &it.logical_id).filter(is_replaced).cloned().collect(),
            holders: policies::uses(stacks.aws(), &going).await?,
            cluster: None,
            account: stacks.aws().identity().await?.account.clone(),
            going,
            target,
        }))
    }

    /// What goes of one of the stacks of the cluster at `target`, if `next` is to be its template.
    /// That is null for a deletion.
    pub async fn of_cluster(
        stacks: &Stacks,
        target: &Target,
        (stack, next): (&str, &Value),
    ) -> Result<Self, AwsError> {
        let mut going = stacks.resources(stack).await.found()?.unwrap_or_default();
        // Routes move from one gateway to the next, so only the last of them is missed.
        let stays = |it: &LiveResource| match it.resource_type.ends_with("Gateway") {
            true => of_type(next, &it.resource_type).next().is_some(),
            false => next["Resources"].get(&it.logical_id).is_some(),
        };
        going.retain(|it| it.exists() && !it.is_retained && !stays(it));
        Ok(Self {
            target: target.clone(),
            account: stacks.aws().identity().await?.account.clone(),
            is_deleted: true,
            own: going.iter().filter_map(|it| it.physical_id.clone()).collect(),
            replaced: BTreeSet::new(),
            holders: Vec::new(),
            cluster: Some(target.address.name().to_owned()),
            going,
        })
    }

    /// Whether `resource` goes for a new one.
    pub fn replaces(&self, resource: &LiveResource) -> bool {
        self.replaced.contains(&resource.logical_id)
    }

    /// Whether `user` is a part of the cluster whose stack this is.
    pub fn is_own(&self, user: &User, region: &str) -> bool {
        self.cluster.is_some() && user.cluster == self.cluster && region == self.target.region
    }

    /// What has to be read to find the users of a resource, if anything that runs can use it. Routes
    /// are changed under running clusters all the time, so they count only when their stack goes.
    pub fn sort_of(&self, resource: &LiveResource) -> Option<Wanted> {
        let nothing = Wanted::default();
        match resource.resource_type.strip_prefix("AWS::")? {
            "IAM::Role" | "IAM::InstanceProfile" => Some(Wanted { roles: true, ..nothing }),
            // Its holders are read with it.
            "IAM::ManagedPolicy" => Some(nothing),
            "EC2::VPC"
            | "EC2::Subnet"
            | "EC2::SecurityGroup"
            | "EC2::LaunchTemplate"
            | "KMS::Key"
            | "ElasticLoadBalancing::LoadBalancer"
            | "ElasticLoadBalancingV2::TargetGroup" => Some(Wanted { placement: true, ..nothing }),
            "EC2::RouteTable"
            | "EC2::NatGateway"
            | "EC2::InternetGateway"
            | "EC2::EgressOnlyInternetGateway"
            | "EC2::TransitGateway" => {
                self.is_deleted.then_some(Wanted { routes: true, ..nothing })
            }
            _ => None,
        }
    }

    /// The sorts of all that goes.
    pub fn wanted(&self) -> Wanted {
        self.going.iter().filter_map(|it| self.sort_of(it)).fold(Wanted::default(), Wanted::and)
    }

    /// Those outside the stack who would be left without `resource`.
    pub fn users_of<'a>(
        &'a self,
        resource: &'a LiveResource,
        users: &'a Users,
    ) -> impl Iterator<Item = &'a User> {
        let id = resource.physical_id.as_ref().filter(|_| self.sort_of(resource).is_some());
        let uses = users.uses.iter().chain(&self.holders);
        uses.filter(move |it| Some(&it.id) == id)
            .map(|it| &it.user)
            // The stack engine knows whether another stack follows a replacement.
            .filter(|user| user.cluster.is_some() || !user.is_in_stack || !self.replaces(resource))
            // Within one stack, CloudFormation knows the order.
            .filter(|user| !user.physical_ids.iter().any(|it| self.own.contains(it)))
    }

    /// `staying` has the users of each resource that goes. A cluster that would break is a refusal.
    /// Others may be the stack's own in ways that cannot be seen, as the instances of a fleet are,
    /// so they make a loss that can be asked for.
    pub fn report(&self, section: &mut Section, staying: &[Vec<User>]) {
        let mut by_cluster: BTreeMap<&String, BTreeSet<&str>> = BTreeMap::new();
        for (resource, users) in self.going.iter().zip(staying) {
            for cluster in users.iter().filter_map(|user| user.cluster.as_ref()) {
                by_cluster.entry(cluster).or_default().insert(&resource.logical_id);
            }
            let others: BTreeSet<_> =
                users.iter().filter(|it| it.cluster.is_none()).map(|it| &it.address).collect();
            let address = self.target.address.join(&resource.logical_id);
            let change = section.changes.iter_mut().find(|change| change.address == address);
            if let Some(change) = change.filter(|_| !others.is_empty()) {
                let in_use = format!("in use by {}", listed(others));
                let fate = if self.replaces(resource) { Fate::Replaced } else { Fate::Removed };
                match change.destroys.first_mut() {
                    Some(loss) => loss.kind += &format!(", {in_use}"),
                    None => {
                        let kind = format!("{} {in_use}", resource.resource_type);
                        change.destroys.push(Loss::new(address, kind, fate));
                    }
                }
            }
        }
        for (cluster, resources) in by_cluster {
            let hint = match self.is_deleted {
                true => {
                    "Destroy the cluster first, or in the same run. To keep those, give them `DeletionPolicy: Retain`."
                }
                false => {
                    "Add the new resource beside the old one, and apply the cluster's move to it. Then remove the old one."
                }
            };
            let reason = format!("cluster {cluster} uses what would go: {}", listed(resources));
            section.refusals.push(Refusal::new(&self.target.address, reason, hint));
        }
    }

    /// A thing whose users could not be read is not taken for unused.
    pub fn report_denial(&self, section: &mut Section, users: &Users) {
        let Some(error) = &users.denied else { return };
        let stack = &self.target.address;
        section.notice(stack, format!("who uses what goes is not known: {error}"));
        for resource in self
            .going
            .iter()
            .filter(|it| self.sort_of(it).is_some_and(|it| it != Wanted::default()))
        {
            let address = stack.join(&resource.logical_id);
            let change = section.changes.iter_mut().find(|change| change.address == address);
            if let Some(change) = change.filter(|change| change.destroys.is_empty()) {
                let kind = format!("{} whose users you may not list", resource.resource_type);
                let part_of = self.is_deleted.then(|| stack.clone());
                change.destroys.push(Loss { part_of, ..Loss::new(address, kind, Fate::Removed) });
            }
        }
    }
}
