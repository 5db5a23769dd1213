//! Everything that a plan is made from. Nothing here writes, and a failed read is an error.

pub mod items;

use std::collections::BTreeMap;

use futures::TryFutureExt;
use futures::future::{try_join, try_join_all};
use keelctl_plan::Failure;
use keelctl_stack::{DeployPath, LiveResource, LiveStack, Stacks};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use self::items::LiveItems;
use crate::control_plane::observe::logs::LogGroup;
use crate::item_stack::stacks_to_read;
use crate::live::catalog::Catalog;
use crate::live::others::{self, holding_stack};
use crate::network::LiveNetwork;
use crate::nodegroup::observe::groups::ObservedGroups;
use crate::nodegroup::observe::keys::KeyPair;
use crate::role_drift::observe::StackRole;
use crate::template::deployed;
use crate::upgrade::observe::UpgradeReadiness;
use crate::{Cluster, Context, Live, Options, empty_stacks};

/// A cluster and its surroundings, as far as its files need them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Observed {
    pub live: Live,
    /// The deployed templates of the stacks that can be updated, by stack name.
    pub templates: BTreeMap<String, Value>,
    /// What is left in the stacks that can only be deleted, by stack name.
    pub remains: BTreeMap<String, Vec<LiveResource>>,
    pub network: LiveNetwork,
    pub log_group: Option<LogGroup>,
    pub upgrade: UpgradeReadiness,
    pub catalog: Catalog,
    pub items: LiveItems,
    /// The roles in `templates`.
    pub roles: Vec<StackRole>,
    pub empty_stacks: Vec<LiveStack>,
    pub groups: ObservedGroups,
    /// The user's stack that holds the control plane, if one does.
    #[serde(default, skip_serializing_if = "crate::values::is_default")]
    pub holding_stack: Option<String>,
}

impl Observed {
    /// The part of it that every feature may read.
    pub fn context<'a>(&'a self, cluster: &'a Cluster, options: &'a Options) -> Context<'a> {
        let Self { live, catalog, network, templates, remains, .. } = self;
        let namesakes = &self.items.namesakes;
        Context { cluster, options, live, catalog, network, templates, remains, namesakes }
    }

    pub async fn read(
        stacks: &Stacks,
        listing: &[LiveStack],
        cluster: &Cluster,
        options: &Options,
    ) -> Result<Self, Failure> {
        let aws = stacks.aws();
        let declared = cluster.group_names();
        let mut live = Live::read(aws, listing, cluster.name(), &declared).await?;
        live.follow_renames(cluster);
        live.others_nodes = others::nodes(aws, &live).await?;
        for stack in live
            .stack
            .iter_mut()
            .chain(live.groups.iter_mut().flat_map(|group| &mut group.stack))
            .chain(&mut live.other_stacks)
        {
            stacks.look_into(stack).await?;
        }

        let groups =
            live.groups.iter().filter(|group| declared.contains(&group.declared_name.as_str()));
        let relevant = live.stack.iter().chain(groups.flat_map(|group| &group.stack));
        let of_items = stacks_to_read(listing, cluster, &live);
        let relevant = relevant.chain(&of_items);
        let on_course =
            |course| relevant.clone().filter(move |stack| DeployPath::of(Some(stack)) == course);
        let templates = on_course(DeployPath::Update).map(|stack| deployed::fetch(stacks, stack));
        let remains = on_course(DeployPath::Recreate)
            .map(|stack| stacks.resources(&stack.id).map_ok(|r| (stack.name.clone(), r)));
        let (templates, remains, (network, log_group), upgrade, mut catalog, key_pairs, items) = tokio::try_join!(
            try_join_all(templates),
            try_join_all(remains).err_into(),
            try_join(LiveNetwork::read(aws, cluster, &live), LogGroup::read(aws, cluster, &live))
                .err_into(),
            UpgradeReadiness::read(aws, cluster, &live),
            Catalog::read(aws, cluster, &live).err_into(),
            KeyPair::read_all(aws, cluster).err_into(),
            LiveItems::read(aws, listing, cluster, &live),
        )?;

        for zones in std::iter::once(&mut catalog.zones).chain(catalog.offerings.values_mut()) {
            zones.extend(network.unknown_zones().cloned());
        }
        let templates = templates.into_iter().collect();
        Ok(Self {
            roles: StackRole::read_all(aws, &live, &templates).await?,
            holding_stack: holding_stack(stacks, &live).await?,
            empty_stacks: empty_stacks::read(stacks, listing, cluster.name()).await?,
            groups: ObservedGroups::read(
                aws,
                cluster,
                options,
                &templates,
                &mut live,
                &mut catalog,
                key_pairs,
            )
            .await?,
            templates,
            remains: remains.into_iter().collect(),
            network,
            log_group,
            upgrade,
            catalog,
            items,
            live,
        })
    }
}
