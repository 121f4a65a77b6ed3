//! Finds the files under a folder that are not hidden or ignored.

use std::collections::HashMap;
use std::fs::{self, Metadata};
use std::io;
use std::path::{Path, PathBuf, is_separator};
use std::sync::{Mutex, PoisonError, mpsc};

use ignore::{DirEntry, WalkBuilder, WalkState};
use serde::{Deserialize, Serialize};

use crate::error::Error;
use crate::format::{Format, extension};
use crate::globs::Globs;

const OWN_IGNORE_FILE: &str = ".diptychignore";

/// Which of a folder's files are wanted.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct WalkOptions {
    /// Whether files and folders whose names start with a dot are included. `.git` never is.
    pub hidden: bool,
    /// Whether `.gitignore`, `.ignore` and `.diptychignore` are disregarded.
    pub no_ignore: bool,
    /// Globs of the files to include, or with `!` to leave out. Later ones win. None brings back a hidden or ignored file.
    pub globs: Vec<String>,
}

/// What a folder holds. Both lists are sorted by path.
#[derive(Debug, Default)]
pub struct Found {
    /// The files to read.
    pub files: Vec<FoundFile>,
    /// What is neither ignored nor readable.
    pub unreadable: Vec<Unreadable>,
}

/// A file in a known format.
#[derive(Clone, Debug)]
pub struct FoundFile {
    /// Its path from the root, in valid UTF-8. It is empty if the root is the file.
    pub relative: PathBuf,
    /// How to read it.
    pub format: Format,
    /// Its size and times, with links followed.
    pub metadata: Metadata,
}

/// A file, a link or a folder that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Unreadable {
    /// Its path from the root, which need not be valid UTF-8.
    pub relative: PathBuf,
    /// The cause, without the path, and then a line of remedy that starts with `help: `.
    pub reason: String,
}

/// Lists the files under `root`, or `root` itself if it is a file. Links are followed, and a file with several
/// paths is listed once. A folder under `root` for whose path `skip_dir` is true is left out.
pub fn find_files(
    root: &Path,
    options: &WalkOptions,
    skip_dir: &(dyn Fn(&Path) -> bool + Sync),
) -> Result<Found, Error> {
    let io_error = |source| Error::Io { path: root.into(), source };
    let globs = Globs::new(&options.globs)
        .map_err(|error| Error::InvalidGlob { cause: error.to_string() })?;
    let metadata = fs::metadata(root).map_err(io_error)?;
    if metadata.is_file() {
        let format = Format::of(root).unwrap_or(Format::Text);
        let file = FoundFile { relative: PathBuf::new(), format, metadata };
        return Ok(Found { files: vec![file], unreadable: Vec::new() });
    } else if !metadata.is_dir() {
        return Err(Error::NotAFile { path: root.into() });
    }
    fs::read_dir(root).map_err(io_error)?;
    let real_root = root.canonicalize().map_err(io_error)?;
    // To `ignore`, the path `-` is standard input.
    let root = if root == Path::new("-") { Path::new("./-") } else { root };

    let mut builder = WalkBuilder::new(root);
    builder.standard_filters(!options.no_ignore).hidden(!options.hidden).git_global(false);
    builder.follow_links(true);
    if !options.globs.is_empty() {
        let (globs, root) = (globs.clone(), root.to_owned());
        builder.filter_entry(move |entry| {
            let is_dir = entry.file_type().is_some_and(|kind| kind.is_dir());
            !entry.path().strip_prefix(&root).is_ok_and(|path| globs.leave_out(path, is_dir))
        });
    }
    // Within a repository, a .gitignore above its top folder must not apply.
    builder.require_git(real_root.ancestors().any(|folder| folder.join(".git").exists()));
    if !options.no_ignore {
        builder.add_custom_ignore_filename(OWN_IGNORE_FILE);
        real_root.ancestors().skip(1).for_each(check_ignore_files);
    }
    let (has_ignores, linked_folders) = (!options.no_ignore, Mutex::default());
    let walk = Walk { root, real_root, globs, has_ignores, skip_dir, linked_folders };
    let (sender, visits) = mpsc::channel();
    builder.build_parallel().run(|| {
        Box::new(|entry| {
            let visit = match entry {
                Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_dir()) => {
                    return walk.enter(&entry);
                }
                Ok(entry) => walk.file(&entry),
                Err(error) => Visit::Failed(error),
            };
            sender.send(visit).map_or(WalkState::Quit, |()| WalkState::Continue)
        })
    });

    let (mut found, mut matchers) = (Found::default(), builder.build_matchers());
    for visit in visits.try_iter() {
        match visit {
            Visit::File(file) => found.files.push(file),
            Visit::Unreadable(unreadable) => found.unreadable.push(unreadable),
            // The walker reports a loop before it asks whether the link is ignored.
            Visit::Failed(error) => {
                found.unreadable.extend(walk.failure(&error).filter(|failure| {
                    let is_left_out = matchers[0].matched(&failure.relative, true).is_ignore()
                        || walk.globs.leave_out(&failure.relative, true);
                    !is_loop(&error) || !is_left_out
                }))
            }
        }
    }
    found.files.sort_by_cached_key(|file| sort_key(&file.relative));
    found.unreadable.sort_unstable();
    walk.remove_repeats(&mut found.files);
    Ok(found)
}

/// Bytes that sort as `path` does. Comparing the paths themselves would parse both each time.
fn sort_key(path: &Path) -> Vec<u8> {
    let bytes = path.as_os_str().as_encoded_bytes().iter();
    bytes.map(|&byte| if is_separator(byte.into()) { 0 } else { byte }).collect()
}

enum Visit {
    File(FoundFile),
    Unreadable(Unreadable),
    Failed(ignore::Error),
}

/// What the threads of one walk share.
struct Walk<'a> {
    root: &'a Path,
    real_root: PathBuf,
    globs: Globs,
    /// Whether ignore files apply.
    has_ignores: bool,
    skip_dir: &'a (dyn Fn(&Path) -> bool + Sync),
    /// For the real path of each folder that a link leads to, the link that sorts first so far.
    linked_folders: Mutex<HashMap<PathBuf, PathBuf>>,
}

impl Walk<'_> {
    fn relative(&self, path: &Path) -> PathBuf {
        path.strip_prefix(self.root).unwrap_or(path).into()
    }

    fn enter(&self, folder: &DirEntry) -> WalkState {
        if let Some(error) = folder.error() {
            warn_of_ignore_file(error);
        }
        let is_skipped = folder.depth() > 0
            && (folder.file_name() == ".git"
                || (self.skip_dir)(folder.path())
                || self.has_earlier_link(folder));
        if self.has_ignores && !is_skipped {
            check_ignore_files(folder.path());
        }
        if is_skipped { WalkState::Skip } else { WalkState::Continue }
    }

    /// Links to folders of links multiply, so a folder is not entered for paths that would be dropped.
    fn has_earlier_link(&self, folder: &DirEntry) -> bool {
        let link = folder.path();
        let Some(Ok(real)) = folder.path_is_symlink().then(|| link.canonicalize()) else {
            return false;
        };
        let mut links = self.linked_folders.lock().unwrap_or_else(PoisonError::into_inner);
        let first = links.entry(real).or_insert_with(|| link.into());
        if link < first.as_path() {
            *first = link.into();
        }
        first != link
    }

    fn file(&self, entry: &DirEntry) -> Visit {
        let (path, relative) = (entry.path(), self.relative(entry.path()));
        let is_selected = || self.globs.name(&relative);
        let reason = match Format::of(path).or_else(|| is_selected().then_some(Format::Text)) {
            _ if !entry.file_type().is_some_and(|kind| kind.is_file()) => {
                "this is a pipe, a socket or a device\nhelp: save its text in a file, or name it in .diptychignore"
                    .into()
            }
            _ if relative.to_str().is_none() => {
                "its path is not valid UTF-8, so a result could not name it\nhelp: rename it".into()
            }
            None => unsupported(&extension(path)),
            Some(format) => match fs::metadata(path) {
                Ok(metadata) => return Visit::File(FoundFile { relative, format, metadata }),
                Err(error) => inaccessible(path, &error),
            },
        };
        Visit::Unreadable(Unreadable { relative, reason })
    }

    /// What `error` makes unreadable. A fault in an ignore file is only logged.
    fn failure(&self, error: &ignore::Error) -> Option<Unreadable> {
        let (path, reason) = match error {
            ignore::Error::WithDepth { err, .. } => return self.failure(err),
            ignore::Error::Loop { ancestor, child } => (
                child.as_path(),
                format!(
                    "this link makes a loop, since it leads back to {}\n\
                     help: remove the link, or name it in .diptychignore",
                    ancestor.display()
                ),
            ),
            ignore::Error::WithPath { path, err } if let Some(cause) = err.io_error() => {
                (path.as_path(), inaccessible(path, cause))
            }
            ignore::Error::Io(cause) => (self.root, inaccessible(self.root, cause)),
            _ => {
                warn_of_ignore_file(error);
                return None;
            }
        };
        Some(Unreadable { relative: self.relative(path), reason })
    }

    /// Keeps one path of each file: the first that follows no link, or else the first.
    fn remove_repeats(&self, files: &mut Vec<FoundFile>) {
        let is_direct = |file: &FoundFile| {
            let path = self.real_root.join(&file.relative);
            path.canonicalize().is_ok_and(|real| real == path)
        };
        let mut chosen = HashMap::with_capacity(files.len());
        let mut is_kept = vec![true; files.len()];
        for (index, file) in files.iter().enumerate() {
            let kept = chosen.entry(self.identity(file)).or_insert(index);
            if *kept != index {
                let is_better = !is_direct(&files[*kept]) && is_direct(file);
                is_kept[if is_better { std::mem::replace(kept, index) } else { index }] = false;
            }
        }
        let mut is_kept = is_kept.into_iter();
        files.retain(|_| is_kept.next() == Some(true));
    }

    #[cfg(unix)]
    fn identity(&self, file: &FoundFile) -> (u64, u64) {
        use std::os::unix::fs::MetadataExt;
        (file.metadata.dev(), file.metadata.ino())
    }

    #[cfg(not(unix))]
    fn identity(&self, file: &FoundFile) -> PathBuf {
        let path = self.real_root.join(&file.relative);
        path.canonicalize().unwrap_or(path)
    }
}

fn is_loop(error: &ignore::Error) -> bool {
    match error {
        ignore::Error::WithDepth { err, .. } => is_loop(err),
        error => matches!(error, ignore::Error::Loop { .. }),
    }
}

/// The walker says nothing of an ignore file that it cannot open, or of lines that are not UTF-8.
fn check_ignore_files(folder: &Path) {
    for path in [".gitignore", ".ignore", OWN_IGNORE_FILE].map(|name| folder.join(name)) {
        if path.is_file()
            && let Err(cause) = fs::read_to_string(&path)
        {
            log::warn!(
                "{} is not applied in full, so files that it lists may be indexed: {cause}; \
                 save it as UTF-8, and check that you may read it",
                path.display()
            );
        }
    }
}

fn warn_of_ignore_file(error: &ignore::Error) {
    log::warn!("a part of an ignore file is not applied: {error}");
}

fn unsupported(extension: &str) -> String {
    let remedy = match extension {
        "pdf" | "doc" | "docx" | "odt" | "rtf" | "epub" | "ppt" | "pptx" | "xls" | "xlsx"
        | "ods" => "convert it to text, Markdown, HTML or CSV".into(),
        "zip" | "tar" | "tgz" | "7z" | "rar" | "bz2" | "xz" | "zst" => "unpack it".into(),
        _ => format!(
            "if it is text, give it as a further path, or select all the types that you want, \
             as in --glob '*.md' --glob '*.{extension}' (`globs` in Rust)"
        ),
    };
    format!("files of type .{extension} are not read\nhelp: {remedy}, or name it in .diptychignore")
}

fn inaccessible(path: &Path, error: &io::Error) -> String {
    let remedy = "help: correct or remove the link, or name it in .diptychignore";
    match (fs::read_link(path), error.kind()) {
        (Err(_), _) | (_, io::ErrorKind::PermissionDenied) => format!(
            "cannot read it: {error}\nhelp: check that you may read it, or name it in .diptychignore"
        ),
        (Ok(target), io::ErrorKind::NotFound) => {
            format!("this link is broken, since {} does not exist\n{remedy}", target.display())
        }
        (Ok(_), _) => format!("this link makes a loop or leads nowhere: {error}\n{remedy}"),
    }
}
