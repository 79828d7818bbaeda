//! What every rank of a training job does in a pass, and with which others.

use super::pipeline::{Pass, Pipeline};
use crate::model::{Bytes, Time};
use crate::workload::collective::{Method, Op};
use crate::workload::graph::Rank;

/// Neighbouring ranks differ in `tensor`, then in `expert`, then in `data`, and last in `pipeline`.
#[derive(Clone, Copy, Debug)]
pub struct Degrees {
    pub tensor: u32,
    pub expert: u32,
    pub data: u32,
    pub pipeline: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Costs {
    /// Of one stage.
    pub layers: u32,
    pub forward: Time,
    pub backward: Time,
    /// Of one rank: those that only its `data` replicas have too, and those that the other experts' ranks also have.
    pub gradients: Bytes,
    pub shared_gradients: Bytes,
    /// Of a whole microbatch, at the edge of a layer.
    pub activations: Bytes,
    /// To how many experts a token goes.
    pub top_k: f64,
}

/// A collective that each group of `count` ranks, `stride` apart, carries out by itself.
#[derive(Clone, Copy, Debug)]
pub struct Exchange {
    pub name: &'static str,
    pub stride: u32,
    pub count: u32,
    pub method: Method,
    pub size: Bytes,
}

impl Exchange {
    /// The first rank of the group of `rank`, and the position of `rank` in it.
    #[inline]
    pub fn locate(&self, rank: Rank) -> (Rank, u32) {
        let position = rank / self.stride % self.count;
        (rank - position * self.stride, position)
    }

    #[inline]
    pub fn member(&self, first: Rank, position: u32) -> Rank {
        first + position * self.stride
    }
}

/// Exchanges are known by their positions in the plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Begin,
    /// For so many seconds, on a rank that is not slowed.
    Compute(f64),
    /// The rank waits for the result.
    Exchange(usize),
    /// The rank computes on. Its reductions take turns, and `next` is the position of the action of the next.
    Reduce {
        exchange: usize,
        is_first: bool,
        next: Option<u32>,
    },
    End,
}

pub struct Plan {
    pub degrees: Degrees,
    pub pipeline: Pipeline,
    pub costs: Costs,
    pub exchanges: Vec<Exchange>,
    /// Forward, backward, and the last backward pass, in which the gradients become final.
    passes: [Vec<Action>; 3],
}

impl Plan {
    /// `reduction` is how gradients are summed.
    pub fn new(degrees: Degrees, costs: Costs, microbatches: u32, buckets: u32, reduction: Method) -> Self {
        let Degrees { tensor, expert, data, pipeline } = degrees;
        let mut exchanges = Vec::new();
        let mut add = |name, stride, count, method, size: f64| {
            let size = Bytes::new(size.ceil() as u64);
            (count > 1 && size > Bytes::ZERO).then(|| {
                exchanges.push(Exchange { name, stride, count, method, size });
                exchanges.len() - 1
            })
        };
        let activations = costs.activations.as_f64();
        let of_tensor = add("tensor", 1, tensor, Method::usual(Op::AllReduce), activations);
        let routed = activations * costs.top_k / f64::from(tensor);
        let of_experts = add("expert", tensor, expert, Method::usual(Op::AllToAll), routed);
        let [own, shared] = [costs.gradients, costs.shared_gradients].map(|size| size.as_f64() / f64::from(buckets));
        let (own, shared) = if expert == 1 { (own + shared, 0.0) } else { (own, shared) };
        let reductions = [
            add("gradients", tensor * expert, data, reduction, own),
            add("shared", tensor, expert * data, reduction, shared),
        ];

        // A layer is attention and then a feed-forward block, whose tokens go to their experts and come back.
        let halves = (1..=2 * costs.layers).flat_map(|half| {
            let order = if half % 2 == 1 { [of_tensor, of_experts] } else { [of_experts, of_tensor] };
            let share = f64::from(half) / f64::from(2 * costs.layers);
            order.into_iter().flatten().map(move |exchange| (share, Action::Exchange(exchange)))
        });
        let filled = (1..=buckets).flat_map(|bucket| {
            let (share, is_first, next) = (f64::from(bucket) / f64::from(buckets), true, None);
            reductions.into_iter().flatten().map(move |exchange| (share, Action::Reduce { exchange, is_first, next }))
        });
        let passes = [
            actions(costs.forward, halves.clone().collect()),
            actions(costs.backward, halves.clone().collect()),
            actions(costs.backward, halves.chain(filled).collect()),
        ];
        Self { degrees, pipeline: Pipeline { stages: pipeline, microbatches }, costs, exchanges, passes }
    }

    #[inline]
    pub fn actions(&self, pass: Pass) -> &[Action] {
        let is_last = pass.is_backward && pass.microbatch + 1 == self.pipeline.microbatches;
        &self.passes[usize::from(pass.is_backward) + usize::from(is_last)]
    }

    #[inline]
    pub fn ranks_per_stage(&self) -> u32 {
        self.degrees.tensor * self.degrees.expert * self.degrees.data
    }

    pub fn ranks(&self) -> u32 {
        self.ranks_per_stage() * self.degrees.pipeline
    }

    /// What a rank hands to its neighbour in the pipeline after a pass.
    pub fn handover(&self) -> Bytes {
        Bytes::new(self.costs.activations.count().div_ceil(self.degrees.tensor.into()))
    }

    pub fn reduces(&self) -> bool {
        self.passes[2].iter().any(|action| matches!(action, Action::Reduce { .. }))
    }

    /// How many of a rank's actions in an iteration are `wanted`.
    pub fn count(&self, wanted: impl Fn(Action) -> bool) -> f64 {
        let microbatches = f64::from(self.pipeline.microbatches);
        let counts = self.passes.iter().map(|actions| actions.iter().filter(|&&action| wanted(action)).count() as f64);
        counts.zip([microbatches, microbatches - 1.0, 1.0]).map(|(count, passes)| count * passes).sum()
    }
}

impl Action {
    #[inline]
    pub fn exchange(self) -> Option<usize> {
        if let Self::Exchange(exchange) | Self::Reduce { exchange, .. } = self { Some(exchange) } else { None }
    }
}

/// A pass that computes for `span`, and takes each of `marks` once that share of it is done.
fn actions(span: Time, mut marks: Vec<(f64, Action)>) -> Vec<Action> {
    marks.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut actions, mut done, mut last_reduction) = (vec![Action::Begin], 0.0, None::<usize>);
    for (share, mut action) in marks.into_iter().chain([(1.0, Action::End)]) {
        actions.extend((share > done).then(|| Action::Compute(span.secs() * (share - done))));
        let position = actions.len();
        if let Action::Reduce { is_first, .. } = &mut action
            && let Some(Action::Reduce { next, .. }) = last_reduction.replace(position).map(|last| &mut actions[last])
        {
            (*is_first, *next) = (false, Some(position as u32));
        }
        actions.push(action);
        done = share;
    }
    actions
}
