//! The stacks that are nested in a deployed one.

use std::collections::BTreeMap;

use aws_sdk_cloudformation::types::TemplateStage;
use futures::future::try_join_all;
use keelctl_aws::Service::CloudFormation;
use keelctl_aws::{AwsError, Found};
use keelctl_manifest::template::Template;
use serde_json::Value;

use crate::Stacks;
use crate::evaluate::{Scope, entries, is_from_ssm, is_no_echo, text_of};
use crate::events::{DEEPEST_NESTING, NESTED_STACK};

/// A nested stack.
#[derive(Clone, Debug)]
pub(crate) struct Child {
    /// Its logical ID, after those of the nested stacks around it: `Network/Subnets`.
    pub(crate) path: String,
    pub(crate) id: String,
    pub(crate) template: Value,
    /// False once a rollback has deleted it. Its template and events can still be read.
    pub(crate) exists: bool,
}

/// `id` inside the nested stack at `parent`, which is empty for the outermost stack.
pub(crate) fn path_in(parent: &str, id: &str) -> String {
    if parent.is_empty() { id.to_owned() } else { format!("{parent}/{id}") }
}

/// The nested stack that has the entry at `path`. It is empty for the outermost stack.
pub(crate) fn parent_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

/// Null for a text that is no template.
pub(crate) fn parsed(text: &str) -> Value {
    Template::parse_as_aws("", text).map(|it| it.value().clone()).unwrap_or_default()
}

fn may_nest(template: &Value) -> bool {
    !template["Transform"].is_null()
        || entries(&template["Resources"]).any(|(_, resource)| resource["Type"] == NESTED_STACK)
}

/// An evaluated template with the resources and outputs of its nested stacks added under their
/// paths, as far as `nested` has their templates.
pub(crate) fn flattened(
    mut evaluated: Value,
    nested: &BTreeMap<String, Value>,
    (stack, region): (&str, &str),
) -> Value {
    // A path sorts before those inside it, so each parent is added before it is looked up.
    for (path, template) in nested {
        let Some(resource) = evaluated["Resources"].get(path) else { continue };
        let passed = &resource["Properties"]["Parameters"];
        let value = |(key, declaration): (&String, &Value)| {
            Some((key.clone(), text_of(passed.get(key).unwrap_or(&declaration["Default"]))?))
        };
        let values: BTreeMap<_, _> = entries(&template["Parameters"]).filter_map(value).collect();
        // CloudFormation ends the name with random letters.
        let name = format!("{stack}-{}-…", path.replace('/', "-"));
        let inner = Scope::new(template, &values, &name, Some(region)).evaluated();
        for section in ["Resources", "Outputs"] {
            for (id, entry) in entries(&inner[section]) {
                evaluated[section][path_in(path, id)] = entry.clone();
            }
        }
        // A parameter of an SSM type reads what a dynamic reference to that name would.
        for (key, name) in &values {
            let declaration = &template["Parameters"][key];
            if is_from_ssm(declaration) && !is_no_echo(declaration) {
                let reference = format!("{{{{resolve:ssm:{name}}}}}");
                evaluated["Parameters"][path_in(path, key)] = reference.into();
            }
        }
    }
    evaluated
}

/// The templates of `children`, by path.
pub(crate) fn templates_of(children: &[Child]) -> BTreeMap<String, Value> {
    children.iter().map(|child| (child.path.clone(), child.template.clone())).collect()
}

impl Stacks {
    /// The template of a stack, or of one of its change sets, after its transforms.
    pub(crate) async fn processed_template(
        &self,
        stack_id: &str,
        change_set: Option<&str>,
    ) -> Result<Value, AwsError> {
        let request = self.aws.cloudformation().get_template().stack_name(stack_id);
        let request = request.set_change_set_name(change_set.map(str::to_owned));
        let request = request.template_stage(TemplateStage::Processed).send();
        let reply = self.aws.call(CloudFormation, "GetTemplate", request).await?;
        Ok(parsed(&reply.template_body.unwrap_or_default()))
    }

    /// The stacks nested in the one that has `template`, at any depth. With none, it makes no call.
    pub(crate) async fn children(
        &self,
        stack_id: &str,
        template: &Value,
    ) -> Result<Vec<Child>, AwsError> {
        let mut all = Vec::new();
        let mut parents: Vec<_> =
            may_nest(template).then(|| (String::new(), stack_id.to_owned())).into_iter().collect();
        for _ in 0..DEEPEST_NESTING {
            let reads: Vec<_> =
                parents.iter().map(|(path, id)| self.direct_children(path, id)).collect();
            let level: Vec<Child> = try_join_all(reads).await?.into_iter().flatten().collect();
            let nesting = level.iter().filter(|child| may_nest(&child.template));
            parents = nesting.map(|child| (child.path.clone(), child.id.clone())).collect();
            all.extend(level);
        }
        Ok(all)
    }

    async fn direct_children(&self, parent: &str, stack_id: &str) -> Result<Vec<Child>, AwsError> {
        let resources = self.own_resources(stack_id).await.found()?.unwrap_or_default();
        let mut reads = Vec::new();
        for resource in resources.into_iter().filter(|it| it.resource_type == NESTED_STACK) {
            let (path, exists) = (path_in(parent, &resource.logical_id), resource.exists());
            let Some(id) = resource.physical_id else { continue };
            reads.push(async move {
                let template = self.processed_template(&id, None).await.found()?;
                Ok::<_, AwsError>(Child {
                    path,
                    id,
                    template: template.unwrap_or_default(),
                    exists,
                })
            });
        }
        try_join_all(reads).await
    }
}
