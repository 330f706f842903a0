//! Single values.

use std::borrow::Cow;

use super::parts::Piece;
use super::{Store, crdt_of_store};
use crate::encoding::{Format, Reader, Writer, list_delta};
use crate::id::Id;
use crate::{EditError, Element, Stamp};

/// A last-writer-wins register.
///
/// A write supersedes the writes that it saw, whatever their stamps. Stamps only choose among
/// concurrent writes, so one from the future cannot lock the register.
///
/// ```
/// use syncline_crdt::{Crdt, HybridClock, LwwRegister, PeerId};
///
/// let (ada, bob) = (PeerId::new(1), PeerId::new(2));
/// let mut at_ada = LwwRegister::new(ada);
/// at_ada.set(true, HybridClock::new(ada).tick(1 << 60)?)?;
/// let mut at_bob = at_ada.fork(bob);
/// at_bob.set(false, HybridClock::new(bob).tick(1_000)?)?;
/// at_ada.merge(&at_bob)?;
/// assert_eq!(at_ada.get(), Some(&false));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct LwwRegister<T>(Store<(), Stamped<T>>);

/// Writes to an [`LwwRegister`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LwwRegisterDelta<T>(Vec<Piece<(), Stamped<T>>>);

list_delta!(LwwRegisterDelta<T>, Format::REGISTER_DELTA);
crdt_of_store!([T: Element] LwwRegister<T>, LwwRegisterDelta<T>, Format::REGISTER_SNAPSHOT);

impl<T: Element> LwwRegister<T> {
    /// The value, if it was ever written.
    pub fn get(&self) -> Option<&T> {
        Stamped::winner(self.0.writes(&())).map(|write| &write.value)
    }

    /// The stamp of that value.
    pub fn stamp(&self) -> Option<Stamp> {
        Stamped::winner(self.0.writes(&())).map(|write| write.stamp)
    }

    /// Writes a value, with a stamp from a [`HybridClock`](crate::HybridClock). Writing the
    /// current value again is an edit like any other.
    pub fn set(&mut self, value: T, stamp: Stamp) -> Result<(), EditError> {
        self.0.write((), Some(Stamped { stamp, value })).map(drop)
    }
}

/// A multi-value register: concurrent writes are all kept, until one that saw them replaces them.
#[derive(Clone, Debug)]
pub struct MvRegister<T>(Store<(), T>);

/// Writes to an [`MvRegister`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MvRegisterDelta<T>(Vec<Piece<(), T>>);

list_delta!(MvRegisterDelta<T>, Format::MULTI_VALUE_DELTA);
crdt_of_store!([T: Element] MvRegister<T>, MvRegisterDelta<T>, Format::MULTI_VALUE_SNAPSHOT);

impl<T: Element> MvRegister<T> {
    /// The concurrent values, by their writers' ids.
    pub fn values(&self) -> Vec<&T> {
        let mut writes: Vec<(Id, &T)> = self.0.writes(&()).collect();
        writes.sort_unstable_by_key(|(id, _)| (id.peer, id.counter));
        writes.into_iter().map(|(_, value)| value).collect()
    }

    /// Replaces all the values that it now has.
    pub fn set(&mut self, value: T) -> Result<(), EditError> {
        self.0.write((), Some(value)).map(drop)
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Stamped<T> {
    pub stamp: Stamp,
    pub value: T,
}

impl<T> Stamped<T> {
    /// The losers stay in force, because a later write may supersede the winner and not them.
    pub fn winner<'a>(writes: impl Iterator<Item = (Id, &'a Self)>) -> Option<&'a Self> {
        writes.max_by_key(|(id, write)| (write.stamp, *id)).map(|(_, write)| write)
    }
}

impl<T: Element> Element for Stamped<T> {
    fn to_bytes(&self) -> Cow<'_, [u8]> {
        let mut writer = Writer::with_capacity(32);
        writer.number(self.stamp.wall_micros);
        writer.number(self.stamp.logical);
        writer.peer(self.stamp.peer);
        writer.element(&self.value);
        writer.into_vec().into()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let mut reader = Reader::new(bytes);
        let stamp = Stamp {
            wall_micros: reader.number().ok()?,
            logical: reader.number().ok()?,
            peer: reader.peer().ok()?,
        };
        Some(Self { stamp, value: reader.element().ok()? }).filter(|_| reader.is_empty())
    }
}
