//! A plan in a file. It holds what was reviewed and where that came from, and no steps: applying it
//! plans again, and goes on only if that comes to the same.

mod apply;
mod file;
mod format_1;
mod format_2;
mod write;

pub use apply::{SavedPlan, SavedRun};
pub use write::save;
