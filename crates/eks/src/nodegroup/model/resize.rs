//! The record of a resize under way. New sizes reach a group before they reach its template, so a
//! tag says first what is about to happen. A run that is killed in between can then be undone.

use std::fmt;

use crate::nodegroup::spec::Sizes;

/// A resize that the template does not know of yet. A later plan starts from the sizes that the
/// group had before it, so that the old file undoes it and any other file ends as it would have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ResizeIntent {
    /// The file's sizes as the template had them. Once it has others, the resize is complete.
    pub recorded: Sizes,
    /// The group's sizes before it.
    pub before: Sizes,
    /// The least and the most nodes that it can have left. Any other size is the autoscaler's.
    pub span: (u32, u32),
}

impl ResizeIntent {
    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Self> {
        let mut words = text.strip_prefix("v2 ")?.split(' ');
        let mut sizes = |name: &str| {
            let mut numbers =
                words.next()?.strip_prefix(name)?.split('/').map(|it| it.parse().ok());
            Some(Sizes { min: numbers.next()??, desired: numbers.next()?, max: numbers.next()?? })
        };
        let (recorded, before) = (sizes("file=")?, sizes("live=")?);
        let (least, most) = words.next()?.strip_prefix("span=")?.split_once('-')?;
        Some(Self { recorded, before, span: (least.parse().ok()?, most.parse().ok()?) })
    }

    /// The sizes that a group now at `live` would have without it.
    pub fn undone(self, live: Sizes) -> Sizes {
        let is_ours = (self.span.0..=self.span.1).contains(&live.size());
        Sizes { desired: if is_ours { self.before.desired } else { live.desired }, ..self.before }
    }
}

impl fmt::Display for ResizeIntent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [recorded, before] = [self.recorded, self.before].map(|Sizes { min, max, desired }| {
            format!("{min}/{}/{max}", desired.map_or("-".to_owned(), |size| size.to_string()))
        });
        write!(f, "v2 file={recorded} live={before} span={}-{}", self.span.0, self.span.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "v2 file=1/-/6 live=1/5/6 span=3-5";

    #[test]
    fn it_reads_back() {
        assert_eq!(ResizeIntent::parse(TEXT).unwrap().to_string(), TEXT);
        assert_eq!(ResizeIntent::parse("v1"), None);
    }

    #[test]
    fn a_size_that_the_resize_cannot_have_left_is_not_undone() {
        let undone = |size| {
            let live = Sizes { min: 1, max: 3, desired: Some(size) };
            ResizeIntent::parse(TEXT).unwrap().undone(live)
        };
        assert_eq!(undone(3), Sizes { min: 1, max: 6, desired: Some(5) });
        assert_eq!(undone(2), Sizes { min: 1, max: 6, desired: Some(2) });
    }
}
