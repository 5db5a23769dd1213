//! Telling by its look whether a script or a setting holds a secret.

use std::sync::LazyLock;

use regex_lite::Regex;

const NAME: &str = "(password|passwd|token|secret|credentials?|bearer|activation.?code|(api|access|license|private|secret).?key)";
const LITERAL: &str = r#"["']?[^\s$"'`{\[/<-]"#;

/// Whether `text` has a password, a token or a key written into it.
pub fn seems_secret(text: &str) -> bool {
    static SECRET: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let assigned = format!(r#"{NAME}["']?\s*[=:]\s*{LITERAL}"#);
        // The word after `$TOKEN` is not its value.
        let argument = format!(r#"(^|[^$\w])\w*{NAME}["']?[ \t]+{LITERAL}"#);
        let in_url = r"://[^/\s:@]+:[^/\s@$]+@";
        Regex::new(&format!("(?i){assigned}|{argument}|{in_url}|PRIVATE KEY-----")).ok()
    });
    SECRET.as_ref().is_none_or(|secret| secret.is_match(text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_literal_is_a_secret_and_a_lookup_is_not() {
        for text in [
            "docker login --password hunter2",
            "export DD_API_KEY='abc'",
            "aws configure set aws_secret_access_key abc",
            "$password = 'hunter2'",
            r#"{"licenseKey": "abc"}"#,
            "curl -H 'Authorization: Bearer abc'",
            "export https_proxy=http://jo:pw@proxy:3128",
            "-----BEGIN RSA PRIVATE KEY-----",
        ] {
            assert!(seems_secret(text), "{text}");
        }
        for text in [
            r#"TOKEN=$(curl -X PUT "http://localhost/api/token" -H "x-token-ttl-seconds: 60")"#,
            r#"curl -H "x-token: $TOKEN" https://example.com:8443/a@b"#,
            "register $DD_API_KEY prod",
            "docker login --password-stdin",
            "yum install -y jq",
        ] {
            assert!(!seems_secret(text), "{text}");
        }
    }
}
