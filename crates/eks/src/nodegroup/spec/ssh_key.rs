//! SSH public keys.

use std::path::PathBuf;

use base64::prelude::{BASE64_STANDARD, Engine};
use keelctl_manifest::{read_text, require_regular_file};
use serde::{Deserialize, Serialize};

/// An OpenSSH public key without its comment, which differs between copies of one key.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PublicKey(String);

impl PublicKey {
    /// The error never quotes `text`: it may be a private key.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        if text.contains("PRIVATE KEY") {
            return Err("this is a private key; give the public one, which ends in .pub");
        }
        let mut words = text.split_whitespace();
        match (words.next(), words.next()) {
            (Some(kind @ ("ssh-rsa" | "ssh-ed25519")), Some(data))
                if BASE64_STANDARD.decode(data).is_ok() =>
            {
                Ok(Self(format!("{kind} {data}")))
            }
            _ => Err("EC2 takes an OpenSSH public key that starts with ssh-rsa or ssh-ed25519"),
        }
    }

    /// Reads `path`, in which `~/` is the home folder.
    pub fn read(path: &str) -> Result<Self, String> {
        let in_home =
            path.strip_prefix("~/").zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
        let path = in_home.unwrap_or_else(|| PathBuf::from(path));
        std::fs::metadata(&path).map_err(|error| error.to_string())?;
        let text = require_regular_file(&path).and_then(|()| read_text(&path));
        Self::parse(&text.map_err(|problem| problem.to_string())?).map_err(str::to_owned)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}
