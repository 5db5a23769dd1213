//! The outside programs and the public data that some tests need.
//!
//! Such a test is marked `#[ignore = "needs …"]`, with `data` or the folders of its programs, so that
//! it is never counted as passed without having run. `scripts/test` runs those whose needs are met.

use std::path::{Path, PathBuf};

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().to_owned()
}

/// A folder that `scripts/test` installs into.
pub fn installed(folder: &str) -> PathBuf {
    let tools = std::env::var_os("KEELCTL_TOOLS");
    existing(tools.map_or_else(|| repository().join(".tools"), PathBuf::from).join(folder))
}

pub fn tool(folder: &str, program: &str) -> PathBuf {
    existing(installed(folder).join("bin").join(program))
}

/// Public test data, which lives beside the checkout.
pub fn data(path: &str) -> PathBuf {
    existing(repository().join("../shared/data").join(path))
}

fn existing(path: PathBuf) -> PathBuf {
    assert!(path.exists(), "{} is missing; CONTRIBUTING.md says how to get it", path.display());
    path
}
