use std::path::PathBuf;

use anyhow::{Result, anyhow};
use clap::Args;
use diptych::hub::{Error as HubError, Hub};
use diptych_artifact::preprocessor::PreprocessorFiles;
use diptych_artifact::{Manifest, Part, WeightSpec, layout};
use serde::Serialize;

use crate::options::MODEL_HELP;
use crate::output::Output;

#[derive(Args)]
pub struct Inspect {
    #[arg(help = MODEL_HELP)]
    handle: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Report {
    folder: String,
    parts: Vec<PartReport>,
    /// Whether the encoder takes the preprocessor's ids, if both could be read.
    parts_match: Option<bool>,
}

#[derive(Serialize)]
struct PartReport {
    name: String,
    digests_hold: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(flatten)]
    contents: Option<Contents>,
}

#[derive(Serialize)]
struct Contents {
    #[serde(flatten)]
    manifest: Manifest,
    #[serde(skip_serializing_if = "Option::is_none")]
    fingerprint: Option<String>,
    variables: Vec<WeightSpec>,
}

impl Inspect {
    pub fn run(self, hub: &Hub) -> Result<()> {
        let model = hub.resolve(&self.handle)?;
        let halves = [(layout::PREPROCESSOR.to_owned(), model.preprocessor()), (layout::ENCODER.to_owned(), model.encoder())];
        let heads = model.head_names().into_iter().map(|name| (format!("{}/{name}", layout::HEADS), model.head(&name)));
        let present = halves.into_iter().chain(heads).filter(|(_, part)| !matches!(part, Err(HubError::MissingPart { .. })));
        let parts: Vec<_> = present.map(|(name, part)| PartReport::new(name, part)).collect();

        let readable = || parts.iter().filter_map(|part| part.contents.as_ref());
        let given = readable().find_map(|part| part.fingerprint.as_ref());
        let expected = readable().find_map(|part| part.manifest.preprocessor_fingerprint.as_ref());
        let parts_match = given.zip(expected).map(|(given, expected)| given == expected);
        let report = Report { folder: model.dir().to_string_lossy().into(), parts, parts_match };
        if self.json { Output::Stdout.json_lines([&report]) } else { Output::Stdout.line(&report.describe()) }?;

        match report.parts.into_iter().find_map(|part| part.error) {
            Some(error) => Err(anyhow!(error)),
            None if parts_match == Some(false) => Err(anyhow!(
                "{}: the encoder was made for another preprocessor\nhelp: take both parts from one model",
                report.folder
            )),
            None => Ok(()),
        }
    }
}

impl PartReport {
    fn new(name: String, part: Result<Part, HubError>) -> Self {
        let digests_hold = part.is_ok();
        match part.map_err(Into::into).and_then(|part| Contents::read(&part)) {
            Ok(contents) => Self { name, digests_hold, error: None, contents: Some(contents) },
            Err(error) => Self { name, digests_hold, error: Some(error.to_string()), contents: None },
        }
    }
}

impl Report {
    fn describe(&self) -> String {
        let mut lines = vec![self.folder.clone()];
        for part in &self.parts {
            lines.push(format!("\n{}", part.name));
            let error = part.error.iter().map(|error| ("unusable", error.lines().map(str::to_owned).collect()));
            for (label, values) in error.chain(part.contents.iter().flat_map(Contents::sections)) {
                let labels = std::iter::once(label).chain(std::iter::repeat(""));
                lines.extend(labels.zip(values).map(|(label, value)| format!("  {label:13}{value}")));
            }
        }
        lines.join("\n")
    }
}

impl Contents {
    fn read(part: &Part) -> Result<Self> {
        let manifest = part.manifest().clone();
        let is_preprocessor = manifest.kind == layout::PREPROCESSOR;
        let fingerprint = is_preprocessor.then(|| PreprocessorFiles::read(part)).transpose()?.map(|files| files.fingerprint());
        let variables = if manifest.files.contains_key(layout::WEIGHTS) { part.weights()?.specs() } else { Vec::new() };
        Ok(Self { manifest, fingerprint, variables })
    }

    fn sections(&self) -> [(&'static str, Vec<String>); 8] {
        let manifest = &self.manifest;
        let settings = manifest.config.as_object().into_iter().flatten();
        let count: usize = self.variables.iter().map(|spec| spec.shape.iter().product::<usize>()).sum();
        let summary = (count > 0).then(|| format!("{}, with {count} values in all", self.variables.len()));
        let variables = self.variables.iter().map(|spec| format!("{} {:?}", spec.name, spec.shape));
        let files = manifest.files.iter().map(|(name, file)| format!("{name}: {} bytes, digest holds", file.size));
        [
            ("kind", vec![format!("{}, format {}", manifest.kind, manifest.format_version)]),
            ("fingerprint", self.fingerprint.iter().cloned().collect()),
            ("made for", manifest.preprocessor_fingerprint.iter().cloned().collect()),
            ("config", settings.map(|(key, value)| format!("{key}: {value}")).collect()),
            ("inputs", manifest.signature.inputs.iter().map(ToString::to_string).collect()),
            ("outputs", manifest.signature.outputs.iter().map(ToString::to_string).collect()),
            ("variables", summary.into_iter().chain(variables).collect()),
            ("files", files.collect()),
        ]
    }
}
