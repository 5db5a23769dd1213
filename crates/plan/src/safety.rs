//! The safety rules: what is refused outright, and what has to be asked for by name.

use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::Address;

/// Something that keelctl will not do. A plan that holds one is never applied, even in part.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    /// The thing concerned.
    pub address: Address,
    /// What stands in the way.
    pub reason: String,
    /// What the user can do.
    pub hint: String,
}

impl Refusal {
    /// A refusal with its reason and the way forward.
    pub fn new(address: &Address, reason: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { address: address.clone(), reason: reason.into(), hint: hint.into() }
    }
}

/// How a thing is lost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    /// It is deleted.
    Removed,
    /// A new, empty one takes its place.
    Replaced,
    /// The cloud decides during the update whether to replace it.
    MaybeReplaced,
}

impl Fate {
    /// Completes the sentence "X …".
    pub fn phrase(self) -> &'static str {
        match self {
            Fate::Removed => "is removed",
            Fate::Replaced => "is replaced",
            Fate::MaybeReplaced => "may be replaced",
        }
    }
}

/// The removal or replacement of a thing that may hold data or identity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Loss {
    /// What to pass to `--allow-destroy`.
    pub address: Address,
    /// What sort of thing it is.
    #[serde(rename = "type")]
    pub kind: String,
    /// How it is lost.
    pub fate: Fate,
    /// A larger thing that is destroyed along with it. Naming that one is consent too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part_of: Option<Address>,
    /// Where it is. `ADDRESS@REGION` names it too.
    #[serde(skip)]
    pub region: Option<String>,
    /// Its environment. `ADDRESS@ENVIRONMENT` names it too.
    #[serde(skip)]
    pub environment: Option<String>,
    /// What would avoid it, if it looks like a mistake.
    #[serde(skip)]
    pub remedy: Option<String>,
}

impl Loss {
    /// A loss that only its own address can allow.
    pub fn new(address: Address, kind: impl Into<String>, fate: Fate) -> Self {
        let kind = kind.into();
        Self { address, kind, fate, part_of: None, region: None, environment: None, remedy: None }
    }
}

/// The losses that the user asked for, as addresses or globs.
#[derive(Clone, Debug, Default)]
pub struct Consent(Vec<WildMatch>);

impl Consent {
    /// Consent to whatever matches one of `patterns`.
    pub fn to(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        Self(patterns.into_iter().map(|pattern| WildMatch::new(pattern.as_ref())).collect())
    }

    /// Adds one address.
    pub fn add(&mut self, address: &Address) {
        self.0.push(WildMatch::new(address.as_str()));
    }

    /// Whether `loss` was asked for.
    pub fn covers(&self, loss: &Loss) -> bool {
        let names = |address: &Address| self.0.iter().any(|it| it.matches(address.as_str()));
        let (region, environment) = (loss.region.as_deref(), loss.environment.as_deref());
        std::iter::once(&loss.address).chain(&loss.part_of).any(|address| {
            // The suffixes that the plan gave it are needed, and the others are allowed.
            let plain = address.without_place(region, environment);
            let suffixes = |it: &Address| -> Vec<String> {
                it.as_str()[plain.as_str().len()..].split('@').map(str::to_owned).collect()
            };
            let is_precise =
                |form: &&Address| suffixes(address).iter().all(|it| suffixes(form).contains(it));
            plain.forms(region, environment).iter().filter(is_precise).any(names)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn queue() -> Loss {
        Loss::new(Address::new("stack", "shop").join("Queue"), "AWS::SQS::Queue", Fate::Replaced)
    }

    #[test]
    fn consent_is_by_whole_address_or_glob() {
        for pattern in ["stack/shop/Queue", "stack/shop/*", "*"] {
            assert!(Consent::to([pattern]).covers(&queue()), "{pattern}");
        }
        for pattern in ["", "stack/shop", "stack/shop/Que", "Queue", "stack/shop2/*"] {
            assert!(!Consent::to([pattern]).covers(&queue()), "{pattern}");
        }
    }

    #[test]
    fn naming_the_whole_covers_a_part_that_goes_with_it() {
        let loss = Loss { part_of: Some(Address::new("stack", "shop")), ..queue() };
        assert!(Consent::to(["stack/shop"]).covers(&loss));
    }
}
