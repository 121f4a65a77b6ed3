//! Holds ids, offsets and words equal to those of the `tokenizers` crate, on random texts, vocabularies and added tokens.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use diptych_proptests::{difficult_text, seeded};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select, subsequence};
use serde_json::{Value, json};
use tokenizers::normalizers::Precompiled;
use tokenizers::pre_tokenizers::byte_level::ByteLevel;
use tokenizers::{OffsetReferential, OffsetType, PreTokenizer};

use super::super::general;
use super::cache::{Key, WordCache};
use super::output::Piece;
use super::{FastPipeline, SpecialTokens, Tokenizer};

/// How many texts each random tokenizer is given.
const TEXTS: usize = 40;

/// Keys that vanish, grow, shrink, become spaces, or span a cluster.
#[rustfmt::skip]
const CHARACTER_MAP: &[(&str, &str)] = &[
    ("\u{7}", ""), ("\u{8f}", ""), ("\t", " "), ("\n", " "), ("\r\n", " "), ("\u{a0}", " "), ("\u{200d}", " "),
    ("▁", " "), ("Ａ", "A"), ("，", ","), ("…", "..."), ("ﬁ", "fi"), ("¨", " \u{308}"), ("e\u{301}", "é"),
    ("a\u{323}\u{302}", "ậ"), ("ا\u{653}", "آ"), ("\u{1161}\u{301}", "v"), ("\u{344}", "\u{308}\u{301}"),
];

/// What the pre-tokenizers, the normalizers and the added tokens below treat specially.
#[rustfmt::skip]
const FRAGMENTS: &[&str] = &[
    " ", " ", "   ", "\r", "\u{8f}", "'", "''", "``", "'s", "'re", "'ll", "'D", "a", "aa", "aaaa", "e", "_", "٣", "½",
    "\u{323}", "\u{302}", "\u{344}", "\u{345}", "\u{f73}", "\u{653}", "\u{600}", "¨", "ا", "\u{212b}", "ǅ", "㌀",
    "\u{1100}", "\u{1161}", "\u{11a8}", "가", "क", "\u{93c}", "\u{94d}", "\u{9c7}", "\u{9be}", "🇳", "ｶ", "\u{ff9e}",
    "<unk>", "<mask>", "[MASK]", "ferryboat", "internationalization",
];

const ADDED_TOKENS: &[&str] =
    &["<unk>", "<mask>", "</s>", "[MASK]", "  ", "    ", "ferry", "ferryboat", "Left", "é", "熊"];

/// SentencePiece's format: the size of a trie, the trie, and the replacements. Here each node has 256 units of its own.
fn character_map() -> Value {
    const HAS_LEAF: u32 = 1 << 8;
    let (mut units, mut replacements) = (vec![0_u32; 512], Vec::new());
    units[0] = 256 << 10;
    for (key, replacement) in CHARACTER_MAP {
        let (mut node, mut children) = (0, 256);
        for byte in key.bytes() {
            node = children ^ usize::from(byte);
            if units[node] == 0 {
                units[node] = ((node ^ units.len()) as u32) << 10 | u32::from(byte);
                units.resize(units.len() + 256, 0);
            }
            children = node ^ (units[node] >> 10) as usize;
        }
        units[node] |= HAS_LEAF;
        units[children] = 1 << 31 | replacements.len() as u32;
        replacements.extend(replacement.bytes().chain([0]));
    }
    units.insert(0, 4 * units.len() as u32);
    let bytes = Vec::from_iter(units.into_iter().flat_map(u32::to_le_bytes).chain(replacements));
    serde_json::to_value(Precompiled::from(&bytes).unwrap()).unwrap()
}

fn stage(name: &str) -> Value {
    let replace = |pattern, with| json!({"type": "Replace", "pattern": pattern, "content": with});
    let strip = |left| json!({"type": "Strip", "strip_left": left, "strip_right": true});
    let metaspace =
        |scheme| json!({"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme});
    let byte_level =
        |prefix| json!({"type": "ByteLevel", "add_prefix_space": prefix, "trim_offsets": true});
    match name {
        "map" => character_map(),
        "``" | "''" => replace(json!({"String": name}), "\""),
        "collapse" => replace(json!({"Regex": " {2,}"}), " "),
        "collapse-all" => replace(json!({"Regex": r"\s{2,}|[\n\r\t]"}), " "),
        "strip" => strip(true),
        "strip-right" => strip(false),
        "always" | "first" | "never" => metaspace(name),
        "bytes" => byte_level(false),
        "prefixed-bytes" => byte_level(true),
        _ => json!({"type": name}),
    }
}

/// A `tokenizer.json` with these stages, which are named as in [`stage`], and an empty model.
fn with_stages(normalizer: &str, pre_tokenizer: &str) -> Value {
    let [normalizers, mut pre_tokenizers] = [normalizer, pre_tokenizer]
        .map(|names| Vec::from_iter(names.split_whitespace().map(stage)));
    json!({
        "normalizer": (!normalizers.is_empty()).then(|| json!({"type": "Sequence", "normalizers": normalizers})),
        "pre_tokenizer": match pre_tokenizers.len() {
            1 => pre_tokenizers.remove(0),
            _ => json!({"type": "Sequence", "pretokenizers": pre_tokenizers}),
        },
        "model": {"type": "BPE", "vocab": {}, "merges": []},
    })
}

fn texts() -> impl Strategy<Value = Vec<String>> {
    let fragment = prop_oneof![difficult_text(2), select(FRAGMENTS).prop_map(String::from)];
    vec(vec(fragment, 0..14).prop_map(|fragments| fragments.concat()), TEXTS)
}

fn added_tokens() -> impl Strategy<Value = Value> {
    let flags = vec(any::<[bool; 5]>(), ADDED_TOKENS.len());
    (subsequence(ADDED_TOKENS, 0..=ADDED_TOKENS.len()), flags).prop_map(|(contents, flags)| {
        let token = |(content, [single_word, lstrip, rstrip, normalized, special]): (&str, [bool; 5])| {
            // Normalizing may leave nothing of spaces, and `tokenizers` panics if they strip others.
            let is_word = !content.starts_with(' ');
            json!({
                "id": 0, "content": content, "single_word": single_word, "lstrip": lstrip && is_word,
                "rstrip": rstrip, "normalized": normalized, "special": special,
            })
        };
        contents.into_iter().zip(flags).map(token).collect()
    })
}

/// The words that the stages of `saved` hand to its model, as lists of characters.
fn words_of(saved: &Value, texts: &[String]) -> Vec<Vec<String>> {
    let tokenizer = Tokenizer::from_bytes(saved.to_string()).unwrap();
    let mut words = tokenizer
        .get_added_vocabulary()
        .extract_and_normalize(tokenizer.get_normalizer(), &format!("a{}", texts.join(" ")));
    tokenizer.get_pre_tokenizer().unwrap().pre_tokenize(&mut words).unwrap();
    let words = words.get_splits(OffsetReferential::Normalized, OffsetType::Byte);
    words.iter().map(|(word, ..)| word.chars().map(String::from).collect()).collect()
}

/// Random merges within `words`. Some repeat, some make one token in two ways, and some can never apply.
fn random_bpe(mut words: Vec<Vec<String>>, choices: &[[Index; 3]]) -> Value {
    let mut tokens = BTreeSet::from_iter(ByteLevel::alphabet().into_iter().map(String::from));
    let mut merges = Vec::new();
    for [word, position, rank] in choices {
        let word = word.get_mut(&mut words);
        if word.len() > 1 {
            let at = position.index(word.len() - 1);
            let right = word.remove(at + 1);
            merges.insert(
                merges.len().saturating_sub(rank.index(30)),
                [word[at].clone(), right.clone()],
            );
            word[at] += &right;
            tokens.insert(word[at].clone());
        }
    }
    let merges: Value = match choices.len() % 2 {
        0 => json!(merges),
        _ => merges.iter().map(|pair| pair.join(" ")).collect(),
    };
    json!({"type": "BPE", "vocab": BTreeMap::from_iter(tokens.into_iter().zip(0..)), "merges": merges})
}

/// Most characters of `words`, and random stretches of them, some twice. Scores are whole numbers, so paths often tie.
fn random_unigram(words: Vec<Vec<String>>, choices: &[[Index; 3]]) -> Value {
    let characters = BTreeSet::from_iter(words.concat()).into_iter().enumerate();
    let known = characters.filter(|(index, _)| index % 7 != choices.len() % 7);
    let mut pieces = vec![("<s>".to_owned(), 0.0), ("<unk>".into(), 0.0), ("<mask>".into(), 0.0)];
    pieces.extend(known.map(|(_, character)| (character, -2.0)));
    for [word, start, length] in choices {
        let word = word.get(&words);
        let rest = &word[start.index(2 * word.len()).saturating_sub(word.len())..];
        pieces.push((rest[..=length.index(rest.len())].concat(), -1.0 - (pieces.len() % 9) as f64));
    }
    json!({"type": "Unigram", "unk_id": 1, "vocab": pieces})
}

/// Makes a model for some words from random choices.
type RandomModel = fn(Vec<Vec<String>>, &[[Index; 3]]) -> Value;

/// Checks each pair of a normalizer and a pre-tokenizer, with random models.
fn check(pipelines: &[(&str, &str)], model: RandomModel) {
    for &(normalizer, pre_tokenizer) in pipelines {
        let stages = with_stages(normalizer, pre_tokenizer);
        let choices = vec(any::<[Index; 3]>(), 100..600);
        let config = ProptestConfig { max_shrink_iters: 0, ..seeded(6) };
        let covered = [Cell::new(0), Cell::new(0)];
        proptest!(config.clone(), |(texts in texts(), mut added in added_tokens(), choices in choices)| {
            let mut saved = stages.clone();
            saved["model"] = model(words_of(&stages, &texts), &choices);
            if normalizer.contains("strip") || normalizer.contains("collapse") {
                // These would normalize a run of spaces to nothing, or two runs to the same.
                let tokens = added.as_array_mut().unwrap().iter_mut();
                let spaces = tokens.filter(|token| token["content"].as_str().unwrap().starts_with(' '));
                spaces.for_each(|token| token["normalized"] = false.into());
            }
            saved["added_tokens"] = added;
            let json = saved.to_string();
            let tokenizer = Tokenizer::from_bytes(&json).unwrap();
            let fast = FastPipeline::new(&tokenizer, &json).expect("the pipeline is covered");
            let special = SpecialTokens::of(&tokenizer);
            for (as_text, covered) in [None, Some(&special)].into_iter().zip(&covered) {
                for text in &texts {
                    let Some(tokens) = fast.tokens(text, as_text) else { continue };
                    let expected = general::tokens(&tokenizer, text, as_text).unwrap();
                    prop_assert_eq!(tokens, expected, "{} | {}: {:?}", normalizer, pre_tokenizer, text);
                    covered.update(|count| count + 1);
                }
            }
        });
        // A text that the fast path declines is compared with nothing, so few may be.
        let shares = covered.map(|count| count.get() * 100 / (config.cases as usize * TEXTS));
        assert!(shares[0] >= 90 && shares[1] >= 50, "{normalizer} | {pre_tokenizer}: {shares:?}");
    }
}

#[test]
fn byte_level_bpe_equals_the_general_stages() {
    let roberta = [("", "bytes"), ("", "prefixed-bytes"), ("Lowercase", "bytes")];
    let modernbert = [("NFC", "bytes"), ("NFC", "prefixed-bytes")];
    let others = [("NFKC strip", "prefixed-bytes"), ("NFD map", "bytes")];
    check(&[&roberta[..], &modernbert, &others].concat(), random_bpe);
}

#[test]
fn unigram_equals_the_general_stages() {
    let xlm_roberta = [
        ("", "WhitespaceSplit always"),
        ("map", "WhitespaceSplit always"),
        ("Lowercase map", "WhitespaceSplit never"),
        ("map collapse", "always"),
    ];
    let albert = [
        ("`` '' NFKD StripAccents Lowercase map", "WhitespaceSplit always"),
        ("`` '' NFKD map", "WhitespaceSplit first"),
    ];
    let deberta = [
        ("map strip-right collapse", "always"),
        ("Lowercase map strip-right collapse", "Punctuation first"),
        ("collapse-all NFC strip-right", "Punctuation always"),
        ("strip map collapse", "first"),
    ];
    check(&[&xlm_roberta[..], &albert, &deberta].concat(), random_unigram);
}

#[test]
fn other_stages_and_options_are_left_to_the_general_stages() {
    let text = ["the ferry".to_owned()];
    let [mut bpe, mut unigram] = ["bytes", "always"].map(|name| with_stages("NFC", name));
    bpe["model"] = random_bpe(words_of(&bpe, &text), &[]);
    unigram["model"] = random_unigram(words_of(&unigram, &text), &[]);
    let is_covered = |saved: &Value| {
        let json = saved.to_string();
        FastPipeline::new(&Tokenizer::from_bytes(&json).unwrap(), &json).is_some()
    };
    let look_ahead = json!({"type": "Replace", "pattern": {"Regex": "a(?=b)"}, "content": ""});
    for (saved, section, key, value) in [
        (&bpe, "model", "ignore_merges", json!(true)),
        (&bpe, "model", "dropout", json!(0.1)),
        (&bpe, "model", "end_of_word_suffix", json!("</w>")),
        (&bpe, "model", "vocab", json!({"a": 0, "b": 0})),
        (&bpe, "pre_tokenizer", "use_regex", json!(false)),
        (&bpe, "normalizer", "normalizers", json!([look_ahead])),
        (&unigram, "model", "byte_fallback", json!(true)),
        (&unigram, "model", "unk_id", json!(null)),
        (&unigram, "pre_tokenizer", "split", json!(false)),
        (&unigram, "pre_tokenizer", "replacement", json!("_")),
        (&unigram, "normalizer", "normalizers", json!([stage("Nmt")])),
    ] {
        let mut changed = saved.clone();
        changed[section][key] = value;
        assert!(is_covered(saved) && !is_covered(&changed), "{key}");
    }
}

#[test]
fn a_cache_that_threads_fill_gives_each_word_its_own_pieces() {
    // These differ only in their length, in one late byte, or in their marker. Some have too many bytes or pieces, or
    // too large an id, to be kept.
    let words = (1..30).flat_map(|length| (0..4).map(move |last| (length, last)));
    let words = Vec::from_iter(words.flat_map(|word| [(word, false), (word, true)]).zip(0..));
    for vocab_size in [10, 1000] {
        let (cache, cuts) = (WordCache::new(vocab_size), AtomicUsize::new(0));
        let check_all = || {
            for &(((length, last), is_marked), number) in &words {
                let text =
                    [vec![0; length - 1], vec![last], vec![b'x'; number as usize % 20]].concat();
                let id = if number % 50 == 0 { number + (1 << 24) } else { number };
                let expected =
                    Vec::from_iter((0..=number as usize % 9).map(|end| Piece { id, end }));
                let mut pieces = Vec::new();
                cache.cut(Key::new(&text, length, is_marked), &mut pieces, |pieces| {
                    cuts.fetch_add(1, Relaxed);
                    pieces.extend(&expected);
                    Some(())
                });
                assert_eq!(pieces, expected);
            }
        };
        std::thread::scope(|scope| (0..4).for_each(|_| drop(scope.spawn(check_all))));
        cuts.store(0, Relaxed);
        check_all();
        let kept = words.len() - cuts.into_inner();
        assert!(if vocab_size == 10 { (1..=32).contains(&kept) } else { kept > 100 }, "{kept}");
    }
}
