//! Removing leftovers, around and during the deletion of stacks.

use std::pin::pin;
use std::time::Duration;

use aws_sdk_ec2::types::IpPermission;
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::Service;
use k8s_openapi::api::networking::v1::Ingress;
use keelctl_aws::Service::{Ec2, Elb};
use keelctl_aws::{Aws, AwsError, ErrorClass, Found};
use keelctl_nodes::{ApiError, Connect, found, list_all};
use keelctl_plan::{Failure, Impact, Operation, Pace, StepContext, listed};
use keelctl_stack::{Deletion, StackOp, Stacks};
use kube::ResourceExt;
use kube::api::{Api, DeleteParams, ListParams};
use serde::{Deserialize, Serialize};

use super::balancers::Balancers;
use super::network::{Endpoint, Group, Holder, Maker, Network};
use super::obstacles::foreign_parts;
use super::scope::Scope;
use crate::role_drift::observe::RoleAdditions;
use crate::{Access, ControlPlane, names};

/// How long AWS may take to release a deleted load balancer's interfaces and target groups.
const PATIENCE: Duration = Duration::from_secs(10 * 60);
/// CloudFormation tries a blocked deletion again for minutes, so there is no hurry.
const PAUSE: Duration = Duration::from_secs(15);
const MOST_DELETIONS: usize = 3;
const MOST_NAMED: usize = 20;

/// One step of a destroy that has to do with leftovers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Sweep {
    pub scope: Scope,
    pub task: SweepTask,
    /// What was taken off the roles of the stack that it deletes. Auto Mode may put that back for
    /// as long as the control plane runs.
    pub holds: Vec<RoleAdditions>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum SweepTask {
    /// Deletes the Services and Ingresses if it can, and their load balancers in any case.
    Balancers,
    /// Deletes the interfaces that are loose now.
    Interfaces,
    /// Deletes every leftover, and waits until none is left.
    Everything,
    /// Deletes a stack, and whatever comes loose meanwhile.
    Stack(Deletion),
    /// Says what is kept.
    ReportKept(Vec<String>),
}

/// One pass over the leftovers.
struct Pass<'a> {
    aws: &'a Aws,
    scope: &'a Scope,
    step: &'a StepContext,
    has_removed: bool,
    /// What is still in use.
    busy: Vec<String>,
    /// What uses it.
    holders: Vec<Holder>,
}

impl Operation for Sweep {
    fn impact(&self) -> Impact {
        match &self.task {
            SweepTask::Balancers => Impact::Deletes("AWS::ElasticLoadBalancingV2::LoadBalancer"),
            SweepTask::Interfaces => Impact::Deletes("AWS::EC2::NetworkInterface"),
            SweepTask::Everything => Impact::Deletes("AWS::EC2::SecurityGroup"),
            SweepTask::Stack(deletion) => deletion.impact(),
            SweepTask::ReportKept(_) => Impact::Reads,
        }
    }
}

impl Sweep {
    pub fn deletion(&self) -> Option<&Deletion> {
        if let SweepTask::Stack(deletion) = &self.task { Some(deletion) } else { None }
    }

    pub async fn run(&self, stacks: &Stacks, step: &StepContext) -> Result<(), Failure> {
        let aws = stacks.aws();
        match &self.task {
            SweepTask::Balancers => {
                self.delete_services(aws, step).await?;
                Ok(self.pass(aws, step).balancers().await?)
            }
            SweepTask::Interfaces => {
                Ok(self.pass(aws, step).interfaces(&Network::read(aws, &self.scope).await?).await?)
            }
            SweepTask::Everything => self.until_clean(aws, step).await.map(drop),
            SweepTask::Stack(deletion) => self.delete_stack(stacks, deletion, step).await,
            SweepTask::ReportKept(kept) => {
                kept.iter().for_each(|thing| step.warn(format!("kept: {thing}")));
                Ok(())
            }
        }
    }

    fn pass<'a>(&'a self, aws: &'a Aws, step: &'a StepContext) -> Pass<'a> {
        let (has_removed, busy, holders) = Default::default();
        Pass { aws, scope: &self.scope, step, has_removed, busy, holders }
    }

    /// While they exist, their controllers may make the load balancers again.
    async fn delete_services(&self, aws: &Aws, step: &StepContext) -> Result<(), Failure> {
        let control_plane = ControlPlane::read(aws, &self.scope.cluster).await?;
        let Some(Ok(access)) = control_plane.as_ref().map(Access::of) else { return Ok(()) };
        let delete = async {
            let (client, now) =
                (access.connect(aws).api().await?.client(), DeleteParams::default());
            for it in list_all(Api::<Service>::all(client.clone()), ListParams::default()).await? {
                if it.spec.as_ref().and_then(|spec| spec.type_.as_deref()) == Some("LoadBalancer") {
                    let namespace = it.namespace().unwrap_or_default();
                    let api = Api::<Service>::namespaced(client.clone(), &namespace);
                    found(api.delete(&it.name_any(), &now).await)?;
                }
            }
            for it in list_all(Api::<Ingress>::all(client.clone()), ListParams::default()).await? {
                let api =
                    Api::<Ingress>::namespaced(client.clone(), &it.namespace().unwrap_or_default());
                found(api.delete(&it.name_any(), &now).await)?;
            }
            Ok::<_, ApiError>(())
        };
        if let Err(error) = delete.await {
            step.warn(format!("{error}, so the load balancers are deleted through AWS alone"));
        }
        Ok(())
    }

    /// Says whether it removed anything.
    async fn until_clean(&self, aws: &Aws, step: &StepContext) -> Result<bool, Failure> {
        let (pace, mut has_removed) = (Pace::default(), false);
        loop {
            let mut pass = self.pass(aws, step);
            pass.balancers().await?;
            pass.network().await?;
            has_removed |= pass.has_removed;
            if pass.busy.is_empty() {
                return Ok(has_removed);
            }
            let may_pass = pass.has_removed || pass.holders.iter().all(|holder| holder.may_pass);
            if !may_pass || pace.quiet_for() > PATIENCE {
                let holders: Vec<String> = pass.holders.into_iter().map(|it| it.label).collect();
                return Err(blocked(
                    Failure::new(format!("cannot delete {}", listed(&pass.busy))),
                    &holders,
                ));
            }
            step.status(format!("waiting for AWS to release {}", listed(&pass.busy)));
            pace.wait().await;
        }
    }

    async fn delete_stack(
        &self,
        stacks: &Stacks,
        deletion: &Deletion,
        step: &StepContext,
    ) -> Result<(), Failure> {
        let (aws, op) = (stacks.aws(), StackOp::Delete(deletion.clone()));
        let is_last = deletion.stack.name == names::cluster_stack(&self.scope.cluster);
        let mut attempts = 0;
        loop {
            let (mut deleting, mut pass) = (pin!(stacks.run(&op, step)), self.pass(aws, step));
            let sweeping = async {
                loop {
                    tokio::time::sleep(PAUSE).await;
                    // If this matters, the stack fails, and the pass after that tells why.
                    pass.network().await.ok();
                }
            };
            let result =
                tokio::select! { result = &mut deleting => result, never = sweeping => never };
            let failure = match result {
                // EKS leaves its security group behind if anything still uses it.
                Ok(_) if is_last && !self.scope.owns_vpc => {
                    return self.until_clean(aws, step).await.map(drop);
                }
                Ok(_) => return Ok(()),
                Err(failure) => failure,
            };
            attempts += 1;
            let has_removed = match is_last {
                true => self.until_clean(aws, step).await,
                false => pass.network().await.map(|()| false).map_err(Failure::from),
            };
            let mut may_work_now = pass.has_removed || has_removed == Ok(true);
            for holds in &self.holds {
                may_work_now |= holds.release(aws).await?;
            }
            if !may_work_now || attempts == MOST_DELETIONS {
                let blockers =
                    self.blockers(aws, &deletion.stack.name, is_last).await.unwrap_or_default();
                return Err(if blockers.is_empty() {
                    failure
                } else {
                    blocked(failure, &blockers)
                });
            }
            step.warn("leftovers held the stack; they are gone, and it is deleted again");
        }
    }

    async fn blockers(
        &self,
        aws: &Aws,
        stack: &str,
        is_last: bool,
    ) -> Result<Vec<String>, AwsError> {
        let network = Network::read(aws, &self.scope).await?;
        if !(is_last && self.scope.owns_vpc) {
            return Ok(network.holders_of_stack(stack));
        }
        let interfaces = network.interfaces.iter().filter(|it| !it.is_own).map(|it| it.label());
        let groups = network.foreign_groups().map(Group::label);
        let parts = foreign_parts(aws, &self.scope).await?.into_iter().map(|it| it.label);
        Ok(interfaces.chain(groups).chain(parts).collect())
    }
}

fn blocked(mut failure: Failure, blockers: &[String]) -> Failure {
    for blocker in blockers.iter().take(MOST_NAMED) {
        failure.message += &format!("\nin the way, and left alone: {blocker}");
    }
    if blockers.len() > MOST_NAMED {
        failure.message += &format!("\nand {} more", blockers.len() - MOST_NAMED);
    }
    failure.hint("keelctl deletes only what is provably the cluster's. Remove the rest, then run this again.")
}

impl Pass<'_> {
    /// Notes how a deletion went. Being gone already, or still in use, is no error.
    fn note<T>(&mut self, label: String, sent: Result<T, AwsError>) -> Result<(), AwsError> {
        match sent {
            Err(error) if error.class == ErrorClass::InUse => self.busy.push(label),
            Err(error) if error.class != ErrorClass::NotFound => return Err(error),
            // Another step's pass may have got there first, which frees the same things.
            _ => {
                self.has_removed = true;
                self.step.status(format!("deleted {label}"));
            }
        }
        Ok(())
    }

    async fn balancers(&mut self) -> Result<(), AwsError> {
        let (aws, found) = (self.aws, Balancers::read(self.aws, self.scope).await?);
        try_join_all(found.balancers.iter().map(|it| it.delete(aws)).collect::<Vec<_>>()).await?;
        self.has_removed |= !found.balancers.is_empty();
        for (name, arn) in found.target_groups {
            let request = aws.elbv2().delete_target_group().target_group_arn(arn);
            self.note(
                format!("target group {name}"),
                aws.call(Elb, "DeleteTargetGroup", request.send()).await,
            )?;
        }
        Ok(())
    }

    async fn interfaces(&mut self, network: &Network) -> Result<(), AwsError> {
        for interface in network.interfaces.iter().filter(|it| it.is_leaked()) {
            let request =
                self.aws.ec2().delete_network_interface().network_interface_id(&interface.id);
            self.note(
                interface.label(),
                self.aws.call(Ec2, "DeleteNetworkInterface", request.send()).await,
            )?;
        }
        Ok(())
    }

    /// An endpoint holds its subnets for a while after it is deleted, so it is busy until it is gone.
    async fn endpoint(&mut self, endpoint: &Endpoint) -> Result<(), AwsError> {
        self.busy.push(endpoint.label());
        if endpoint.is_going {
            return Ok(());
        }
        let request = self.aws.ec2().delete_vpc_endpoints().vpc_endpoint_ids(&endpoint.id);
        let reply = self.aws.call(Ec2, "DeleteVpcEndpoints", request.send()).await?;
        let refusal = reply.unsuccessful().iter().find_map(|it| it.error());
        let code = refusal.map(|it| it.code().unwrap_or_default());
        if let Some(code) = code.filter(|code| !code.ends_with(".NotFound")) {
            return Err(AwsError::incomplete(
                Ec2,
                "DeleteVpcEndpoints",
                &format!("success, but {code}"),
            ));
        }
        self.has_removed = true;
        Ok(())
    }

    async fn network(&mut self) -> Result<(), AwsError> {
        let (aws, network) = (self.aws, Network::read(self.aws, self.scope).await?);
        self.interfaces(&network).await?;
        for endpoint in network.endpoints.iter().filter(|it| it.is_of_guard_duty) {
            self.endpoint(endpoint).await?;
        }
        let is_eks_gone = ControlPlane::read(aws, &self.scope.cluster).await?.is_none();
        let is_doomed = |it: &Group| it.is_left_over(is_eks_gone);
        for group in network.groups.iter().filter(|it| is_doomed(it)) {
            let own = network.groups.iter().filter(|it| it.maker != Maker::Others);
            for referrer in own.filter(|it| it.refers_to(&group.id)) {
                revoke(aws, referrer, &group.id).await?;
            }
            let request = aws.ec2().delete_security_group().group_id(&group.id);
            self.note(group.label(), aws.call(Ec2, "DeleteSecurityGroup", request.send()).await)?;
        }
        self.holders = network.holders(is_doomed);
        Ok(())
    }
}

/// Takes out of `group` the rules that name `peer`, and no others.
async fn revoke(aws: &Aws, group: &Group, peer: &str) -> Result<(), AwsError> {
    let naming_peer = |rules: &[IpPermission]| {
        let parts = rules.iter().filter_map(|rule| {
            let pair =
                rule.user_id_group_pairs().iter().find(|pair| pair.group_id() == Some(peer))?;
            let part = IpPermission::builder()
                .set_ip_protocol(rule.ip_protocol.clone())
                .user_id_group_pairs(pair.clone());
            Some(part.set_from_port(rule.from_port).set_to_port(rule.to_port).build())
        });
        Some(parts.collect::<Vec<_>>()).filter(|parts| !parts.is_empty())
    };
    if let rules @ Some(_) = naming_peer(&group.ingress) {
        let request =
            aws.ec2().revoke_security_group_ingress().group_id(&group.id).set_ip_permissions(rules);
        aws.call(Ec2, "RevokeSecurityGroupIngress", request.send()).await.found()?;
    }
    if let rules @ Some(_) = naming_peer(&group.egress) {
        let request =
            aws.ec2().revoke_security_group_egress().group_id(&group.id).set_ip_permissions(rules);
        aws.call(Ec2, "RevokeSecurityGroupEgress", request.send()).await.found()?;
    }
    Ok(())
}
