//! One listing of stacks for each region, which all of its clusters share.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::try_join_all;
use keelctl_stack::{LiveStack, Regions, Stacks};

use crate::{Error, Manifests};

/// One listing of the stacks in each region, which all of its clusters share.
pub(crate) struct Listings(BTreeMap<String, (Stacks, Vec<LiveStack>)>);

impl Listings {
    pub(crate) async fn read(regions: &Regions, names: BTreeSet<String>) -> Result<Self, Error> {
        let list = |name: String| async move {
            let stacks = regions.get(&name).await;
            let listing = stacks.list().await?;
            Ok::<_, Error>((name, (stacks, listing)))
        };
        Ok(Self(try_join_all(names.into_iter().map(list)).await?.into_iter().collect()))
    }

    pub(crate) async fn of(regions: &Regions, manifests: &Manifests) -> Result<Self, Error> {
        Self::read(
            regions,
            manifests.clusters.iter().map(|cluster| cluster.region().to_owned()).collect(),
        )
        .await
    }

    pub(crate) fn eks(&self, region: &str) -> Result<keelctl_eks::Engine<'_>, Error> {
        let (stacks, listing) =
            self.0.get(region).ok_or_else(|| Error::new(format!("{region} was not listed")))?;
        Ok(keelctl_eks::Engine { stacks, listing })
    }
}
