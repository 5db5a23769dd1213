//! What is wrong with references, as far as the files alone tell.

use keelctl_eks::ATTRIBUTES;
use keelctl_manifest::{FieldPath, Problem, Problems, Reference, Use, closest, is_unknown};
use keelctl_plan::listed;

use super::needs::Needs;

/// `Did you mean …?`, or what there is.
pub(super) fn suggestion<'a>(word: &str, known: impl Iterator<Item = &'a str> + Clone) -> String {
    match closest(word, known.clone()) {
        Some(meant) => format!("Did you mean `{meant}`?"),
        None if known.clone().next().is_none() => "It has none.".to_owned(),
        None => format!("It has {}.", listed(known)),
    }
}

pub(super) fn problem(used: &Use, predicate: impl std::fmt::Display) -> Problem {
    Problem::new(format!("{} {predicate}", used.reference)).at(used.location.clone())
}

pub(crate) fn check(needs: &Needs, problems: &mut Problems) {
    for node in &needs.0 {
        let is_unnamed = is_unknown(node.target.address.as_str())
            || is_unknown(&node.target.region)
            || node.document.role().is_some_and(is_unknown);
        for (used, _) in node.uses.iter().take(1).filter(|_| is_unnamed) {
            let message = "a document's name, region and account cannot come from the cloud";
            let help = "Use ${var.NAME} or ${env.NAME} there.";
            problems.push(Problem::new(message).at(used.location.clone()).help(help));
        }
        for (used, _) in &node.uses {
            if let Reference::Attribute { field, .. } = &used.reference
                && !ATTRIBUTES.contains(&field.as_str())
            {
                let help = suggestion(field, ATTRIBUTES.into_iter());
                problems.push(problem(used, "names no field of a cluster").help(help));
            }
        }
        for (used, maker) in node.makers() {
            let maker = &needs.0[maker];
            if let (Reference::Output { key, .. }, Some(outputs)) =
                (&used.reference, maker.document.outputs())
                && !outputs.contains(&key.as_str())
            {
                let predicate = format!("names no output of {}", maker.target.address);
                problems
                    .push(problem(used, predicate).help(suggestion(key, outputs.iter().copied())));
            }
        }
    }
    if let Some(problem) = cycle(needs) {
        problems.push(problem);
    }
}

/// A cycle of stacks alone, with no reference in it, is for their own kind to report.
fn cycle(needs: &Needs) -> Option<Problem> {
    for (user, node) in needs.0.iter().enumerate() {
        let of_other_kind =
            |at: &usize| needs.0[*at].target.address.kind() != node.target.address.kind();
        let by_reference = node.makers().map(|(used, maker)| (Some(used), maker));
        let by_name = node.named.iter().copied().filter(of_other_kind).map(|maker| (None, maker));
        for (used, maker) in by_reference.chain(by_name) {
            let upstream = needs.closure([maker], |from, to| needs.refers_to(from, to));
            if !upstream.contains(&user) {
                continue;
            }
            let members = needs
                .closure([user], |from, to| upstream.contains(&to) && needs.refers_to(to, from));
            let message = match members.len() {
                1 => format!(
                    "{} needs a value of its own, which it has only once it is made",
                    node.target.address
                ),
                _ => format!(
                    "these wait for each other: {}",
                    listed(members.iter().map(|at| &needs.0[*at].target.address))
                ),
            };
            let depends_on =
                || Some(node.document.document()?.locate(&FieldPath::dotted("spec.dependsOn")));
            let location = used.map(|it| it.location.clone()).or_else(depends_on)?;
            let help = "A reference or a dependsOn orders its two ends. Remove one of them.";
            return Some(Problem::new(message).at(location).help(help));
        }
    }
    None
}
