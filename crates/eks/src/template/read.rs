//! Reads parts of a deployed CloudFormation template into serde structs.
//!
//! A struct lists only the properties that keelctl cares about, with their plain Rust types.
//! Scalars are converted as CloudFormation converts them, so `"2"` is a number and `true` is text.
//! A property that may be an intrinsic function is an [`Expr`]. Anywhere else an intrinsic, like
//! any other value of the wrong type, is an error: taking it for absent would plan its removal.

use keelctl_stack::Tags;
use serde::de::value::{MapDeserializer, SeqDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error, IntoDeserializer, Unexpected, Visitor};
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Why a deployed template cannot be read back. It completes "its template …".
pub type Unreadable = String;

/// Declares structs whose fields are CloudFormation properties, to be both rendered and read.
macro_rules! properties {
    ($($item:item)*) => {$(
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "PascalCase")]
        $item
    )*};
}
pub(crate) use properties;

/// Reads any part of a template. `place` names the resource or output that it is in.
pub fn value<T: DeserializeOwned>(value: &Value, place: &str) -> Result<T, Unreadable> {
    serde_path_to_error::deserialize(Coercing(value)).map_err(|error| {
        let path = error.path().to_string();
        let what = if path == "." { "value" } else { &path };
        format!("has no plain {what} on {place} ({})", error.inner())
    })
}

/// The properties of the resource `id`, if the template has it.
pub fn resource<T: DeserializeOwned>(template: &Value, id: &str) -> Result<Option<T>, Unreadable> {
    value(&template["Resources"][id]["Properties"], id)
}

/// The properties of a resource that the template must have.
pub fn required<T: DeserializeOwned>(template: &Value, id: &str) -> Result<T, Unreadable> {
    resource(template, id)?.ok_or_else(|| format!("has no {id}"))
}

/// The value of the output `name`, if the template has it.
pub fn output<T: DeserializeOwned>(template: &Value, name: &str) -> Result<Option<T>, Unreadable> {
    value(&template["Outputs"][name]["Value"], name)
}

/// Whether the template has a resource `id`.
pub fn has(template: &Value, id: &str) -> bool {
    !template["Resources"][id].is_null()
}

/// The logical IDs of the template's resources of one type.
pub fn ids_of_type<'a>(template: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a str> {
    let resources = template["Resources"].as_object().into_iter().flatten();
    resources.filter(move |(_, it)| it["Type"] == kind).map(|(id, _)| id.as_str())
}

/// A value that may be an intrinsic function, such as `Ref` or `Fn::ImportValue`.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Expr<T = String> {
    Literal(T),
    Intrinsic(Value),
}

impl<T> Expr<T> {
    /// The value, unless CloudFormation works it out.
    pub fn literal(self) -> Option<T> {
        match self {
            Self::Literal(value) => Some(value),
            Self::Intrinsic(_) => None,
        }
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Expr<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        if is_intrinsic(&value) {
            return Ok(Self::Intrinsic(value));
        }
        T::deserialize(Coercing(&value)).map(Self::Literal).map_err(Error::custom)
    }
}

/// One entry of a resource's `Tags` list.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Tag {
    pub key: String,
    pub value: Expr,
}

/// The tags whose values are written out. That leaves out a `Name` made from the stack's name.
pub fn literal_tags(tags: impl IntoIterator<Item = Tag>) -> Tags {
    tags.into_iter().filter_map(|tag| Some((tag.key, tag.value.literal()?))).collect()
}

fn is_intrinsic(value: &Value) -> bool {
    let Some(object) = value.as_object() else { return false };
    object.len() == 1 && object.keys().all(|key| key == "Ref" || key.starts_with("Fn::"))
}

/// Hands a template's value to serde, converting scalars to the type that is asked for.
#[derive(Clone, Copy)]
struct Coercing<'a>(&'a Value);

impl<'de> IntoDeserializer<'de, serde_json::Error> for Coercing<'de> {
    type Deserializer = Self;

    fn into_deserializer(self) -> Self {
        self
    }
}

macro_rules! parse_text {
    ($($method:ident => $visit:ident),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> serde_json::Result<V::Value> {
            match self.0.as_str().and_then(|text| text.to_lowercase().parse().ok()) {
                Some(parsed) => visitor.$visit(parsed),
                None => self.deserialize_any(visitor),
            }
        }
    )*};
}

impl<'de> Deserializer<'de> for Coercing<'de> {
    type Error = serde_json::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> serde_json::Result<V::Value> {
        self.0.deserialize_any(visitor)
    }

    parse_text! {
        deserialize_bool => visit_bool, deserialize_u8 => visit_u8, deserialize_u16 => visit_u16,
        deserialize_u32 => visit_u32, deserialize_u64 => visit_u64, deserialize_i32 => visit_i32,
        deserialize_i64 => visit_i64, deserialize_f64 => visit_f64
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> serde_json::Result<V::Value> {
        match self.0 {
            Value::Bool(_) | Value::Number(_) => visitor.visit_string(self.0.to_string()),
            _ => self.deserialize_any(visitor),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> serde_json::Result<V::Value> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> serde_json::Result<V::Value> {
        let Value::Array(items) = self.0 else { return self.deserialize_any(visitor) };
        SeqDeserializer::new(items.iter().map(Coercing)).deserialize_any(visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> serde_json::Result<V::Value> {
        // A struct with only optional fields would read an intrinsic as empty.
        if is_intrinsic(self.0) {
            return Err(Error::invalid_type(Unexpected::Other("intrinsic function"), &visitor));
        }
        let Value::Object(object) = self.0 else { return self.deserialize_any(visitor) };
        // Go writes an empty list or map as `null`.
        let entries = object.iter().filter(|(_, value)| !value.is_null());
        MapDeserializer::new(entries.map(|(key, value)| (key.as_str(), Coercing(value))))
            .deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> serde_json::Result<V::Value> {
        self.deserialize_map(visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> serde_json::Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> serde_json::Result<V::Value> {
        self.0.deserialize_enum(name, variants, visitor)
    }

    serde::forward_to_deserialize_any! {
        i8 i16 f32 char str bytes byte_buf unit unit_struct tuple tuple_struct identifier ignored_any
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[derive(Debug, Default, PartialEq, Deserialize)]
    #[serde(rename_all = "PascalCase", default)]
    struct Group {
        min_size: Option<u32>,
        enabled: bool,
        names: Vec<String>,
        version: Option<Expr<u64>>,
        nested: Option<Box<Group>>,
    }

    fn read(properties: Value) -> Result<Group, Unreadable> {
        required(&json!({"Resources": {"G": {"Properties": properties}}}), "G")
    }

    #[test]
    fn scalars_are_converted_as_cloudformation_does() {
        let group = json!({"MinSize": "2", "Enabled": "True", "Names": [1, true], "Version": "7"});
        let expected = Group {
            min_size: Some(2),
            enabled: true,
            names: vec!["1".into(), "true".into()],
            version: Some(Expr::Literal(7)),
            nested: None,
        };
        assert_eq!(read(group), Ok(expected));
        assert_eq!(read(json!({"Names": null, "Unknown": {"Ref": "X"}})), Ok(Group::default()));
    }

    #[test]
    fn an_intrinsic_is_kept_only_where_one_is_expected() {
        let intrinsic = json!({"Ref": "X"});
        let group = read(json!({"Version": intrinsic})).unwrap();
        assert_eq!(group.version, Some(Expr::Intrinsic(intrinsic.clone())));
        for key in ["MinSize", "Enabled", "Names", "Nested"] {
            let error = read(json!({key: intrinsic})).unwrap_err();
            assert!(error.starts_with(&format!("has no plain {key} on G (")), "{error}");
        }
    }

    #[test]
    fn a_wrong_value_is_an_error_and_a_missing_resource_is_not() {
        let error = read(json!({"Nested": {"MinSize": "many"}})).unwrap_err();
        assert!(error.starts_with("has no plain Nested.MinSize on G ("), "{error}");
        assert_eq!(resource::<Group>(&json!({}), "G"), Ok(None));
    }
}
