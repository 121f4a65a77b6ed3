//! A whole model with one of its heads, loaded.

use std::any::Any;
use std::fmt;
use std::marker::PhantomData;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use diptych_artifact::layout;
use diptych_graph::CompiledModel;
use diptych_ops::{Matrix, Ops, Table};
use diptych_preprocessor::{EncoderInputs, Preprocessor, expecting_masks};
use ndarray::Array2;

use crate::assembly::Assembly;
use crate::backend::Backend;
use crate::model::{Model, Readout};
use crate::opening::LoadedHead;
use crate::precision::Resolved;
use crate::view::ModelView;
use crate::{
    AnyBackbone, BackboneSpec, EncoderOptions, Error, Feature, Features, Head, OpenedModel,
    Precision,
};

/// A stop waits for the batch in hand, so a training CPU gets small ones.
const TRAINING_CPU_TOKENS: usize = 1 << 14;

/// A preprocessor, a backbone and a head. The last two run as one pass, and any thread may call it.
pub struct HeadedModel<H> {
    preprocessor: Preprocessor,
    model: Model,
    head: NumberedHead<H>,
    stop_flag: Arc<AtomicBool>,
}

/// A head, with a number that no other in this process has.
struct NumberedHead<H> {
    /// An `Arc<H>` would make the model `Send` only if `H` is also `Sync`, and released programs rely on less.
    head: Arc<dyn Any + Send + Sync>,
    number: usize,
    kind: PhantomData<Box<H>>,
}

impl<H: Head> NumberedHead<H> {
    fn get(&self) -> &H {
        self.head.downcast_ref().expect("it was made from an `H`")
    }
}

impl OpenedModel {
    /// Reads the weights of the encoder and the head, which must be an `H`, onto an engine.
    pub fn load<H: Head>(&self, options: &EncoderOptions) -> Result<HeadedModel<H>, Error> {
        Ok(Self::load_together(&[self], options)?.remove(0))
    }

    /// Loads the `models` of an ensemble, all in one precision.
    pub fn load_together<H: Head>(
        models: &[&Self],
        options: &EncoderOptions,
    ) -> Result<Vec<HeadedModel<H>>, Error> {
        if let [only] = models
            && let Some(LoadedHead { model, head }) = only.loaded.as_deref()
            && let Ok(head) = Arc::clone(head).downcast()
        {
            return Ok(vec![only.headed(model.clone(), head)]);
        }
        let backbone_of = |model: &&Self| {
            model.head.expect_kind(H::KIND)?;
            options.backbone_of(&model.encoder, &model.preprocessor)
        };
        let backbones = models.iter().map(backbone_of).collect::<Result<Vec<_>, _>>()?;
        let families = Vec::from_iter(backbones.iter().map(AnyBackbone::family));
        let resolved = options.resolve_precision(&families)?;
        let load = |(model, backbone): (&&Self, _)| {
            let mut assembly = Assembly::new(&model.encoder, backbone);
            let head = Arc::new(assembly.add_head(&model.head, "")?);
            Ok(model.headed(assembly.load(options, resolved.clone())?, head))
        };
        models.iter().zip(backbones).map(load).collect()
    }

    fn headed<H: Head>(&self, mut model: Model, head: Arc<H>) -> HeadedModel<H> {
        model.origin.insert("head".into(), serde_json::json!(self.head.manifest()));
        HeadedModel::new(self.preprocessor.clone(), model, head, Arc::default())
    }
}

impl<H: Head> HeadedModel<H> {
    /// Loads a model with the head called `name`, or with its only head of this kind.
    pub fn load(
        handle: impl AsRef<Path>,
        name: Option<&str>,
        options: &EncoderOptions,
    ) -> Result<Self, Error> {
        let load = |model: OpenedModel| model.load(options);
        OpenedModel::open_then(handle.as_ref(), name, Some(H::KIND), options, load)
    }

    /// A model on the weights of a training device. It fails once `stop_flag` is set.
    #[doc(hidden)]
    pub fn in_training(
        model: CompiledModel,
        (preprocessor, backbone, head): (Preprocessor, AnyBackbone, H),
        max_seq_length: usize,
        stop_flag: Arc<AtomicBool>,
    ) -> Self {
        // A device packs rows to the longest that it has seen. Telling it the longest possible makes
        // a resumed job's logits round as an unbroken job's do.
        model.expect_length(max_seq_length);
        let fingerprint = preprocessor.fingerprint().to_owned();
        let precision = match model.precision() {
            diptych_graph::Precision::F32 => Precision::F32,
            diptych_graph::Precision::Bf16 => Precision::Bf16,
        };
        let resolved = Resolved { precision, explanation: None };
        let (backend, origin) = (Backend::Compiled(model), Default::default());
        let token_budget =
            if backend.is_on_accelerator() { backend.token_budget() } else { TRAINING_CPU_TOKENS };
        let model = Model { backbone, backend, resolved, fingerprint, token_budget, origin };
        Self::new(preprocessor, model, Arc::new(head), stop_flag)
    }

    fn new(
        preprocessor: Preprocessor,
        model: Model,
        head: Arc<H>,
        stop_flag: Arc<AtomicBool>,
    ) -> Self {
        static HEADS: AtomicUsize = AtomicUsize::new(0);
        let fills_masks = H::KIND == layout::MASKED_LM;
        let preprocessor = if fills_masks { expecting_masks(preprocessor) } else { preprocessor };
        let number = HEADS.fetch_add(1, Ordering::Relaxed);
        let head = NumberedHead { head, number, kind: PhantomData };
        Self { preprocessor, model, head, stop_flag }
    }

    /// The head's outputs. Each has a row for every row of `inputs`, or for every token that is not padding.
    pub fn run(&self, inputs: &EncoderInputs) -> Result<Vec<Array2<f32>>, Error> {
        let outputs = self.run_rows(&self.model.rows_of(inputs)?)?;
        let array = |Matrix { width, values }| {
            Array2::from_shape_vec((values.len() / width, width), values)
                .expect("a matrix holds whole rows")
        };
        Ok(outputs.into_iter().map(array).collect())
    }

    /// [`Self::run`] for rows of word ids and type ids that have no padding.
    #[doc(hidden)]
    pub fn run_rows(
        &self,
        rows: &[(impl AsRef<[i32]>, impl AsRef<[i32]>)],
    ) -> Result<Vec<Matrix>, Error> {
        self.model.run_rows(rows, |batch| {
            if self.stop_flag.load(Ordering::Relaxed) {
                return Err(Error::Stopped);
            }
            self.model.run(batch, &self.head)
        })
    }

    /// The present values of a table of the head or the backbone, row after row.
    pub fn read_table(&self, table: &Table) -> Result<Vec<f32>, Error> {
        match &self.model.backend {
            Backend::Native(model) => Ok(model.table(table).to_vec()),
            Backend::Compiled(model) => Ok(model.read(&table.weight())?),
        }
    }

    /// How many tokens the engine likes to be given at once.
    #[doc(hidden)]
    pub fn token_budget(&self) -> usize {
        self.model.token_budget
    }

    /// What a long job needs to know of the model.
    #[doc(hidden)]
    pub fn view(&self) -> ModelView<'_> {
        ModelView(&self.model)
    }

    /// The preprocessor, which makes the model's inputs.
    pub fn preprocessor(&self) -> &Preprocessor {
        &self.preprocessor
    }

    /// The spec of the backbone under the head.
    pub fn backbone(&self) -> &BackboneSpec {
        &self.model.backbone.spec
    }

    /// The precision that it computes in. If [`Precision::Auto`] was asked for, this is the one that was chosen.
    pub fn precision(&self) -> Precision {
        self.model.resolved.precision
    }

    /// The head.
    pub fn head(&self) -> &H {
        self.head.get()
    }
}

impl<H: Head> Readout for NumberedHead<H> {
    fn key(&self) -> String {
        format!("head {}", self.number)
    }

    fn features(&self) -> Vec<Feature> {
        self.get().features()
    }

    fn read<O: Ops>(
        &self,
        ops: &mut O,
        features: Features<O::Tensor>,
        _: Vec<O::Tensor>,
    ) -> Vec<O::Tensor> {
        self.get().forward(ops, &features)
    }
}

impl<H: Head> fmt::Debug for HeadedModel<H> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("HeadedModel");
        fields
            .field("kind", &H::KIND)
            .field("engine", &self.model.describe())
            .finish_non_exhaustive()
    }
}
