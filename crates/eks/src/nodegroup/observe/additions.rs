//! Reads what others added to a group that is about to go. That takes many calls, so it is done
//! only once a first plan has shown which groups go.

use std::collections::BTreeSet;

use keelctl_asg::Triggers;
use keelctl_aws::Service::{AutoScaling, Ec2};
use keelctl_aws::{Aws, AwsError, Found, InterfaceMaker};
use keelctl_plan::{Failure, Outputs};
use keelctl_stack::Stacks;
use serde_json::Value;

use super::group::{AddedPolicies, LiveGroup};
use super::rules::{AddedRules, DeclaredRules};
use super::scaling;
use crate::iam::policies_of;
use crate::nodegroup::template::ids::NODE_ROLE;
use crate::sdk::filter;

/// The policies of the stack's node role that neither its template names nor are named after it.
async fn added_policies(
    aws: &Aws,
    group: &LiveGroup,
    template: &Value,
) -> Result<Option<AddedPolicies>, Failure> {
    let Some((role, stack)) = group.resources.get(NODE_ROLE).zip(group.stack.as_ref()) else {
        return Ok(None);
    };
    let (mut attached, mut inline) = policies_of(aws, role).await?;
    let template = template.to_string();
    let is_stacks = |text: &str, end: String| text.contains(&stack.name) || template.contains(&end);
    let name = |arn: &str| arn.split_once(":policy").map_or(arn, |it| it.1).to_owned();
    attached.retain(|arn| !is_stacks(arn, format!(":policy{}\"", name(arn))));
    inline.retain(|name| !is_stacks(name, format!("\"{name}\"")));
    let has_any = !attached.is_empty() || !inline.is_empty();
    Ok(has_any.then(|| AddedPolicies { role: role.clone(), attached, inline }))
}

async fn topics(aws: &Aws, group: &str) -> Result<BTreeSet<String>, AwsError> {
    let request = aws.autoscaling().describe_notification_configurations();
    let request = request.auto_scaling_group_names(group).into_paginator().items().send();
    let listed = aws.call(AutoScaling, "DescribeNotificationConfigurations", request.try_collect());
    Ok(listed.await.found()?.into_iter().flatten().filter_map(|it| it.topic_arn).collect())
}

impl LiveGroup {
    /// Fills in [`LiveGroup::additions`], and its Auto Scaling group. `imports` are the outputs of the cluster's stack.
    pub async fn read_additions(
        &mut self,
        stacks: &Stacks,
        imports: &Outputs,
    ) -> Result<(), Failure> {
        if !self.may_hold_nodes() {
            return Ok(());
        }
        let aws = stacks.aws();
        if let Some(stack) = self.stack.as_ref().filter(|_| self.is_managed()) {
            self.resources = scaling::physical_ids(aws, &stack.id).await?;
        }
        if let Some(name) = self.scaling_group_name() {
            (self.scaling_group, self.additions.triggers, self.additions.topics) = tokio::try_join!(
                keelctl_asg::LiveGroup::read_with_hooks(aws, name),
                Triggers::read(aws, name),
                topics(aws, name),
            )?;
        }
        let Some(stack) = &self.stack else { return Ok(()) };
        let template = crate::template::deployed::fetch(stacks, stack).await?.1;
        let declared = DeclaredRules { template: &template, resources: &self.resources, imports };
        self.additions.rules = AddedRules::read(aws, &declared).await?;
        self.additions.policies = added_policies(aws, self, &template).await?;
        self.additions.template = template;
        self.additions.users = self.foreign_interfaces(aws).await?;
        for importer in stacks.importers(stack.exports.clone()).await {
            self.additions.users.push(format!("stack {importer} imports its exports"));
        }
        Ok(())
    }

    /// The network interfaces that have one of its security groups, and are not its nodes'.
    async fn foreign_interfaces(&self, aws: &Aws) -> Result<Vec<String>, AwsError> {
        let groups = &self.additions.rules.own;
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
