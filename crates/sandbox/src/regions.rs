//! AWS's regions and their zones, as each account has them.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

/// The account of any access key that names no other. It is the organisation's management account.
pub const ACCOUNT: &str = "123456789012";

#[derive(Debug)]
pub struct Region {
    pub name: &'static str,
    pub account: &'static str,
    /// The first part of its zones' IDs.
    code: &'static str,
    /// Each zone's letter and the number of its ID. As in a real account, they are not in step.
    zones: &'static str,
}

pub struct Zone {
    pub name: String,
    pub id: String,
}

const fn region(name: &'static str, code: &'static str, zones: &'static str) -> Region {
    Region { name, account: ACCOUNT, code, zones }
}

const THREE: &str = "a1 b2 c3";

const LOCAL_ZONES: [(&str, &str); 4] = [
    ("us-east-1-bos-1a", "use1-bos1-az1"),
    ("us-west-2-den-1a", "usw2-den1-az1"),
    ("us-west-2-lax-1a", "usw2-lax1-az1"),
    ("us-west-2-lax-1b", "usw2-lax1-az2"),
];

static REGIONS: &[Region] = &[
    region("af-south-1", "afs1", THREE),
    region("ap-east-1", "ape1", THREE),
    region("ap-east-2", "ape2", THREE),
    region("ap-northeast-1", "apne1", "a4 c1 d2"),
    region("ap-northeast-2", "apne2", "a1 b2 c3 d4"),
    region("ap-northeast-3", "apne3", "a3 b1 c2"),
    region("ap-south-1", "aps1", "a1 b3 c2"),
    region("ap-south-2", "aps2", THREE),
    region("ap-southeast-1", "apse1", THREE),
    region("ap-southeast-2", "apse2", "a1 b3 c2"),
    region("ap-southeast-3", "apse3", THREE),
    region("ap-southeast-4", "apse4", THREE),
    region("ap-southeast-5", "apse5", THREE),
    region("ap-southeast-6", "apse6", THREE),
    region("ap-southeast-7", "apse7", THREE),
    region("ca-central-1", "cac1", "a1 b2 d4"),
    region("ca-west-1", "caw1", THREE),
    region("cn-north-1", "cnn1", "a1 b2 d4"),
    region("cn-northwest-1", "cnnw1", THREE),
    region("eu-central-1", "euc1", "a2 b3 c1"),
    region("eu-central-2", "euc2", THREE),
    region("eu-north-1", "eun1", THREE),
    region("eu-south-1", "eus1", THREE),
    region("eu-south-2", "eus2", THREE),
    region("eu-west-1", "euw1", "a3 b1 c2"),
    region("eu-west-2", "euw2", "a2 b3 c1"),
    region("eu-west-3", "euw3", THREE),
    region("il-central-1", "ilc1", THREE),
    region("me-central-1", "mec1", THREE),
    region("me-south-1", "mes1", THREE),
    region("mx-central-1", "mxc1", THREE),
    region("sa-east-1", "sae1", THREE),
    region("us-east-1", "use1", "a6 b1 c2 d4 e3 f5"),
    region("us-east-2", "use2", THREE),
    region("us-gov-east-1", "usge1", THREE),
    region("us-gov-west-1", "usgw1", THREE),
    region("us-west-1", "usw1", "a1 c3"),
    region("us-west-2", "usw2", "a2 b1 c3 d4"),
];

impl Region {
    pub fn find(name: &str) -> Option<&'static Region> {
        REGIONS.iter().find(|region| region.name == name)
    }

    /// The same region in another account. Each is made once, and lasts as long as the process.
    pub fn in_account(&'static self, account: &str) -> &'static Region {
        static OTHERS: Mutex<BTreeMap<(String, &str), &Region>> = Mutex::new(BTreeMap::new());
        if account == self.account {
            return self;
        }
        let mut others = OTHERS.lock().unwrap_or_else(PoisonError::into_inner);
        let make = || &*Box::leak(Box::new(Region { account: account.to_owned().leak(), ..*self }));
        others.entry((account.to_owned(), self.name)).or_insert_with(make)
    }

    /// Its key in the saved state.
    pub fn key(&self) -> String {
        match self.account {
            ACCOUNT => self.name.to_owned(),
            account => format!("{}@{account}", self.name),
        }
    }

    pub fn of_key(key: &str) -> Option<&'static Region> {
        let (name, account) = key.split_once('@').unwrap_or((key, ACCOUNT));
        Some(Region::find(name)?.in_account(account))
    }

    pub fn partition(&self) -> &'static str {
        match self.name {
            name if name.starts_with("cn-") => "aws-cn",
            name if name.starts_with("us-gov-") => "aws-us-gov",
            _ => "aws",
        }
    }

    pub fn url_suffix(&self) -> &'static str {
        if self.partition() == "aws-cn" { "amazonaws.com.cn" } else { "amazonaws.com" }
    }

    pub fn arn(&self, service: &str, resource: &str) -> String {
        format!("arn:{}:{service}:{}:{}:{resource}", self.partition(), self.name, self.account)
    }

    pub fn iam_arn(&self, resource: &str) -> String {
        format!("arn:{}:iam::{}:{resource}", self.partition(), self.account)
    }

    pub fn zones(&self) -> impl Iterator<Item = Zone> {
        self.zones.split(' ').filter_map(|zone| zone.split_at_checked(1)).map(|(letter, number)| {
            Zone { name: format!("{}{letter}", self.name), id: format!("{}-az{number}", self.code) }
        })
    }

    /// The local zones that the account has opted in to.
    pub fn local_zones(&self) -> impl Iterator<Item = Zone> {
        let own = LOCAL_ZONES.iter().filter(|(name, _)| name.starts_with(self.name));
        own.map(|(name, id)| Zone { name: (*name).to_owned(), id: (*id).to_owned() })
    }

    pub fn zone_names(&self) -> Vec<String> {
        self.zones().map(|zone| zone.name).collect()
    }
}
