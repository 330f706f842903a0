//! `document/`: a large map, and a board whose cards move between columns. Loro has the board as a tree, since
//! nothing else in it moves across parents.

use anyhow::{Context, Result};
use fastrand::Rng;
use loro::{ExportMode, LoroDoc, TreeID};
use syncline_benches::{Contender, race};
use syncline_crdt::{Crdt, Delta, Document, DocumentDelta, JsonValue, PeerId};

use crate::Comparison;

const WRITES: usize = 100_000;
const COLUMNS: usize = 20;
const CARDS: usize = 1000;
const ROUNDS: usize = 15;

/// From a column and an index there, to another.
type Move = [(usize, usize); 2];

/// Each of its jobs is one commit.
trait Library: Sized + 'static {
    const NAME: &str;

    fn new(peer: u64) -> Self;
    fn write(&mut self, keys: &[String]) -> Result<()>;
    fn add_board(&mut self) -> Result<()>;
    /// Returns their encoded update.
    fn move_cards(&mut self, moves: &[Move]) -> Result<Vec<u8>>;
    fn receive(&mut self, update: &[u8]) -> Result<()>;
    /// The length of each column.
    fn columns(&self) -> Result<Vec<usize>>;
    fn save(&self) -> Result<Vec<u8>>;
    fn load(peer: u64, saved: &[u8]) -> Result<Self>;
    /// Reads the whole value, and counts the map's members.
    fn read(&self) -> Result<usize>;
}

pub fn run(comparison: &mut Comparison) -> Result<()> {
    let keys = Vec::from_iter((0..WRITES).map(|number| format!("/map/key{number}")));
    if comparison.wants("document/map-writes") {
        comparison.report(&race(
            "document/map-writes",
            &(),
            writes::<Document>(&keys),
            vec![writes::<LoroDoc>(&keys)],
        )?)?;
    }
    if comparison.wants("document/moves") {
        let (moves, columns) = random_moves(1, 10_000);
        let ours = moving::<Document>(&moves)?.at_most(ROUNDS);
        comparison.report(&race(
            "document/moves",
            &columns,
            ours,
            vec![moving::<LoroDoc>(&moves)?],
        )?)?;
    }
    if comparison.wants("document/merge") {
        let ours = merging::<Document>()?.at_most(ROUNDS);
        comparison.report(&race("document/merge", &CARDS, ours, vec![merging::<LoroDoc>()?])?)?;
    }
    if comparison.wants("document/load") {
        comparison.report(&race(
            "document/load",
            &WRITES,
            loading::<Document>(&keys)?,
            vec![loading::<LoroDoc>(&keys)?],
        )?)?;
    }
    Ok(())
}

/// With the lengths of the columns afterwards.
fn random_moves(seed: u64, count: usize) -> (Vec<Move>, Vec<usize>) {
    let (mut random, mut columns, mut moves) =
        (Rng::with_seed(seed), vec![CARDS / COLUMNS; COLUMNS], Vec::new());
    while moves.len() < count {
        let (from, to) = (random.usize(..COLUMNS), random.usize(..COLUMNS));
        if from != to && columns[from] > 0 {
            moves.push([(from, random.usize(..columns[from])), (to, random.usize(..=columns[to]))]);
            (columns[from], columns[to]) = (columns[from] - 1, columns[to] + 1);
        }
    }
    (moves, columns)
}

fn writes<L: Library>(keys: &[String]) -> Contender<'_, ()> {
    Contender::new(L::NAME, || L::new(1).write(keys))
}

fn board<L: Library>() -> Result<Vec<u8>> {
    let mut first = L::new(1);
    first.add_board().and_then(|()| first.save())
}

/// Each round has a replica of its own, which is made, read and dropped outside the race.
fn prepared<L: Library, T: PartialEq>(
    make: impl Fn() -> Result<L>,
    job: impl Fn(&mut L) -> Result<T> + 'static,
) -> Result<Contender<'static, T>> {
    let (mut replicas, mut round) = ((0..ROUNDS).map(|_| make()).collect::<Result<Vec<L>>>()?, 0);
    replicas.iter().try_for_each(|replica| replica.columns().map(drop))?;
    Ok(Contender::new(L::NAME, move || {
        round += 1;
        job(&mut replicas[round - 1])
    }))
}

fn moving<L: Library>(moves: &[Move]) -> Result<Contender<'static, Vec<usize>>> {
    let (saved, moves) = (board::<L>()?, moves.to_vec());
    prepared(
        || L::load(2, &saved),
        move |board| board.move_cards(&moves).and_then(|_| board.columns()),
    )
}

/// A replica that has made 1,000 moves takes in as many concurrent ones.
fn merging<L: Library>() -> Result<Contender<'static, usize>> {
    let saved = board::<L>()?;
    let update = L::load(3, &saved)?.move_cards(&random_moves(3, 1000).0)?;
    let make = || {
        L::load(2, &saved)
            .and_then(|mut board| board.move_cards(&random_moves(2, 1000).0).map(|_| board))
    };
    prepared(make, move |board| {
        board.receive(&update).and_then(|()| Ok(board.columns()?.iter().sum()))
    })
}

/// It loads the map and the board with its moves, reads everything and makes one edit.
fn loading<L: Library>(keys: &[String]) -> Result<Contender<'static, usize>> {
    let mut first = L::new(1);
    first.write(keys).and_then(|()| first.add_board())?;
    first.move_cards(&random_moves(1, 10_000).0)?;
    let (saved, key) = (first.save()?, ["/map/new".to_owned()]);
    Ok(Contender::new(L::NAME, move || {
        let mut loaded = L::load(2, &saved)?;
        let count = loaded.read()?;
        loaded.write(&key).map(|()| count)
    }))
}

impl Library for Document {
    const NAME: &str = "syncline";

    fn new(peer: u64) -> Self {
        Self::new(PeerId::new(peer))
    }

    fn write(&mut self, keys: &[String]) -> Result<()> {
        Ok(self
            .record(|it| {
                keys.iter().zip(0_i64..).try_for_each(|(path, number)| it.set(path, &number))
            })
            .0?)
    }

    fn add_board(&mut self) -> Result<()> {
        let cards = vec![serde_json::json!({ "title": "Card" }); CARDS / COLUMNS];
        Ok(self.set("/board", &vec![cards; COLUMNS])?)
    }

    fn move_cards(&mut self, moves: &[Move]) -> Result<Vec<u8>> {
        let path = |(column, index): (usize, usize)| format!("/board/{column}/{index}");
        let (moved, delta) = self.record(|it| {
            moves.iter().try_for_each(|[from, to]| it.move_to(&path(*from), &path(*to)))
        });
        Ok(moved.map(|()| delta.encode())?)
    }

    fn receive(&mut self, update: &[u8]) -> Result<()> {
        Ok(self.apply(&DocumentDelta::decode(update)?)?)
    }

    fn columns(&self) -> Result<Vec<usize>> {
        (0..COLUMNS)
            .map(|column| {
                Ok(self.children(&format!("/board/{column}")).context("a column is gone")?.len())
            })
            .collect()
    }

    fn save(&self) -> Result<Vec<u8>> {
        Ok(self.encode())
    }

    fn load(peer: u64, saved: &[u8]) -> Result<Self> {
        Ok(Self::decode(PeerId::new(peer), saved)?)
    }

    fn read(&self) -> Result<usize> {
        let value = self.value();
        if let Some(JsonValue::Map(members)) = value.get("map") {
            Ok(members.len())
        } else {
            anyhow::bail!("the map is gone")
        }
    }
}

impl Library for LoroDoc {
    const NAME: &str = "loro";

    fn new(_: u64) -> Self {
        Self::new()
    }

    fn write(&mut self, keys: &[String]) -> Result<()> {
        let map = self.get_map("map");
        keys.iter()
            .zip(0_i64..)
            .try_for_each(|(path, number)| map.insert(&path["/map/".len()..], number))?;
        self.commit();
        Ok(())
    }

    fn add_board(&mut self) -> Result<()> {
        let tree = self.get_tree("board");
        for _ in 0..COLUMNS {
            let column = tree.create(None)?;
            (0..CARDS / COLUMNS)
                .try_for_each(|_| tree.get_meta(tree.create(column)?)?.insert("title", "Card"))?;
        }
        self.commit();
        Ok(())
    }

    /// It is told each card's id, as an app would know it.
    fn move_cards(&mut self, moves: &[Move]) -> Result<Vec<u8>> {
        let (tree, before) = (self.get_tree("board"), self.oplog_vv());
        let columns = tree.roots();
        let mut cards: Vec<Vec<TreeID>> =
            columns.iter().map(|column| tree.children(*column).unwrap_or_default()).collect();
        for &[(from, index), (to, place)] in moves {
            let card = cards[from].remove(index);
            cards[to].insert(place, card);
            tree.mov_to(card, columns[to], place)?;
        }
        self.commit();
        Ok(self.export(ExportMode::updates(&before))?)
    }

    fn receive(&mut self, update: &[u8]) -> Result<()> {
        Ok(self.import(update).map(drop)?)
    }

    fn columns(&self) -> Result<Vec<usize>> {
        let tree = self.get_tree("board");
        Ok(tree
            .roots()
            .into_iter()
            .map(|column| tree.children(column).map_or(0, |cards| cards.len()))
            .collect())
    }

    fn save(&self) -> Result<Vec<u8>> {
        Ok(self.export(ExportMode::Snapshot)?)
    }

    fn load(_: u64, saved: &[u8]) -> Result<Self> {
        Ok(Self::from_snapshot(saved)?)
    }

    fn read(&self) -> Result<usize> {
        let value = self.get_deep_value();
        let map = value.as_map().and_then(|all| all.get("map")?.as_map());
        Ok(map.context("the map is gone")?.len())
    }
}
