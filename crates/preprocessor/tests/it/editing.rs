use crate::support::with_vocabulary;

const VOCABULARY: &str = "[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nthe\nferry\n##boat\n##s\nleft";

#[test]
fn tokens_are_grouped_by_word_and_can_be_cut_between_words() {
    let tokenized = with_vocabulary(VOCABULARY).tokenize(&["The ferryboats left"]).unwrap();
    assert_eq!(tokenized[0].words().collect::<Vec<_>>(), [&[5][..], &[6, 7, 8], &[9]]);
    assert_eq!(tokenized[0].word_offsets().collect::<Vec<_>>(), [0..3, 4..14, 15..19]);
    for (max_tokens, kept) in [(0, 0), (1, 1), (3, 1), (4, 4), (5, 5), (9, 5)] {
        let mut row = tokenized[0].clone();
        row.truncate_to_whole_words(max_tokens);
        assert_eq!(row.ids(), &tokenized[0].ids()[..kept]);
    }
}

#[test]
fn edits_reach_the_packed_row_and_keep_offsets_in_step() {
    let preprocessor = with_vocabulary(VOCABULARY);
    let mut tokenized = preprocessor.tokenize(&["The ferryboats left"]).unwrap();
    let row = &mut tokenized[0];
    row.ids_mut()[0] = preprocessor.special_tokens().mask_id.unwrap();
    row.retain(|_, id| id != 7);
    row.insert(1, 1);
    row.insert(usize::MAX, 5);
    assert_eq!(row.offsets(), [0..3, 4..4, 4..9, 13..14, 15..19, 19..19]);
    assert_eq!(row.word_ids(), [0, 1, 1, 1, 2, 3]);
    let inputs = preprocessor.bert_pack_inputs(&[tokenized], 9).unwrap();
    assert_eq!(inputs.input_word_ids().row(0).to_vec(), [2, 4, 1, 6, 8, 9, 5, 3, 0]);
}
