//! The stages that transformers' classes build around a SentencePiece model.

use diptych_families::{Tokenizer as Class, UnigramClass};
use serde_json::{Value, json};

use super::error::Result;
use super::pipeline::{Pipeline, character_maps, saved_layout};
use super::roles::SpecialNames;
use super::sentencepiece::{self, CAMEMBERT_PLACEHOLDERS, Pieces};
use super::source::{LOWER_CASE, Source, TOKENIZER, TOKENIZER_CONFIG, token_content};
use super::vocabulary::{self, Vocabulary};

/// The pipeline of `class`, whose algorithm is Unigram in this `variant`.
pub(super) fn build(source: &mut Source, class: Class, variant: UnigramClass) -> Result<Pipeline> {
    let mut names = special_names(source, class, variant);
    let pieces = match source.tokenizer.is_object() {
        true => saved_pieces(source, variant)?,
        false => sentencepiece::read(source, variant, &names)?,
    };
    let vocabulary: Vocabulary =
        pieces.scored.iter().map(|(piece, _)| piece.clone()).zip(0..).collect();
    let unknown_id = unknown_id(source, variant, &pieces, &names)?;
    if !lists_extra_tokens(source)? {
        names
            .matched
            .extend(pieces.control.into_iter().filter(|piece| vocabulary.contains_key(piece)));
    }
    let mut layout = class.pair_layout;
    // ALBERT's class alone lets a saved post-processor replace its own.
    if variant == UnigramClass::Albert && source.tokenizer["post_processor"].is_object() {
        let (saved, start, separator) = saved_layout(source)?;
        layout = saved;
        for (name, id) in
            [(&mut names.start_of_sequence, start), (&mut names.end_of_segment, separator)]
        {
            if let Some((piece, _)) = pieces.scored.get(id as usize) {
                *name = Some(piece.clone());
            }
        }
    }
    let lower_case = match variant {
        UnigramClass::Albert => source.flag(LOWER_CASE)?.unwrap_or(true),
        UnigramClass::DebertaV2 => source.flag(LOWER_CASE)?.unwrap_or(false),
        UnigramClass::Camembert | UnigramClass::XlmRoberta => false,
    };
    Ok(Pipeline {
        normalizer: normalizer(source, variant, lower_case, pieces.character_map)?,
        pre_tokenizer: pre_tokenizer(source, variant)?,
        model: json!({"type": "Unigram", "unk_id": unknown_id, "vocab": pieces.scored, "byte_fallback": false}),
        vocabulary,
        lower_case,
        layout,
        class: Some(class),
        special_names: names,
    })
}

/// These classes also have a `bos_token` and an `eos_token`, and put those first among their special tokens.
fn special_names(source: &Source, class: Class, variant: UnigramClass) -> SpecialNames {
    let mut names = SpecialNames::read(source, class, false);
    let [start, end] = [("bos_token", 0), ("eos_token", 1)].map(|(key, role)| {
        token_content(&source.settings[key]).unwrap_or(class.special_tokens[role]).to_owned()
    });
    let SpecialNames { start_of_sequence, end_of_segment, padding, mask, unknown, matched } =
        &names;
    let others = [unknown, end_of_segment, padding, start_of_sequence, mask].into_iter().flatten();
    let others = others.filter(|name| matched.contains(name));
    names.matched = [&start, &end].into_iter().chain(others).cloned().collect();
    // fairseq's models start and end a text with these two, whatever `cls_token` and `sep_token` are.
    if matches!(variant, UnigramClass::Camembert | UnigramClass::XlmRoberta) {
        (names.start_of_sequence, names.end_of_segment) = (Some(start), Some(end));
    }
    names
}

/// The model in `tokenizer.json`.
fn saved_pieces(source: &mut Source, variant: UnigramClass) -> Result<Pieces> {
    let control =
        if variant == UnigramClass::Camembert { &CAMEMBERT_PLACEHOLDERS[..] } else { &[] };
    Ok(Pieces {
        scored: vocabulary::scored_pieces(source)?,
        character_map: character_maps(source)
            .first()
            .and_then(|map| map.as_str())
            .map(str::to_owned),
        control: control.iter().map(|&token| token.into()).collect(),
        unknown_id: source.settings["unk_id"].as_u64().map(|id| id as usize),
    })
}

/// The id that unknown text gets. CamemBERT's published vocabulary has `<unk>` twice, and uses the first.
fn unknown_id(
    source: &mut Source,
    variant: UnigramClass,
    pieces: &Pieces,
    names: &SpecialNames,
) -> Result<usize> {
    let named = pieces.scored.iter().position(|(piece, _)| Some(piece) == names.unknown.as_ref());
    let id = named
        .or(pieces.unknown_id)
        .ok_or_else(|| source.invalid(TOKENIZER, "the vocabulary lacks the unknown token"))?;
    let fixed = match variant {
        UnigramClass::Albert => 1,
        UnigramClass::XlmRoberta => 3,
        UnigramClass::Camembert | UnigramClass::DebertaV2 => id,
    };
    if id != fixed {
        source.warnings.push(format!(
            "unknown text gets the id of unk_token, {id}, where transformers' class always gives it {fixed}"
        ));
    }
    Ok(id)
}

/// Whether `tokenizer_config.json` has a list of further special tokens, which then replaces the class's own.
fn lists_extra_tokens(source: &Source) -> Result<bool> {
    let settings = Value::from(source.object(TOKENIZER_CONFIG)?);
    Ok(["additional_special_tokens", "extra_special_tokens"]
        .iter()
        .filter_map(|key| settings.get(key))
        .any(|tokens| !tokens.is_object()))
}

fn normalizer(
    source: &Source,
    variant: UnigramClass,
    lower_case: bool,
    character_map: Option<String>,
) -> Result<Value> {
    let replace = |pattern, with| json!({"type": "Replace", "pattern": pattern, "content": with});
    let lower_case = lower_case.then(|| json!({"type": "Lowercase"}));
    let character_map =
        character_map.map(|map| json!({"type": "Precompiled", "precompiled_charsmap": map}));
    let mut stages = Vec::new();
    match variant {
        UnigramClass::Camembert | UnigramClass::XlmRoberta => {
            return Ok(character_map.unwrap_or_default());
        }
        UnigramClass::Albert => {
            stages.extend(["``", "''"].map(|quotes| replace(json!({"String": quotes}), "\"")));
            if source.flag("keep_accents")? != Some(true) {
                stages.extend([json!({"type": "NFKD"}), json!({"type": "StripAccents"})]);
            }
            stages.extend(lower_case.into_iter().chain(character_map));
        }
        UnigramClass::DebertaV2 => {
            let strip = json!({"type": "Strip", "strip_left": false, "strip_right": true});
            let collapse = |pattern| replace(json!({"Regex": pattern}), " ");
            stages.extend(lower_case);
            stages.extend(match character_map {
                Some(map) => [map, strip, collapse(" {2,}")],
                None => [collapse(r"\s{2,}|[\n\r\t]"), json!({"type": "NFC"}), strip],
            });
        }
    }
    Ok(json!({"type": "Sequence", "normalizers": stages}))
}

fn pre_tokenizer(source: &Source, variant: UnigramClass) -> Result<Value> {
    let (first, without_prefix) = match variant {
        UnigramClass::DebertaV2 => {
            let punctuation = json!({"type": "Punctuation", "behavior": "Isolated"});
            ((source.flag("split_by_punct")? == Some(true)).then_some(punctuation), "first")
        }
        _ => (Some(json!({"type": "WhitespaceSplit"})), "never"),
    };
    let has_prefix = source.flag("add_prefix_space")?.unwrap_or(true);
    let prepend_scheme = if has_prefix { "always" } else { without_prefix };
    let metaspace = json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": prepend_scheme, "split": true});
    Ok(
        json!({"type": "Sequence", "pretokenizers": Vec::from_iter(first.into_iter().chain([metaspace]))}),
    )
}
