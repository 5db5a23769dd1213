//! Listing classic load balancers, whose API has no filters.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::Service::Elb;
use crate::{Aws, AwsError, Found};

/// The most that `DescribeTags` takes.
const TAG_BATCH: usize = 20;

/// A classic load balancer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ClassicBalancer {
    /// Its name.
    pub name: String,
    /// Its VPC.
    pub vpc_id: Option<String>,
    /// Its tags, once [`Aws::with_classic_tags`] has read them.
    pub tags: BTreeMap<String, String>,
}

impl Aws {
    /// All of the region's classic load balancers, without their tags.
    pub async fn classic_balancers(&self) -> Result<Vec<ClassicBalancer>, AwsError> {
        let request = self.elb().describe_load_balancers().into_paginator().items();
        let all = self.call(Elb, "DescribeLoadBalancers", request.send().try_collect()).await?;
        let named = all.into_iter().filter_map(|it| {
            Some(ClassicBalancer {
                name: it.load_balancer_name?,
                vpc_id: it.vpc_id,
                tags: BTreeMap::new(),
            })
        });
        Ok(named.collect())
    }

    /// The same load balancers with their tags, less any that has gone meanwhile.
    pub async fn with_classic_tags(
        &self,
        balancers: Vec<ClassicBalancer>,
    ) -> Result<Vec<ClassicBalancer>, AwsError> {
        let (mut batches, mut tagged): (Vec<_>, _) =
            (balancers.chunks(TAG_BATCH).collect(), Vec::new());
        while let Some(batch) = batches.pop() {
            let names = batch.iter().map(|balancer| balancer.name.clone()).collect();
            let request = self.elb().describe_tags().set_load_balancer_names(Some(names));
            let Some(reply) = self.call(Elb, "DescribeTags", request.send()).await.found()? else {
                batches.extend(batch.chunks(1).filter(|_| batch.len() > 1));
                continue;
            };
            for balancer in batch {
                let rows = reply.tag_descriptions().iter();
                let tags = rows
                    .filter(|it| it.load_balancer_name() == Some(&balancer.name))
                    .flat_map(|it| it.tags());
                let tags = tags.map(|tag| (tag.key.clone(), tag.value.clone().unwrap_or_default()));
                tagged.push(ClassicBalancer { tags: tags.collect(), ..balancer.clone() });
            }
        }
        tagged.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(tagged)
    }
}
