//! From the file to the roles in the cluster's stack.

use keelctl_manifest::FieldPath;
use keelctl_plan::{Action, Change, Input, StepId, listed};

use super::settings::Views;
use crate::control_plane::model::cluster::{Choice, ClusterRoles, Link, RoleSource};
use crate::control_plane::model::settings::Settings;
use crate::control_plane::planned::StackOutputs;
use crate::control_plane::template::roles::{AUTO_MODE_ROLE, FARGATE_OUTPUT};
use crate::network::model::{Hybrid, HybridIdentity};
use crate::network::spec::{CredentialProvider, given, overlap};
use crate::nodegroup::observe::references::Referent;
use crate::plan::Planner;

/// A role with the boundary that the file gives it, if it is ours and its section is declared.
fn bounded(role: RoleSource, in_file: Option<&Option<String>>) -> RoleSource {
    match (role, in_file) {
        (RoleSource::Own { .. }, Some(boundary)) => {
            RoleSource::Own { boundary: given(boundary).cloned() }
        }
        (role, _) => role,
    }
}

impl<'a> Planner<'a> {
    /// `settings` are the wanted ones.
    pub fn wanted_roles(&mut self, views: &Views, settings: &Settings) -> ClusterRoles {
        let (applied, iam) = (&views.applied, self.cluster.config.iam.as_ref());
        let mut roles = applied.roles.clone();
        roles.service = bounded(roles.service, iam.map(|it| &it.service_role_permissions_boundary));
        let was_off = applied.choices.contains(&Choice::NoVpcResourceController);
        if let Some(is_on) =
            iam.and_then(|it| it.vpc_resource_controller_policy.or(was_off.then_some(true)))
        {
            roles.set_policy(ClusterRoles::VPC_CONTROLLER_POLICY, is_on);
        }
        // A role that cannot change is refused for that, whether or not the new one exists.
        let is_fixed = |path: &FieldPath| match path.to_string().split('.').next() {
            Some("iam") => !views.is_new,
            Some("autoModeConfig") => {
                views.live.auto_mode.as_ref().is_some_and(|it| it.role.is_some())
            }
            _ => false,
        };
        for (path, kind, arn) in Referent::in_cluster(self.cluster) {
            if self.seen.references.is_missing(kind, &arn) && !is_fixed(&path) {
                self.fault(
                    &path,
                    format!("there is no role {arn}"),
                    "Make it first, or leave the field out.",
                );
            }
        }
        roles.fargate = self.wanted_fargate_role(roles.fargate);
        self.add_auto_mode_roles(views, settings, &mut roles);
        roles
    }

    fn add_auto_mode_roles(
        &mut self,
        views: &Views,
        settings: &Settings,
        roles: &mut ClusterRoles,
    ) {
        let Some(config) = &self.cluster.config.auto_mode_config else { return };
        let Some(auto_mode) = &settings.auto_mode else {
            ClusterRoles::AUTO_MODE_POLICIES.iter().for_each(|name| roles.set_policy(name, false));
            roles.auto_mode_nodes = None;
            return;
        };
        // Whoever turned it on outside the stack has seen to the policies there too.
        if views.live.auto_mode.is_none() {
            ClusterRoles::AUTO_MODE_POLICIES.iter().for_each(|name| roles.set_policy(name, true));
            roles.tags_sessions = true;
            if let RoleSource::Given(arn) = &roles.service {
                let policies = listed(ClusterRoles::AUTO_MODE_POLICIES);
                self.notice(&self.address(), format!("for Auto Mode, {arn} needs {policies}, and sts:TagSession in its trust policy"));
            }
        }
        // With no pool the role stays, since the user's own NodeClasses may name it.
        let needed = (auto_mode.role == Some(Link::own(AUTO_MODE_ROLE)))
            .then_some(RoleSource::Own { boundary: None });
        roles.auto_mode_nodes = roles
            .auto_mode_nodes
            .take()
            .or(needed)
            .map(|it| bounded(it, Some(&config.permissions_boundary_arn)));
        if roles.auto_mode_nodes.is_none() && given(&config.permissions_boundary_arn).is_some() {
            self.notice(&self.address(), "Auto Mode's node role is not in the cluster's stack, so its boundary is not managed");
        }
    }

    /// eksctl keeps the role in a stack of its own when it does not hold the cluster's.
    fn separate_fargate_role(&self) -> Option<&'a String> {
        let name = format!("{}fargate", self.cluster.stack_prefix());
        self.seen
            .live
            .other_stacks
            .iter()
            .find(|stack| stack.name == name)?
            .outputs
            .get(FARGATE_OUTPUT)
    }

    /// Takes out the role that came with the first profile, once `after` has deleted the last.
    pub fn prune_fargate_role(&mut self, after: Vec<StepId>) -> Option<StepId> {
        let stack = self.seen.live.stack.as_ref()?;
        self.seen.live.control_plane.as_ref()?;
        let applied = self.applied_cluster(stack)?;
        let mut next = applied.clone();
        next.roles.fargate.take().filter(|_| next.choices.remove(&Choice::FargateRole))?;
        let address = self.address().join("fargate-role");
        self.change(Change::new(address.clone(), Action::Delete).note("no profile is left"));
        let template = self.patched_cluster(&address, stack, &applied, &next);
        self.update_cluster_stack(
            "remove the Fargate role",
            after,
            (&address, stack),
            &template,
            None,
        )
    }

    /// A role of ours stays until it is pruned: profiles outside the files may run on it.
    fn wanted_fargate_role(&mut self, applied: Option<RoleSource>) -> Option<RoleSource> {
        let iam = self.cluster.config.iam.as_ref();
        let named = iam
            .and_then(|it| given(&it.fargate_pod_execution_role_arn))
            .cloned()
            .map(RoleSource::Given);
        let mut profiles = self.cluster.config.fargate_profiles.iter().flatten();
        let is_needed = profiles.any(|it| given(&it.pod_execution_role_arn).is_none());
        let boundary = iam.map(|it| &it.fargate_pod_execution_role_permissions_boundary);
        let own = RoleSource::Own { boundary: None };
        let role = match applied {
            Some(RoleSource::Given(_)) if named.is_some() => named.clone(),
            Some(RoleSource::Given(_)) if is_needed && iam.is_some() => Some(own),
            None if is_needed && self.separate_fargate_role().is_none() => {
                named.clone().or(Some(own))
            }
            applied => applied,
        };
        if role.is_none() && (named.is_some() || boundary.and_then(given).is_some()) && !is_needed {
            self.notice(
                &self.address(),
                "the Fargate role in `iam` comes into use with the first profile that names none",
            );
        }
        role.map(|role| bounded(role, boundary))
    }

    /// The role that profiles get if they name none.
    pub fn fargate_role(&self, roles: &ClusterRoles, outputs: &StackOutputs) -> Option<Input> {
        let named = self
            .cluster
            .config
            .iam
            .as_ref()
            .and_then(|it| given(&it.fargate_pod_execution_role_arn));
        match (named, &roles.fargate) {
            (Some(arn), _) | (None, Some(RoleSource::Given(arn))) => {
                Some(Input::Known(arn.clone()))
            }
            (None, Some(RoleSource::Own { .. })) => outputs.get(FARGATE_OUTPUT),
            (None, None) => self.separate_fargate_role().cloned().map(Input::Known),
        }
    }

    pub fn wanted_hybrid(&mut self, views: &Views) -> Option<Hybrid> {
        let (applied, was) = (&views.applied, views.applied.hybrid.as_ref());
        let Some(config) = &self.cluster.config.remote_network_config else { return was.cloned() };
        let (path, mut networks) = (FieldPath::dotted("remoteNetworkConfig"), config.nodes());
        if networks.is_empty() {
            return None;
        }
        networks.extend(config.pods());
        let services = self
            .seen
            .live
            .control_plane
            .as_ref()
            .and_then(|it| it.service_cidr.as_ref()?.parse().ok());
        for taken in self.vpc_ranges(applied).into_iter().chain(services) {
            if let Some(net) = networks.iter().find(|net| overlap(**net, taken)) {
                self.fault(
                    &path,
                    format!("{net} overlaps {taken}, which the cluster uses"),
                    "Remote networks need ranges of their own.",
                );
                break;
            }
        }
        let gateway = given(&config.vpc_gateway_id).cloned();
        if gateway.is_some() && applied.network.is_none() {
            self.fault(
                &path.key("vpcGatewayID"),
                "keelctl adds no route to this VPC",
                "Attach the gateway yourself, and remove this field.",
            );
        }
        if let Some((old, new)) = was.and_then(|it| it.gateway.as_ref()).zip(gateway.as_ref())
            && old.get(..3) != new.get(..3)
        {
            let reason = format!("the routes to {new} cannot be made while those to {old} exist");
            self.refuse(
                &self.address().join("vpc"),
                reason,
                "Apply once without vpcGatewayID first.",
            );
        }
        if gateway.is_none() && applied.security.control_plane.given().is_some() {
            networks.clear();
        }
        let iam = config.iam.clone().unwrap_or_default();
        let identity = match (given(&iam.role_arn), iam.provider.unwrap_or_default()) {
            (Some(arn), _) => HybridIdentity::Given(arn.clone()),
            (None, CredentialProvider::Ssm) => HybridIdentity::SystemsManager,
            (None, CredentialProvider::Ira) => HybridIdentity::RolesAnywhere {
                certificate: iam.ca_bundle_cert.clone().unwrap_or_default(),
            },
        };
        let networks = was.map(|it| it.networks.clone()).unwrap_or_default().holding(&networks);
        Some(Hybrid { networks, gateway, identity })
    }
}
