//! Guests share one replica, as a browser's tabs do, while they, their host and its link come and go.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::time::Instant;

use fastrand::Rng;
use serde_json::{Value, json};
use syncline_conformance::World;
use syncline_replica::{Edit, Limits, Replica, ReplicaConfig, Taken, Ticket, Work};
use syncline_wire::RoomName;
use syncline_wire::native::ReasonCode;

use crate::script::*;

const HOST: &str = "host";

/// News, or with `true` a snapshot.
struct Message(bool, Option<Vec<u8>>, Vec<Taken>);

struct Tab {
    guest: Replica,
    /// Its last batch, on the way to the host.
    sent: Option<Vec<Work>>,
    is_waiting: bool,
    /// What the host holds back until its next commit, and what is on the way from it.
    held: Vec<Message>,
    inbox: VecDeque<Message>,
    /// What the host has taken last: in its memory, and on its disk.
    note: [Vec<Taken>; 2],
    made: BTreeMap<Ticket, Made>,
}

/// What a save does, apart from where.
#[derive(Clone, Default)]
struct Made {
    adds: Vec<char>,
    removes: Vec<char>,
    /// What its cells showed.
    saw: Vec<char>,
    amount: i64,
    is_doomed: bool,
}

struct Browser {
    world: World,
    name: RoomName,
    random: Rng,
    tabs: Vec<Tab>,
    /// The saves that the host has on its disk, by its tickets, and those of the other replica.
    stored: BTreeMap<Ticket, Made>,
    remote: Vec<Made>,
    tokens: u32,
    has_refusals: bool,
}

fn cells(replica: &Replica, name: &RoomName) -> Value {
    let room = replica.room(name).unwrap();
    room.scan("").map(|(key, value)| (key.to_string(), json!(value))).collect()
}

/// The tokens in a cell's JSON form, in order.
fn tokens(cell: &Value) -> Vec<char> {
    cell.to_string().chars().filter(|token| !token.is_ascii()).collect()
}

impl Browser {
    fn new(seed: u64) -> Self {
        let (mut random, mut limits) = (Rng::with_seed(seed), Limits::default());
        if random.bool() {
            (limits.log_bytes, limits.batch_bytes) = (2000, 900);
        }
        let (mut world, has_refusals) = (World::new(limits, 0), random.bool());
        let (name, (tabs, stored, remote)) = (world.replica(HOST).1, Default::default());
        let mut browser =
            Self { world, name, random, tabs, stored, remote, tokens: 0, has_refusals };
        if has_refusals {
            // Otherwise all that edits a cell would come back with the save that has created it.
            let edits = [
                insert("text", 0, "."),
                erase("text", 0),
                edit(json!({"op": "rich_splice", "key": "rich", "pos": 0, "text": "."})),
                edit(json!({"op": "rich_splice", "key": "rich", "pos": 0, "delete": 1})),
                list("insert", json!({"pos": 0, "value": 0})),
                list("remove", json!({"pos": 0})),
                edit(json!({"op": "doc_set", "key": "doc", "path": "/items", "value": []})),
                add("sum", 1),
                add("sum", -1),
                assign("register", ""),
            ];
            browser.world.publish(HOST, edits);
        }
        (0..3).for_each(|_| browser.open_tab());
        browser
    }

    fn host(&mut self) -> &mut Replica {
        self.world.replica(HOST).0
    }

    fn snapshot(&mut self) -> Vec<u8> {
        self.commit();
        let name = self.name.clone();
        self.host().snapshot(&name).unwrap()
    }

    fn open_tab(&mut self) {
        let mut guest = Replica::new(ReplicaConfig::default(), self.random.u64(..), Vec::new());
        guest.set_wall_clock(self.world.wall());
        let snapshot = self.snapshot();
        guest.open_as_guest(&self.name, &snapshot).unwrap();
        let (sent, is_waiting, held, inbox, note, made) = Default::default();
        self.tabs.push(Tab { guest, sent, is_waiting, held, inbox, note, made });
    }

    /// Edits of a room that shows `cells`.
    fn edits(&mut self, cells: &Value) -> (Vec<Edit>, Made) {
        let (mut edits, mut made) = (Vec::new(), Made::default());
        let keys = ["text", "text", "list", "rich", "doc", "sum", "register", "value"];
        let count = self.random.usize(1..3);
        for key in BTreeSet::from_iter((0..count).map(|_| keys[self.random.usize(..keys.len())])) {
            self.tokens += 1;
            let (token, shown) =
                (char::from_u32(0x4e00 + self.tokens).unwrap(), tokens(&cells[key]));
            let pos = self.random.usize(..=shown.len());
            let removed = shown.get(pos).filter(|_| self.random.u8(..4) == 0);
            let (path, text) = (format!("/items/{pos}"), token.to_string());
            edits.push(match (key, removed) {
                ("sum", _) => add(key, self.tokens.into()),
                ("register", _) => assign(key, &self.tokens.to_string()),
                ("value", _) => put(key, self.tokens),
                ("text", Some(_)) => erase(key, pos),
                ("text", None) => insert(key, pos, &text),
                ("list", Some(_)) => list("remove", json!({"pos": pos})),
                ("list", None) => list("insert", json!({"pos": pos, "value": text})),
                ("rich", Some(_)) => {
                    edit(json!({"op": "rich_splice", "key": key, "pos": pos, "delete": 1}))
                }
                ("rich", None) => {
                    edit(json!({"op": "rich_splice", "key": key, "pos": pos, "text": text}))
                }
                (_, Some(_)) => edit(json!({"op": "doc_remove", "key": key, "path": path})),
                (_, None) => {
                    edit(json!({"op": "doc_insert", "key": key, "path": path, "value": text}))
                }
            });
            made.saw.extend(&shown);
            match (key, removed) {
                ("sum", _) => made.amount = self.tokens.into(),
                ("register" | "value", _) => {}
                (_, Some(removed)) => made.removes.push(*removed),
                (_, None) => made.adds.push(token),
            }
        }
        (edits, made)
    }

    fn edit(&mut self, tab: usize) {
        let (mut edits, mut made) = self.edits(&cells(&self.tabs[tab].guest, &self.name));
        made.is_doomed = self.has_refusals && self.random.u8(..8) == 0;
        edits.extend(made.is_doomed.then(doomed));
        let tab = &mut self.tabs[tab];
        let ticket =
            tab.guest.edit(&self.name, |tx| edits.into_iter().try_for_each(|it| tx.apply(it)));
        tab.made.insert(ticket.unwrap(), made);
        while tab.guest.poll_commit(Instant::now()).is_some() {
            tab.guest.committed(Ok(()), Instant::now());
        }
    }

    fn send(&mut self, tab: usize) {
        let tab = &mut self.tabs[tab];
        if !tab.is_waiting {
            let batch = tab.guest.batch(&self.name).unwrap();
            tab.is_waiting = !batch.is_empty();
            tab.sent = tab.is_waiting.then_some(batch);
        }
    }

    fn take(&mut self, tab: usize) {
        if let Some(works) = self.tabs[tab].sent.take() {
            let name = self.name.clone();
            self.tabs[tab].note[0] = self.host().take_works(&name, &works).unwrap();
            self.cut(Some(tab));
        }
    }

    fn cut(&mut self, author: Option<usize>) {
        let name = self.name.clone();
        let news = self.host().take_news(&name).unwrap();
        for (index, tab) in self.tabs.iter_mut().enumerate() {
            let taken = if author == Some(index) { tab.note[0].clone() } else { Vec::new() };
            tab.held.push(Message(false, news.clone(), taken));
        }
    }

    fn commit(&mut self) {
        self.world.store(HOST);
        self.cut(None);
        for tab in &mut self.tabs {
            tab.note[1] = tab.note[0].clone();
            tab.inbox.extend(tab.held.drain(..));
            for Taken { local, ticket, .. } in &tab.note[1] {
                self.stored.insert(*ticket, tab.made[local].clone());
            }
        }
    }

    fn hear(&mut self, tab: usize) -> bool {
        let tab = &mut self.tabs[tab];
        let Some(Message(is_snapshot, news, taken)) = tab.inbox.pop_front() else { return false };
        tab.guest.follow_host(&self.name, news.as_deref(), &taken).unwrap();
        tab.is_waiting &= !is_snapshot && taken.is_empty();
        let shown = cells(&tab.guest, &self.name);
        let mut tokens = tokens(&shown);
        tokens.sort_unstable();
        assert!(tokens.is_sorted_by(|one, next| one < next), "{shown} has something twice");
        true
    }

    /// Another tab takes over, from the store.
    fn kill_host(&mut self) {
        self.world.crash(HOST);
        for tab in &mut self.tabs {
            (tab.sent, tab.is_waiting, tab.note[0]) = (None, true, tab.note[1].clone());
            tab.held.clear();
        }
        let snapshot = self.snapshot();
        for tab in &mut self.tabs {
            tab.inbox = [Message(true, Some(snapshot.clone()), tab.note[1].clone())].into();
        }
    }

    fn step(&mut self) {
        let tab = self.random.usize(..self.tabs.len());
        match self.random.u8(..100) {
            0..20 => self.edit(tab),
            20..32 => self.send(tab),
            32..44 => self.take(tab),
            44..50 => self.commit(),
            50..70 => _ = (0..self.random.u8(1..9)).all(|_| self.hear(tab)),
            70..88 => {
                self.commit();
                self.world.connect(HOST);
                self.world.step(HOST);
            }
            88..92 => {
                self.world.sync("other");
                let shown = self.world.cells("other");
                let (edits, made) = self.edits(&shown);
                self.world.save("other", edits).unwrap();
                self.world.sync("other");
                self.remote.push(made);
            }
            92..96 => self.world.disconnect(HOST),
            96..98 => self.kill_host(),
            _ => {
                self.commit();
                self.tabs.swap_remove(tab);
                self.open_tab();
            }
        }
    }

    fn settle(&mut self) {
        for _ in 0..3 {
            for tab in 0..self.tabs.len() {
                self.commit();
                while self.hear(tab) {}
                self.send(tab);
                self.take(tab);
            }
            self.commit();
            self.world.sync(HOST);
        }
        self.commit();
        (0..self.tabs.len()).for_each(|tab| while self.hear(tab) {});
    }

    fn check(&mut self) {
        self.world.sync("reader");
        let shown = self.world.cells("reader");
        assert_eq!(self.world.cells(HOST), shown);
        for tab in &mut self.tabs {
            assert!(tab.guest.batch(&self.name).unwrap().is_empty());
            assert_eq!(cells(&tab.guest, &self.name), shown);
        }
        let mut returned = BTreeSet::<char>::new();
        for draft in self.world.room(HOST).drafts() {
            let (made, code) = (self.stored.remove(&draft.id()).unwrap(), draft.reason().code);
            let has_cause = made.saw.iter().any(|token| returned.contains(token));
            assert!(made.is_doomed || has_cause && code == ReasonCode::Dependency, "{draft:?}");
            returned.extend(made.adds);
        }
        let accepted = Vec::from_iter(self.stored.values().chain(&self.remote));
        assert!(accepted.iter().all(|made| !made.is_doomed));
        let mut expected =
            BTreeSet::from_iter(accepted.iter().flat_map(|made| &made.adds).copied());
        accepted.iter().flat_map(|made| &made.removes).for_each(|token| _ = expected.remove(token));
        let mut tokens = tokens(&shown);
        tokens.sort_unstable();
        assert_eq!(tokens, Vec::from_iter(expected));
        assert_eq!(
            shown["sum"].as_i64().unwrap_or(0),
            accepted.iter().map(|it| it.amount).sum::<i64>()
        );
    }
}

#[test]
fn each_save_that_a_host_has_stored_counts_once_or_is_a_draft() {
    for seed in 0..std::env::var("SEEDS").map_or(40, |it| it.parse().unwrap()) {
        println!("seed {seed}");
        let mut browser = Browser::new(seed);
        (0..300).for_each(|_| browser.step());
        browser.settle();
        browser.check();
    }
}
