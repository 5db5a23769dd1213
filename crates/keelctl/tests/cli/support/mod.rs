//! A home folder, a cloud, and a way to run keelctl in them.

mod cloud;
mod kubernetes;
mod ministack;
mod process;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use self::cloud::Cloud;
pub use self::ministack::ministack;
pub use self::process::{Home, Ran, Server};

pub fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap().to_owned()
}

/// `path` if it exists. If not, the test is skipped by name, or under CI fails.
fn needed(path: PathBuf, what: &str) -> Option<PathBuf> {
    if path.exists() {
        return Some(path);
    }
    assert!(std::env::var("CI").as_deref() != Ok("true"), "{what} is missing: {}", path.display());
    // The test harness captures only the print macros.
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::Write::write_all(
        &mut std::io::stderr(),
        format!("SKIPPED {test}: no {what}\n").as_bytes(),
    )
    .unwrap();
    None
}

/// A program that `scripts/test` installs.
pub fn tool(folder: &str, program: &str) -> Option<PathBuf> {
    let tools = std::env::var_os("KEELCTL_TOOLS")
        .map_or_else(|| repository().join(".tools"), PathBuf::from);
    needed(tools.join(folder).join("bin").join(program), program)
}

/// Public test data, which lives beside the checkout.
pub fn data(path: &str) -> Option<PathBuf> {
    needed(repository().join("../shared/data").join(path), "public test data")
}

/// Waits for something that is bound to happen. The limit only keeps a broken test from hanging.
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(found) = probe() {
            return found;
        }
        assert!(started.elapsed() < Duration::from_secs(120), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(25));
    }
}
