//! References from the cluster's stack to subnets, security groups and roles, its own or the user's.

use std::collections::BTreeMap;

use keelctl_plan::Outputs;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::template::{attribute, reference};

/// A reference to a subnet, security group, role or the like.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Link {
    /// Its real ID or ARN.
    Given(String),
    /// Its logical ID in the cluster's stack.
    Own(String),
}

impl Link {
    pub fn own(id: &str) -> Self {
        Link::Own(id.to_owned())
    }

    pub fn given(&self) -> Option<&String> {
        match self {
            Link::Given(id) => Some(id),
            Link::Own(_) => None,
        }
    }
}

/// The real IDs of the stack's resources, by logical ID, as far as its outputs tell them.
#[derive(Clone, Debug, Default)]
pub struct Links(pub BTreeMap<String, String>);

impl Links {
    /// Pairs what a template's outputs refer to with the values that its stack has for them.
    pub fn of(template: &Value, outputs: &Outputs) -> Self {
        let pairs = outputs.iter().flat_map(|(name, values)| {
            Link::in_output(template, name).into_iter().flatten().zip(values.split(','))
        });
        let own = pairs.filter_map(|(link, real)| match link {
            Link::Own(id) => Some((id, real.to_owned())),
            Link::Given(_) => None,
        });
        Self(own.collect())
    }

    /// By logical ID, if it is in the stack.
    pub fn logical(&self, link: &Link) -> Link {
        let own = self.0.iter().find(|(_, real)| link.given() == Some(real));
        own.map_or_else(|| link.clone(), |(id, _)| Link::own(id))
    }

    /// By real ID, if it has one yet.
    pub fn real(&self, link: &Link) -> Link {
        match link {
            Link::Own(id) => self.0.get(id).cloned().map_or_else(|| link.clone(), Link::Given),
            Link::Given(_) => link.clone(),
        }
    }

    pub fn shown(&self, link: &Link) -> String {
        let (Link::Given(text) | Link::Own(text)) = self.real(link);
        text
    }
}

/// The spellings in a template.
impl Link {
    pub fn id(&self) -> Value {
        match self {
            Link::Given(id) => id.as_str().into(),
            Link::Own(id) => reference(id),
        }
    }

    pub fn arn(&self) -> Value {
        match self {
            Link::Given(arn) => arn.as_str().into(),
            Link::Own(id) => attribute(id, "Arn"),
        }
    }

    fn read(value: &Value) -> Option<Self> {
        let attribute = &value["Fn::GetAtt"];
        let dotted = attribute.as_str().and_then(|text| text.strip_suffix(".Arn"));
        let listed = attribute[0].as_str().filter(|_| attribute[1] == "Arn");
        let own = value["Ref"].as_str().or(dotted).or(listed).map(Link::own);
        own.or(value.as_str().map(|id| Link::Given(id.to_owned())))
    }

    /// What an output's value lists, joined or alone. `None` if it is another kind of expression.
    pub fn in_output(template: &Value, output: &str) -> Option<Vec<Self>> {
        let value = &template["Outputs"][output]["Value"];
        match (value, value.get("Fn::Join")) {
            (Value::Null, _) => Some(Vec::new()),
            (Value::String(ids), _) => {
                Some(ids.split(',').map(|id| Link::Given(id.into())).collect())
            }
            (_, Some(join)) => join[1].as_array()?.iter().map(Link::read).collect(),
            _ => Some(vec![Link::read(value)?]),
        }
    }
}

/// A [`Link`] as a template's property: an ID, a `Ref`, or the `Arn` attribute of a resource.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct LinkExpr(pub Link);

impl TryFrom<Value> for LinkExpr {
    type Error = &'static str;

    fn try_from(value: Value) -> Result<Self, Self::Error> {
        Link::read(&value).map(Self).ok_or("expected an ID or a reference to a resource")
    }
}

/// The links as a template's list of IDs.
pub fn ids<'a>(links: impl IntoIterator<Item = &'a Link>) -> Value {
    links.into_iter().map(Link::id).collect()
}
