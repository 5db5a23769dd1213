//! A table of EC2's objects of one type, by ID.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::error::{ApiError, Result};
use crate::fields::Tags;

/// What EC2 calls a kind of object.
pub trait Named {
    const NOUN: &str;
    const NOT_FOUND: &str;
}

macro_rules! named {
    ($type:ty, $noun:literal, $code:literal) => {
        impl $crate::services::ec2::table::Named for $type {
            const NOUN: &str = $noun;
            const NOT_FOUND: &str = $code;
        }
    };
}
pub(crate) use named;

/// The objects of one kind, and their tags, by ID.
#[derive(Serialize, Deserialize)]
pub struct Table<T> {
    pub rows: BTreeMap<String, T>,
    pub tags: BTreeMap<String, Tags>,
}

impl<T> Default for Table<T> {
    fn default() -> Self {
        Table { rows: BTreeMap::new(), tags: BTreeMap::new() }
    }
}

impl<T: Named> Table<T> {
    pub fn missing(id: &str) -> ApiError {
        ApiError::new(T::NOT_FOUND, format!("The {} ID '{id}' does not exist", T::NOUN))
    }

    pub fn get(&self, id: &str) -> Result<&T> {
        self.rows.get(id).ok_or_else(|| Self::missing(id))
    }

    pub fn get_mut(&mut self, id: &str) -> Result<&mut T> {
        self.rows.get_mut(id).ok_or_else(|| Self::missing(id))
    }

    pub fn add(&mut self, id: String, row: T, tags: Tags) -> String {
        self.rows.insert(id.clone(), row);
        self.tags.insert(id.clone(), tags);
        id
    }

    pub fn remove(&mut self, id: &str) -> Result<()> {
        self.tags.remove(id);
        self.rows.remove(id).map(drop).ok_or_else(|| Self::missing(id))
    }

    pub fn remove_if(&mut self, doomed: impl Fn(&T) -> bool) {
        self.rows.retain(|_, row| !doomed(row));
        self.tags.retain(|id, _| self.rows.contains_key(id));
    }

    pub fn iter(&self) -> impl Iterator<Item = (&String, &T)> {
        self.rows.iter()
    }

    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.rows.values()
    }

    pub fn any(&self, test: impl Fn(&T) -> bool) -> bool {
        self.rows.values().any(test)
    }

    pub fn find(&self, test: impl Fn(&T) -> bool) -> Option<(&String, &T)> {
        self.rows.iter().find(|(_, row)| test(row))
    }

    pub fn tags(&self, id: &str) -> Tags {
        self.tags.get(id).cloned().unwrap_or_default()
    }
}

pub fn has_dependencies(noun: &str, id: &str) -> ApiError {
    ApiError::new(
        "DependencyViolation",
        format!("The {noun} '{id}' has dependencies and cannot be deleted."),
    )
}
