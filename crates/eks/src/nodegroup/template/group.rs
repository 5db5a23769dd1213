//! A node group's whole template: rendered from a model, and read back into one.

use keelctl_asg::Tag;
use serde_json::Value;

use super::ids::{group_id, kind_of};
use super::patching::add_launch_version_output;
use super::record::{ClusterInfo, ReadBack, Record};
use super::{launch, managed, node_role, self_managed};
use crate::names::tag;
use crate::nodegroup::model::group::{ByKind, GroupModel};
use crate::nodegroup::spec::group::NodeGroup;
use crate::nodegroup::spec::kind::GroupKind;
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
