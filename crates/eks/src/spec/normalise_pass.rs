//! What the features' rules of normalisation share.

use std::collections::BTreeSet;

use keelctl_manifest::{Document, FieldPath, Problem, Problems};
use keelctl_stack::Tags;

use crate::names::tag;

pub struct Pass<'a> {
    pub document: &'a Document,
    pub problems: &'a mut Problems,
}

impl Pass<'_> {
    /// Warns of a setting that eksctl takes and then passes over.
    pub fn idle(&mut self, path: &FieldPath, reason: &str, help: &str) {
        let problem = Problem::new(format!("`{path}` has no effect {reason}")).help(help);
        self.problems.push(problem.at(self.document.locate(path)).warning());
    }
}

/// One that names another cluster stays, to be refused: it would give the stack to that one.
pub fn drop_cluster_tags(tags: &mut Option<Tags>, cluster: &str) {
    let is_own = |key: &str, value: &str| {
        [tag::CLUSTER, tag::OLD_CLUSTER].contains(&key) && value == cluster
    };
    tags.iter_mut().for_each(|tags| tags.retain(|key, value| !is_own(key, value)));
}

pub fn drop_repeats(list: &mut Option<Vec<String>>) {
    let mut seen = BTreeSet::new();
    list.iter_mut().for_each(|list| list.retain(|item| seen.insert(item.clone())));
}
