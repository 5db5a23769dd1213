//! Moving the world forward in time, and listing what is in it. Both ask every service in turn.

use crate::clock::Time;
use crate::kubernetes;
use crate::regions::Region;
use crate::services::SERVICES;
use crate::services::item::Item;
use crate::world::{Cx, World};

impl World {
    /// Plays out everything that is due by `limit`, each thing at its own instant.
    pub fn advance(&mut self, limit: Time) {
        while self.clock.step(limit) {
            self.settle();
        }
    }

    /// Lets every service react to the present state, until none has more to do.
    pub fn settle(&mut self) {
        for region in self.regions_in_use() {
            let mut cx = self.region(region);
            while SERVICES.iter().any(|service| (service.tick)(&mut cx))
                || kubernetes::tick(&mut cx)
            {}
        }
    }

    pub fn inventory(&mut self) -> Vec<(&'static Region, Item)> {
        let mut all = Vec::new();
        for region in self.regions_in_use() {
            all.extend(self.region(region).inventory().into_iter().map(|item| (region, item)));
        }
        all
    }
}

impl Cx<'_> {
    /// Everything that users have made in this region. Global things count where they were made.
    pub fn inventory(&self) -> Vec<Item> {
        SERVICES.iter().flat_map(|service| (service.inventory)(self)).collect()
    }
}
