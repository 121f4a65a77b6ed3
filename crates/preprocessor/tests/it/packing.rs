use diptych_preprocessor::{EncoderInputs, Error, Preprocessor, Tokenized, Truncator};
use diptych_proptests::family_preprocessor;
use ndarray::{Array2, array};
use serde::Deserialize;

use crate::support::{records, with_vocabulary};

#[test]
fn rows_equal_the_model_gardens() {
    #[derive(Debug, Deserialize)]
    struct Case {
        truncator: Truncator,
        seq_length: usize,
        segments: Vec<Vec<i32>>,
        input_word_ids: Vec<i32>,
        input_mask: Vec<i32>,
        input_type_ids: Vec<i32>,
    }
    let mut vocabulary: Vec<_> = (0..30_522).map(|id| format!("w{id}")).collect();
    for (id, token) in [(0, "[PAD]"), (100, "[UNK]"), (101, "[CLS]"), (102, "[SEP]")] {
        vocabulary[id] = token.into();
    }
    let preprocessor = with_vocabulary(&vocabulary.join("\n"));

    let cases: Vec<Case> = records("pack-cases.jsonl.gz");
    assert_eq!(cases.len(), 2000);
    let mut truncated = 0;
    for case in cases {
        let segments: Vec<_> =
            case.segments.iter().map(|ids| Tokenized::from_raw_ids([&ids[..]])).collect();
        let packer = preprocessor.clone().with_truncator(case.truncator);
        let inputs = packer.bert_pack_inputs(&segments, case.seq_length).unwrap();
        assert_eq!(inputs.input_word_ids().row(0).to_vec(), case.input_word_ids, "{case:?}");
        assert_eq!(inputs.input_mask().row(0).to_vec(), case.input_mask, "{case:?}");
        assert_eq!(inputs.input_type_ids().row(0).to_vec(), case.input_type_ids, "{case:?}");
        truncated += usize::from(inputs.dropped_tokens()[0] > 0);
    }
    assert_eq!(truncated, 1089);
}

#[test]
fn the_requested_length_is_kept_and_one_beyond_the_model_is_refused() {
    for name in ["bert", "roberta"] {
        let preprocessor = family_preprocessor(name);
        let hello = [preprocessor.tokenize(&["hello"]).unwrap()];
        assert_eq!(preprocessor.preprocess(&["hello"]).unwrap().input_mask().dim(), (1, 128));
        for length in [24, 512] {
            assert_eq!(
                preprocessor.bert_pack_inputs(&hello, length).unwrap().input_word_ids().dim(),
                (1, length)
            );
        }
        for length in [513, 600, usize::MAX] {
            let error = preprocessor.bert_pack_inputs(&hello, length).unwrap_err();
            assert!(error.to_string().contains("limit of 512"), "{error}");
            assert!(preprocessor.clone().with_seq_length(length).is_err());
        }
        let shorter = preprocessor.with_seq_length(24).unwrap();
        assert_eq!(shorter.preprocess(&["hello"]).unwrap().input_type_ids().dim(), (1, 24));
    }
}

#[test]
fn roberta_doubles_each_inner_separator_and_pads_with_its_own_id() {
    let preprocessor = family_preprocessor("roberta");
    let segments = [[10, 11], [20, 21], [30, 31]].map(|ids| Tokenized::from_raw_ids([ids]));
    let inputs = preprocessor.bert_pack_inputs(&segments, 13).unwrap();
    assert_eq!(inputs.input_word_ids(), array![[0, 10, 11, 2, 2, 20, 21, 2, 2, 30, 31, 2, 1]]);
    assert_eq!(inputs.input_type_ids(), Array2::<i32>::zeros((1, 13)));
    let error = preprocessor.bert_pack_inputs(&segments, 5).unwrap_err();
    assert!(matches!(error, Error::SeqLengthTooShort { minimum: 6, .. }), "{error}");

    let row = diptych_preprocessor::row_layout(&preprocessor).unwrap().lay_out(&[&[10, 11], &[20]]);
    assert_eq!(row.segment_starts, [1, 5]);
}

#[test]
fn an_empty_batch_gives_empty_tensors() {
    assert_eq!(
        family_preprocessor("bert").preprocess(&[""; 0]).unwrap().input_word_ids().dim(),
        (0, 128)
    );
}

#[test]
fn segments_that_cannot_be_packed_are_refused_with_a_remedy() {
    let preprocessor = family_preprocessor("bert");
    let tokenize = |texts: &[&str]| preprocessor.tokenize(texts).unwrap();
    let beyond = preprocessor.special_tokens().vocab_size as i32;
    let cases = [
        (vec![], "no segments"),
        (vec![tokenize(&["a"]), tokenize(&["a", "b"])], "segment 1 has 2 rows"),
        (vec![family_preprocessor("distilbert").tokenize(&["a"]).unwrap()], "another preprocessor"),
        (vec![Tokenized::from_raw_ids([[5], [beyond]])], "row 1: the id"),
        (vec![Tokenized::from_raw_ids([[-1]])], "the id -1 is outside"),
    ];
    for (segments, cause) in cases {
        let message = preprocessor.bert_pack_inputs(&segments, 16).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains("\nhelp: "), "{message}");
    }
}

#[test]
fn only_a_line_feed_ends_a_vocabulary_entry() {
    for line_end in ["\n", "\r\n"] {
        let preprocessor =
            with_vocabulary(&["[PAD]", "[UNK]", "\u{2028}", "山", ""].join(line_end));
        assert_eq!(preprocessor.tokenize(&["山"]).unwrap()[0].ids(), [3]);
        let special = preprocessor.special_tokens();
        assert_eq!((special.vocab_size, special.padding_id, special.mask_id), (4, Some(0), None));
        assert!(matches!(preprocessor.preprocess(&["山"]), Err(Error::MissingSpecialToken { .. })));
    }
}

#[test]
fn raw_tensors_are_checked_and_carry_no_fingerprint() {
    let raw = |mask| EncoderInputs::from_raw_ids(array![[2, 3]], mask, array![[0, 0]]);
    assert_eq!(raw(array![[1, 1]]).unwrap().fingerprint(), None);
    assert!(matches!(raw(array![[1]]), Err(Error::UnequalShapes { name: "input_mask", .. })));
    assert!(matches!(raw(array![[1, 2]]), Err(Error::InvalidMask { position: 1, value: 2, .. })));
}

#[test]
fn a_preprocessor_can_be_shared_between_threads() {
    fn share(preprocessor: Preprocessor) -> impl Send + Sync + 'static + AsRef<[Preprocessor]> {
        [preprocessor]
    }
    let shared = share(family_preprocessor("bert"));
    let texts: Vec<_> = (0..2000).map(|n| format!("The ferry left at {n}.")).collect();
    let together =
        std::thread::scope(|scope| scope.spawn(|| shared.as_ref()[0].tokenize(&texts)).join())
            .unwrap();
    for (text, row) in texts.iter().zip(together.unwrap()) {
        assert_eq!(shared.as_ref()[0].tokenize(&[text]).unwrap()[0], row);
    }
}
