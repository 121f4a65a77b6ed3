//! A served model: its preprocessor, its embeddings and its heads, over one encoder and one queue.

use std::sync::Arc;
use std::time::SystemTime;

use diptych_artifact::SequenceOutput;
use diptych_encoder::{Embedder, Encoder};
use diptych_preprocessor::Preprocessor;
use diptych_qa::QuestionAnswerer;
use diptych_tasks::{Classifier, Predictor, WholeModel};
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::embeddings::{Embeddings, unknown_prompt};
use crate::error::Error;
use crate::limits::{Limits, for_long};
use crate::metrics::Metrics;
use crate::queue::Queue;
use crate::readout::{Network, Readout, ReadoutId, Row};
use crate::refusal::{Cause, Refusal, Result};

/// A model whose weights are loaded, and whose queue is not yet started.
pub(crate) struct LoadedModel {
    pub name: String,
    pub alias: Option<String>,
    pub whole: WholeModel,
    pub max_seq_length: Option<usize>,
    /// Its embedder with an index's query prompt, if it embeds that index's queries.
    pub query_embedder: Option<Embedder>,
}

pub(crate) struct Model {
    pub name: String,
    /// The handle, if the name was made from it. Clients often know a model by that.
    pub alias: Option<String>,
    pub preprocessor: Preprocessor,
    /// A preprocessor that is served alone has none.
    pub encoder: Option<ServedEncoder>,
    pub heads: Vec<Head>,
    pub loaded: SystemTime,
    /// A permit for each request in hand.
    requests: Semaphore,
}

pub(crate) struct ServedEncoder {
    pub embeddings: Embeddings,
    pub queue: Queue,
    /// The longest row that the engine is ready for.
    pub max_row_length: usize,
    pub token_budget: usize,
}

#[derive(Clone)]
pub(crate) struct Head {
    pub name: String,
    pub predictor: Arc<Predictor>,
    pub readout: ReadoutId,
}

impl Model {
    /// Warms the engine up for rows of up to `max_seq_length` tokens, and starts the queue.
    pub fn start(
        model: LoadedModel,
        limits: &Limits,
        metrics: &Metrics,
    ) -> Result<Arc<Self>, Error> {
        let LoadedModel { name, alias, whole, max_seq_length, query_embedder } = model;
        let WholeModel { preprocessor, embedder, heads: predictors } = whole;
        let requests = Semaphore::new(limits.max_concurrent_requests);
        let (heads, loaded) = (Vec::new(), SystemTime::now());
        let mut model = Self { name, alias, preprocessor, encoder: None, heads, loaded, requests };
        let Some(embedder) = embedder else { return Ok(model.into()) };

        let view = embedder.encoder().view();
        let token_budget = limits.max_batch_tokens.unwrap_or(view.serving_budget());
        let max_row_length = max_seq_length.unwrap_or(embedder.encoder().max_seq_length());
        let batches = view.fix_shapes(token_budget, max_row_length);
        let mut readouts = Vec::new();
        let mut add = |network: Network| {
            let readout = Readout::new(network, token_budget)?;
            batches.iter().try_for_each(|lengths| readout.warm_up(lengths))?;
            readouts.push(readout);
            Ok(ReadoutId(readouts.len() - 1))
        };
        let embeddings = Embeddings::new(&embedder, query_embedder, &mut add)?;
        for (name, predictor) in predictors {
            let predictor = Arc::new(predictor);
            let head = Arc::clone(&predictor);
            let readout = add(Box::new(move |rows| head.run_rows(rows)))?;
            let head = Head { name, predictor, readout };
            // The first call runs the network, which later only the queue may do.
            head.answerer()
                .map(|it| it.can_abstain())
                .transpose()
                .map_err(diptych_tasks::Error::from)?;
            model.heads.push(head);
        }
        // An accelerator runs one pass while the host packs the next and unpacks the last. On a CPU, two passes at once
        // are no faster than one, and triple the p99.
        let passes = if view.is_on_accelerator() { 3 } else { 1 };
        let queue = Queue::start(readouts, passes, metrics.passes(&model.name));
        let queue = queue.map_err(Error::system("start a thread"))?;
        model.encoder = Some(ServedEncoder { embeddings, queue, max_row_length, token_budget });
        Ok(model.into())
    }

    /// Takes a request of these `rows` in hand, until the permit is dropped. It never waits.
    pub fn admit(&self, rows: &[Row], limits: &Limits) -> Result<SemaphorePermit<'_>> {
        let (most, is_short) =
            (limits.max_concurrent_requests, self.encoder.iter().all(|it| it.queue.is_short(rows)));
        let in_hand = most - self.requests.available_permits();
        let permit =
            self.requests.try_acquire().ok().filter(|_| is_short || in_hand < for_long(most));
        permit.ok_or_else(|| {
            Refusal::overloaded(format_args!(
                "the model is overloaded: it has {in_hand} requests in hand"
            ))
        })
    }

    pub fn served_encoder(&self) -> Result<&ServedEncoder> {
        self.encoder.as_ref().ok_or_else(|| {
            let problem = format!("the model {} is a preprocessor alone", self.name);
            Refusal::new(Cause::WrongModel, problem, "use /preprocess, /tokenize or /decode")
        })
    }

    pub fn head(&self, name: &str) -> Option<&Head> {
        self.heads.iter().find(|head| head.name == name)
    }

    /// The head of a model that TEI would call a classifier or a reranker: one whose only task is to classify.
    pub fn lone_classifier(&self) -> Option<&Head> {
        self.lone_task().filter(|head| head.classifier().is_some())
    }

    /// Its only head other than a masked LM, which a checkpoint may keep from its pretraining.
    pub fn lone_task(&self) -> Option<&Head> {
        let mut tasks = self.heads.iter().filter(|head| !head.fills_masks());
        tasks.next().filter(|_| tasks.next().is_none())
    }

    /// Whether it gives embeddings to a request that does not name it.
    pub fn embeds(&self) -> bool {
        let has_default = |it: &ServedEncoder| it.embeddings.usual.default_output.is_some();
        self.encoder.as_ref().is_some_and(has_default) && self.lone_classifier().is_none()
    }

    /// The preprocessor with the prompt that a request's `prompt_name` chooses.
    pub fn prompted_preprocessor(&self, name: Option<&str>) -> Result<&Preprocessor> {
        match (&self.encoder, name) {
            (Some(encoder), _) => Ok(encoder.embeddings.prompted(name)?.embedder.preprocessor()),
            (None, Some(name)) => Err(unknown_prompt(name, &[])),
            (None, None) => Ok(&self.preprocessor),
        }
    }
}

impl ServedEncoder {
    pub fn encoder(&self) -> &Encoder {
        self.embeddings.usual.embedder.encoder()
    }
}

impl Head {
    pub fn classifier(&self) -> Option<&Classifier> {
        match &*self.predictor {
            Predictor::Classifier(classifier) => Some(classifier),
            _ => None,
        }
    }

    pub fn answerer(&self) -> Option<&QuestionAnswerer> {
        match &*self.predictor {
            Predictor::Answerer(answerer) => Some(answerer),
            _ => None,
        }
    }

    pub fn answers(&self) -> bool {
        self.answerer().is_some()
    }

    /// Whether this is a masked LM, and `text` spells out a mask.
    pub fn has_mask_in(&self, text: &str) -> bool {
        matches!(&*self.predictor, Predictor::MaskFiller(filler) if filler.has_mask(text))
    }

    pub fn fills_masks(&self) -> bool {
        matches!(*self.predictor, Predictor::MaskFiller(_))
    }

    /// Whether it gives one logit for a pair, as a cross-encoder does.
    pub fn is_reranker(&self) -> bool {
        self.classifier().is_some_and(|it| {
            let has_classes = matches!(
                it.output(),
                SequenceOutput::Classes { .. } | SequenceOutput::MultiLabel { .. }
            );
            !has_classes && it.takes_pairs() != Some(false)
        })
    }
}
