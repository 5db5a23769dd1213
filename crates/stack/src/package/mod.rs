//! Packaging: the local paths in a template become objects in S3, each named by its content.
//!
//! Files are read and hashed with the documents, which needs no cloud. The template gets its bucket
//! when it is planned, and an archive is made only for an object that S3 lacks.

mod artifact;
mod files;
mod local;
mod paths;
mod reader;
#[cfg(test)]
mod tests;
mod tree;

pub use self::artifact::Artifact;
pub(crate) use self::artifact::Body;
pub(crate) use self::files::{Disk, plain};
pub use self::files::{Files, Member, path_in_source, rooted};
pub(crate) use self::reader::{LARGEST_TEMPLATE, Reader};
pub(crate) use self::tree::{Package, Packaged, Store};
