//! Confirmed cells, which replicas and hubs lay out alike. Part 0 is a whole cell, and each later
//! part adds deltas.

use syncline_wire::Protobuf;
use syncline_wire::native::{Cell, Content};

use super::kind::CELL;
use super::{Damage, LAST_PART, Row, Table};
use crate::store::CellWrite;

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
    })
}

pub(super) fn add(cells: &mut Vec<Cell>, row: Row) -> Result<(), Damage> {
    let (number, part): (_, Cell) = (row.part, row.protobuf()?);
    if number == 0 {
        cells.push(part);
        return Ok(());
    }
    match (cells.last_mut(), part.content) {
        (
            Some(Cell { key, revision, content: Content::Crdt { deltas, .. }, .. }),
            Content::Crdt { deltas: further, .. },
        ) if *key == part.key && deltas.len() as u64 + 1 == number => {
            deltas.extend(further);
            *revision = part.revision;
            Ok(())
        }
        _ => Err(format_args!("cell {:?} has deltas that follow nothing", part.key).into()),
    }
}
