//! What holds for any edits of a cluster, checked on seeded random ones.
//!
//! `KEELCTL_SEEDS` chooses the seeds, as `7` or `0..1000`. A failure prints its seed and its files.

mod disturbed;
mod file;
mod mutated;
mod outcome;
mod overtaken;

use sha2::{Digest, Sha256};

use crate::support::{Cloud, check_each};

/// Sequences mostly wait.
const AT_ONCE: usize = 4;
const APPLY: &str = "apply -f it.yaml --yes --prune --allow-destroy *";

/// The same seed gives the same numbers, in every release of every library.
struct Random {
    seed: u64,
    drawn: u64,
}

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.drawn += 1;
        let hash = Sha256::digest(format!("{} {}", self.seed, self.drawn));
        usize::from(u16::from_be_bytes([hash[0], hash[1]])) % limit
    }

    fn one_of<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }
}

/// Checks `property` for the chosen seeds, by default the first `usual`. It says what it tried.
fn for_each_seed(usual: u64, property: impl Fn(&mut Random) -> String + Sync) {
    let chosen = std::env::var("KEELCTL_SEEDS").unwrap_or(format!("0..{usual}"));
    let seeds: Vec<u64> = match chosen.split_once("..") {
        Some((first, end)) => (first.parse().unwrap()..end.parse().unwrap()).collect(),
        None => vec![chosen.parse().unwrap()],
    };
    let name = |seed: &u64| format!("seed {seed}");
    check_each(AT_ONCE, &seeds, name, |&seed| {
        println!("seed {seed} holds: {}", property(&mut Random { seed, drawn: 0 }));
    });
}

/// A cloud with the role that the files may name.
fn cloud() -> Cloud {
    let cloud = Cloud::new();
    let trust = r#"{"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ec2.amazonaws.com"}}]}"#;
    cloud.query("iam", "CreateRole", &[("RoleName", "ci"), ("AssumeRolePolicyDocument", trust)]);
    cloud
}
