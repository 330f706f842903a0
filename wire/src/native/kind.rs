//! The kinds of CRDT cell, and which of them a link carries.

use std::fmt;

use serde::{Deserialize, Serialize};

/// Each row is a variant, its number in protobuf, its name, and the feature of the handshake without which
/// no peer is sent it. The first release's kinds need none.
macro_rules! kinds {
    ($($(#[doc = $doc:literal])* $kind:ident = $number:literal, $name:literal, $feature:expr;)*) => {
        /// The type of a CRDT cell.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum CrdtKind {
            $($(#[doc = $doc])* #[serde(rename = $name)] $kind,)*
        }

        impl CrdtKind {
            /// Every kind that this build has.
            pub const ALL: &[Self] = &[$(Self::$kind,)*];

            const fn row(self) -> (u8, &'static str, Option<&'static str>) {
                match self { $(Self::$kind => ($number, $name, $feature),)* }
            }
        }
    };
}

kinds! {
    /// Text that several people edit at once.
    Text = 1, "text", None;
    /// A sum of everyone's additions.
    Counter = 2, "counter", None;
    /// A set of JSON values, in which adding beats a concurrent removal.
    Set = 3, "set", None;
    /// A list of JSON values that can be moved.
    Sequence = 4, "sequence", None;
    /// A JSON value, of which the last write wins.
    Register = 5, "register", None;
    /// A syntax tree whose leaves are a text.
    Tree = 6, "tree", None;
    /// Text with marks, embeds and blocks.
    RichText = 7, "rich_text", Some("syncline-rich-text");
    /// Nested JSON whose parts merge and move.
    Document = 8, "document", Some("syncline-document");
}

impl CrdtKind {
    /// What both ends of a link must offer for it to carry this kind, if anything.
    pub const fn feature(self) -> Option<&'static str> {
        self.row().2
    }

    pub(crate) const fn number(self) -> u8 {
        self.row().0
    }
}

impl fmt::Display for CrdtKind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(self.row().1)
    }
}

/// The first release's kinds, which are the default, and any newer ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct KindSet(u64);

impl KindSet {
    /// Every kind that this build has.
    pub fn all() -> Self {
        Self::agreed(|_| true)
    }

    /// The kinds whose features pass a test, such as [`Session::has`](crate::Session::has).
    pub fn agreed(has: impl Fn(&str) -> bool) -> Self {
        let newer = CrdtKind::ALL.iter().filter(|kind| kind.feature().is_some_and(&has));
        Self(newer.fold(0, |bits, kind| bits | 1 << kind.number()))
    }

    /// Whether it has a kind.
    pub fn contains(self, kind: CrdtKind) -> bool {
        kind.feature().is_none() || self.0 & 1 << kind.number() != 0
    }

    /// Whether it has all that another has.
    pub fn includes(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }

    /// Those that both have.
    #[must_use]
    pub fn intersection(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    /// What to offer for them in a handshake.
    pub fn features(self) -> impl Iterator<Item = &'static str> {
        CrdtKind::ALL
            .iter()
            .filter(move |kind| self.contains(**kind))
            .filter_map(|kind| kind.feature())
    }
}
