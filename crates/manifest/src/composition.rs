//! Makes the documents of one run from files, variables and overlays.

use std::path::Path;

use crate::location::Source;
use crate::node::Content;
use crate::{Document, FieldPath, Problem, Problems, Variables, closest, yaml};

/// Of several documents with one kind and name, an overlay is for those that agree with it in these.
const NARROWING: [&str; 5] =
    ["metadata.namespace", "metadata.region", "spec.region", "spec.location", "spec.cluster"];

impl Variables {
    /// Adds those of a file that is one mapping from names to values.
    pub fn add_file(&mut self, path: &Path) -> Result<(), Problems> {
        let (roots, mut problems) =
            yaml::parse(&Source::from_file(path)?, yaml::Duplicates::Refused);
        for root in &roots {
            if !matches!(root.content, Content::Mapping(_)) {
                let problem = Problem::new("a file of variables must be a mapping")
                    .help("write a `name: value` line for each, in YAML or JSON");
                problems.push(problem.without_snippet().at(root.location.clone()));
            }
            self.add(root, false);
        }
        if problems.has_errors() { Err(problems) } else { Ok(()) }
    }
}

/// Lays each of `overlays`, in turn, over the `documents` of its kind and name.
pub fn apply_overlays(documents: &mut [Document], overlays: &[Document], problems: &mut Problems) {
    let name_path = FieldPath::dotted("metadata.name");
    for overlay in overlays {
        let name = overlay.text_at(&name_path);
        let of_kind = || (0..documents.len()).filter(|at| documents[*at].kind() == overlay.kind());
        let mut matching: Vec<usize> =
            of_kind().filter(|at| documents[*at].text_at(&name_path) == name).collect();
        if matching.is_empty() {
            let kind = overlay.kind().kind;
            let message = match name {
                Some(name) => format!("this overlay matches nothing: there is no {kind} `{name}`"),
                None => "an overlay needs the `metadata.name` of its document".to_owned(),
            };
            let names = of_kind().filter_map(|at| documents[at].text_at(&name_path));
            let help = match name.and_then(|name| closest(name, names)) {
                Some(meant) => format!("did you mean `{meant}`?"),
                None => "a whole new document goes among the files, not the overlays".to_owned(),
            };
            problems.push(Problem::new(message).at(overlay.locate(&name_path)).help(help));
        }
        for path in NARROWING.map(FieldPath::dotted) {
            let wanted = overlay.text_at(&path);
            let agrees = |at: &usize| wanted.is_some() && documents[*at].text_at(&path) == wanted;
            if matching.iter().any(agrees) {
                matching.retain(|at| agrees(at) || documents[*at].text_at(&path).is_none());
            }
        }
        matching.into_iter().for_each(|at| documents[at].overlay(overlay));
    }
}
