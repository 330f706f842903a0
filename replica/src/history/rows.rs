//! The bytes of a segment, and of a page of a checkpoint. Each starts with its form, and the blobs that it names.
//!
//! A segment is a set of compressed columns: times; authors; notes; keys; the epochs and the kind of each change; and their
//! contents. Packs follow, which are compressed already.

use std::collections::BTreeSet;
use std::error::Error;

use bytes::Bytes;
use syncline_crdt::packing::{Reader, Writer, read_block, write_block};
use syncline_wire::native::{Blob, Cell, CrdtKind, Json, Op, Value};
use syncline_wire::{Key, Protobuf};

use super::dense;
use super::segment::{Piece, Segment};
use crate::Principal;
use crate::cell::attachments;

pub(super) type Damage = Box<dyn Error>;

const SEGMENT: u8 = 1;
const PAGE: u8 = 2;

/// What a change is.
const DELETE: u8 = 0;
const JSON: u8 = 1;
const BYTES: u8 = 2;
const BLOB: u8 = 3;
const EDIT: u8 = 4;
const PACK: u8 = 5;
const DENSE_PACK: u8 = 6;
const RECREATES: u8 = 1 << 7;

fn begin(form: u8, blobs: impl Iterator<Item = Blob>) -> Writer {
    let (mut row, blobs) = (Writer::default(), BTreeSet::from_iter(blobs));
    row.byte(form);
    row.count(blobs.len());
    blobs.iter().for_each(|blob| row.bytes(blob.to_string().as_bytes()));
    row
}

fn open(row: &[u8]) -> Result<(u8, Vec<Blob>, Reader<'_>), Damage> {
    let mut reader = Reader::new(row);
    let (form, count) = (reader.byte()?, reader.count()?);
    let blobs =
        (0..count).map(|_| Ok(text(&mut reader)?.parse()?)).collect::<Result<_, Damage>>()?;
    Ok((form, blobs, reader))
}

fn open_as(wanted: u8, row: &[u8]) -> Result<Reader<'_>, Damage> {
    let (form, _, reader) = open(row)?;
    if form == wanted {
        Ok(reader)
    } else {
        Err("a row has another form than its index says".into())
    }
}

fn text<'a>(reader: &mut Reader<'a>) -> Result<&'a str, Damage> {
    Ok(str::from_utf8(reader.bytes()?)?)
}

fn json(value: &impl serde::Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("it has only string keys")
}

/// The blobs that a row of either form names.
pub(crate) fn blobs_in(row: &[u8]) -> Result<Vec<Blob>, Damage> {
    Ok(open(row)?.1)
}

pub(super) fn write_page(cells: &[Cell]) -> Bytes {
    let (mut row, mut plain) =
        (begin(PAGE, cells.iter().flat_map(attachments::named_by)), Writer::default());
    cells.iter().for_each(|cell| plain.bytes(&cell.to_protobuf()));
    write_block(&mut row, plain.as_slice());
    row.into_vec().into()
}

pub(super) fn read_page(row: &[u8]) -> Result<Vec<Cell>, Damage> {
    let plain = read_block(&mut open_as(PAGE, row)?)?;
    let (mut reader, mut cells) = (Reader::new(&plain), Vec::new());
    while !reader.is_empty() {
        cells.push(Cell::from_own_protobuf(Bytes::copy_from_slice(reader.bytes()?))?);
    }
    Ok(cells)
}

pub(super) fn write_segment(segment: &Segment) -> Bytes {
    let [mut times, mut authors, mut keys, mut shapes, mut contents, mut packs] =
        <[Writer; 6]>::default();
    let (mut epoch, mut time) = (segment.base, 0);
    for &(through, next) in &segment.times {
        times.number(through - std::mem::replace(&mut epoch, through));
        times.near(std::mem::replace(&mut time, next), next);
    }
    epoch = segment.base;
    for (through, author) in &segment.authors {
        authors.number(through - std::mem::replace(&mut epoch, *through));
        authors.bytes(author.as_str().as_bytes());
    }
    let (mut last_key, mut kinds) = (&[][..], Vec::new());
    for piece @ Piece { key, epochs, recreate, op } in &segment.pieces {
        let key = key.as_str().as_bytes();
        let shared = key.iter().zip(last_key).take_while(|(one, other)| one == other).count();
        keys.count(shared);
        keys.bytes(&key[shared..]);
        last_key = key;
        let mut shape = |form| shapes.byte(form | if *recreate { RECREATES } else { 0 });
        match op {
            Op::Delete => shape(DELETE),
            Op::Put(Value::Json(json)) => (shape(JSON), contents.bytes(json.as_str().as_bytes())).1,
            Op::Put(Value::Bytes(bytes)) => (shape(BYTES), contents.bytes(bytes)).1,
            Op::Put(Value::Blob(blob)) => {
                (shape(BLOB), contents.bytes(blob.to_string().as_bytes())).1
            }
            Op::Edit { kind, delta } => {
                let is_long_typing = matches!(kind, CrdtKind::Text | CrdtKind::RichText)
                    && piece.count() > 1
                    && delta.len() >= dense::LEAST_BYTES;
                match is_long_typing.then(|| dense::squeeze(delta)) {
                    Some(Ok(dense)) => (shape(DENSE_PACK), packs.bytes(&dense)).1,
                    _ if piece.count() > 1 => (shape(PACK), packs.bytes(delta)).1,
                    _ => (shape(EDIT), contents.bytes(delta)).1,
                }
                kinds.extend((!kinds.contains(kind)).then_some(*kind));
                shapes.count(kinds.iter().take_while(|other| *other != kind).count());
            }
        }
        if piece.count() > 1 {
            shapes.count(epochs.len());
        }
        for range in epochs {
            shapes.near(std::mem::replace(&mut epoch, range.end), range.start);
            if piece.count() > 1 {
                shapes.number(range.end - range.start);
            }
        }
    }
    let mut row = begin(SEGMENT, segment.pieces.iter().flat_map(Piece::blobs));
    row.number(segment.base);
    row.number(segment.end);
    let notes = json(&(kinds, &segment.notes));
    for column in [
        times.as_slice(),
        authors.as_slice(),
        &notes,
        keys.as_slice(),
        shapes.as_slice(),
        contents.as_slice(),
    ] {
        write_block(&mut row, column);
    }
    row.raw(packs.as_slice());
    row.into_vec().into()
}

/// It has only the wanted cells' changes. If there are none, their columns stay compressed.
pub(super) fn read_segment(
    row: &Bytes,
    is_wanted: &dyn Fn(&str) -> bool,
) -> Result<Segment, Damage> {
    let mut reader = open_as(SEGMENT, row)?;
    let mut segment =
        Segment { base: reader.number()?, end: reader.number()?, ..Segment::default() };
    let [times, authors, notes, keys] = [(); 4].map(|()| read_block(&mut reader));
    let (times, authors, keys) = (times?, authors?, keys?);
    let (mut times, mut epoch, mut time) = (Reader::new(&times), segment.base, 0);
    while !times.is_empty() {
        (epoch, time) = (epoch.saturating_add(times.number()?), times.near(time)?);
        segment.times.push((epoch, time));
    }
    let (mut authors, mut epoch) = (Reader::new(&authors), segment.base);
    while !authors.is_empty() {
        epoch = epoch.saturating_add(authors.number()?);
        segment.authors.push((epoch, Principal::new(text(&mut authors)?)));
    }
    let kinds: Vec<CrdtKind>;
    (kinds, segment.notes) = serde_json::from_slice(&notes?)?;
    let (mut keys, mut key, mut wanted) =
        (Reader::new(&keys), Vec::new(), Vec::<Option<Key>>::new());
    while !keys.is_empty() {
        key.truncate(keys.narrow()?);
        key.extend_from_slice(keys.bytes()?);
        wanted.push(
            Some(str::from_utf8(&key)?).filter(|key| is_wanted(key)).map(str::parse).transpose()?,
        );
    }
    if wanted.iter().all(Option::is_none) {
        return Ok(segment);
    }
    let (shapes, contents) = (read_block(&mut reader)?, read_block(&mut reader)?);
    let (mut shapes, mut contents) = (Reader::new(&shapes), Reader::new(&contents));
    for key in wanted {
        let shape = shapes.byte()?;
        let form = shape & !RECREATES;
        let content = match form {
            DELETE => &[],
            PACK | DENSE_PACK => reader.bytes()?,
            _ => contents.bytes()?,
        };
        let kind = if form >= EDIT { kinds.get(shapes.narrow::<usize>()?).copied() } else { None };
        let mut epochs = smallvec::SmallVec::new();
        for _ in 0..if form >= PACK { shapes.count()? } else { 1 } {
            let start = shapes.near(epoch)?;
            epoch = start.saturating_add(if form >= PACK { shapes.number()? } else { 1 });
            if start <= segment.base || epoch - 1 > segment.end || epoch == start {
                return Err("a change is outside its segment".into());
            }
            epochs.push(start..epoch);
        }
        let Some(key) = key else { continue };
        // Copied, because each would otherwise keep its whole column alive.
        let op = match (form, kind) {
            (DELETE, _) => Op::Delete,
            (JSON, _) => Op::Put(Value::Json(Json::from_own(str::from_utf8(content)?))),
            (BYTES, _) => Op::Put(Value::Bytes(Bytes::copy_from_slice(content))),
            (BLOB, _) => Op::Put(Value::Blob(str::from_utf8(content)?.parse()?)),
            (EDIT | PACK, Some(kind)) => Op::Edit { kind, delta: Bytes::copy_from_slice(content) },
            (DENSE_PACK, Some(kind)) => Op::Edit { kind, delta: dense::loosen(content)?.into() },
            _ => return Err("a change has an unknown form".into()),
        };
        segment.pieces.push(Piece { key, epochs, recreate: shape & RECREATES != 0, op });
    }
    Ok(segment)
}
