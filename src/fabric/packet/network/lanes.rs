//! One flow at one port, where the port must tell flows apart: at a fair port, and where a host holds its senders back.

use std::ops::{Index, IndexMut};

use rustc_hash::FxHashMap;

use super::buffer::{List, NONE};

#[derive(Clone, Copy)]
pub struct Lane {
    /// Empty in a FIFO port, whose class has the packets.
    pub packets: List,
    pub count: u32,
    /// What it may still send in its turn. It may overdraw, and then sits out until that is paid.
    pub deficit: i32,
    pub bytes: u64,
    /// The sender that waits for room here, or `NONE`.
    pub held_back: u32,
}

#[derive(Default)]
pub struct Lanes {
    all: Vec<Lane>,
    free: Vec<u32>,
    /// By first hop, port and class: those of balanced flows, which are made as packets come.
    passing: FxHashMap<(u32, u32, u8), u32>,
    sweep_at: usize,
}

impl Lanes {
    pub fn add(&mut self, held_back: u32) -> u32 {
        let lane = Lane { packets: List::default(), count: 0, deficit: 0, bytes: 0, held_back };
        let Some(place) = self.free.pop() else {
            self.all.push(lane);
            return self.all.len() as u32 - 1;
        };
        self[place] = lane;
        place
    }

    pub fn remove(&mut self, lane: u32) {
        self.free.push(lane);
    }

    /// `None` for [`NONE`].
    #[inline(always)]
    pub fn get_mut(&mut self, lane: u32) -> Option<&mut Lane> {
        self.all.get_mut(lane as usize)
    }

    #[inline(never)]
    pub fn passing(&mut self, hop: u32, port: usize, class: u8) -> u32 {
        if let Some(&lane) = self.passing.get(&(hop, port as u32, class)) {
            return lane;
        }
        if self.passing.len() >= self.sweep_at {
            let empty = self.passing.extract_if(|_, lane| self.all[*lane as usize].count == 0);
            self.free.extend(empty.map(|(_, lane)| lane));
            self.sweep_at = 2 * self.passing.len() + 1024;
        }
        let lane = self.add(NONE);
        self.passing.insert((hop, port as u32, class), lane);
        lane
    }
}

impl Index<u32> for Lanes {
    type Output = Lane;

    #[inline(always)]
    fn index(&self, lane: u32) -> &Lane {
        &self.all[lane as usize]
    }
}

impl IndexMut<u32> for Lanes {
    #[inline(always)]
    fn index_mut(&mut self, lane: u32) -> &mut Lane {
        &mut self.all[lane as usize]
    }
}
