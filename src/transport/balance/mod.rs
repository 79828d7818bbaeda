//! Load balancing: how a switch chooses among the next hops that are equally short.

pub(super) mod adaptive;
pub(super) mod flowlet;
pub(super) mod spray;

use crate::model::{Bytes, HostId, LinkId, NodeId, Rate, Time};

/// One switch's choice of next hop, in packet mode.
pub trait Balancer: Send {
    /// Returns the position in `next_hops` of the link that `packet` takes. There are two at least, and all work.
    ///
    /// A position past the last ends the run with an error that names the balancer.
    fn choose(&mut self, packet: &Packet, next_hops: &NextHops) -> usize;
}

/// What a balancer is told of the switch that it is made for.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Switch {
    /// Which one it is.
    pub node: NodeId,
    /// For the balancer's own random choices. It follows the scenario's seed, and differs from switch to switch.
    pub seed: u64,
}

/// What a switch sees of a packet. To test a balancer, change the fields of the default.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Packet {
    /// When it arrived.
    pub now: Time,
    /// A hash that is the same for all the packets that one end of a connection sends.
    pub flow: u64,
    /// Where it is going.
    pub destination: HostId,
    /// Its bytes on the wire.
    pub size: Bytes,
    /// Whether it carries payload, unlike an ACK or a trimmed packet.
    pub is_data: bool,
}

/// A port that a packet may leave by, as it is now.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct NextHop {
    /// The port's link.
    pub link: LinkId,
    /// What the port has yet to send, in all classes, with the rest of the packet on the wire.
    pub queue: Bytes,
    /// The link's present wire rate.
    pub rate: Rate,
    /// Whether priority flow control has paused any of its classes.
    pub is_paused: bool,
}

/// The ports that lead on along a shortest path. For one destination they keep their order until a link fails or returns.
pub struct NextHops<'a> {
    count: usize,
    look: &'a dyn Fn(usize) -> NextHop,
}

impl<'a> NextHops<'a> {
    /// `look` gives the port at a position. It is called only for the ports that a balancer asks about.
    pub fn new(count: usize, look: &'a dyn Fn(usize) -> NextHop) -> Self {
        Self { count, look }
    }

    /// How many there are.
    pub fn count(&self) -> usize {
        self.count
    }

    /// The one at `position`, which is below [`count`](Self::count).
    pub fn get(&self, position: usize) -> NextHop {
        (self.look)(position)
    }

    /// All of them, in order.
    pub fn iter(&self) -> impl Iterator<Item = NextHop> {
        (0..self.count).map(self.look)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::NoSettings;

    /// What `balancer` picks for each of `packets`, among ports with these queues and rates in Gbit/s.
    fn choices(
        balancer: &mut impl Balancer,
        ports: &[(u64, f64)],
        packets: impl Iterator<Item = Packet>,
    ) -> Vec<usize> {
        let look = |position: usize| NextHop {
            link: LinkId::new(position),
            queue: Bytes::new(ports[position].0),
            rate: Rate::from_bits_per_sec(ports[position].1 * 1e9),
            is_paused: false,
        };
        packets.map(|packet| balancer.choose(&packet, &NextHops::new(ports.len(), &look))).collect()
    }

    #[test]
    fn spraying_deals_a_flow_to_every_port_in_each_round_whatever_comes_between() {
        let mut spray = spray::Spray::new(&NoSettings {}, &Switch::default()).unwrap();
        let packets = (0..600).map(|number| Packet { flow: number % 3, ..Packet::default() });
        let of_data = Vec::from_iter(choices(&mut spray, &[(0, 1.0); 5], packets).into_iter().step_by(3));
        assert!(of_data.chunks(5).all(|round| (0..5).all(|port| round.contains(&port))), "{of_data:?}");
        assert!(of_data.chunks(5).any(|round| round != &of_data[..5]), "{of_data:?}");
    }

    #[test]
    fn adaptive_routing_takes_the_queue_that_is_soonest_sent_or_one_within_its_margin() {
        let mut adaptive = adaptive::Adaptive::new(&adaptive::Settings::default(), &Switch::default()).unwrap();
        let ports = [(3000, 1.0), (8000, 4.0), (2100, 1.0), (1000, 0.1)];
        let picked = choices(
            &mut adaptive,
            &ports,
            std::iter::repeat_n(Packet { size: Bytes::new(100), ..Packet::default() }, 1000),
        );
        assert_eq!([0, 1, 2, 3].map(|port| picked.iter().filter(|&&choice| choice == port).count()), [0, 750, 250, 0]);
    }

    #[test]
    fn a_flowlet_keeps_its_port_until_a_gap() {
        let mut flowlet = flowlet::Flowlet::new(&flowlet::Settings::default(), &Switch::default()).unwrap();
        for (micros_apart, ports_used) in [(500, 1), (501, 4)] {
            let packet = |number| Packet {
                now: Time::from_micros(number * micros_apart),
                flow: micros_apart,
                ..Packet::default()
            };
            let picked = choices(&mut flowlet, &[(0, 1.0); 4], (0..100).map(packet));
            assert_eq!(std::collections::BTreeSet::from_iter(picked).len(), ports_used);
        }
    }
}
