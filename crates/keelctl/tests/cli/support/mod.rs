//! A home folder, a cloud, and a way to run keelctl in them.

mod cloud;
mod kubernetes;
mod ministack;
#[path = "../../common/needs.rs"]
mod needs;
mod process;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

pub use self::cloud::Cloud;
pub use self::ministack::ministack;
pub use self::needs::{data, repository, tool};
pub use self::process::{Home, Ran, Server};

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

/// Does `work` for each case, so many at once. A case that panics gives `None`, and is named in the output.
pub fn side_by_side<C: Sync, T: Send>(
    at_once: usize,
    cases: &[C],
    name: impl Fn(&C) -> String + Sync,
    work: impl Fn(&C) -> T + Sync,
) -> Vec<Option<T>> {
    let queue = Mutex::new(cases.iter().enumerate());
    let next = || queue.lock().unwrap().next();
    let alone = |case: &C| {
        thread::scope(|scope| {
            let named = thread::Builder::new().name(name(case));
            named.spawn_scoped(scope, || work(case)).unwrap().join().ok()
        })
    };
    let worker = || std::iter::from_fn(next).map(|(at, case)| (at, alone(case))).collect();
    let results: BTreeMap<_, _> = thread::scope(|scope| {
        let workers: Vec<_> = (0..at_once).map(|_| scope.spawn(worker)).collect();
        workers.into_iter().flat_map(|it| -> Vec<_> { it.join().unwrap() }).collect()
    });
    results.into_values().collect()
}

/// The same, and fails with the names of the cases that did.
#[track_caller]
pub fn check_each<C: Sync>(
    at_once: usize,
    cases: &[C],
    name: impl Fn(&C) -> String + Sync,
    check: impl Fn(&C) + Sync,
) {
    let results = side_by_side(at_once, cases, &name, check);
    let failed = cases.iter().zip(results).filter(|(_, result)| result.is_none());
    let failed: Vec<String> = failed.map(|(case, _)| name(case)).collect();
    assert!(failed.is_empty(), "these failed: {failed:#?}");
}
