//! One or more loaded models, whose logits are averaged window by window.

use std::path::Path;

use diptych_artifact::layout::SPAN;
use diptych_encoder::{EncoderOptions, HeadedModel, OpenedModel};
use diptych_preprocessor::Preprocessor;
use serde_json::json;

use crate::decoder::RowLogits;
use crate::error::{Error, Result};
use crate::head::SpanHead;
use crate::settings::Settings;
use crate::stream::SpanScorer;
use crate::windowing::Row;

/// A model with a span head, whose weights are not yet loaded.
pub(crate) struct Member {
    name: String,
    model: OpenedModel,
    remembered: Settings,
    preprocessor: Preprocessor,
}

impl Member {
    pub fn open(handle: &Path, head: Option<&str>, options: &EncoderOptions) -> Result<Self> {
        let model =
            OpenedModel::open(handle, head, Some(SPAN), options).map_err(|error| match error {
                diptych_encoder::Error::Hub(error) => Error::Hub(error),
                diptych_encoder::Error::Artifact(error) => Error::Artifact(error),
                error => error.into(),
            })?;
        let (remembered, preprocessor) = (model.head().config()?, model.preprocessor().clone());
        Ok(Self { name: handle.display().to_string(), model, remembered, preprocessor })
    }

    /// The settings and the preprocessor that all members share, given what the caller has `chosen`.
    pub fn agree(members: &[Self], chosen: &Settings) -> Result<(Settings, Preprocessor)> {
        let leader = members.first().ok_or(Error::EmptyEnsemble)?;
        let resolved = |member: &Self| chosen.resolved(&member.remembered, &member.preprocessor);
        let compared =
            |member| json!(Settings { null_score_diff_threshold: None, ..resolved(member) });
        for member in members {
            let (first, second) = (leader.name.clone(), member.name.clone());
            if member.preprocessor.fingerprint() != leader.preprocessor.fingerprint() {
                return Err(Error::DifferentVocabularies { first, second });
            }
            let (expected, found) = (compared(leader), compared(member));
            let mut settings = expected.as_object().into_iter().flatten();
            if let Some((setting, _)) = settings.find(|&(name, value)| found[name] != *value) {
                return Err(Error::DifferentSettings { first, second, setting: setting.clone() });
            }
        }
        let thresholds =
            members.iter().filter_map(|member| member.remembered.null_score_diff_threshold);
        let threshold = Some(thresholds.sum::<f64>() / members.len() as f64);
        Ok((
            Settings { null_score_diff_threshold: threshold, ..resolved(leader) },
            leader.preprocessor.clone(),
        ))
    }

    fn load(&self, options: &EncoderOptions) -> Result<HeadedModel<SpanHead>> {
        Ok(self.model.load(options)?)
    }
}

/// At least one model.
pub(crate) struct Ensemble(pub Vec<HeadedModel<SpanHead>>);

impl Ensemble {
    pub fn load(members: &[Member], options: &EncoderOptions) -> Result<Self> {
        members.iter().map(|member| member.load(options)).collect::<Result<_>>().map(Self)
    }
}

impl SpanScorer for Ensemble {
    fn batch_tokens(&self) -> usize {
        // A batch ends beyond this, and one more window must not spill into a pass of its own.
        self.0[0].token_budget().saturating_sub(self.0[0].backbone().max_seq_length)
    }

    fn logits(&self, rows: &[Row]) -> Result<Vec<RowLogits>> {
        let ids: Vec<_> = rows.iter().map(|row| (&row.word_ids[..], &row.type_ids[..])).collect();
        let mut mean = self.0[0].run_rows(&ids)?.remove(0);
        for model in &self.0[1..] {
            mean.values
                .iter_mut()
                .zip(&model.run_rows(&ids)?[0].values)
                .for_each(|(sum, logit)| *sum += logit);
        }
        mean.values.iter_mut().for_each(|sum| *sum /= self.0.len() as f32);
        SpanHead::split(&mean, rows)
    }
}
