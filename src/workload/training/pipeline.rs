//! The order in which a stage of a pipeline takes its microbatches: one forward, one backward (1F1B).

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pass {
    pub microbatch: u32,
    pub is_backward: bool,
}

impl Pass {
    pub const FIRST: Self = Self { microbatch: 0, is_backward: false };

    pub fn name(self) -> &'static str {
        if self.is_backward { "backward" } else { "forward" }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Pipeline {
    pub stages: u32,
    pub microbatches: u32,
}

impl Pipeline {
    /// A stage runs ahead by as many forward passes as there are stages after it.
    pub fn after(self, stage: u32, Pass { microbatch, is_backward }: Pass) -> Option<Pass> {
        let ahead = self.stages - stage - 1;
        let pass =
            |microbatch, is_backward| (microbatch < self.microbatches).then_some(Pass { microbatch, is_backward });
        if is_backward {
            pass(microbatch + ahead + 1, false).or(pass(microbatch + 1, true))
        } else {
            pass(microbatch + 1, false).filter(|_| microbatch < ahead).or(pass(microbatch.saturating_sub(ahead), true))
        }
    }

    /// The stage whose result a pass needs.
    pub fn source(self, stage: u32, pass: Pass) -> Option<u32> {
        if pass.is_backward { Some(stage + 1).filter(|&next| next < self.stages) } else { stage.checked_sub(1) }
    }

    /// The stage that needs its result.
    pub fn target(self, stage: u32, pass: Pass) -> Option<u32> {
        self.source(stage, Pass { is_backward: !pass.is_backward, ..pass })
    }

    /// The seconds that all passes take if nothing has to be sent, and each takes what `seconds` says at its stage.
    pub fn makespan(self, seconds: impl Fn(u32, Pass) -> f64) -> f64 {
        // By stage: its next pass, when it is free, and when each of its forward and its backward passes ended.
        let mut stages = vec![(Some(Pass::FIRST), 0.0, [Vec::<f64>::new(), Vec::new()]); self.stages as usize];
        let mut able = vec![0];
        while let Some(stage) = able.pop() {
            while let Some(pass) = stages[stage as usize].0 {
                let (side, microbatch) = (usize::from(pass.is_backward), pass.microbatch as usize);
                let input = self.source(stage, pass).map(|source| stages[source as usize].2[side].get(microbatch));
                let Some(&ready) = input.unwrap_or(Some(&0.0)) else { break };
                let (next, free, ends) = &mut stages[stage as usize];
                (*next, *free) = (self.after(stage, pass), ready.max(*free) + seconds(stage, pass));
                ends[side].push(*free);
                able.extend(self.target(stage, pass));
            }
        }
        stages[0].1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(stages: u32, microbatches: u32, stage: u32) -> String {
        let passes =
            std::iter::successors(Some(Pass::FIRST), |&pass| Pipeline { stages, microbatches }.after(stage, pass));
        passes.map(|pass| format!("{}{}", &pass.name()[..1], pass.microbatch)).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn stages_warm_up_alternate_and_drain() {
        assert_eq!(order(3, 4, 0), "f0 f1 f2 b0 f3 b1 b2 b3");
        assert_eq!(order(3, 4, 2), "f0 b0 f1 b1 f2 b2 f3 b3");
        assert_eq!(order(8, 2, 1), "f0 f1 b0 b1");
    }

    #[test]
    fn equal_stages_leave_a_bubble_of_one_less_than_their_number() {
        for (stages, microbatches) in [(1, 1), (4, 8), (8, 3)] {
            let seconds =
                Pipeline { stages, microbatches }.makespan(|_, pass| if pass.is_backward { 2.0 } else { 1.0 });
            assert_eq!(seconds, f64::from(3 * (microbatches + stages - 1)));
        }
    }
}
