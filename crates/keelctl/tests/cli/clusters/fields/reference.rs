//! `docs/fields.md`, which is generated from the schema, and the schema as an editor uses it.

use std::fs;

use super::group_cases::LISTS;
use crate::clusters::every_example::Example;
use crate::installed::check_generated;
use crate::schema::{Field, our_fields};
use crate::support::{Home, Server, data, repository, tool};

const INTRODUCTION: &str = "\
# ClusterConfig fields

<!-- Generated from `keelctl schema` by `INSTA_UPDATE=always scripts/test fields::reference`. -->

Every field of a [`ClusterConfig`](clusters.md), and what editing it does to a live cluster.
`outpost` and a group's `outpostARN` are refused by name.

| An edit | Means |
|---|---|
| in place | The thing is changed where it stands. |
| rolls nodes | The group stays, and its nodes are [drained and replaced](nodes.md#rolling). |
| replaces the group | A [successor](nodes.md#replacement) takes over from the node group. |
| replaces | The object is made anew. Under a new name, the old one stays until `--prune`. |
| refused | It cannot be changed, so nothing is written. |
| on use | It guides only a later create or update. |
| not managed | The plan lists it, and leaves it to you. |
";

fn edit(field: &Field) -> String {
    let mark = field.edit.as_deref().unwrap_or_else(|| panic!("{} has no x-edit", field.path));
    mark.replace("-group", "-the-group").replace('-', " ")
}

fn meaning(field: &Field) -> String {
    assert_ne!(field.description, "", "{} has no description", field.path);
    field.description.replace('\n', " ").replace('|', "\\|")
}

fn page() -> String {
    let (fields, mut page) = (our_fields(), INTRODUCTION.to_owned());
    for section in fields.iter().filter(|it| !it.path.contains('.') && !LISTS.contains(&&*it.path))
    {
        page += &format!("\n## {}\n\n", section.path);
        if !section.is_leaf {
            page += &format!("{}\n\n", meaning(section));
        }
        page += "| Field | Meaning | An edit |\n|---|---|---|\n";
        for field in fields.iter().filter(|field| field.is_leaf) {
            let own = (field.path == section.path).then_some(section.path.as_str());
            if let Some(name) = own.or(field.path.strip_prefix(&format!("{}.", section.path))) {
                page += &format!("| `{name}` | {} | {} |\n", meaning(field), edit(field));
            }
        }
    }
    page += "\n## managedNodeGroups and nodeGroups\n\n";
    page += "| Field | Meaning | Managed | Self-managed |\n|---|---|---|---|\n";
    let mut listed = Vec::new();
    for field in fields.iter().filter(|field| field.is_leaf) {
        let Some((list, name)) = field.path.split_once('.') else { continue };
        if LISTS.contains(&list) && !listed.contains(&name) {
            let [managed, own] = LISTS.map(|list| {
                let found = fields.iter().find(|it| it.path == format!("{list}.{name}"));
                found.map_or("no such field".to_owned(), edit)
            });
            page += &format!("| `{name}` | {} | {managed} | {own} |\n", meaning(field));
            listed.push(name);
        }
    }
    page
}

#[test]
fn the_page_is_up_to_date() {
    check_generated("docs/fields.md", &page());
}

/// Prints the name of each file that the schema in the first one refuses.
const VALIDATOR: &str = "
import json, pathlib, sys, jsonschema, yaml
schema = json.load(open(sys.argv[1]))
jsonschema.Draft7Validator.check_schema(schema)
for path in map(pathlib.Path, sys.argv[2:]):
    documents = filter(None, yaml.safe_load_all(path.read_text()))
    if not all(map(jsonschema.Draft7Validator(schema).is_valid, documents)):
        print(path.stem)
";

#[test]
#[ignore = "needs data, moto"]
fn an_editor_takes_the_files_that_keelctl_takes() {
    let (python, examples) = (tool("moto", "python"), Example::all());
    let home = Home::offline();
    home.write("schema.json", home.run("schema").ok().stdout);
    let head = crate::clusters::HEAD;
    home.write(
        "loose.yaml",
        format!("{head}  version: 1.35\naddons: [{{name: a, resolveConflicts: overwrite}}]"),
    );
    home.write("misspelt.yaml", format!("{head}nodeGroups: [{{name: a, spot: true}}]"));
    let folder = data("eksctl/examples");
    let theirs = examples.iter().map(|it| folder.join(format!("{}.yaml", it.name)));
    let ours = walkdir::WalkDir::new(repository().join("examples")).into_iter();
    let ours = ours.map(|it| it.unwrap().into_path());
    let ours = ours.filter(|it| fs::read_to_string(it).is_ok_and(|text| text.contains("\nkind: ")));
    let mut command = home.command(python);
    command
        .args(["-c", VALIDATOR, "schema.json", "loose.yaml", "misspelt.yaml"])
        .args(theirs)
        .args(ours);
    let refused = Server::start(&mut command).finish().ok().stdout;
    assert_eq!(
        refused.lines().collect::<Vec<_>>(),
        [
            "misspelt",
            "35-outposts",
            "36-outposts-vpc",
            "37-outposts-fully-private",
            "44-node-repair"
        ]
    );
}
