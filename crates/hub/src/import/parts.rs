//! Writes an encoder and its heads from a checkpoint, and says what was left out.

use std::collections::BTreeSet;

use diptych_artifact::layout::MASKED_LM;
use diptych_artifact::preprocessor::PreprocessorFiles;
use diptych_artifact::{DefaultOutput, EncoderConfig, ModelWriter, PartWriter};
use diptych_families::{Family, Mapping, Network, Saved};
use diptych_ops::Schema;

use super::checkpoint::Checkpoint;
use super::config_file::ConfigFile;
use super::heads;
use super::sentence_transformers::Pipeline;
use super::warnings::{warn, warn_unless_loading};
use crate::Error;
use crate::foreign::CONFIG;

/// A checkpoint, and the settings that its tensors do not show.
pub(super) struct Parts<'a> {
    pub checkpoint: &'a Checkpoint,
    /// The encoder, without its pooler: the checkpoint's tensors decide whether it has one.
    pub config: EncoderConfig,
    /// What sentence-transformers does with the encoder's output.
    pub pipeline: Pipeline,
    /// Where the checkpoint's own tokenizer cuts a row.
    pub cut_length: Option<usize>,
    /// The file that describes the encoder and the heads.
    pub file: &'a ConfigFile,
    /// The kinds of head that are taken.
    pub head_kinds: &'a [&'a str],
}

impl Parts<'_> {
    pub fn write(self, preprocessor: &PreprocessorFiles, model: &ModelWriter) -> Result<(), Error> {
        let Self { checkpoint, mut config, mut pipeline, cut_length, file, head_kinds } = self;
        let family = diptych_families::of(&config);
        let has_module =
            &|module: &str| checkpoint.names().any(|name| name.split('.').any(|it| it == module));
        let family = &(family.as_saved)(*family, &Saved { config: &file.json, has_module });
        let prefix = &prefix(checkpoint, family);
        let pooler = family.pooler(prefix);
        if checkpoint.has(&format!("{pooler}.")) {
            config.has_pooler = true;
            config.default_output = DefaultOutput::PooledOutput;
        }
        config.default_output = pipeline.default_output.unwrap_or(config.default_output);
        config.embedding = std::mem::take(&mut pipeline.embedding);

        let mut schema = Schema::default();
        let network = &Network::new(&config, &mut schema);
        let encoder_weights =
            family.encoder_weights(&config, network.transformer_layers(&schema), prefix);
        let mut modules = Vec::new();
        for ((dir, weights), dense) in pipeline.dense_weights.drain(..).zip(network.dense_modules())
        {
            let (module, mappings) = (Checkpoint::open(&dir, weights)?, dense.weights());
            module.check(mappings.iter(), &dir.join(CONFIG))?;
            modules.push((module, mappings));
        }
        let cut_length = cut_length.filter(|&length| length < config.max_seq_length());
        let mut heads = heads::Source {
            checkpoint,
            family,
            network,
            prefix,
            cut_length,
            file,
            pipeline: &pipeline,
        }
        .heads()?;
        heads.retain(|head| head_kinds.contains(&head.kind));
        let mappings = encoder_weights.iter().chain(heads.iter().flat_map(|head| &head.weights));
        let mut unused = checkpoint.check(mappings, &file.path)?;
        if heads.iter().any(|head| head.kind == MASKED_LM) {
            // Some checkpoints hold the word table and the bias a second time, as the head's decoder.
            let decoder = format!("{}.", family.masked_lm_head.decoder);
            unused.retain(|name| !name.starts_with(&decoder));
        }
        if config.architecture.no_position_table {
            // DeBERTa-v3's files hold a table that its network never reads.
            unused.retain(|name| !name.ends_with("embeddings.position_embeddings.weight"));
        }
        // mDeBERTa's files may hold a second copy of each table.
        unused.retain(|name| !name.ends_with("_embeddings._weight"));

        if let Some(name) = checkpoint.replaced.iter().find(|name| unused.contains(&name.as_str()))
        {
            let (what, remedy) =
                (format!("the adapter's tensor {name}"), "check the adapter's task_type");
            return Err(Error::Unsupported { file: file.path.clone(), what, remedy });
        }

        preprocessor.write(model.preprocessor_dir())?;
        let encoder =
            PartWriter::encoder(model.encoder_dir(), &config, &preprocessor.fingerprint())?;
        let modules = modules.iter().map(|(module, mappings)| (module, &mappings[..]));
        write_weights(
            encoder,
            &Vec::from_iter([(checkpoint, &encoder_weights[..])].into_iter().chain(modules)),
        )?;
        for head in heads {
            let dir = model.head_dir(head.name)?;
            let part = PartWriter::create(dir, head.kind, &head.config, head.signature)?;
            write_weights(part, &[(checkpoint, &head.weights)])?;
        }
        // A bias starts at zero, and the first step of training moves it.
        if config.default_output == DefaultOutput::PooledOutput
            && checkpoint.values(&format!("{pooler}.bias"))?.iter().all(|&value| value == 0.0)
        {
            warn_unless_loading(
                "this checkpoint's pooler was never trained, so its pooled_output and default \
                 outputs are a random projection until it is fine-tuned",
            );
        }
        report_unused(&unused, prefix, &encoder_weights);
        Ok(())
    }
}

/// What a task's model put before the encoder's names, such as `bert.`. A checkpoint that holds no encoder, or several,
/// gets its family's usual prefix.
pub(super) fn prefix(checkpoint: &Checkpoint, family: &Family) -> String {
    let table = family.word_table();
    match Vec::from_iter(checkpoint.names().filter_map(|name| name.strip_suffix(&table)))[..] {
        [only] => only.to_owned(),
        _ if checkpoint.has(&format!("{}.", top_module(&table, ""))) => String::new(),
        _ => family.prefix.to_owned(),
    }
}

/// The outermost module in a tensor's `name`, after any `prefix`.
fn top_module<'a>(name: &'a str, prefix: &str) -> &'a str {
    name.strip_prefix(prefix).unwrap_or(name).split('.').next().unwrap_or_default()
}

fn write_weights(mut part: PartWriter, sources: &[(&Checkpoint, &[Mapping])]) -> Result<(), Error> {
    let mappings = sources.iter().flat_map(|(_, mappings)| *mappings);
    let mut weights =
        part.stream_weights(&Vec::from_iter(mappings.map(|mapping| mapping.weight.clone())))?;
    for (checkpoint, mappings) in sources {
        for tensor in mappings.iter().flat_map(|mapping| &mapping.tensors) {
            checkpoint.copy(tensor, &mut weights)?;
        }
    }
    weights.finish()?;
    Ok(part.finish()?)
}

/// Tells the user what the checkpoint has that the imported model lacks.
fn report_unused(unused: &[&str], prefix: &str, encoder: &[Mapping]) {
    let encoder_modules =
        BTreeSet::from_iter(encoder.iter().map(|mapping| top_module(&mapping.tensors[0], prefix)));
    let mut heads = BTreeSet::new();
    let mut in_encoder = Vec::new();
    for name in unused {
        match top_module(name, prefix) {
            // Older versions of transformers saved these constants beside the weights.
            _ if [".position_ids", ".token_type_ids", "inv_freq"]
                .iter()
                .any(|it| name.ends_with(it)) => {}
            module if encoder_modules.contains(module) => in_encoder.push(*name),
            // This module holds several pre-training heads, so each is named in full.
            "cls" => {
                let name = name.strip_prefix(prefix).unwrap_or(name);
                heads.insert(name.trim_end_matches(".weight").trim_end_matches(".bias"));
            }
            head => {
                heads.insert(head);
            }
        }
    }
    if let Some(first) = in_encoder.first() {
        let count = in_encoder.len();
        warn(format!(
            "left out {count} tensors that config.json has no place for, such as {first}"
        ));
    }
    if !heads.is_empty() {
        let heads = Vec::from_iter(heads).join(", ");
        log::info!("left out heads that Diptych does not import: {heads}");
    }
}
