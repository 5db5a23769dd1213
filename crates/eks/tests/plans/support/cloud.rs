//! An account in a known state, against which files are planned.

use std::collections::BTreeMap;
use std::sync::{Mutex, OnceLock};

use keelctl_eks::{Observed, Options};
use serde_json::{Map, Value};

use super::file::{file, read, spell_out_arns};
use super::outcome::Outcome;
use super::recording::{ADVICE, Recording};
use super::sandbox::Sandbox;
use crate::fields::paths::set;

pub struct Cloud {
    /// The file that edits start from.
    base: Value,
    recording: Mutex<Recording>,
    /// The real thing, while it is being recorded.
    sandbox: Option<Sandbox>,
    unchanged: OnceLock<Outcome>,
}

impl Cloud {
    /// A cloud in which `body` has been applied.
    pub fn live(name: &str, given: Option<&str>, body: &str) -> Self {
        Self::new(name, given, serde_saphyr::from_str(&file(body)).unwrap(), true)
    }

    /// A cloud that has no cluster yet.
    pub fn without_cluster(name: &str, given: Option<&str>) -> Self {
        Self::new(name, given, serde_saphyr::from_str(&file("")).unwrap(), false)
    }

    /// `given` is the template of a stack that was there first. `((Name))`, in any file, stands for
    /// one of its outputs.
    pub fn new(name: &str, given: Option<&str>, base: Value, is_applied: bool) -> Self {
        let sandbox = Sandbox::start_if_recording(given);
        let recording = match &sandbox {
            None => Recording::open(name),
            Some(sandbox) => {
                let text = fill(&base.to_string(), &sandbox.outputs);
                if is_applied {
                    sandbox.apply(&text);
                }
                Recording::begin(
                    name,
                    &sandbox.outputs,
                    sandbox.observe(&text, &Options::default()),
                )
            }
        };
        Self { base, recording: Mutex::new(recording), sandbox, unchanged: OnceLock::new() }
    }

    /// The plan of the file that edits start from.
    pub fn unchanged(&self) -> Outcome {
        self.unchanged.get_or_init(|| self.edit("")).clone()
    }

    /// Plans a whole file, which is [`file`] of `body`. Flags may come first, as in `--prune a: b`.
    pub fn plan(&self, body: &str) -> Outcome {
        let (options, body) = split_flags(body);
        self.plan_text(&file(body), &options, |_| {})
    }

    /// Plans an edit of the cloud's own file: flags, and then YAML pairs of a path and its new value,
    /// such as `--prune vpc.nat.gateway: Disable, nodeGroups[1].minSize: ~`.
    pub fn edit(&self, edit: &str) -> Outcome {
        self.edit_after(edit, |_| {})
    }

    /// The same, after `change` has altered the serialised `Observed`, as someone else might the cloud.
    pub fn edit_after(&self, edit: &str, change: impl FnOnce(&mut Value)) -> Outcome {
        let (options, edit) = split_flags(edit);
        let lines = spell_out_arns(edit).replace("[]:", "[0]:").replace("[].", "[0].");
        let mut document = self.base.clone();
        for (path, value) in pairs(&lines) {
            set(&mut document, &path, &value);
        }
        self.plan_text(&format!("{document:#}"), &options, change)
    }

    pub fn plan_text(
        &self,
        text: &str,
        options: &Options,
        change: impl FnOnce(&mut Value),
    ) -> Outcome {
        let outputs = self.recording.lock().unwrap().outputs().clone();
        let (cluster, problems) = read(&fill(text, &outputs));
        let Some(cluster) = cluster else { return Outcome::of_file(problems) };

        // What is read depends on the file and on this flag, so each pair has its own recording.
        let key = keelctl_plan::digest([text, if options.update_ami { "ami" } else { "" }], 10);
        if let Some(sandbox) = &self.sandbox {
            let observed = sandbox.observe(&fill(text, &sandbox.outputs), options);
            self.recording.lock().unwrap().add(&key, observed);
        }
        let recorded = self.recording.lock().unwrap().observed(&key);
        let mut recorded =
            recorded.unwrap_or_else(|| panic!("this file is not recorded. {ADVICE}\n{text}"));
        self.restore_secrets(&mut recorded);
        change(&mut recorded);
        let observed: Observed =
            serde_json::from_value(recorded).unwrap_or_else(|error| panic!("{error}. {ADVICE}"));
        Outcome::of_planning(problems, observed.plan(&cluster, options))
    }

    /// A secret is never serialised, and an add-on's values are one. They are put back from the file.
    fn restore_secrets(&self, recorded: &mut Value) {
        for addon in self.base["addons"].as_array().into_iter().flatten() {
            if let Some(values) = addon.get("configurationValues") {
                alter(recorded, addon["name"].as_str().unwrap(), "/model/values", values);
            }
        }
    }
}

/// Sets the field at a JSON Pointer in each observed thing that has the field and is called `name`,
/// by a `name` of its own or by its key in a map.
#[track_caller]
pub fn alter(observed: &mut Value, name: &str, pointer: &str, new: &Value) {
    fn visit(value: &mut Value, key: &str, change: &mut dyn FnMut(&str, &mut Value)) {
        change(key, value);
        match value {
            Value::Array(items) => items.iter_mut().for_each(|item| visit(item, "", change)),
            Value::Object(fields) => fields.iter_mut().for_each(|(key, it)| visit(it, key, change)),
            _ => {}
        }
    }
    let mut found = 0;
    visit(observed, "", &mut |key, thing| {
        if (key == name || thing["name"] == name)
            && let Some(field) = thing.pointer_mut(pointer)
        {
            *field = new.clone();
            found += 1;
        }
    });
    assert_ne!(found, 0, "nothing called {name} has {pointer}");
}

fn fill(text: &str, outputs: &BTreeMap<String, String>) -> String {
    let fill_one = |text: String, (name, value): (_, &String)| {
        // A value that is a YAML mapping takes the place of the quotes too.
        let quote = if value.starts_with('{') { "\"" } else { "" };
        text.replace(&format!("{quote}(({name})){quote}"), value)
    };
    outputs.iter().fold(text.to_owned(), fill_one)
}

/// Reads `a[0].b: 1, c: 2`. YAML would take a bracket in a key for a list, so keys are quoted first.
fn pairs(text: &str) -> Map<String, Value> {
    let key = regex_lite::Regex::new(r"([\w.]+\[\d+\][\w.\[\]]*): ").unwrap();
    let quoted = key.replace_all(text, "'$1': ");
    serde_saphyr::from_str(&format!("{{{quoted}}}")).unwrap_or_else(|it| panic!("{text}: {it}"))
}

fn split_flags(mut text: &str) -> (Options, &str) {
    let mut options = Options::default();
    while let Some(rest) = text.strip_prefix("--") {
        let flag;
        (flag, text) = rest.split_once(' ').unwrap_or((rest, ""));
        match flag {
            "prune" => options.prune = true,
            "adopt" => options.adopt = true,
            "update-ami" => options.update_ami = true,
            _ => panic!("the tests know no flag --{flag}"),
        }
    }
    (options, text)
}
