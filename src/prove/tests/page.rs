//! Memory whose neighbours fault.

use libc::{MAP_ANONYMOUS, MAP_PRIVATE, PROT_EXEC, PROT_NONE, PROT_READ, PROT_WRITE};

/// A page that may be read, written and run, between two that may not be touched.
/// It is never unmapped.
pub struct GuardedPage(&'static mut [u8]);

impl GuardedPage {
    pub const SIZE: usize = 4096;

    pub fn new() -> GuardedPage {
        let (anywhere, private) = (std::ptr::null_mut(), MAP_PRIVATE | MAP_ANONYMOUS);
        // SAFETY: a new anonymous mapping overlaps nothing, and nothing else refers to it.
        unsafe {
            let all = libc::mmap(anywhere, 3 * Self::SIZE, PROT_NONE, private, -1, 0);
            assert_ne!(all, libc::MAP_FAILED);
            let page = all.byte_add(Self::SIZE);
            assert_eq!(
                libc::mprotect(page, Self::SIZE, PROT_READ | PROT_WRITE | PROT_EXEC),
                0
            );
            GuardedPage(std::slice::from_raw_parts_mut(page.cast(), Self::SIZE))
        }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        self.0
    }

    pub fn address(&self) -> usize {
        self.0.as_ptr().expose_provenance()
    }
}
