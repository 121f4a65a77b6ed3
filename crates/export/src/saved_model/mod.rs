//! TF2 SavedModels that follow TF Hub's text API.

mod encoder;
mod graph;
mod network;
mod passes;
mod text;
mod variables;

use std::collections::BTreeMap;
use std::path::Path;

use diptych_artifact::{EmbeddingConfig, Error as ArtifactError, layout};
use diptych_formats::saved_model::{
    DEFAULT_SIGNATURE, DESCRIPTION_ASSET, Description, INIT_SIGNATURE, StoredPart,
};

use crate::error::{Error, Result};
use crate::head::Kind;
use crate::model::Model;
use graph::Builder;
use passes::Passes;
use text::Text;
use variables::Variables;

pub(crate) fn write_pair(model: &Model, out: &Path) -> Result<()> {
    check_head_names(model)?;
    match text::rules_of(model) {
        Ok(rules) => {
            let mut builder = Builder::create(&out.join(layout::PREPROCESSOR))?;
            Text::new(&mut builder, model, rules)?.add_preprocessor(&mut builder);
            finish(builder, model, None, BTreeMap::new())?;
        }
        Err(problem) => log::warn!(
            "there is no preprocessor/, because {problem}; make the encoder's inputs with `diptych preprocess`"
        ),
    }
    write_encoder(Builder::create(&out.join(layout::ENCODER))?, model, None)
}

pub(crate) fn write_end_to_end(model: &Model, out: &Path) -> Result<()> {
    check_head_names(model)?;
    let remedy = "leave out --end-to-end (`Format::SavedModel` in Rust), \
        and make the encoder's inputs with `diptych preprocess`";
    let rules = text::rules_of(model).map_err(|problem| Error::unsupported(problem, remedy))?;
    let mut builder = Builder::create(out)?;
    let text = Text::new(&mut builder, model, rules)?;
    write_encoder(builder, model, Some(&text))
}

fn write_encoder(mut builder: Builder, model: &Model, text: Option<&Text>) -> Result<()> {
    let (variables, stored) = Variables::of_encoder(&mut builder, model)?;
    let mut heads = Vec::new();
    let mut stored_heads = BTreeMap::new();
    for head in &model.heads {
        let (with_head, stored) = variables.with_head(&mut builder, model, head)?;
        heads.push((head, Passes { model, text, variables: with_head }));
        stored_heads.insert(head.name.clone(), stored);
        if let Kind::Sequence(_, config) = &head.kind
            && let Some(activation) = config.score_activation()
        {
            log::warn!(
                "the head {:?} gives logits; its scores come from their activation_fn, {activation:?}",
                head.name
            );
        }
        if matches!(&head.kind, Kind::Token(_, config) if config.crf.is_some()) {
            log::warn!(
                "the head {:?} has a CRF: its best tags come from Viterbi's algorithm on the outputs `logits` and \
                 `transitions`, not from the largest logits",
                head.name
            );
        }
    }
    warn_of_prompts(&model.config().embedding);
    if !model.config().has_pooler {
        log::info!(
            "the model has no pooler, so the export has no pooled_output; `default` is its embedding of a text"
        );
    }
    encoder::add(&mut builder, &Passes { model, text, variables }, &heads);
    finish(builder, model, Some(stored), stored_heads)
}

fn warn_of_prompts(embedding: &EmbeddingConfig) {
    let prompt = embedding.default_prompt();
    if !prompt.is_empty() {
        log::warn!(
            "a SavedModel does not apply default_prompt_name; start each text with {prompt:?} yourself"
        );
    }
    if embedding.excludes_prompt {
        log::warn!(
            "a SavedModel pools every token, despite include_prompt = false, so texts with a prompt get other embeddings"
        );
    }
}

/// Adds what Model Garden's exports say of their tokenizer, and what importing the model again needs.
fn finish(
    mut builder: Builder,
    model: &Model,
    encoder: Option<StoredPart>,
    heads: BTreeMap<String, StoredPart>,
) -> Result<()> {
    if let Some(lines) = model.vocabulary_lines() {
        builder.asset("vocab_file", "vocab.txt", lines.as_bytes())?;
    }
    if let Some(file) = text::model_file(model) {
        builder.asset("sp_model_file", "sentencepiece.model", &file)?;
    }
    builder.flag("do_lower_case", model.files.config.lower_case)?;
    let description = Description {
        format_version: model.format_version,
        preprocessor: model.files.config.clone(),
        tokenizer_json: model.files.tokenizer_json.clone(),
        encoder,
        heads,
    };
    let json = serde_json::to_vec(&description).map_err(std::io::Error::from);
    let json = json.map_err(ArtifactError::io("write", Path::new(DESCRIPTION_ASSET)))?;
    builder.asset("diptych", DESCRIPTION_ASSET, &json)?;
    Ok(builder.finish()?)
}

fn check_head_names(model: &Model) -> Result<()> {
    match model
        .heads
        .iter()
        .find(|head| [DEFAULT_SIGNATURE, INIT_SIGNATURE].contains(&head.name.as_str()))
    {
        None => Ok(()),
        Some(head) => Err(Error::unsupported(
            format!("a head's signature takes its name, and TensorFlow reserves {:?}", head.name),
            "rename that head's folder",
        )),
    }
}
