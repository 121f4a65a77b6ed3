//! Inputs so long that a quadratic step would never finish.

use diptych_proptests::family_preprocessor;

const ALGORITHMS: [&str; 3] = ["bert", "roberta", "xlm-roberta"];

#[test]
fn a_long_text_gives_the_tokens_of_its_sentences() {
    let sentence = " The ferry left Oslo at dawn, café 熊猫";
    for (name, bytes) in ALGORITHMS.into_iter().zip([10 << 20, 1 << 20, 1 << 20]) {
        let preprocessor = family_preprocessor(name);
        let copies = bytes / sentence.len();
        let text = sentence.repeat(copies);
        let tokenized = preprocessor.tokenize(&[sentence, &text]).unwrap();
        assert!(tokenized[1].ids() == tokenized[0].ids().repeat(copies), "{name}");
        assert_eq!(tokenized[1].offsets().last().unwrap().end, text.len());
    }
}

#[test]
fn a_word_of_a_megabyte_is_one_word() {
    let word = "ferrydawn".repeat((1 << 20) / 9);
    for name in ALGORITHMS {
        let tokenized = family_preprocessor(name).tokenize(&[format!("{word} left")]).unwrap();
        let words: Vec<_> = tokenized[0].word_offsets().collect();
        assert_eq!(words, [0..word.len(), word.len() + 1..word.len() + 5], "{name}");
    }
}
