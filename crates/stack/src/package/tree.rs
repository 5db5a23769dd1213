//! A template with the local files that it names, and what it becomes once those have a bucket.

use std::collections::BTreeMap;
use std::sync::Arc;

use keelctl_manifest::FieldPath;
use keelctl_manifest::template::Template;
use keelctl_plan::digest;
use serde_json::{Value, json};

use super::artifact::{Artifact, Body};
use super::local::Local;
use super::paths::Form;
use crate::evaluate::{Expansion, entries, is_from_ssm, is_no_echo};
use crate::events::NESTED_STACK;
use crate::nested::path_in;

/// Templates that each nest another several times multiply. CloudFormation takes 2,500 resources.
const MOST_PLACES: usize = 10_000;

pub(crate) struct Package {
    /// As the user wrote it.
    pub(crate) template: Arc<Template>,
    parts: Vec<Part>,
    /// It changes with any of its files.
    pub(crate) digest: String,
    /// Whether the same text and visible parameters can mean another stack than last time.
    pub(crate) is_opaque: bool,
}

pub(super) struct Part {
    pub(super) path: FieldPath,
    pub(super) content: Content,
}

pub(super) enum Content {
    /// The template of the resource that has this logical ID.
    Nested(String, Arc<Package>),
    /// A part that CloudFormation puts into the template.
    Include(Arc<str>),
    Local(Arc<Local>, Form),
    /// An object that is in S3 already, in the form that its property wants.
    Remote(Value),
}

/// Where artifacts go.
pub(crate) struct Store<'a> {
    pub(crate) region: &'a str,
    pub(crate) bucket: &'a str,
    pub(crate) folder: &'a str,
}

/// What a packaged template refers to.
#[derive(Clone, Default)]
pub(crate) struct Packaged {
    /// By key.
    pub(crate) artifacts: BTreeMap<String, Artifact>,
    /// The nested templates, by URL.
    pub(crate) nested: BTreeMap<String, Template>,
    /// Their URLs, by the digests of their packages.
    urls: BTreeMap<String, String>,
}

impl Package {
    pub(super) fn new(template: Arc<Template>, parts: Vec<Part>) -> Self {
        let digests = parts.iter().map(|part| match &part.content {
            Content::Nested(_, package) => package.digest.as_str(),
            Content::Include(text) => text,
            Content::Local(local, _) => &local.digest,
            Content::Remote(_) => "",
        });
        let digest = digest(digests.chain([template.text()]), 64);
        // A local template is named by its content, so its URL tells all that its text does.
        let is_told = |id: &String| {
            let mut all = parts.iter().map(|part| &part.content);
            all.any(|it| matches!(it, Content::Nested(its, inner) if its == id && !inner.is_opaque))
        };
        let (value, text) = (template.value(), template.text());
        let is_opaque = Expansion::of(value) != Expansion::None
            || entries(&value["Resources"]).any(|(id, it)| it["Type"] == NESTED_STACK && !is_told(id))
            || entries(&value["Parameters"]).any(|(_, it)| is_no_echo(it) || is_from_ssm(it))
            // SSM references with no version are read again at every update.
            || text.contains("{{resolve:ssm:")
            || text.contains("GetStackOutput");
        Self { template, parts, digest, is_opaque }
    }

    /// Whether its template is sent as it is written.
    pub(crate) fn is_bare(&self) -> bool {
        self.parts.is_empty()
    }

    pub(crate) fn has_files(&self) -> bool {
        self.parts.iter().any(|part| !matches!(part.content, Content::Remote(_)))
    }

    /// Adds where each resource is in the user's files, as `file:line`, by its path.
    pub(crate) fn add_places(&self, parent: &str, places: &mut BTreeMap<String, String>) {
        for (id, _) in entries(&self.template.value()["Resources"]) {
            let at = self.template.locate(&FieldPath::dotted("Resources").key(id));
            places.insert(path_in(parent, id), format!("{}:{}", at.file(), at.line()));
        }
        for part in &self.parts {
            if let Content::Nested(id, package) = &part.content
                && places.len() < MOST_PLACES
            {
                package.add_places(&path_in(parent, id), places);
            }
        }
    }

    /// Its template with an object of `store` in place of each local path.
    pub(crate) fn pack(&self, store: &Store, packaged: &mut Packaged) -> Template {
        let value = |part: &Part| {
            let value = match &part.content {
                Content::Remote(value) => value.clone(),
                Content::Nested(_, package) => package.url(store, packaged).into(),
                Content::Include(text) => {
                    format!("s3://{}/{}", store.bucket, packaged.add_text(store, text)).into()
                }
                Content::Local(local, form) => {
                    let body = Body::Local(local.clone());
                    let key = packaged.add(store, &local.name(), body);
                    match *form {
                        Form::Map([bucket, name, _]) => json!({bucket: store.bucket, name: key}),
                        _ => format!("s3://{}/{key}", store.bucket).into(),
                    }
                }
            };
            (part.path.clone(), value)
        };
        self.template.with_values(&self.parts.iter().map(value).collect::<Vec<_>>())
    }

    fn url(&self, store: &Store, packaged: &mut Packaged) -> String {
        if let Some(url) = packaged.urls.get(&self.digest) {
            return url.clone();
        }
        let template = self.pack(store, packaged);
        let key = packaged.add_text(store, template.text());
        // Not this machine's endpoint: the URL is part of the template, and the same for everyone.
        let Store { region, bucket, .. } = store;
        let url = format!("https://s3.{region}.{}/{bucket}/{key}", keelctl_aws::domain(region));
        packaged.nested.insert(url.clone(), template);
        packaged.urls.insert(self.digest.clone(), url.clone());
        url
    }
}

impl Packaged {
    fn add(&mut self, store: &Store, name: &str, body: Body) -> String {
        let key = format!("{}/{name}", store.folder);
        self.artifacts.insert(key.clone(), Artifact { key: key.clone(), body });
        key
    }

    fn add_text(&mut self, store: &Store, text: &str) -> String {
        self.add(store, &format!("{}.template", digest([text], 64)), Body::Text(text.into()))
    }
}
