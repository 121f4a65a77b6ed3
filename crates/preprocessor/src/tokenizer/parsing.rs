//! Parses a `tokenizer.json` in less time than `tokenizers::Tokenizer::from_bytes` takes.

use serde::de::DeserializeOwned;
use tokenizers::models::bpe::BPE;
use tokenizers::models::unigram::Unigram;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::{
    DecoderWrapper, Model, ModelWrapper, NormalizerWrapper, PostProcessorWrapper,
    PreTokenizerWrapper, Result, Tokenizer, TokenizerImpl,
};

/// For a model of unknown type, `tokenizers` copies the whole vocabulary through several trees of JSON values. So each
/// type is tried by name, and a wrong one fails at the model's first key. The general parser has the last word, and
/// reports any error.
pub(super) fn parse(json: &str) -> Result<Tokenizer> {
    parse_with::<WordPiece>(json)
        .or_else(|_| parse_with::<BPE>(json))
        .or_else(|_| parse_with::<Unigram>(json))
        .or_else(|_| Tokenizer::from_bytes(json))
}

fn parse_with<M: Model + DeserializeOwned + Into<ModelWrapper>>(json: &str) -> Result<Tokenizer> {
    type Of<M> = TokenizerImpl<
        M,
        NormalizerWrapper,
        PreTokenizerWrapper,
        PostProcessorWrapper,
        DecoderWrapper,
    >;
    Ok(Of::<M>::from_bytes(json)?.into())
}

#[cfg(test)]
mod tests {
    use diptych_proptests::{FAMILIES, family_dir};

    use super::*;

    #[test]
    fn it_gives_what_the_general_parser_gives() {
        let read = |name| std::fs::read_to_string(family_dir(name).join("tokenizer.json")).ok();
        let mut types = std::collections::HashSet::new();
        for json in FAMILIES.into_iter().filter_map(read) {
            let (ours, general) = (parse(&json).unwrap(), Tokenizer::from_bytes(&json).unwrap());
            assert_eq!(ours.to_string(false).unwrap(), general.to_string(false).unwrap());
            types.insert(std::mem::discriminant(ours.get_model()));
        }
        assert_eq!(types.len(), 3);
    }
}
