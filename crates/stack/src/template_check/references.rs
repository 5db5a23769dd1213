//! What a template's functions, conditions and `DependsOn` name.

use std::collections::{BTreeMap, BTreeSet};

use keelctl_manifest::{FieldPath, closest};
use serde_json::Value;

use super::report::{Report, suggestion};
use crate::evaluate::{Scope, as_call, entries, names_read};
use crate::levels::levels;

const PSEUDO_PARAMETERS: [&str; 8] = [
    "AWS::AccountId",
    "AWS::NoValue",
    "AWS::NotificationARNs",
    "AWS::Partition",
    "AWS::Region",
    "AWS::StackId",
    "AWS::StackName",
    "AWS::URLSuffix",
];
const FUNCTIONS: &str = "Ref Fn::And Fn::Base64 Fn::Cidr Fn::Contains Fn::EachMemberEquals \
    Fn::EachMemberIn Fn::Equals Fn::FindInMap Fn::GetAZs Fn::GetAtt Fn::GetStackOutput Fn::If \
    Fn::ImportValue Fn::Join Fn::Length Fn::Not Fn::Or Fn::RefAll Fn::Select Fn::Split Fn::Sub \
    Fn::ToJsonString Fn::ValueOf Fn::ValueOfAll";

/// The entry of a section that a value is in.
#[derive(Clone, Copy)]
struct Site<'a> {
    section: &'static str,
    id: &'a str,
    /// Whether CloudFormation is sure to evaluate the value.
    is_certain: bool,
}

struct Checker<'a, 'r> {
    template: &'a Value,
    scope: &'a Scope<'a>,
    report: &'a mut Report<'r>,
    /// By section and ID, the entries of the same section that each is sure to need.
    needs: BTreeMap<(&'static str, &'a str), BTreeSet<String>>,
}

pub(super) fn check(scope: &Scope, report: &mut Report) {
    let template = report.template.value();
    let mut checker = Checker { template, scope, report, needs: BTreeMap::new() };
    for section in ["Conditions", "Resources", "Outputs"] {
        for (id, entry) in entries(&template[section]) {
            checker.entry(Site { section, id, is_certain: true }, entry);
        }
        checker.cycle(section);
    }
}

fn keys(map: &Value) -> impl Iterator<Item = &str> {
    entries(map).map(|(key, _)| key.as_str())
}

impl<'a> Checker<'a, '_> {
    fn entry(&mut self, mut site: Site<'a>, entry: &Value) {
        let path = FieldPath::root().key(site.section).key(site.id);
        if site.section == "Conditions" {
            return self.value(site, &path, entry);
        }
        if let Some(name) = entry["Condition"].as_str() {
            site.is_certain = self.condition(site, &path.key("Condition"), name) == Some(true);
        }
        for (key, value) in entries(entry) {
            match (key.as_str(), value) {
                ("DependsOn", Value::Array(names)) => {
                    for (index, name) in names.iter().enumerate() {
                        self.dependency(site, &path.key(key).index(index), name);
                    }
                }
                ("DependsOn", name) => self.dependency(site, &path.key(key), name),
                _ => self.value(site, &path.key(key), value),
            }
        }
    }

    fn value(&mut self, site: Site<'a>, path: &FieldPath, value: &Value) {
        if let Some((function, argument)) = as_call(value) {
            return self.call(site, path, (function, argument), value);
        }
        if let ("Conditions", Some(name)) = (site.section, value["Condition"].as_str()) {
            self.condition(site, &path.key("Condition"), name);
        }
        let has_parts = |it: &Value| it.is_array() || it.is_object();
        for (key, inner) in entries(value).filter(|(_, it)| has_parts(it)) {
            self.value(site, &path.key(key), inner);
        }
        let items = value.as_array().into_iter().flatten().enumerate();
        for (index, item) in items.filter(|(_, it)| has_parts(it)) {
            self.value(site, &path.index(index), item);
        }
    }

    fn call(
        &mut self,
        site: Site<'a>,
        path: &FieldPath,
        (function, argument): (&str, &Value),
        call: &Value,
    ) {
        // A short tag has no key of its own, and the value's place is then the nearest.
        let path = &path.key(function);
        let length = argument.as_array().map(Vec::len);
        let usage = match function {
            "Fn::If" if length != Some(3) => Some("a condition's name and two values"),
            "Fn::GetAtt" if length < Some(2) && !argument.is_object() => {
                Some("a resource and an attribute, as in `Queue.Arn`")
            }
            "Fn::Equals" | "Fn::Join" | "Fn::Select" | "Fn::Split"
                if length != Some(2) && !argument.is_object() =>
            {
                Some("a list of two")
            }
            _ => None,
        };
        if let Some(usage) = usage {
            let message = format!("`{function}` has the wrong arguments");
            return self
                .report
                .fault(site.is_certain, path, message, || format!("Give it {usage}."));
        }
        if !FUNCTIONS.split(' ').any(|known| known == function) {
            let short = FUNCTIONS.split(' ').map(|it| it.trim_start_matches("Fn::"));
            let help = || suggestion(function.trim_start_matches("Fn::"), short);
            let message = format!("there is no function `{function}`");
            return self.report.fault(site.is_certain, path, message, help);
        }
        for (name, attribute) in names_read(call) {
            self.name(site, path, function, (name, attribute.is_some()));
        }
        match (function, argument[0].as_str()) {
            ("Fn::If", Some(name)) => {
                let truth = self.condition(site, path, name);
                for (index, branch) in [(1, true), (2, false)] {
                    let is_certain = site.is_certain && truth == Some(branch);
                    self.value(Site { is_certain, ..site }, &path.index(index), &argument[index]);
                }
                return;
            }
            ("Fn::FindInMap", _) if length == Some(3) => self.mapping(site, path, argument),
            _ => {}
        }
        self.value(site, path, argument);
    }

    fn name(
        &mut self,
        site: Site<'a>,
        path: &FieldPath,
        function: &str,
        (name, has_attribute): (&str, bool),
    ) {
        let (parameters, resources) = (&self.template["Parameters"], &self.template["Resources"]);
        let is_parameter = parameters.get(name).is_some() || PSEUDO_PARAMETERS.contains(&name);
        if (is_parameter && !has_attribute) || self.is_in_module(name) {
            return;
        }
        let (message, help) = match resources.get(name) {
            Some(_) if site.section == "Conditions" => (
                format!("a condition cannot read the resource `{name}`"),
                "It may read parameters, mappings and other conditions.".to_owned(),
            ),
            Some(_) => return self.resource(site, path, name),
            None if is_parameter => (
                format!("`{name}` is a parameter, and has no attributes"),
                "Read it by its name alone.".to_owned(),
            ),
            None => {
                let others = keys(parameters).chain(PSEUDO_PARAMETERS).filter(|_| !has_attribute);
                let known = keys(resources).chain(others);
                let help = || match closest(name, known) {
                    Some(guess) => format!("Did you mean `{guess}`?"),
                    None if function == "Fn::Sub" => {
                        format!("For that very text, write ${{!{name}}}.")
                    }
                    None => suggestion(name, keys(resources)),
                };
                let sort = if has_attribute { "resource" } else { "parameter or resource" };
                let message = format!("the template has no {sort} `{name}`");
                return self.report.fault(site.is_certain, path, message, help);
            }
        };
        self.report.fault(site.is_certain, path, message, || help);
    }

    /// A module's resources go by its own ID and theirs, joined.
    fn is_in_module(&self, name: &str) -> bool {
        let resources = &self.template["Resources"];
        let mut starts = (1..=name.len().min(255)).filter_map(|end| name.get(..end));
        starts.any(|id| resources[id]["Type"].as_str().is_some_and(|it| it.ends_with("::MODULE")))
    }

    /// Notes that `site` needs a resource of the template.
    fn resource(&mut self, site: Site<'a>, path: &FieldPath, id: &str) {
        if !site.is_certain {
            return;
        }
        match self.false_condition(id) {
            Some(name) => self.report.error(
                path,
                format!("`{id}` is not made, since its condition {name} is false"),
                format!("Read it only under that condition, as with `!If [{name}, …]`."),
            ),
            None => self.need(site, id),
        }
    }

    fn false_condition(&self, id: &str) -> Option<&'a str> {
        let name = self.template["Resources"][id]["Condition"].as_str();
        name.filter(|name| self.scope.condition(name) == Some(false))
    }

    fn need(&mut self, site: Site<'a>, id: &str) {
        if site.is_certain && site.section != "Outputs" {
            self.needs.entry((site.section, site.id)).or_default().insert(id.to_owned());
        }
    }

    fn dependency(&mut self, site: Site<'a>, path: &FieldPath, name: &Value) {
        let resources = &self.template["Resources"];
        match name.as_str().filter(|name| !self.is_in_module(name)) {
            Some(name) if resources.get(name).is_none() => {
                let message = format!("the template has no resource `{name}`");
                self.report
                    .fault(site.is_certain, path, message, || suggestion(name, keys(resources)));
            }
            Some(name) if self.false_condition(name).is_none() => self.need(site, name),
            _ => {}
        }
    }

    /// Checks that the condition exists, and gives its truth if that is known.
    fn condition(&mut self, site: Site<'a>, path: &FieldPath, name: &str) -> Option<bool> {
        let conditions = &self.template["Conditions"];
        if conditions.get(name).is_none() {
            let message = format!("the template has no condition `{name}`");
            self.report
                .fault(site.is_certain, path, message, || suggestion(name, keys(conditions)));
        } else if site.section == "Conditions" {
            self.need(site, name);
        }
        self.scope.condition(name)
    }

    fn mapping(&mut self, site: Site<'a>, path: &FieldPath, argument: &Value) {
        let (mut map, mut subject) = (&self.template["Mappings"], "Mappings".to_owned());
        for index in 0..3 {
            let key = self.scope.value(&argument[index]);
            let Some(key) = key.as_str() else { return };
            let Some(inner) = map.get(key) else {
                // A number's or a boolean's spelling is lost when YAML is read.
                let is_respelt = key.parse::<f64>().is_ok() || key.parse::<bool>().is_ok();
                // A condition that nothing uses may never be evaluated.
                let is_certain = site.is_certain && !is_respelt && site.section != "Conditions";
                let message = format!("`{subject}` has no key `{key}`");
                return self.report.fault(is_certain, path, message, || suggestion(key, keys(map)));
            };
            (map, subject) = (inner, format!("{subject}.{key}"));
        }
    }

    fn cycle(&mut self, section: &'static str) {
        let ids: Vec<&str> = keys(&self.template[section]).collect();
        let indexes: BTreeMap<&str, usize> = ids.iter().copied().zip(0..).collect();
        let needs_of = |id: &&'a str| {
            let needed = self.needs.get(&(section, *id)).into_iter().flatten();
            needed.filter_map(|other| indexes.get(other.as_str()).copied()).collect()
        };
        let Err(cycle) = levels(&ids.iter().map(needs_of).collect::<Vec<_>>()) else { return };
        let names: Vec<&str> = cycle.iter().map(|index| ids[*index]).collect();
        self.report.error(
            &FieldPath::root().key(section).key(names[0]),
            format!("these {} need each other: {}", section.to_lowercase(), names.join(" → ")),
            "Each needs the next. Remove one of those links.",
        );
    }
}
