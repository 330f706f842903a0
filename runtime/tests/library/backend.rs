//! Predictions and deliveries, for an app that embeds a hub or a client.

use std::time::SystemTime;

use syncline::{Denial, Error, Rules};
use tempfile::TempDir;

use crate::guarded::{Guarded, HOUR};
use crate::harness::{hub, synced};

fn shop() -> Rules {
    Rules::new().mutator("order", |room, (): ()| {
        let (id, who) =
            (room.get_as::<u64>("last")?.unwrap_or_default() + 1, room.principal().clone());
        room.put("last", &id)?;
        room.put(&format!("orders/{id}"), &who)?;
        Ok(id)
    })
}

#[tokio::test]
async fn a_call_is_predicted_by_its_mutator_at_once_and_again_after_anothers() {
    let slow = shop().validate(|save| match save.principal().as_str() {
        "ada" => Err(Denial::defer(SystemTime::now() + HOUR, "not yet")),
        _ => Ok(()),
    });
    let hub = Guarded::start_with(|builder| builder.rules(slow)).await;
    let ada = hub.builder("ada").token(hub.token("ada w:r")).mutators(shop()).open().await.unwrap();
    let room = ada.room("r").await.unwrap();
    room.call("order", &()).unwrap();
    assert_eq!(room.get_as("orders/1").unwrap(), Some("ada".to_owned()));
    let theirs = hub.seen("r").await.call("order", &()).unwrap();
    assert_eq!(theirs.result::<u64>().await.unwrap(), 1);
    room.wait_until(HOUR, |cells| cells.get("orders/2")).await.unwrap();
    assert_eq!(
        serde_json::to_string(&room.scan("")).unwrap(),
        r#"{"last":2,"orders/1":"witness","orders/2":"ada"}"#
    );
    ada.close().await.unwrap();
}

#[tokio::test]
async fn a_delivery_comes_again_until_it_is_confirmed_and_not_after_a_restart() {
    let folder = TempDir::new().unwrap();
    for epoch in 1..=2 {
        let hub = hub(&folder).await;
        let room = synced(&folder, &format!("writer{epoch}"), &hub).await;
        room.edit(|tx| tx.add("n", 1)).unwrap().outcome().await.unwrap();
        let mut deliveries = hub.deliveries("index").unwrap();
        assert!(matches!(hub.deliveries("index"), Err(Error::Setting(_))));
        let dropped = deliveries.next().await.unwrap().saves.clone();
        let again = deliveries.next().await.unwrap();
        assert_eq!(
            (&again.saves, again.saves.len(), again.saves[0].epoch.get()),
            (&dropped, 1, epoch)
        );
        again.confirm();
        hub.shutdown().await;
        assert!(deliveries.next().await.is_none());
    }
}
