//! What all sections of an exported file are read from.

use keelctl_plan::Failure;
use keelctl_stack::{LiveStack, Tags};
use serde_json::Value;

use crate::control_plane::model::cluster::ClusterModel;
use crate::item_stack::ItemStack;
use crate::marks::users_own;
use crate::network::plan::adopted::layout_in_use;
use crate::network::{Layout, Links};
use crate::nodegroup::export::ExportInputs;
use crate::nodegroup::spec::group::NodeGroup;
use crate::nodegroup::spec::kind::GroupKind;
use crate::observe::Observed;
use crate::values::filled;
use crate::{Cluster, ControlPlane, names};

/// Reads the sections off what was observed.
pub struct Exporter<'a> {
    pub seen: &'a Observed,
    /// Unset for a cluster that another tool made.
    pub stack: Option<&'a LiveStack>,
    pub live: &'a ControlPlane,
    pub region: &'a str,
    pub applied: ClusterModel,
    pub links: Links,
    pub layout: Layout,
    pub omissions: Vec<String>,
}

impl<'a> Exporter<'a> {
    pub fn of(probe: &'a Cluster, seen: &'a Observed) -> Result<Self, Failure> {
        let (name, region) = (probe.name(), probe.region());
        if let Some(live) = seen.live.stackless() {
            let layout = layout_in_use(probe, &seen.network, &seen.live, live);
            let (applied, links) = (ClusterModel::of_live(live, &layout), Links::default());
            return Ok(Self {
                seen,
                stack: None,
                live,
                region,
                applied,
                links,
                layout,
                omissions: Vec::new(),
            });
        }
        let parts = seen.live.stack.as_ref().zip(seen.live.control_plane.as_ref());
        let parts =
            parts.and_then(|(stack, live)| Some((stack, live, seen.templates.get(&stack.name)?)));
        let (stack, live, template) = parts.ok_or_else(|| {
            Failure::new(format!("stack {} is not at rest", names::cluster_stack(name)))
                .hint("`keelctl stack explain` says why. Export once it is.")
        })?;
        let applied = ClusterModel::read(template, name, region).map_err(|reason| {
            Failure::refused(format!("the template of stack {} {reason}", stack.name))
        })?;
        Ok(Self {
            links: Links::of(template, &stack.outputs),
            layout: Layout {
                ip_family: live.ip_family,
                ..seen.network.layout(probe, &stack.outputs)
            },
            region,
            omissions: Vec::new(),
            seen,
            stack: Some(stack),
            live,
            applied,
        })
    }

    pub fn groups(&mut self, kind: GroupKind) -> Vec<NodeGroup> {
        let Observed { live, network, templates, groups: seen, .. } = self.seen;
        let (layout, tags) = (&self.layout, &self.applied.tags);
        let inputs =
            ExportInputs { control_plane: self.live, layout, tags, network, templates, seen };
        let exported = crate::nodegroup::export::groups(inputs, live, kind);
        let kept = |(name, group): (_, Result<_, _>)| {
            group.map_err(|why| self.omit(format!("nodegroup/{name}"), why)).ok()
        };
        exported.into_iter().filter_map(kept).collect()
    }

    pub fn omit(&mut self, what: impl std::fmt::Display, why: impl std::fmt::Display) {
        // An item of a list has an address, and a list that lacks it asks for its removal.
        let risk = if what.to_string().contains('/') { "; add it before any --prune" } else { "" };
        self.omissions.push(format!("{what} is left out: {why}{risk}"));
    }

    /// The stack that holds `item`, with its template.
    pub fn stack_of(&self, item: &ItemStack) -> Option<(&'a LiveStack, &'a Value)> {
        let mut stacks = self.seen.live.other_stacks.iter();
        let stack = stacks.find(|stack| item.is_in(stack, &self.live.name))?;
        Some((stack, self.seen.templates.get(&stack.name)?))
    }

    /// Those of a thing's tags that are neither a tool's nor the whole cluster's.
    pub fn own_tags(&self, tags: &Tags) -> Option<Tags> {
        let mut own = users_own(tags)?;
        own.retain(|key, value| self.applied.tags.get(key) != Some(value));
        filled(own)
    }
}
