//! A `Cluster` document, as the session sees it.

use keelctl_kind::Described;
use keelctl_manifest::Document;
use keelctl_plan::Address;

use crate::Cluster;

impl Described for Cluster {
    fn address(&self) -> Address {
        self.address()
    }

    fn is_on_aws(&self) -> bool {
        false
    }

    fn region(&self) -> Option<&str> {
        Some(self.location())
    }

    fn document(&self) -> Option<&Document> {
        Some(&self.document)
    }
}
