//! Three peers in a line, with no hub: `ada - bob - cy`. They are cut apart, edit, restart and
//! converge, the two at the ends only through the one in the middle.

use std::path::Path;
use std::time::Duration;

use syncline::{Mesh, Room};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const NAMES: [&str; 3] = ["ada", "bob", "cy"];
const SECRET: &str = "use a long random one of your own";

#[tokio::main]
async fn main() -> Result {
    let folder = tempfile::tempdir()?;

    let peers = start(folder.path()).await?;
    let [(ada, at_ada), (bob, at_bob), (cy, at_cy)] = &peers;
    let links = [ada.dial(&bob.urls()[0]), cy.dial(&bob.urls()[0])];
    at_ada.edit(|tx| tx.text("list")?.push("bread"))?;
    converge("in a line", &peers, "bread", 0).await?;

    links.iter().for_each(|link| link.stop());
    bob.wait_for(|status| status.peers == 0).await?;
    at_ada.edit(|tx| tx.text("list")?.insert(0, "apples, ").and(tx.add("edits", 1)))?;
    at_bob.edit(|tx| tx.text("list")?.insert(2, "own br").and(tx.add("edits", 1)))?;
    at_cy.edit(|tx| tx.text("list")?.push(", cheese").and(tx.add("edits", 1)))?;
    show("cut apart", &peers);
    for (mesh, _) in &peers {
        mesh.close().await?;
    }

    let peers = start(folder.path()).await?;
    show("restarted", &peers);
    let [(ada, _), (bob, _), (cy, _)] = &peers;
    for end in [ada, cy] {
        end.dial(&bob.urls()[0]);
    }
    converge("in a line again", &peers, "apples, brown bread, cheese", 3).await
}

async fn start(folder: &Path) -> Result<[(Mesh, Room); 3]> {
    let open = async |name| -> Result<_> {
        let mesh = Mesh::builder(folder.join(name))
            .secret(SECRET)
            .listen("tcp://127.0.0.1:0")
            .open()
            .await?;
        Ok((mesh.clone(), mesh.room("shopping").await?))
    };
    Ok([open(NAMES[0]).await?, open(NAMES[1]).await?, open(NAMES[2]).await?])
}

/// Fails, and so exits 1, unless every peer comes to hold these.
async fn converge(stage: &str, peers: &[(Mesh, Room)], list: &str, edits: i64) -> Result {
    for (_, room) in peers {
        let is_there = room.wait_until(Duration::from_secs(30), |cells| {
            let counted = cells.get_as::<i64>("edits").ok()?.unwrap_or(0);
            (cells.get_as::<String>("list").ok()?? == list && counted == edits).then_some(())
        });
        is_there.await?;
    }
    show(stage, peers);
    Ok(())
}

fn show(stage: &str, peers: &[(Mesh, Room)]) {
    println!("{stage}");
    for (name, (_, room)) in NAMES.iter().zip(peers) {
        println!("  {name:4} {}", serde_json::json!(room.scan("")));
    }
}
