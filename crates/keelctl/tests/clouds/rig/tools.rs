//! The outside programs, and a provider mirror that serves both tofu and terraform.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use walkdir::WalkDir;

use crate::needs::{installed, tool};

pub fn program(name: &str) -> PathBuf {
    let folder = if ["etcd", "kube-apiserver"].contains(&name) { "apiserver" } else { name };
    tool(folder, name).canonicalize().unwrap()
}

/// Writes a CLI configuration under which `binary` finds `provider` on disk, and nothing else.
pub fn mirror(binary: &Path, provider: &str, dir: &Path) -> PathBuf {
    let name = format!("terraform-provider-{provider}_");
    let mut files = WalkDir::new(installed("tofu/plugins")).into_iter().flatten();
    let found = files.find(|entry| entry.file_name().to_string_lossy().starts_with(&name));
    let file = found.expect("the provider is not installed").path().canonicalize().unwrap();

    // Each binary files a short provider name under its own registry, and will say which that is.
    fs::create_dir_all(dir).unwrap();
    fs::write(dir.join("main.tf"), format!("provider \"{provider}\" {{}}")).unwrap();
    let mut ask = Command::new(binary);
    let said =
        ask.arg("providers").env_clear().env("CHECKPOINT_DISABLE", "1").current_dir(dir).output();
    let said = String::from_utf8(said.unwrap().stdout).unwrap();
    let address = said.split(['[', ']']).find(|part| part.ends_with(provider)).unwrap();

    let version_platform_file: Vec<_> = file.iter().rev().take(3).collect();
    let script = dir.join(address).join(version_platform_file.iter().rev().collect::<PathBuf>());
    fs::create_dir_all(script.parent().unwrap()).unwrap();
    // Every tofu command hashes the provider's file, which has hundreds of megabytes. So the mirror
    // serves a script that starts it, and that turns off the trace log which nobody reads.
    fs::write(&script, format!("#!/bin/sh\nTF_LOG_SDK=off exec {file:?} \"$@\"\n")).unwrap();
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    let config = dir.join("config");
    let text =
        format!("provider_installation {{\n filesystem_mirror {{\n path = {dir:?}\n }}\n}}\n");
    fs::write(&config, text).unwrap();
    config
}
