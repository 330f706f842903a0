//! Sequences and trees, in the cases that break simpler designs.

use syncline_crdt::{
    ApplyError, Crdt, Delta, EditError, LeafKind, NodeId, PeerId, Seed, Sequence, Tree,
};

fn sequence(items: impl IntoIterator<Item = u64>) -> Sequence<u64> {
    let mut sequence = Sequence::new(PeerId::new(1));
    items.into_iter().for_each(|item| sequence.push(item).unwrap());
    sequence
}

#[test]
fn local_edits_match_a_vec() {
    let (mut random, mut ours, mut model) = (fastrand::Rng::with_seed(1), sequence([0]), vec![0]);
    for value in 1..3000 {
        let (at, to) = (random.usize(..model.len()), random.usize(..model.len()));
        let id = ours.id_at(at).unwrap();
        match random.u8(..5) {
            0 if model.len() > 1 => {
                ours.remove(at).unwrap();
                model.remove(at);
                assert_eq!(ours.index_of(id), None);
            }
            1 | 2 => {
                ours.move_to(at, to).unwrap();
                let item = model.remove(at);
                model.insert(to, item);
                assert_eq!(ours.index_of(id), Some(to));
            }
            _ => {
                ours.insert(to, value).unwrap();
                model.insert(to, value);
            }
        }
    }
    assert!(ours.iter().eq(&model));
    let len = model.len();
    assert_eq!(ours.move_to(0, len), Err(EditError::NoSuchIndex { index: len, len }));
    assert_eq!(ours.insert(usize::MAX, 0), Err(EditError::NoSuchIndex { index: usize::MAX, len }));
}

#[test]
fn an_insert_between_two_concurrent_ones_lands_where_asked() {
    let mut ada = sequence([0, 9]);
    let mut bob = ada.fork(PeerId::new(2));
    ada.insert(1, 4).unwrap();
    bob.insert(1, 1).unwrap();
    ada.merge(&bob).unwrap();
    ada.insert(2, 3).unwrap();
    ada.insert(2, 2).unwrap();
    bob.merge(&ada).unwrap();
    assert!(ada.iter().eq(&[0, 1, 2, 3, 4, 9]) && bob.iter().eq(ada.iter()));
}

#[test]
fn positions_stay_short_after_100_000_appends() {
    let mut long = sequence(0..100_000);
    assert!(long.record(|long| long.push(0)).1.encode().len() <= 16);
}

#[test]
fn an_item_that_two_peers_move_and_a_third_edits_is_there_once_with_the_edit() {
    let mut ada = sequence([1, 2, 3]);
    let [mut bob, mut eve] = [2, 3].map(|peer| ada.fork(PeerId::new(peer)));
    ada.move_to(0, 1).unwrap();
    bob.move_to(0, 2).unwrap();
    eve.replace(0, 10).unwrap();
    eve.merge(&ada).and(eve.merge(&bob)).and(ada.merge(&eve)).unwrap();
    assert!(eve.iter().eq(&[2, 3, 10]) && ada.iter().eq(eve.iter()));
}

#[test]
fn a_tree_holds_early_operations_up_to_its_limit_without_claiming_them() {
    let (mut ada, mut bob) = (Tree::new(PeerId::new(1)), Tree::new(PeerId::new(2)));
    let leaf = ada.create(NodeId::ROOT, None, Seed::Leaf(LeafKind::Raw, "é".into())).unwrap();
    assert_eq!(ada.edit_leaf(leaf, 1, 0, "x"), Err(EditError::NotABoundary { offset: 1 }));
    (2..4).for_each(|at| ada.edit_leaf(leaf, at, 0, "!").unwrap());
    let parts = ada.delta_since(&bob.version()).into_parts();
    bob.set_max_waiting(1);
    assert!(bob.check_in_order(&parts[1]).is_err());
    bob.apply(&parts[1]).unwrap();
    assert!(matches!(bob.apply(&parts[2]), Err(ApplyError::MissingBase { .. })));
    assert_eq!(bob.version(), Default::default());
    bob.apply(&parts[0]).unwrap();
    assert_eq!(bob.render(), "é!");
}
