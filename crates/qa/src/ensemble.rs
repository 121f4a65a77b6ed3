//! One or more loaded models, whose logits are averaged window by window.

use std::path::Path;

use diptych_artifact::layout::SPAN;
use diptych_encoder::{EncoderOptions, HeadedModel, OpenedModel};
use diptych_preprocessor::Preprocessor;
use diptych_rows::questions::Row;
use serde_json::json;

use crate::decoder::RowLogits;
use crate::error::{Error, Result};
use crate::head::SpanHead;
use crate::settings::{LONGEST_USUAL_WINDOW, Settings, SpanConfig};
use crate::stream::SpanScorer;

/// A model with a span head, whose weights are not yet loaded.
pub struct Member {
    name: String,
    model: OpenedModel,
    remembered: Settings,
}

impl Member {
    /// Opens a model with the span head called `head`, or with its only one.
    pub fn open(handle: &Path, head: Option<&str>, options: &EncoderOptions) -> Result<Self> {
        Self::new(handle, OpenedModel::open::<Error>(handle, head, Some(SPAN), options)?)
    }

    /// Takes the `model` of this `handle`, which was opened with a span head.
    pub fn new(handle: &Path, model: OpenedModel) -> Result<Self> {
        let SpanConfig { settings: remembered, .. } = model.head().config()?;
        Ok(Self { name: handle.display().to_string(), remembered, model })
    }

    /// Whether its head records that "no answer" was allowed in training. An imported head records nothing.
    pub(crate) fn was_trained_to_abstain(&self) -> bool {
        self.remembered.allows_no_answer() == Some(true)
    }

    /// The settings and the preprocessor that all members share, given what the caller has `chosen`.
    pub(crate) fn agree(members: &[Self], chosen: &Settings) -> Result<(Settings, Preprocessor)> {
        let leader = members.first().ok_or(Error::EmptyEnsemble)?;
        let resolved = |Self { model, remembered, .. }: &Self| {
            chosen.resolved(
                &remembered.fitted_to(chosen, model.has_position_table()),
                model.preprocessor(),
            )
        };
        let compared = |member| {
            json!(Settings {
                null_score_diff_threshold: None,
                max_answer_length: None,
                ..resolved(member)
            })
        };
        for member in members {
            let (first, second) = (leader.name.clone(), member.name.clone());
            if member.model.preprocessor().fingerprint()
                != leader.model.preprocessor().fingerprint()
            {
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
        let max_answer_length =
            members.iter().filter_map(|member| resolved(member).max_answer_length).max();
        Ok((
            Settings {
                null_score_diff_threshold: threshold,
                max_answer_length,
                ..resolved(leader)
            },
            leader.model.preprocessor().clone(),
        ))
    }
}

/// One or more loaded models.
pub struct Ensemble(pub(crate) Vec<HeadedModel<SpanHead>>);

impl Ensemble {
    /// Loads the weights of `members`, of which there is at least one, to read windows of up to `max_seq_length` tokens.
    pub fn load(
        members: Vec<Member>,
        max_seq_length: usize,
        options: &EncoderOptions,
    ) -> Result<Self> {
        let models = Vec::from_iter(members.iter().map(|member| &member.model));
        let models = OpenedModel::load_together(&models, options)?;
        // With one length of row from the start, an accelerator compiles the fewest shapes.
        let views = models.iter().map(HeadedModel::view).filter(|view| view.is_on_accelerator());
        views.for_each(|view| view.expect_length(max_seq_length));
        Ok(Self(models))
    }
}

impl SpanScorer for Ensemble {
    fn batch_tokens(&self) -> usize {
        // A batch's last window goes beyond this. One of a usual length leaves the batch one pass of the
        // network, and a longer one is worth a pass of its own.
        let last_window = self.0[0].backbone().max_seq_length.min(LONGEST_USUAL_WINDOW);
        self.0[0].token_budget().saturating_sub(last_window)
    }

    fn leaves_cores_free(&self) -> bool {
        self.0[0].view().is_on_accelerator()
    }

    fn logits(&self, rows: &[Row]) -> Result<Vec<RowLogits>> {
        let ids: Vec<_> = rows.iter().map(|row| (&row.word_ids[..], &row.type_ids[..])).collect();
        let mut sums = self.0[0].run_rows(&ids)?.remove(0).values; // [T, 2]
        for model in &self.0[1..] {
            let logits = model.run_rows(&ids)?.remove(0).values;
            sums.iter_mut().zip(logits).for_each(|(sum, logit)| *sum += logit);
        }
        let count = self.0.len() as f32;
        let mut means = sums.as_chunks().0.iter().map(|[start, end]| (start / count, end / count));
        let of_row = |row: &Row| {
            let (start, end) = means.by_ref().take(row.word_ids.len()).unzip();
            RowLogits { start, end }
        };
        Ok(rows.iter().map(of_row).collect())
    }
}
