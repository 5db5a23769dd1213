//! Files, folders, limits and merging.

#![allow(clippy::unwrap_used)]

mod common;

use std::fs;

use common::{Config, HEADER, KINDS, document, shared_data};
use keelctl_manifest::{Document, FieldPath, Problems, load, parse};
use tempfile::TempDir;

fn folder(files: &[(&str, &str)]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

#[track_caller]
fn assert_says(problems: &Problems, expected: &str) {
    assert!(problems.has_errors() && problems.to_string().contains(expected), "{problems}");
}

#[test]
fn a_folder_yields_our_documents_in_order_and_once() {
    let folder = folder(&[
        ("b.yml", HEADER),
        ("a/c.yaml", &format!("apiVersion: v1\nkind: Pod\n---\n{HEADER}")),
        (".git/d.yaml", HEADER),
        ("notes.txt", HEADER),
        ("stack.yaml", "Resources: {A: !Ref B}"),
        ("helm.yaml", "{{- if .Values.x }}\nkind: ClusterConfigMap\n{{- end }}"),
        ("list.json", "[1]"),
    ]);
    let root = folder.path();
    std::os::unix::fs::symlink("gone", root.join(".#b.yml")).unwrap();
    std::os::unix::fs::symlink("..", root.join("a/loop")).unwrap();
    let (documents, problems) = load(&[root.into(), root.join("a/../b.yml")], KINDS);
    assert!(problems.is_empty(), "{problems}");
    let names: Vec<_> = documents.iter().map(|d| d.path().unwrap().file_name().unwrap()).collect();
    assert_eq!(names, ["c.yaml", "b.yml"]);
}

#[test]
fn a_folder_that_many_links_reach_is_read_once() {
    let folder = folder(&[("60/deep.yaml", HEADER), ("0/top.yaml", HEADER)]);
    let root = folder.path();
    for level in 0..60 {
        fs::create_dir_all(root.join(level.to_string())).unwrap();
        for link in ["a", "b"] {
            let place = root.join(format!("{level}/{link}"));
            std::os::unix::fs::symlink(format!("../{}", level + 1), place).unwrap();
        }
    }
    let (documents, problems) = load(&[root.join("0")], KINDS);
    assert!(problems.is_empty(), "{problems}");
    let names: Vec<_> = documents.iter().map(|d| d.path().unwrap().file_name().unwrap()).collect();
    assert_eq!(names, ["deep.yaml", "top.yaml"]);
}

#[test]
fn other_tools_files_in_a_folder_are_passed_over_whatever_their_size_or_encoding() {
    let padding = " ".repeat(11 << 20);
    let namesake = "apiVersion: k0s.k0sproject.io/v1beta1\nkind: ClusterConfig\n";
    let folder = folder(&[
        ("ours.yaml", HEADER),
        ("dump.json", &format!("[{padding}]")),
        ("namesake.yaml", namesake),
        ("chart.yaml", &format!("{namesake}{{{{- end }}}}: [")),
    ]);
    fs::write(folder.path().join("latin-1.yaml"), b"a: caf\xe9").unwrap();
    let (documents, problems) = load(&[folder.path().into()], KINDS);
    assert!(problems.is_empty() && documents.len() == 1, "{problems}");

    fs::write(folder.path().join("large.yaml"), format!("#{padding}\n{HEADER}")).unwrap();
    fs::write(folder.path().join("latin-1.yaml"), [HEADER.as_bytes(), b"# caf\xe9"].concat())
        .unwrap();
    let problems = load(&[folder.path().into()], KINDS).1;
    assert_says(&problems, "large.yaml is larger than 10 MB");
    assert_says(&problems, "latin-1.yaml is not valid UTF-8");
}

#[test]
fn top_level_x_keys_hold_anchors_and_are_not_merged() {
    let part = |name: &str, size: u32| {
        let body = format!("x-defaults: &d {{size: {size}}}\ngroups: [{{<<: *d, name: {name}}}]");
        document("c.yaml", &format!("{HEADER}version: v\n{body}"))
    };
    let mut problems = Problems::default();
    let parts = vec![part("a", 1), part("b", 2), part("c", 3), part("a", 1), part("d", 4)];
    let merged = Document::merge_alike(parts, &["version"], &mut problems);
    let groups = merged[0].read::<Config>(&mut problems).unwrap().groups;
    assert!(problems.is_empty() && merged.len() == 1, "{problems}");
    let sizes: Vec<_> = groups.iter().map(|it| (it.name.as_str(), it.size.unwrap())).collect();
    assert_eq!(sizes, [("a", 1), ("b", 2), ("c", 3), ("d", 4)]);
    assert_says(&common::read("groups: [{name: a, x-b: 1}]").1, "unknown field");
}

#[test]
fn a_near_miss_in_a_folder_is_an_error() {
    for (text, expected) in [
        ("apiVersion: eksctl.io/v1\nkind: ClusterConfig", "takes `apiVersion: eksctl.io/v1alpha5`"),
        ("apiVersion: eskctl.io/v1alpha5\nkind: ClusterConfig", "unknown apiVersion"),
        ("apiVersion: v1alpha5\nkind: ClusterConfig", "unknown apiVersion"),
        ("kind: ClusterConfig", "has no `apiVersion`"),
        ("apiVersion: eksctl.io/v1alpha5\nkind: clusterconfig", "did you mean `ClusterConfig`?"),
        ("kind: ClusterConfig\na: [", "invalid YAML"),
        ("apiVersion:\u{a0}eksctl.io/v1alpha5\nkind: ClusterConfig", "line 1 has a no-break space"),
    ] {
        let folder = folder(&[("good.yaml", HEADER), ("near.yaml", text)]);
        assert_says(&load(&[folder.path().into()], KINDS).1, expected);
    }
}

#[test]
fn a_named_file_must_be_ours() {
    let folder =
        folder(&[("pod.yaml", "kind: Pod"), ("t.yaml", "Resources: {}"), ("e.yaml", "# no")]);
    for (name, expected) in [
        ("pod.yaml", "unknown kind `Pod`"),
        ("t.yaml", "CloudFormation template"),
        ("e.yaml", "found no manifest"),
        ("", "found no manifest"),
        ("absent.yaml", "cannot read"),
    ] {
        assert_says(&load(&[folder.path().join(name)], KINDS).1, expected);
    }
}

#[test]
fn bytes_become_text_or_are_refused() {
    let folder = folder(&[]);
    let path = folder.path().join("c.yaml");
    let load_bytes = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        load(std::slice::from_ref(&path), KINDS).1
    };
    let utf_16: Vec<_> =
        format!("\u{feff}{HEADER}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert!(load_bytes(&utf_16).is_empty());
    assert_says(&load_bytes(&utf_16[2..]), "not valid UTF-8");
    assert_says(&load_bytes(b"a: caf\xe9"), "not valid UTF-8");
    assert_says(&load_bytes(&vec![b' '; 11 << 20]), "larger than 10 MB");
}

#[test]
fn broken_and_excessive_yaml_is_refused() {
    let chain = |item: fn(usize) -> String| {
        (1..200).fold("a0: &a0 x\n".to_owned(), |text, n| {
            format!("{text}a{n}: &a{n} [{}]\n", item(n - 1))
        })
    };
    for (body, expected) in [
        ("a: 1\na: 2".to_owned(), "c.yaml:4:1: duplicate key `a`, first set on line 3"),
        (HEADER.to_owned(), "`---` between two documents"),
        ("a:\n\tb: 1".to_owned(), "indent with spaces"),
        ("a: {{ name }}-x".to_owned(), "if this is an unfilled placeholder"),
        ("a: [${ZONE}]".to_owned(), "if this is an unfilled placeholder"),
        ("a: &a [*a]".to_owned(), "contains it"),
        ("a: {<<: 1}".to_owned(), "`<<` takes a mapping"),
        ("[a]: 1".to_owned(), "a key must be text"),
        (format!("a: {}{}", "[".repeat(101), "]".repeat(101)), "more than 100 deep"),
        (format!("a: {}", "[".repeat(100_000)), "more than 100 deep"),
        (chain(|n| format!("*a{n}")), "more than 100 deep"),
        (chain(|n| format!("*a{n}, *a{n}")), "aliases in this file expand"),
    ] {
        assert_says(&parse("c.yaml", &format!("{HEADER}{body}"), KINDS).1, expected);
    }
}

#[test]
fn merged_values_keep_their_places() {
    let first = document("a.yaml", &format!("{HEADER}version:\ngroups:\n- name: x\n  size: 1"));
    let second = document(
        "b.yaml",
        &format!("{HEADER}version: 1.30\ngroups:\n- name: y\n- name: x\n  size: '1'\n  ssh: {{}}"),
    );
    let mut problems = Problems::default();
    let merged = first.merge(second, &mut problems);
    assert_eq!(merged.read::<Config>(&mut problems).unwrap().groups.len(), 2);
    assert!(problems.is_empty(), "{problems}");
    assert_eq!(merged.text_at(&FieldPath::dotted("version")), Some("1.30"));
    for (path, place) in [
        ("groups[0].size", "a.yaml:6:9"),
        ("groups[0].ssh.allow", "b.yaml:8:3"),
        ("groups[1].size", "b.yaml:5:3"),
        ("groups[7]", "a.yaml:4:1"),
    ] {
        assert_eq!(merged.locate(&FieldPath::dotted(path)).to_string(), place, "{path}");
    }
}

#[test]
fn a_conflict_shows_both_places() {
    let first = document("a.yaml", &format!("{HEADER}version: 1.30\nscript: [a]"));
    let second = document("b.yaml", &format!("{HEADER}script: [b]\nversion: 1.3"));
    let mut problems = Problems::default();
    let _ = first.merge(second, &mut problems);
    assert_says(&problems, "b.yaml:4:10: `version` has a different value at a.yaml:3:10");
    assert_says(&problems, "b.yaml:3:1: `script` has a different value at a.yaml:4:1");
}

#[test]
#[ignore = "needs data"]
fn eksctl_examples_load() {
    let examples = shared_data("eksctl/examples");
    let (documents, problems) = load(&[examples], KINDS);
    assert!(problems.is_empty(), "{problems}");
    assert!(documents.len() >= 49);
}
