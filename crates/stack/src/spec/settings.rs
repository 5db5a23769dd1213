//! Reading the files and settings that a spec has beside its template.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use keelctl_manifest::{FieldPath, Problem, Problems, parse_texts};

use super::Stack;
use super::fields::Spec;
use super::flag_values::ParameterFile;
use crate::deploy_options::{MOST_ARNS, are_alarms, are_topics};
use crate::package::Files;
use crate::policy;

/// CloudFormation's limit.
const LONGEST_MONITORING: i32 = 180;

/// The files of a document, and the folder where a path in each of its fields starts.
pub(super) struct Surroundings<'a> {
    pub(super) files: &'a dyn Files,
    pub(super) folder_of: &'a dyn Fn(&FieldPath) -> PathBuf,
}

fn in_spec(field: &str) -> FieldPath {
    FieldPath::dotted("spec").key(field)
}

impl Stack {
    pub(super) fn read_settings(
        &mut self,
        spec: &Spec,
        around: &Surroundings,
        problems: &mut Problems,
    ) {
        let as_set = |arns: &Vec<String>| BTreeSet::from_iter(arns.iter().cloned());
        self.options.notification_arns = spec.notification_arns.as_ref().map(as_set);
        self.options.rollback_alarms = spec.rollback_alarms.as_ref().map(as_set);
        self.options.monitoring_minutes = spec.rollback_monitoring_minutes;
        let options = &self.options;
        for (field, is_sound, what, like) in [
            (
                "notificationARNs",
                options.notification_arns.iter().all(are_topics),
                "SNS topics",
                "sns:us-west-2:123456789012:deploys",
            ),
            (
                "rollbackAlarms",
                options.rollback_alarms.iter().all(are_alarms),
                "CloudWatch alarms",
                "cloudwatch:us-west-2:123456789012:alarm:errors",
            ),
        ] {
            if !is_sound {
                let problem = self.problem(
                    &in_spec(field),
                    format!("{field} takes the ARNs of up to {MOST_ARNS} {what}"),
                );
                problems.push(problem.help(format!("Write each like arn:aws:{like}.")));
            }
        }
        if options.monitoring_minutes.is_some_and(|it| !(0..=LONGEST_MONITORING).contains(&it)) {
            let message =
                format!("rollbackMonitoringMinutes must be between 0 and {LONGEST_MONITORING}");
            problems.push(self.problem(&in_spec("rollbackMonitoringMinutes"), message));
        }
        if let Some(written) = &spec.stack_policy_path
            && let Err(problem) = self.read_policy(written, around)
        {
            problems.push(problem);
        }
        self.read_parameter_files(spec, around, problems);
    }

    /// The name and the text of the file that the field at `path` names.
    fn include(
        &mut self,
        path: &FieldPath,
        written: &str,
        around: &Surroundings,
    ) -> Result<(String, String), Problem> {
        let Surroundings { files, folder_of } = around;
        let file = files.join(&folder_of(path), Path::new(written));
        let read = file.and_then(|file| Ok((file.display().to_string(), files.text(&file)?)));
        let (name, text) = read.map_err(|why| {
            self.problem(path, format!("the path `{written}` {why}"))
                .help("It starts where templatePath does.")
        })?;
        self.included.push((written.to_owned(), text.clone()));
        Ok((name, text))
    }

    fn read_policy(&mut self, written: &str, around: &Surroundings) -> Result<(), Problem> {
        let path = in_spec("stackPolicyPath");
        let (name, text) = self.include(&path, written, around)?;
        let policy = parse_texts(&name, &text)?;
        if let Some(fault) = policy::fault(&policy) {
            let help = r#"A statement is like {"Effect": "Allow", "Action": "Update:*", "Principal": "*", "Resource": "*"}."#;
            return Err(self
                .problem(&path, format!("the stack policy in {name} {fault}"))
                .help(help));
        }
        self.policy = Some(policy);
        Ok(())
    }

    /// A later file wins over an earlier one, and `stackParameters` over all.
    fn read_parameter_files(
        &mut self,
        spec: &Spec,
        around: &Surroundings,
        problems: &mut Problems,
    ) {
        let mut pairs = Vec::new();
        for (index, written) in spec.parameter_files.iter().flatten().enumerate() {
            let path = in_spec("parameterFiles").index(index);
            let read = self
                .include(&path, written, around)
                .and_then(|(name, text)| ParameterFile::parse(&name, &text));
            let file = match read {
                Ok(file) => file,
                Err(problem) => {
                    problems.push(match (&self.document, problem.location()) {
                        (Some(document), None) => problem.at(document.locate(&path)),
                        _ => problem,
                    });
                    continue;
                }
            };
            let lacks_tag =
                file.tags.iter().any(|key| self.tags.iter().all(|it| !it.contains_key(key)));
            for (is_unused, what, field) in [
                (lacks_tag, "tags", "stackTags"),
                (
                    file.has_policy && spec.stack_policy_path.is_none(),
                    "stack policy",
                    "stackPolicyPath",
                ),
            ] {
                if is_unused {
                    let problem = self.problem(
                        &path,
                        format!("only the parameters of {written} are read, not its {what}"),
                    );
                    problems.push(problem.help(format!("Use {field} for that.")).warning());
                }
            }
            pairs.extend(file.parameters.into_iter().map(|pair| (pair, path.clone())));
        }
        for (key, given) in self.declared_overrides(&pairs, problems) {
            self.parameters.entry(key).or_insert(given);
        }
    }
}
