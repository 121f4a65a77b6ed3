//! The patterns that choose among a folder's files.

use std::path::Path;

use ignore::Match;
use ignore::gitignore::{Gitignore, GitignoreBuilder};

/// An ignore file with its meaning turned round: what that would ignore is selected, and `!` leaves out.
///
/// The walker's own overrides would win over ignore files, so narrowing an index could expose a secret.
#[derive(Clone)]
pub(crate) struct Globs(Gitignore);

impl Globs {
    pub(crate) fn new(globs: &[String]) -> Result<Self, ignore::Error> {
        let mut builder = GitignoreBuilder::new(".");
        builder.allow_unclosed_class(false);
        for glob in globs {
            builder.add_line(None, glob)?;
        }
        builder.build().map(Self)
    }

    /// Whether a file or a folder is left out. A glob that selects a folder selects what it holds.
    pub(crate) fn leave_out(&self, relative: &Path, is_dir: bool) -> bool {
        let paths = relative.ancestors().take_while(|path| path.file_name().is_some());
        let mut matches = paths.map(|path| self.0.matched(path, is_dir || path != relative));
        match matches.find(|found| !found.is_none()) {
            Some(found) => matches!(found, Match::Whitelist(_)),
            None => !is_dir && self.0.num_ignores() > 0,
        }
    }

    /// Whether a glob selects this very file, and not merely a folder above it.
    pub(crate) fn name(&self, relative: &Path) -> bool {
        self.0.matched(relative, false).is_ignore()
    }
}
