//! Who sends which blocks of a buffer to whom, step by step.

use std::rc::Rc;

use crate::workload::graph::Rank;

/// Some blocks of the buffer. In an all-to-all on n ranks, what rank i has for rank j is block i × n + j.
#[derive(Clone, Debug)]
pub enum Blocks {
    /// They count round, from the last block to the first.
    Spaced {
        first: u32,
        stride: u32,
        count: u32,
        of: u32,
    },
    Listed(Rc<[u32]>),
}

impl Blocks {
    pub fn one(block: u32) -> Self {
        Self::Spaced { first: block, stride: 1, count: 1, of: u32::MAX }
    }

    pub fn count(&self) -> u32 {
        match self {
            Self::Spaced { count, .. } => *count,
            Self::Listed(blocks) => blocks.len() as u32,
        }
    }

    pub fn nth(&self, nth: u32) -> u32 {
        match self {
            Self::Spaced { first, stride, of, .. } => (first + nth * stride) % of,
            Self::Listed(blocks) => blocks[nth as usize],
        }
    }
}

/// A sender, a receiver, and what goes between them.
pub type Round = Vec<(Rank, Rank, Blocks)>;

/// What is sent in a round may hold what came in any before it.
#[derive(Clone, Default)]
pub struct Rounds(pub Vec<Round>);

impl Rounds {
    /// The same backwards, which turns gathering to a rank into spreading from it.
    pub fn mirrored(&self) -> Self {
        let mirror = |round: &Round| round.iter().map(|(from, to, blocks)| (*to, *from, blocks.clone())).collect();
        Self(self.0.iter().rev().map(mirror).collect())
    }

    pub fn then(mut self, later: Self) -> Self {
        self.0.extend(later.0);
        self
    }

    pub fn there_and_back(self) -> Self {
        let back = self.mirrored();
        self.then(back)
    }

    pub fn add(&mut self, round: usize, from: Rank, to: Rank, blocks: Blocks) {
        self.0.resize_with(self.0.len().max(round + 1), Vec::new);
        self.0[round].push((from, to, blocks));
    }
}

#[derive(Clone)]
pub struct Send {
    pub to: Rank,
    /// The receiver's step that waits for it.
    pub feeds: u32,
    pub blocks: Blocks,
}

/// A rank waits for what a step receives, and then sends.
#[derive(Clone, Default)]
struct Step {
    round: usize,
    receives: usize,
    sends: Vec<Send>,
}

/// Each rank's steps. Every rank has at least one.
pub struct Schedule {
    pub ranks: u32,
    /// How many blocks a rank's buffer has.
    pub blocks: u32,
    /// The most blocks that go in one message, and the number of messages and of the blocks in them all.
    pub widest: u32,
    pub messages: f64,
    pub blocks_sent: f64,
    steps: Steps,
}

enum Steps {
    /// Too many to list. In round t a rank passes block `rank - t - 1` on, so block b is first whole at rank b.
    Ring {
        first_round: u32,
        rounds: u32,
    },
    Listed(Vec<Vec<Step>>),
}

impl Schedule {
    /// The first n - 1 rounds of a ring are a reduce-scatter, and the next n - 1 an all-gather.
    pub fn ring(ranks: u32, first_round: u32, rounds: u32) -> Self {
        let (messages, steps) = (f64::from(ranks) * f64::from(rounds), Steps::Ring { first_round, rounds });
        Self { ranks, blocks: ranks, widest: 1, messages, blocks_sent: messages, steps }
    }

    pub fn of_rounds(ranks: u32, blocks: u32, rounds: Rounds) -> Self {
        let counts = || rounds.0.iter().flatten().map(|(.., blocks)| blocks.count());
        let (widest, messages, blocks_sent) =
            (counts().max().unwrap_or(0), counts().count() as f64, counts().map(f64::from).sum());
        let mut steps = vec![Vec::<Step>::new(); ranks as usize];
        let reach = |own: &mut Vec<Step>, round: usize| {
            own.iter().rposition(|step| step.round <= round).filter(|&at| own[at].round == round).unwrap_or_else(|| {
                own.push(Step { round, ..Step::default() });
                own.len() - 1
            })
        };
        for (round, messages) in rounds.0.into_iter().enumerate() {
            // A rank's step for this round must come before that for the next.
            let senders: Vec<usize> =
                messages.iter().map(|(from, ..)| reach(&mut steps[*from as usize], round)).collect();
            for ((from, to, blocks), step) in messages.into_iter().zip(senders) {
                let feeds = reach(&mut steps[to as usize], round + 1);
                steps[to as usize][feeds].receives += 1;
                steps[from as usize][step].sends.push(Send { to, feeds: feeds as u32, blocks });
            }
        }
        Self { ranks, blocks, widest, messages, blocks_sent, steps: Steps::Listed(steps) }
    }

    #[inline]
    pub fn steps(&self, rank: Rank) -> u32 {
        match &self.steps {
            Steps::Ring { rounds, .. } => rounds + 1,
            Steps::Listed(steps) => steps[rank as usize].len() as u32,
        }
    }

    #[inline]
    pub fn receives(&self, rank: Rank, step: u32) -> usize {
        match &self.steps {
            Steps::Ring { .. } => usize::from(step > 0),
            Steps::Listed(steps) => steps[rank as usize][step as usize].receives,
        }
    }

    #[inline]
    pub fn sends(&self, rank: Rank, step: u32) -> u32 {
        match &self.steps {
            Steps::Ring { rounds, .. } => u32::from(step < *rounds),
            Steps::Listed(steps) => steps[rank as usize][step as usize].sends.len() as u32,
        }
    }

    #[inline]
    pub fn send(&self, rank: Rank, step: u32, nth: u32) -> Send {
        match &self.steps {
            Steps::Ring { first_round, .. } => Send {
                to: if rank + 1 < self.ranks { rank + 1 } else { 0 },
                feeds: step + 1,
                blocks: Blocks::one((2 * self.ranks + rank - first_round - step - 1) % self.ranks),
            },
            Steps::Listed(steps) => steps[rank as usize][step as usize].sends[nth as usize].clone(),
        }
    }

    /// Shows `visit` a sender, a receiver and a number of blocks, until those add up to all that is sent.
    pub fn for_each_pair(&self, mut visit: impl FnMut(Rank, Rank, u32)) {
        for rank in 0..self.ranks {
            match &self.steps {
                Steps::Ring { rounds, .. } => visit(rank, (rank + 1) % self.ranks, *rounds),
                Steps::Listed(steps) => {
                    let sends = steps[rank as usize].iter().flat_map(|step| &step.sends);
                    sends.for_each(|send| visit(rank, send.to, send.blocks.count()));
                }
            }
        }
    }
}
