//! Blanks the unused middle of each page on its way into the database file.
//!
//! `secure_delete` overwrites a row where it is deleted. But when SQLite rebuilds a page to move rows
//! to its neighbour, it leaves their old bytes between the page's pointers and its rows, and only a
//! rewrite of the whole file would find them. This VFS (<https://www.sqlite.org/vfs.html>) is the
//! default one, except that those bytes never reach the file.
#![expect(unsafe_code, reason = "a VFS is a table of C functions")]

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::Range;
use std::ptr;
use std::sync::{Mutex, OnceLock};

use rusqlite::ffi::{self, sqlite3_file, sqlite3_io_methods, sqlite3_vfs};

use crate::lock;

const NAME: &CStr = c"agent-memory";

/// A page of rows is known by its first byte, which is 2 or more. Any other page begins with a page
/// number, so in a file this small its first byte is 0, and is still below 2 if the file has doubled.
pub(super) const MAX_PAGES: u32 = 1 << 24;

/// One of SQLite's tables of functions with one of them replaced, followed by the original.
#[repr(C)]
struct Patched<T: 'static> {
    table: T,
    original: &'static T,
}

/// Registers the VFS once, and gives its name. If that fails, so does opening a file by the name.
pub(super) fn register() -> &'static str {
    static REGISTERED: OnceLock<()> = OnceLock::new();
    REGISTERED.get_or_init(|| {
        // SAFETY: a null name asks for the default VFS, which lives as long as the process.
        if let Some(original) = unsafe { ffi::sqlite3_vfs_find(ptr::null()).as_ref() } {
            let table = sqlite3_vfs { zName: NAME.as_ptr(), xOpen: Some(open), ..*original };
            let patched = Box::into_raw(Box::new(Patched { table, original }));
            // SAFETY: the pointer is to a whole VFS, which is never freed.
            unsafe { ffi::sqlite3_vfs_register(patched.cast(), 0) };
        }
    });
    NAME.to_str().unwrap_or_default()
}

unsafe extern "C" fn open(
    vfs: *mut sqlite3_vfs,
    name: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    opened_with: *mut c_int,
) -> c_int {
    // SAFETY: SQLite passes the pointer that was registered, and the rest as `xOpen` requires. A file
    // that opened has a table of methods, which is a constant of its VFS.
    unsafe {
        let original = (*vfs.cast::<Patched<sqlite3_vfs>>()).original;
        let Some(open) = original.xOpen else { return ffi::SQLITE_CANTOPEN };
        let result = open(ptr::from_ref(original).cast_mut(), name, file, flags, opened_with);
        if result == ffi::SQLITE_OK && flags & ffi::SQLITE_OPEN_MAIN_DB != 0 {
            (*file).pMethods = ptr::from_ref(patch(&*(*file).pMethods)).cast();
        }
        result
    }
}

/// A VFS has a few tables of methods, one for each way of locking.
fn patch(original: &'static sqlite3_io_methods) -> &'static Patched<sqlite3_io_methods> {
    static KNOWN: Mutex<Vec<&Patched<sqlite3_io_methods>>> = Mutex::new(Vec::new());
    let mut known = lock(&KNOWN);
    if let Some(patched) = known.iter().find(|patched| ptr::eq(patched.original, original)) {
        return patched;
    }
    let table = sqlite3_io_methods { xWrite: Some(write), ..*original };
    let patched = Box::leak(Box::new(Patched { table, original }));
    known.push(patched);
    patched
}

unsafe extern "C" fn write(
    file: *mut sqlite3_file,
    data: *const c_void,
    length: c_int,
    offset: i64,
) -> c_int {
    // SAFETY: only `open` gives a file this method, in a `Patched` table. SQLite passes `length`
    // readable bytes, and each buffer that is passed on is as long as is said.
    unsafe {
        let original = (*(*file).pMethods.cast::<Patched<sqlite3_io_methods>>()).original;
        let (Some(read), Some(write)) = (original.xRead, original.xWrite) else {
            return ffi::SQLITE_IOERR_WRITE;
        };
        let page = std::slice::from_raw_parts(data.cast::<u8>(), length as usize);
        let is_stray = |gap: &Range<usize>| page[gap.clone()].iter().any(|byte| *byte != 0);
        // The first page holds only the header and the schema.
        let Some(gap) = gap(page).filter(|gap| offset > 0 && is_stray(gap)) else {
            return write(file, data, length, offset);
        };
        let mut header = [0; 100];
        match read(file, header.as_mut_ptr().cast(), 100, 0) {
            ffi::SQLITE_OK if tells_pages_apart(&header) => {
                let mut blanked = page.to_vec();
                blanked[gap].fill(0);
                write(file, blanked.as_ptr().cast(), length, offset)
            }
            ffi::SQLITE_OK => write(file, data, length, offset),
            failure => failure,
        }
    }
}

/// The unused bytes of a page of rows: <https://www.sqlite.org/fileformat.html#b_tree_pages>
fn gap(page: &[u8]) -> Option<Range<usize>> {
    let &[kind, _, _, cells_high, cells_low, start_high, start_low] = page.first_chunk()?;
    let header = match kind {
        2 | 5 => 12,
        10 | 13 => 8,
        _ => return None,
    };
    let pointers_end = header + 2 * usize::from(u16::from_be_bytes([cells_high, cells_low]));
    let gap = pointers_end..usize::from(u16::from_be_bytes([start_high, start_low]));
    page.get(gap.clone()).map(|_| gap)
}

/// Whether a page's first byte gives its kind. With `auto_vacuum` there are pages of a third kind.
fn tells_pages_apart(header: &[u8; 100]) -> bool {
    let fields = header.as_chunks().0;
    let [pages, auto_vacuum] = [28, 52].map(|offset| u32::from_be_bytes(fields[offset / 4]));
    pages < MAX_PAGES && auto_vacuum == 0
}
