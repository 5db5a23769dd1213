//! Identifiers. They follow from a seed and a count, so a world that is replayed from its last save
//! hands out the ones that clients have already seen.

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use uuid::Uuid;

#[derive(Serialize, Deserialize)]
pub struct Ids {
    seed: String,
    count: u64,
}

impl Default for Ids {
    fn default() -> Self {
        Ids { seed: Uuid::new_v4().to_string(), count: 0 }
    }
}

impl Ids {
    fn next(&mut self) -> [u8; 16] {
        self.count += 1;
        let digest = Sha256::digest(format!("{}{}", self.seed, self.count));
        std::array::from_fn(|i| digest[i])
    }

    pub fn uuid(&mut self) -> String {
        uuid::Builder::from_random_bytes(self.next()).into_uuid().to_string()
    }

    /// An ID such as `vpc-0123456789abcdef0`.
    pub fn ec2(&mut self, prefix: &str) -> String {
        format!("{prefix}-0{}", hex::encode(&self.next()[..8]))
    }

    /// Up to 16 capitals and digits.
    pub fn suffix(&mut self, length: usize) -> String {
        let letter = |byte: u8| char::from_digit(u32::from(byte) % 36, 36).unwrap_or('0');
        self.next().into_iter().take(length).map(letter).collect::<String>().to_uppercase()
    }
}
