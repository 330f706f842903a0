//! JSON numbers as decimals, so that none is rounded.

use std::collections::BTreeMap;

use syncline_wire::native::Json;

/// A sum is written out in full, so its digits stay this near the point. Every `f64` fits.
const FARTHEST: i32 = 400;

pub(crate) struct Decimal<'a> {
    pub(crate) is_negative: bool,
    /// The power of ten of its first digit that is not 0.
    pub(crate) power: i32,
    /// From that digit to the last that is not 0, perhaps with the point among them.
    significand: &'a str,
}

impl<'a> Decimal<'a> {
    /// `None` for any other JSON.
    pub(crate) fn read(json: &'a str) -> Option<Self> {
        let unsigned = json.strip_prefix('-').unwrap_or(json);
        unsigned.bytes().next().filter(u8::is_ascii_digit)?;
        let (written, exponent) = unsigned
            .split_at(unsigned.bytes().position(|it| it | 32 == b'e').unwrap_or(unsigned.len()));
        let beyond = if exponent.contains('-') { i32::MIN } else { i32::MAX };
        let exponent = exponent.get(1..).map_or(0, |it| it.parse().unwrap_or(beyond));
        let point = written.bytes().position(|it| it == b'.').unwrap_or(written.len()) as i32;
        let first = (written.len() - written.trim_start_matches(['0', '.']).len()) as i32;
        let power = exponent.saturating_add(point - first - i32::from(first < point));
        Some(Self {
            is_negative: unsigned.len() < json.len(),
            power,
            significand: written.trim_matches(['0', '.']),
        })
    }

    /// Zero has none.
    pub(crate) fn digits(&self) -> impl Iterator<Item = u8> {
        self.significand.bytes().filter(u8::is_ascii_digit).map(|digit| digit - b'0')
    }
}

/// A sum from which a number can be taken out again.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sum {
    /// For each power of ten, the sum of the digits there.
    columns: BTreeMap<i32, i64>,
    outliers: i64,
}

impl Sum {
    /// `times` is 1 or -1. What is no number adds nothing.
    pub(crate) fn add(&mut self, json: &str, times: i64) {
        let Some(number) = Decimal::read(json).filter(|it| it.digits().next().is_some()) else {
            return;
        };
        if number.power > FARTHEST
            || i64::from(number.power) - (number.digits().count() as i64) < i64::from(-FARTHEST - 1)
        {
            self.outliers += times;
            return;
        }
        let sign = if number.is_negative { -times } else { times };
        for (digit, power) in number.digits().zip((-FARTHEST..=number.power).rev()) {
            *self.columns.entry(power).or_default() += sign * i64::from(digit);
        }
    }

    pub(crate) fn total(&self) -> Json {
        let positive = || self.written(1);
        let total = (self.outliers == 0)
            .then(|| positive().or_else(|| Some(format!("-{}", self.written(-1)?))));
        total.flatten().map_or_else(Json::null, |total| Json::from_own(&total))
    }

    /// The sum times a sign, unless that is negative.
    fn written(&self, sign: i64) -> Option<String> {
        let lowest = self.columns.keys().next().map_or(0, |power| 0.min(*power));
        let highest = self.columns.keys().next_back().map_or(0, |power| 0.max(*power));
        let (mut backwards, mut carry) = (String::new(), 0);
        for power in lowest..=highest {
            let column = carry + sign * self.columns.get(&power).unwrap_or(&0);
            backwards.extend((power == 0).then_some('.'));
            backwards.push(char::from(b'0' + column.rem_euclid(10) as u8));
            carry = column.div_euclid(10);
        }
        let padded = format!("{carry}{}", String::from_iter(backwards.chars().rev()));
        let trimmed = padded.trim_matches('0');
        let zero = if trimmed.starts_with('.') { "0" } else { "" };
        (carry >= 0).then(|| format!("{zero}{}", trimmed.trim_end_matches('.')))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_are_exact() {
        for (numbers, total) in [
            ("", "0"),
            ("0.1 0.2", "0.3"),
            ("9007199254740993 1", "9007199254740994"),
            ("1e2 -100.5 null \"7\"", "-0.5"),
            ("990 10 0e999", "1000"),
            ("1.25E+21 1e-3", "1250000000000000000000.001"),
            ("-5 5.0", "0"),
            ("1 1e401", "null"),
            ("1 1e-99999999999", "null"),
        ] {
            let mut sum = Sum::default();
            numbers.split(' ').for_each(|number| sum.add(number, 1));
            assert_eq!(sum.total().as_str(), total, "{numbers}");
            numbers.split(' ').for_each(|number| sum.add(number, -1));
            assert_eq!(sum.total().as_str(), "0", "{numbers}");
        }
    }
}
