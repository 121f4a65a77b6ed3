//! A description of a model that says as much as its damage allows.

use std::fmt;
use std::path::{Path, PathBuf};

use diptych_artifact::layout::{ENCODER, PREPROCESSOR, WEIGHTS};
use diptych_artifact::preprocessor::PreprocessorFiles;
use diptych_artifact::{Error as ArtifactError, Manifest, Part, TensorFile, WeightSpec};
use indicatif::{HumanBytes, HumanCount};
use serde::Serialize;

use crate::{Error, ModelFolder};

/// What a model holds. It displays as a report, and serializes as the same facts.
#[derive(Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The model's folder.
    pub dir: PathBuf,
    /// The preprocessor, the encoder and the heads, as far as it has them.
    parts: Vec<PartInspection>,
}

/// What one part holds.
#[derive(Debug, Serialize)]
struct PartInspection {
    /// Its place in the model, such as `heads/qa`.
    name: String,
    /// Its kind, configuration, signature and files, unless the manifest is unreadable.
    manifest: Option<Manifest>,
    /// Its weights, unless their file's header is unreadable.
    variables: Vec<WeightSpec>,
    /// Whether the manifest and every file are as they were saved.
    digests_hold: bool,
    /// Each thing that is wrong, with its remedy.
    problems: Vec<String>,
}

impl Inspection {
    pub(crate) fn of(model: &ModelFolder) -> Self {
        let mut places: Vec<_> = model.places().collect();
        places.sort_by_key(|(place, _)| *place != PREPROCESSOR);
        let mut parts = Vec::new();
        let mut fingerprint = None;
        for (place, dir) in places {
            let mut inspection = PartInspection::of(place, dir);
            let problems = match Part::open(dir) {
                Ok(part) => {
                    inspection.digests_hold = true;
                    Vec::from_iter(check_settings(place, &part, &mut fingerprint).err())
                }
                Err(first) => all_damage(dir, inspection.manifest.as_ref(), first),
            };
            inspection.problems = problems.iter().map(Error::to_string).collect();
            parts.push(inspection);
        }
        Self { dir: model.dir().to_owned(), parts }
    }

    /// Every part's problems. A sound model has none.
    pub fn problems(&self) -> impl Iterator<Item = &str> {
        self.parts.iter().flat_map(|part| &part.problems).map(String::as_str)
    }
}

impl PartInspection {
    fn of(place: &str, dir: &Path) -> Self {
        Self {
            name: place.to_owned(),
            manifest: Manifest::read(dir).ok(),
            variables: TensorFile::open(&dir.join(WEIGHTS)).map(|f| f.specs()).unwrap_or_default(),
            digests_hold: false,
            problems: Vec::new(),
        }
    }
}

/// Checks an intact part's settings, and that an encoder expects the preprocessor before it.
fn check_settings(place: &str, part: &Part, fingerprint: &mut Option<String>) -> Result<(), Error> {
    if place == PREPROCESSOR {
        *fingerprint = Some(PreprocessorFiles::read(part)?.fingerprint());
    } else if place == ENCODER {
        if part.kind() == ENCODER || part.preprocessor_fingerprint().is_none() {
            part.encoder_config()?;
        }
        if fingerprint.is_some() && fingerprint.as_deref() != part.preprocessor_fingerprint() {
            return Err(Error::other_fingerprint(part.dir()));
        }
    }
    Ok(())
}

/// Opening a part stops at its `first` fault; this finds them all.
fn all_damage(dir: &Path, manifest: Option<&Manifest>, first: ArtifactError) -> Vec<Error> {
    let files = manifest.iter().flat_map(|manifest| &manifest.files);
    let damage = files.filter_map(|(name, digest)| digest.open_verified(&dir.join(name)).err());
    let damage: Vec<_> = damage.map(Error::from).collect();
    if damage.is_empty() { vec![first.into()] } else { damage }
}

impl fmt::Display for Inspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.dir.display())?;
        self.parts.iter().try_for_each(|part| write!(f, "\n\n{part}"))
    }
}

impl fmt::Display for PartInspection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verdict = if self.digests_hold { "digests hold" } else { "NOT VERIFIED" };
        write!(f, "{}: {verdict}", self.name)?;
        let mut section = |title: &str, lines: Vec<String>| {
            let indented: String = lines.iter().map(|line| format!("\n    {line}")).collect();
            if lines.is_empty() { Ok(()) } else { write!(f, "\n  {title}{indented}") }
        };
        if let Some(Manifest { kind, format_version, config, signature, files, .. }) =
            &self.manifest
        {
            section("kind", vec![format!("{kind}, format version {format_version}")])?;
            let settings = config.as_object().into_iter().flatten();
            section("config", settings.map(|(key, value)| format!("{key}: {value}")).collect())?;
            section("inputs", signature.inputs.iter().map(ToString::to_string).collect())?;
            section("outputs", signature.outputs.iter().map(ToString::to_string).collect())?;
            let sizes =
                files.iter().map(|(name, file)| format!("{name}: {}", HumanBytes(file.size)));
            section("files", sizes.collect())?;
        }
        let values: usize = self.variables.iter().map(|v| v.shape.iter().product::<usize>()).sum();
        section(
            &format!("variables ({} values)", HumanCount(values as u64)),
            self.variables.iter().map(|v| format!("{}: {:?}", v.name, v.shape)).collect(),
        )?;
        section("problems", self.problems.iter().flat_map(|p| p.lines()).map(Into::into).collect())
    }
}
