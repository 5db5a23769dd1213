//! The checks of a stack and its template that need no cloud.

use keelctl_manifest::{FieldPath, Problem, Problems, is_unknown};
use keelctl_plan::listed;

use super::{Given, GivenValue, Stack};
use crate::evaluate::{Scope, text_of};
use crate::owner::{MOST_CONTROLLED_TAGS, MOST_TAGS, is_reserved_tag};
use crate::package::LARGEST_TEMPLATE;
use crate::template_check::{self, broken_constraint, suggestion};

const LONGEST_PARAMETER: usize = 4096;
/// What DescribeStacks gives for a NoEcho value.
const MASK: &str = "****";

impl Stack {
    pub(super) fn check(&self, problems: &mut Problems) {
        let in_spec = |field: &str| FieldPath::dotted("spec").key(field);
        let name = self.name();
        let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
            && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-');
        if !is_plain || name.len() > crate::LONGEST_STACK_NAME {
            let problem =
                self.problem(&in_spec("stackName"), format!("`{name}` cannot be a stack's name"));
            problems.push(
                problem.help("Use at most 128 letters, digits and hyphens, and a letter first."),
            );
        }
        let regions = self.region().map(|region| (in_spec("region"), region)).into_iter();
        let regions = regions.chain(self.sources().filter_map(|(given, from)| {
            Some((given.path.key("valueFrom"), from.region.as_deref()?))
        }));
        for (path, region) in regions.filter(|(_, region)| !keelctl_aws::is_region(region)) {
            problems.push(
                self.problem(&path, format!("`{region}` is not a region"))
                    .help("Give one such as us-west-2."),
            );
        }
        for (field, role) in [("roleARN", &self.role), ("assumeRoleARN", &self.assumed_role)] {
            if let Some(role) = role.as_ref().filter(|role| !keelctl_aws::is_role(role)) {
                let problem =
                    self.problem(&in_spec(field), format!("`{role}` is not a role's ARN"));
                problems.push(problem.help("Write it like arn:aws:iam::123456789012:role/deploy."));
            }
        }
        self.check_tags(&in_spec("stackTags"), problems);
        self.check_template(problems);
        for (key, given) in &self.parameters {
            // A guess for each of very many faults would take long, and nobody would see it.
            if problems.is_full() && problems.has_errors() {
                break;
            }
            self.check_parameter(key, given).into_iter().for_each(|problem| problems.push(problem));
        }
        // Whether there is a value to keep is for a plan to find.
        if !self.keeps_previous_values() {
            self.missing_parameters(|key| self.is_secret(key))
                .into_iter()
                .for_each(|problem| problems.push(problem));
        }
    }

    fn check_tags(&self, path: &FieldPath, problems: &mut Problems) {
        let Some(tags) = &self.tags else { return };
        let most = if self.controlled.is_some() { MOST_CONTROLLED_TAGS } else { MOST_TAGS };
        if tags.len() > most {
            problems.push(
                self.problem(path, format!("there are {} tags", tags.len()))
                    .help(format!("There is room for {most}.")),
            );
        }
        for (key, value) in tags {
            if is_reserved_tag(key) {
                problems.push(
                    self.problem(path, format!("the tag `{key}` is reserved"))
                        .help("AWS or keelctl sets it. Remove it."),
                );
            } else if !(1..=128).contains(&key.chars().count())
                || !(1..=256).contains(&value.chars().count())
            {
                let problem = self.problem(path, format!("the tag `{key}` is empty or too long"));
                problems.push(problem.help(
                    "CloudFormation takes 1 to 128 characters in a key, and 1 to 256 in a value.",
                ));
            }
        }
    }

    fn check_template(&self, problems: &mut Problems) {
        let at = |path: &FieldPath, message: String| {
            Problem::new(message).at(self.template.locate(path))
        };
        if self.template.text().len() > LARGEST_TEMPLATE {
            let message = format!("this template is {} bytes", self.template.text().len());
            let help = "CloudFormation takes 1 MB. Split it into nested stacks.";
            problems.push(at(&FieldPath::root(), message).help(help));
        }
        let mut values = self.values();
        values.retain(|key, text| !self.keeps(key) && !is_unknown(text));
        let scope = Scope::new(self.template.value(), &values, self.name(), self.region());
        template_check::check(&self.template, &scope, problems);
        for (key, declaration) in self.declarations().filter(|(key, _)| values.contains_key(*key)) {
            // YAML may have respelt a default that is no text.
            let is_as_written =
                declaration["Default"].is_string() || declaration["Type"] == "Number";
            let default = text_of(&declaration["Default"])
                .filter(|_| is_as_written && !self.parameters.contains_key(key));
            if let Some((message, help)) =
                default.and_then(|it| broken_constraint((key, declaration), &it, false))
            {
                let path = FieldPath::root().key("Parameters").key(key).key("Default");
                problems.push(at(&path, message).help(help));
            }
        }
    }

    fn check_parameter(&self, key: &str, given: &Given) -> Option<Problem> {
        let fault =
            |message: String, help: String| Some(self.problem(&given.path, message).help(help));
        let declaration = &self.template.value()["Parameters"][key];
        if declaration.is_null() {
            let declared: Vec<&str> = self.declarations().map(|(key, _)| key.as_str()).collect();
            return fault(
                format!("the template has no parameter `{key}`"),
                suggestion(key, declared),
            );
        }
        let GivenValue::Text(text) = &given.value else { return None };
        if text.len() > LONGEST_PARAMETER {
            fault(
                format!("the value of {key} is {} bytes", text.len()),
                format!("CloudFormation takes {LONGEST_PARAMETER}."),
            )
        } else if self.is_secret(key) && text == MASK {
            fault(
                format!("the value of {key} is the mask that AWS prints for a secret"),
                "Leave it out, and it keeps its value.".to_owned(),
            )
        } else {
            let (message, help) = broken_constraint((key, declaration), text, self.is_secret(key))?;
            let declared = self.template.locate(&FieldPath::root().key("Parameters").key(key));
            fault(message, format!("{help} (See {}:{}.)", declared.file(), declared.line()))
        }
    }

    /// The parameters that have no value: none given, no default, and none that `is_kept`.
    pub(crate) fn missing_parameters(&self, is_kept: impl Fn(&str) -> bool) -> Option<Problem> {
        let lacking = self.declarations().filter(|(key, it)| {
            it.get("Default").is_none() && !self.parameters.contains_key(*key) && !is_kept(key)
        });
        let lacking = listed(lacking.map(|(key, _)| key));
        let help = if self.keeps_previous_values() {
            "Give each with --parameter-overrides Key=Value."
        } else {
            "Give each in stackParameters, or in one of the parameterFiles."
        };
        let problem = || {
            self.problem(
                &FieldPath::dotted("spec.stackParameters"),
                format!("stack {} needs a value for {lacking}", self.name()),
            )
        };
        (!lacking.is_empty()).then(|| problem().help(help))
    }
}
