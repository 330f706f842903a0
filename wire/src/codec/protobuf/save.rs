//! Saves and cells.

use super::{Convert, malformed, missing, pb, required};
use crate::native::{
    Blob, Call, Cell, Change, Condition, Content, CrdtKind, Once, Op, Run, Save, SaveId, Submit,
    Target, Value,
};
use crate::{DecodeError, Epoch};

impl Convert for CrdtKind {
    type Pb = i32;

    fn to_pb(&self) -> i32 {
        self.number().into()
    }

    fn from_pb(number: i32) -> Result<Self, DecodeError> {
        let found = Self::ALL.iter().find(|kind| kind.to_pb() == number);
        found.copied().ok_or_else(|| missing("a CRDT's kind"))
    }
}

impl Convert for SaveId {
    type Pb = pb::SaveId;

    fn to_pb(&self) -> pb::SaveId {
        pb::SaveId { writer: self.writer.get(), sequence: self.sequence }
    }

    fn from_pb(id: pb::SaveId) -> Result<Self, DecodeError> {
        Ok(Self { writer: id.writer.try_into().map_err(malformed)?, sequence: id.sequence })
    }
}

impl Convert for Submit {
    type Pb = pb::Submit;

    fn to_pb(&self) -> pb::Submit {
        let Self { after, saves, sent_at, settle } = self;
        pb::Submit {
            after: after.to_pb(),
            saves: saves.to_pb(),
            sent_at: *sent_at,
            settle: *settle,
            runs: Vec::new(),
        }
    }

    fn from_pb(
        pb::Submit { after, saves, sent_at, settle, .. }: pb::Submit,
    ) -> Result<Self, DecodeError> {
        Ok(Self { after: Option::from_pb(after)?, saves: Vec::from_pb(saves)?, sent_at, settle })
    }
}

impl Convert for Run {
    type Pb = pb::Run;

    fn to_pb(&self) -> pb::Run {
        pb::Run {
            place: self.place,
            first: Some(self.first.to_pb()),
            count: self.count,
            key: self.key.to_pb(),
            kind: self.kind.to_pb(),
            generation: self.generation.map(Epoch::get),
            deltas: self.deltas.clone(),
        }
    }

    fn from_pb(run: pb::Run) -> Result<Self, DecodeError> {
        Ok(Self {
            place: run.place,
            first: required(run.first, "a run's first save")?,
            count: run.count,
            key: Convert::from_pb(run.key)?,
            kind: CrdtKind::from_pb(run.kind)?,
            generation: run.generation.map(Epoch::new),
            deltas: run.deltas,
        })
    }
}

impl Convert for Save {
    type Pb = pb::Save;

    fn to_pb(&self) -> pb::Save {
        pb::Save {
            id: Some(self.id.to_pb()),
            builds_on: self.builds_on.to_pb(),
            conditions: self.conditions.to_pb(),
            changes: self.changes.to_pb(),
            deadline: self.deadline,
            once: self.once.to_pb(),
            call: self.call.to_pb(),
        }
    }

    fn from_pb(save: pb::Save) -> Result<Self, DecodeError> {
        Ok(Self {
            id: required(save.id, "a save's id")?,
            builds_on: Vec::from_pb(save.builds_on)?,
            conditions: Vec::from_pb(save.conditions)?,
            changes: Vec::from_pb(save.changes)?,
            deadline: save.deadline,
            once: Option::from_pb(save.once)?,
            call: Option::from_pb(save.call)?,
        })
    }
}

impl Convert for Once {
    type Pb = pb::Once;

    fn to_pb(&self) -> pb::Once {
        pb::Once { key: self.key.to_pb(), body: self.body.to_pb(), replay_only: self.replay_only }
    }

    fn from_pb(once: pb::Once) -> Result<Self, DecodeError> {
        Ok(Self {
            key: Convert::from_pb(once.key)?,
            body: Convert::from_pb(once.body)?,
            replay_only: once.replay_only,
        })
    }
}

impl Convert for Call {
    type Pb = pb::Call;

    fn to_pb(&self) -> pb::Call {
        let (arguments, result) = (self.arguments.to_pb(), self.result.to_pb());
        pb::Call { mutator: self.mutator.to_pb(), arguments, result }
    }

    fn from_pb(call: pb::Call) -> Result<Self, DecodeError> {
        Ok(Self {
            mutator: Convert::from_pb(call.mutator)?,
            arguments: Option::from_pb(call.arguments)?,
            result: Option::from_pb(call.result)?,
        })
    }
}

impl Convert for Condition {
    type Pb = pb::Condition;

    fn to_pb(&self) -> pb::Condition {
        use pb::condition::Test;
        let (key, test) = match self {
            Self::Absent { key } => (key, Test::Absent(pb::Empty {})),
            Self::Revision { key, revision } => (key, Test::Revision(revision.get())),
            Self::Present { key } => (key, Test::Present(pb::Empty {})),
            Self::Move { key, target, to } => {
                let (generation, same_as) = match target {
                    Target::Any => (None, None),
                    Target::Generation(epoch) => (Some(epoch.get()), None),
                    Target::SameAs(save) => (None, Some(save.to_pb())),
                };
                (key, Test::Move(pb::Move { to: to.to_pb(), generation, same_as }))
            }
        };
        pb::Condition { key: key.as_str().into(), test: Some(test) }
    }

    fn from_pb(condition: pb::Condition) -> Result<Self, DecodeError> {
        use pb::condition::Test;
        let key = condition.key.parse().map_err(malformed)?;
        Ok(match condition.test.ok_or_else(|| missing("a condition's test"))? {
            Test::Absent(_) => Self::Absent { key },
            Test::Revision(revision) => Self::Revision { key, revision: Epoch::new(revision) },
            Test::Present(_) => Self::Present { key },
            Test::Move(pb::Move { to, generation, same_as }) => {
                let same_as = Option::from_pb(same_as)?.map(Target::SameAs);
                let target = generation.map(Epoch::new).map(Target::Generation).or(same_as);
                Self::Move { key, target: target.unwrap_or_default(), to: Convert::from_pb(to)? }
            }
        })
    }
}

impl Convert for Change {
    type Pb = pb::Change;

    fn to_pb(&self) -> pb::Change {
        pb::Change {
            key: self.key.as_str().into(),
            target: match self.target {
                Target::Any => None,
                Target::Generation(epoch) => Some(pb::change::Target::Generation(epoch.get())),
                Target::SameAs(save) => Some(pb::change::Target::SameAs(save.to_pb())),
            },
            recreate: self.recreate,
            op: Some(self.op.to_pb()),
        }
    }

    fn from_pb(change: pb::Change) -> Result<Self, DecodeError> {
        Ok(Self {
            key: change.key.parse().map_err(malformed)?,
            target: match change.target {
                None => Target::Any,
                Some(pb::change::Target::Generation(epoch)) => {
                    Target::Generation(Epoch::new(epoch))
                }
                Some(pb::change::Target::SameAs(save)) => Target::SameAs(SaveId::from_pb(save)?),
            },
            recreate: change.recreate,
            op: required(change.op, "a change's op")?,
        })
    }
}

impl Convert for Op {
    type Pb = pb::change::Op;

    fn to_pb(&self) -> Self::Pb {
        match self {
            Self::Put(value) => Self::Pb::Put(value.to_pb()),
            Self::Delete => Self::Pb::Delete(pb::Empty {}),
            Self::Edit { kind, delta } => {
                Self::Pb::Edit(pb::Edit { kind: kind.to_pb(), delta: delta.clone() })
            }
        }
    }

    fn from_pb(op: Self::Pb) -> Result<Self, DecodeError> {
        Ok(match op {
            Self::Pb::Put(value) => Self::Put(Value::from_pb(value)?),
            Self::Pb::Delete(_) => Self::Delete,
            Self::Pb::Edit(edit) => {
                Self::Edit { kind: CrdtKind::from_pb(edit.kind)?, delta: edit.delta }
            }
        })
    }
}

impl Convert for Value {
    type Pb = pb::Value;

    fn to_pb(&self) -> pb::Value {
        let value = match self {
            Self::Json(json) => pb::value::Value::Json(json.as_str().into()),
            Self::Bytes(bytes) => pb::value::Value::Bytes(bytes.clone()),
            Self::Blob(Blob { hash, size }) => {
                pb::value::Value::Blob(pb::Blob { hash: hash.to_vec().into(), size: *size })
            }
        };
        pb::Value { value: Some(value) }
    }

    fn from_pb(value: pb::Value) -> Result<Self, DecodeError> {
        Ok(match value.value.ok_or_else(|| missing("a value"))? {
            pb::value::Value::Json(json) => Self::Json(json.parse().map_err(malformed)?),
            pb::value::Value::Bytes(bytes) => Self::Bytes(bytes),
            pb::value::Value::Blob(pb::Blob { hash, size }) => Self::Blob(Blob {
                hash: hash[..].try_into().map_err(|_| malformed("a blob's hash has 32 bytes"))?,
                size,
            }),
        })
    }
}

impl Convert for Cell {
    type Pb = pb::Cell;

    fn to_pb(&self) -> pb::Cell {
        let content = match &self.content {
            Content::Value(value) => pb::cell::Content::Value(value.to_pb()),
            Content::Crdt { kind, state, deltas } => pb::cell::Content::Crdt(pb::Crdt {
                kind: kind.to_pb(),
                state: state.clone(),
                deltas: deltas.clone(),
            }),
        };
        pb::Cell {
            key: self.key.as_str().into(),
            generation: self.generation.get(),
            revision: self.revision.get(),
            content: Some(content),
        }
    }

    fn from_pb(cell: pb::Cell) -> Result<Self, DecodeError> {
        let content = match cell.content.ok_or_else(|| missing("a cell's content"))? {
            pb::cell::Content::Value(value) => Content::Value(Value::from_pb(value)?),
            pb::cell::Content::Crdt(pb::Crdt { kind, state, deltas }) => {
                Content::Crdt { kind: CrdtKind::from_pb(kind)?, state, deltas }
            }
        };
        Ok(Self {
            key: cell.key.parse().map_err(malformed)?,
            generation: Epoch::new(cell.generation),
            revision: Epoch::new(cell.revision),
            content,
        })
    }
}
