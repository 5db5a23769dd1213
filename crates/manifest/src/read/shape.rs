//! Reads the part of JSON Schema that schemars derives.

use serde_json::{Map, Value};

static ANYTHING: Value = Value::Bool(true);
static UNMARKED: Value = Value::Null;

/// A schema, with what it takes to follow its references.
#[derive(Clone, Copy)]
pub(super) struct Schema<'a> {
    root: &'a Value,
    keywords: &'a Value,
    /// Whether this field, or one that holds it, is marked `x-verbatim`.
    is_verbatim: bool,
    /// The `x-secret` mark of this field, or of one that holds it.
    secrecy: &'a Value,
}

/// One form that a value may take.
pub(super) enum Shape<'a> {
    Anything,
    Text,
    Choice(Vec<&'a str>),
    Boolean,
    Integer { minimum: i128, maximum: i128 },
    Number,
    List(Schema<'a>),
    Object(Object<'a>),
}

/// A struct, or a map from text to values.
#[derive(Clone, Copy)]
pub(super) struct Object<'a>(Schema<'a>);

impl<'a> Schema<'a> {
    pub fn root(root: &'a Value) -> Self {
        Self { root, keywords: root, is_verbatim: false, secrecy: &UNMARKED }
    }

    /// The forms that the schema allows besides null. An untagged enum has several.
    pub fn shapes(self) -> Vec<Shape<'a>> {
        let mut shapes = Vec::new();
        self.collect_shapes(&mut shapes);
        shapes
    }

    pub fn is_verbatim(self) -> bool {
        self.is_verbatim || self.referent().is_some_and(Self::is_verbatim) || {
            self.variants().any(Self::is_verbatim)
        }
    }

    pub fn may_hold_secret(self) -> bool {
        !self.secrecy.is_null()
    }

    pub fn is_never_shown(self) -> bool {
        *self.secrecy == true
    }

    fn collect_shapes(self, shapes: &mut Vec<Shape<'a>>) {
        if let Some(referent) = self.referent() {
            return referent.collect_shapes(shapes);
        }
        let words: Vec<_> = self.strings("enum").chain(self.strings("const")).collect();
        if !words.is_empty() {
            // A documented variant has a schema of its own, but all make one choice.
            match shapes.last_mut() {
                Some(Shape::Choice(earlier)) => earlier.extend(words),
                _ => shapes.push(Shape::Choice(words)),
            }
        } else if self.keywords.get("type").is_some() {
            shapes.extend(self.strings("type").filter_map(|name| self.shape_of_type(name)));
        } else if self.variants().next().is_some() {
            self.variants().for_each(|variant| variant.collect_shapes(shapes));
        } else {
            shapes.push(Shape::Anything);
        }
    }

    fn shape_of_type(self, name: &str) -> Option<Shape<'a>> {
        Some(match name {
            "string" => Shape::Text,
            "boolean" => Shape::Boolean,
            "integer" => self.integer(),
            "number" => Shape::Number,
            "array" => Shape::List(self.nested(self.keywords.get("items").unwrap_or(&ANYTHING))),
            "object" => Shape::Object(Object(self)),
            _ => return None,
        })
    }

    fn integer(self) -> Shape<'a> {
        // schemars states the bounds of narrower types itself.
        let (lowest, highest) = match self.keywords["format"].as_str() {
            Some("int32") => (i32::MIN.into(), i32::MAX.into()),
            Some("uint32") => (0, u32::MAX.into()),
            Some("uint64" | "uint") => (0, u64::MAX.into()),
            _ => (i64::MIN.into(), i64::MAX.into()),
        };
        let bound = |keyword: &str| self.keywords[keyword].as_number()?.as_i128();
        Shape::Integer {
            minimum: bound("minimum").unwrap_or(lowest),
            maximum: bound("maximum").unwrap_or(highest),
        }
    }

    fn referent(self) -> Option<Self> {
        let pointer = self.keywords["$ref"].as_str()?.strip_prefix('#')?;
        Some(self.nested(self.root.pointer(pointer)?))
    }

    fn variants(self) -> impl Iterator<Item = Self> {
        ["anyOf", "oneOf"]
            .into_iter()
            .filter_map(move |keyword| self.keywords[keyword].as_array())
            .flatten()
            .map(move |variant| self.nested(variant))
    }

    fn nested(self, keywords: &'a Value) -> Self {
        let is_verbatim = self.is_verbatim || keywords["x-verbatim"] == true;
        let secrecy = keywords.get("x-secret").unwrap_or(self.secrecy);
        Self { root: self.root, keywords, is_verbatim, secrecy }
    }

    /// A keyword's value, whether it is one string or a list of them.
    fn strings(self, keyword: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        let values = match &self.keywords[keyword] {
            Value::Array(values) => values.as_slice(),
            value => std::slice::from_ref(value),
        };
        values.iter().filter_map(Value::as_str)
    }
}

impl<'a> Object<'a> {
    pub fn field(self, key: &str) -> Option<Schema<'a>> {
        Some(self.0.nested(self.properties()?.get(key)?))
    }

    pub fn field_names(self) -> impl Iterator<Item = &'a str> {
        self.properties().into_iter().flat_map(Map::keys).map(String::as_str)
    }

    pub fn required(self) -> impl Iterator<Item = &'a str> {
        self.0.strings("required")
    }

    /// Fields of the format that keelctl refuses by name.
    pub fn refused(self) -> impl Iterator<Item = &'a str> {
        self.0.strings("x-refused")
    }

    /// Every key that the format has here, supported or not.
    pub fn known_keys(self) -> impl Iterator<Item = &'a str> {
        self.field_names().chain(self.refused())
    }

    /// The schema of values under any other key, unless other keys are refused.
    pub fn other_values(self) -> Option<Schema<'a>> {
        match self.0.keywords.get("additionalProperties") {
            Some(Value::Bool(false)) => None,
            keywords => Some(self.0.nested(keywords.unwrap_or(&ANYTHING))),
        }
    }

    fn properties(self) -> Option<&'a Map<String, Value>> {
        self.0.keywords["properties"].as_object()
    }
}

impl Shape<'_> {
    /// The shape in words that follow "must be".
    pub fn description(&self) -> String {
        match self {
            Shape::Anything => "a value".to_owned(),
            Shape::Text => "a string".to_owned(),
            Shape::Choice(words) => {
                format!("one of {}", crate::text::quoted_list(words.iter().copied()))
            }
            Shape::Boolean => "true or false".to_owned(),
            Shape::Integer { .. } => "a whole number".to_owned(),
            Shape::Number => "a number".to_owned(),
            Shape::List(_) => "a list".to_owned(),
            Shape::Object(_) => "a mapping".to_owned(),
        }
    }
}
