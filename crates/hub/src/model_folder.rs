//! A model's parts, each opened when it is first asked for.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use diptych_artifact::layout::{ADAPTER, ENCODER, HEADS, MANIFEST, PREPROCESSOR, QA_HEAD, SPAN};
use diptych_artifact::{Error as ArtifactError, Manifest, Part};

use crate::{Error, foreign};

/// A model in Diptych's format, or one part of one. It only reads the disk, and verifies each part once.
/// Clones share the opened parts.
#[derive(Clone, Debug)]
pub struct ModelFolder {
    handle: String,
    dir: PathBuf,
    /// The folder of each part, by its place in a model: `encoder`, `heads/qa`.
    parts: BTreeMap<String, PathBuf>,
    opened: Arc<Mutex<BTreeMap<String, Part>>>,
    damaged: Arc<OnceLock<PathBuf>>,
}

impl ModelFolder {
    /// The verified preprocessor.
    pub fn preprocessor(&self) -> Result<Part, Error> {
        self.part(PREPROCESSOR)
    }

    /// Whether it has an encoder, which a preprocessor alone does not.
    pub fn has_encoder(&self) -> bool {
        self.parts.contains_key(ENCODER)
    }

    /// The verified encoder.
    pub fn encoder(&self) -> Result<Part, Error> {
        self.part(ENCODER)
    }

    /// Runs `work` on the encoder while it is being verified, as [`Part::open_during`] does.
    pub fn with_encoder<T>(&self, work: impl FnOnce(&Part) -> T) -> Result<T, Error> {
        self.with_part(ENCODER, work)
    }

    /// The verified LoRA adapter that was merged into the encoder, if the model keeps one.
    pub fn adapter(&self) -> Result<Option<Part>, Error> {
        self.parts.contains_key(ADAPTER).then(|| self.part(ADAPTER)).transpose()
    }

    /// The verified head called `name`.
    pub fn head(&self, name: &str) -> Result<Part, Error> {
        self.part(&format!("{HEADS}/{name}"))
    }

    /// The names of the heads, sorted.
    pub fn head_names(&self) -> Vec<String> {
        let name = |place: &String| Some(place.strip_prefix(HEADS)?.strip_prefix('/')?.to_owned());
        self.parts.keys().filter_map(name).collect()
    }

    /// The names of the heads of this `kind`, sorted.
    pub fn heads_of_kind(&self, kind: &str) -> Result<Vec<String>, Error> {
        let mut names = Vec::new();
        for name in self.head_names() {
            if self.head(&name)?.kind() == kind {
                names.push(name);
            }
        }
        Ok(names)
    }

    /// `name` if it is given, and otherwise that of the only head, or of the only one of this `kind`.
    pub fn choose_head(&self, name: Option<&str>, kind: Option<&str>) -> Result<String, Error> {
        let names = match (name, kind) {
            (Some(name), _) => vec![name.to_owned()],
            (None, Some(kind)) => self.heads_of_kind(kind)?,
            (None, None) => self.head_names(),
        };
        match <[String; 1]>::try_from(names) {
            Ok([name]) => Ok(name),
            Err(names) if names.is_empty() => Err(self.missing(&match kind {
                Some(SPAN) => format!("{HEADS}/{QA_HEAD}"),
                Some(kind) => format!("{HEADS} of the kind {kind}"),
                None => HEADS.to_owned(),
            })),
            Err(names) => Err(Error::SeveralHeads { handle: self.handle.clone(), names }),
        }
    }

    /// The handle that it was opened by.
    pub fn handle(&self) -> &str {
        &self.handle
    }

    /// The model's folder, which for a converted model is in the cache.
    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// A clone of the model, once every part has been verified.
    pub(crate) fn verified(&self) -> Result<Self, Error> {
        self.places().try_for_each(|(place, _)| self.part(place).map(drop))?;
        Ok(self.clone())
    }

    /// The folder of the first part that was asked for and failed its verification.
    #[cfg(feature = "import")]
    pub(crate) fn damaged_part(&self) -> Option<&Path> {
        self.damaged.get().map(PathBuf::as_path)
    }

    /// Finds the parts in `dir`, or `None` if it is not in Diptych's format.
    pub(crate) fn discover(handle: &str, dir: &Path) -> Result<Option<Self>, Error> {
        let mut parts = BTreeMap::new();
        for place in [PREPROCESSOR, ENCODER] {
            if dir.join(place).is_dir() {
                parts.insert(place.to_owned(), dir.join(place));
            }
        }
        // A user's own folder may have this name.
        if parts.contains_key(ENCODER) && dir.join(ADAPTER).join(MANIFEST).exists() {
            parts.insert(ADAPTER.to_owned(), dir.join(ADAPTER));
        }
        if dir.join(HEADS).is_dir() {
            let heads = dir.join(HEADS);
            for entry in fs::read_dir(&heads).map_err(ArtifactError::io("list", &heads))? {
                let path = entry.map_err(ArtifactError::io("list", &heads))?.path();
                if path.is_dir() && !file_name(&path).starts_with('.') {
                    parts.insert(format!("{HEADS}/{}", file_name(&path)), path);
                }
            }
        }
        // Other programs use these names too, so a folder with their config needs a manifest.
        if foreign::is_foreign(dir) && !parts.values().any(|part| part.join(MANIFEST).exists()) {
            return Ok(None);
        }
        if parts.is_empty() {
            match lone_part_place(dir) {
                Some(place) => parts.insert(place, dir.to_owned()),
                None => return Ok(None),
            };
        }
        Ok(Some(Self::new(handle, dir, parts)))
    }

    pub(crate) fn new(handle: &str, dir: &Path, parts: BTreeMap<String, PathBuf>) -> Self {
        let (handle, dir) = (handle.to_owned(), dir.to_owned());
        Self { handle, dir, parts, opened: Arc::default(), damaged: Arc::default() }
    }

    /// Each part's place in a model, such as `heads/qa`, and its folder.
    pub(crate) fn places(&self) -> impl Iterator<Item = (&str, &Path)> {
        self.parts.iter().map(|(place, dir)| (place.as_str(), dir.as_path()))
    }

    pub(crate) fn part(&self, place: &str) -> Result<Part, Error> {
        self.with_part(place, Part::clone)
    }

    fn with_part<T>(&self, place: &str, work: impl FnOnce(&Part) -> T) -> Result<T, Error> {
        let dir = self.parts.get(place).ok_or_else(|| self.missing(place))?;
        let opened = || self.opened.lock().unwrap_or_else(PoisonError::into_inner);
        let verified = opened().get(place).cloned();
        if let Some(part) = verified {
            return Ok(work(&part));
        }
        let worked = Part::open_during(dir, |part| {
            // A backbone may be of any kind, and is known by its preprocessor's fingerprint.
            if place == PREPROCESSOR
                || place == ENCODER && part.preprocessor_fingerprint().is_none()
            {
                part.expect_kind(place)?;
            }
            Ok::<_, ArtifactError>((part.clone(), work(part)))
        });
        let (part, result) = worked.inspect_err(|_| drop(self.damaged.set(dir.clone())))??;
        opened().insert(place.to_owned(), part);
        Ok(result)
    }

    fn missing(&self, wanted: &str) -> Error {
        let is_lone_part = self.parts.values().any(|dir| *dir == self.dir);
        let remedy = if is_lone_part {
            "that is the folder of one part; name the whole model's folder"
        } else if wanted.starts_with(HEADS) && self.head_names().len() > 1 {
            "choose one of its heads, or use a model that was fine-tuned for this task"
        } else if wanted.starts_with(HEADS) {
            "use a model that was fine-tuned for this task"
        } else {
            "name a whole model, or import it again"
        };
        Error::MissingPart {
            handle: self.handle.clone(),
            wanted: wanted.to_owned(),
            present: self.parts.keys().cloned().collect(),
            remedy,
        }
    }
}

/// The place in a model of the one part that `dir` holds, if it holds one. Where the manifest is
/// damaged or gone the files tell, so that opening the part reports the damage.
fn lone_part_place(dir: &Path) -> Option<String> {
    let full_path = fs::canonicalize(dir).ok()?;
    let name = file_name(&full_path);
    let has_weights = dir.join(diptych_artifact::layout::WEIGHTS).exists();
    let kind = match Manifest::read(dir) {
        Ok(manifest) => manifest.kind,
        Err(_) if full_path.parent().is_some_and(|dir| dir.ends_with(HEADS)) => String::new(),
        Err(_) if has_weights => ENCODER.to_owned(),
        Err(_) if dir.join(MANIFEST).exists() => PREPROCESSOR.to_owned(),
        Err(_) if [PREPROCESSOR, ENCODER].contains(&&*name) => name.clone(),
        Err(_) => return None,
    };
    Some(if [PREPROCESSOR, ENCODER].contains(&&*kind) { kind } else { format!("{HEADS}/{name}") })
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}
