//! Reading and editing the aws-auth ConfigMap's data, which others write to as well.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::model::Mapping;
use crate::iam::Arn;

/// The ConfigMap's namespace and name.
pub const AWS_AUTH: (&str, &str) = ("kube-system", "aws-auth");
const ACCOUNTS: &str = "mapAccounts";
/// Each list of rows, with the key of a row's ARN.
const ROLES: (&str, &str) = ("mapRoles", "rolearn");
const USERS: (&str, &str) = ("mapUsers", "userarn");

type Data = BTreeMap<String, String>;
type Row = Map<String, Value>;

/// The ConfigMap, by meaning.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct AwsAuth {
    /// In order. Of several for one subject, the last counts.
    pub rows: Vec<Mapping>,
    /// The subjects whose rows keelctl set.
    pub ours: BTreeSet<String>,
}

fn list<T: DeserializeOwned>(data: &Data, key: &str) -> Result<Vec<T>, String> {
    let Some(text) = data.get(key).filter(|text| !text.trim().is_empty()) else {
        return Ok(Vec::new());
    };
    let items: Option<Vec<T>> = serde_saphyr::from_str(text)
        .map_err(|_| format!("aws-auth's {key} is not a YAML list of rows"))?;
    Ok(items.unwrap_or_default())
}

/// The authenticator takes a key in any letter case.
fn member<'a>(row: &'a Row, key: &str) -> &'a Value {
    row.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)).map_or(&Value::Null, |it| it.1)
}

fn mapping(row: &Row, arn_key: &str) -> Mapping {
    let text = |value: &Value| value.as_str().filter(|it| !it.is_empty()).map(str::to_owned);
    Mapping {
        subject: text(member(row, arn_key)).unwrap_or_default(),
        username: text(member(row, "username")),
        groups: member(row, "groups").as_array().into_iter().flatten().filter_map(text).collect(),
    }
}

fn store<T: serde::Serialize>(data: &mut Data, key: &str, items: &[T]) -> Result<(), String> {
    let text = serde_saphyr::to_string(&items).map_err(|error| error.to_string())?;
    data.insert(key.to_owned(), text);
    Ok(())
}

impl AwsAuth {
    pub fn read(data: &Data, ours: BTreeSet<String>) -> Result<Self, String> {
        let mut rows = Vec::new();
        for (key, arn_key) in [ROLES, USERS] {
            rows.extend(list::<Row>(data, key)?.iter().map(|row| mapping(row, arn_key)));
        }
        let accounts = list::<String>(data, ACCOUNTS)?.into_iter();
        rows.extend(accounts.map(|subject| Mapping { subject, ..Mapping::default() }));
        Ok(Self { rows, ours })
    }

    /// The row that counts for a subject.
    pub fn row(&self, subject: &str) -> Option<&Mapping> {
        self.rows.iter().rfind(|row| row.subject == subject)
    }

    /// Makes each of `put` its subject's only row, and removes the rows of the subjects in `remove`.
    /// A list that this does not change keeps its text.
    pub fn edit(data: &mut Data, put: &[Mapping], remove: &[String]) -> Result<(), String> {
        let goes = |subject: &String| {
            remove.contains(subject) || put.iter().any(|new| new.subject == *subject)
        };
        let of_kind = |kind: Option<&'static str>| {
            put.iter().filter(move |new| Arn::parse(&new.subject).map(|arn| arn.kind) == kind)
        };
        for (kind, (key, arn_key)) in [("role", ROLES), ("user", USERS)] {
            let before = list::<Row>(data, key)?;
            let mut rows = before.clone();
            rows.retain(|row| !goes(&mapping(row, arn_key).subject));
            rows.extend(of_kind(Some(kind)).map(|new| {
                let mut row = Row::from_iter([(arn_key.to_owned(), json!(new.subject))]);
                row.extend(new.fields().added().into_iter().map(|it| (it.path, it.after)));
                row
            }));
            if rows != before {
                store(data, key, &rows)?;
            }
        }
        let before = list::<String>(data, ACCOUNTS)?;
        let kept = before.iter().filter(|account| !goes(account));
        let accounts: Vec<_> = kept.chain(of_kind(None).map(|new| &new.subject)).cloned().collect();
        if accounts != before {
            store(data, ACCOUNTS, &accounts)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ROLE: &str = "arn:aws:iam::111122223333:role/a";

    fn rows(data: &Data) -> Vec<Mapping> {
        AwsAuth::read(data, BTreeSet::new()).unwrap().rows
    }

    #[test]
    fn an_edit_keeps_the_rows_keys_and_text_of_others() {
        let users = "# by hand\n- userarn: arn:aws:iam::111122223333:user/jo\n  username: jo\n";
        let roles = "- roleARN: arn:aws:iam::111122223333:role/b\n  note: theirs\n  groups: [x]\n";
        let before: Data = [
            ("mapUsers", users),
            ("mapRoles", roles),
            ("other", "1"),
            (ACCOUNTS, "- 012345678901"),
        ]
        .map(|(key, text)| (key.to_owned(), text.to_owned()))
        .into();
        let mut data = before.clone();
        let account = Mapping { subject: "000000000000".into(), ..Mapping::default() };
        let put = [Mapping::for_nodes(ROLE, false), account];
        AwsAuth::edit(&mut data, &put, &[]).unwrap();
        assert!(put.iter().all(|new| rows(&data).contains(new)), "{data:?}");
        assert_eq!((data["mapUsers"].as_str(), data["other"].as_str()), (users, "1"));
        assert!(data["mapRoles"].contains("note: theirs"));
        let accounts: Value = serde_saphyr::from_str(&data[ACCOUNTS]).unwrap();
        assert_eq!(accounts, json!(["012345678901", "000000000000"]));

        AwsAuth::edit(&mut data, &[], &put.map(|new| new.subject)).unwrap();
        assert_eq!(rows(&data), rows(&before));
    }

    #[test]
    fn what_cannot_be_read_is_not_overwritten() {
        let mut data = Data::from([("mapRoles".to_owned(), "rolearn: [".to_owned())]);
        assert!(AwsAuth::edit(&mut data, &[Mapping::for_nodes(ROLE, false)], &[]).is_err());
    }
}
