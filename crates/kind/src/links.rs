//! What ties documents together, whatever their kinds.

use serde_json::Value;

use crate::Mentions;

/// What one document needs of others, and what it offers them.
#[derive(Default)]
pub struct Links {
    /// The names and IDs that it holds as plain text.
    pub mentions: Mentions,
    /// What it makes under names that are known beforehand.
    pub makes: Vec<NamedResource>,
    /// What it refers to outright.
    pub reads: Vec<Source>,
    /// The names by which others refer to it.
    pub provides: Vec<Source>,
}

impl Links {
    /// Whether it refers to one of `sources`.
    pub fn reads_from(&self, sources: &[Source]) -> bool {
        self.reads.iter().any(|read| sources.iter().any(|source| source.covers(read)))
    }

    /// Whether it refers to `other`, or names a thing that `other` makes.
    pub fn needs(&self, other: &Links) -> bool {
        self.reads_from(&other.provides)
            || other.makes.iter().any(|it| self.mentions.name(&it.resource_type, &it.name))
    }
}

/// Something that a document can refer to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// The outputs of the stack of this name.
    Stack(String),
    /// The CloudFormation export of this name.
    Export(String),
    /// Every stack and export whose name starts with this, as those of an EKS cluster do.
    Prefix(String),
    /// A document, as `dependsOn` names it. No namespace stands for any.
    Document {
        /// Its `metadata.name`.
        name: String,
        /// Its `metadata.namespace`.
        namespace: Option<String>,
    },
}

impl Source {
    /// Whether a document that provides this is the one that `read` means.
    pub fn covers(&self, read: &Source) -> bool {
        match (self, read) {
            (Self::Prefix(prefix), Self::Stack(name) | Self::Export(name)) => {
                name.starts_with(prefix)
            }
            (
                Self::Document { name, namespace },
                Self::Document { name: other, namespace: its },
            ) => name == other && (namespace == its || namespace.is_none() || its.is_none()),
            _ => self == read,
        }
    }
}

/// A resource whose name is known before it is made.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NamedResource {
    /// Its name in the template.
    pub logical_id: String,
    /// Its type.
    pub resource_type: String,
    /// Its name in its own service.
    pub name: String,
}

impl NamedResource {
    /// Those of an evaluated template.
    pub fn all_in(template: &Value) -> Vec<Self> {
        template["Resources"]
            .as_object()
            .into_iter()
            .flatten()
            .filter_map(|(id, it)| Self::of(id, it))
            .collect()
    }

    /// Nearly every type calls its own name `Name`, or `RoleName` for a `Role`.
    fn of(logical_id: &str, resource: &Value) -> Option<Self> {
        let resource_type = resource["Type"].as_str()?;
        let usual = match resource_type {
            "AWS::EC2::KeyPair" => "KeyName".to_owned(),
            "AWS::EC2::SecurityGroup" => "GroupName".to_owned(),
            other => format!("{}Name", other.rsplit("::").next()?),
        };
        let properties = &resource["Properties"];
        let name = properties[usual].as_str().or(properties["Name"].as_str())?;
        Some(Self {
            logical_id: logical_id.to_owned(),
            resource_type: resource_type.to_owned(),
            name: name.to_owned(),
        })
    }
}
