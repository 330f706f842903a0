//! Frames that are well formed and make no sense. Their parts come from small sets and from the ends
//! of each range, so that they often refer to each other.

use std::sync::LazyLock;

use bytes::Bytes;
use syncline_crdt::{Counter, Sequence, Text, Tree};
use syncline_wire::native::*;
use syncline_wire::{Epoch, Key};

use super::crdts::Subject;

const WRITERS: [u64; 3] = [1, 2, (1 << 53) - 1];
const KINDS: [CrdtKind; 8] = [
    CrdtKind::Text,
    CrdtKind::Counter,
    CrdtKind::Sequence,
    CrdtKind::Tree,
    CrdtKind::Set,
    CrdtKind::Register,
    CrdtKind::RichText,
    CrdtKind::Document,
];

/// Sound deltas, by kind and writer.
static DELTAS: LazyLock<[[Vec<Vec<u8>>; 3]; 8]> = LazyLock::new(|| {
    use syncline_crdt::{Document, LwwRegister, OrSet, RichText};
    fn of<C: Subject>() -> [Vec<Vec<u8>>; 3] {
        WRITERS.map(|writer| C::history(writer).1)
    }
    [
        of::<Text>(),
        of::<Counter>(),
        of::<Sequence<u64>>(),
        of::<Tree>(),
        of::<OrSet<u64>>(),
        of::<LwwRegister<u64>>(),
        of::<RichText>(),
        of::<Document>(),
    ]
});

/// Draws from an input, and gives zeros once that is used up.
pub struct Nonsense<'a> {
    input: &'a [u8],
    /// Cursors that really are in a history.
    pub cursors: Vec<Cursor>,
    sequences: [u64; 3],
}

impl<'a> Nonsense<'a> {
    pub fn new(input: &'a [u8]) -> Self {
        Self { input, cursors: vec![Cursor::default()], sequences: [0; 3] }
    }

    pub fn is_used_up(&self) -> bool {
        self.input.is_empty()
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.input.split_off_first().map_or(0, |byte| usize::from(*byte) % bound)
    }

    fn one_of<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn rarely<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        (self.below(6) == 5).then(|| make(self))
    }

    fn some<T>(&mut self, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.one_of(&[1, 1, 0, 2, 3])).map(|_| make(self)).collect()
    }

    fn number(&mut self) -> u64 {
        self.one_of(&[
            1,
            0,
            1,
            2,
            2,
            3,
            4,
            5,
            1 << 32,
            (1 << 63) - 1,
            1 << 63,
            u64::MAX - 1,
            u64::MAX,
        ])
    }

    fn epoch(&mut self) -> Epoch {
        Epoch::new(self.number())
    }

    fn cursor(&mut self) -> Cursor {
        let real = self.below(self.cursors.len());
        let real = self.cursors[self.cursors.len() - 1 - real];
        self.rarely(|this| Cursor { epoch: this.epoch(), ..real }).unwrap_or(real)
    }

    fn key(&mut self) -> Key {
        self.one_of(&["a", "b", "c/d", "text"]).parse().unwrap()
    }

    fn json(&mut self) -> Json {
        self.one_of(&["1", "null", "1e999", "{\"state\":[]}", "\"x\""]).parse().unwrap()
    }

    fn id(&mut self) -> SaveId {
        SaveId { writer: WriterId::from_random(self.one_of(&WRITERS)), sequence: self.number() }
    }

    /// A sound delta, or one with a byte changed.
    fn delta(&mut self, kind: usize, writer: usize) -> Bytes {
        let mut delta = self.one_of(&DELTAS[kind][writer]);
        if let Some((at, byte)) = self.rarely(|this| (this.below(delta.len()), this.below(256))) {
            delta[at] = byte as u8;
        }
        delta.into()
    }

    fn change(&mut self, writer: usize) -> Change {
        let op = match self.below(KINDS.len() + 2) {
            0 => Op::Put(Value::Json(self.json())),
            1 => Op::Delete,
            n => Op::Edit { kind: KINDS[n - 2], delta: self.delta(n - 2, writer) },
        };
        let target = self.rarely(|this| Target::Generation(this.epoch()));
        let target = target.or(self.rarely(|this| Target::SameAs(this.id()))).unwrap_or_default();
        Change { key: self.key(), target, recreate: self.below(3) == 2, op }
    }

    fn save(&mut self) -> Save {
        let writer = self.below(WRITERS.len());
        self.sequences[writer] += 1;
        let next = SaveId {
            writer: WriterId::from_random(WRITERS[writer]),
            sequence: self.sequences[writer],
        };
        let mut save =
            Save::new(self.rarely(Self::id).unwrap_or(next), self.some(|this| this.change(writer)));
        save.builds_on.extend(self.rarely(Self::id));
        save.conditions.extend(
            self.rarely(|this| Condition::Revision { key: this.key(), revision: this.epoch() }),
        );
        save.deadline = self.rarely(Self::number);
        save.once = self.rarely(|this| {
            let (key, body) =
                (this.key().as_str().parse().unwrap(), Digest([this.below(2) as u8; 16]));
            Box::new(Once { key, body, replay_only: this.below(4) == 3 })
        });
        save.call = self.rarely(|this| {
            let (mutator, arguments) = ("edit".parse().unwrap(), Some(this.json()));
            Box::new(Call { mutator, arguments, result: this.rarely(Self::json) })
        });
        if save.call.is_some() && self.below(4) < 3 {
            save.changes.clear();
        }
        save
    }

    fn bookmark(&mut self) -> Bookmark {
        Bookmark { cursor: self.cursor(), through: self.key() }
    }

    pub fn frame_for_a_hub(&mut self) -> RoomFrame {
        match self.below(8) {
            0..6 => RoomFrame::Submit(Submit {
                settle: self.below(8) == 0,
                after: self.rarely(Self::id),
                saves: self.some(Self::save),
                sent_at: self.rarely(Self::number),
            }),
            6 => RoomFrame::Subscribe(Subscribe {
                request: self.number(),
                cursor: self.cursor(),
                unanswered: self.some(Self::id),
                rewind: self.below(4) == 3,
                bookmark: self.rarely(Self::bookmark),
            }),
            _ => RoomFrame::ReadLog { after: self.epoch() },
        }
    }

    fn point(&mut self) -> Point {
        match self.below(6) {
            0 => Point::Now,
            1 => Point::Time(self.number()),
            2 => Point::Version(self.prefix()),
            _ => Point::Epoch(self.epoch()),
        }
    }

    fn prefix(&mut self) -> String {
        self.one_of(&["", "", "a", "c/", "text", "\u{10ffff}", "/\0"]).into()
    }

    fn keys(&mut self) -> Keys {
        self.rarely(|this| this.key().into()).unwrap_or_else(|| Keys::Prefix(self.prefix()))
    }

    fn page(&mut self) -> PageQuery {
        let mut page = PageQuery::of(self.keys());
        (page.start, page.limit) =
            (self.rarely(Self::prefix), self.rarely(|it| it.number() as usize));
        page
    }

    fn line(&mut self) -> &'static str {
        self.one_of(&[
            r#"{"cell":[{"op":"put","key":"a","value":1}]}"#,
            r#"{"cell":[{"op":"splice","key":"text","pos":9,"text":"x"}]}"#,
            r#"{"save":{"epoch":0,"author":"","time_micros":18446744073709551615,"edits":[{"op":"add","key":"b","amount":1}]}}"#,
            r#"{"save":{"epoch":9,"author":"eve","time_micros":0,"message":"","edits":[]}}"#,
            r#"{"version":{"name":"a","author":"","time_micros":0}}"#,
            r#"{"end":{"lines":0}}"#,
        ])
    }

    pub fn inquiry(&mut self) -> Inquiry {
        let request_id = self.below(32).to_string().parse().unwrap();
        match self.below(14) {
            0 => Inquiry::Overview(self.point()),
            1..4 => {
                let mut query = ActivityQuery::default();
                (query.keys, query.oldest_first) = (self.keys(), self.below(2) == 1);
                [query.since, query.until] = [(); 2].map(|()| self.rarely(Self::number));
                [query.after, query.through] = [(); 2].map(|()| self.rarely(Self::epoch));
                query.limit = self.rarely(|this| this.number() as usize);
                Inquiry::Activity(query)
            }
            4 => Inquiry::Cells { at: self.point(), page: self.page() },
            5 => Inquiry::Differences { from: self.point(), to: self.point(), page: self.page() },
            6 => Inquiry::Authors {
                key: self.key(),
                path: self.rarely(Self::prefix),
                at: self.point(),
            },
            7 => {
                Inquiry::Name { request_id, name: self.prefix(), at: self.some(Self::point).pop() }
            }
            8 => {
                let (keys, to, message) = (self.keys(), self.point(), self.rarely(Self::prefix));
                Inquiry::Revert { request_id, keys, to, message }
            }
            9 => Inquiry::Erase { request_id, prefix: self.prefix() },
            10 => Inquiry::Delete { request_id },
            11 => Inquiry::ExportCells { at: self.epoch(), page: self.page() },
            12 => Inquiry::ExportSaves { after: self.epoch(), through: self.epoch() },
            _ => {
                let (is_first, has_history) = (self.below(4) == 3, self.below(2) == 1);
                Inquiry::Import {
                    request_id,
                    is_first,
                    has_history,
                    lines: self.some(Self::line).join("\n"),
                }
            }
        }
    }

    fn cell(&mut self) -> Cell {
        let content = match self.below(KINDS.len() + 1) {
            kind if kind == KINDS.len() => Content::Value(Value::Json(self.json())),
            kind => Content::Crdt {
                kind: KINDS[kind],
                state: self.rarely(|this| this.delta(kind, 0)).unwrap_or_default(),
                deltas: self.some(|this| this.delta(kind, 1)),
            },
        };
        Cell { key: self.key(), generation: self.epoch(), revision: self.epoch(), content }
    }

    fn mark(&mut self) -> Mark {
        Mark {
            writer: self.id().writer,
            through: self.number(),
            unaccepted: self.some(|this| Span { first: this.number(), last: this.number() }),
            results: self.some(|this| (this.number(), this.json())),
        }
    }

    fn outcome(&mut self) -> Outcome {
        let (save, epoch, result) = (self.id(), self.epoch(), self.rarely(Self::json));
        let verdict = match self.below(3) {
            0 => Verdict::Returned(Reason::new(ReasonCode::Denied, "\u{1b}[2J")),
            1 => Verdict::Accepted { epoch, result },
            _ => Verdict::Satisfied { epoch, result },
        };
        Outcome { save, verdict }
    }

    /// `epoch` is where the replica is.
    pub fn frame_for_a_replica(&mut self, epoch: Epoch) -> RoomFrame {
        match self.below(11) {
            0..4 => {
                let (base_epoch, saves) =
                    (self.rarely(Self::epoch).unwrap_or(epoch), self.some(Self::save));
                let epoch = Epoch::new(base_epoch.get().wrapping_add(saves.len() as u64));
                let cursor = Cursor { epoch, ..Cursor::default() };
                RoomFrame::Delta(Delta { base_epoch, cursor, accepted_at: self.number(), saves })
            }
            4 | 5 => RoomFrame::SnapshotPage(SnapshotPage {
                request: self.number(),
                cursor: Cursor { epoch: self.epoch(), ..Cursor::default() },
                index: self.rarely(Self::number).unwrap_or(0),
                continues: self.below(4) == 3,
                cells: self.some(Self::cell),
                removed: self.some(Self::key),
                bookmark: self.rarely(Self::bookmark),
                last: self.below(3) < 2,
                marks: self.some(Self::mark),
            }),
            6 => RoomFrame::Outcomes(self.some(Self::outcome)),
            7 => RoomFrame::Resumed { request: self.number(), epoch: self.epoch() },
            8 => RoomFrame::Forked { request: self.number() },
            9 => RoomFrame::Deleted(SnapshotPage {
                request: self.number(),
                cursor: Cursor { epoch: self.epoch(), ..Cursor::default() },
                marks: self.some(Self::mark),
                ..SnapshotPage::default()
            }),
            _ => RoomFrame::Deferred(Deferral {
                save: self.id(),
                wait_micros: self.rarely(Self::number),
                detail: String::new(),
                needs_blobs: self.below(2) == 1,
            }),
        }
    }
}

pub fn seeds() -> Vec<Vec<u8>> {
    // Zeros make sense, so the seeds have more or fewer of them.
    let mut random = fastrand::Rng::with_seed(1);
    let seed = |zeros: u8| {
        (0..400).map(|_| if random.u8(..8) < zeros % 8 { 0 } else { random.u8(..) }).collect()
    };
    (0..64).map(seed).collect()
}
