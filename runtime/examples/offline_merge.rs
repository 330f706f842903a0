//! A hub and two replicas, over real sockets and on SQLite. The replicas edit one text while they
//! are apart, everything restarts, and they converge.

use std::path::Path;

use syncline::{CellValue, Client, Hub, Outcome};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

#[tokio::main]
async fn main() -> Result {
    let folder = tempfile::tempdir()?;
    let [store, laptop, phone] = ["hub", "laptop", "phone"].map(|name| folder.path().join(name));

    // Online, the laptop writes a note and waits until it is on the hub's disk.
    let hub = Hub::builder(&store).listen("127.0.0.1:0").start().await?;
    let client = Client::builder(&laptop).hub(hub.url()).open().await?;
    let save = client.room("notes").await?.edit(|tx| tx.text("list")?.insert(0, "bread"))?;
    match save.outcome().await? {
        Outcome::Accepted { epoch } => println!("laptop, online:  confirmed at epoch {epoch}"),
        Outcome::Returned(draft) => return Err(draft.reason().to_string().into()),
    }
    client.close().await?;
    println!("phone, online:   {}", sync(&phone, &hub).await?);
    hub.shutdown().await;

    // The hub is gone. Each replica restarts, and edits the note on its own.
    println!("laptop, offline: {}", edit_offline(&laptop, 0, "apples, ").await?);
    println!("phone, offline:  {}", edit_offline(&phone, 5, ", cheese").await?);

    // Everything restarts. The queued saves reach the hub, once each, and merge.
    let hub = Hub::builder(&store).listen("127.0.0.1:0").start().await?;
    sync(&laptop, &hub).await?;
    let (on_phone, on_laptop) = (sync(&phone, &hub).await?, sync(&laptop, &hub).await?);
    hub.shutdown().await;

    println!("both, merged:    {on_laptop}");
    assert_eq!(on_laptop, on_phone);
    assert_eq!(on_laptop, CellValue::Text("apples, bread, cheese".into()));
    Ok(())
}

/// Opens a replica without a hub, and inserts `text` at `pos`.
async fn edit_offline(replica: &Path, pos: usize, text: &str) -> Result<CellValue> {
    let client = Client::builder(replica).open().await?;
    let room = client.room("notes").await?;
    room.edit(|tx| tx.text("list")?.insert(pos, text))?.stored().await?;
    client.close().await?;
    Ok(room.get("list").ok_or("the list is missing")?)
}

/// Opens a replica, sends its queue and catches up.
async fn sync(replica: &Path, hub: &Hub) -> Result<CellValue> {
    let client = Client::builder(replica).hub(hub.url()).open().await?;
    let room = client.room("notes").await?;
    room.sync().await?;
    client.close().await?;
    Ok(room.get("list").ok_or("the list is missing")?)
}
