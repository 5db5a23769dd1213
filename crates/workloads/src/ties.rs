//! What the objects of one step need of another's, so that no `dependsOn` has to say it.

use std::collections::BTreeSet;

use crate::cluster::{Origin, Placement};
use crate::object::{Object, items};

/// Load balancer controllers put a webhook before these kinds, which refuses them until the
/// controller is ready, and a finalizer on them, which only a running controller takes off.
const BALANCED: [(&str, &str, &str); 2] =
    [("", "Service", "services"), ("networking.k8s.io", "Ingress", "ingresses")];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Kind(String, String),
    Namespace(String),
    Section(String),
}

#[derive(Clone, Default)]
pub struct Ties {
    provides: BTreeSet<Need>,
    uses: BTreeSet<Need>,
    /// Whether it has rights across the cluster, as a controller does.
    pub is_controller: bool,
}

impl Ties {
    pub fn of<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Self {
        let kind = |(group, kind): (&str, &str)| Need::Kind(group.to_owned(), kind.to_owned());
        let mut ties = Self::default();
        for object in objects {
            let id = &object.id;
            ties.uses.extend([kind(id.sort()), Need::Namespace(id.namespace.clone())]);
            ties.provides.extend(object.defined_sort().map(kind));
            ties.provides.extend(id.is_namespace().then(|| Need::Namespace(id.name.clone())));
            ties.is_controller |= id.is_crd() || id.kind == "ClusterRoleBinding";
            let webhooks = items(&object.body["webhooks"]).iter();
            let rules = webhooks
                .filter(|it| it["failurePolicy"] != "Ignore")
                .flat_map(|it| items(&it["rules"]));
            for resource in rules.flat_map(|rule| items(&rule["resources"])) {
                let balanced = BALANCED.iter().filter(|(.., plural)| resource == plural);
                ties.provides.extend(balanced.map(|(group, name, _)| kind((group, name))));
            }
        }
        ties
    }

    /// Adds what its document says. Karpenter's chart has no document that the session could order.
    pub fn placed(mut self, placement: &Placement) -> Self {
        self.uses.insert(Need::Namespace(placement.namespace.clone()));
        self.uses.extend(placement.depends_on.iter().map(|it| Need::Section(it.name.clone())));
        self.provides.extend(
            (placement.origin == Origin::Section).then(|| Need::Section(placement.name.clone())),
        );
        self
    }

    pub fn needs(&self, other: &Self) -> bool {
        self.uses.intersection(&other.provides).any(|it| !self.provides.contains(it))
    }
}
