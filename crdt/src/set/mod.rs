//! A set in which an addition beats a concurrent removal.

mod adds;

use std::borrow::Borrow;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::hash::Hash;

use self::adds::Adds;
use crate::causal::Context;
use crate::causal::ops::{Change, Op, delta_of_ops, read_element};
use crate::encoding::{Format, Reader, Writer, ensure};
use crate::{ApplyError, Crdt, DecodeError, EditError, Element, PeerId};

/// An observed-remove set: a removal undoes only the additions that it saw.
///
/// ```
/// use syncline_crdt::{OrSet, PeerId};
///
/// let (mut ada, mut bob) = (OrSet::new(PeerId::new(1)), OrSet::new(PeerId::new(2)));
/// ada.insert("tea".to_owned())?;
/// bob.merge(&ada);
/// bob.remove("tea")?;
/// ada.insert("tea".to_owned())?; // Bob has not seen this one.
/// bob.merge(&ada);
/// assert!(bob.contains("tea"));
/// # Ok::<(), syncline_crdt::EditError>(())
/// ```
#[derive(Clone, Debug)]
pub struct OrSet<T> {
    context: Context<Edit<T>>,
    elements: HashMap<T, Adds>,
}

/// Additions to an [`OrSet`] and removals from it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SetDelta<T>(Vec<Op<Edit<T>>>);

delta_of_ops!(SetDelta, Format::SET_DELTA);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Edit<T> {
    adds: bool,
    element: T,
}

impl<T: Element> Change for Edit<T> {
    fn write(&self, writer: &mut Writer) {
        writer.byte(self.adds.into());
        writer.bytes(&self.element.to_bytes());
    }

    fn read(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        let kind = reader.byte()?;
        ensure(kind <= 1, "a set operation is unknown")?;
        Ok(Self { adds: kind == 1, element: read_element(reader)? })
    }
}

impl<T: Element + Eq + Hash> OrSet<T> {
    /// An empty set that edits as `peer`.
    pub fn new(peer: PeerId) -> Self {
        Self { context: Context::new(peer), elements: HashMap::new() }
    }

    /// How many elements it has.
    pub fn len(&self) -> usize {
        self.elements.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.elements.is_empty()
    }

    /// Whether it has `element`.
    pub fn contains<Q: Eq + Hash + ?Sized>(&self, element: &Q) -> bool
    where
        T: Borrow<Q>,
    {
        self.elements.contains_key(element)
    }

    /// The elements, in an order that differs between replicas.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.elements.keys()
    }

    /// Adds an element, and returns whether it was absent. Adding one that is present is an edit
    /// too: it outlives a concurrent removal.
    pub fn insert(&mut self, element: T) -> Result<bool, EditError> {
        let entry = self.elements.entry(element);
        let seen = match &entry {
            Entry::Occupied(present) => Some(present.get()),
            Entry::Vacant(_) => None,
        };
        let was_absent = seen.is_none();
        let id = self.context.author(|| {
            let edit = Edit { adds: true, element: entry.key().clone() };
            (seen.into_iter().flat_map(Adds::iter).collect(), edit)
        })?;
        entry.insert_entry(Adds::of(id));
        Ok(was_absent)
    }

    /// Removes an element, and returns whether it was present. If not, this is no edit.
    pub fn remove<Q: Eq + Hash + ?Sized>(&mut self, element: &Q) -> Result<bool, EditError>
    where
        T: Borrow<Q>,
    {
        let Some((key, seen)) = self.elements.get_key_value(element) else { return Ok(false) };
        self.context
            .author(|| (seen.iter().collect(), Edit { adds: false, element: key.clone() }))?;
        self.elements.remove(element);
        Ok(true)
    }

    /// Takes in all the edits that `other` knows. Returns whether any was new.
    pub fn merge(&mut self, other: &Self) -> bool {
        self.elements.retain(|element, adds| {
            let is_kept = |id| other.elements.get(element).is_some_and(|adds| adds.contains(id));
            adds.retain(|id| !other.context.has_seen(id) || is_kept(id));
            !adds.is_empty()
        });
        for (element, adds) in &other.elements {
            for id in adds.iter().filter(|id| !self.context.has_seen(*id)) {
                self.elements.entry(element.clone()).or_default().insert(id);
            }
        }
        self.context.merge(&other.context)
    }

    fn integrate(&mut self, op: &Op<Edit<T>>) {
        let mut entry = match self.elements.entry(op.change.element.clone()) {
            Entry::Occupied(present) => present,
            absent => absent.insert_entry(Adds::default()),
        };
        op.supersedes.iter().for_each(|id| entry.get_mut().remove(*id));
        if op.change.adds {
            entry.get_mut().insert(op.id);
        } else if entry.get().is_empty() {
            entry.remove();
        }
    }
}

impl<T: Element + Eq + Hash> Crdt for OrSet<T> {
    type Delta = SetDelta<T>;

    fn new(peer: PeerId) -> Self {
        Self::new(peer)
    }

    fn record<R>(&mut self, edit: impl FnOnce(&mut Self) -> R) -> (R, SetDelta<T>) {
        let enclosing = self.context.begin_recording();
        (edit(self), SetDelta(self.context.end_recording(enclosing)))
    }

    fn check(&self, delta: &SetDelta<T>) -> Result<(), ApplyError> {
        self.context.check(&delta.0)
    }

    fn apply(&mut self, delta: &SetDelta<T>) -> Result<(), ApplyError> {
        self.check(delta)?;
        for op in &delta.0 {
            if self.context.see(op.id) {
                self.integrate(op);
            }
        }
        Ok(())
    }

    fn encode(&self) -> Vec<u8> {
        let mut live: Vec<_> = self
            .elements
            .iter()
            .flat_map(|(element, adds)| adds.iter().map(move |id| (id, element)))
            .collect();
        live.sort_unstable_by_key(|(id, _)| (id.peer, id.counter));
        self.context.save(&Format::SET_SNAPSHOT, live.into_iter(), |element, writer| {
            writer.bytes(&element.to_bytes())
        })
    }

    fn decode(peer: PeerId, bytes: &[u8]) -> Result<Self, DecodeError> {
        let mut elements = HashMap::<T, Adds>::new();
        let context = Context::load(&Format::SET_SNAPSHOT, peer, bytes, |id, reader| {
            elements.entry(read_element(reader)?).or_default().insert(id);
            Ok(())
        })?;
        Ok(Self { context, elements })
    }

    fn clock(&self) -> u64 {
        self.context.clock
    }

    fn advance_clock(&mut self, at_least: u64) {
        self.context.clock = self.context.clock.max(at_least);
    }
}
