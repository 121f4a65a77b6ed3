//! A loaded encoder.

use std::fmt;
use std::path::Path;
use std::sync::{Arc, Once, OnceLock};

use diptych_artifact::{DefaultOutput, Part, WeightSource, Weights};
use diptych_hub::fetch_parts;
use diptych_ops::{Matrix, Schema, Variable};
use diptych_preprocessor::{EncoderInputs, Preprocessor};
use ndarray::ArrayD;

use crate::any_backbone::Loader;
use crate::assembly::Assembly;
use crate::model::Model;
use crate::network::Network;
use crate::opening::with_encoder;
use crate::outputs::{Selection, check_offered};
use crate::view::ModelView;
use crate::{AnyBackbone, EncoderOptions, EncoderOutputs, Engine, Error, Output, Precision};

/// Turns a preprocessor's tensors into vectors. Clones share the weights, and any thread may call it.
#[derive(Clone)]
pub struct Encoder(Arc<Loaded>);

struct Loaded {
    model: Model,
    engine: Engine,
    description: String,
    /// The file, since an engine holds the weights packed or rounded.
    weights: Weights,
    pooler_warning: Once,
    /// The network of the BERT family, which can pool after a prompt as no other backbone can.
    network: OnceLock<Network>,
}

impl EncoderOptions {
    /// Loads the encoder of a model: a folder, a `.tar.gz`, a URL, or a name on huggingface.co.
    pub fn load(&self, handle: impl AsRef<Path>) -> Result<Encoder, Error> {
        self.check()?;
        fetch_parts(&self.hub(), handle, |folder| {
            with_encoder(folder, self, |part| Encoder::new(part, self))?
        })
    }
}

impl Encoder {
    /// Loads the encoder of a model on the native engine. [`EncoderOptions`] has the other choices.
    pub fn load(handle: impl AsRef<Path>) -> Result<Self, Error> {
        EncoderOptions::new().load(handle)
    }

    pub(crate) fn new(part: &Part, options: &EncoderOptions) -> Result<Self, Error> {
        let backbone = Loader::load(&options.backbones, part)?;
        let resolved = options.resolve_precision(&[backbone.family()])?;
        Self::of(Assembly::new(part, backbone).load(options, resolved)?, part, options)
    }

    /// The encoder of a `model` that was loaded from `part`, with or without heads.
    pub(crate) fn of(model: Model, part: &Part, options: &EncoderOptions) -> Result<Self, Error> {
        Ok(Self(Arc::new(Loaded {
            engine: options.checked_engine()?,
            description: model.describe(),
            model,
            weights: part.weights()?,
            pooler_warning: Once::new(),
            network: OnceLock::new(),
        })))
    }

    /// Computes `sequence_output`, `default` and `pooled_output`, as far as the encoder has them.
    pub fn encode(&self, inputs: &EncoderInputs) -> Result<EncoderOutputs, Error> {
        let mut wanted = vec![Output::SequenceOutput, Output::Default, Output::PooledOutput];
        wanted.retain(|&output| self.backbone().spec.offers(output));
        self.encode_outputs(inputs, &wanted)
    }

    /// Computes only the outputs `wanted`. A batch may be of any size: it is run in pieces.
    pub fn encode_outputs(
        &self,
        inputs: &EncoderInputs,
        wanted: &[Output],
    ) -> Result<EncoderOutputs, Error> {
        self.encode_after(inputs, wanted, 0)
    }

    /// [`Self::encode_outputs`], where pooling for `default` leaves out each row's first `skipped` tokens.
    pub(crate) fn encode_after(
        &self,
        inputs: &EncoderInputs,
        wanted: &[Output],
        skipped: usize,
    ) -> Result<EncoderOutputs, Error> {
        self.warn_once(wanted);
        let (model, selection) = (&self.0.model, self.select(wanted, skipped));
        let rows = model.rows_of(inputs)?;
        let batches = model.batches(&rows)?;
        let mut outputs = EncoderOutputs::zeros(&model.backbone.spec, wanted, inputs.input_mask())?;
        let mut first_row = 0;
        for batch in batches.take_while(|_| !wanted.is_empty()) {
            outputs.fill(first_row, &batch, &model.run(&batch, &selection)?);
            first_row += batch.sequence_count();
        }
        Ok(outputs)
    }

    /// [`Self::encode_after`] for rows that have no padding. It gives a matrix for each of `wanted`, in that order.
    pub(crate) fn run_rows_after(
        &self,
        rows: &[(impl AsRef<[i32]>, impl AsRef<[i32]>)],
        wanted: &[Output],
        skipped: usize,
    ) -> Result<Vec<Matrix>, Error> {
        let (model, selection) = (&self.0.model, self.select(wanted, skipped));
        check_offered(&model.backbone.spec, wanted)?;
        if wanted.contains(&Output::EncoderOutputs) {
            return Err(Error::NotComputed { output: Output::EncoderOutputs });
        }
        let results = model.run_rows(rows, |batch| match wanted {
            [] => Ok(Vec::new()),
            _ => model.run(batch, &selection),
        })?;
        Ok(selection.in_wanted_order(results))
    }

    /// The readout of the outputs `wanted`.
    fn select<'a>(&'a self, wanted: &'a [Output], skipped: usize) -> Selection<'a> {
        let wants_default = wanted.contains(&Output::Default);
        let config = self.backbone().bert.as_ref().filter(|_| wants_default && skipped > 0);
        let network = config.map(|config| {
            self.0.network.get_or_init(|| Network::new(config, &mut Schema::default()))
        });
        Selection { wanted, skipping: network.zip(Some(skipped)) }
    }

    pub(crate) fn warn_once(&self, wanted: &[Output]) {
        if wanted.contains(&Output::Default) || wanted.contains(&Output::PooledOutput) {
            self.0.pooler_warning.call_once(|| self.warn_of_untrained_pooler());
        }
    }

    /// A bias starts at zero, and the first step of training moves it.
    fn warn_of_untrained_pooler(&self) {
        let config = self.backbone().bert.as_ref();
        if config.is_some_and(|config| config.default_output == DefaultOutput::PooledOutput)
            && self.read_variable("pooler.bias").is_ok_and(|bias| bias.iter().all(|&x| x == 0.0))
        {
            log::warn!(
                "this model's pooler was never trained, so its pooled_output and default outputs are \
                 a random projection; use sequence_output, or a model that was trained for embeddings"
            );
        }
    }

    /// Refuses a preprocessor other than the one that this encoder was made with.
    pub fn check_preprocessor(&self, preprocessor: &Preprocessor) -> Result<(), Error> {
        Error::unless_paired(&self.0.model.fingerprint, preprocessor.fingerprint())
    }

    /// The name and shape of each variable, in the order in which the network uses them.
    pub fn variables(&self) -> impl Iterator<Item = Variable> + '_ {
        self.backbone().schema.variables()
    }

    /// The values of the variable called `name`.
    pub fn read_variable(&self, name: &str) -> Result<ArrayD<f32>, Error> {
        let unknown = || Error::unknown_variable(name);
        let variable =
            self.variables().find(|variable| variable.name == name).ok_or_else(unknown)?;
        let values = self.0.weights.read(name, &variable.shape)?;
        Ok(ArrayD::from_shape_vec(variable.shape, values)
            .expect("the shape was checked in reading"))
    }

    /// The width of every output. Only `default` may have another, if dense layers follow its pooling.
    pub fn hidden_size(&self) -> usize {
        self.backbone().spec.width
    }

    /// The most tokens that a row may have.
    pub fn max_seq_length(&self) -> usize {
        self.backbone().spec.max_seq_length
    }

    /// Whether there is a `pooled_output`.
    pub fn has_pooler(&self) -> bool {
        self.backbone().spec.offers(Output::PooledOutput)
    }

    /// The number of layers in `encoder_outputs`, or 0 if a custom backbone does not offer that output.
    pub fn num_layers(&self) -> usize {
        self.backbone().spec.num_layers
    }

    /// The engine in use.
    pub fn engine(&self) -> Engine {
        self.0.engine
    }

    /// The precision that it computes in. If [`Precision::Auto`] was asked for, this is the one that was chosen.
    pub fn precision(&self) -> Precision {
        self.0.model.resolved.precision
    }

    /// The engine and what it runs on, for people to read. With [`Precision::Auto`], it also says what was chosen and why.
    pub fn describe_engine(&self) -> &str {
        &self.0.description
    }

    /// What a long job needs to know of the model.
    #[doc(hidden)]
    pub fn view(&self) -> ModelView<'_> {
        ModelView(&self.0.model)
    }

    /// The network, with its spec and its config.
    #[doc(hidden)]
    pub fn backbone(&self) -> &AnyBackbone {
        &self.0.model.backbone
    }
}

impl fmt::Debug for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (config, engine) = (&self.backbone().config, self.describe_engine());
        f.debug_struct("Encoder").field("config", config).field("engine", &engine).finish()
    }
}
