//! References to the stack's own resources and to others', in templates.

use keelctl_plan::Outputs;
use serde_json::Value;

use super::{attribute, items, reference};
use crate::control_plane::model::cluster::{Link, Links};
use crate::network::model::Slots;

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

    pub fn read(value: &Value) -> Option<Self> {
        let attribute = &value["Fn::GetAtt"];
        let dotted = attribute.as_str().and_then(|text| text.strip_suffix(".Arn"));
        let listed = attribute[0].as_str().filter(|_| attribute[1] == "Arn");
        let own = value["Ref"].as_str().or(dotted).or(listed).map(Link::own);
        own.or(value.as_str().map(|id| Link::Given(id.to_owned())))
    }

    pub fn read_all<C: FromIterator<Link>>(list: &Value) -> C {
        items(list).iter().filter_map(Link::read).collect()
    }

    /// What an output's value lists, joined or alone.
    pub fn in_output(value: &Value) -> Vec<Self> {
        match (value.as_str(), value.get("Fn::Join")) {
            (Some(ids), _) => ids.split(',').map(|id| Link::Given(id.to_owned())).collect(),
            (_, Some(join)) => Link::read_all(&join[1]),
            _ => Link::read(value).into_iter().collect(),
        }
    }
}

pub fn ids<'a>(links: impl IntoIterator<Item = &'a Link>) -> Value {
    links.into_iter().map(Link::id).collect()
}

impl Links {
    /// Pairs what a template's outputs refer to with the values that its stack has for them.
    pub fn of(template: &Value, outputs: &Outputs) -> Self {
        let pairs = outputs.iter().flat_map(|(name, values)| {
            Link::in_output(&template["Outputs"][name]["Value"]).into_iter().zip(values.split(','))
        });
        let own = pairs.filter_map(|(link, real)| match link {
            Link::Own(id) => Some((id, real.to_owned())),
            Link::Given(_) => None,
        });
        Self(own.collect())
    }
}

impl Slots {
    /// The ranges in the resources whose logical ID is one of `prefixes` and a number.
    pub fn read(template: &Value, prefixes: &[&str]) -> Self {
        let resources = template["Resources"].as_object().into_iter().flatten();
        let slots = resources.filter_map(|(id, resource)| {
            let rest = prefixes.iter().find_map(|prefix| id.strip_prefix(prefix))?;
            let slot = rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()?;
            let keys = ["CidrIp", "CidrIpv6", "DestinationCidrBlock"];
            let net: ipnet::IpNet =
                keys.iter().find_map(|key| resource["Properties"][key].as_str())?.parse().ok()?;
            Some((slot, net.trunc()))
        });
        Self(slots.collect())
    }
}
