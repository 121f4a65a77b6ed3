//! Saving parts and models. The same inputs give the same bytes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::digested_file::DigestedFile;
use crate::limits::{self, MAX_SETTINGS_BYTES};
use crate::{
    EncoderConfig, Error, Manifest, Part, Signature, StagedDir, WeightSource, WeightSpec,
    WeightsWriter, layout, version,
};

/// A config as a manifest holds it.
pub fn config_value(config: &impl Serialize) -> serde_json::Result<serde_json::Value> {
    // By way of text, because `to_value` would widen 0.1_f32 to 0.10000000149011612.
    serde_json::from_str(&serde_json::to_string(config)?)
}

/// Saves one part. Nothing appears until [`finish`](Self::finish).
#[derive(Debug)]
#[must_use = "the part appears only on `finish`"]
pub struct PartWriter {
    dir: StagedDir,
    manifest: Manifest,
}

impl PartWriter {
    /// Starts a part in `dir`, which must be absent or empty.
    pub fn create(
        dir: impl AsRef<Path>,
        kind: &str,
        config: &impl Serialize,
        signature: Signature,
    ) -> Result<Self, Error> {
        let dir = dir.as_ref();
        let config = config_value(config).map_err(|cause| Error::invalid_save(dir, cause))?;
        let manifest = Manifest {
            format_version: version::of_config(kind, &config),
            kind: kind.to_owned(),
            config,
            preprocessor_fingerprint: None,
            signature,
            files: BTreeMap::new(),
        };
        Ok(Self { dir: StagedDir::create(dir)?, manifest })
    }

    /// Starts an encoder that takes ids from the preprocessor with the given fingerprint.
    pub fn encoder(
        dir: impl AsRef<Path>,
        config: &EncoderConfig,
        preprocessor_fingerprint: &str,
    ) -> Result<Self, Error> {
        config.validate().map_err(|problem| Error::invalid_save(dir.as_ref(), problem))?;
        Ok(Self::create(dir, layout::ENCODER, config, config.signature())?
            .after(preprocessor_fingerprint))
    }

    /// Records that the part takes ids from the preprocessor with this fingerprint.
    pub fn after(mut self, preprocessor_fingerprint: &str) -> Self {
        self.manifest.preprocessor_fingerprint = Some(preprocessor_fingerprint.to_owned());
        self
    }

    /// Saves a copy of `part` in `dir`.
    pub fn copy(part: &Part, dir: impl AsRef<Path>) -> Result<(), Error> {
        const CHUNK: u64 = 1 << 20;
        let writer = Self { dir: StagedDir::create(dir)?, manifest: part.manifest().clone() };
        let mut buffer = Vec::new();
        for (name, digest) in &part.manifest().files {
            let source = part.file(name)?;
            let mut copy = DigestedFile::create(writer.dir.path().join(name))?;
            for offset in (0..source.size).step_by(CHUNK as usize) {
                buffer.resize(CHUNK.min(source.size - offset) as usize, 0);
                source.read_at(offset, &mut buffer)?;
                copy.write(&buffer)?;
            }
            if copy.finish()? != *digest {
                return Err(Error::damaged(&source.path, "it changed while it was being copied"));
            }
        }
        writer.finish()
    }

    /// Adds a file.
    pub fn write_file(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        let path = self.dir.path().join(name);
        if !layout::is_plain_name(name) || name == layout::MANIFEST {
            return Err(Error::invalid_save(&path, format!("{name:?} cannot name a part's file")));
        }
        let mut file = DigestedFile::create(path)?;
        file.write(bytes)?;
        self.manifest.files.insert(name.to_owned(), file.finish()?);
        Ok(())
    }

    /// Adds the weights `specs`, holding one at a time.
    pub fn write_weights(
        &mut self,
        specs: &[WeightSpec],
        source: &dyn WeightSource,
    ) -> Result<(), Error> {
        let mut writer = self.stream_weights(specs)?;
        for spec in specs {
            writer.append(&source.read(&spec.name, &spec.shape)?)?;
        }
        writer.finish()
    }

    /// Declares the weights `specs`, whose values the caller then hands over piece by piece.
    pub fn stream_weights(&mut self, specs: &[WeightSpec]) -> Result<WeightsWriter<'_>, Error> {
        let Manifest { format_version, kind, .. } = &mut self.manifest;
        *format_version = version::of_weights(kind, specs).max(*format_version);
        WeightsWriter::create(self.dir.path(), &mut self.manifest, specs)
    }

    /// Writes the manifest and puts the part in its place.
    pub fn finish(self) -> Result<(), Error> {
        let path = self.dir.path().join(layout::MANIFEST);
        let text = self.manifest.to_text().map_err(|cause| Error::invalid_save(&path, cause))?;
        if text.len() as u64 > MAX_SETTINGS_BYTES {
            return Err(Error::invalid_save(
                &path,
                format!("it would be {}", limits::over(MAX_SETTINGS_BYTES)),
            ));
        }
        let mut file = DigestedFile::create(path)?;
        file.write(text.as_bytes())?;
        file.finish()?;
        self.dir.commit()
    }
}

/// Saves a model: write each part to the folder given here, then [`finish`](Self::finish).
#[derive(Debug)]
#[must_use = "the model appears only on `finish`"]
pub struct ModelWriter(StagedDir);

impl ModelWriter {
    /// Starts a model in `dir`, which must be absent or empty.
    pub fn create(dir: impl AsRef<Path>) -> Result<Self, Error> {
        StagedDir::create(dir).map(Self)
    }

    /// Where to write the preprocessor.
    pub fn preprocessor_dir(&self) -> PathBuf {
        self.0.path().join(layout::PREPROCESSOR)
    }

    /// Where to write the encoder.
    pub fn encoder_dir(&self) -> PathBuf {
        self.0.path().join(layout::ENCODER)
    }

    /// Where to write the LoRA adapter.
    pub fn adapter_dir(&self) -> PathBuf {
        self.0.path().join(layout::ADAPTER)
    }

    /// Where to write the head called `name`.
    pub fn head_dir(&self, name: &str) -> Result<PathBuf, Error> {
        let heads = self.0.path().join(layout::HEADS);
        if !layout::is_plain_name(name) {
            return Err(Error::invalid_save(&heads, format!("{name:?} cannot name a head")));
        }
        Ok(heads.join(name))
    }

    /// Puts the model in its place.
    pub fn finish(self) -> Result<(), Error> {
        self.0.commit()
    }
}
