//! The files of a new project. In them, `@word@` stands for an answer, and the lines between
//! `#<zone>` and `#</zone>` are repeated for each zone.

use super::answers::Answers;
use crate::cli::init_args::Account;

pub const WORKFLOW: &str = ".github/workflows/keelctl.yml";
const FILES: [(&str, &str); 9] = [
    ("keelctl.yaml", include_str!("project/keelctl.yaml")),
    ("base/stacks.yaml", include_str!("project/base/stacks.yaml")),
    ("base/cluster.yaml", include_str!("project/base/cluster.yaml")),
    ("base/platform.yaml", include_str!("project/base/platform.yaml")),
    ("k8s/node-pools.yaml", include_str!("project/k8s/node-pools.yaml")),
    ("k8s/storage.yaml", include_str!("project/k8s/storage.yaml")),
    ("templates/key.yaml", include_str!("project/templates/key.yaml")),
    ("templates/network.yaml", include_str!("project/templates/network.yaml")),
    (WORKFLOW, include_str!("../../../../../../deploy/plan-workflow.yml")),
];
/// An account has only two of this region's zones.
const SMALL_REGION: &str = "us-west-1";
/// The place of the first public subnet among the VPC's sixteen /20s.
const FIRST_PUBLIC: usize = 12;

pub fn paths() -> impl Iterator<Item = &'static str> {
    FILES.into_iter().map(|(path, _)| path)
}

pub fn render(answers: &Answers) -> impl Iterator<Item = (&'static str, String)> {
    let zones = if answers.region == SMALL_REGION { &["A", "B"][..] } else { &["A", "B", "C"] };
    let words = [
        ("name", answers.name.clone()),
        ("region", answers.region.clone()),
        ("dev", account_lines(&answers.dev)),
        ("prod", account_lines(&answers.prod)),
    ];
    FILES.into_iter().map(move |(path, text)| (path, fill(&for_each_zone(text, zones), &words)))
}

fn fill(text: &str, words: &[(&str, String)]) -> String {
    words
        .iter()
        .fold(text.to_owned(), |text, (word, value)| text.replace(&format!("@{word}@"), value))
}

fn account_lines(Account { number, role }: &Account) -> String {
    let account = match number {
        Some(number) => format!("      account: \"{number}\"\n"),
        None => "      # With `account`, credentials of any other are refused. `assumeRoleARN` or `profile` gives its own.\n".to_owned(),
    };
    account
        + &role.as_ref().map(|it| format!("      assumeRoleARN: \"{it}\"\n")).unwrap_or_default()
}

fn for_each_zone(text: &str, zones: &[&str]) -> String {
    let in_zone = |block: &str, index: usize, zone: &str| {
        // The first zone always has a NAT gateway, which the others may share.
        let (condition, nat) = match index {
            0 => ("", "!Ref NatA".to_owned()),
            _ => (
                "    Condition: HasNatPerZone\n",
                format!("!If [HasNatPerZone, !Ref Nat{zone}, !Ref NatA]"),
            ),
        };
        let words = [
            ("Zone", zone.to_owned()),
            ("zone", zone.to_lowercase()),
            ("index", index.to_string()),
            ("public", (FIRST_PUBLIC + index).to_string()),
            ("condition", condition.to_owned()),
            ("nat", nat),
        ];
        fill(block, &words)
    };
    let part = |part: &str| match part.split_once("#</zone>\n") {
        Some((block, rest)) => {
            zones
                .iter()
                .enumerate()
                .map(|(index, zone)| in_zone(block, index, zone))
                .collect::<String>()
                + rest
        }
        None => part.to_owned(),
    };
    text.split("#<zone>\n").map(part).collect()
}
