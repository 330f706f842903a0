//! Signaling frames, and the server's routing of them.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use syncline_transport::signaling::{Policy, Switchboard};
use syncline_wire::signaling::{ClientFrame, ServerFrame};
use syncline_wire::{DecodeError, PeerId};

use crate::facts::{Object, merged};

/// Decodes a case's frame, and encodes it again.
fn reencode(case: &mut Object) -> Result<(Value, Result<String, DecodeError>)> {
    case.take::<String>("label")?;
    let wire: Value = case.take("wire")?;
    let bytes = wire.to_string().into_bytes();
    match case.take::<String>("direction")?.as_str() {
        "client" => Ok((wire, ClientFrame::decode(&bytes).map(|frame| frame.encode()))),
        "server" => Ok((wire, ServerFrame::decode(&bytes).map(|frame| frame.encode()))),
        other => bail!("unknown direction {other:?}"),
    }
}

pub fn replay_frames(fixture: &mut Object) -> Result<()> {
    fixture.each("frames", |case| {
        let (wire, written) = reencode(case)?;
        let written: Value = written?.parse()?;
        ensure!(written == wire, "it is written as {written}");
        ensure!(case.take::<Value>("variant")? == written["type"], "it is of another variant");
        let derived = json!({
            "has_capabilities": written.get("capabilities").is_some(),
            "roster_excludes_self": written["peers"].as_array().map(|peers| !peers.contains(&written["peer"])),
            "server_stamped_from": written.get("from").is_some() && written.get("to").is_none(),
        });
        case.take::<Object>("assertions")?.check(merged(written, derived))
    })?;
    fixture.each("rejects", |case| {
        case.take::<String>("reason")?;
        ensure!(reencode(case)?.1.is_err(), "it decodes");
        Ok(())
    })
}

/// Gives a session one input, and returns what it sends as `{"to": CONNECTION, "frame": FRAME}`.
fn give(
    board: &mut Switchboard<String>,
    case: &mut Object,
) -> Result<(Option<PeerId>, Vec<Value>)> {
    let mut input: Object = case.take("input")?;
    let (connection, frame): (String, Value) = (input.take("conn")?, input.take("recv")?);
    let (sender, sent) =
        (board.peer(&connection), board.receive(&connection, frame.to_string().as_bytes()));
    let sent = sent
        .into_iter()
        .map(|(to, frame)| Ok(json!({"to": to, "frame": frame.encode().parse::<Value>()?})));
    input.finish().and(sent.collect::<Result<_>>()).map(|sent| (sender, sent))
}

pub fn replay_session(fixture: &mut Object) -> Result<()> {
    ensure!(fixture.take::<String>("mode")? == "open", "only the mode `open` needs no grants");
    let mut board = Switchboard::new(Policy::Open);
    let (mut excludes_self, mut is_sorted, mut is_stamped) = (true, true, true);
    fixture.each("steps", |step| {
        let ((sender, mut sent), mut expected) =
            (give(&mut board, step)?, step.take::<Vec<Value>>("expect")?);
        for frame in sent.iter().map(|sent| &sent["frame"]) {
            let roster = frame["peers"].as_array().map_or(&[][..], Vec::as_slice);
            excludes_self &= !roster.contains(&frame["peer"]);
            is_sorted &= roster.is_sorted_by_key(Value::as_u64);
            is_stamped &= frame.get("from").is_none_or(|from| *from == json!(sender));
        }
        // Only each connection's own frames have an order.
        [&mut sent, &mut expected]
            .into_iter()
            .for_each(|frames| frames.sort_by_key(|frame| frame["to"].to_string()));
        ensure!(sent == expected, "it sends {sent:?}");
        Ok(())
    })?;
    fixture.each("rejects", |case| {
        case.take::<String>("label").and(case.take::<String>("reason"))?;
        let sent = give(&mut board, case)?.1;
        ensure!(
            matches!(&sent[..], [only] if only["frame"]["code"] == "bad_message"),
            "it sends {sent:?}"
        );
        Ok(())
    })?;
    let facts = json!({
        "roster_excludes_self": excludes_self,
        "roster_sorted_ascending": is_sorted,
        "forwarded_from_is_server_registered": is_stamped,
    });
    fixture.expect("assertions", facts)
}
