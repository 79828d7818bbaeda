//! Dense indices, one type for each kind of thing.

macro_rules! id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// The id at this position.
            #[inline]
            pub const fn new(index: usize) -> Self {
                Self(index as u32)
            }

            /// The position, for indexing a table.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }
    };
}

id!(
    /// A host, counted rack by rack.
    HostId
);
id!(
    /// A host or a router. Hosts come first, so a host has the same index as a node.
    NodeId
);
id!(
    /// One direction of a cable.
    LinkId
);
id!(
    /// The hosts under one router.
    RackId
);
id!(
    /// The slot of a flow in progress. It may be used again as soon as the flow has ended.
    FlowId
);

impl HostId {
    /// In results only: both ends of a flow that the run ended before placing.
    pub(crate) const NOWHERE: Self = Self(u32::MAX);

    /// This host as a node.
    #[inline]
    pub const fn node(self) -> NodeId {
        NodeId(self.0)
    }
}

impl LinkId {
    /// The other direction of the same cable.
    #[inline]
    pub const fn reverse(self) -> Self {
        Self(self.0 ^ 1)
    }
}
