//! Predicting with a masked-LM head.

use std::path::Path;

use diptych_data::{Columns, Input, LabelledRecords, LabelledText, Skipped};
use diptych_encoder::{HeadedModel, ModelView, Precision};
use diptych_preprocessor::{PackedRow, row_layout};
use diptych_rows::Report;
use diptych_stream::{BatchLimits, JobSettings, Sink, TextItem};
use diptych_trainer::OnProgress;
use serde::Serialize;
use serde_json::json;

use super::head::MaskedLmHead;
use super::masking::Masking;
use super::windows::MaskWindows;
use crate::error::{Error, Result};
use crate::files::Dataset;
use crate::labelled::remembered_columns;
use crate::metrics::Assessment;
use crate::model::{logits, row_length, softmax};
use crate::options::HeadOptions;
use crate::output::{Checker, FileJob, Opened, Predicted, Predicting, predict_all};

/// The candidates that are written for each mask, unless the caller says how many.
pub(crate) const DEFAULT_CANDIDATES: usize = 5;
/// This stands for the mask token, however the model spells that.
const BERT_MASK: &str = "[MASK]";
/// Each token has a logit for every word, so a pass takes only about this many.
const PASS_TOKENS: usize = 512;

impl HeadOptions {
    /// Loads a model that predicts masked tokens, from any handle.
    pub fn load_mask_filler(&self, handle: impl AsRef<Path>) -> Result<MaskFiller> {
        self.refuse_tag_settings()?;
        MaskFiller::new(self.load(handle.as_ref())?, self.max_seq_length)
    }
}

/// A model that predicts the tokens behind masks.
#[derive(Debug)]
pub struct MaskFiller {
    model: HeadedModel<MaskedLmHead>,
    mask_id: i32,
    mask: String,
    length: usize,
}

/// A token that may stand behind a mask.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// As the vocabulary spells it, such as `##ing`.
    pub token: String,
    /// Its id.
    pub id: i32,
    /// Its share of the softmax over the vocabulary.
    pub probability: f32,
}

impl MaskFiller {
    /// Loads a model from any handle. [`HeadOptions`] has the other choices.
    pub fn load(handle: impl AsRef<Path>) -> Result<Self> {
        HeadOptions::new().load_mask_filler(handle)
    }

    /// The precision that it computes in. If [`Precision::Auto`] was asked for, this is the one that was chosen.
    pub fn precision(&self) -> Precision {
        self.model.precision()
    }

    /// The network and its preprocessor.
    #[doc(hidden)]
    pub fn model(&self) -> &HeadedModel<MaskedLmHead> {
        &self.model
    }

    /// The most tokens in a row.
    #[doc(hidden)]
    pub fn row_length(&self) -> usize {
        self.length
    }

    /// The model's own spelling of its mask token.
    #[doc(hidden)]
    pub fn mask_token(&self) -> &str {
        &self.mask
    }

    pub(crate) fn new(model: HeadedModel<MaskedLmHead>, length: Option<usize>) -> Result<Self> {
        let preprocessor = model.preprocessor();
        let length =
            row_length(length, model.head().config.max_seq_length, preprocessor, model.backbone())?;
        let mask_id = Masking::new(preprocessor, 0.0)?.mask;
        let mask = preprocessor.id_to_token(mask_id).unwrap_or_default();
        Ok(Self { model, mask_id, mask, length })
    }

    /// Whether `text` spells out a mask.
    #[doc(hidden)]
    pub fn has_mask(&self, text: &str) -> bool {
        text.contains(&self.mask) || text.contains(BERT_MASK)
    }

    /// The `count` likeliest tokens for each `[MASK]` in `text`, or each of the model's own mask token.
    ///
    /// In a text that is too long, each mask is seen in the middle of a window.
    pub fn fill(&self, text: &str, count: usize) -> Result<Vec<Vec<Candidate>>> {
        let mut found = Vec::new();
        for_each_place(&self.model, self.windows(text)?.rows().collect(), |logits| {
            found.push(self.best(logits, None, count))
        })?;
        Ok(found)
    }

    /// Writes `predictions.jsonl` for a file of texts with masks, with `count` candidates for each.
    /// `on_progress` takes the records that are done, and their total.
    pub fn predict_to_folder(
        &self,
        input: impl Into<Input>,
        columns: &Columns,
        dir: impl AsRef<Path>,
        count: usize,
        mut on_progress: impl FnMut(usize, usize),
    ) -> Result<()> {
        let on_progress = &mut |done, total: Option<_>| on_progress(done, total.unwrap_or(done));
        self.predict_file(
            input.into().unhurried(),
            columns,
            count,
            FileJob::whole(dir.as_ref(), on_progress),
        )
    }

    pub(crate) fn predict_file(
        &self,
        input: Input,
        columns: &Columns,
        count: usize,
        job: FileJob<'_>,
    ) -> Result<()> {
        let columns = remembered_columns(columns, &self.model.head().config.data).without_labels();
        let (file, skipped) = (input.name().to_owned(), input.skipped());
        let opened = Opened::new(input, |input| LabelledRecords::open(input, &columns))?;
        let checker = MaskChecker { file, skipped, mask: &self.mask, kept: 0 };
        job.run(opened, checker, Filling { filler: self, count }).map(drop)
    }

    /// Writes a JSON line for each of `texts`.
    pub(crate) fn predict_texts(
        &self,
        texts: Vec<TextItem>,
        count: usize,
        sink: Sink<'_>,
    ) -> Result<()> {
        let has_pairs = texts.iter().any(|item| item.text_b.is_some());
        Error::if_set(has_pairs, "pairs", "masks are filled in single texts")?;
        let filling = Filling { filler: self, count };
        predict_all(filling, None, texts.into_iter(), Some(sink), &mut |_, _| {}).map(drop)
    }

    /// Writes the predictions for a file that is in memory.
    pub(super) fn write(
        &self,
        texts: &Dataset<LabelledText>,
        dir: &Path,
        count: usize,
        on_progress: OnProgress<'_>,
    ) -> Result<()> {
        let (filling, items) =
            (Filling { filler: self, count }, texts.records.iter().cloned().map(item));
        predict_all(filling, Some(&texts.name), items, Some(Sink::Folder(dir)), on_progress)
            .map(drop)
    }

    fn ids(&self, text: &str) -> Result<Vec<i32>> {
        let (preprocessor, text) = (self.model.preprocessor(), text.replace(BERT_MASK, &self.mask));
        // Google's tokenizers cut a mask at its brackets, so they get only the text between masks.
        let keeps_masks = preprocessor.tokenize(&[&self.mask])?[0].ids() == [self.mask_id];
        let stretches = if keeps_masks { vec![&*text] } else { text.split(&self.mask).collect() };
        let tokens = preprocessor.tokenize(&stretches)?;
        Ok(Vec::from_iter(tokens.iter().map(|stretch| stretch.ids())).join(&self.mask_id))
    }

    /// The windows that [`fill`](Self::fill) reads `text` in.
    #[doc(hidden)]
    pub fn windows(&self, text: &str) -> Result<MaskWindows> {
        let layout = row_layout(self.model.preprocessor())?;
        let (ids, room) = (self.ids(text)?, self.length - layout.special_token_count(1));
        let masks = Vec::from_iter((0..ids.len()).filter(|&token| ids[token] == self.mask_id));
        if masks.is_empty() {
            return Err(Error::NoMask { mask: self.mask.clone() });
        }
        Ok(MaskWindows { ids, masks, layout, room })
    }

    /// The `count` likeliest tokens by one mask's `logits`, of the whole vocabulary or `among` these ids.
    #[doc(hidden)]
    pub fn best(&self, logits: &[f32], among: Option<&[usize]>, count: usize) -> Vec<Candidate> {
        let probabilities = softmax(logits);
        let mut ids = among.map_or_else(|| Vec::from_iter(0..logits.len()), <[_]>::to_vec);
        ids.retain(|&id| id < logits.len());
        ids.sort_by(|&a, &b| logits[b].total_cmp(&logits[a]));
        // A table may have more rows than the vocabulary has tokens.
        let candidate = |id: usize| {
            Some(Candidate {
                token: self.model.preprocessor().id_to_token(id as i32)?,
                id: id as i32,
                probability: probabilities[id],
            })
        };
        ids.into_iter().filter_map(candidate).take(count).collect()
    }
}

/// Reads a file of texts to fill, and refuses one that has no `mask`.
pub(super) fn read_masked(
    input: Input,
    columns: &Columns,
    mask: &str,
) -> Result<Dataset<LabelledText>> {
    let columns = columns.clone().without_labels();
    let mut texts = Dataset::read(input, |input| LabelledRecords::open(input, &columns))?;
    texts.sift(|file, record| check_masked(record, file, mask))?;
    Ok(texts)
}

fn check_masked(record: &LabelledText, file: &str, mask: &str) -> Result<()> {
    let (problem, remedy) = if record.text_b.is_some() {
        (
            "this is a pair, and masks are filled in single texts".into(),
            "choose one, with --text-column (`Columns::text` in Rust)",
        )
    } else if !record.text.contains(mask) && !record.text.contains(BERT_MASK) {
        (format!("the text has no {mask}"), "put one in the place of each token to predict")
    } else {
        return Ok(());
    };
    Err(Error::record(file, record.line, problem, remedy))
}

fn item(LabelledText { index, id, line, text, .. }: LabelledText) -> TextItem {
    TextItem { index, id, line, text, text_b: None, extra: () }
}

struct MaskChecker<'a> {
    file: String,
    skipped: Skipped,
    mask: &'a str,
    kept: usize,
}

impl Checker for MaskChecker<'_> {
    type Record = LabelledText;
    type Extra = ();

    fn size(record: &LabelledText) -> usize {
        record.text.len()
    }

    fn check(&mut self, record: LabelledText) -> Result<Option<TextItem>> {
        match check_masked(&record, &self.file, self.mask) {
            Err(fault) if self.skipped.is_allowed() => {
                self.skipped.add(1, &fault);
                Ok(None)
            }
            checked => {
                self.kept += 1;
                checked.map(|()| Some(item(record)))
            }
        }
    }

    fn finish(&self) -> Result<()> {
        Ok(self.skipped.conclude(self.kept)?)
    }
}

/// Lists `count` candidates for each mask. There is nothing to score.
struct Filling<'a> {
    filler: &'a MaskFiller,
    count: usize,
}

impl Predicting for Filling<'_> {
    type Extra = ();
    type Fact = ();
    type Scorer = ();

    fn view(&self) -> ModelView<'_> {
        self.filler.model.view()
    }

    fn settings(&self) -> JobSettings {
        let MaskFiller { model, length, .. } = self.filler;
        let settings = JobSettings::new(self.view().settings(model.preprocessor()));
        settings.with("max_seq_length", length).with("top_k", self.count)
    }

    /// A row of logits for each token makes this head slow on any device, so its batches start small.
    fn limits(&self) -> BatchLimits {
        BatchLimits::new(self.view().token_budget())
    }

    fn predict(&self, items: &[TextItem], _: Option<&str>) -> Result<Predicted<()>> {
        let (mut rows, mut mask_counts, mut found) = (Vec::new(), Vec::new(), Vec::new());
        for item in items {
            let own = self.filler.windows(&item.text)?;
            mask_counts.push(own.masks.len());
            rows.extend(own.rows());
        }
        for_each_place(&self.filler.model, rows, |logits| {
            found.push(self.filler.best(logits, None, self.count.max(1)))
        })?;
        let mut found = found.into_iter();
        let results = mask_counts.into_iter().map(|count| {
            let masks = Vec::from_iter(found.by_ref().take(count));
            let label = Vec::from_iter(masks.iter().map(|candidates| &candidates[0].token));
            let masks = diptych_artifact::config_value(&masks).unwrap_or_default();
            (json!({"label": label, "masks": masks}), ())
        });
        Ok((results.collect(), Report::default()))
    }

    fn scorer(&self) {}

    fn score(&self, (): &mut (), (): ()) {}

    fn scores((): &()) -> Option<Assessment> {
        None
    }
}

/// Calls `visit` with the logits at each row's places, in turn.
pub(super) fn for_each_place(
    model: &HeadedModel<MaskedLmHead>,
    rows: Vec<(PackedRow, Vec<usize>)>,
    mut visit: impl FnMut(&[f32]),
) -> Result<()> {
    let mut rows = rows.into_iter().peekable();
    while rows.peek().is_some() {
        let (mut pass, mut tokens) = (Vec::new(), 0);
        while let Some((row, places)) = rows.next_if(|_| tokens < PASS_TOKENS) {
            let start = tokens;
            tokens += row.word_ids.len();
            pass.push((row, start, places));
        }
        let logits = logits(model, pass.iter().map(|(row, ..)| row))?;
        for (_, start, places) in pass {
            places.iter().for_each(|place| {
                visit(&logits.values[(start + place) * logits.width..][..logits.width])
            });
        }
    }
    Ok(())
}
