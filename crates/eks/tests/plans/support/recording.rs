//! The file that holds what was observed of one cloud.
//!
//! `Observed` has only what its file makes matter, so it differs a little from file to file. A
//! recording is the `Observed` of the cloud's own file, and a JSON Patch from that to each other.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;
use std::sync::LazyLock;

use json_patch::Patch;
use keelctl_eks::Observed;
use regex_lite::{Captures, Regex};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const ADVICE: &str = "Run scripts/record-plans.";
/// When everything in a recording happened.
pub const MOMENT: &str = "2026-01-01T00:00:00Z";

/// What a sandbox draws at random: EC2's IDs, UUIDs, and the suffixes of generated names.
pub static RANDOM: LazyLock<Regex> = LazyLock::new(|| {
    let ec2 = r"\b(?:vpc|subnet|sg|sgr|rtb|igw|eigw|nat|eipalloc|lt|i|vpce|tgw|vgw|eni)-(0[0-9a-f]{16})\b";
    let uuid = r"([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})";
    let suffix = r"[a-z0-9]-([0-9A-Z]{12,13})\b";
    Regex::new(&[ec2, uuid, suffix].join("|")).unwrap()
});

static TIME: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d+Z").unwrap());

static AGE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r#""secs":\d+,"nanos":\d+"#).unwrap());

#[derive(Default, Serialize, Deserialize)]
pub struct Recording {
    /// The outputs of the stack that was there before the cluster.
    outputs: BTreeMap<String, String>,
    observed: Value,
    variants: Vec<Variant>,
    #[serde(skip)]
    path: PathBuf,
    /// The number that stands for each random text met so far.
    #[serde(skip)]
    numbers: BTreeMap<String, usize>,
}

#[derive(Serialize, Deserialize)]
struct Variant {
    /// The hashes of the files for which this was observed.
    files: BTreeSet<String>,
    patch: Patch,
}

fn path_of(name: &str) -> PathBuf {
    format!("{}/tests/plans/recordings/{name}.json", env!("CARGO_MANIFEST_DIR")).into()
}

impl Recording {
    pub fn open(name: &str) -> Self {
        let fail = |error: &dyn std::fmt::Display| -> ! { panic!("{name}: {error}. {ADVICE}") };
        let text = fs::read_to_string(path_of(name)).unwrap_or_else(|error| fail(&error));
        let recording: Self = serde_json::from_str(&text).unwrap();
        // serde would take a missing `Option` for `None`, and pass over a field that has gone.
        match Observed::deserialize(&recording.observed) {
            Ok(observed) if json!(observed) == recording.observed => recording,
            Ok(_) => fail(&"`Observed` has changed its shape"),
            Err(error) => fail(&error),
        }
    }

    pub fn begin(name: &str, outputs: &BTreeMap<String, String>, observed: Observed) -> Self {
        let mut recording = Self { path: path_of(name), ..Self::default() };
        recording.outputs = recording.make_stable(outputs);
        recording.observed = json!(recording.make_stable(&observed));
        recording
    }

    pub fn outputs(&self) -> &BTreeMap<String, String> {
        &self.outputs
    }

    pub fn observed(&self, file: &str) -> Option<Value> {
        let variant = self.variants.iter().find(|variant| variant.files.contains(file))?;
        let mut observed = self.observed.clone();
        json_patch::patch(&mut observed, &variant.patch).unwrap();
        Some(observed)
    }

    pub fn add(&mut self, file: &str, observed: Observed) {
        if self.variants.iter().any(|variant| variant.files.contains(file)) {
            return;
        }
        let observed = json!(self.make_stable(&observed));
        let patch = json_patch::diff(&self.observed, &observed);
        match self.variants.iter_mut().find(|variant| variant.patch == patch) {
            Some(variant) => drop(variant.files.insert(file.to_owned())),
            None => self.variants.push(Variant { files: [file.to_owned()].into(), patch }),
        }
        self.variants.sort_by(|a, b| a.files.cmp(&b.files));
        fs::write(&self.path, format!("{}\n", layout(&json!(self), 0))).unwrap();
    }

    /// Numbers random texts in the order in which they are met, and gives every event the same time,
    /// so that recording again changes few lines.
    fn make_stable<T: Serialize + for<'a> Deserialize<'a>>(&mut self, value: &T) -> T {
        let text = serde_json::to_string(value).unwrap();
        let text = RANDOM.replace_all(&text, |found: &Captures| {
            let random = found.iter().skip(1).flatten().next().unwrap().as_str();
            // An account's number looks like a suffix.
            if random.bytes().all(|byte| byte.is_ascii_digit()) && random.len() == 12 {
                return found[0].to_owned();
            }
            let next = self.numbers.len() + 1;
            let number = *self.numbers.entry(random.to_owned()).or_insert(next);
            let stable = match random.len() {
                36 => format!("00000000-0000-4000-8000-{number:012}"),
                17 => format!("{number:017}"),
                length => format!("X{number:00$}", length - 1),
            };
            found[0].replace(random, &stable)
        });
        let text = TIME.replace_all(&text, MOMENT);
        serde_json::from_str(&AGE.replace_all(&text, r#""secs":0,"nanos":0"#)).unwrap()
    }
}

/// JSON with a line for each member of the outer levels, which keeps both files and diffs small.
fn layout(value: &Value, depth: usize) -> String {
    let compact = value.to_string();
    let inner = |value| layout(value, depth + 1);
    match value {
        _ if compact.len() < 400 || depth > 4 => compact,
        Value::Array(items) => {
            format!("[\n{}]", items.iter().map(inner).collect::<Vec<_>>().join(",\n"))
        }
        Value::Object(fields) => {
            let lines =
                fields.iter().map(|(key, value)| format!("{}:{}", json!(key), inner(value)));
            format!("{{\n{}}}", lines.collect::<Vec<_>>().join(",\n"))
        }
        _ => compact,
    }
}
