use diptych_preprocessor::Preprocessor;
use diptych_proptests::{FAMILIES, family_preprocessor};

fn words<'a>(preprocessor: &Preprocessor, text: &'a str) -> Vec<&'a str> {
    preprocessor.tokenize(&[text]).unwrap()[0].word_offsets().map(|range| &text[range]).collect()
}

#[test]
fn each_ideograph_is_a_token_with_its_own_bytes() {
    let tokenized = family_preprocessor("bert").tokenize(&["熊猫吃竹子"]).unwrap();
    assert_eq!(tokenized[0].offsets(), [0..3, 3..6, 6..9, 9..12, 12..15]);
}

#[test]
fn an_accent_belongs_to_its_word_and_an_emoji_shifts_nothing() {
    let text = "Cafe\u{301} \u{1f469}\u{200d}\u{1f52c} opens in Oslo.";
    for name in FAMILIES {
        let row = &family_preprocessor(name).tokenize(&[text]).unwrap()[0];
        let words: Vec<_> = row.word_offsets().collect();
        assert_eq!(words[..3], [0..6, 7..18, 19..24], "{name}");
        let starts_oslo = row.offsets().iter().any(|range| range.start == 28);
        assert!(starts_oslo && row.offsets().iter().any(|range| range.end == 32), "{name}");
        assert!(row.offsets().iter().all(|range| text.get(range.clone()).is_some()), "{name}");
    }
}

#[test]
fn an_unknown_or_overlong_word_spans_all_of_its_text() {
    let preprocessor = family_preprocessor("bert");
    let long = "a".repeat(101);
    let text = format!("Straßé {long} ");
    assert_eq!(words(&preprocessor, &text), ["Straßé", &long]);
    assert_eq!(
        preprocessor.tokenize(&[text]).unwrap()[0].ids(),
        [preprocessor.unknown_id().unwrap(); 2]
    );
}

#[test]
#[ignore = "needs pretrained tokenizers from huggingface.co"]
fn sentencepiece_offsets_survive_deleted_and_composed_characters() {
    let preprocessor = Preprocessor::load("FacebookAI/xlm-roberta-base").unwrap();
    assert_eq!(words(&preprocessor, "\u{7}\u{7}bell rang"), ["bell", "rang"]);
    assert_eq!(words(&preprocessor, "a<mask>\u{7}bell rang"), ["a", "<mask>", "bell", "rang"]);
    let composed = ["Cafe\u{301}", "ｶﾞ", "ﬁn…", "Oslo"];
    assert_eq!(words(&preprocessor, &composed.join(" ")), composed);
}
