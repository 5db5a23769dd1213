//! As much of a template's meaning as can be worked out without CloudFormation.
//!
//! It serves to order stacks and to show what an edit changes. What it cannot know, and any NoEcho
//! parameter, stays the function that it was. Whether a resource is replaced is never decided here.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};

/// Nested substitutions can double a text at every level, so longer results stay unevaluated.
const LONGEST_TEXT: usize = 16 * 1024;
/// Many references to one large value, or a long chain of conditions, cost the square of a
/// template's size. So evaluation has this many bytes to spend, and then leaves the rest as it is.
const BUDGET: usize = 64 << 20;
/// What a value, or a look at a condition, costs besides its text.
const VALUE_COST: usize = 64;
pub(crate) const ACCOUNT_ID: &str = "AWS::AccountId";

/// A scalar as CloudFormation reads it: as text.
pub(crate) fn text_of(value: &Value) -> Option<String> {
    match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    }
}

pub(crate) fn is_no_echo(declaration: &Value) -> bool {
    text_of(&declaration["NoEcho"]).is_some_and(|text| text.eq_ignore_ascii_case("true"))
}

pub(crate) fn is_from_ssm(declaration: &Value) -> bool {
    declaration["Type"].as_str().is_some_and(|kind| kind.starts_with("AWS::SSM::Parameter::Value<"))
}

pub(crate) fn entries(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The function that `value` calls, with its argument.
pub(crate) fn as_call(value: &Value) -> Option<(&str, &Value)> {
    let (name, argument) = value.as_object().filter(|map| map.len() == 1)?.iter().next()?;
    (name == "Ref" || name.starts_with("Fn::")).then_some((name, argument))
}

/// The parameters and resources that this very call names, each with the attribute that it reads.
pub(crate) fn names_read(call: &Value) -> Vec<(&str, Option<String>)> {
    match as_call(call) {
        Some(("Ref", Value::String(name))) => vec![(name, None)],
        Some(("Fn::GetAtt", Value::Array(parts))) => {
            let attribute: Vec<_> = parts.iter().skip(1).filter_map(Value::as_str).collect();
            let id = parts.first().and_then(Value::as_str);
            Vec::from_iter(id.map(|id| (id, Some(attribute.join(".")))))
        }
        Some(("Fn::Sub", argument)) if as_call(&argument[1]).is_none() => {
            let text = argument.as_str().or(argument[0].as_str()).unwrap_or_default();
            let names =
                text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.trim()));
            let names =
                names.filter(|name| !name.starts_with('!') && argument[1].get(name).is_none());
            let split = names.map(|name| match name.split_once('.') {
                Some((id, attribute)) => (id, Some(attribute.to_owned())),
                None => (name, None),
            });
            split.collect()
        }
        _ => Vec::new(),
    }
}

/// How much a template's transforms may change it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Expansion {
    None,
    /// They add functions, and allow them in more places.
    Functions,
    /// They add resources, and leave the outputs as they are written.
    Resources,
    Anything,
}

impl Expansion {
    pub(crate) fn of(template: &Value) -> Self {
        let named = &template["Transform"];
        let of_name = |name: &Value| match name.as_str() {
            Some("AWS::LanguageExtensions") => Self::Functions,
            Some("AWS::Serverless-2016-10-31") => Self::Resources,
            _ if name.is_null() => Self::None,
            _ => Self::Anything,
        };
        let names = named.as_array().map_or(std::slice::from_ref(named), Vec::as_slice);
        let mut most = names.iter().map(of_name).max().unwrap_or(Self::None);
        walk(template, &mut |value| {
            if entries(value)
                .any(|(key, _)| key == "Fn::Transform" || key.starts_with("Fn::ForEach"))
            {
                most = Self::Anything;
            }
        });
        most
    }
}

/// A template with the values of its parameters.
pub(crate) struct Scope<'a> {
    template: &'a Value,
    known: BTreeMap<String, Value>,
    conditions: BTreeMap<&'a str, bool>,
    spent: Cell<usize>,
}

impl<'a> Scope<'a> {
    /// `values` has the parameters whose values are known, defaults included.
    pub(crate) fn new(
        template: &'a Value,
        values: &BTreeMap<String, String>,
        stack: &str,
        region: Option<&str>,
    ) -> Self {
        Self::resolving(template, (values, &BTreeMap::new()), stack, region)
    }

    /// The same, where `resolved` has what Parameter Store holds for the parameters of SSM types.
    pub(crate) fn resolving(
        template: &'a Value,
        values: (&BTreeMap<String, String>, &BTreeMap<String, String>),
        stack: &str,
        region: Option<&str>,
    ) -> Self {
        Self::of_account(template, values, (stack, region, None))
    }

    /// The same, where conditions can read the account too.
    pub(crate) fn of_account(
        template: &'a Value,
        (values, resolved): (&BTreeMap<String, String>, &BTreeMap<String, String>),
        (stack, region, account): (&str, Option<&str>, Option<&str>),
    ) -> Self {
        let mut known = BTreeMap::from([
            ("AWS::StackName".to_owned(), json!(stack)),
            ("AWS::NoValue".to_owned(), Value::Null),
        ]);
        known.extend(account.map(|account| (ACCOUNT_ID.to_owned(), json!(account))));
        if let Some(region) = region {
            known.insert("AWS::Region".to_owned(), json!(region));
            known.insert("AWS::Partition".to_owned(), json!(keelctl_aws::partition(region)));
        }
        for (name, declaration) in entries(&template["Parameters"]) {
            let values = if is_from_ssm(declaration) { resolved } else { values };
            let Some(text) = values.get(name).filter(|_| !is_no_echo(declaration)) else {
                continue;
            };
            let is_list = declaration["Type"].as_str().is_some_and(|kind| kind.contains("List"));
            known.insert(
                name.clone(),
                if is_list { text.split(',').map(str::trim).collect() } else { json!(text) },
            );
        }
        let mut scope = Self { template, known, conditions: BTreeMap::new(), spent: Cell::new(0) };
        // Conditions refer to each other in any order, so go round until no more are settled.
        loop {
            let open = entries(&template["Conditions"])
                .filter(|(name, _)| !scope.conditions.contains_key(name.as_str()));
            let settled: Vec<_> =
                open.filter_map(|(name, test)| Some((name.as_str(), scope.truth(test)?))).collect();
            if settled.is_empty() {
                return scope;
            }
            scope.conditions.extend(settled);
        }
    }

    /// A template of which nothing is known, not even its stack's name.
    pub(crate) fn unbound(template: &'a Value) -> Self {
        Self { template, known: BTreeMap::new(), conditions: BTreeMap::new(), spent: Cell::new(0) }
    }

    /// Whether the budget covers `value`.
    fn spend(&self, value: &Value) -> bool {
        if self.spent.get() <= BUDGET {
            let cost = |it: &Value| VALUE_COST + it.as_str().map_or(0, str::len);
            walk(value, &mut |it| self.spent.set(self.spent.get() + cost(it)));
        }
        self.spent.get() <= BUDGET
    }

    /// Whether the condition of this name holds, if that is known.
    pub(crate) fn condition(&self, name: &str) -> Option<bool> {
        self.conditions.get(name).copied()
    }

    /// Whether a condition's or a rule's test holds, if that is known.
    pub(crate) fn truth(&self, test: &Value) -> Option<bool> {
        let (function, argument) = entries(test).next().filter(|_| self.spend(test))?;
        let parts = || argument.as_array().into_iter().flatten().map(|part| self.truth(part));
        match function.as_str() {
            "Condition" => self.conditions.get(argument.as_str()?).copied(),
            "Fn::Equals" => {
                Some(text_of(&self.value(&argument[0]))? == text_of(&self.value(&argument[1]))?)
            }
            "Fn::Contains" | "Fn::EachMemberEquals" | "Fn::EachMemberIn" => {
                let texts = |index: usize| match self.value(&argument[index]) {
                    Value::Array(items) => {
                        items.iter().map(text_of).collect::<Option<BTreeSet<_>>>()
                    }
                    scalar => Some([text_of(&scalar)?].into()),
                };
                let (first, second) = (texts(0)?, texts(1)?);
                Some(if function == "Fn::Contains" {
                    second.is_subset(&first)
                } else {
                    first.is_subset(&second)
                })
            }
            "Fn::Not" => self.truth(&argument[0]).map(|truth| !truth),
            "Fn::And" | "Fn::Or" => {
                let decisive = function == "Fn::Or";
                let parts: Vec<Option<bool>> = parts().collect();
                if parts.contains(&Some(decisive)) {
                    Some(decisive)
                } else {
                    (!parts.contains(&None)).then_some(!decisive)
                }
            }
            _ => None,
        }
    }

    /// `value` with what is known filled in.
    pub(crate) fn value(&self, value: &Value) -> Value {
        match value {
            Value::Array(items) => items.iter().map(|item| self.value(item)).collect(),
            Value::Object(map) => {
                let map: Map<String, Value> =
                    map.iter().map(|(key, inner)| (key.clone(), self.value(inner))).collect();
                let called = map
                    .iter()
                    .next()
                    .filter(|_| map.len() == 1 && self.spent.get() <= BUDGET)
                    .and_then(|(name, argument)| self.call(name, argument));
                called.filter(|result| self.spend(result)).unwrap_or(Value::Object(map))
            }
            scalar => text_of(scalar).map_or(Value::Null, Value::String),
        }
    }

    fn call(&self, function: &str, argument: &Value) -> Option<Value> {
        let text = |index: usize| argument[index].as_str();
        let result = match function {
            "Ref" => self.known.get(argument.as_str()?)?.clone(),
            "Fn::If" => argument.get(if *self.conditions.get(text(0)?)? { 1 } else { 2 })?.clone(),
            "Fn::FindInMap" => {
                // A mapping holds no function, and one that did could look itself up for ever.
                match self.template["Mappings"][text(0)?][text(1)?].get(text(2)?)? {
                    Value::Array(items) => items.iter().map(text_of).collect::<Option<Value>>()?,
                    scalar => text_of(scalar)?.into(),
                }
            }
            "Fn::Select" => argument[1].as_array()?.get(text(0)?.parse::<usize>().ok()?)?.clone(),
            "Fn::Split" => {
                text(1)?.split(text(0).filter(|separator| !separator.is_empty())?).collect()
            }
            "Fn::Join" => {
                let parts = argument[1].as_array()?.iter().filter(|part| !part.is_null());
                let (parts, separator) =
                    (parts.map(Value::as_str).collect::<Option<Vec<_>>>()?, text(0)?);
                (parts.len() * separator.len() <= LONGEST_TEXT)
                    .then(|| parts.join(separator))?
                    .into()
            }
            "Fn::Sub" => return self.substitute(argument),
            _ => return None,
        };
        result.as_str().is_none_or(|text| text.len() <= LONGEST_TEXT).then_some(result)
    }

    /// A plain text if every variable is known, else the call with those filled in that are.
    fn substitute(&self, argument: &Value) -> Option<Value> {
        let mut rest = argument.as_str().or(argument[0].as_str())?;
        let (mut text, mut is_whole) = (String::new(), true);
        while let Some((before, (name, after))) =
            rest.split_once("${").and_then(|(before, on)| Some((before, on.split_once('}')?)))
        {
            text += before;
            match argument[1].get(name).or(self.known.get(name)).and_then(Value::as_str) {
                Some(value) if text.len() + value.len() <= LONGEST_TEXT => text += value,
                _ => {
                    is_whole &= name.starts_with('!');
                    text += &format!("${{{name}}}");
                }
            }
            rest = after;
        }
        text += rest;
        Some(match &argument[1] {
            _ if is_whole => text.replace("${!", "${").into(),
            Value::Null => json!({"Fn::Sub": text}),
            variables => json!({"Fn::Sub": [text, variables]}),
        })
    }

    /// The entries of a section, less those whose condition is known to be false. One keeps its
    /// `Condition` only if that is not known.
    fn section(&self, name: &str) -> Map<String, Value> {
        let present = entries(&self.template[name]).filter_map(|(id, entry)| {
            let truth = entry["Condition"].as_str().and_then(|name| self.condition(name));
            let mut entry =
                (entry.is_object() && truth != Some(false)).then(|| self.value(entry))?;
            if let Some(entry) = entry.as_object_mut().filter(|_| truth.is_some()) {
                entry.shift_remove("Condition");
            }
            Some((id.clone(), entry))
        });
        present.collect()
    }

    /// The template's resources and outputs, evaluated.
    pub(crate) fn evaluated(&self) -> Value {
        json!({"Resources": self.section("Resources"), "Outputs": self.section("Outputs")})
    }
}

/// An evaluated template with `AWS::AccountId` filled in too.
pub(crate) fn in_account(evaluated: Value, account: Option<&str>) -> Value {
    let Some(account) = account else { return evaluated };
    let (template, known) = (&Value::Null, [(ACCOUNT_ID.to_owned(), json!(account))].into());
    Scope { template, known, conditions: BTreeMap::new(), spent: Cell::new(0) }.value(&evaluated)
}

/// The names that an evaluated template exports.
pub(crate) fn exports(evaluated: &Value) -> BTreeSet<String> {
    entries(&evaluated["Outputs"])
        .filter_map(|(_, output)| text_of(&output["Export"]["Name"]))
        .collect()
}

/// The names that an evaluated template imports.
pub(crate) fn imports(evaluated: &Value) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    walk(evaluated, &mut |value| names.extend(text_of(&value["Fn::ImportValue"])));
    names
}

/// Visits `value` and everything in it.
pub(crate) fn walk(value: &Value, visit: &mut impl FnMut(&Value)) {
    visit(value);
    match value {
        Value::Array(items) => items.iter().for_each(|item| walk(item, visit)),
        Value::Object(map) => map.values().for_each(|item| walk(item, visit)),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn properties(properties: Value) -> Value {
        let template = json!({
            "Parameters": {"Env": {"Type": "String"}, "Zones": {"Type": "CommaDelimitedList"}, "Password": {"Type": "String", "NoEcho": true}},
            "Mappings": {"Sizes": {"prod": {"Disk": 100}}},
            "Conditions": {
                "IsDev": {"Fn::Not": [{"Condition": "IsProd"}]},
                "IsProd": {"Fn::Equals": [{"Ref": "Env"}, "prod"]},
                "Loop": {"Condition": "Loop"},
            },
            "Resources": {"It": {"Properties": properties}, "Debug": {"Condition": "IsDev"}},
        });
        let values = [("Env", "prod"), ("Zones", "a, b"), ("Password", "hunter2")]
            .map(|(k, v)| (k.to_owned(), v.to_owned()));
        let evaluated =
            Scope::new(&template, &values.into(), "shop", Some("us-west-2")).evaluated();
        assert!(evaluated["Resources"]["Debug"].is_null());
        evaluated["Resources"]["It"]["Properties"].clone()
    }

    #[test]
    fn what_is_known_is_filled_in() {
        let result = properties(json!([
            {"Fn::Sub": "${AWS::StackName}-${Env}-${!Literal}"},
            {"Fn::If": ["IsProd", {"Fn::FindInMap": ["Sizes", {"Ref": "Env"}, "Disk"]}, 1]},
            {"Fn::Join": ["-", [{"Ref": "AWS::Region"}, {"Fn::Select": [1, {"Ref": "Zones"}]}]]},
        ]));
        assert_eq!(result, json!(["shop-prod-${Literal}", "100", "us-west-2-b"]));
    }

    #[test]
    fn secrets_and_the_unknown_stay_functions() {
        let result = properties(
            json!([{"Ref": "Password"}, {"Fn::Sub": "${Env}:${Password}"}, {"Fn::If": ["Loop", "a", "b"]}]),
        );
        assert_eq!(
            result,
            json!([{"Ref": "Password"}, {"Fn::Sub": "prod:${Password}"}, {"Fn::If": ["Loop", "a", "b"]}])
        );
    }

    #[test]
    fn a_mapping_that_looks_itself_up_or_is_large_and_much_used_stays_small() {
        let find = |key: &str| json!({"Fn::FindInMap": ["M", "a", key]});
        let template = json!({
            "Mappings": {"M": {"a": {"loop": find("loop"), "large": vec!["x".repeat(1000); 500]}}},
            "Resources": {"It": {"Loop": find("loop"), "Many": vec![find("large"); 10_000]}},
        });
        let evaluated = Scope::new(&template, &BTreeMap::new(), "shop", None).evaluated();
        let it = &evaluated["Resources"]["It"];
        assert_eq!((&it["Loop"], &it["Many"][9999]), (&find("loop"), &find("large")));
        assert!(it["Many"][0].is_array());
    }

    #[test]
    fn a_doubling_substitution_stays_small() {
        let nested =
            (0..40).fold(json!("x"), |inner, _| json!({"Fn::Sub": ["${a}${a}", {"a": inner}]}));
        assert!(properties(nested).to_string().len() < 10 * LONGEST_TEXT);
    }
}
