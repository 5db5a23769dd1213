//! What the user wants of a stack, from a `CloudFormationStack` document or from flags.

mod check;
mod controlled;
mod document;
pub mod fields;
mod flag_values;
mod flags;
mod for_controller;
mod object;
mod placeholder;
mod settings;
mod transfers;
mod unquoted;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use keelctl_kind::Source;
use keelctl_manifest::template::Template;
use keelctl_manifest::{Document, DocumentType, FieldPath, Problem};
use serde_json::Value;

pub use self::controlled::Controlled;
pub use self::document::CloudFormationStack;
use self::fields::Holder;
pub(crate) use self::fields::StackOutput;
pub use self::flags::Flags;
use crate::evaluate::{
    Expansion, Scope, entries, exports, imports, is_from_ssm, is_no_echo, text_of,
};
use crate::events::NESTED_STACK;
use crate::external_value::{ExternalValue, Location};
use crate::observe::is_mask;
use crate::owner::Object;
use crate::package::{Package, Packaged, Store};
use crate::{Bucket, Capability, INLINE_LIMIT, Import, LiveStack, Move, Tags};

/// The documents that this engine reads.
pub const KIND: DocumentType = DocumentType {
    api_version: "cloudformation.contrib.fluxcd.io/v1alpha1",
    kind: "CloudFormationStack",
};

/// One stack, as the user describes it. It has no `Debug`: parameters may be secrets.
#[derive(Clone)]
pub struct Stack {
    name: String,
    region: Option<String>,
    /// Unset for `stack deploy`, and in the controller.
    pub(crate) document: Option<Document>,
    pub(crate) controlled: Option<Controlled>,
    /// Unset for `stack deploy`.
    pub(crate) object: Option<Object>,
    /// As it is written, and after [`Stack::pack`] as it is sent.
    pub(crate) template: Arc<Template>,
    pub(crate) package: Arc<Package>,
    pub(crate) packaged: Packaged,
    /// The other files that its document names, each with its text.
    pub(crate) included: Vec<(String, String)>,
    /// Unset leaves it as it is.
    pub(crate) policy: Option<Value>,
    pub(crate) moved: Vec<Move>,
    /// The entries of other stacks' `moved` that name this one, each with the name of its stack.
    pub(crate) promised: Vec<(String, Move)>,
    pub(crate) imports: Vec<Import>,
    pub(crate) repairs_drift: bool,
    pub(crate) parameters: BTreeMap<String, Given>,
    /// Unset leaves them as they are.
    pub(crate) tags: Option<Tags>,
    pub(crate) capabilities: BTreeSet<Capability>,
    pub(crate) options: crate::DeployOptions,
    pub(crate) role: Option<String>,
    /// The role through which it is reached.
    pub(crate) assumed_role: Option<String>,
    /// Unset leaves it as it is.
    pub(crate) protection: Option<bool>,
    pub(crate) depends_on: Vec<Object>,
    pub(crate) is_suspended: bool,
}

/// A parameter as the user gives it, and where.
#[derive(Clone)]
pub(crate) struct Given {
    pub(crate) value: GivenValue,
    pub(crate) path: FieldPath,
}

#[derive(Clone)]
pub(crate) enum GivenValue {
    Text(String),
    Output(StackOutput),
    /// Whatever the stack has.
    Previous,
    /// In the Secret or ConfigMap of this name, which only the controller can read.
    InCluster(Holder, String),
}

impl StackOutput {
    /// `region` is that of the stack that takes it.
    pub(crate) fn reading(&self, region: &str) -> ExternalValue {
        Location::Output { stack: self.stack_name.clone(), key: self.output_key.clone() }
            .in_region(self.region.as_deref().unwrap_or(region))
    }
}

impl Stack {
    /// A stack of which nothing more is asked.
    fn new(name: String, package: Arc<Package>) -> Self {
        Self {
            name,
            region: None,
            document: None,
            controlled: None,
            object: None,
            template: package.template.clone(),
            package,
            packaged: Packaged::default(),
            included: Vec::new(),
            policy: None,
            moved: Vec::new(),
            promised: Vec::new(),
            imports: Vec::new(),
            repairs_drift: false,
            parameters: BTreeMap::new(),
            tags: None,
            capabilities: BTreeSet::new(),
            options: crate::DeployOptions::default(),
            role: None,
            assumed_role: None,
            protection: None,
            depends_on: Vec::new(),
            is_suspended: false,
        }
    }

    /// Puts an object of `bucket` in place of each local path in its template.
    pub(crate) fn pack(&mut self, region: &str, bucket: &Bucket) {
        let store = Store { region, bucket: &bucket.name, folder: bucket.folder() };
        self.template = Arc::new(self.package.pack(&store, &mut self.packaged));
    }

    /// Whether deploying it puts anything in S3.
    pub fn needs_bucket(&self) -> bool {
        self.package.has_files() || self.template.text().len() > INLINE_LIMIT
    }

    /// Whether it is read from more files than its template.
    pub fn has_other_files(&self) -> bool {
        self.package.has_files() || !self.included.is_empty()
    }

    /// The stack's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its region, if the user names one.
    pub fn region(&self) -> Option<&str> {
        self.region.as_deref()
    }

    /// Its template, as it is sent.
    pub fn template_text(&self) -> &str {
        self.template.text()
    }

    /// A problem that points at a field of the document, if there is one.
    pub fn problem(&self, path: &FieldPath, message: impl Into<String>) -> Problem {
        let problem = Problem::new(message);
        match &self.document {
            Some(document) => problem.at(document.locate(path)),
            None => problem,
        }
    }

    pub(crate) fn origin(&self) -> String {
        self.document.as_ref().map_or_else(
            || "the command line".to_owned(),
            |it| format!("at {}", it.locate(&FieldPath::dotted("spec"))),
        )
    }

    /// Only `stack deploy` keeps the value of every parameter that is left out.
    pub(crate) fn keeps_previous_values(&self) -> bool {
        self.object.is_none()
    }

    /// The parameters that only the controller can read, each with what holds it.
    pub(crate) fn in_cluster(&self) -> impl Iterator<Item = (&String, String)> {
        self.parameters.iter().filter_map(|(key, given)| match &given.value {
            GivenValue::InCluster(holder, name) => Some((key, format!("{holder} {name}"))),
            _ => None,
        })
    }

    /// The template's parameters, each with its declaration.
    pub(crate) fn declarations(&self) -> impl Iterator<Item = (&String, &Value)> {
        entries(&self.template.value()["Parameters"])
    }

    pub(crate) fn is_secret(&self, key: &str) -> bool {
        is_no_echo(&self.template.value()["Parameters"][key])
    }

    /// The parameters that come from other stacks.
    pub(crate) fn sources(&self) -> impl Iterator<Item = (&Given, &StackOutput)> {
        self.parameters.values().filter_map(|given| match &given.value {
            GivenValue::Output(from) => Some((given, from)),
            _ => None,
        })
    }

    pub(crate) fn takes_output(&self, key: &str) -> bool {
        self.parameters.get(key).is_some_and(|it| matches!(it.value, GivenValue::Output(_)))
    }

    /// The values that the files alone tell: those given as text, and the defaults of the omitted.
    fn values(&self) -> BTreeMap<String, String> {
        let value = |(key, declaration): (&String, &Value)| match self
            .parameters
            .get(key)
            .map(|given| &given.value)
        {
            Some(GivenValue::Text(text)) => Some((key.clone(), text.clone())),
            Some(_) => None,
            None => Some((key.clone(), text_of(&declaration["Default"])?)),
        };
        self.declarations().filter_map(value).collect()
    }

    /// Whether a parameter that is not given keeps the value that the stack has. A secret always
    /// does: going back to a default would change it unseen.
    pub(crate) fn keeps(&self, key: &str) -> bool {
        match self.parameters.get(key) {
            Some(given) => matches!(given.value, GivenValue::InCluster(..) | GivenValue::Previous),
            None => self.keeps_previous_values() || self.is_secret(key),
        }
    }

    /// The values that an update of `live` would have. One from an output is taken to stay.
    pub(crate) fn values_over(&self, live: Option<&LiveStack>) -> BTreeMap<String, String> {
        let mut values = self.values();
        let stays = |key: &String| {
            self.keeps(key) || self.parameters.contains_key(key) && !values.contains_key(key)
        };
        let kept = live.iter().flat_map(|live| &live.parameters).filter(|(key, _)| stays(key));
        let kept: Vec<_> = kept.map(|(key, value)| (key.clone(), value.clone())).collect();
        values.extend(kept);
        values
    }

    /// Its template as an update of `live` would have it, as far as that is known before a plan.
    pub(crate) fn evaluated_over(&self, live: Option<&LiveStack>, region: &str) -> Value {
        let resolved = live.map(|live| live.resolved.clone()).unwrap_or_default();
        let values = (&self.values_over(live), &resolved);
        Scope::resolving(self.template.value(), values, &self.name, Some(region)).evaluated()
    }

    /// What each parameter of an SSM type names in Parameter Store.
    pub(crate) fn ssm_parameters(
        &self,
        live: Option<&LiveStack>,
        region: &str,
    ) -> BTreeMap<String, ExternalValue> {
        let mut names = self.values_over(live);
        names.retain(|key, name| {
            is_from_ssm(&self.template.value()["Parameters"][key]) && !is_mask(name)
        });
        let reading = |name| Location::Parameter(name).in_region(region);
        names.into_iter().map(|(key, name)| (key, reading(name))).collect()
    }

    /// The NoEcho values, and the items of those that are lists. They must reach no output.
    pub fn secrets(&self) -> Vec<String> {
        let mut secrets = Vec::new();
        for (key, value) in self.values().into_iter().filter(|(key, _)| self.is_secret(key)) {
            let is_list = self.template.value()["Parameters"][&key]["Type"]
                .as_str()
                .is_some_and(|kind| kind.contains("List"));
            secrets.extend(value.split(',').filter(|_| is_list).map(|item| item.trim().to_owned()));
            secrets.push(value);
        }
        secrets
    }

    pub(crate) fn evaluated(&self, region: Option<&str>) -> Value {
        Scope::new(self.template.value(), &self.values(), &self.name, region).evaluated()
    }

    /// The stacks and exports that it reads, given its `evaluated` template.
    pub(crate) fn reads(&self, evaluated: &Value, region: &str) -> Vec<Source> {
        let outputs =
            ExternalValue::all_in(evaluated, region).into_iter().filter_map(|it| match it.place {
                Location::Output { stack, .. } => Some(stack),
                _ => None,
            });
        let stacks = outputs.chain(self.sources().map(|(_, from)| from.stack_name.clone()));
        stacks
            .map(Source::Stack)
            .chain(imports(evaluated).into_iter().map(Source::Export))
            .collect()
    }

    /// The exports of `live` that the template no longer has, as far as its text tells.
    pub(crate) fn dropped_exports(&self, live: &LiveStack, region: &str) -> Vec<String> {
        if live.exports.is_empty() || self.has_macro() {
            return Vec::new();
        }
        let evaluated = self.evaluated_over(Some(live), region);
        let is_told =
            entries(&evaluated["Outputs"]).all(|(_, output)| !output["Export"]["Name"].is_object());
        let kept = exports(&evaluated);
        live.exports.iter().filter(|name| is_told && !kept.contains(*name)).cloned().collect()
    }

    pub(crate) fn has_transform(&self) -> bool {
        Expansion::of(self.template.value()) != Expansion::None
    }

    /// Whether a transform may rewrite any part of the template.
    pub(crate) fn has_macro(&self) -> bool {
        Expansion::of(self.template.value()) == Expansion::Anything
    }

    pub(crate) fn may_nest(&self) -> bool {
        self.has_transform()
            || entries(&self.template.value()["Resources"])
                .any(|(_, resource)| resource["Type"] == NESTED_STACK)
    }

    /// Whether the same text and visible parameters can mean another stack than last time.
    pub fn is_opaque(&self) -> bool {
        self.package.is_opaque
    }

    /// Where each resource is in the user's files.
    pub(crate) fn places(&self) -> BTreeMap<String, String> {
        let mut places = BTreeMap::new();
        self.package.add_places("", &mut places);
        places
    }
}
