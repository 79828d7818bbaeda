//! Where things are among the parts of the network, and where an event is going.

const INDEX_BITS: u32 = 24;
const PART_BITS: u32 = 6;
const ROLE_SHIFT: u32 = INDEX_BITS + PART_BITS;

pub const MOST_PARTS: usize = 1 << PART_BITS;
/// Of ports, and of senders and of receivers, in one part.
pub const MOST_IN_A_PART: usize = 1 << INDEX_BITS;

/// A part, and a position among its ports or among its ends of connections.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Site(pub u32);

impl Site {
    #[inline(always)]
    pub fn new(part: usize, index: usize) -> Self {
        Self((part as u32) << INDEX_BITS | index as u32)
    }

    #[inline(always)]
    pub fn part(self) -> usize {
        (self.0 >> INDEX_BITS) as usize % MOST_PARTS
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        self.0 as usize % MOST_IN_A_PART
    }
}

/// What an event is to its [`Site`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// A packet that leaves by this port.
    Egress,
    /// A packet that has come in by this port, and whose next hop is not chosen yet.
    Ingress,
    /// A packet or a timer for this end of a connection.
    End,
    /// News for this port itself.
    Port,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Target(pub u32);

impl Target {
    #[inline(always)]
    pub fn new(role: Role, site: Site) -> Self {
        Self((role as u32) << ROLE_SHIFT | site.0)
    }

    /// For an event that never leaves its part.
    #[inline(always)]
    pub fn local(role: Role, index: usize) -> Self {
        Self::new(role, Site::new(0, index))
    }

    #[inline(always)]
    pub fn is(self, role: Role) -> bool {
        self.0 >> ROLE_SHIFT == role as u32
    }

    #[inline(always)]
    pub fn site(self) -> Site {
        Site(self.0 % (1 << ROLE_SHIFT))
    }

    #[inline(always)]
    pub fn index(self) -> usize {
        self.site().index()
    }

    /// The index of an egress, and past any port's for the other roles, so that one check of bounds tells them apart.
    #[inline(always)]
    pub fn egress(self) -> usize {
        (self.0 & !Site::new(MOST_PARTS - 1, 0).0) as usize
    }
}

/// Some of the parts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct PartSet(u64);

impl PartSet {
    #[inline(always)]
    pub fn insert(&mut self, part: usize) {
        self.0 |= 1 << part;
    }

    pub fn contains(self, part: usize) -> bool {
        self.0 >> part & 1 != 0
    }

    pub fn add_all(&mut self, other: Self) {
        self.0 |= other.0;
    }

    pub fn len(self) -> usize {
        self.0.count_ones() as usize
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// From the highest down if `top`, or else from the lowest up.
    pub fn iter_from(self, top: bool) -> impl Iterator<Item = usize> {
        let (bits, flip) = if top { (self.0.reverse_bits(), MOST_PARTS - 1) } else { (self.0, 0) };
        Self(bits).iter().map(move |part| part ^ flip)
    }

    /// From the lowest up.
    pub fn iter(self) -> impl Iterator<Item = usize> + Clone {
        let rests = std::iter::successors(Some(self.0), |rest| Some(rest & rest.wrapping_sub(1)));
        rests.take_while(|&rest| rest != 0).map(|rest| rest.trailing_zeros() as usize)
    }
}
