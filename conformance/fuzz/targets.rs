//! What is fuzzed. A target may refuse its input, but may not panic, hang or take much memory.

mod crdts;
mod frames;
mod journal;
mod machines;
mod nonsense;

/// What any input may allocate, and how much more each of its bytes may. A compressed byte can stand
/// for 32 records.
const FREE_BYTES: u64 = 4 << 20;
const BYTES_PER_BYTE: u64 = 8 << 10;

#[derive(Clone, Copy)]
pub struct Target {
    pub name: &'static str,
    run: fn(&[u8]),
    /// Sound inputs to start from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

pub static TARGETS: [Target; 5] = [
    Target { name: "frames", run: frames::run, seeds: frames::seeds },
    Target { name: "crdts", run: crdts::run, seeds: crdts::seeds },
    Target { name: "journal", run: journal::run, seeds: journal::seeds },
    Target { name: "hub", run: machines::hub, seeds: nonsense::seeds },
    Target { name: "replica", run: machines::replica, seeds: nonsense::seeds },
];

impl Target {
    pub fn check(&self, input: &[u8]) {
        let peak = allocation_counter::measure(|| (self.run)(input)).bytes_max;
        let limit = FREE_BYTES + BYTES_PER_BYTE * input.len() as u64;
        assert!(peak <= limit, "{} bytes of input took {peak} bytes of memory", input.len());
    }
}

/// Cuts an input into parts, each of which follows a byte that holds its length, or 255 for all
/// the rest.
fn parts(mut input: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let length = usize::from(*input.split_off_first()?);
        input.split_off(..if length == 255 { input.len() } else { length.min(input.len()) })
    })
}

fn joined(parts: impl IntoIterator<Item = Vec<u8>>) -> Vec<u8> {
    let prefixed = |part: Vec<u8>| [vec![u8::try_from(part.len()).expect("seeds are short")], part];
    parts.into_iter().flat_map(prefixed).flatten().collect()
}
