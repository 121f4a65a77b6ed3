//! A head in training, and the examples that it accepts.

use std::path::Path;

use diptych_artifact::{Part, Signature};
use diptych_encoder::{BackboneSpec, EncoderOptions, Feature};
use diptych_graph::{Array, PackedShape, Place, Replicas, Rows};
use diptych_ops::{Matrix, Variable};
use serde_json::Value;

use super::example::{Example, LabelSpec};
use super::objective::AnyObjective;
use crate::Error;

/// A head of any kind, with all that training and saving need of it.
pub struct TrainedHead {
    /// The name of its task, and of its folder in a saved model.
    pub(crate) name: String,
    // These three go into its manifest.
    pub(crate) kind: &'static str,
    pub(crate) config: Value,
    pub(crate) signature: Signature,
    /// False if it only reads the encoder's embeddings, and so has nothing to save.
    pub(crate) is_saved: bool,
    /// The saved head whose weights it starts from, unless they are new.
    pub(crate) starts_from: Option<Part>,
    /// The saved head whose prediction head it starts from, if its other weights are new.
    pub(crate) transform_from: Option<Part>,
    /// What goes before its variables' names in training, but not in a saved model.
    pub(crate) scope: String,
    pub(crate) variables: Vec<Variable>,
    pub(crate) features: Vec<Feature>,
    pub(crate) labels: Vec<LabelSpec>,
    pub(crate) max_seq_length: usize,
    /// The number of sequences in an example.
    pub(crate) sequences: usize,
    pub(crate) objective: Box<dyn AnyObjective>,
    pub(crate) run_saved: RunSaved,
}

/// Loads the model in a folder with its head of some name, and gives its outputs for a row of ids.
type RunSaved =
    fn(&Path, &str, &EncoderOptions, &[i32]) -> Result<Vec<Matrix>, diptych_encoder::Error>;

impl TrainedHead {
    /// The name that one of its variables has in a saved model.
    pub(crate) fn saved_name<'v>(&self, variable: &'v Variable) -> &'v str {
        &variable.name[self.scope.len()..]
    }

    /// The length of the longest rows that its examples are packed into.
    pub(super) fn row_length(&self) -> usize {
        Rows::length_for_groups(self.max_seq_length, self.sequences)
    }

    /// Refuses to split an update over devices or into several batches, if the loss needs it whole.
    pub(crate) fn check_split(&self, replicas: Replicas, batches: usize) -> Result<(), Error> {
        if self.objective.comparison().is_some() {
            let cause = format!(
                "{batches}, but the loss of {} compares the examples of one batch",
                self.name
            );
            let remedy = "1, and raise batch_size instead, which takes no more memory";
            return Error::unless(batches == 1, "accumulation_steps", cause, remedy);
        }
        let check = |setting, count: usize, value: String, remedy| {
            let is_fine = count == 1 || !self.objective.needs_whole_batch();
            let cause =
                format!("{value}, but the loss of {} needs the whole batch at once", self.name);
            Error::unless(is_fine, setting, cause, remedy)
        };
        let Replicas { workers, per_worker, .. } = replicas;
        check("TF_CONFIG", workers, "a cluster".into(), "nothing, and train on one machine")?;
        let remedy = "1; if the batch does not fit one device, turn on recompute";
        check("replicas", per_worker, per_worker.to_string(), remedy)?;
        let remedy = "1, and raise batch_size instead; if that does not fit, turn on recompute";
        check("accumulation_steps", batches, batches.to_string(), remedy)
    }

    /// Says what is wrong with an example. Ids are checked on the host, because a device reads
    /// past the end of a table without an error.
    pub(crate) fn check_example(
        &self,
        backbone: &BackboneSpec,
        example: &Example,
    ) -> Result<(), String> {
        for (word_ids, type_ids) in example.sequences() {
            self.check_ids(backbone, word_ids, type_ids)?;
        }
        let count = example.sequences().count();
        if count != self.sequences {
            return Err(format!("has {count} sequences, and the head takes {}", self.sequences));
        }
        let count = example.labels.len();
        if count != self.labels.len() {
            let needed = Vec::from_iter(self.labels.iter().map(LabelSpec::to_string)).join("; ");
            return Err(format!("has {count} labels, and the head needs {needed}"));
        }
        for (label, &spec) in example.labels.iter().zip(&self.labels) {
            if !label.fits(spec, example.word_ids.len()) {
                return Err(format!("has the label {label:?}, and the head needs {spec}"));
            }
        }
        self.objective.check(example)
    }

    fn check_ids(&self, spec: &BackboneSpec, words: &[i32], types: &[i32]) -> Result<(), String> {
        let (length, longest) = (words.len(), self.max_seq_length);
        if !(1..=longest).contains(&length) {
            return Err(format!("has {length} tokens, not 1 to {longest}"));
        }
        if types.len() != length {
            return Err(format!("has {} type ids for {length} tokens", types.len()));
        }
        let tables = [("word", words, spec.word_table.rows), ("type", types, spec.type_count)];
        for (kind, ids, rows) in tables {
            let is_outside = |&&id: &&i32| rows > 0 && !(0..rows as i64).contains(&id.into());
            if let Some(id) = ids.iter().find(is_outside) {
                return Err(format!("has the {kind} id {id}, and the table has {rows} rows"));
            }
        }
        Ok(())
    }

    /// A launch's inputs for the loss: each slot's `share` of it, and then each label. They are laid
    /// out as the tokens are, with zeros for padding.
    pub(super) fn packed_labels(
        &self,
        examples: &[Example],
        (shape, places): (PackedShape, &[Place]),
        share: f32,
    ) -> Vec<Array> {
        let places = || places.iter().filter(|place| place.sequence.is_multiple_of(self.sequences));
        let mut shares = vec![0.0; shape.slots()];
        places().for_each(|place| shares[place.slot] = share);
        let mut inputs = vec![Array::f32([shares.len()], shares)];
        for (column, spec) in self.labels.iter().enumerate() {
            let mut array = Array::zeros(&spec.tensor_type(shape)).expect("labels are i32 or f32");
            for place in places() {
                let start = if spec.per_token { place.tokens.start } else { place.slot };
                let bytes = examples[place.sequence / self.sequences].labels[column].bytes();
                array.bytes_mut()[start * spec.row_bytes()..][..bytes.len()].copy_from_slice(bytes);
            }
            inputs.push(array);
        }
        inputs
    }
}
