//! One collective operation, as a part of a job's graph.

use super::method::Method;
use super::schedule::{Schedule, Send};
use crate::model::{Bytes, RackId};
use crate::workload::graph::{Message, Rank, Work};

/// A pipeline needs pieces to fill it. Unless `chunk` says otherwise they have this size, up to so many.
const PIPELINE_PIECE: f64 = 524_288.0;
const MOST_PIPELINE_PIECES: f64 = 256.0;

/// Ranks count from 0 within the operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    /// A rank has its buffer ready. The job says what that waits for.
    Enter(Rank),
    /// A step has all that it receives, and the rank has sent all that came before.
    Open(At),
    /// One of the step's messages.
    Send(At, u32),
    Sent(At),
    /// A rank has its result. The job says what waits for that.
    Leave(Rank),
    Over,
}

/// One step of one rank, for one piece of the buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct At {
    pub rank: Rank,
    pub step: u32,
    pub piece: u32,
    /// Each channel has a lane for each schedule. Lanes share nothing but the network.
    pub channel: u16,
    pub schedule: u16,
}

pub struct Operation {
    schedules: Vec<Schedule>,
    size: Bytes,
    channels: u16,
    pieces: u32,
    is_pipelined: bool,
}

impl Operation {
    /// `racks` has the rack of each rank, and `method` has been checked.
    pub fn new(method: &Method, size: Bytes, racks: &[RackId]) -> Self {
        let (schedules, channels, is_pipelined) = (method.schedules(racks), method.channels, method.is_pipelined());
        let of_lane = size.as_f64() / (f64::from(channels) * schedules.len() as f64);
        let widest =
            schedules.iter().map(|it| of_lane * f64::from(it.widest) / f64::from(it.blocks)).fold(0.0, f64::max);
        let pieces = match method.chunk {
            Some(chunk) => widest / chunk.as_f64(),
            None if is_pipelined => (widest / PIPELINE_PIECE).min(MOST_PIPELINE_PIECES),
            None => 1.0,
        };
        Self { schedules, size, channels, pieces: (pieces.ceil() as u32).max(1), is_pipelined }
    }

    pub fn transfers(&self) -> f64 {
        self.schedules.iter().map(|it| it.messages).sum::<f64>() * f64::from(self.channels) * f64::from(self.pieces)
    }

    pub fn bytes(&self) -> f64 {
        self.schedules.iter().map(|schedule| schedule.blocks_sent * self.block_size(schedule)).sum()
    }

    /// Shows `visit` a sender, a receiver and some bytes, until those add up to all that is sent.
    pub fn for_each_pair(&self, mut visit: impl FnMut(Rank, Rank, f64)) {
        for schedule in &self.schedules {
            schedule.for_each_pair(|from, to, blocks| visit(from, to, f64::from(blocks) * self.block_size(schedule)));
        }
    }

    /// Over all channels and pieces.
    fn block_size(&self, schedule: &Schedule) -> f64 {
        self.size.as_f64() / (self.schedules.len() as f64 * f64::from(schedule.blocks))
    }

    #[inline]
    fn schedule(&self, at: At) -> &Schedule {
        &self.schedules[usize::from(at.schedule)]
    }

    #[inline]
    pub(super) fn send(&self, at: At, nth: u32) -> Send {
        self.schedule(at).send(at.rank, at.step, nth)
    }

    #[inline]
    pub fn inputs(&self, part: Part) -> usize {
        match part {
            Part::Enter(_) | Part::Send(..) => 1,
            Part::Open(at) => {
                let follows_piece = at.step == 0 || (self.is_pipelined && at.piece > 0);
                self.schedule(at).receives(at.rank, at.step) + usize::from(at.step > 0) + usize::from(follows_piece)
            }
            Part::Sent(at) => self.schedule(at).sends(at.rank, at.step) as usize,
            Part::Leave(_) => usize::from(self.channels) * self.schedules.len(),
            Part::Over => self.schedules[0].ranks as usize,
        }
    }

    #[inline]
    pub fn followers(&self, part: Part, mut add: impl FnMut(Part)) {
        match part {
            Part::Enter(rank) => {
                for channel in 0..self.channels {
                    let first = |schedule| At { rank, step: 0, piece: 0, channel, schedule };
                    (0..self.schedules.len() as u16).for_each(|schedule| add(Part::Open(first(schedule))));
                }
            }
            Part::Open(at) => match self.schedule(at).sends(at.rank, at.step) {
                0 => add(Part::Sent(at)),
                sends => (0..sends).for_each(|nth| add(Part::Send(at, nth))),
            },
            Part::Send(at, nth) => {
                let Send { to, feeds, .. } = self.send(at, nth);
                add(Part::Open(At { rank: to, step: feeds, ..at }));
                add(Part::Sent(at));
            }
            Part::Sent(at) => {
                let is_last_step = at.step + 1 == self.schedule(at).steps(at.rank);
                if !is_last_step {
                    add(Part::Open(At { step: at.step + 1, ..at }));
                }
                match (at.piece + 1 < self.pieces, is_last_step) {
                    (true, _) if self.is_pipelined => add(Part::Open(At { piece: at.piece + 1, ..at })),
                    (true, true) => add(Part::Open(At { step: 0, piece: at.piece + 1, ..at })),
                    (false, true) => add(Part::Leave(at.rank)),
                    (_, false) => {}
                }
            }
            Part::Leave(_) => add(Part::Over),
            Part::Over => {}
        }
    }

    /// `over` is the job's node for [`Part::Over`], and `rank_of` gives the job's number for a rank.
    #[inline]
    pub fn work<N>(&self, part: Part, over: N, rank_of: impl Fn(Rank) -> Rank) -> Work<N> {
        let Part::Send(at, nth) = part else {
            return if part == Part::Over { Work::CloseCoflow } else { Work::Nothing };
        };
        let Send { to, blocks, .. } = self.send(at, nth);
        let (schedules, pieces) = (self.schedules.len() as u64, u64::from(self.pieces));
        let lane = u64::from(at.channel) * schedules + u64::from(at.schedule);
        let of_lane = share(self.size.count(), lane, 1, u64::from(self.channels) * schedules);
        let of_piece = share(of_lane, at.piece.into(), 1, pieces);
        let of = self.schedule(at).blocks;
        match share(of_piece, (blocks.nth(0) % of).into(), blocks.count().into(), of.into()) {
            0 => Work::Nothing,
            size => Work::Transfer(Message {
                coflow: Some(over),
                channel: (at.channel, self.channels),
                ..Message::new(rank_of(at.rank), rank_of(to), Bytes::new(size))
            }),
        }
    }
}

/// The size of `count` parts from part `first` on, if `whole` is cut into `parts` that differ by at most one.
#[inline]
fn share(whole: u64, first: u64, count: u64, parts: u64) -> u64 {
    if parts == 1 {
        return whole * count;
    }
    let (each, rest) = (whole / parts, whole % parts);
    each * count + if rest == 0 { 0 } else { (first * rest % parts + count * rest) / parts }
}
