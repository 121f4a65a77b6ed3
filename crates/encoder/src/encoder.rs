//! A loaded encoder.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use diptych_artifact::{EncoderConfig, Part, WeightSource, Weights};
use diptych_ops::{Schema, Variable};
use diptych_preprocessor::{EncoderInputs, Preprocessor};
use ndarray::ArrayD;

use crate::backend::Backend;
use crate::network::Network;
use crate::outputs::Selection;
use crate::{EncoderOptions, EncoderOutputs, Engine, Error, Output, tokens};

/// Turns a preprocessor's tensors into vectors. Clones share the weights, and any thread may call it.
#[derive(Clone)]
pub struct Encoder(Arc<Loaded>);

struct Loaded {
    network: Network,
    schema: Schema,
    backend: Backend,
    engine: Engine,
    description: String,
    weights: Weights,
    fingerprint: String,
}

impl Encoder {
    /// Loads the encoder of a model on the native engine. [`EncoderOptions`] has the other choices.
    pub fn load(handle: impl AsRef<Path>) -> Result<Self, Error> {
        EncoderOptions::new().load(handle)
    }

    pub(crate) fn new(part: &Part, options: &EncoderOptions) -> Result<Self, Error> {
        let engine = options.checked_engine()?;
        let mut schema = Schema::default();
        let network = Network::new(&part.encoder_config()?, &mut schema);
        let fingerprint = part
            .preprocessor_fingerprint()
            .ok_or_else(|| part.invalid_config("it records no preprocessor fingerprint"))?
            .to_owned();
        let weights = part.weights()?;
        let backend = Backend::load(options, &schema, &weights)?;
        let description = backend.describe();
        let loaded = Loaded { network, schema, backend, engine, description, weights, fingerprint };
        Ok(Self(Arc::new(loaded)))
    }

    /// Computes `sequence_output` and `default`, and `pooled_output` if there is a pooler.
    pub fn encode(&self, inputs: &EncoderInputs) -> Result<EncoderOutputs, Error> {
        let mut wanted = vec![Output::SequenceOutput, Output::Default];
        wanted.extend(self.has_pooler().then_some(Output::PooledOutput));
        self.encode_outputs(inputs, &wanted)
    }

    /// Computes only the outputs `wanted`. A batch may be of any size: it is run in pieces.
    pub fn encode_outputs(
        &self,
        inputs: &EncoderInputs,
        wanted: &[Output],
    ) -> Result<EncoderOutputs, Error> {
        let Loaded { network, backend, .. } = &*self.0;
        inputs.fingerprint().map_or(Ok(()), |found| self.check_fingerprint(found))?;
        let rows = tokens::unpadded_rows(self.config(), inputs)?;
        let batches = tokens::batches(self.config(), &rows, backend.token_budget())?;
        let mut outputs = EncoderOutputs::zeros(self.config(), wanted, inputs.input_mask().dim())?;
        let mut first_row = 0;
        for batch in batches.take_while(|_| !wanted.is_empty()) {
            outputs.fill(first_row, &batch, &backend.run(&batch, &Selection { network, wanted })?);
            first_row += batch.sequence_count();
        }
        Ok(outputs)
    }

    /// Refuses a preprocessor other than the one that this encoder was made with.
    pub fn check_preprocessor(&self, preprocessor: &Preprocessor) -> Result<(), Error> {
        self.check_fingerprint(preprocessor.fingerprint())
    }

    /// The name and shape of each variable, in the order in which the network uses them.
    pub fn variables(&self) -> impl Iterator<Item = Variable> + '_ {
        self.0.schema.variables()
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

    /// The width of every output.
    pub fn hidden_size(&self) -> usize {
        self.config().hidden_size
    }

    /// The most tokens that a row may have.
    pub fn max_seq_length(&self) -> usize {
        self.config().max_seq_length()
    }

    /// Whether there is a `pooled_output`.
    pub fn has_pooler(&self) -> bool {
        self.config().has_pooler
    }

    /// The engine in use.
    pub fn engine(&self) -> Engine {
        self.0.engine
    }

    /// The engine and what it runs on, for people to read.
    pub fn describe_engine(&self) -> &str {
        &self.0.description
    }

    /// The encoder's settings.
    #[doc(hidden)]
    pub fn config(&self) -> &EncoderConfig {
        self.0.network.config()
    }

    fn check_fingerprint(&self, found: &str) -> Result<(), Error> {
        Error::unless_paired(&self.0.fingerprint, found)
    }
}

impl fmt::Debug for Encoder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (config, engine) = (self.config(), self.describe_engine());
        f.debug_struct("Encoder").field("config", config).field("engine", &engine).finish()
    }
}
