//! A room's rows as a store keeps them: one record for each commit, which are folded into one now and then.
//!
//! A record is a list of deleted ranges of rows, and then the rows that are put.

use std::collections::BTreeMap;

use bytes::Bytes;
use js_sys::Uint8Array;
use syncline_crdt::DecodeError;
use syncline_crdt::packing::{Reader, Writer};
use syncline_replica::store::{ReplicaRoom, RowChanges, StorageError};
use wasm_bindgen::prelude::*;

use crate::error::Fault;

/// A row's kind, key and part.
type Address<'a> = (u8, &'a [u8], u64);

pub fn encode(RowChanges { deleted, put, .. }: &RowChanges) -> Vec<u8> {
    let mut record = Writer::default();
    if deleted.len() + put.len() > 0 {
        record.count(deleted.len());
    }
    for rows in deleted {
        write_address(&mut record, (rows.kind, rows.key.as_bytes(), *rows.parts.start()));
        record.number(*rows.parts.end());
    }
    for row in put {
        write_address(&mut record, (row.kind, row.key.as_bytes(), row.part));
        record.bytes(&row.body);
    }
    record.into_vec()
}

fn write_address(record: &mut Writer, (kind, key, part): Address<'_>) {
    record.byte(kind);
    record.bytes(key);
    record.number(part);
}

fn read_address<'a>(record: &mut Reader<'a>) -> Result<Address<'a>, DecodeError> {
    Ok((record.byte()?, record.bytes()?, record.number()?))
}

fn rows_of(records: &[Vec<u8>]) -> Result<BTreeMap<Address<'_>, &[u8]>, StorageError> {
    let read = || {
        let mut rows = BTreeMap::new();
        for record in records.iter().filter(|record| !record.is_empty()) {
            let (record, mut put) = (&mut Reader::new(record), Vec::new());
            for _ in 0..record.count()? {
                let first @ (kind, key, part) = read_address(record)?;
                let last = (kind, key, record.number()?.max(part));
                rows.extract_if(first..=last, |_, _| true).for_each(drop);
            }
            while !record.is_empty() {
                put.push((read_address(record)?, record.bytes()?));
            }
            // The first record has most of the rows, in order, and a map is built quickest from those.
            if rows.is_empty() { rows = BTreeMap::from_iter(put) } else { rows.extend(put) }
        }
        Ok(rows)
    };
    read().map_err(|cause: DecodeError| StorageError::Damaged(format!("a record: {cause}")))
}

/// `parts` are a room's head and then its records, or nothing if it was never written.
pub fn room(parts: &[Vec<u8>]) -> Result<ReplicaRoom, StorageError> {
    let Some((head, records)) = parts.split_first() else { return Ok(ReplicaRoom::default()) };
    let mut room = ReplicaRoom::with_head(head)?;
    for ((kind, _, part), body) in rows_of(records)? {
        room.add_row(kind, part, Bytes::copy_from_slice(body))?;
    }
    Ok(room)
}

/// One record that stands for all of a room's.
#[wasm_bindgen]
pub fn fold(records: Vec<Uint8Array>) -> Result<Vec<u8>, Fault> {
    let (records, mut folded) =
        (Vec::from_iter(records.iter().map(Uint8Array::to_vec)), Writer::default());
    folded.count(0);
    for (address, body) in rows_of(&records)? {
        write_address(&mut folded, address);
        folded.bytes(body);
    }
    Ok(folded.into_vec())
}
