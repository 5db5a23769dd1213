//! Reading `moved` and `imports`.

use std::collections::BTreeSet;

use keelctl_manifest::{FieldPath, Problems, closest};

use super::Stack;
use super::fields::{ResourceMove, Spec};
use crate::Import;
use crate::evaluate::entries;
use crate::op::Move;

/// CloudFormation's limit for one import.
const MOST_IMPORTS: usize = 200;

fn is_logical_id(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

impl ResourceMove {
    /// `own` is the stack in whose spec it is.
    fn read(&self, own: &str) -> Move {
        let elsewhere = self.from.strip_prefix("stack/").and_then(|rest| rest.split_once('/'));
        let (stack, from) = elsewhere.unwrap_or((own, &self.from));
        Move { stack: stack.to_owned(), from: from.to_owned(), to: self.to.clone() }
    }
}

impl Stack {
    /// Takes note of what the stack `taker` of its region is to get of it. That is then not dropped
    /// before it has moved, even by a plan that leaves `taker` out.
    pub fn promise_to(&mut self, taker: &str, moved: &[ResourceMove]) {
        let own = moved
            .iter()
            .map(|it| it.read(taker))
            .filter(|it| it.stack == self.name && it.stack != taker);
        self.promised.extend(own.map(|it| (taker.to_owned(), it)));
    }

    /// The same among all the stacks of the files. `region` is that of those which name none.
    pub(crate) fn promise_among(stacks: &mut [Stack], region: Option<&str>) {
        for index in 0..stacks.len() {
            let (name, there) = (stacks[index].name.clone(), stacks[index].region.clone());
            let mut moves = stacks[index].moved.clone();
            moves.retain(|it| {
                it.stack != name
                    && stacks[index].template.value()["Resources"].get(&it.to).is_some()
            });
            for it in moves {
                let is_source = |other: &&mut Stack| {
                    other.name == it.stack
                        && other.region().or(region) == there.as_deref().or(region)
                };
                if let Some(source) = stacks.iter_mut().find(is_source) {
                    source.promised.push((name.clone(), it));
                }
            }
        }
    }

    pub(super) fn read_transfers(&mut self, spec: &Spec, problems: &mut Problems) {
        let entry = |list: &str, index| FieldPath::dotted("spec").key(list).index(index);
        let mut paths = Vec::new();
        for (index, it) in spec.moved.iter().flatten().enumerate() {
            let path = entry("moved", index);
            let new = it.read(&self.name);
            let (stack, from) = (new.stack.as_str(), new.from.as_str());
            let is_name =
                |it: &str| it.split('-').all(|part| part.is_empty() || is_logical_id(part));
            let is_repeated = |old: &Move| old.source() == new.source();
            let fault = if !is_logical_id(from) || stack.is_empty() || !is_name(stack) {
                let help = "Give a logical ID of this stack, or stack/NAME/ID. Nothing moves out of a nested stack.";
                Some((format!("`{}` names no resource", it.from), help))
            } else if !is_logical_id(&it.to) {
                let help = "Give a logical ID of this stack. A move is written in the stack that gets the resource.";
                Some((format!("`{}` is not a logical ID", it.to), help))
            } else if stack == self.name && from == it.to {
                Some((format!("{from} moves to itself"), "Remove the entry."))
            } else {
                self.moved
                    .iter()
                    .any(is_repeated)
                    .then(|| (format!("{} is moved twice", it.from), "Remove one."))
            };
            match fault {
                Some((message, help)) => problems.push(self.problem(&path, message).help(help)),
                None => {
                    paths.push((path.key("to"), it.to.as_str()));
                    self.moved.push(new);
                }
            }
        }

        let mut imported = BTreeSet::new();
        for (index, it) in spec.imports.iter().flatten().enumerate() {
            let (path, id) = (entry("imports", index), &it.logical_id);
            if !imported.insert(id) {
                problems.push(
                    self.problem(&path, format!("{id} is imported twice")).help("Remove one."),
                );
            } else if it.identifier.is_empty() || it.identifier.values().any(String::is_empty) {
                let problem = self.problem(
                    &path.key("identifier"),
                    format!("the import of {id} identifies nothing"),
                );
                problems.push(problem.help("Write it like identifier: {BucketName: shop-assets}."));
            } else if index == MOST_IMPORTS {
                let problem = self.problem(&path, format!("there are over {MOST_IMPORTS} imports"));
                problems.push(problem.help("Remove the entries that are done."));
            }
            paths.push((path.key("logicalId"), id));
            let kind = self.template.value()["Resources"][id]["Type"].as_str();
            self.imports.extend(kind.map(|kind| Import {
                logical_id: id.clone(),
                resource_type: kind.to_owned(),
                identifier: it.identifier.clone(),
            }));
        }
        for (path, id) in paths {
            self.check_declared(&path, id, problems);
        }
    }

    /// An entry may outlive its resource. But one that misspells it would have an empty one made.
    fn check_declared(&self, path: &FieldPath, id: &str, problems: &mut Problems) {
        let resources = &self.template.value()["Resources"];
        if resources.get(id).is_some()
            || self.moved.iter().any(|it| it.stack == self.name && it.from == id)
        {
            return;
        }
        let problem = self.problem(path, format!("the template has no resource `{id}`"));
        problems.push(match closest(id, entries(resources).map(|(id, _)| id.as_str())) {
            Some(guess) => {
                problem.help(format!("Did you mean `{guess}`? If it is gone, remove the entry."))
            }
            None => problem.help("The entry does nothing, and can go.").warning(),
        });
    }
}
