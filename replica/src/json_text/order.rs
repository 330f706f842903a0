//! JSON values as bytes that sort as the values do.

use smallvec::SmallVec;

use super::number::Decimal;
use super::{items, members, string};

/// The values of some fields. No value's bytes are the start of another's.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Order(SmallVec<[u8; 16]>);

/// A value's first byte. Its high half is the type.
mod tag {
    pub(super) const END: u8 = 0;
    pub(super) const NULL: u8 = 0x10;
    pub(super) const FALSE: u8 = 0x20;
    pub(super) const TRUE: u8 = 0x21;
    pub(super) const NEGATIVE: u8 = 0x30;
    pub(super) const ZERO: u8 = 0x31;
    pub(super) const POSITIVE: u8 = 0x32;
    pub(super) const STRING: u8 = 0x40;
    pub(super) const ARRAY: u8 = 0x50;
    pub(super) const OBJECT: u8 = 0x60;
}

impl Order {
    pub(crate) fn of(json: &str) -> Self {
        let mut order = Self::default();
        order.write(json);
        order
    }

    pub(crate) fn push(&mut self, json: &str, is_descending: bool) {
        let start = self.0.len();
        self.write(json);
        self.invert(start, is_descending);
    }

    pub(crate) fn has_type_of(&self, other: &Self) -> bool {
        self.0.first().map(|tag| tag >> 4) == other.0.first().map(|tag| tag >> 4)
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    /// Its start, which is quick to sort by.
    pub(crate) fn lead(&self) -> u128 {
        u128::from_be_bytes(std::array::from_fn(|at| self.0.get(at).copied().unwrap_or(0)))
    }

    fn write(&mut self, json: &str) {
        if let Some(text) = string(json) {
            // UTF-8 has no 255, so this leaves 0 for the end.
            self.0.push(tag::STRING);
            self.0.extend(text.bytes().map(|byte| byte + 1));
            return self.0.push(tag::END);
        }
        if let Some(number) = Decimal::read(json) {
            return self.write_number(&number);
        }
        match json.bytes().next() {
            Some(b'[') => {
                self.0.push(tag::ARRAY);
                items(json).for_each(|item| self.write(item));
            }
            Some(b'{') => {
                // Of a repeated member the last counts, as it does for rules.
                let mut members = Vec::from_iter(members(json));
                members.reverse();
                members.sort_by_key(|(name, _)| *name);
                members.dedup_by_key(|(name, _)| *name);
                self.0.push(tag::OBJECT);
                members.into_iter().flat_map(<[_; 2]>::from).for_each(|part| self.write(part));
            }
            Some(b't') => return self.0.push(tag::TRUE),
            Some(b'f') => return self.0.push(tag::FALSE),
            _ => return self.0.push(tag::NULL),
        }
        self.0.push(tag::END);
    }

    fn write_number(&mut self, number: &Decimal<'_>) {
        if number.digits().next().is_none() {
            return self.0.push(tag::ZERO);
        }
        self.0.push(if number.is_negative { tag::NEGATIVE } else { tag::POSITIVE });
        let start = self.0.len();
        self.0.extend_from_slice(&(number.power ^ i32::MIN).to_be_bytes());
        number.digits().for_each(|digit| self.0.push(digit + 1));
        self.0.push(tag::END);
        self.invert(start, number.is_negative);
    }

    fn invert(&mut self, start: usize, is_wanted: bool) {
        self.0[start..].iter_mut().filter(|_| is_wanted).for_each(|byte| *byte = !*byte);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_sort_by_type_and_then_exactly() {
        let rising = r#"null false true -1e400 -10 -9.5 -9=-9.0 -0.01 0=-0=0.0e7 1e-400 0.01=1e-2=0.10E-1 0.1 1=1.00=10e-1 1.05 1.5 10 100=1e+2
            9007199254740992 9007199254740993 "" "\u0000" "\n" "a" "a\"" "ab" "é" "😀" [] [null] [1]=[1.0] [1,2] [2] {} {"a":1,"b":2}={"b":2,"a":1}={"a":0,"b":2,"a":1}"#;
        let values = Vec::from_iter(
            rising
                .split_whitespace()
                .zip(0..)
                .flat_map(|(equal, rank)| equal.split('=').map(move |it| (it, rank))),
        );
        let descending = |json| {
            let mut order = Order::default();
            order.push(json, true);
            order
        };
        for (one, rank) in &values {
            for (other, other_rank) in &values {
                assert_eq!(
                    Order::of(one).cmp(&Order::of(other)),
                    i32::cmp(rank, other_rank),
                    "{one} {other}"
                );
                assert_eq!(
                    descending(one).cmp(&descending(other)),
                    other_rank.cmp(rank),
                    "{one} {other}"
                );
            }
        }
    }
}
