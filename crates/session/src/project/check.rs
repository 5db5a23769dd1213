//! What is wrong with a project.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use keelctl_manifest::{Document, FieldPath, Problem, Problems, closest};

use super::spec::{Environment, Manifest};

/// The longest that keeps a record's name within Parameter Store's limit, with room to spare.
const LONGEST_NAME: usize = 63;

fn is_name(text: &str) -> bool {
    (1..=LONGEST_NAME).contains(&text.len())
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
}

/// Whether `text` is the number of an AWS account.
pub fn is_account(text: &str) -> bool {
    text.len() == 12 && text.bytes().all(|it| it.is_ascii_digit())
}

/// The environments that `name` comes after, directly or through others.
pub(super) fn predecessors<'a>(all: &'a [Environment], name: &str) -> BTreeSet<&'a str> {
    let after = |name: &str| all.iter().find(|it| it.name == name).map_or(&[][..], |it| &it.after);
    let (mut found, mut open) = (BTreeSet::new(), Vec::from_iter(after(name)));
    while let Some(name) = open.pop() {
        if found.insert(name.as_str()) {
            open.extend(after(name));
        }
    }
    found
}

pub(super) fn check(manifest: &Manifest, document: &Document, problems: &mut Problems) {
    const NAME: &str = "Use up to 63 letters, digits, `-`, `_` and `.`.";
    let mut fault = |path: &FieldPath, message: String, help: &str| {
        problems.push(Problem::new(message).at(document.locate(path)).help(help));
    };
    let (spec, list) = (&manifest.spec, FieldPath::dotted("spec.environments"));
    if !is_name(&manifest.metadata.name) {
        fault(&FieldPath::dotted("metadata.name"), "this cannot be a project's name".into(), NAME);
    }
    if spec.environments.is_empty() {
        fault(&list, "the project has no environment".into(), "Add one, as in `- name: dev`.");
    }
    let of_environments =
        spec.environments.iter().zip(0..).map(|(it, at)| (&it.vars, list.index(at)));
    for (vars, path) in of_environments.chain([(&spec.vars, FieldPath::dotted("spec"))]) {
        if vars.contains_key("environment") {
            let message = "the variable `environment` is always the environment's name".into();
            fault(&path.key("vars").key("environment"), message, "Choose another name.");
        }
    }
    let names = || spec.environments.iter().map(|it| it.name.as_str());
    for (at, environment) in spec.environments.iter().enumerate() {
        let Environment { name, account, region, assume_role_arn: role, .. } = environment;
        let field = |key| list.index(at).key(key);
        if !is_name(name) {
            fault(&field("name"), "this cannot be an environment's name".into(), NAME);
        } else if names().take(at).any(|it| it == name) {
            fault(
                &field("name"),
                format!("there are two environments called `{name}`"),
                "Rename one.",
            );
        }
        if let Some(account) = account.as_ref().filter(|it| !is_account(it)) {
            fault(
                &field("account"),
                format!("`{account}` is not an account's number"),
                "It has twelve digits, with no dashes.",
            );
        }
        if let Some(region) = region.as_ref().filter(|it| !keelctl_aws::is_region(it)) {
            fault(
                &field("region"),
                format!("`{region}` is not a region"),
                "A region looks like us-west-2.",
            );
        }
        match (role, account) {
            (Some(role), _) if !keelctl_aws::is_role(role) => {
                let help = "It looks like arn:aws:iam::111122223333:role/deploy.";
                fault(&field("assumeRoleARN"), "this is not the ARN of a role".into(), help);
            }
            (Some(role), Some(account)) if role.split(':').nth(4) != Some(account) => {
                fault(
                    &field("assumeRoleARN"),
                    format!("this role is not of account {account}"),
                    "Correct one of the two.",
                );
            }
            _ => {}
        }
        if spec.files.is_empty() && environment.files.is_empty() {
            fault(
                &field("name"),
                format!("environment `{name}` has no files"),
                "List them in `files`, of the project or its own.",
            );
        }
        let plain = |path: &String| -> PathBuf {
            Path::new(path).components().filter(|it| *it != Component::CurDir).collect()
        };
        let is_shared = |file: &String| {
            let is_inside = |shared| {
                plain(file).strip_prefix(plain(shared)).is_ok_and(|it| !it.starts_with(".."))
            };
            Path::new(file).is_relative() && spec.files.iter().any(is_inside)
        };
        for (index, file) in environment.files.iter().enumerate().filter(|(_, it)| is_shared(it)) {
            let message =
                format!("{file} is among the project's own files, which every environment gets");
            fault(&field("files").index(index), message, "Move it out of the shared folder.");
        }
        for (index, other) in environment.after.iter().enumerate() {
            let path = field("after").index(index);
            if names().all(|it| it != other) {
                let help = closest(other, names())
                    .map_or("Name one of this project's.".to_owned(), |it| {
                        format!("Did you mean `{it}`?")
                    });
                fault(&path, format!("there is no environment `{other}`"), &help);
            } else if other == name
                || predecessors(&spec.environments, other).contains(name.as_str())
            {
                fault(
                    &path,
                    format!("`{name}` and `{other}` each come after the other"),
                    "Remove one `after`.",
                );
            }
        }
    }
}
