//! The fields of a JSON Schema, as a flat list.

use serde_json::Value;

pub struct Field {
    /// Without indexes, and with `*` for a key of the user's choosing.
    pub path: String,
    pub is_leaf: bool,
    pub description: String,
    /// Its own `x-edit`, or the nearest one above it.
    pub edit: Option<String>,
}

/// The schema, and all that stand in for it or for its items.
fn forms<'a>(root: &'a Value, schema: &'a Value) -> Vec<&'a Value> {
    let referent = schema["$ref"].as_str().and_then(|it| root.pointer(&it[1..]));
    let variants = ["allOf", "anyOf", "oneOf"].into_iter().filter_map(|it| schema[it].as_array());
    let inner = referent.into_iter().chain(schema.get("items")).chain(variants.flatten());
    [schema].into_iter().chain(inner.flat_map(|inner| forms(root, inner))).collect()
}

fn members<'a>(root: &'a Value, schema: &'a Value) -> Vec<(&'a str, &'a Value)> {
    let mut all = Vec::new();
    for form in forms(root, schema) {
        let named = form["properties"].as_object().into_iter().flatten();
        all.extend(named.map(|(name, member)| (name.as_str(), member)));
        let others = form.get("additionalProperties");
        all.extend(others.filter(|it| !members(root, it).is_empty()).map(|it| ("*", it)));
    }
    all
}

fn below(root: &Value, schema: &Value, parent: Option<&Field>) -> Vec<Field> {
    let mut all = Vec::new();
    for (name, member) in members(root, schema) {
        let said = |keyword: &str| {
            forms(root, member).iter().find_map(|form| form[keyword].as_str().map(str::to_owned))
        };
        let field = Field {
            path: parent.map_or(name.to_owned(), |parent| format!("{}.{name}", parent.path)),
            is_leaf: members(root, member).is_empty(),
            description: said("description").unwrap_or_default(),
            edit: said("x-edit").or_else(|| parent?.edit.clone()),
        };
        let inner = below(root, member, Some(&field));
        all.extend([field].into_iter().chain(inner));
    }
    all
}

pub fn fields(root: &Value, schema: &Value) -> Vec<Field> {
    let mut all = below(root, schema, None);
    all.retain(|field| !["apiVersion", "kind"].contains(&field.path.as_str()));
    all
}

/// The fields of our `ClusterConfig`.
pub fn our_fields() -> Vec<Field> {
    let mut schema = keelctl_manifest::EditorSchema::default();
    schema.add::<keelctl_eks::ClusterConfig>(keelctl_eks::KIND);
    let all = schema.finish();
    fields(&all, &all["definitions"]["ClusterConfig"])
}
