//! How many replicas of each service are in each place.

use rustc_hash::FxHashMap;

pub enum Counts {
    /// Place by place, so that the services of one application lie together.
    Dense {
        services: usize,
        counts: Vec<u32>,
    },
    Sparse(Vec<FxHashMap<u32, u32>>),
}

impl Counts {
    const MOST_DENSE: usize = 4 << 20;

    pub fn new(services: usize, places: usize) -> Self {
        match services.saturating_mul(places) {
            cells if cells <= Self::MOST_DENSE => Self::Dense { services, counts: vec![0; cells] },
            _ => Self::Sparse(vec![FxHashMap::default(); places]),
        }
    }

    #[inline]
    pub fn get(&self, service: usize, place: usize) -> u32 {
        match self {
            Self::Dense { services, counts } => counts[place * services + service],
            Self::Sparse(places) => places[place].get(&(service as u32)).copied().unwrap_or(0),
        }
    }

    /// Returns the new count.
    #[inline]
    pub fn add(&mut self, service: usize, place: usize, change: i32) -> u32 {
        let count = self.get(service, place).wrapping_add_signed(change);
        match self {
            Self::Dense { services, counts } => counts[place * *services + service] = count,
            Self::Sparse(places) if count == 0 => drop(places[place].remove(&(service as u32))),
            Self::Sparse(places) => drop(places[place].insert(service as u32, count)),
        }
        count
    }
}
