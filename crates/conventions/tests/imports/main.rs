//! Imports point one way inside every crate, so that each file can be read and changed alone.
//!
//! A file imports another when a private `use` line or a path in its code names something that the
//! other defines. `mod` and `pub use` lines do not count, and neither does `#[cfg(test)]` code.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod graph;
mod modules;

use std::fs;
use std::path::{Path, PathBuf};

use graph::Import;

/// The feature folders of `eks`. Each may import only from the rows above its own.
const EKS_FEATURES: &[&[&str]] = &[
    &["item"],
    &["iam"],
    &["network"],
    &["control_plane"],
    &["item_stack"],
    &["role_stack"],
    &["access"],
    &["pod_roles"],
    &["fargate"],
    &["nodegroup"],
    &["addon"],
    &["capability", "gitops", "karpenter"],
    &["role_drift"],
    &["upgrade"],
    &["preflight"],
    &["destroy"],
    &["export"],
];

/// The folders of `eks` that gather all features, or serve all. Only circles are ruled out there.
const EKS_SHARED: &[&str] = &["apply", "live", "observe", "plan", "spec", "template", "users"];

fn crates() -> PathBuf {
    Path::new(&std::env::var("CARGO_MANIFEST_DIR").unwrap()).parent().unwrap().to_owned()
}

fn imports_of(name: &str) -> Vec<Import> {
    graph::imports(&|file| fs::read_to_string(crates().join(name).join("src").join(file)).ok())
}

fn describe_circles(imports: &[Import]) -> Vec<String> {
    let describe = |circle: Vec<&Import>| circle.iter().map(|it| format!("  {it}\n")).collect();
    graph::circles(imports).into_iter().map(describe).collect()
}

fn circles_among(files: &[(&str, &str)]) -> Vec<String> {
    let text = |file: &Path| files.iter().find(|it| Path::new(it.0) == file).map(|it| it.1.into());
    describe_circles(&graph::imports(&text))
}

#[test]
fn no_files_of_a_crate_import_each_other_in_a_circle() {
    let folders = fs::read_dir(crates()).unwrap().map(Result::unwrap);
    let libraries = folders.filter(|folder| folder.path().join("src/lib.rs").exists());
    let mut names: Vec<_> = libraries.map(|it| it.file_name().into_string().unwrap()).collect();
    names.sort();
    assert!(names.contains(&"eks".to_owned()), "the crates were not found: {names:?}");

    let mut report = String::new();
    for name in names {
        for circle in describe_circles(&imports_of(&name)) {
            report += &format!("\nA circle in crates/{name}/src:\n{circle}");
        }
    }
    assert!(report.is_empty(), "{report}");
}

#[test]
fn the_features_of_eks_import_each_other_one_way() {
    let row = |file: &Path| {
        let folder = file.parent()?.iter().next()?.to_str()?;
        let row = EKS_FEATURES.iter().position(|features| features.contains(&folder));
        assert!(row.is_some() || EKS_SHARED.contains(&folder), "{folder} is in neither list");
        Some((row?, folder.to_owned()))
    };
    let goes_back = |import: &Import| {
        row(&import.from)
            .zip(row(&import.to))
            .is_some_and(|(from, to)| from != to && from.0 <= to.0)
    };
    let wrong = imports_of("eks").into_iter().filter(goes_back);
    let report: String = wrong.map(|import| format!("\n  {import}")).collect();
    assert!(report.is_empty(), "these go against the order of the features:{report}");
}

#[test]
fn a_circle_is_found_through_re_exports_inline_paths_and_macros() {
    let circles = circles_among(&[
        ("lib.rs", "mod a; mod b; pub use a::First as Renamed;"),
        ("a.rs", "use crate::b::{self};\npub struct First(b::Second);"),
        ("b/mod.rs", "mod c; mod d; pub(crate) use self::c::*;"),
        ("b/c.rs", "pub struct Second;\n\nfn run() { println!(\"{}\", super::d::third()); }"),
        ("b/d.rs", "use crate::Renamed; pub fn third() {}"),
    ]);
    let expected = [
        "  b/d.rs:1 takes First from a.rs\n",
        "  a.rs:2 takes Second from b/c.rs\n",
        "  b/c.rs:3 takes third from b/d.rs\n",
    ];
    assert_eq!(circles, [expected.concat()]);
}

#[test]
fn a_parent_that_calls_a_child_which_uses_its_type_is_a_circle() {
    let child = ("plan.rs", "use super::Options; pub fn plan(_: Options) {}");
    for call in ["plan::plan(Options)", "plan(Options)"] {
        let parent = format!("mod plan; pub use plan::plan; struct Options; fn run() {{ {call} }}");
        assert_eq!(circles_among(&[("lib.rs", &parent), child]).len(), 1, "{call}");
    }
}

#[test]
fn declarations_re_exports_variables_and_tests_are_not_imports() {
    let parent = "mod plan; pub use plan::plan; pub struct Options;
        fn run(plan: u8) -> u8 { plan }
        #[cfg(test)] mod tests { use crate::plan::plan; }
        #[cfg(test)] mod in_a_file_of_its_own;";
    let child = ("plan.rs", "use super::Options; pub fn plan(_: Options) {}");
    assert_eq!(circles_among(&[("lib.rs", parent), child]), [""; 0]);
}
