//! A hub with an app's own rules: a validator and a mutator.
//!
//! `cargo run --example rules_hub -- FOLDER` serves on a free port until it is stopped.

use syncline::{Denial, Hub, Rules};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = std::env::args().nth(1).ok_or("name a folder for the hub's store")?;
    let rules = Rules::new()
        .validate(|save| match save.after_as::<i64>("price")? {
            Some(..0) => Err(Denial::reject("a price cannot be negative")),
            _ => Ok(()),
        })
        .mutator("open_order", |room, item: String| {
            let id = room.get_as::<u64>("next_order")?.unwrap_or(1);
            room.put("next_order", &(id + 1))?;
            room.put(&format!("orders/{id}"), &item)?;
            Ok(id)
        });
    let hub = Hub::builder(folder).listen("127.0.0.1:0").rules(rules).start().await?;
    println!("listening on {}", hub.url());
    std::future::pending().await
}
