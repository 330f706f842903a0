//! Reading some of a room's cells.

use std::sync::LazyLock;

use bytes::Bytes;
use syncline_replica::store::{Edition, Found, KeyRange, Seek};
use syncline_wire::RoomName;

use super::rooms::{self, ALL, NEWS};
use super::statement::Statement;
use super::transaction::Transaction;
use crate::store::StorageError;

/// No text has this byte, so it comes after every key.
const END: &[u8] = &[0xff];

/// A window function stops early only if it is fed by an index.
const NO_SORTS: &str = "SELECT set_config('enable_sort', 'off', true)";

/// Seeks forward and backward in the room `$1`. Each gets a row with the range that it covers, and that range's rows in arrays.
static SEEK: LazyLock<[String; 2]> = LazyLock::new(|| {
    let cells = format!("syncline.rows WHERE room = room.id AND kind = {}", Found::KIND);
    let size = format!("length(body) + {}", Seek::ROW_BYTES);
    let forward = format!(
        "SELECT seek.low, coalesce((
            SELECT key FROM (
                SELECT key, part, sum({size}) OVER (ORDER BY key, part ROWS UNBOUNDED PRECEDING) - ({size}) AS before
                FROM {cells} AND key >= seek.low
            ) AS later WHERE part = 0 AND (key >= seek.high OR before >= seek.bytes) LIMIT 1
        ), '\\xff') AS high"
    );
    let backward = format!(
        "SELECT coalesce((
            SELECT key FROM (
                SELECT key, part, sum({size}) OVER (ORDER BY key DESC, part DESC ROWS UNBOUNDED PRECEDING) AS through
                FROM {cells} AND key >= seek.low AND key < seek.high
            ) AS earlier WHERE part = 0 AND through >= seek.bytes LIMIT 1
        ), seek.low) AS low, seek.high"
    );
    [forward, backward].map(|covered| {
        format!(
            "SELECT covered.low, covered.high, found.parts, found.bodies
            FROM (SELECT id FROM syncline.rooms WHERE name = $1 LIMIT 1) AS room,
            unnest($2::bytea[], $3::bytea[], $4::bigint[]) AS seek (low, high, bytes),
            LATERAL ({covered} OFFSET 0) AS covered,
            LATERAL (
                SELECT array_agg(part ORDER BY key, part) AS parts, array_agg(body ORDER BY key, part) AS bodies
                FROM {cells} AND key >= covered.low AND key < covered.high
            ) AS found"
        )
    })
});

/// An array has to stay well below a gigabyte.
const MOST_BYTES: usize = 16 << 20;

/// The transaction must keep the room still. A hub has confirmed the state that it knows, so these cells need no fence.
pub(super) async fn seek(
    mut transaction: Transaction,
    (room, known): (&RoomName, Edition),
    seeks: &[Seek],
) -> Result<Option<Vec<Found>>, StorageError> {
    let columns = [false, true].map(|is_backward| {
        let column = |Seek { range, bytes, .. }: &Seek| {
            let until = range.until.as_ref().map_or(END, String::as_bytes);
            (range.from.clone().into_bytes(), until.to_vec(), (*bytes).clamp(1, MOST_BYTES) as i64)
        };
        let seeks = seeks.iter().filter(|seek| seek.is_backward == is_backward);
        seeks.map(column).collect::<(Vec<_>, Vec<_>, Vec<_>)>()
    });
    let (name, [forward, backward]) = (room.as_str(), &columns);
    let (names, all) = (vec![name], vec![ALL]);
    let steps: [(bool, Statement<'_>); _] = [
        (true, (&NEWS, &[&names, &all])),
        (true, (NO_SORTS, &[])),
        (!forward.0.is_empty(), (&SEEK[0], &[&name, &forward.0, &forward.1, &forward.2])),
        (!backward.0.is_empty(), (&SEEK[1], &[&name, &backward.0, &backward.1, &backward.2])),
    ];
    let steps = Vec::from_iter(steps.into_iter().filter_map(|(is_used, it)| is_used.then_some(it)));
    let results = transaction.commit_all(&steps).await?;
    if results[0].first().map(rooms::edition) != Some(known) {
        return Ok(None);
    }
    let found = |row: &tokio_postgres::Row| {
        let text = |bytes: &[u8]| {
            String::from_utf8(bytes.to_vec())
                .map_err(|error| StorageError::Damaged(error.to_string()))
        };
        let until = Some(row.get::<_, &[u8]>("high")).filter(|high| *high != END);
        let mut found = Found::new(KeyRange {
            from: text(row.get("low"))?,
            until: until.map(text).transpose()?,
        });
        let parts = row.get::<_, Option<Vec<i64>>>("parts").unwrap_or_default();
        let bodies = row.get::<_, Option<Vec<&[u8]>>>("bodies").unwrap_or_default();
        for (part, body) in parts.into_iter().zip(bodies) {
            found.add_row(part.cast_unsigned(), Bytes::copy_from_slice(body))?;
        }
        Ok(found)
    };
    let found = results[2..].iter().flatten().map(found).collect::<Result<_, _>>();
    found.map(Some).map_err(|error| rooms::named(room, error))
}
