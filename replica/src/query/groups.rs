//! Counts and sums, kept up by adding and taking out each match's share.

use std::collections::BTreeSet;

use foldhash::HashMap;
use syncline_wire::native::Json;

use super::window::Window;
use super::{Group, ListChange, Query};
use crate::json_text::Order;
use crate::json_text::number::Sum;

/// What one match gives to a group: the group's value, and one for each sum.
#[derive(Debug)]
pub(super) struct Share(pub(super) Json, pub(super) Vec<Json>);

#[derive(Debug)]
pub(super) struct Groups {
    fields: Vec<String>,
    /// Whether all matches are one group, which is there even without any.
    is_total: bool,
    tallies: HashMap<Order, Tally>,
    touched: BTreeSet<Order>,
    pub(super) window: Window<Order, Group>,
}

#[derive(Debug)]
struct Tally {
    value: Json,
    count: usize,
    sums: Vec<Sum>,
}

impl Groups {
    pub(super) fn new(query: &Query) -> Self {
        let (fields, (tallies, touched)) = (query.sums.clone(), Default::default());
        let is_total = query.group.is_none() && !fields.is_empty();
        let mut groups = Self { fields, is_total, tallies, touched, window: Window::new(None) };
        if is_total {
            groups.add(&Share(Json::null(), vec![Json::null(); query.sums.len()]), 0);
        }
        groups
    }

    /// `times` is 1, 0 or -1.
    pub(super) fn add(&mut self, Share(value, numbers): &Share, times: i8) {
        let order = Order::of(value.as_str());
        let new =
            || Tally { value: value.clone(), count: 0, sums: vec![Sum::default(); numbers.len()] };
        let tally = self.tallies.entry(order.clone()).or_insert_with(new);
        tally.count = tally.count.saturating_add_signed(times.into());
        tally
            .sums
            .iter_mut()
            .zip(numbers)
            .for_each(|(sum, number)| sum.add(number.as_str(), times.into()));
        if tally.count == 0 && !self.is_total {
            self.tallies.remove(&order);
        }
        self.touched.insert(order);
    }

    pub(super) fn changes(&mut self) -> Vec<ListChange<Group>> {
        let ranks = |order: Order| {
            (Some(order.clone()), Some(order).filter(|it| self.tallies.contains_key(it)))
        };
        self.window.update(
            std::mem::take(&mut self.touched).into_iter().map(ranks).collect(),
            |order| {
                let Tally { value, count, sums } = &self.tallies[order];
                Group {
                    value: value.clone(),
                    count: *count,
                    sums: self.fields.iter().cloned().zip(sums.iter().map(Sum::total)).collect(),
                }
            },
        )
    }
}
