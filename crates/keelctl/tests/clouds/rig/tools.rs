//! The outside programs, and a provider mirror that serves both tofu and terraform.

use std::fs;
use std::io::Write;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

use walkdir::WalkDir;

fn tools() -> PathBuf {
    let usual = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../.tools");
    std::env::var_os("KEELCTL_TOOLS").map_or_else(usual, PathBuf::from)
}

fn skip<T>(name: &str) -> Option<T> {
    assert!(
        std::env::var_os("CI").is_none_or(|ci| ci != "true"),
        "{name} is not installed; run scripts/test"
    );
    // Past the test harness, which would swallow it.
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    let _ = writeln!(std::io::stderr(), "SKIPPED {test}: {name} is not installed");
    None
}

pub fn program(name: &str) -> Option<PathBuf> {
    let within = |folder: &str| tools().join(folder).join("bin").join(name).canonicalize().ok();
    within(name).or_else(|| within("apiserver")).or_else(|| skip(name))
}

/// Writes a CLI configuration under which `binary` finds `provider` on disk, and nothing else.
pub fn mirror(binary: &Path, provider: &str, dir: &Path) -> Option<PathBuf> {
    let name = format!("terraform-provider-{provider}_");
    let mut installed = WalkDir::new(tools().join("tofu/plugins")).into_iter().flatten();
    let found = installed.find(|entry| entry.file_name().to_string_lossy().starts_with(&name));
    let file = found.or_else(|| skip(name.trim_end_matches('_')))?.path().canonicalize().unwrap();

    // Each binary files a short provider name under its own registry, and will say which that is.
    fs::create_dir_all(dir).unwrap();
    fs::write(dir.join("main.tf"), format!("provider \"{provider}\" {{}}")).unwrap();
    let mut ask = Command::new(binary);
    let said =
        ask.arg("providers").env_clear().env("CHECKPOINT_DISABLE", "1").current_dir(dir).output();
    let said = String::from_utf8(said.unwrap().stdout).unwrap();
    let address = said.split(['[', ']']).find(|part| part.ends_with(provider)).unwrap();

    let version_platform_file: Vec<_> = file.iter().rev().take(3).collect();
    let link = dir.join(address).join(version_platform_file.iter().rev().collect::<PathBuf>());
    fs::create_dir_all(link.parent().unwrap()).unwrap();
    symlink(&file, link).unwrap();
    let config = dir.join("config");
    let text =
        format!("provider_installation {{\n filesystem_mirror {{\n path = {dir:?}\n }}\n}}\n");
    fs::write(&config, text).unwrap();
    Some(config)
}
