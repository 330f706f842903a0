//! Output. It quotes what users wrote, which must not steer a terminal.

use std::borrow::Cow;
use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};

use serde::Serialize;
use tracing::level_filters::LevelFilter;

/// Controls, and the characters that reorder or break a line.
fn is_steering(character: char) -> bool {
    character.is_control()
        || matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        )
}

/// Spells those as JSON does. In compact JSON they stand only within strings, so its value stays the same.
pub fn escaped(text: &str) -> Cow<'_, str> {
    if !text.contains(is_steering) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len());
    for character in text.chars() {
        match is_steering(character) {
            true => _ = write!(escaped, "\\u{:04x}", u32::from(character)),
            false => escaped.push(character),
        }
    }
    escaped.into()
}

/// Writes a line of data. A name has no escapes of its own, so a pipe gets it as it is.
pub fn print(line: impl Display) -> io::Result<()> {
    match io::stdout().is_terminal() {
        true => writeln!(io::stdout(), "{}", escaped(&line.to_string())),
        false => writeln!(io::stdout(), "{line}"),
    }
}

/// Writes a line of JSON.
pub fn print_json(value: &impl Serialize) -> anyhow::Result<()> {
    Ok(writeln!(io::stdout(), "{}", escaped(&serde_json::to_string(value)?))?)
}

/// Writes a line for people.
pub fn complain(message: impl Display) {
    _ = writeln!(io::stderr(), "syncline: {}", escaped(&message.to_string()));
}

pub fn start_log(level: LevelFilter) {
    tracing_subscriber::fmt().with_writer(|| Log).with_target(false).with_max_level(level).init();
}

/// Standard error, for a log that writes each record at once.
struct Log;

impl Write for Log {
    fn write(&mut self, record: &[u8]) -> io::Result<usize> {
        writeln!(io::stderr(), "{}", escaped(String::from_utf8_lossy(record).trim_end()))?;
        Ok(record.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
