//! Reads the protobuf that client-go sends, for the simple kinds. Replies are always JSON.

use base64::prelude::*;
use serde_json::{Value, json};

use crate::fields::Fields;

/// Each message's fields as `number:name:type`. `[]` marks a list, and `{}` a map.
const MESSAGES: &[(&str, &str)] = &[
    ("Type", "1:apiVersion:text 2:kind:text"),
    (
        "Metadata",
        "1:name:text 2:generateName:text 3:namespace:text 5:uid:text 6:resourceVersion:text 11:labels:{}text 12:annotations:{}text 13:ownerReferences:[]Owner 14:finalizers:[]text",
    ),
    (
        "Owner",
        "1:kind:text 3:name:text 4:uid:text 5:apiVersion:text 6:controller:flag 7:blockOwnerDeletion:flag",
    ),
    ("Name", "1:name:text"),
    ("Reference", "3:name:text"),
    ("Preconditions", "1:uid:text 2:resourceVersion:text"),
    ("ConfigMap", "1:metadata:Metadata 2:data:{}text 3:binaryData:{}bytes 4:immutable:flag"),
    ("DeleteOptions", "1:gracePeriodSeconds:number 2:preconditions:Preconditions 5:dryRun:[]text"),
    ("Eviction", "1:metadata:Metadata 2:deleteOptions:DeleteOptions"),
    ("Namespace", "1:metadata:Metadata"),
    (
        "Secret",
        "1:metadata:Metadata 2:data:{}bytes 3:type:text 4:stringData:{}text 5:immutable:flag",
    ),
    (
        "ServiceAccount",
        "1:metadata:Metadata 2:secrets:[]Reference 3:imagePullSecrets:[]Name 4:automountServiceAccountToken:flag",
    ),
];

#[derive(Clone, Copy)]
enum Field<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// The object as JSON, unless it is malformed or of another kind.
pub fn decode(body: &[u8]) -> Option<Value> {
    let envelope = fields(body.strip_prefix(b"k8s\0")?)?;
    let mut object = value("Type", numbered(&envelope, 1)?)?;
    let content = value(&object.text("kind")?, numbered(&envelope, 2)?)?;
    json_patch::merge(&mut object, &content);
    Some(object)
}

fn numbered<'a>(fields: &[(u64, Field<'a>)], wanted: u64) -> Option<Field<'a>> {
    fields.iter().find(|(number, _)| *number == wanted).map(|(_, field)| *field)
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let length = bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1;
    let digits = bytes.split_off(..length)?;
    Some(digits.iter().rev().fold(0, |number, byte| number << 7 | u64::from(byte & 0x7f)))
}

fn fields(mut bytes: &[u8]) -> Option<Vec<(u64, Field<'_>)>> {
    let mut fields = Vec::new();
    while !bytes.is_empty() {
        let (tag, number) = (varint(&mut bytes)?, varint(&mut bytes)?);
        let field = match tag & 7 {
            0 => Field::Number(number),
            2 => Field::Bytes(bytes.split_off(..usize::try_from(number).ok()?)?),
            _ => return None,
        };
        fields.push((tag >> 3, field));
    }
    Some(fields)
}

fn value(kind: &str, field: Field) -> Option<Value> {
    Some(match (kind, field) {
        ("number", Field::Number(number)) => json!(number.cast_signed()),
        ("flag", Field::Number(number)) => json!(number != 0),
        ("text", Field::Bytes(bytes)) => json!(str::from_utf8(bytes).ok()?),
        ("bytes", Field::Bytes(bytes)) => json!(BASE64_STANDARD.encode(bytes)),
        (_, Field::Bytes(bytes)) => message(MESSAGES.iter().find(|it| it.0 == kind)?.1, bytes)?,
        (_, Field::Number(_)) => return None,
    })
}

fn message(schema: &str, bytes: &[u8]) -> Option<Value> {
    let mut object = json!({});
    for (number, field) in fields(bytes)? {
        let prefix = format!("{number}:");
        let known =
            schema.split(' ').find_map(|entry| entry.strip_prefix(&prefix)?.split_once(':'));
        let Some((name, kind)) = known else { continue };
        match (kind.split_at_checked(2)?, field) {
            (("[]", kind), _) => {
                object[name] = [object.list(name), &[value(kind, field)?]].concat().into();
            }
            (("{}", kind), Field::Bytes(bytes)) => {
                let entry = fields(bytes)?;
                let key = value("text", numbered(&entry, 1)?)?;
                let content = numbered(&entry, 2).unwrap_or(Field::Bytes(&[]));
                object[name].set(key.as_str()?, value(kind, content)?);
            }
            // Go writes the strings that are not set as well.
            (_, Field::Bytes([])) if kind == "text" => {}
            _ => object[name] = value(kind, field)?,
        }
    }
    Some(object)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_config_map_and_no_cut_off_one() {
        let body = b"k8s\0\x0a\x0f\x0a\x02v1\x12\x09ConfigMap\x12\x0f\x0a\x05\x0a\x01a\x12\x00\x12\x06\x0a\x01k\x12\x01v";
        let wanted = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}, "data": {"k": "v"}});
        assert_eq!(decode(body), Some(wanted));
        assert!((0..body.len()).all(|length| decode(&body[..length]).is_none()));
    }
}
