//! What the text that names a model means.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

pub(crate) use super::repo_name::Repo;
use crate::Error;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Handle {
    Folder {
        dir: PathBuf,
        /// What the user wrote, if `dir` is another program's cached copy of that model.
        name: Option<String>,
    },
    Archive(Archive),
    Repo(Repo),
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Archive {
    File(PathBuf),
    /// The text as it was given, because that is its key in the cache.
    Url(String),
}

impl Handle {
    /// A path that exists wins over a model name that reads the same.
    pub fn parse(handle: &Path) -> Result<Self, Error> {
        let text = handle.to_string_lossy();
        let is_archive = is_archive_name(&without_secrets(&text));
        if let Some(repo) = Repo::from_url(&text).filter(|_| !is_archive && !handle.exists()) {
            return Ok(Self::Repo(repo));
        }
        if ["https://", "http://", "gs://"].iter().any(|scheme| text.starts_with(scheme)) {
            return Ok(Self::Archive(Archive::Url(text.into_owned())));
        }
        match fs::metadata(handle) {
            Ok(found) if found.is_dir() => Ok(Self::Folder { dir: handle.to_owned(), name: None }),
            Ok(_) => Ok(Self::Archive(Archive::File(handle.to_owned()))),
            Err(_) if diptych_formats::checkpoint::index_path(handle).is_file() => {
                Err(Error::NotFound {
                    handle: text.to_string(),
                    reason: "that names only a checkpoint's weights".into(),
                    remedy: "name their folder, with bert_config.json and vocab.txt in it".into(),
                })
            }
            Err(cause) => match Repo::parse(&text).filter(|_| !is_archive) {
                Some(repo) => Ok(Self::Repo(repo)),
                None => Err(Error::NotFound {
                    handle: text.to_string(),
                    reason: match cause.kind() {
                        std::io::ErrorKind::NotFound => "there is no such file or folder".into(),
                        _ => cause.to_string(),
                    },
                    remedy: did_you_mean(handle).unwrap_or_else(|| {
                        "name a folder, an archive of one, its http(s) URL, or a model on \
                         huggingface.co as org/name, such as google-bert/bert-base-uncased"
                            .into()
                    }),
                }),
            },
        }
    }

    /// The same text for every way of naming the model.
    pub fn canonical(&self) -> String {
        match self {
            Self::Folder { dir: path, .. } | Self::Archive(Archive::File(path)) => {
                fs::canonicalize(path).unwrap_or_else(|_| path.clone()).display().to_string()
            }
            Self::Archive(Archive::Url(url)) => url.clone(),
            Self::Repo(repo) => repo.to_string(),
        }
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder { name: Some(name), .. } => name.fmt(f),
            Self::Folder { dir, name: None } => dir.display().fmt(f),
            Self::Archive(archive) => archive.fmt(f),
            Self::Repo(repo) => repo.fmt(f),
        }
    }
}

impl fmt::Display for Archive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path) => path.display().fmt(f),
            Self::Url(url) => without_secrets(url).fmt(f),
        }
    }
}

impl Repo {
    /// The error for a name that is no path, and that the hub did not give either.
    pub fn not_found(&self, hub_answer: &str, remedy: &str) -> Error {
        Error::NotFound {
            handle: self.to_string(),
            reason: format!("there is no such folder, and {hub_answer}"),
            remedy: match did_you_mean(Path::new(&self.path())) {
                Some(suggestion) => format!("{suggestion} If not, {remedy}"),
                None => remedy.to_owned(),
            },
        }
    }
}

/// Whether a file's name, or a URL's path, ends as that of an archive does.
pub(crate) fn is_archive_name(name: &str) -> bool {
    [".tar.gz", ".tgz", ".tar", ".zip"].iter().any(|ending| name.ends_with(ending))
}

/// A URL that is fit for a message: no password, and no query, which may hold a signature.
/// It edits the text, since that may not parse, and since the cache names its folders by the result.
pub(crate) fn without_secrets(url: &str) -> String {
    let url = url.split(['?', '#']).next().unwrap_or(url);
    let Some((scheme, rest)) = url.split_once("://") else { return url.to_owned() };
    let authority = rest.split('/').next().unwrap_or(rest);
    format!("{scheme}://{}", &rest[authority.rfind('@').map_or(0, |at| at + 1)..])
}

/// Suggests a path that exists and differs from `path` by a typo or two in some of its names.
fn did_you_mean(path: &Path) -> Option<String> {
    let mut found = PathBuf::new();
    for component in path {
        if found.join(component).exists() {
            found.push(component);
            continue;
        }
        let typed = component.to_str()?;
        let (_, closest) = fs::read_dir(Path::new(".").join(&found))
            .ok()?
            .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
            .map(|name| (strsim::damerau_levenshtein(typed, &name), name))
            .filter(|(edits, _)| *edits <= (typed.len() / 4).clamp(1, 2))
            .min()?;
        found.push(closest);
    }
    found.exists().then(|| format!("did you mean {}?", found.display()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn messages_leave_out_passwords_and_signatures() {
        assert_eq!(super::without_secrets("https://me:pw@h/a@b.tgz?sig=1"), "https://h/a@b.tgz");
    }
}
