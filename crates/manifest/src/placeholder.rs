//! Finds what a templating step should have filled in.

/// Bounds the search for a closing bracket, which keeps the scan linear.
const MAX_LENGTH: usize = 100;

/// Real values of a launch template's version.
const NOT_PLACEHOLDERS: [&str; 2] = ["$Latest", "$Default"];

/// What to do about one.
pub const HELP: &str = "keelctl does not expand placeholders: write the value in, use a reference such as ${var.NAME} or ${env.NAME}, or run the file through its templating step first";

/// The first `${NAME}`, `<name>` or `{{ name }}` in the text, or all of it if it is `$NAME`.
pub fn find(text: &str) -> Option<&str> {
    if text.strip_prefix('$').is_some_and(is_variable) && !NOT_PLACEHOLDERS.contains(&text) {
        return Some(text);
    }
    text.match_indices(['$', '<', '{']).find_map(|(start, _)| {
        let window = &text[start..text.floor_char_boundary(start + MAX_LENGTH)];
        enclosed(window, "${", "}", starts_as_name)
            .or_else(|| enclosed(window, "<", ">", is_description))
            // `{{resolve:…}}` is CloudFormation's dynamic reference.
            .or_else(|| enclosed(window, "{{", "}}", |inner| !inner.starts_with("resolve:")))
    })
}

fn enclosed<'a>(
    text: &'a str,
    open: &str,
    close: &str,
    is_name: impl Fn(&str) -> bool,
) -> Option<&'a str> {
    let (inner, _) = text.strip_prefix(open)?.split_once(close)?;
    is_name(inner).then(|| &text[..open.len() + inner.len() + close.len()])
}

fn starts_as_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
}

fn is_variable(text: &str) -> bool {
    starts_as_name(text) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Words such as `your cluster-name`, but not an e-mail address or a URL.
fn is_description(text: &str) -> bool {
    text.starts_with(|first: char| first.is_alphanumeric() || first == '_')
        && text.chars().all(|c| c.is_alphanumeric() || " _-./".contains(c))
}
