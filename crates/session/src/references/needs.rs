//! Which documents of a run need which, whatever their kinds.

use std::collections::BTreeSet;

use keelctl_kind::{Described, Links, Settings, Source};
use keelctl_manifest::{FieldPath, Reference, Use};
use keelctl_plan::{Address, Target};

/// One document among the others.
pub(crate) struct Node<'a> {
    pub(crate) document: &'a dyn Described,
    pub(crate) target: Target,
    /// Its references to the cloud, each with the places of the documents that could give the value.
    pub(crate) uses: Vec<(Use, Vec<usize>)>,
    /// The documents that it takes a value from, or names in `dependsOn`.
    pub(crate) named: BTreeSet<usize>,
    links: Links,
}

impl Node<'_> {
    /// Its references that one document of the run gives, each with that one's place.
    pub(crate) fn makers(&self) -> impl Iterator<Item = (&Use, usize)> {
        self.uses.iter().filter_map(|(used, makers)| match makers[..] {
            [maker] => Some((used, maker)),
            _ => None,
        })
    }
}

pub(crate) struct Needs<'a>(pub(crate) Vec<Node<'a>>);

/// The name by which `dependsOn` means a document.
fn name_of(document: &dyn Described) -> Option<Source> {
    let text = |path| Some(document.document()?.text_at(&FieldPath::dotted(path))?.to_owned());
    Some(Source::Document { name: text("metadata.name")?, namespace: text("metadata.namespace") })
}

impl<'a> Needs<'a> {
    pub(crate) fn of(documents: Vec<&'a dyn Described>, settings: &Settings) -> Self {
        let is_alone = documents.len() == 1 && documents[0].document().is_none();
        let node = |document: &'a dyn Described| {
            let target = document.target(settings);
            let mut links =
                if is_alone { Links::default() } else { document.links(&target.region) };
            links.provides.extend(name_of(document));
            Node { document, target, links, uses: Vec::new(), named: BTreeSet::new() }
        };
        let mut all = Self(documents.into_iter().map(node).collect());
        for at in 0..all.0.len() {
            let own = &all.0[at];
            let uses = own.document.document().map(|it| it.references()).unwrap_or_default();
            let uses = uses.into_iter().map(|it| (all.makers_of(&it.reference, &own.target), it));
            let uses = uses.map(|(makers, used)| (used, makers)).collect();
            let depends_on =
                own.links.reads.iter().filter(|it| matches!(it, Source::Document { .. }));
            let is_named =
                |read, other: usize| all.0[other].links.provides.iter().any(|it| it.covers(read));
            let mut named = BTreeSet::new();
            for read in depends_on {
                named.extend(
                    (0..all.0.len()).filter(|other| *other != at && is_named(read, *other)),
                );
            }
            // What runs on a cluster needs that cluster.
            let is_inside = |other: &Node| {
                other.target.region == own.target.region
                    && own.target.address.relative_to(&other.target.address).is_some()
            };
            named.extend((0..all.0.len()).filter(|other| is_inside(&all.0[*other])));
            all.0[at].uses = uses;
            named.extend(all.0[at].makers().map(|(_, maker)| maker));
            all.0[at].named = named;
        }
        all
    }

    /// Of several that could give a value, those in the region of its `user` win.
    fn makers_of(&self, reference: &Reference, user: &Target) -> Vec<usize> {
        let makes = |node: &Node, kind: &str, name: &str| {
            node.target.region == user.region
                && node.links.makes.iter().any(|it| it.resource_type == kind && it.name == name)
        };
        let gives = |node: &Node| match reference {
            Reference::Output { stack, .. } => {
                let by_stack = Source::Stack(stack.clone());
                let by_document = Source::Document { name: stack.clone(), namespace: None };
                let is_stack = node.target.address.kind() == "stack";
                let mut provides = node.links.provides.iter();
                provides.any(|it| it.covers(&by_stack) || (is_stack && it.covers(&by_document)))
            }
            Reference::Attribute { cluster, .. } => {
                node.document.is_on_aws() && node.target.address == Address::new("cluster", cluster)
            }
            Reference::Parameter(name) => makes(node, "AWS::SSM::Parameter", name),
            Reference::Secret { id, .. } => makes(node, "AWS::SecretsManager::Secret", id),
        };
        let mut makers: Vec<usize> = (0..self.0.len()).filter(|at| gives(&self.0[*at])).collect();
        let mut prefer = |test: &dyn Fn(&Target) -> bool| {
            if makers.iter().any(|at| test(&self.0[*at].target)) {
                makers.retain(|at| test(&self.0[*at].target));
            }
        };
        if let Reference::Output { stack, .. } = reference {
            prefer(&|it| it.address == Address::new("stack", stack));
        }
        prefer(&|it| it.region == user.region);
        makers
    }

    /// Whether one document needs another in any way that its files tell, even by a plain name.
    pub(crate) fn needs(&self, user: usize, other: usize) -> bool {
        let (own, theirs) = (&self.0[user], &self.0[other]);
        own.named.contains(&other) || (user != other && own.links.needs(&theirs.links))
    }

    /// Whether it refers to the other outright, so that it can never come first.
    pub(crate) fn refers_to(&self, user: usize, other: usize) -> bool {
        let (own, theirs) = (&self.0[user], &self.0[other]);
        own.named.contains(&other)
            || (user != other
                && own.target.region == theirs.target.region
                && own.links.reads_from(&theirs.links.provides))
    }

    /// `start`, and all that `follows` leads to from there.
    pub(crate) fn closure(
        &self,
        start: impl IntoIterator<Item = usize>,
        follows: impl Fn(usize, usize) -> bool,
    ) -> BTreeSet<usize> {
        let mut open: Vec<usize> = start.into_iter().collect();
        let mut found: BTreeSet<usize> = open.iter().copied().collect();
        while let Some(from) = open.pop() {
            let next = (0..self.0.len()).filter(|to| !found.contains(to) && follows(from, *to));
            let next: Vec<usize> = next.collect();
            found.extend(&next);
            open.extend(next);
        }
        found
    }

    /// The names by which `dependsOn` can mean any of them.
    pub(crate) fn names(&self) -> Vec<Source> {
        self.0.iter().filter_map(|node| name_of(node.document)).collect()
    }

    pub(crate) fn targets(&self, places: &BTreeSet<usize>) -> BTreeSet<Target> {
        places.iter().map(|at| self.0[*at].target.clone()).collect()
    }
}
