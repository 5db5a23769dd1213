//! Values that were meant to be filled in before keelctl saw them, and were not.

use keelctl_manifest::Problems;

use super::{GivenValue, Stack};

/// Whether `text` is nothing but `${NAME}`, perhaps with a shell's default, as in `${NAME:-x}`.
fn is_placeholder(text: &str) -> bool {
    let inside = text.trim().strip_prefix("${").and_then(|rest| rest.strip_suffix('}'));
    let Some(inside) = inside.filter(|inside| !inside.contains('}')) else { return false };
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_.-/#".contains(c);
    let rest = inside.trim().trim_start_matches(is_in_name);
    let has_default = [":-", ":=", ":?", "="].iter().any(|start| rest.starts_with(start));
    rest.len() < inside.trim().len() && (rest.is_empty() || has_default)
}

impl Stack {
    /// Refuses a value that is only a placeholder, and reads `$${` as `${`. What the AWS CLI takes
    /// as flags stays as typed, except for a secret that is one placeholder, since no plan would
    /// show that mistake.
    pub(super) fn read_placeholders(&mut self, problems: &mut Problems) {
        let keys =
            self.parameters.keys().filter(|key| self.object.is_some() || self.is_secret(key));
        for key in keys.cloned().collect::<Vec<_>>() {
            let Some(given) = self.parameters.get_mut(&key) else { continue };
            let GivenValue::Text(text) = &mut given.value else { continue };
            let unescaped = |written: &str| written.replace("$${", "${");
            let document = self.document.as_ref();
            if let Some(filled) =
                document.and_then(|it| it.filled_at(&given.path.key("value"), unescaped))
            {
                *text = filled;
                continue;
            }
            let (is_unfilled, path) = (is_placeholder(text), given.path.clone());
            if self.object.is_some() || text.strip_prefix('$').is_some_and(is_placeholder) {
                *text = text.replace("$${", "${");
            }
            if is_unfilled {
                let message = format!("the value of {key} is only a placeholder, like ${{NAME}}");
                let help = "For a variable of the process, write ${env.NAME}. For that very text, write $${NAME}.";
                problems.push(self.problem(&path, message).help(help));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::is_placeholder;

    #[test]
    fn only_a_whole_unescaped_variable_is_a_placeholder() {
        for text in ["${DB_PASSWORD}", " ${env.X}\n", "${X:-default}", "${ X }"] {
            assert!(is_placeholder(text), "{text}");
        }
        for text in ["$${X}", "cd ${HOME}", "${A}-${B}", "${AWS::Region}", "${aws:username}", "${}"]
        {
            assert!(!is_placeholder(text), "{text}");
        }
    }
}
