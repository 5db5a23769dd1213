//! References to the cloud, such as `${stack.network.VpcId}`.
//!
//! Files are first read with a stand-in for each, so that they can be checked offline. Every plan then
//! reads the values and reads the documents again. A document with a value that is not there yet
//! keeps its stand-in: it is shown, and carried out by a later plan of the same run.

mod check;
mod deferral;
mod lookup;
pub(crate) mod needs;

pub(crate) use self::check::check;
pub(crate) use self::deferral::{defer, preview, unplannable};
pub(crate) use self::lookup::{Purpose, resolve};
pub(crate) use self::needs::Needs;
