//! The most that a model's files may hold or claim. Each is far above what real models need, and is checked before
//! anything of that size is read or allocated.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// A manifest, a file of settings, or the header of a weights file.
pub const MAX_SETTINGS_BYTES: u64 = 16 << 20;
/// A tokenizer, or any other file that is held in memory whole. The tokenizer of XLM-R has 10 MB.
pub const MAX_WHOLE_FILE_BYTES: u64 = 256 << 20;
/// Any file of a part.
pub const MAX_FILE_BYTES: u64 = 64 << 30;
/// The length to which a preprocessor pads unasked.
pub const MAX_DEFAULT_SEQ_LENGTH: usize = 1 << 16;

/// A whole file of at most `limit` bytes. A longer one is an error of the kind [`ErrorKind::FileTooLarge`].
pub fn read_limited(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path)?, Vec::new());
    // A device has no size, and may have no end.
    if file.metadata()?.len() > limit
        || file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit
    {
        return Err(io::Error::new(ErrorKind::FileTooLarge, format!("it is {}", over(limit))));
    }
    Ok(bytes)
}

pub(crate) fn over(limit: u64) -> String {
    match limit >> 30 {
        0 => format!("over the limit of {} MiB", limit >> 20),
        gibibytes => format!("over the limit of {gibibytes} GiB"),
    }
}
