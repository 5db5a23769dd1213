//! Checks on the fields of a request.

use serde_json::Value;

use crate::error::{Result, invalid};
use crate::fields::Fields;

/// A list of at most `most` texts.
pub fn batch(input: &Value, key: &str, most: usize) -> Result<Vec<String>> {
    let items = input.texts(key);
    if items.len() > most {
        invalid!(
            "The number of {key} in the request ({}) exceeds the limit of {most}",
            items.len()
        );
    }
    Ok(items)
}

/// A number within `range`, if the input has one.
pub fn number(
    input: &Value,
    key: &str,
    range: std::ops::RangeInclusive<i64>,
) -> Result<Option<i64>> {
    match (input.text(key), input.int(key)) {
        (None, _) => Ok(None),
        (_, Some(number)) if range.contains(&number) => Ok(Some(number)),
        (Some(text), _) => invalid!(
            "The value {text} of {key} is not valid. It must be between {} and {}",
            range.start(),
            range.end()
        ),
    }
}

/// One of `words`, if the input has the key.
pub fn choice(input: &Value, key: &str, words: &str) -> Result<Option<String>> {
    match input.text(key) {
        Some(word) if !words.split(' ').any(|known| known == word) => {
            invalid!("The value {word} of {key} is not valid. Valid values are: {words}")
        }
        word => Ok(word),
    }
}
