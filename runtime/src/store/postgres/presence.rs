//! Who is present at each hub.

use syncline_replica::store::{Attendee, Meeting};
use syncline_wire::RoomName;

use super::Postgres;
use super::transaction::{Kind, one};
use crate::store::StorageError;

const SHOW: &str = "INSERT INTO syncline.presence
    SELECT room, $1, clock_timestamp() + make_interval(secs => $2), peers FROM unnest($3::text[], $4::bytea[]) AS shown (room, peers)
    ON CONFLICT (room, hub) DO UPDATE SET until = excluded.until, peers = excluded.peers";

const READ: &str = "SELECT ARRAY(
        SELECT peers FROM syncline.presence WHERE room = wanted.room AND hub <> $1 AND until > clock_timestamp()
    ) FROM unnest($2::text[]) WITH ORDINALITY AS wanted (room, place) ORDER BY place";

impl Postgres {
    /// A number that no other running hub has. The standby has it by the time that the hub has loaded a room.
    pub(super) async fn draw_hub_number(&self) -> Result<u32, StorageError> {
        let sql = "SELECT nextval('syncline.hubs')";
        let drawn = self.begin(Kind::Local).await?.commit_one(sql, &[]).await?;
        Ok(one(drawn.rows)?.get::<_, i64>(0) as u32)
    }

    pub(super) async fn meet(
        &self,
        hub: u32,
        meeting: &Meeting,
    ) -> Result<Vec<(RoomName, Vec<Attendee>)>, StorageError> {
        let encode = |peers| serde_json::to_vec(peers).expect("they have only string keys");
        let (rooms, peers): (Vec<_>, Vec<_>) =
            meeting.shown.iter().map(|(room, peers)| (room.as_str(), encode(peers))).unzip();
        let (hub, wanted) =
            (hub.cast_signed(), Vec::from_iter(meeting.wanted.iter().map(RoomName::as_str)));
        let met = self
            .begin(Kind::Local)
            .await?
            .commit(&[
                (SHOW, &[&hub, &meeting.lasts.as_secs_f64(), &rooms, &peers]),
                (READ, &[&hub, &wanted]),
            ])
            .await?;
        let decode = |json| serde_json::from_slice::<Vec<Attendee>>(json).unwrap_or_default();
        let present = met
            .rows
            .iter()
            .map(|row| row.get::<_, Vec<&[u8]>>(0).into_iter().flat_map(decode).collect());
        Ok(meeting.wanted.iter().cloned().zip(present).collect())
    }
}
