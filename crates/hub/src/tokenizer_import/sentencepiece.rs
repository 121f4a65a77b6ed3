//! Reads a Unigram vocabulary from a SentencePiece file, numbered as one of transformers' classes numbers it.

use base64::prelude::{BASE64_STANDARD, Engine};
use diptych_families::UnigramClass;
use diptych_formats::sentencepiece::{Algorithm, Model, PieceKind};

use super::error::Result;
use super::roles::SpecialNames;
use super::source::{Source, TOKENIZER, TOKENIZER_CONFIG};
use super::vocabulary::VOCAB_TXT;

/// The tokens that hold the ids of fairseq's own special tokens in CamemBERT's vocabulary.
pub(super) const CAMEMBERT_PLACEHOLDERS: [&str; 3] = ["<s>NOTUSED", "</s>NOTUSED", "<unk>NOTUSED"];
/// How far a score is lowered to keep a piece from being chosen.
const PENALTY: f64 = 100.0;

/// A Unigram model, from either kind of file.
pub(super) struct Pieces {
    /// Each piece and its score, by id.
    pub scored: Vec<(String, f64)>,
    /// The character map in base64, if there is one.
    pub character_map: Option<String>,
    /// The pieces that are special tokens unless the settings list others.
    pub control: Vec<String>,
    /// The id for unknown text if no piece has the name of `unk_token`.
    pub unknown_id: Option<usize>,
}

/// The name under which a `class` looks for its SentencePiece file.
pub(super) fn file_name(class: UnigramClass) -> &'static str {
    match class {
        UnigramClass::Albert => "spiece.model",
        UnigramClass::DebertaV2 => "spm.model",
        UnigramClass::Camembert | UnigramClass::XlmRoberta => "sentencepiece.bpe.model",
    }
}

/// Reads the file of this `class`, whose special tokens have these `names`.
pub(super) fn read(
    source: &mut Source,
    class: UnigramClass,
    names: &SpecialNames,
) -> Result<Pieces> {
    let file = file_name(class);
    if !source.has(file) {
        return Err(match source.has(VOCAB_TXT) {
            true => source.unsupported_unless(
                format!("{VOCAB_TXT} in place of {file}"),
                format!(
                    "if the model uses WordPiece, set tokenizer_class in {TOKENIZER_CONFIG} to \"BertTokenizer\""
                ),
            ),
            false => source.missing(match class {
                UnigramClass::Albert => "tokenizer.json or spiece.model",
                UnigramClass::DebertaV2 => "tokenizer.json or spm.model",
                _ => "tokenizer.json or sentencepiece.bpe.model",
            }),
        });
    }
    let model = Model::read(&source.path(file))?;
    if let Some(what) = unsupported(&model, class) {
        return Err(source.unsupported_unless(
            format!("{what} in {file}"),
            format!(
                "transformers' class would misread it too; supply a {TOKENIZER} that does what the model was \
                 trained with, and set tokenizer_class to \"PreTrainedTokenizerFast\""
            ),
        ));
    }
    warn(source, &model, class)?;
    let control = model.pieces.iter().filter(|piece| piece.kind() == PieceKind::Control);
    let character_map = Some(model.normalizer.character_map()).filter(|map| !map.is_empty());
    Ok(Pieces {
        scored: numbered(&model, class, names),
        character_map: character_map.map(|map| BASE64_STANDARD.encode(map)),
        control: control.map(|piece| piece.text.clone()).collect(),
        unknown_id: model.unknown_id(),
    })
}

/// What the `model` does that its `class` cannot.
fn unsupported(model: &Model, class: UnigramClass) -> Option<&'static str> {
    use PieceKind::{Control, Unknown};
    let first = Vec::from_iter(model.pieces.iter().take(3).map(|piece| piece.kind()));
    Some(match (model.trainer.algorithm(), class) {
        (Algorithm::Bpe, _) => "SentencePiece's BPE algorithm",
        (Algorithm::Word, _) => "SentencePiece's word algorithm",
        (Algorithm::Char, _) => "SentencePiece's character algorithm",
        _ if model.trainer.treat_whitespace_as_suffix() => "treat_whitespace_as_suffix = true",
        _ if !model.normalizer.escape_whitespaces() => "escape_whitespaces = false",
        // These classes put their own tokens in the place of the first pieces.
        (_, UnigramClass::XlmRoberta) if first != [Unknown, Control, Control] => {
            "a vocabulary that does not start with <unk>, <s> and </s>"
        }
        (_, UnigramClass::Camembert) if !first.starts_with(&[Unknown]) => {
            "a vocabulary that does not start with <unk>"
        }
        _ => return None,
    })
}

/// Warns of the options of the `model` that transformers ignores, as Diptych then does, and of where the two differ.
fn warn(source: &mut Source, model: &Model, class: UnigramClass) -> Result<()> {
    let file = file_name(class);
    if class == UnigramClass::Albert
        && let Some(piece) = model.pieces.iter().find(|piece| is_number_and_comma(&piece.text))
    {
        source.warnings.push(format!(
            "the comma is split from pieces of {file} such as {:?}, as in ALBERT's training and in its published \
             {TOKENIZER}; given only that file, transformers 5 keeps them whole",
            piece.text
        ));
    }
    let stated_prefix = source.flag("add_prefix_space")?;
    let ignored = [
        (
            model.trainer.byte_fallback(),
            "byte_fallback = true",
            "a character without a piece gets the unknown token",
        ),
        (
            !model.normalizer.add_dummy_prefix() && stated_prefix.is_none(),
            "add_dummy_prefix = false",
            "a space is put before each text",
        ),
        (
            !model.normalizer.remove_extra_whitespaces(),
            "remove_extra_whitespaces = false",
            "a run of spaces counts as one",
        ),
    ];
    for (_, option, effect) in ignored.into_iter().filter(|(is_set, ..)| *is_set) {
        source
            .warnings
            .push(format!("{option} in {file} is not applied: {effect}, as in transformers"));
    }
    Ok(())
}

fn is_number_and_comma(piece: &str) -> bool {
    piece.strip_suffix(',').is_some_and(|rest| rest.ends_with(char::is_numeric))
}

/// The pieces as the class's `tokenizer.json` lists them.
fn numbered(model: &Model, class: UnigramClass, names: &SpecialNames) -> Vec<(String, f64)> {
    let pieces = model.pieces.iter().map(|piece| (piece.text.clone(), f64::from(piece.score)));
    let SpecialNames { start_of_sequence, end_of_segment, padding, mask, unknown, .. } = names;
    let [start, end, padding, mask, unknown] =
        [start_of_sequence, end_of_segment, padding, mask, unknown]
            .map(|name| (name.clone().unwrap_or_default(), 0.0));
    match class {
        UnigramClass::DebertaV2 => pieces.collect(),
        // ALBERT was trained with the comma split from a piece such as `▁2010,`.
        UnigramClass::Albert => pieces
            .map(|(text, score)| {
                let penalty = if is_number_and_comma(&text) { PENALTY } else { 0.0 };
                (text, score - penalty)
            })
            .collect(),
        // fairseq puts four tokens of its own first, and the mask last.
        UnigramClass::XlmRoberta => {
            [start, padding, end, unknown].into_iter().chain(pieces.skip(3)).chain([mask]).collect()
        }
        UnigramClass::Camembert => {
            let [start, end, unused] = CAMEMBERT_PLACEHOLDERS.map(str::to_owned);
            let first = [(start, 0.0), padding, (end, 0.0), unknown, (unused, -PENALTY)];
            first.into_iter().chain(pieces.skip(1)).chain([mask]).collect()
        }
    }
}
