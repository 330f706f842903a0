//! Choosing rooms and keys by name.

/// Whether `pattern` is `room`, or a prefix of it that ends in `*`.
pub(super) fn matches_room(pattern: &str, room: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == room, |prefix| room.starts_with(prefix))
}

/// Whether `pattern` is `key`, with `*` for any one segment.
pub(super) fn matches_key(pattern: &str, key: &str) -> bool {
    let mut segments = key.split('/');
    let fits = |wanted| segments.next().is_some_and(|found| wanted == "*" || wanted == found);
    pattern.split('/').all(fits) && segments.next().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_is_the_rest_of_a_room_name_but_one_segment_of_a_key() {
        assert!(matches_room("shop/*", "shop/a/b") && matches_room("shop", "shop"));
        assert!(!matches_room("shop/*", "shop") && !matches_room("shop", "shops"));
        assert!(matches_key("orders/*/state", "orders/7/state"));
        for other in ["orders/7", "orders/7/8/state", "orders/7/state/x", "order/7/state"] {
            assert!(!matches_key("orders/*/state", other), "{other}");
        }
    }
}
