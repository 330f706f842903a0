//! The coordinator's decision on each frame of a stream.

use anyhow::Result;
use serde_json::json;
use syncline_reliable_sync::{Action, Coordinator};

use crate::facts::Object;

pub fn replay(fixture: &mut Object) -> Result<()> {
    fixture.each("scenarios", |scenario| {
        let mut coordinator = Coordinator::new(scenario.take("start_last_epoch")?);
        let mut requests = 0;
        scenario.each("inbound", |step| {
            let (action, from) = match coordinator.ingest(&step.take("frame")?) {
                Action::Apply => ("Apply", None),
                Action::Ignore => ("Ignore", None),
                Action::RequestSnapshot { from } => ("RequestSnapshot", Some(from)),
            };
            requests += usize::from(from.is_some());
            std::mem::take(step).check(json!({
                "expect_action": action,
                "request_from": from,
                "last_epoch_after": coordinator.last_epoch(),
            }))
        })?;
        scenario.expect("expect", json!({ "final_last_epoch": coordinator.last_epoch(), "resync_requests_emitted": requests }))
    })
}
