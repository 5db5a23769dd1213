//! Finding tofu, and the environment that it runs in.

use std::path::Path;
use std::time::Duration;
use std::{env, io};

use keelctl_process::{Invocation, Program};
use tokio::process::Command;

pub const TOFU: Program = Program {
    variable: "KEELCTL_TOFU",
    names: &["tofu", "terraform"],
    missing: "this cluster needs OpenTofu or Terraform, and neither is on PATH",
    hint: "Install OpenTofu (`brew install opentofu`, or see https://opentofu.org/docs/intro/install/), \
           or name a tofu or terraform binary in KEELCTL_TOFU.",
};

/// These would change what a command does, where the state is, or whether checksums count.
const DROPPED_VARIABLES: [&str; 4] = [
    "TF_CLI_ARGS",
    "TF_WORKSPACE",
    "TF_DATA_DIR",
    "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE",
];
/// Providers run in another folder, where a relative path would mean something else.
const PATH_VARIABLES: [&str; 6] = [
    "GOOGLE_APPLICATION_CREDENTIALS",
    "GOOGLE_CREDENTIALS",
    "ARM_CLIENT_CERTIFICATE_PATH",
    "ARM_CLIENT_SECRET_FILE_PATH",
    "ARM_OIDC_TOKEN_FILE_PATH",
    "SSL_CERT_FILE",
];

pub fn invocation(binary: &Path, args: &[String], grace: Duration) -> io::Result<Invocation> {
    let mut tofu = Command::new(binary);
    for (name, value) in env::vars_os() {
        let text = name.to_string_lossy();
        // Without a file of its own, the log would mix secrets into what we report.
        let logs_to_us = text.starts_with("TF_LOG") && env::var_os("TF_LOG_PATH").is_none();
        if logs_to_us || DROPPED_VARIABLES.iter().any(|dropped| text.starts_with(dropped)) {
            tofu.env_remove(&name);
        } else if PATH_VARIABLES.contains(&&*text) && Path::new(&value).is_file() {
            tofu.env(&name, std::path::absolute(value)?);
        }
    }
    tofu.envs([("TF_IN_AUTOMATION", "1"), ("TF_INPUT", "0"), ("GIT_TERMINAL_PROMPT", "0")]);
    tofu.args(args);
    Ok(Invocation { command: tofu, input: Vec::new(), scratch: None, grace })
}
