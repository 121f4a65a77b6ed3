//! The files of one commit of a model on a Hugging Face hub.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use ureq::http::Method;

use super::client::{Failure, Response, header, number};
use super::digest::Digest;
use super::{Client, Expected, Settings, download, hf_cache};
use crate::Error;
use crate::fetch::cache::{LockedEntry, record};
use crate::fetch::handle::{Repo, without_secrets};

const LISTING: &str = "downloads.json";
/// All but RFC 3986's unreserved characters, as Hugging Face's own client encodes a name.
const ENCODED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// What the hub has said, so that it need not be asked again.
#[derive(Default, Serialize, Deserialize)]
struct Listing {
    commit: Option<String>,
    /// `None` for a file that the model does not have.
    files: BTreeMap<String, Option<Listed>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Listed {
    size: u64,
    digest: Digest,
}

/// The hub's answer about one file.
struct Description {
    commit: Option<String>,
    expected: Expected,
}

pub(crate) struct RepoFiles {
    client: Client,
    repo: Repo,
    dir: PathBuf,
    listing_path: PathBuf,
    listing: Listing,
    /// Files that this process has checked, and so does not hash again.
    verified: BTreeSet<String>,
}

impl RepoFiles {
    /// Whether files of this model were ever downloaded into the cache entry `entry_dir`.
    pub fn exist_in(entry_dir: &Path) -> bool {
        entry_dir.join(LISTING).exists()
    }

    /// The hub counts as having the model if it has any of the files `probes`.
    pub fn open(
        settings: &Settings,
        repo: &Repo,
        entry: &LockedEntry,
        probes: &[&str],
    ) -> Result<Self, Error> {
        let listing_path = entry.dir().join(LISTING);
        let listing = record::read(&listing_path);
        let is_new = listing.is_none();
        let mut files = Self {
            client: Client::new(settings),
            repo: repo.clone(),
            dir: entry.downloads(),
            listing_path,
            listing: listing.unwrap_or_default(),
            verified: BTreeSet::new(),
        };
        if is_new {
            files.check_exists(probes)?;
        }
        Ok(files)
    }

    /// Drops what the hub said, so that a model that was refused is looked at afresh next time.
    /// Files stay, and are used again if their digests are still the hub's.
    pub fn forget(entry: &LockedEntry) {
        let _ = fs::remove_file(entry.dir().join(LISTING));
    }

    /// Finds out whether the hub has the model. If not, the handle may be a mistyped path.
    fn check_exists(&mut self, probes: &[&str]) -> Result<(), Error> {
        if self.client.settings.offline {
            if self.listing_path.exists() {
                return Err(Error::Offline { file: self.listing_path.clone(), state: "damaged" });
            }
            let answer = "it is not in the cache, and offline mode forbids downloading it";
            let remedy =
                "run once without --offline (`offline` in Rust) and without HF_HUB_OFFLINE";
            return Err(self.repo.not_found(answer, remedy));
        }
        let hub = without_secrets(&self.client.settings.endpoint);
        for name in probes {
            match self.fetch(name) {
                Ok(None) => {}
                Ok(Some(_)) => return Ok(()),
                Err(Error::Download { problem, remedy, .. }) => {
                    return Err(self
                        .repo
                        .not_found(&format!("asking {hub} failed: {problem}"), remedy));
                }
                Err(error) => return Err(error),
            }
        }
        let remedy = "check the spelling of the path, or of the name and revision";
        Err(self.repo.not_found(&format!("{hub} has no such model"), remedy))
    }

    /// After the first answer every request names its commit, so that a push in between cannot
    /// give us parts of two models.
    fn pinned_url(&self, name: &str) -> String {
        let encode = |segment: &str| utf8_percent_encode(segment, ENCODED).to_string();
        let endpoint = self.client.settings.endpoint.trim_end_matches('/');
        let revision = encode(self.listing.commit.as_ref().unwrap_or(&self.repo.revision));
        let path = Vec::from_iter(name.split('/').map(encode)).join("/");
        format!("{endpoint}/{}/resolve/{revision}/{path}", self.repo.id)
    }

    fn describe(&self, name: &str) -> Result<Option<Description>, Error> {
        let url = self.pinned_url(name);
        // The hub redirects to other hosts for large files, and puts their digest on the redirect.
        let has_digest = |response: &Response| header(response, "x-linked-etag").is_some();
        self.client.retry(&url, || {
            let response = self.client.request(Method::HEAD, &url, &[], has_digest)?;
            let length = match response.status().as_u16() {
                200 => number(&response, "content-length"),
                300..400 => None,
                404 => return Ok(None),
                _ => return Err(Failure::from_status(&response)),
            };
            let tag = header(&response, "x-linked-etag").or(header(&response, "etag"));
            let size = number(&response, "x-linked-size").or(length);
            Ok(Some(Description {
                commit: header(&response, "x-repo-commit").map(str::to_owned),
                expected: Expected { size, digest: tag.and_then(Digest::parse) },
            }))
        })
    }

    /// Makes `path` hold the expected file: it may already, or Hugging Face's cache may have it.
    fn obtain(&self, name: &str, expected: &Expected, path: &Path) -> Result<(), Error> {
        let settings = &self.client.settings;
        if let Some(digest) = &expected.digest {
            if digest.matches(path) {
                return Ok(());
            }
            if let Some(blob) = hf_cache::blob(settings, &self.repo, digest) {
                return link_or_copy(&blob, path).map_err(Error::cache(path));
            }
        }
        settings.allow_download(path)?;
        let label = format!("{name} of {}", self.repo);
        download(&self.client, &self.pinned_url(name), &label, expected, path)
    }

    /// Asks about a file for the first time, fetches it, and notes the answer.
    fn learn(&mut self, name: &str, path: &Path) -> Result<(), Error> {
        if self.client.settings.offline {
            return Err(Error::Offline { file: path.to_owned(), state: "missing" });
        }
        let listed = match self.describe(name)? {
            Some(Description { commit, expected }) => {
                self.listing.commit = self.listing.commit.take().or(commit);
                self.obtain(name, &expected, path)?;
                let size = fs::metadata(path).map_err(Error::cache(path))?.len();
                let digest = expected.digest.map(Ok).unwrap_or_else(|| {
                    log::warn!(
                        "the server gave no digest for {name}, so only its length is checked"
                    );
                    Digest::sha256_of(path)
                });
                Some(Listed { size, digest: digest.map_err(Error::cache(path))? })
            }
            None => None,
        };
        self.listing.files.insert(name.to_owned(), listed);
        if self.listing.files.values().any(Option::is_some) {
            record::write(&self.listing_path, &self.listing)?;
        }
        Ok(())
    }

    /// The folder that holds what has been fetched.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Makes the file `name` present and verified, or says that the model has none.
    pub fn fetch(&mut self, name: &str) -> Result<Option<PathBuf>, Error> {
        let path = self.dir.join(name);
        match self.listing.files.get(name).cloned() {
            None => self.learn(name, &path)?,
            Some(Some(Listed { size, digest })) if !self.verified.contains(name) => {
                self.obtain(name, &Expected { size: Some(size), digest: Some(digest) }, &path)?;
            }
            Some(_) => {}
        }
        self.verified.insert(name.to_owned());
        if self.listing.files[name].is_some() {
            return Ok(Some(path));
        }
        // An importer reads the folder, and must not find a file of an earlier commit there.
        if path.exists() {
            fs::remove_file(&path).map_err(Error::cache(&path))?;
        }
        Ok(None)
    }
}

fn link_or_copy(blob: &Path, path: &Path) -> std::io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    if path.exists() {
        fs::remove_file(path)?;
    }
    fs::hard_link(blob, path).or_else(|_| fs::copy(blob, path).map(drop))
}
