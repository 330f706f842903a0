//! `syncline status`.

use serde::Serialize;
use syncline::{Client, HubLimits, Principal, State, Status};

use crate::{print, print_json};

#[derive(Serialize)]
struct StatusLine {
    #[serde(flatten)]
    status: Status,
    owner: Option<Principal>,
    last_synced: Option<String>,
    hub_limits: Option<HubLimits>,
}

pub fn run(client: &Client, is_json: bool) -> anyhow::Result<()> {
    let hub = client.hub_info();
    let line = StatusLine {
        status: client.status(),
        owner: hub.principal().cloned(),
        last_synced: hub
            .last_synced()
            .map(|time| humantime::format_rfc3339_seconds(time).to_string()),
        hub_limits: hub.limits(),
    };
    if is_json { print_json(&line) } else { Ok(describe(line).into_iter().try_for_each(print)?) }
}

fn describe(StatusLine { status, owner, last_synced, .. }: StatusLine) -> Vec<String> {
    let state = match status.state {
        State::Synced => "synced when last connected",
        State::Pending => "pending",
        _ => "not caught up with a hub",
    };
    let mut lines = vec![
        format!("state: {state}"),
        format!("queued saves: {}", status.pending),
        format!("drafts: {}", status.drafts),
        format!("archives: {}", status.archives),
    ];
    lines.extend(owner.map(|owner| format!("owner: {:?}", owner.as_str())));
    lines.extend(last_synced.map(|time| format!("last synced: {time}")));
    lines
}
