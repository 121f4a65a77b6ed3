//! A model's embeddings under each of its prompts.

use std::collections::btree_map::{BTreeMap, Entry};

use diptych_encoder::{Embedder, Error, Feature, Output};

use crate::readout::{Network, ReadoutId};
use crate::refusal::{Refusal, Result, quoted};

pub(crate) struct Embeddings {
    /// With the prompt that the server was given, or else the model's default.
    pub usual: Prompted,
    /// With no prompt, for rows of ids.
    pub bare: Prompted,
    /// With the query prompt of the index, if this is the model that embedded it.
    pub for_queries: Option<Prompted>,
    named: BTreeMap<String, Prompted>,
    /// What [`Prompted::all_outputs`] gives, in order.
    pub outputs: Vec<Output>,
}

pub(crate) struct Prompted {
    pub embedder: Embedder,
    /// Gives `default` alone, at its full width. Only a custom backbone may lack that.
    pub default_output: Option<ReadoutId>,
    pub all_outputs: ReadoutId,
}

impl Embeddings {
    /// `add` registers a way through the network.
    pub fn new(
        usual: &Embedder,
        for_queries: Option<Embedder>,
        mut add: impl FnMut(Network) -> Result<ReadoutId, Error>,
    ) -> Result<Self, Error> {
        let features = &usual.encoder().backbone().spec.features;
        let outputs = [
            (Output::Default, Feature::Default),
            (Output::PooledOutput, Feature::PooledOutput),
            (Output::SequenceOutput, Feature::SequenceOutput),
        ];
        let outputs = outputs.into_iter().filter(|(_, feature)| features.contains(feature));
        let outputs = Vec::from_iter(outputs.map(|(output, _)| output));

        // Prompts share their readouts, and so their passes, unless pooling leaves out other numbers of tokens.
        let mut by_skipped = BTreeMap::new();
        let mut prompted = |embedder: Embedder| {
            let skipped = embedder.skipped_tokens();
            if let Entry::Vacant(entry) = by_skipped.entry(skipped) {
                let mut readout = |wanted: Vec<Output>| {
                    let embedder = embedder.clone();
                    add(Box::new(move |rows| embedder.run_rows(rows, &wanted)))
                };
                let default =
                    outputs.contains(&Output::Default).then(|| readout(vec![Output::Default]));
                entry.insert((default.transpose()?, readout(outputs.clone())?));
            }
            let (default_output, all_outputs) = by_skipped[&skipped];
            Ok::<_, Error>(Prompted { embedder, default_output, all_outputs })
        };

        let mut prompts = BTreeMap::from_iter(usual.prompts());
        if prompts.values().any(|prompt| !prompt.is_empty()) {
            // sentence-transformers always knows these two, and a model may save only the one that is not empty.
            prompts.entry("query").or_default();
            prompts.entry("document").or_default();
        }
        let mut named = BTreeMap::new();
        for (name, prompt) in prompts {
            named.insert(name.to_owned(), prompted(usual.clone().with_prompt(prompt)?)?);
        }
        let (bare, usual) = (prompted(usual.clone().with_prompt("")?)?, prompted(usual.clone())?);
        let for_queries = for_queries.map(prompted).transpose()?;
        Ok(Self { usual, bare, for_queries, named, outputs })
    }

    pub fn prompt_names(&self) -> Vec<&str> {
        self.named.keys().map(String::as_str).collect()
    }

    /// The prompt that a request's `prompt_name` chooses.
    pub fn prompted(&self, name: Option<&str>) -> Result<&Prompted> {
        let Some(name) = name else { return Ok(&self.usual) };
        self.named.get(name).ok_or_else(|| unknown_prompt(name, &self.prompt_names()))
    }
}

pub(crate) fn unknown_prompt(name: &str, known: &[&str]) -> Refusal {
    let problem = format!("the model has no prompt called {}", quoted(name));
    match known {
        [] => Refusal::invalid(problem, "it saves none, so put any prefix in the text itself"),
        _ => Refusal::invalid(problem, format_args!("choose one of {}", known.join(", "))),
    }
}
