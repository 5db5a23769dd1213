//! What hangs on a group that is about to go, beyond its role's policies.

use std::collections::BTreeSet;

use keelctl_asg::Triggers;
use keelctl_aws::Service::{AutoScaling, Ec2};
use keelctl_aws::{Aws, AwsError, Found, InterfaceMaker};
use keelctl_plan::{Failure, Outputs};
use keelctl_stack::Stacks;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::rules::{AddedRules, Declared};
use crate::live::cluster::LiveGroup;
use crate::sdk::filter;

/// What others tied to a group's stack.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Ties {
    /// The stack's template, which tells the group's own things from others'.
    pub template: Value,
    pub triggers: Triggers,
    /// The ARNs of the SNS topics that its Auto Scaling group notifies.
    pub topics: BTreeSet<String>,
    pub rules: AddedRules,
    /// What would keep the stack from being deleted, each as a clause.
    pub users: Vec<String>,
}

async fn topics(aws: &Aws, group: &str) -> Result<BTreeSet<String>, AwsError> {
    let request = aws.autoscaling().describe_notification_configurations();
    let request = request.auto_scaling_group_names(group).into_paginator().items().send();
    let listed = aws.call(AutoScaling, "DescribeNotificationConfigurations", request.try_collect());
    Ok(listed.await.found()?.into_iter().flatten().filter_map(|it| it.topic_arn).collect())
}

impl LiveGroup {
    /// Also reads its Auto Scaling group and role. `imports` are the outputs of the cluster's stack.
    pub async fn read_ties(&mut self, stacks: &Stacks, imports: &Outputs) -> Result<(), Failure> {
        if !self.may_hold_nodes() {
            return Ok(());
        }
        let aws = stacks.aws();
        self.read_added_policies(stacks).await?;
        if let Some(name) = self.scaling_group_name() {
            (self.scaling_group, self.ties.triggers, self.ties.topics) = tokio::try_join!(
                keelctl_asg::LiveGroup::read_with_hooks(aws, name),
                Triggers::read(aws, name),
                topics(aws, name),
            )?;
        }
        let template = crate::template::deployed::fetch(stacks, &self.stack).await?.1;
        let declared = Declared { template: &template, parts: &self.parts, imports };
        self.ties.rules = AddedRules::read(aws, &declared).await?;
        self.ties.template = template;
        self.ties.users = self.foreign_interfaces(aws).await?;
        for importer in stacks.importers(self.stack.exports.clone()).await {
            self.ties.users.push(format!("stack {importer} imports its exports"));
        }
        Ok(())
    }

    /// The network interfaces that have one of its security groups, and are not its nodes'.
    async fn foreign_interfaces(&self, aws: &Aws) -> Result<Vec<String>, AwsError> {
        let groups = &self.ties.rules.own;
        if groups.is_empty() {
            return Ok(Vec::new());
        }
        let request =
            aws.ec2().describe_network_interfaces().filters(filter("group-id", groups.keys()));
        let request = request.into_paginator().items().send().try_collect();
        let interfaces = aws.call(Ec2, "DescribeNetworkInterfaces", request).await?;
        // Instances come and go, so the group is looked at both before and after its interfaces.
        let later = match self.scaling_group_name() {
            Some(name) => keelctl_asg::LiveGroup::read(aws, name).await?,
            None => None,
        };
        let is_node = |id: &str| {
            self.scaling_group.iter().chain(&later).any(|group| {
                group.settings.warm_pool.is_some() || group.instances.iter().any(|it| it.id == id)
            })
        };
        let foreign = interfaces.iter().filter_map(|interface| {
            let instance = interface.attachment().and_then(|it| it.instance_id());
            let description = interface.description().unwrap_or_default();
            let is_cnis =
                instance.is_none() && InterfaceMaker::of(description) == InterfaceMaker::Cni;
            let (id, user) = (interface.network_interface_id()?, instance.unwrap_or(description));
            (!is_cnis && !instance.is_some_and(is_node))
                .then(|| format!("network interface {id} ({user}) has its security group"))
        });
        Ok(foreign.collect())
    }
}
