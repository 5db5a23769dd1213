//! What every feature's planner may read. What only one feature observes is passed to it apart.

use std::collections::BTreeMap;
use std::ops::Deref;

use keelctl_manifest::{FieldPath, Problem};
use keelctl_plan::Address;
use keelctl_stack::{LiveResource, LiveStack};
use serde_json::Value;

use crate::item_stack::ItemStack;
use crate::live::catalog::Catalog;
use crate::network::LiveNetwork;
use crate::{Cluster, Live, Options, PlannedCluster, names};

/// The inputs that all features share. None of them changes while a plan is made.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// What the files say.
    pub cluster: &'a Cluster,
    pub options: &'a Options,
    pub live: &'a Live,
    pub catalog: &'a Catalog,
    pub network: &'a LiveNetwork,
    /// The deployed templates of the stacks that can be updated, by stack name.
    pub templates: &'a BTreeMap<String, Value>,
    /// What is left in the stacks that can only be deleted, by stack name.
    pub remains: &'a BTreeMap<String, Vec<LiveResource>>,
    /// The stacks that are not the cluster's by their tags, but have names that its items may need.
    pub namesakes: &'a [LiveStack],
}

impl<'a> Context<'a> {
    /// The cluster's name.
    pub fn name(&self) -> &'a str {
        self.cluster.name()
    }

    /// The cluster's address.
    pub fn address(&self) -> Address {
        names::cluster_address(self.name())
    }

    /// The address of one of its items.
    pub fn item_address(&self, kind: &str, name: &str) -> Address {
        self.address().join(kind).join(name)
    }

    /// Its stacks that hold an item, each with that item.
    pub fn item_stacks(&self) -> impl Iterator<Item = (ItemStack, &'a LiveStack)> + use<'a> {
        ItemStack::among(&self.live.other_stacks, self.name())
    }

    /// Its stack that holds `item`.
    pub fn stack_of(&self, item: &ItemStack) -> Option<&'a LiveStack> {
        self.live.other_stacks.iter().find(|stack| item.is_in(stack, self.name()))
    }

    /// What is left in a stack that can only be deleted.
    pub fn remains_of(&self, stack: &LiveStack) -> &'a [LiveResource] {
        self.remains.get(&stack.name).map_or(&[], Vec::as_slice)
    }

    /// The problem of a field that asks for what the cloud does not have.
    pub fn problem(
        &self,
        path: &FieldPath,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> Problem {
        self.cluster.problem(path, message).help(help)
    }
}

/// What the planners of a cluster's items share: the context, and the cluster as the plan leaves it.
#[derive(Clone, Copy)]
pub struct ItemContext<'a> {
    pub shared: Context<'a>,
    pub planned: &'a PlannedCluster,
}

impl<'a> Deref for ItemContext<'a> {
    type Target = Context<'a>;

    fn deref(&self) -> &Self::Target {
        &self.shared
    }
}
