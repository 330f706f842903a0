//! Reading rooms.

use std::sync::LazyLock;

use bytes::Bytes;
use syncline_replica::ADMISSIONS_ROOM;
use syncline_replica::store::{Edition, HubHead, Loading, News, RowKind};
use syncline_wire::native::{Cursor, Digest};
use syncline_wire::{Epoch, RoomName};
use tokio_postgres::Row;

use super::Postgres;
use super::fence::Fact;
use super::statement::Parameters;
use super::transaction::{Kind, Transaction, one};
use crate::store::shared::Listed;
use crate::store::{HubCommit, HubRoom, StorageError};

/// The news of a room, and that of all rooms in one answer, stop once they have passed this.
const NEWS_BYTES: usize = 8 << 20;

/// For the rooms `$1`, in order: where each stands, and its commits after the first `$2`, or null if they do not fit.
///
/// Going back in time takes another server, a restart, or new tables. Each of those changes `life`.
pub(super) static NEWS: LazyLock<String> = LazyLock::new(|| {
    format!(
        "SELECT (extract(epoch FROM pg_postmaster_start_time()) * 1e6)::bigint
                + 'syncline.rooms'::regclass::oid::bigint AS life,
            room.id, room.commits, room.epoch, room.digest, room.head,
            CASE WHEN later.bytes = 0 OR sum(later.bytes) OVER (ORDER BY place) - later.bytes < {NEWS_BYTES} THEN ARRAY(
                SELECT body FROM (
                    SELECT body, number, sum(length(body)) OVER (ORDER BY number) - length(body) AS before
                    FROM syncline.recent WHERE recent.room = room.id AND number > asked.known
                ) AS commits WHERE before < {NEWS_BYTES} ORDER BY number
            ) END AS news
        FROM unnest($1::text[], $2::bigint[]) WITH ORDINALITY AS asked (name, known, place)
        LEFT JOIN LATERAL (SELECT * FROM syncline.rooms WHERE name = asked.name LIMIT 1) AS room ON true,
        LATERAL (
            SELECT coalesce(sum(length(body)), 0) AS bytes
            FROM syncline.recent WHERE recent.room = room.id AND number > asked.known
        ) AS later
        ORDER BY place"
    )
});

/// Stands for the commits that are known, where only the edition is wanted.
pub(super) const ALL: i64 = i64::MAX;

/// The admissions come last.
pub(super) fn parameters<'a>(rooms: &[(&'a RoomName, Edition)]) -> (Vec<&'a str>, Vec<i64>) {
    let rooms = rooms.iter().map(|(name, known)| (name.as_str(), known.commits.cast_signed()));
    rooms.chain([(ADMISSIONS_ROOM.as_str(), ALL)]).unzip()
}

pub(super) fn edition(row: &Row) -> Edition {
    let number = |column| row.get::<_, Option<i64>>(column).unwrap_or(0).cast_unsigned();
    let digest = row.get::<_, Option<&[u8]>>("digest").and_then(|digest| digest.try_into().ok());
    let cursor = Cursor {
        epoch: Epoch::new(number("epoch")),
        digest: digest.map(Digest).unwrap_or_default(),
    };
    Edition { life: number("life"), commits: number("commits"), cursor }
}

/// What those rows say beyond the states that the hub knew. Their last, the admissions, only ever makes it read them.
pub(super) fn unknown(rooms: &[(&RoomName, Edition)], rows: &[Row]) -> Vec<Fact> {
    let found = rooms.iter().zip(rows.iter().map(edition));
    let changed = found.filter(|((_, known), found)| known != found);
    changed.map(|((name, _), found)| Fact::room(name, found)).collect()
}

/// Commits that cannot be read are as good as gone, and the hub loads the room instead.
pub(super) fn news(rows: &[Row]) -> Vec<Option<News>> {
    let Some((admissions, rooms)) = rows.split_last() else { return Vec::new() };
    let news = |row: &Row| {
        let commits = row.get::<_, Option<Vec<&[u8]>>>("news")?.into_iter();
        let commits = commits.map_while(|bytes| HubCommit::decode(bytes).ok()).collect();
        Some(News::new(edition(row), commits, edition(admissions)))
    };
    rooms.iter().map(news).collect()
}

/// The transaction must keep the room still.
pub(super) async fn load(
    transaction: &mut Transaction,
    name: &RoomName,
    loading: Loading,
) -> Result<HubRoom, StorageError> {
    let named = |error| named(name, error);
    let room =
        transaction.query_one(&NEWS, &[&[name.as_str()].as_slice(), &[ALL].as_slice()]).await?;
    let head = room.get::<_, Option<&[u8]>>("head");
    let mut stored = HubRoom::for_loading(head, loading).map_err(named)?;
    stored.edition = edition(&room);
    let sql = "SELECT kind, part, body FROM syncline.rows WHERE room = $1 AND kind >= $2
        AND NOT ($3::bigint IS NOT NULL AND (kind = $4 AND part < $3 OR kind = $5)) ORDER BY kind, key, part";
    let first_of_log = stored.first_of_log().map(u64::cast_signed);
    let [log, history] = [RowKind::Log, RowKind::History].map(|kind| kind as i32);
    let (id, first_kind) = (room.get::<_, Option<i64>>("id"), i32::from(stored.first_kind()));
    let add = |row: Row| {
        let (kind, part): (i16, i64) = (row.get(0), row.get(1));
        stored.add_row(kind as u8, part.cast_unsigned(), Bytes::copy_from_slice(row.get(2)))
    };
    transaction
        .stream(sql, &[&id, &first_kind, &first_of_log, &log, &history], add)
        .await
        .map_err(named)?;
    let Cursor { epoch, .. } = stored.edition.cursor;
    match stored.log.last().map_or(stored.horizon, |segment| segment.cursor)
        == stored.edition.cursor
    {
        true => Ok(stored),
        false => {
            Err(named(StorageError::Damaged(format!("its log does not end at epoch {epoch}"))))
        }
    }
}

pub(super) fn named(room: &RoomName, error: StorageError) -> StorageError {
    match error {
        StorageError::Damaged(cause) => {
            StorageError::Damaged(format!("PostgreSQL: room {room:?}: {cause}"))
        }
        other => other,
    }
}

pub(super) fn name(text: &str) -> Result<RoomName, StorageError> {
    text.parse()
        .map_err(|error| StorageError::Damaged(format!("PostgreSQL: a room's name: {error}")))
}

impl Postgres {
    /// What has been written to rooms since they were in these states. Ask again for those that get `None`.
    pub(super) async fn news(
        &self,
        rooms: Vec<(&RoomName, Edition)>,
    ) -> Result<Vec<Option<News>>, StorageError> {
        let (names, known) = parameters(&rooms);
        let read = self.begin(Kind::Local).await?.commit_one(&NEWS, &[&names, &known]).await?;
        self.confirm(&read.server, unknown(&rooms, &read.rows)).await?;
        Ok(news(&read.rows))
    }

    pub(super) async fn editions(&self, rooms: &[RoomName]) -> Result<Vec<Edition>, StorageError> {
        let (names, known): (Vec<_>, Vec<_>) =
            rooms.iter().map(|name| (name.as_str(), ALL)).unzip();
        let read = self.begin(Kind::Local).await?.commit_one(&NEWS, &[&names, &known]).await?;
        let editions = Vec::from_iter(read.rows.iter().map(edition));
        let facts = rooms.iter().zip(&editions).map(|(name, found)| Fact::room(name, *found));
        self.confirm(&read.server, facts).await?;
        Ok(editions)
    }

    /// The rooms that have come or gone since a mark, and maybe a few more; and the next mark. All come after 0.
    ///
    /// Transactions commit out of order, so the mark is not the latest one seen, but the oldest that was
    /// still running. It means nothing in another [life](Edition::life) of the store. A room that was restored
    /// from another server may seem to be born in the future.
    pub(super) async fn rooms_since(&self, mark: i64) -> Result<(Listed, i64), StorageError> {
        let sql = "SELECT coalesce(array_agg(name) FILTER (WHERE NOT is_deleted), '{}'),
                coalesce(array_agg(name) FILTER (WHERE is_deleted), '{}'), pg_snapshot_xmin(pg_current_snapshot())::text::bigint
            FROM syncline.rooms WHERE born >= $1 AND ($1 = 0 OR born < pg_snapshot_xmax(pg_current_snapshot())::text::bigint)";
        let read = self.begin(Kind::Local).await?.commit_one(sql, &[&mark]).await?;
        let row = one(read.rows)?;
        let [new, deleted]: [Vec<&str>; 2] = [row.get(0), row.get(1)];
        let facts = [(&new, true), (&deleted, false)].into_iter();
        let facts = facts.flat_map(|(names, exists)| {
            names.iter().map(move |name| Fact::new(("born", name), exists))
        });
        self.confirm(&read.server, Vec::from_iter(facts)).await?;
        let [new, deleted] =
            [new, deleted].map(|names| names.into_iter().map(name).collect::<Result<_, _>>());
        Ok((Listed { new: new?, deleted: deleted? }, row.get(2)))
    }

    /// No row of a history ever changes, and a hub has confirmed the index that names them. So they need no fence.
    pub(super) async fn history_rows(
        &self,
        room: &RoomName,
        kind: RowKind,
        first: u64,
        bytes: usize,
    ) -> Result<Vec<(u64, Bytes)>, StorageError> {
        let sql = "SELECT part, body FROM (
            SELECT part, body, sum(length(body)) OVER (ORDER BY part) - length(body) AS before FROM (
                SELECT part, body FROM syncline.rows
                WHERE room = (SELECT id FROM syncline.rooms WHERE name = $1) AND kind = $2::integer AND key = '' AND part >= $3
                ORDER BY part LIMIT least($4::bigint, 4096)
            ) AS next
        ) AS sized WHERE before < $4 ORDER BY part";
        let values: Parameters<'_> =
            &[&room.as_str(), &(kind as i32), &first.cast_signed(), &(bytes as i64)];
        let rows = self.begin_bulk(Kind::Local).await?.commit_one(sql, values).await?.rows;
        Ok(rows
            .iter()
            .map(|row| (row.get::<_, i64>(0).cast_unsigned(), Bytes::copy_from_slice(row.get(1))))
            .collect())
    }

    /// They only tell which rooms to look at.
    pub(super) async fn read_heads(&self) -> Result<Vec<(RoomName, HubHead)>, StorageError> {
        let sql = "SELECT name, head FROM syncline.rooms WHERE head IS NOT NULL";
        let rows = self.begin_bulk(Kind::Local).await?.commit_one(sql, &[]).await?.rows;
        rows.iter().map(|row| Ok((name(row.get(0))?, HubHead::read(row.get(1))?))).collect()
    }

    /// They only tell which rooms to read, so they need not be confirmed.
    pub(super) async fn read_epochs(&self) -> Result<Vec<(RoomName, Epoch)>, StorageError> {
        let sql = "SELECT name, epoch FROM syncline.rooms WHERE epoch > 0 AND NOT is_deleted";
        let rows = self.begin(Kind::Local).await?.commit_one(sql, &[]).await?.rows;
        rows.iter()
            .map(|row| Ok((name(row.get(0))?, Epoch::new(row.get::<_, i64>(1).cast_unsigned()))))
            .collect()
    }
}
