//! JSON as the element of a CRDT.

use std::borrow::Cow;

use syncline_crdt::Element;
use syncline_wire::native::Json;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Item(pub(crate) Json);

impl Default for Item {
    fn default() -> Self {
        Self(Json::null())
    }
}

impl Element for Item {
    fn to_bytes(&self) -> Cow<'_, [u8]> {
        self.0.as_str().as_bytes().into()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        str::from_utf8(bytes).ok()?.parse().ok().map(Self)
    }
}
