//! What the kinds that run on a cluster need of the other documents.

use std::any::Any;
use std::collections::BTreeSet;

use keelctl_cluster::ClusterKind;
use keelctl_eks::EksKind;
use keelctl_kind::Kind;
use keelctl_manifest::Problems;
use keelctl_workloads::{Clusters, ObjectSet, ObjectsKind, Release, ReleaseKind};

use crate::engines::{Documents, Registered};

fn documents<K: Kind>(kinds: &mut [Box<dyn Documents>]) -> &mut [K::Document] {
    let mut all = kinds.iter_mut();
    let own = all.find_map(|it| (&mut **it as &mut dyn Any).downcast_mut::<Registered<K>>());
    own.map_or(&mut [], |it| &mut it.documents)
}

/// Gives each release and each set of objects its cluster, once all kinds are read.
pub(crate) fn bind(kinds: &mut [Box<dyn Documents>], problems: &mut Problems) {
    if documents::<ReleaseKind>(kinds).is_empty() && documents::<ObjectsKind>(kinds).is_empty() {
        return;
    }
    let all = kinds.iter().flat_map(|it| it.described()).filter_map(|it| it.document());
    let name = keelctl_manifest::FieldPath::dotted("metadata.name");
    let names: BTreeSet<_> = all.filter_map(|it| Some(it.text_at(&name)?.to_owned())).collect();
    let eks = documents::<EksKind>(kinds).to_vec();
    let clusters = Clusters { eks, others: documents::<ClusterKind>(kinds).to_vec() };
    Release::bind(documents::<ReleaseKind>(kinds), (&clusters, &names), problems);
    ObjectSet::bind(documents::<ObjectsKind>(kinds), (&clusters, &names), problems);
}
