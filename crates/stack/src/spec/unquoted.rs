//! Values that would reach the controller as other text than the command line reads.

/// Whether Kubernetes reads an unquoted `text` as a boolean.
pub(super) fn is_boolean(text: &str) -> bool {
    let lower = text.to_lowercase();
    let is_spelt = text == text.to_uppercase() || text.get(1..) == lower.get(1..);
    is_spelt && ["y", "n", "yes", "no", "on", "off", "true", "false"].contains(&lower.as_str())
}

/// Whether it reads it as anything but text.
pub(super) fn is_typed(text: &str) -> bool {
    is_boolean(text) || is_respelt(text) || text.parse::<f64>().is_ok_and(f64::is_finite)
}

/// Kubernetes reads an unquoted `1.10` as 1.1, `010` as 8 and `yes` as true, and stores only that.
pub(super) fn is_respelt(text: &str) -> bool {
    let lower = text.to_lowercase();
    if ["y", "n", "yes", "no", "on", "off", "true", "false"].contains(&lower.as_str()) {
        return !matches!(text, "true" | "false");
    }
    let digits = lower.trim_start_matches(['-', '+']).replace('_', "");
    let has_base = [("0x", 16), ("0o", 8), ("0b", 2)].into_iter().any(|(prefix, base)| {
        digits.strip_prefix(prefix).is_some_and(|rest| u64::from_str_radix(rest, base).is_ok())
    });
    let is_kept = |number: f64| match text.parse::<i64>() {
        Ok(whole) => whole.to_string() == text,
        Err(_) => {
            let stored = serde_json::json!(number).to_string();
            number.fract() != 0.0 && stored == text
        }
    };
    let number = text.replace('_', "").parse::<f64>().ok().filter(|it| it.is_finite());
    has_base || (!text.starts_with('_') && number.is_some_and(|number| !is_kept(number)))
}

#[cfg(test)]
mod tests {
    use super::is_respelt;

    #[test]
    fn only_what_yaml_respells_needs_quotes() {
        for text in
            ["1.10", "1.0", "010", "012345678901", "+5", "1e3", "1_000", "0x1F", "yes", "True"]
        {
            assert!(is_respelt(text), "{text}");
        }
        for text in ["40", "-3", "0", "0.5", "true", "1.2.3", "10.0.0.0/16", "infinity", "m5.large"]
        {
            assert!(!is_respelt(text), "{text}");
        }
    }
}
