//! A stack described by the flags of `aws cloudformation deploy`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use keelctl_manifest::template::Template;
use keelctl_manifest::{FieldPath, Problem, Problems, closest};

use super::flag_values::{self, Pair, PairFlag, PairReader};
use super::{Given, GivenValue, Stack};
use crate::deploy_options::{MOST_ARNS, are_topics};
use crate::package::{Disk, Reader};
use crate::{Capability, DeployOptions, Tags};

/// What `stack deploy` was given. A list's argument may also be JSON, or `file://` and a file.
pub struct Flags {
    /// The stack's name.
    pub name: String,
    /// The template.
    pub template_file: PathBuf,
    /// Each `Key=Value`.
    pub parameter_overrides: Vec<String>,
    /// Likewise. Unset leaves the stack's tags as they are.
    pub tags: Option<Vec<String>>,
    /// What the template may do.
    pub capabilities: Vec<String>,
    /// The SNS topics for the stack's events. Unset leaves them as they are.
    pub notification_arns: Option<Vec<String>>,
    /// Whether a failed operation keeps what it made.
    pub disable_rollback: bool,
    /// The KMS key that encrypts the template in S3.
    pub kms_key_id: Option<String>,
    /// Whether the template goes to S3, however small.
    pub force_upload: bool,
}

impl Stack {
    /// Reads the template and any files that the flags name, and reports every fault.
    pub fn from_flags(flags: &Flags, problems: &mut Problems) -> Option<Stack> {
        if flags.name.contains('=') {
            let problem = Problem::new("a Key=Value stands where the stack's name belongs");
            problems.push(problem.help("Put it after --parameter-overrides or --tags."));
            return None;
        }
        let mut reader = PairReader::default();
        let overrides = reader.read(PairFlag::Parameters, &flags.parameter_overrides, problems);
        let tags = flags.tags.as_ref().and_then(|it| reader.read(PairFlag::Tags, it, problems));
        reader.warn_of_unused_sections(problems);
        let capabilities = capabilities(&flags.capabilities, problems);
        let options = DeployOptions {
            notification_arns: flags.notification_arns.as_ref().map(|it| topics(it, problems)),
            disable_rollback: flags.disable_rollback,
            kms_key_id: flags.kms_key_id.clone().filter(|key| !key.is_empty()),
            force_upload: flags.force_upload,
            ..DeployOptions::default()
        };
        let template = Template::read(&flags.template_file).map_err(|it| problems.push(it)).ok()?;
        let package = Reader::new(Arc::new(Disk { root: None })).read(
            template,
            &flags.template_file,
            problems,
        );
        let mut stack = Stack { capabilities, options, ..Stack::new(flags.name.clone(), package) };
        // Leaving a parameter out keeps its value, and lets a new stack take the default.
        let overrides = overrides.into_iter().flatten().filter(|it| it.value.is_some());
        let overrides: Vec<_> = overrides.map(|it| (it, FieldPath::root())).collect();
        stack.parameters = stack.declared_overrides(&overrides, problems);
        stack.read_placeholders(problems);
        stack.tags = tags.map(|tags| stack.public_tags(tags, problems));
        stack.check(problems);
        Some(stack)
    }

    /// One file often serves several templates, so the AWS CLI passes over a key that a template
    /// lacks. Only one that misspells a parameter with no other value is kept, for the check to refuse.
    pub(super) fn declared_overrides(
        &self,
        pairs: &[(Pair, FieldPath)],
        problems: &mut Problems,
    ) -> BTreeMap<String, Given> {
        let keys: BTreeSet<&str> = pairs
            .iter()
            .map(|it| &it.0.key)
            .chain(self.parameters.keys())
            .map(String::as_str)
            .collect();
        let declared: BTreeSet<&str> = self.declarations().map(|(key, _)| key.as_str()).collect();
        let unset = &declared - &keys;
        let mut parameters = BTreeMap::new();
        for (pair @ Pair { key, value, .. }, path) in pairs {
            let is_misspelt =
                || !problems.is_full() && closest(key, unset.iter().copied()).is_some();
            if !declared.contains(key.as_str()) && !is_misspelt() {
                let message =
                    format!("{} is not used: the template has no such parameter", pair.name());
                let help = "Put quotes around a value that has spaces.";
                let problem = self.problem(path, message).warning();
                problems.push(if pair.argument.is_some() { problem.help(help) } else { problem });
            } else {
                let value = value
                    .as_ref()
                    .map_or(GivenValue::Previous, |it| GivenValue::Text(it.expose().to_owned()));
                parameters.insert(key.clone(), Given { value, path: path.clone() });
            }
        }
        parameters
    }

    /// A list of parameters can look just like one of tags, which anyone may read.
    fn public_tags(&self, pairs: Vec<Pair>, problems: &mut Problems) -> Tags {
        let mut tags = Tags::new();
        for Pair { key, value, .. } in pairs {
            if self.is_secret(&key) {
                let message = format!("the tag `{key}` is named after a NoEcho parameter");
                let help = "A tag is shown to all. Give parameters to --parameter-overrides alone.";
                problems.push(Problem::new(message).help(help));
            } else {
                tags.extend(value.map(|it| (key, it.expose().to_owned())));
            }
        }
        tags
    }
}

fn capabilities(arguments: &[String], problems: &mut Problems) -> BTreeSet<Capability> {
    let words = flag_values::list("--capabilities", arguments, problems);
    let words = words.iter().flat_map(|word| word.split(','));
    let read: Result<_, _> =
        words.map(|word| serde_json::from_value(word.to_uppercase().into())).collect();
    read.unwrap_or_else(|_| {
        let problem = Problem::new("--capabilities has a word that is not a capability");
        let help = "Use CAPABILITY_IAM, CAPABILITY_NAMED_IAM or CAPABILITY_AUTO_EXPAND.";
        problems.push(problem.help(help));
        BTreeSet::new()
    })
}

fn topics(arguments: &[String], problems: &mut Problems) -> BTreeSet<String> {
    let topics = BTreeSet::from_iter(flag_values::list("--notification-arns", arguments, problems));
    if !are_topics(&topics) {
        let message = format!("--notification-arns takes the ARNs of up to {MOST_ARNS} SNS topics");
        let help = "Write each like arn:aws:sns:us-west-2:123456789012:deploys.";
        problems.push(Problem::new(message).help(help));
    }
    topics
}
