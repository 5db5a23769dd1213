//! Small pieces of text that every engine needs.

use std::fmt::Display;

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
