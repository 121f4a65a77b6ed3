//! Telling whether a source has changed: by its size and times if they are as before, and otherwise by its bytes.

use std::fs::{File, Metadata};
use std::io;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// The coarsest file systems keep times to two seconds. Within that, a second write could leave the same stamp.
const SETTLING: Duration = Duration::from_secs(2);

/// The nanoseconds at which a file was last modified and at which its inode last changed.
///
/// A program can set the first time back, as `cp -p` does, but not the second.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp(u64, u64);

impl Stamp {
    /// The stamp, unless the file changed so shortly before `now` that the stamp might not show the next change.
    pub fn of(metadata: &Metadata, now: SystemTime) -> Option<Self> {
        let since_epoch = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default();
        let modified = since_epoch(metadata.modified().ok()?);
        #[cfg(unix)]
        let changed = {
            use std::os::unix::fs::MetadataExt;
            Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?)
        };
        #[cfg(not(unix))]
        let changed = modified;
        (changed + SETTLING < since_epoch(now))
            .then_some(Self(modified.as_nanos() as u64, changed.as_nanos() as u64))
    }
}

/// The first half of the BLAKE3 hash of a file, in hexadecimal.
pub(crate) fn digest(path: &Path) -> io::Result<String> {
    let hash = blake3::Hasher::new().update_reader(File::open(path)?)?.finalize();
    Ok(hash.to_hex()[..blake3::OUT_LEN].to_owned())
}
