//! What the listings of both generations share.

use serde_json::{Value, json};

use crate::error::{Result, invalid};
use crate::fields::{Fields, page, page_size};

pub const MOST_NAMES: usize = 20;

pub fn names(input: &Value, key: &str) -> Result<Vec<String>> {
    match input.texts(key) {
        names if (1..=MOST_NAMES).contains(&names.len()) => Ok(names),
        _ => invalid!("{key} must have 1 to {MOST_NAMES} members"),
    }
}

pub fn paged(input: &Value, key: &str, rows: Vec<Value>) -> Result<Value> {
    let (rows, next) = page(rows, input.text("Marker"), page_size(input, "PageSize", 400))?;
    Ok(json!({key: rows, "NextMarker": next}))
}
