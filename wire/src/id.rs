//! Numeric identifiers. Each is exact over the whole of `u64`.

use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(u64);

        impl $name {
            /// Wraps a number.
            pub const fn new(number: u64) -> Self {
                Self(number)
            }

            /// The number.
            pub const fn get(self) -> u64 {
                self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

number! {
    /// A place in the history of a graph or a room. Every accepted change advances it.
    Epoch
}

number! {
    /// A producer's short handle for a node. It may be reused; a [`Key`](crate::Key) is stable.
    NodeId
}

number! {
    /// One endpoint of a link.
    PeerId
}

impl Epoch {
    /// The epoch before any change.
    pub const ZERO: Self = Self(0);

    /// The epoch after `changes` more changes, if there is one.
    pub fn checked_add(self, changes: u64) -> Option<Self> {
        self.0.checked_add(changes).map(Self)
    }
}
