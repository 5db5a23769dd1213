//! AWS clients, the call budget and error classes.
//!
//! Internal to keelctl: its interface may change in any release.

mod budget;
mod classic;
mod connection;
mod error;
mod pace;
mod region;
mod retry;
mod token;

pub use classic::ClassicBalancer;
pub use connection::{Connection, Settings};
pub use error::{AwsError, ErrorClass, Found, Service};
pub use pace::Pace;
pub use region::{Aws, Identity, domain, is_region, is_role, partition};
pub use retry::retry_while;
pub use token::ClusterToken;
