//! Confirmed cells, which replicas and hubs lay out alike. Part 0 is a whole cell, and each later
//! part adds deltas.

use syncline_wire::Protobuf;
use syncline_wire::native::{Cell, Content};

use super::kind::CELL;
use super::{Damage, LAST_PART, Row, Table};
use crate::store::{CellMap, CellWrite};

pub(super) fn write<T: Table>(table: &mut T, writes: &[CellWrite]) -> Result<(), T::Error> {
    writes.iter().try_for_each(|write| match write {
        CellWrite::Replace(cell) => {
            table.delete(CELL, cell.key.as_str(), 1..=LAST_PART)?;
            table.put(CELL, cell.key.as_str(), 0, &cell.to_protobuf())
        }
        CellWrite::Put(cell) => table.put(CELL, cell.key.as_str(), 0, &cell.to_protobuf()),
        CellWrite::Append { after, part } => {
            table.put(CELL, part.key.as_str(), *after as u64 + 1, &part.to_protobuf())
        }
        CellWrite::Remove(key) => table.delete(CELL, key.as_str(), 0..=LAST_PART),
        CellWrite::Fill(cells) => cells.iter().try_for_each(|held| {
            table.put(CELL, held.key.as_str(), 0, &held.shared().to_protobuf())
        }),
    })
}

pub(in crate::store) fn add(cells: &mut CellMap, row: Row) -> Result<(), Damage> {
    let (number, part): (_, Cell) = (row.part, row.protobuf()?);
    if number == 0 {
        cells.insert(part, |_| {});
        return Ok(());
    }
    let Cell { key, revision, content, .. } = part;
    let mut append = |kind, (earlier, delta)| {
        cells.append(key.as_str(), kind, delta, revision) == usize::try_from(earlier).ok()
    };
    let follows = match content {
        Content::Crdt { kind, deltas, .. } => (number - 1..).zip(deltas).all(|it| append(kind, it)),
        Content::Value(_) => false,
    };
    if follows {
        Ok(())
    } else {
        Err(format_args!("cell {key:?} has deltas that follow nothing").into())
    }
}
