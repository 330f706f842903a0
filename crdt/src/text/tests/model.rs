//! RGA as it is defined: a tree of single characters, walked depth first.

use std::collections::BTreeMap;

use super::Splice;
use crate::PeerId;
use crate::id::Id;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Character {
    pub id: Id,
    pub origin: Option<Id>,
    /// None once deleted.
    pub letter: Option<char>,
    pub deleted: Option<Id>,
}

pub struct Model {
    peer: PeerId,
    pub clock: u64,
    characters: BTreeMap<Id, Character>,
    /// The same characters in document order.
    order: Vec<Id>,
}

impl Model {
    pub fn new(peer: PeerId) -> Self {
        Self { peer, clock: 0, characters: BTreeMap::new(), order: Vec::new() }
    }

    /// Edits, and returns the new state of each character touched.
    pub fn splice(&mut self, (pos, delete, text): &Splice) -> Vec<Character> {
        let visible: Vec<_> =
            self.in_order().filter(|character| character.deleted.is_none()).collect();
        let mut touched = Vec::new();
        for &character in &visible[*pos..pos + delete] {
            touched.push(Character { letter: None, deleted: Some(self.tick()), ..character });
        }
        let mut origin = pos.checked_sub(1).map(|before| visible[before].id);
        for letter in text.chars() {
            let id = self.tick();
            touched.push(Character { id, origin, letter: Some(letter), deleted: None });
            origin = Some(id);
        }
        self.merge(&touched);
        touched
    }

    pub fn merge(&mut self, touched: &[Character]) {
        for character in touched {
            self.clock = self.clock.max(character.deleted.unwrap_or(character.id).counter);
            let known = self.characters.entry(character.id).or_insert(*character);
            known.letter = known.letter.and(character.letter);
            known.deleted = known.deleted.into_iter().chain(character.deleted).min();
        }
        if self.order.len() < self.characters.len() {
            self.walk();
        }
    }

    pub fn in_order(&self) -> impl Iterator<Item = Character> {
        self.order.iter().map(|id| self.characters[id])
    }

    fn tick(&mut self) -> Id {
        self.clock += 1;
        Id::new(self.clock, self.peer)
    }

    fn walk(&mut self) {
        let mut children = BTreeMap::<_, Vec<_>>::new();
        for character in self.characters.values() {
            children.entry(character.origin).or_default().push(character.id);
        }
        // Children are listed by ascending id, so a stack visits the greatest first.
        let mut stack = children.remove(&None).unwrap_or_default();
        self.order.clear();
        while let Some(id) = stack.pop() {
            self.order.push(id);
            stack.extend(children.remove(&Some(id)).unwrap_or_default());
        }
    }
}
