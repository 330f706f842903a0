//! A set in which an addition beats a concurrent removal.

use std::borrow::Borrow;
use std::hash::Hash;

use super::parts::Piece;
use super::{Store, crdt_of_store};
use crate::encoding::{Format, list_delta};
use crate::{EditError, Element};

/// An observed-remove set: a removal undoes only the additions that it saw.
///
/// ```
/// use syncline_crdt::{Crdt, OrSet, PeerId};
///
/// let mut ada = OrSet::new(PeerId::new(1));
/// ada.insert("tea".to_owned())?;
/// let mut bob = ada.fork(PeerId::new(2));
/// bob.remove("tea")?;
/// ada.insert("tea".to_owned())?; // Bob has not seen this one.
/// bob.merge(&ada)?;
/// assert!(bob.contains("tea"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct OrSet<T>(pub(super) Store<T, ()>);

/// Additions to an [`OrSet`] and removals from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetDelta<T>(pub(super) Vec<Piece<T, ()>>);

list_delta!(SetDelta<T>, Format::SET_DELTA);
crdt_of_store!([T: Element + Eq + Hash] OrSet<T>, SetDelta<T>, Format::SET_SNAPSHOT);

impl<T> SetDelta<T> {
    /// The elements that it adds or removes. One from [`delta_since`](crate::Crdt::delta_since) does not
    /// name what it removes, and gives `None`.
    pub fn elements(&self) -> Option<Vec<&T>> {
        self.0
            .iter()
            .map(|piece| if let Piece::Op(op) = piece { Some(&op.key) } else { None })
            .collect()
    }
}

impl<T: Element + Eq + Hash> OrSet<T> {
    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.0.keys.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.0.keys.is_empty()
    }

    /// Whether it has `element`.
    pub fn contains<Q: Eq + Hash + ?Sized>(&self, element: &Q) -> bool
    where
        T: Borrow<Q>,
    {
        self.0.keys.contains_key(element)
    }

    /// The elements, in an order that differs between replicas.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.keys.keys()
    }

    /// Adds an element, and returns whether it was absent. Adding one that is present is an edit
    /// too: it outlives a concurrent removal.
    pub fn insert(&mut self, element: T) -> Result<bool, EditError> {
        Ok(!self.0.write(element, Some(()))?)
    }

    /// Removes an element, and returns whether it was present. If not, this is no edit.
    pub fn remove<Q: Eq + Hash + ?Sized>(&mut self, element: &Q) -> Result<bool, EditError>
    where
        T: Borrow<Q>,
    {
        let present = self.0.keys.get_key_value(element).map(|(element, _)| element.clone());
        present.map_or(Ok(false), |element| self.0.write(element, None))
    }
}
