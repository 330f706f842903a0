//! An outbox's journal, written from its documented layout.

const SALT: u64 = 7;

/// The start of a journal.
pub fn header() -> Vec<u8> {
    let mut header = [&b"SYNCLOBX"[..], &1_u32.to_le_bytes(), &SALT.to_le_bytes()].concat();
    header.extend(crc32fast::hash(&header).to_le_bytes());
    header
}

/// Adds a commit with sound checksums, whatever its body is.
pub fn append_commit(journal: &mut Vec<u8>, body: &[u8]) {
    let (len, sum) = (body.len() as u64, crc32fast::hash(body));
    let fields = [SALT, journal.len() as u64, len, sum.into()].map(u64::to_le_bytes);
    let head_sum = crc32fast::hash(fields.as_flattened());
    journal.extend(
        [&len.to_le_bytes()[..], &sum.to_le_bytes(), &head_sum.to_le_bytes(), body].concat(),
    );
}
