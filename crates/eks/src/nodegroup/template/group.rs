//! A node group's whole template: rendered from a model, and read back into one.

use keelctl_asg::Tag;
use serde_json::Value;

use super::ids::{group_id, kind_of};
use super::patching::add_launch_version_output;
use super::record::{ClusterInfo, ReadBack, Record};
use super::{launch, managed, node_role, self_managed};
use crate::names::tag;
use crate::nodegroup::model::{ByKind, GroupModel};
use crate::nodegroup::spec::{GroupKind, NodeGroup};
use crate::template::Builder;
use crate::template::read::Unreadable;

impl GroupModel {
    /// The template of a new stack.
    pub fn render(&self, cluster: &ClusterInfo) -> Value {
        self.render_after(cluster, None)
    }

    /// The template as an edit of `was`, which decides what defaults have to be spelt out.
    pub fn render_after(&self, cluster: &ClusterInfo, was: Option<&GroupModel>) -> Value {
        let (mut template, layout) = (Builder::default(), cluster.layout);
        node_role::render(&mut template, self, layout);
        launch::render(&mut template, self, cluster);
        let description = match &self.by_kind {
            ByKind::Managed(settings) => {
                managed::render(&mut template, self, settings, layout, was);
                "EKS managed node group [made by keelctl]"
            }
            ByKind::SelfManaged(settings) => {
                self_managed::render(&mut template, self, settings, layout);
                "EKS self-managed node group [made by keelctl]"
            }
        };
        template.remember(group_id(self.kind()), &Record::of(self));
        let mut template = template.finish(description);
        add_launch_version_output(&mut template);
        template
    }

    /// What a deployed template says of the group that `spec` declares.
    pub fn read(
        template: &Value,
        cluster: &ClusterInfo,
        spec: &NodeGroup,
        actual_name: &str,
    ) -> Result<Self, Unreadable> {
        let recorded = Record::read(template)?;
        let is_eksctls = recorded.is_none();
        let record = recorded.map_or_else(|| Record::inferred(template, spec), Ok)?;
        let ReadBack { by_kind, subnets, role_source, mut config, mut tags, mut asg } =
            match kind_of(template) {
                GroupKind::Managed => managed::read(template, cluster, &record)?,
                GroupKind::SelfManaged => self_managed::read(template, cluster, &record)?,
            };
        let Record { mut memo, selector, suspended, propagated, .. } = record;
        config.labels.retain(|key, _| ![tag::CLUSTER, tag::GROUP].contains(&key.as_str()));
        if let Some(lagging) = &memo.lagging_tags {
            tags.clone_from(&lagging.of_group);
        }
        tags.retain(|key, _| !tag::is_reserved(key));
        let propagated = propagated.into_iter();
        asg.tags.extend(propagated.map(|(key, value)| (key, Tag { value, propagates: false })));
        asg.suspended_processes = suspended;
        if is_eksctls {
            memo.sizes = config.scaling;
        }
        Ok(Self {
            name: spec.name.clone(),
            actual_name: actual_name.to_owned(),
            role: node_role::read(template)?,
            by_kind,
            subnets,
            role_source,
            config,
            tags,
            asg,
            selector,
            memo,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::network::layout::Layout;
    use crate::nodegroup::spec::group::Sizes;
    use crate::nodegroup::user_data::boot::Join;

    /// Reads a self-managed group in eksctl's spelling, with `value` put at `pointer`.
    fn read_with(pointer: &str, value: Value) -> Result<GroupModel, Unreadable> {
        let mut resources = json!({
            "NodeGroup": {"Properties": {
                "MinSize": "1",
                "MaxSize": "3",
                "VPCZoneIdentifier": ["subnet-1"],
                "TargetGroupARNs": ["arn:theirs", {"Ref": "AddedByHand"}],
                "Tags": [{"Key": "Name", "Value": "web", "PropagateAtLaunch": "true"}],
                "MixedInstancesPolicy": {
                    "LaunchTemplate": {
                        "LaunchTemplateSpecification": {},
                        "Overrides": [{"InstanceType": "m5.large"}],
                    },
                    "InstancesDistribution": {"OnDemandBaseCapacity": "2", "SpotMaxPrice": "0.017000"},
                },
            }},
            "NodeGroupLaunchTemplate": {"Properties": {"LaunchTemplateData": {
                "KeyName": "key",
                "IamInstanceProfile": {"Arn": {"Fn::GetAtt": ["NodeInstanceProfile", "Arn"]}},
            }}},
        });
        *resources.pointer_mut(pointer).unwrap() = value;
        let join = Join::new("shop", None, None, None);
        let cluster = ClusterInfo { layout: &Layout::default(), join };
        GroupModel::read(&json!({"Resources": resources}), &cluster, &NodeGroup::default(), "web")
    }

    #[test]
    fn eksctls_numbers_and_intrinsics_are_read() {
        let group = read_with("/NodeGroup/Properties/MaxSize", json!("4")).unwrap();
        assert_eq!(group.config.scaling, Sizes { min: 1, max: 4, desired: None });
        assert_eq!(group.asg.target_groups, ["arn:theirs".to_owned()].into());
        assert_eq!(group.launch().unwrap().instance_name, "web");
        let mix = group.asg.mixed.unwrap();
        assert_eq!(mix.on_demand_base, 2);
        assert_eq!(mix.spot_max_price.unwrap().to_string(), "0.017");
    }

    #[test]
    fn a_computed_setting_is_not_taken_for_an_absent_one() {
        for pointer in [
            "/NodeGroup/Properties/MixedInstancesPolicy",
            "/NodeGroupLaunchTemplate/Properties/LaunchTemplateData/KeyName",
        ] {
            let error = read_with(pointer, json!({"Ref": "Parameter"})).unwrap_err();
            let property = pointer.rsplit('/').next().unwrap();
            assert!(error.starts_with(&format!("has no plain {property} on ")), "{error}");
        }
    }
}
