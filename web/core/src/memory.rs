//! An allocator that grows the memory geometrically, since each growth can set off a garbage collection.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::arch::wasm32::memory_size;
use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering};

const PAGE_BYTES: usize = 64 << 10;
const LEAST_SPARE_BYTES: usize = 4 << 20;
const MOST_SPARE_BYTES: usize = 256 << 20;

struct Growing {
    pages: AtomicUsize,
}

#[global_allocator]
static ALLOCATOR: Growing = Growing { pages: AtomicUsize::new(0) };

impl Growing {
    #[inline]
    fn after<T>(&self, allocated: T) -> T {
        if memory_size::<0>() != self.pages.load(Ordering::Relaxed) {
            self.reserve();
        }
        allocated
    }

    /// The system's allocator keeps what it has been given back.
    #[cold]
    fn reserve(&self) {
        let spare =
            (memory_size::<0>() / 2 * PAGE_BYTES).clamp(LEAST_SPARE_BYTES, MOST_SPARE_BYTES);
        if let Ok(layout) = Layout::array::<u8>(spare) {
            // SAFETY: the layout is not empty, and only a block that was allocated with it is freed.
            unsafe {
                let block = black_box(System.alloc(layout));
                if !block.is_null() {
                    System.dealloc(block, layout);
                }
            }
        }
        self.pages.store(memory_size::<0>(), Ordering::Relaxed);
    }
}

// SAFETY: every block comes from the system's allocator, and goes back to it.
unsafe impl GlobalAlloc for Growing {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's contract is passed on.
        self.after(unsafe { System.alloc(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's contract is passed on.
        unsafe { System.dealloc(block, layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's contract is passed on.
        self.after(unsafe { System.realloc(block, layout, size) })
    }
}
