//! Sets, registers and maps. Each is a [`Store`] of the writes that nothing has superseded, read
//! in its own way.

mod catch_up;
mod map;
mod parts;
mod rebase;
mod register;
mod revert;
mod set;
mod store;
mod writes;

pub use map::{LwwMap, MapDelta};
pub use register::{LwwRegister, LwwRegisterDelta, MvRegister, MvRegisterDelta};
pub use set::{OrSet, SetDelta};
use store::Store;

/// Implements [`Crdt`](crate::Crdt) for a struct whose one field is a [`Store`].
macro_rules! crdt_of_store {
    ([$($generics:tt)*] $name:ty, $delta:ident<$($param:ident),*>, $snapshot:expr) => {
        impl<$($generics)*> $crate::rebase::Rebase for $name {
            fn has_passed(&self, delta: &Self::Delta) -> bool {
                self.0.has_passed(&delta.0)
            }

            fn withdraw(delta: &Self::Delta, _: i128, cause: $crate::rebase::Cause, withdrawn: &mut $crate::rebase::Withdrawn) {
                $crate::keyed::rebase::withdraw(&delta.0, cause, withdrawn);
            }

            fn rebase(
                delta: &mut Self::Delta,
                _: i128,
                withdrawn: &mut $crate::rebase::Withdrawn,
            ) -> Result<(), $crate::rebase::Cause> {
                $crate::keyed::rebase::rebase(&mut delta.0, withdrawn);
                Ok(())
            }
        }

        impl<$($generics)*> $crate::Crdt for $name {
            type Delta = $delta<$($param),*>;
            type Version = $crate::Version;

            fn new(peer: $crate::PeerId) -> Self {
                Self(Store::new(peer))
            }

            fn peer(&self) -> $crate::PeerId {
                self.0.peer
            }

            fn version(&self) -> $crate::Version {
                self.0.latest.clone().into()
            }

            fn delta_since(&self, version: &$crate::Version) -> Self::Delta {
                $delta(self.0.since(version))
            }

            fn record<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, Self::Delta) {
                let enclosing = self.0.recording.begin();
                (edit(self), $delta(self.0.recording.end(enclosing)))
            }

            fn check(&self, delta: &Self::Delta) -> Result<(), $crate::ApplyError> {
                self.0.check(&delta.0)
            }

            fn apply(&mut self, delta: &Self::Delta) -> Result<(), $crate::ApplyError> {
                self.0.apply(&delta.0)
            }

            fn encode(&self) -> Vec<u8> {
                $snapshot.save(&self.0.since(&$crate::Version::default()))
            }

            fn decode(peer: $crate::PeerId, bytes: &[u8]) -> Result<Self, $crate::DecodeError> {
                let mut store = Store::new(peer);
                store.apply(&$snapshot.load::<Vec<_>>(bytes)?).map_err(|_| $crate::encoding::INCOHERENT)?;
                Ok(Self(store))
            }

            fn clock(&self) -> u64 {
                self.0.clock
            }

            fn advance_clock(&mut self, at_least: u64) {
                self.0.clock = self.0.clock.max(at_least);
            }
        }
    };
}
use crdt_of_store;
