//! Cuts a long text where that changes no token. `tokenizers` needs over 100 bytes of memory per byte that it holds.

use tokenizers::{NormalizerWrapper, PreTokenizerWrapper, Tokenizer};

const CHUNK_BYTES: usize = 4 << 10;

/// The chunk size for `tokenizer`: unlimited, unless a space between two letters always starts afresh.
pub(super) fn size_for(tokenizer: &Tokenizer) -> usize {
    let added = tokenizer.get_added_vocabulary().get_added_tokens_decoder();
    let is_safe = tokenizer.get_normalizer().is_none_or(ignores_context)
        && tokenizer.get_pre_tokenizer().is_some_and(splits_at_spaces)
        && !added.values().any(|token| token.rstrip || token.content.contains(char::is_whitespace));
    if is_safe { CHUNK_BYTES } else { usize::MAX }
}

fn ignores_context(normalizer: &NormalizerWrapper) -> bool {
    match normalizer {
        NormalizerWrapper::Sequence(stages) => stages.as_ref().iter().all(ignores_context),
        NormalizerWrapper::BertNormalizer(_)
        | NormalizerWrapper::Precompiled(_)
        | NormalizerWrapper::Lowercase(_) => true,
        _ => false,
    }
}

fn splits_at_spaces(pre_tokenizer: &PreTokenizerWrapper) -> bool {
    use tokenizers::pre_tokenizers::metaspace::PrependScheme;
    match pre_tokenizer {
        PreTokenizerWrapper::BertPreTokenizer(_) => true,
        PreTokenizerWrapper::ByteLevel(bytes) => bytes.use_regex,
        PreTokenizerWrapper::Sequence(stages) => matches!(
            stages.as_ref(),
            [PreTokenizerWrapper::WhitespaceSplit(_), PreTokenizerWrapper::Metaspace(marker)]
                if marker.get_prepend_scheme() != PrependScheme::First
        ),
        _ => false,
    }
}

/// Chunks of at least `size` bytes but for the last, each with its offset. All but the first start with a space.
pub(super) fn split(text: &str, size: usize) -> impl Iterator<Item = (usize, &str)> {
    let mut end = 0_usize;
    std::iter::from_fn(move || {
        let start = end;
        end = (start.saturating_add(size)..text.len())
            .find(|&at| is_cut(text, at))
            .unwrap_or(text.len());
        (start < end).then(|| (start, &text[start..end]))
    })
}

fn is_cut(text: &str, at: usize) -> bool {
    text.as_bytes()[at] == b' '
        && text[..at].ends_with(char::is_alphanumeric)
        && text[at + 1..].starts_with(char::is_alphanumeric)
}
