//! The syntax of references, such as `${var.nodes}` and `${stack.network.VpcId}`.

use std::fmt;
use std::hash::{BuildHasher, DefaultHasher, Hash, Hasher, RandomState};
use std::sync::LazyLock;

use crate::Problem;
use crate::text::excerpt;

/// How the text starts that stands in for a value which is not known yet. It differs in each
/// process, so that no text of a user's is taken for it.
static UNKNOWN: LazyLock<String> =
    LazyLock::new(|| format!("keelctl-unknown-{:06x}", RandomState::new().hash_one(()) >> 40));
/// The hex digits that follow, and that tell one stand-in from another.
const DIGITS: usize = 8;

const PREFIXES: [&str; 6] = ["var.", "env.", "stack.", "cluster.", "ssm.", "secret."];

/// A value in the cloud, which is read for each plan.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reference {
    /// An output of a stack.
    Output {
        /// The stack's name.
        stack: String,
        /// The output's name.
        key: String,
    },
    /// An attribute of a cluster.
    Attribute {
        /// The cluster's name.
        cluster: String,
        /// The attribute's name.
        field: String,
    },
    /// A parameter in Parameter Store.
    Parameter(String),
    /// A secret in Secrets Manager.
    Secret {
        /// Its name or ARN.
        id: String,
        /// The key to take, if it is a JSON object.
        key: Option<String>,
    },
}

/// The text that stands in for the value of `what`. Equal things have equal stand-ins, so that
/// documents which agree still merge.
pub fn stand_in(what: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    what.hash(&mut hasher);
    format!("{}{:0DIGITS$x}", *UNKNOWN, hasher.finish() >> 32)
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Output { stack, key } => write!(f, "${{stack.{stack}.{key}}}"),
            Self::Attribute { cluster, field } => write!(f, "${{cluster.{cluster}.{field}}}"),
            Self::Parameter(name) => write!(f, "${{ssm.{name}}}"),
            Self::Secret { id, key: None } => write!(f, "${{secret.{id}}}"),
            Self::Secret { id, key: Some(key) } => write!(f, "${{secret.{id}#{key}}}"),
        }
    }
}

/// Whether `text` holds a stand-in for a value that is not known yet.
pub fn is_unknown(text: &str) -> bool {
    text.contains(&*UNKNOWN)
}

/// `text` with each stand-in replaced by `shown`.
pub fn replace_unknown(text: &str, shown: &str) -> String {
    let (mut result, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(&*UNKNOWN) {
        result.extend([&rest[..start], shown]);
        rest = rest.get(start + UNKNOWN.len() + DIGITS..).unwrap_or_default();
    }
    result + rest
}

/// One piece of a string as it is written.
#[derive(Debug, PartialEq)]
pub(crate) enum Piece<'a> {
    Text(&'a str),
    /// The `$${` before a prefix, which stands for `${`.
    Escape,
    /// What is between `${` and `}`, which may hold references itself.
    Reference(&'a str),
}

/// `None` for a string that has neither a reference nor an escape.
pub(crate) fn split(text: &str) -> Result<Option<Vec<Piece<'_>>>, Problem> {
    let (mut pieces, mut done) = (Vec::new(), 0);
    for (start, _) in text.match_indices("${") {
        let inside = &text[start + 2..];
        if start < done || !PREFIXES.iter().any(|prefix| inside.starts_with(prefix)) {
            continue;
        }
        let before = &text[done..start];
        let (before, piece, length) = match before.strip_suffix('$') {
            Some(before) => (before, Piece::Escape, 2),
            None => {
                let end = closing_brace(inside).ok_or_else(|| {
                    Problem::new("a reference has no closing `}`")
                        .help("inside `{…}` or `[…]`, put a reference in quotes; for the text `${`, write `$${`")
                })?;
                (before, Piece::Reference(&inside[..end]), end + 3)
            }
        };
        pieces.extend((!before.is_empty()).then_some(Piece::Text(before)));
        pieces.push(piece);
        done = start + length;
    }
    if pieces.is_empty() {
        return Ok(None);
    }
    pieces.extend((done < text.len()).then(|| Piece::Text(&text[done..])));
    Ok(Some(pieces))
}

/// What `text` means to a reader that fills nothing in. The error is its first reference.
pub fn literal(text: &str) -> Result<String, String> {
    let pieces = split(text).map_err(|_| "${…".to_owned())?.unwrap_or(vec![Piece::Text(text)]);
    let plain = pieces.into_iter().map(|piece| match piece {
        Piece::Text(text) => Ok(text),
        Piece::Escape => Ok("${"),
        Piece::Reference(inside) => Err(format!("${{{}}}", excerpt(inside))),
    });
    plain.collect()
}

fn closing_brace(inside: &str) -> Option<usize> {
    let mut depth = 0_usize;
    inside.char_indices().find_map(|(at, character)| {
        match character {
            '{' => depth += 1,
            '}' if depth == 0 => return Some(at),
            '}' => depth -= 1,
            _ => {}
        }
        None
    })
}

/// What the inside of a reference names.
pub(crate) enum Named<'a> {
    Variable(&'a str),
    Process(&'a str),
    Cloud(Reference),
}

pub(crate) fn named(inside: &str) -> Result<Named<'_>, Problem> {
    let (prefix, name) = inside.split_once('.').unwrap_or((inside, ""));
    let is_word = |text: &str| !text.is_empty() && !text.contains(char::is_whitespace);
    let two = || name.split_once('.').filter(|(a, b)| is_word(a) && is_word(b));
    let (found, form) = match prefix {
        "var" => (is_word(name).then_some(Named::Variable(name)), "${var.NAME}"),
        "env" => (is_word(name).then_some(Named::Process(name)), "${env.NAME}"),
        "stack" => {
            let output = two().map(|(a, b)| Reference::Output { stack: a.into(), key: b.into() });
            (output.map(Named::Cloud), "${stack.NAME.OUTPUT}")
        }
        "cluster" => {
            let attribute =
                two().map(|(a, b)| Reference::Attribute { cluster: a.into(), field: b.into() });
            (attribute.map(Named::Cloud), "${cluster.NAME.FIELD}")
        }
        "ssm" => {
            (is_word(name).then(|| Named::Cloud(Reference::Parameter(name.into()))), "${ssm./path}")
        }
        _ => {
            let (id, key) = name.split_once('#').map_or((name, None), |(id, key)| (id, Some(key)));
            let secret = Reference::Secret { id: id.into(), key: key.map(str::to_owned) };
            let is_whole = is_word(id) && key != Some("");
            (is_whole.then_some(Named::Cloud(secret)), "${secret.ID} or ${secret.ID#key}")
        }
    };
    found.ok_or_else(|| {
        Problem::new(format!("`${{{}}}` is not a reference", excerpt(inside)))
            .help(format!("write {form}; for the text `${{`, write `$${{`"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_dotted_prefix_makes_a_reference_or_an_escape() {
        for text in ["${HOME} ${AWS::Region} $${HOME}", "${variable} ${stack_name}", "$var.x"] {
            assert_eq!(split(text).unwrap(), None, "{text}");
        }
        assert_eq!(
            split("a${var.x}$${env.Y}${ssm./${var.z}/é}").unwrap().unwrap(),
            [
                Piece::Text("a"),
                Piece::Reference("var.x"),
                Piece::Escape,
                Piece::Text("env.Y}"),
                Piece::Reference("ssm./${var.z}/é"),
            ]
        );
    }

    #[test]
    fn a_stand_in_is_replaced_whole() {
        let text = format!("a {}/b", stand_in("x"));
        assert_eq!(replace_unknown(&text, "?"), "a ?/b");
    }
}
