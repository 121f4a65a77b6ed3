//! Archives of models: `.tar.gz`, `.tar` and `.zip`.

mod destination;
mod fetch;
mod pack;
mod unpack;

pub(crate) use fetch::Unpacked;
pub(crate) use pack::pack;

/// The most files and folders that an archive may hold.
const MAX_ENTRIES: usize = 10_000;

/// Whether a file's name, or a URL's path, ends as that of an archive does.
pub(crate) fn is_archive_name(name: &str) -> bool {
    [".tar.gz", ".tgz", ".tar", ".zip"].iter().any(|ending| name.ends_with(ending))
}
