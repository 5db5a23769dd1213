//! The places in a template that may hold a local path, as `aws cloudformation package` has them.

use keelctl_manifest::FieldPath;
use serde_json::{Value, json};

use crate::evaluate::entries;
use crate::events::NESTED_STACK;

/// How a property names an object in S3.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// `s3://BUCKET/KEY`.
    Uri,
    /// The same, of a part that CloudFormation puts into the template.
    Include,
    /// The URL of a nested template.
    Template,
    /// A map, with the bucket, the key and a version under these names.
    Map([&'static str; 3]),
}

const LAMBDA: Form = Form::Map(["S3Bucket", "S3Key", "S3ObjectVersion"]);
const PLAIN: Form = Form::Map(["Bucket", "Key", "Version"]);
const FUNCTION: &str = "AWS::Serverless::Function";

/// Each type with its property, the form of that, and whether only a zip will do.
const PROPERTIES: [(&str, &str, Form, bool); 22] = [
    ("AWS::ApiGateway::RestApi", "BodyS3Location", PLAIN, false),
    ("AWS::ApiGatewayV2::Api", "BodyS3Location", PLAIN, false),
    ("AWS::AppSync::FunctionConfiguration", "CodeS3Location", Form::Uri, false),
    ("AWS::AppSync::FunctionConfiguration", "RequestMappingTemplateS3Location", Form::Uri, false),
    ("AWS::AppSync::FunctionConfiguration", "ResponseMappingTemplateS3Location", Form::Uri, false),
    ("AWS::AppSync::GraphQLSchema", "DefinitionS3Location", Form::Uri, false),
    ("AWS::AppSync::Resolver", "CodeS3Location", Form::Uri, false),
    ("AWS::AppSync::Resolver", "RequestMappingTemplateS3Location", Form::Uri, false),
    ("AWS::AppSync::Resolver", "ResponseMappingTemplateS3Location", Form::Uri, false),
    (NESTED_STACK, "TemplateURL", Form::Template, false),
    ("AWS::CodeCommit::Repository", "Code.S3", Form::Map(["Bucket", "Key", "ObjectVersion"]), true),
    ("AWS::ElasticBeanstalk::ApplicationVersion", "SourceBundle", LAMBDA, false),
    ("AWS::Glue::Job", "Command.ScriptLocation", Form::Uri, false),
    ("AWS::Lambda::Function", "Code", LAMBDA, true),
    ("AWS::Lambda::LayerVersion", "Content", LAMBDA, true),
    ("AWS::Serverless::Api", "DefinitionUri", Form::Uri, false),
    ("AWS::Serverless::Application", "Location", Form::Template, false),
    (FUNCTION, "CodeUri", Form::Uri, true),
    ("AWS::Serverless::HttpApi", "DefinitionUri", Form::Uri, false),
    ("AWS::Serverless::LayerVersion", "ContentUri", Form::Uri, true),
    ("AWS::Serverless::StateMachine", "DefinitionUri", PLAIN, false),
    ("AWS::StepFunctions::StateMachine", "DefinitionS3Location", PLAIN, false),
];

/// A text where a local path may be.
pub(super) struct Slot<'a> {
    pub(super) path: FieldPath,
    pub(super) text: &'a str,
    pub(super) form: Form,
    pub(super) wants_zip: bool,
    /// Its resource's logical ID and type. They are empty outside `Resources`.
    pub(super) resource: (&'a str, &'a str),
}

impl Slot<'_> {
    pub(super) fn is_local(&self) -> bool {
        !self.text.is_empty() && !self.text.contains("://") && !self.text.contains("{{resolve:")
    }

    /// The map that an `s3://` URL stands for, where CloudFormation takes only a map.
    pub(super) fn as_map(&self) -> Option<Value> {
        let Form::Map([bucket, key, version]) = self.form else { return None };
        let url = self.text.strip_prefix("s3://");
        let url = url.filter(|_| !self.resource.1.starts_with("AWS::Serverless::"))?;
        let (place, id) = url.split_once("?versionId=").unwrap_or((url, ""));
        let (name, path) = place.split_once('/')?;
        let mut map = json!({bucket: name, key: path});
        if !id.is_empty() {
            map[version] = id.into();
        }
        Some(map)
    }
}

fn slot<'a>(
    (holder, at): (&'a Value, &FieldPath),
    property: &str,
    (form, wants_zip): (Form, bool),
) -> Option<Slot<'a>> {
    let text = property.split('.').fold(holder, |value, key| &value[key]).as_str()?;
    let path = property.split('.').fold(at.clone(), |path, key| path.key(key));
    Some(Slot { path, text, form, wants_zip, resource: ("", "") })
}

pub(super) fn slots(template: &Value) -> Vec<Slot<'_>> {
    let (root, mut found) = (&FieldPath::root(), Vec::new());
    for url in ["ReadmeUrl", "LicenseUrl"] {
        let property = format!("Metadata.AWS::ServerlessRepo::Application.{url}");
        found.extend(slot((template, root), &property, (Form::Uri, false)));
    }
    found.extend(slot((template, root), "Globals.Function.CodeUri", (Form::Uri, true)));
    let has_common_code = !template["Globals"]["Function"]["CodeUri"].is_null();
    in_resources(&template["Resources"], &root.key("Resources"), has_common_code, &mut found);
    includes(template, root, &mut found);
    found
}

fn in_resources<'a>(all: &'a Value, at: &FieldPath, has_code: bool, found: &mut Vec<Slot<'a>>) {
    for (id, declaration) in entries(all) {
        if id.starts_with("Fn::ForEach::") {
            in_resources(&declaration[2], &at.key(id).index(2), has_code, found);
            continue;
        }
        let (properties, path) = (&declaration["Properties"], at.key(id).key("Properties"));
        for (kind, property, form, zips) in PROPERTIES {
            if declaration["Type"] == kind {
                let own = slot((properties, &path), property, (form, zips));
                found.extend(own.map(|it| Slot { resource: (id, kind), ..it }));
            }
        }
        // A function that names no code has the template's folder.
        let is_told = ["CodeUri", "InlineCode", "ImageUri", "PackageType", "Fn::Transform"]
            .iter()
            .any(|key| !properties[key].is_null());
        if declaration["Type"] == FUNCTION && properties.is_object() && !has_code && !is_told {
            let (path, resource) = (path.key("CodeUri"), (id.as_str(), FUNCTION));
            found.push(Slot { path, text: ".", form: Form::Uri, wants_zip: true, resource });
        }
    }
}

fn includes<'a>(value: &'a Value, at: &FieldPath, found: &mut Vec<Slot<'a>>) {
    if value["Fn::Transform"]["Name"] == "AWS::Include" {
        let location = "Fn::Transform.Parameters.Location";
        found.extend(slot((value, at), location, (Form::Include, false)));
    }
    let holds_more = |it: &Value| it.is_object() || it.is_array();
    for (key, inner) in entries(value).filter(|it| holds_more(it.1)) {
        includes(inner, &at.key(key), found);
    }
    let items = value.as_array().into_iter().flatten().enumerate();
    for (index, inner) in items.filter(|it| holds_more(it.1)) {
        includes(inner, &at.index(index), found);
    }
}
