//! A release as it is to be, whether a `HelmRelease` or a `ClusterConfig` asks for it.

use keelctl_manifest::is_unknown;
use keelctl_plan::{Address, Target, digest, word};
use serde_json::Value;

use crate::cluster::Placement;
use crate::fields::{Hidden, is_same};
use crate::helm::chart::Chart;
use crate::helm::record::{ChartMetadata, History, Labels, Revision, label};
use crate::object::{LiveObjects, Object};

const HASH_DIGITS: usize = 4;
/// A label's value has room for 63 characters.
const MOST_HASHES: usize = 15;
const ALL_HIDDEN: &str = "all";

pub fn address(placement: &Placement) -> Address {
    placement.cluster.address().join("release").join(&placement.namespace).join(&placement.name)
}

pub fn target(placement: &Placement) -> Target {
    placement.cluster.target_at(address(placement))
}

#[derive(Clone)]
pub struct Wanted {
    pub placement: Placement,
    pub chart: Chart,
    pub values: Value,
    /// The values that came from a secret, by their paths as a plan shows them.
    pub secrets: Vec<(String, String)>,
}

impl Wanted {
    pub fn address(&self) -> Address {
        address(&self.placement)
    }

    pub fn has_unknown_values(&self) -> bool {
        is_unknown(&self.values.to_string())
    }

    pub fn has_chart_of(&self, revision: &Revision) -> bool {
        let Revision { chart, version, .. } = revision;
        self.chart.is_named(chart, version)
            || revision.label(label::CHART) == Some(&self.chart.fingerprint(chart, version))
    }

    pub fn is_met_by(&self, revision: &Revision) -> bool {
        self.has_chart_of(revision) && is_same(&self.values, &revision.values)
    }

    /// Those of the record of `revision`, which has `chart`.
    pub fn labels(&self, revision: u32, chart: &ChartMetadata) -> Labels {
        let hashes = self.secrets.iter().map(|(path, _)| digest([path], HASH_DIGITS));
        let hidden = match self.secrets.len() {
            0 => "none".to_owned(),
            1..=MOST_HASHES => hashes.collect(),
            _ => ALL_HIDDEN.to_owned(),
        };
        let labels = [
            (label::FORMAT, "1".to_owned()),
            (label::REVISION, revision.to_string()),
            (label::CHART, self.chart.fingerprint(&chart.name, &chart.version)),
            (label::ORIGIN, word(self.placement.origin)),
            (label::HIDDEN, hidden),
        ];
        labels.map(|(key, value)| (key.to_owned(), value)).into()
    }

    /// All that is secret in it, in its history, and in the objects that it has or gets.
    pub fn hidden<'a>(
        &self,
        history: Option<&'a History>,
        rendered: impl IntoIterator<Item = &'a Object>,
        live: &'a LiveObjects,
    ) -> Hidden {
        let revisions = || history.into_iter().flat_map(History::revisions);
        let hooks = revisions().flat_map(|it| &it.hooks).map(|(it, _)| it);
        let objects =
            revisions().flat_map(|it| &it.objects).chain(hooks).chain(rendered).map(|it| &it.body);
        let mut hidden = Hidden::in_objects(objects.chain(live.values()))
            .with(self.secrets.iter().map(|(_, text)| text.clone()))
            .with_values(&self.values, |_| false);
        for revision in revisions() {
            hidden = hidden.with_values(&revision.values, |path| was_secret(revision, path));
        }
        hidden
    }
}

/// Whether the value at `path` came from a secret. It may since have been rotated, or left out.
pub fn was_secret(revision: &Revision, path: &str) -> bool {
    let (hashes, hash) =
        (revision.label(label::HIDDEN).unwrap_or_default(), digest([path], HASH_DIGITS));
    hashes == ALL_HIDDEN || hashes.as_bytes().chunks(HASH_DIGITS).any(|it| it == hash.as_bytes())
}
