//! Growing by an eighth at a time. Doubling would leave up to half of a document's memory unused.

/// The capacity to add to a full buffer of `len` items, for `wanted` more.
pub(super) fn growth(len: usize, wanted: usize) -> usize {
    wanted + len / 8 + 3
}

#[inline(always)]
pub(super) fn push<T>(items: &mut Vec<T>, item: T) {
    if items.len() == items.capacity() {
        grow(items);
    }
    items.push(item);
}

#[cold]
fn grow<T>(items: &mut Vec<T>) {
    items.reserve_exact(growth(items.len(), 1));
}
