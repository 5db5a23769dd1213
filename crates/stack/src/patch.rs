//! Three-way patching of a deployed template.

use serde_json::Value;

/// The keys that identify an item in CloudFormation's lists of objects.
const IDENTITY_KEYS: [&str; 5] =
    ["Key", "Effect", "DeviceName", "ResourceType", "NetworkCardIndex"];

/// Makes in `deployed` the edits that lead from `before` to `after`, and no others.
///
/// Whatever the two agree on stays as deployed, even where it differs from both. So another tool's
/// way of writing a template, and resources added by hand, survive an edit.
pub fn patch(deployed: &mut Value, before: &Value, after: &Value) {
    if before == after {
        return;
    }
    if deployed == before || [&*deployed, before, after].into_iter().any(is_function) {
        *deployed = after.clone();
        return;
    }
    match (&mut *deployed, before, after) {
        (Value::Object(deployed), Value::Object(_) | Value::Null, Value::Object(after)) => {
            for key in before.as_object().into_iter().flat_map(|before| before.keys()) {
                if !after.contains_key(key) {
                    deployed.shift_remove(key);
                }
            }
            for (key, new) in after.iter().filter(|(key, new)| before[key] != **new) {
                patch(deployed.entry(key).or_insert(Value::Null), &before[key], new);
            }
        }
        (Value::Array(deployed), Value::Array(before), Value::Array(after))
            if before.iter().all(|old| deployed.iter().any(|item| is_same_item(item, old))) =>
        {
            let find = |list: &'_ [Value], item: &Value| {
                list.iter().position(|other| is_same_item(other, item))
            };
            deployed.retain(|item| find(before, item).is_none() || find(after, item).is_some());
            for new in after {
                match find(deployed, new) {
                    Some(at) => patch(
                        &mut deployed[at],
                        find(before, new).map_or(&Value::Null, |at| &before[at]),
                        new,
                    ),
                    None => deployed.push(new.clone()),
                }
            }
        }
        _ => *deployed = after.clone(),
    }
}

/// A function's arguments go by position, so it is patched whole.
fn is_function(value: &Value) -> bool {
    value.as_object().is_some_and(|map| {
        map.len() == 1 && map.keys().all(|key| key == "Ref" || key.starts_with("Fn::"))
    })
}

fn is_same_item(one: &Value, other: &Value) -> bool {
    // A policy statement has an Effect too, but only a taint is identified by it.
    let is_keyed = IDENTITY_KEYS.iter().any(|&key| key != "Effect" && !one[key].is_null());
    if is_keyed { IDENTITY_KEYS.iter().all(|key| one[key] == other[key]) } else { one == other }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn patched(mut deployed: Value, before: Value, after: Value) -> Value {
        patch(&mut deployed, &before, &after);
        deployed
    }

    #[test]
    fn what_the_edit_does_not_touch_stays_as_deployed() {
        let result = patched(
            json!({"Description": "theirs", "Resources": {"ByHand": 1, "A": {"Size": 1, "Extra": 1}, "B": 1}}),
            json!({"Description": "ours", "Resources": {"A": {"Size": 1}, "B": 1, "OnlyOurs": 1}}),
            json!({"Description": "ours", "Resources": {"A": {"Size": 2}, "C": 1, "OnlyOurs": 1}}),
        );
        let resources = json!({"ByHand": 1, "A": {"Size": 2, "Extra": 1}, "C": 1});
        assert_eq!(result, json!({"Description": "theirs", "Resources": resources}));
    }

    #[test]
    fn lists_keep_the_items_of_others() {
        let tag = |key: &str, value: &str| json!({"Key": key, "Value": value});
        let result = patched(
            json!([tag("b", "1"), tag("theirs", "x"), tag("a", "1")]),
            json!([tag("a", "1"), tag("b", "1")]),
            json!([tag("a", "2"), tag("c", "1")]),
        );
        assert_eq!(result, json!([tag("theirs", "x"), tag("a", "2"), tag("c", "1")]));
        assert_eq!(patched(json!(["x", "a"]), json!(["a"]), json!(["b"])), json!(["x", "b"]));
    }

    #[test]
    fn a_list_spelt_another_way_and_a_function_are_replaced_whole() {
        assert_eq!(
            patched(json!(["subnet-1"]), json!([{"Ref": "A"}]), json!([{"Ref": "B"}])),
            json!([{"Ref": "B"}])
        );
        let select = |index: u8, name: &str| json!({"Fn::Select": [index, name]});
        assert_eq!(patched(select(0, "x"), select(0, "y"), select(1, "y")), select(1, "y"));
    }
}
