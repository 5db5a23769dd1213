//! Files to documents, with spans for errors.
//!
//! [`load`] parses YAML and JSON into [`Document`]s whose every value knows its file and line.
//! [`Document::read`] checks one against a type's schema and reports all its [`Problems`].
//! [`Variables`] and [`apply_overlays`] make one environment's documents of shared ones.
//! [`template`] reads CloudFormation templates with the same parser.
//!
//! This crate is internal to keelctl: its interface may change in any release.

#![warn(missing_docs)]

mod composition;
mod document;
mod document_type;
mod editor;
mod field_path;
mod filling;
mod folder;
mod load;
mod location;
mod merge;
mod node;
mod overlay;
pub mod placeholder;
mod plain;
mod problem;
mod problems;
mod read;
mod reference;
mod snippet;
mod source;
mod spelling;
pub mod template;
mod text;
mod texts;
mod variables;
mod yaml;

pub use composition::apply_overlays;
pub use document::Document;
pub use document_type::DocumentType;
pub use editor::EditorSchema;
pub use field_path::FieldPath;
pub use filling::{Resolved, Use};
pub use load::{load, load_except, parse};
pub use location::Location;
pub use plain::{IncludedFile, PlainDocument};
pub use problem::Problem;
pub use problems::Problems;
pub use reference::{Reference, is_unknown, literal, replace_unknown, stand_in};
pub use source::{read_text, require_regular_file};
pub use spelling::closest;
pub use texts::parse_texts;
pub use variables::Variables;
