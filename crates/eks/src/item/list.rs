//! Reading a list, or an optional text, from the files.

use keelctl_manifest::FieldPath;

/// As in eksctl, an empty text is unset.
pub fn filled(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}

/// A list that the files may have, with its place in them.
pub struct List<'a, T> {
    pub path: &'static str,
    pub items: Option<&'a Vec<T>>,
}

impl<'a, T> List<'a, T> {
    /// Whether the files have it, even empty. `--prune` touches no other.
    pub fn is_given(&self) -> bool {
        self.items.is_some()
    }

    pub fn iter(&self) -> impl Iterator<Item = &'a T> + use<'a, T> {
        self.items.into_iter().flatten()
    }

    pub fn with_paths(&self) -> impl Iterator<Item = (FieldPath, &'a T)> + use<'a, T> {
        let path = FieldPath::dotted(self.path);
        self.iter().enumerate().map(move |(index, item)| (path.index(index), item))
    }
}
