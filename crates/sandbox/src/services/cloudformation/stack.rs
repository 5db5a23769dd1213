//! A stack, its resources and its events.

use super::state::{Definition, Drifted, Event, Resource, STACK_TYPE, Stack, Status};
use super::template::Scope;
use crate::world::Cx;

impl Stack {
    /// An empty stack, not yet in the world.
    pub fn new(cx: &mut Cx, name: &str) -> Stack {
        let id = cx.region.arn("cloudformation", &format!("stack/{name}/{}", cx.ids.uuid()));
        Stack { id, name: name.to_owned(), created: cx.clock.now, ..Stack::default() }
    }

    /// A copy with its resources and its definition, to work out what a change would do.
    pub fn sketch(&self) -> Stack {
        let (id, name, resources) = (self.id.clone(), self.name.clone(), self.resources.clone());
        Stack {
            id,
            name,
            resources,
            status: self.status,
            definition: self.definition.clone(),
            ..Stack::default()
        }
    }

    /// Takes the live properties of the resources that have drifted for those last deployed.
    pub fn accept(&mut self, drifted: &Drifted) {
        for (id, live) in drifted {
            match (live, self.resources.get_mut(id)) {
                (Some(live), Some(resource)) => resource.properties = live.clone(),
                _ => _ = self.resources.shift_remove(id),
            }
        }
    }

    /// Evaluates a definition against this stack's present resources.
    pub fn scope<'a>(&'a self, cx: &'a Cx, definition: &'a Definition) -> Scope<'a> {
        Scope::new(cx.region, self, definition, Some(cx.cfn))
    }

    /// The resources under their own logical IDs, without those that were replaced.
    pub fn current(&self) -> impl Iterator<Item = &Resource> {
        self.resources
            .iter()
            .filter(|(key, resource)| **key == resource.logical_id)
            .map(|(_, resource)| resource)
    }

    pub fn set_status(&mut self, cx: &mut Cx, status: Status, reason: Option<String>) {
        (self.status, self.reason) = (status, reason.clone());
        let event = self.event(cx, &self.name, &self.id, STACK_TYPE, status, reason);
        self.events.push(event);
    }

    pub fn set_resource_status(
        &mut self,
        cx: &mut Cx,
        key: &str,
        status: Status,
        reason: Option<String>,
    ) {
        let Some(resource) = self.resources.get_mut(key) else { return };
        (resource.status, resource.reason, resource.updated) =
            (status, reason.clone(), cx.clock.now);
        let (logical_id, kind) = (resource.logical_id.clone(), resource.kind.clone());
        let physical_id = resource.physical_id.clone().unwrap_or_default();
        let event = self.event(cx, &logical_id, &physical_id, &kind, status, reason);
        self.events.push(event);
    }

    fn event(
        &self,
        cx: &mut Cx,
        logical: &str,
        physical: &str,
        kind: &str,
        status: Status,
        reason: Option<String>,
    ) -> Event {
        Event {
            event_id: cx.ids.uuid(),
            logical_resource_id: logical.to_owned(),
            physical_resource_id: physical.to_owned(),
            resource_type: kind.to_owned(),
            timestamp: cx.clock.now.iso(),
            resource_status: status,
            resource_status_reason: reason,
            client_request_token: self.cause.token.clone(),
            operation_id: self.cause.id.clone(),
        }
    }
}
