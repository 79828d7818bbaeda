//! The baseline: any hosts that the rule allows.

use rand::seq::SliceRandom;

use super::draft::{Draft, Side};
use super::{Job, Placement, Placer, RankPlacer, Request};
use crate::model::random::Stream;
use crate::model::{HostId, Result};
use crate::policy::View;

pub struct Random(pub Stream);

impl Placer for Random {
    fn place(&mut self, view: &View, request: &Request) -> Result<Placement> {
        let mut draft = Draft::new(request, view.topology().host_count());
        for side in Side::BOTH {
            let mut hosts: Vec<usize> = draft.vacant(side).collect();
            let (chosen, _) = hosts.partial_shuffle(&mut self.0, request.side(side).len());
            request.ends(side).zip(chosen).for_each(|(end, &mut host)| draft.put(end, host));
        }
        Ok(draft.finish())
    }
}

impl RankPlacer for Random {
    fn place_ranks(&mut self, _: &View, job: &Job) -> Result<Vec<HostId>> {
        Ok(job.hosts.clone().partial_shuffle(&mut self.0, job.ranks).0.to_vec())
    }
}
