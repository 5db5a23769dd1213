//! Small pieces of text that every engine needs.

use std::error::Error;
use std::fmt::Display;

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

/// `1 node`, `2 nodes`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// `a, b, c`.
pub fn listed(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// The first `digits` hex digits of a hash of `parts`. Names in users' clouds depend on it, so it
/// must never change.
pub fn digest(parts: impl IntoIterator<Item = impl AsRef<[u8]>>, digits: usize) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part.as_ref());
        hasher.update([0]);
    }
    let mut text = hex::encode(hasher.finalize());
    text.truncate(digits);
    text
}

/// `text` as one word of a shell command.
pub fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.:=@".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// How clouds and users spell one of our plain enums.
pub fn word(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

/// The reverse of [`word`].
pub fn from_word<T: DeserializeOwned>(word: &str) -> Option<T> {
    serde_json::from_value(word.into()).ok()
}

fn chain<'a>(error: &'a dyn Error) -> impl Iterator<Item = String> + 'a {
    std::iter::successors(Some(error), |&cause| cause.source()).map(ToString::to_string)
}

/// The innermost cause of an error.
pub fn root_cause(error: &dyn Error) -> String {
    chain(error).last().unwrap_or_default()
}

/// An error with its causes, each once.
pub fn with_causes(error: &dyn Error) -> String {
    let join =
        |text: String, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") };
    chain(error).reduce(join).unwrap_or_default()
}
