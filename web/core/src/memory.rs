//! An allocator that grows the memory geometrically, since each growth can set off a garbage collection.
#![allow(unsafe_code)]

use std::alloc::Layout;
use std::arch::wasm32::{memory_grow, memory_size};
use std::ptr::NonNull;

use talc::base::Talc;
use talc::base::binning::Binning;
use talc::cell::TalcSyncCell;
use talc::source::Source;
use talc::wasm::WasmBinning;

const PAGE_BYTES: usize = 64 << 10;
const LEAST_SPARE_PAGES: usize = 64;
const MOST_SPARE_PAGES: usize = 4096;

#[derive(Debug)]
struct Growing {
    heap_end: Option<NonNull<u8>>,
}

#[global_allocator]
static ALLOCATOR: TalcSyncCell<Growing, WasmBinning> =
    TalcSyncCell::new_wasm(Growing { heap_end: None });

// SAFETY: it allocates nothing itself.
unsafe impl Source for Growing {
    fn acquire<B: Binning>(talc: &mut Talc<Self, B>, layout: Layout) -> Result<(), ()> {
        let needed = (layout.size() + layout.align()).div_ceil(PAGE_BYTES) + 1;
        let spare = (memory_size::<0>() / 2).clamp(LEAST_SPARE_PAGES, MOST_SPARE_PAGES);
        let grow = |pages| Some((memory_grow::<0>(pages), pages)).filter(|it| it.0 != usize::MAX);
        let (first, pages) = grow(needed + spare).or_else(|| grow(needed)).ok_or(())?;
        let (start, bytes) = (first * PAGE_BYTES, pages * PAGE_BYTES);
        // SAFETY: the pages are new, so nothing else uses them, and a heap is extended only into those that follow it.
        talc.source.heap_end = unsafe {
            match talc.source.heap_end.filter(|end| end.addr().get() == start) {
                Some(end) => Some(talc.extend(end, start.saturating_add(bytes) as *mut u8)),
                None => talc.claim(start as *mut u8, bytes),
            }
        };
        Ok(())
    }
}
