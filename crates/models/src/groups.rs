//! Each user's and service's place, network and provider.

use qoscast_core::{Cell, Ids, KeyTable, Reader, Result, Role, Shape, Side, Training, Writer};

const NO_KEY: u32 = u32::MAX;

/// A way to group one side's entities.
#[derive(Clone, Copy)]
pub(crate) enum Level {
    Place,
    Network,
    Provider,
    Own,
    All,
}

/// Indexed by [`Side`], then by entity: the keys of its place, network and provider.
pub(crate) struct Groups([Vec<[u32; 3]>; 2]);

impl Groups {
    /// Also returns the names of the places, which the two sides number alike.
    pub fn new(data: &Training) -> (Self, Ids) {
        let mut places = Ids::default();
        let keys = Side::BOTH.map(|side| {
            let mut unused: Vec<&KeyTable> = data.features(side).tables.iter().collect();
            let mut take = |role: Option<Role>| {
                let found = unused.iter().position(|table| role.is_none_or(|role| table.role() == role))?;
                Some(unused.remove(found))
            };
            let [place, network, provider] =
                [Role::Place, Role::Network, Role::Provider].map(|role| take(Some(role)));
            // Any other attribute stands in for a missing one.
            let [place, provider, network] =
                [place, provider, network].map(|table| table.or_else(|| take(None)));
            let place_keys: Vec<u32> =
                place.iter().flat_map(|table| table.keys().names()).map(|name| places.intern(name)).collect();
            let keys = (0..data.shape.count(side) as u32).map(|entity| {
                let [place, network, provider] = [place, network, provider].map(|table| table?.key(entity));
                [place.map(|key| place_keys[key as usize]), network, provider]
                    .map(|key| key.unwrap_or(NO_KEY))
            });
            keys.collect()
        });
        (Self(keys), places)
    }

    pub fn entities(&self, side: Side) -> usize {
        self.0[side as usize].len()
    }

    pub fn key(&self, side: Side, level: Level, entity: u32) -> Option<u32> {
        match level {
            Level::All => Some(0),
            Level::Own => Some(entity),
            _ => Some(self.0[side as usize][entity as usize][level as usize]).filter(|&key| key != NO_KEY),
        }
    }

    /// The key of the cell's pair of groups.
    pub fn crossing(&self, [of_user, of_service]: [Level; 2], cell: Cell) -> Option<u64> {
        let user = self.key(Side::User, of_user, cell.user)?;
        Some(u64::from(user) << 32 | u64::from(self.key(Side::Service, of_service, cell.service)?))
    }

    pub fn save(&self, out: &mut Writer) {
        for side in Side::BOTH {
            out.put(side.noun(), self.0[side as usize].as_flattened());
        }
    }

    pub fn load(saved: &Reader, shape: Shape) -> Result<Self> {
        let [users, services] =
            Side::BOTH.map(|side| saved.get_shaped::<u32>(side.noun(), &[shape.count(side), 3]));
        Ok(Self([users?, services?].map(|flat| flat.as_chunks().0.to_vec())))
    }
}
