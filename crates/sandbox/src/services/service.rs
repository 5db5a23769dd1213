//! What each service gives the rest of the sandbox.

use serde_json::Value;

use super::item::Item;
use crate::error::Result;
use crate::wire::protocol::Protocol;
use crate::world::Cx;

pub struct Service {
    /// Its name in a signature's scope.
    pub name: &'static str,
    pub protocol: Protocol,
    /// Runs an action on its input.
    pub handle: fn(&mut Cx, &str, &Value) -> Result<Value>,
    /// Does whatever is due now, and says whether there was anything.
    pub tick: fn(&mut Cx) -> bool,
    pub inventory: fn(&Cx) -> Vec<Item>,
}
