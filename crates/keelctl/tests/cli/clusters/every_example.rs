//! Each of eksctl's examples, from `validate` to nothing left.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use serde::Deserialize;
use walkdir::WalkDir;

use super::KEY;
use super::surroundings::Theirs;
use crate::support::{Home, Server, check_each, data, tool};

/// The newest version that has Amazon Linux 2, which one of the examples needs.
const RAISED_TO: &str = "'1.32'";
const SHARDS: usize = 4;

/// An entry of `every_example.yaml`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct Needs {
    rejected: Option<String>,
    corrects: BTreeMap<String, String>,
    raises: Option<String>,
    refers: BTreeMap<String, String>,
    adds: String,
    /// What needs the internet.
    excludes: Option<String>,
    defeats_eksctl: Option<String>,
    /// What apply says of a check that the example gives it no way to make.
    unverified: Option<String>,
}

pub struct Example {
    pub name: String,
    text: String,
    needs: Needs,
}

fn replaced(text: &str, pairs: &BTreeMap<String, String>) -> String {
    pairs.iter().fold(text.to_owned(), |text, (old, new)| {
        assert!(text.contains(old), "there is no `{old}`");
        text.replace(old, new)
    })
}

/// A chart's values are in a folder below.
fn templates_in(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).unwrap().map(|it| it.unwrap().path()).filter(|it| it.is_file())
}

impl Example {
    pub fn all() -> Vec<Self> {
        let mut needs: BTreeMap<String, Needs> =
            serde_saphyr::from_str(include_str!("every_example.yaml")).unwrap();
        let files = WalkDir::new(data("eksctl/examples")).min_depth(1).sort_by_file_name();
        let read = |path: PathBuf| {
            let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
            let needs = needs.remove(&name).unwrap_or_default();
            Self { name, text: fs::read_to_string(path).unwrap(), needs }
        };
        files.into_iter().map(|file| file.unwrap().into_path()).map(read).collect()
    }

    pub fn is_for_outposts(&self) -> bool {
        self.name.contains("outposts")
    }

    /// Whether eksctl can make it with nothing but loopback.
    pub fn suits_eksctl(&self) -> bool {
        !self.is_for_outposts() && self.needs.defeats_eksctl.is_none()
    }

    pub fn region(&self) -> &str {
        let line = self.text.lines().find_map(|line| line.trim().strip_prefix("region: "));
        line.unwrap().split(' ').next().unwrap()
    }

    /// A cloud that has what the example refers to, and the example as `it.yaml`.
    pub fn prepare(&self) -> Theirs {
        let Needs { corrects, raises, refers, adds, .. } = &self.needs;
        let cloud = match refers.is_empty() {
            true => Theirs::nothing(),
            false => Theirs::things(self.region()),
        };
        let raised = raises.iter().map(|old| (old.clone(), RAISED_TO.to_owned())).collect();
        let text = [corrects, &raised, refers]
            .into_iter()
            .fold(self.text.clone(), |text, pairs| replaced(&text, pairs));
        cloud.write("it.yaml", cloud.fill(&format!("{text}\n{adds}\n")));
        for key in ["id_rsa", "id_rsa_tests", "ec2_id_rsa"] {
            cloud.write(&format!(".ssh/{key}.pub"), KEY);
        }
        cloud
    }

    /// Leaves the deployed templates in `templates`, each under its region.
    fn lives_and_goes(&self, templates: &Home) {
        let cloud = self.prepare();
        self.needs.excludes.iter().for_each(|address| cloud.leave_out(address));
        if self.needs.raises.is_some() && self.needs.refers.is_empty() {
            cloud.write("retired.yaml", &self.text);
            cloud.without_writes(|| {
                cloud.run("apply -f retired.yaml --yes").exits(1).says("retired.yaml")
            });
        }
        if let Some(reason) = &self.needs.unverified {
            cloud.apply().exits(5).says(reason);
            cloud.run("apply -f it.yaml --yes --allow-unverified").ok();
            assert_eq!(cloud.planned(), [""; 0]);
        } else {
            cloud.converges();
        }
        let folder = templates.path(&self.name);
        Server::start(cloud.keelctl("render -f it.yaml --out-dir").arg(&folder)).finish().ok();
        let stacks =
            cloud.ids("CloudFormation::Stack").into_iter().filter(|id| id.contains("/eksctl-"));
        assert_eq!(templates_in(folder.join(self.region())).count(), stacks.count());
        cloud.is_destroyed_with_theirs();
    }
}

#[test]
#[ignore = "needs data"]
fn all_validate_as_they_are_unless_eksctl_or_aws_would_reject_them() {
    let examples = Example::all();
    assert_eq!(examples.len(), 49);
    let home = Home::offline();
    for example in examples {
        let file = format!("{}.yaml", example.name);
        home.write(&file, &example.text);
        let ran = home.run(&format!("validate -f {file}"));
        match (&example.needs.rejected, &example.needs.raises) {
            _ if example.is_for_outposts() => ran.exits(1).says("`outpost` is not supported"),
            (Some(reason), _) => ran.exits(1).says(reason),
            (None, Some(_)) => ran.ok().says("EKS has retired"),
            (None, None) => ran.ok(),
        };
    }
}

/// cfn-lint takes seconds to start, so each test has several examples.
fn shard(number: usize) {
    let (mut examples, lint) = (Example::all(), tool("python", "cfn-lint"));
    examples.retain(|example| !example.is_for_outposts());
    let examples: Vec<_> = examples.iter().skip(number).step_by(SHARDS).collect();
    let templates = Home::offline();
    check_each(1, &examples, |it| it.name.clone(), |it| it.lives_and_goes(&templates));

    let mut by_region: BTreeMap<&str, Vec<PathBuf>> = BTreeMap::new();
    for example in examples {
        let files = templates_in(templates.path(&example.name).join(example.region()));
        by_region.entry(example.region()).or_default().extend(files);
    }
    for (region, files) in by_region {
        let mut command = templates.command(&lint);
        command
            .args(["--non-zero-exit-code", "error", "--regions", region, "--template"])
            .args(files);
        Server::start(&mut command).finish().ok();
    }
}

#[test]
#[ignore = "needs data, python"]
fn the_first_quarter_is_made_and_destroyed() {
    shard(0);
}

#[test]
#[ignore = "needs data, python"]
fn the_second_quarter_is_made_and_destroyed() {
    shard(1);
}

#[test]
#[ignore = "needs data, python"]
fn the_third_quarter_is_made_and_destroyed() {
    shard(2);
}

#[test]
#[ignore = "needs data, python"]
fn the_last_quarter_is_made_and_destroyed() {
    shard(3);
}
