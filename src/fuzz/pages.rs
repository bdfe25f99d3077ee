//! The memory of a native run: one page, with nothing mapped for a long way on either side.

use region::{Allocation, Protection};
use std::cell::RefCell;

pub const PAGE_BYTES: usize = 4096;
/// Enough for a 32-bit index that wraps. It takes address space only.
pub const GUARD_BYTES: u64 = 1 << 35;

struct Page(Allocation);

thread_local! {
    static PAGE: RefCell<Option<Page>> = const { RefCell::new(None) };
}

impl Page {
    fn map() -> region::Result<Page> {
        let mut page = Page(region::alloc(
            2 * GUARD_BYTES as usize + PAGE_BYTES,
            Protection::NONE,
        )?);
        // SAFETY: the page lies in the allocation, which holds nothing else.
        unsafe { region::protect(page.start(), PAGE_BYTES, Protection::READ_WRITE)? };
        Ok(page)
    }

    fn start(&mut self) -> *mut u8 {
        self.0.as_mut_ptr::<u8>().wrapping_add(GUARD_BYTES as usize)
    }
}

/// Fails if the system refuses the address space.
pub fn check() -> region::Result<()> {
    Page::map().map(drop)
}

/// Puts `memory` at the end of this thread's page, gives its address to `run`, and returns what
/// that left there.
pub fn lend<T>(memory: &[u8], run: impl FnOnce(usize) -> T) -> (T, Vec<u8>) {
    let unused = PAGE_BYTES
        .checked_sub(memory.len())
        .expect("the memory fits a page");
    PAGE.with_borrow_mut(|page| {
        let page = page.get_or_insert_with(|| Page::map().expect("`check` could map a page"));
        let start = page.start().wrapping_add(unused);
        // SAFETY: the bytes lie in the page, which only the generated code in `run` also uses.
        unsafe {
            start.copy_from_nonoverlapping(memory.as_ptr(), memory.len());
            let result = run(start.expose_provenance());
            (
                result,
                std::slice::from_raw_parts(start, memory.len()).to_vec(),
            )
        }
    })
}
