//! One page of a listing.

use serde_json::{Value, json};

use crate::error::Result;
use crate::fields::{Fields, page, page_size};

pub fn listing(
    key: &str,
    items: impl IntoIterator<Item = impl serde::Serialize>,
    input: &Value,
) -> Result<Value> {
    let (items, next) = page(items, input.text("nextToken"), page_size(input, "maxResults", 100))?;
    Ok(json!({key: items, "nextToken": next}))
}
