//! Finding the bucket of each stack that needs one.

use std::borrow::Cow;
use std::collections::BTreeMap;

use keelctl_plan::Failure;

use super::Engine;
use crate::bucket::BucketState;
use crate::plan::Observed;
use crate::{Bucket, Stack};

impl Engine<'_> {
    async fn bucket_of(&self, stack: &Stack) -> Result<Bucket, Failure> {
        if let Some(bucket) = &self.options.bucket {
            return Ok(bucket.clone());
        }
        let api = self.regions.get(self.region_of(stack)).await;
        Ok(api.default_bucket(self.options.prefix.clone()).await?)
    }

    /// The stacks with their templates as they are sent.
    pub(crate) async fn packaged<'s>(
        &self,
        stacks: &'s [Stack],
    ) -> Result<Cow<'s, [Stack]>, Failure> {
        let mut all = Cow::Borrowed(stacks);
        for (index, stack) in stacks.iter().enumerate().filter(|(_, it)| !it.package.is_bare()) {
            all.to_mut()[index].pack(self.region_of(stack), &self.bucket_of(stack).await?);
        }
        Ok(all)
    }

    /// Looks at keelctl's own bucket, for the stacks that may come to use it.
    pub(super) async fn observe_buckets(
        &self,
        stacks: &[Stack],
        observed: &mut [Observed],
    ) -> Result<(), Failure> {
        let mut states: BTreeMap<&str, BucketState> = BTreeMap::new();
        for (stack, seen) in stacks.iter().zip(observed) {
            let may_need = stack.needs_bucket() || seen.staging.holder.is_some();
            if !may_need || stack.is_suspended || self.options.bucket.is_some() {
                continue;
            }
            let (region, bucket) = (self.region_of(stack), self.bucket_of(stack).await?);
            if !states.contains_key(region) {
                states.insert(region, self.regions.get(region).await.bucket_state(&bucket).await?);
            }
            seen.own_bucket = states.get(region).map(|state| (bucket, state.clone()));
        }
        Ok(())
    }
}
