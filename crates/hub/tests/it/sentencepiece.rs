//! Checkpoints that have a SentencePiece file in place of `tokenizer.json`. The preprocessor's tests compare their ids.

use std::fs;
use std::path::{Path, PathBuf};

use diptych_artifact::preprocessor::{CharacterMap, PreprocessorFiles};
use diptych_error::ErrorKind;
use diptych_formats::sentencepiece::{Algorithm, MAX_PIECES, Model, Piece, PieceKind};
use diptych_hub::Error;
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use crate::mock::{Mock, REPO};
use crate::notices::notices_of;
use crate::support::*;

const ALBERT: (&str, &str) = ("albert", "spiece.model");
const DEBERTA: (&str, &str) = ("deberta-v2", "spm.model");
const CAMEMBERT: (&str, &str) = ("camembert", "sentencepiece.bpe.model");
const XLM_ROBERTA: (&str, &str) = ("xlm-roberta", "sentencepiece.bpe.model");

fn tree(family: &str) -> Tree {
    read_tree(&fixture_path("sentencepiece").join(family))
}

/// A copy of a family's folder, after `edit` of its model.
fn edited(
    sandbox: &Sandbox,
    (family, file): (&str, &str),
    edit: impl FnOnce(&mut Model),
) -> PathBuf {
    let folder = sandbox.folder(&tree(family));
    let mut model = Model::read(&folder.join(file)).unwrap();
    edit(&mut model);
    write(&folder.join(file), model.to_bytes());
    folder
}

fn import(sandbox: &Sandbox, folder: &Path) -> Result<PreprocessorFiles, Error> {
    Ok(PreprocessorFiles::read(&sandbox.hub().preprocessor(folder)?)?)
}

fn tokens(files: &PreprocessorFiles, text: &str) -> Vec<String> {
    let tokenizer = Tokenizer::from_bytes(&files.tokenizer_json).unwrap();
    tokenizer.encode(text, false).unwrap().get_tokens().to_vec()
}

#[test]
fn the_file_is_downloaded_only_if_there_is_no_tokenizer_json() {
    for (family, file) in [ALBERT, DEBERTA, CAMEMBERT, XLM_ROBERTA] {
        let (sandbox, mock) = (Sandbox::new(), Mock::serve(tree(family)));
        let part = sandbox.hub().endpoint(&mock.url, None).preprocessor(REPO).unwrap();
        let downloaded = PreprocessorFiles::read(&part).unwrap();
        assert_eq!(downloaded, import(&sandbox, &sandbox.folder(&tree(family))).unwrap());
        let asked_for = || {
            let paths = mock.take_requests().into_iter().map(|request| request.path);
            Vec::from_iter(paths.filter(|path| path.ends_with(".model")))
        };
        assert!(asked_for().iter().all(|path| path.ends_with(file)));

        mock.state()
            .files
            .insert("tokenizer.json".into(), downloaded.tokenizer_json.clone().into());
        let sandbox = Sandbox::new();
        let part = sandbox.hub().endpoint(&mock.url, None).preprocessor(REPO).unwrap();
        assert_eq!(PreprocessorFiles::read(&part).unwrap().config, downloaded.config);
        assert_eq!(asked_for(), [""; 0]);
    }
}

#[test]
fn a_file_with_no_settings_is_known_by_its_name_unless_two_classes_share_that() {
    let sandbox = Sandbox::new();
    let alone = |(family, file): (&str, &str)| {
        sandbox.folder(&Tree::from([(file.into(), tree(family)[file].clone())]))
    };
    for model in [ALBERT, DEBERTA] {
        let expected = import(&sandbox, &sandbox.folder(&tree(model.0))).unwrap();
        assert_eq!(
            import(&sandbox, &alone(model)).unwrap().tokenizer_json,
            expected.tokenizer_json
        );
    }
    assert_refused(import(&sandbox, &alone(CAMEMBERT)), &["tokenizer_class", "CamembertTokenizer"]);

    // T5 has a file of ALBERT's name.
    let other = sandbox.folder(&tree("albert"));
    set_config(&other, "model_type", "t5".into());
    assert_refused(import(&sandbox, &other), &["there is no tokenizer"]);
}

#[test]
fn a_file_that_is_cut_short_anywhere_is_refused() {
    let bytes = &tree("albert")["spiece.model"];
    for length in (0..bytes.len()).step_by(3).chain([bytes.len() - 1]) {
        assert_refused(Model::from_bytes(&bytes[..length], "cut".as_ref()), &["cut is damaged"]);
    }
}

#[test]
fn a_character_map_that_passes_its_check_never_panics_tokenizers() {
    let model = Model::read(&fixture_path("sentencepiece/albert/spiece.model")).unwrap();
    let sound = model.normalizer.character_map();
    let text = String::from_iter(('\0'..'\u{100}').chain('！'..='～').chain("e\u{301}ﬁ…".chars()));
    let mut refusals = 0;
    for place in (0..sound.len()).step_by(5) {
        let mut map = sound.to_vec();
        map[place] ^= 1 << (place % 8);
        match CharacterMap::new(&map) {
            Ok(_) => drop(
                tokenizers::normalizers::Precompiled::from(&map).unwrap().normalize_string(&text),
            ),
            Err(_) => refusals += 1,
        }
    }
    assert!(refusals > 10, "{refusals}");
}

#[test]
fn a_damaged_file_is_named_with_its_fault() {
    let sandbox = Sandbox::new();
    type Edit = fn(&mut Model);
    let edits: [(Edit, &str); 9] = [
        (|model| model.pieces[20].text.clear(), "piece 20 is empty"),
        (|model| model.pieces[20].text = "a".repeat(3000), "piece 20 has 3000 bytes"),
        (|model| model.pieces[20].score = f32::NAN, "piece 20 has the score NaN"),
        (|model| model.pieces[20].kind = Some(9), "piece 20 has the unknown type 9"),
        (|model| model.pieces[20].text = "[CLS]".into(), "piece 20 repeats \"[CLS]\""),
        (|model| model.pieces.clear(), "0 pieces for unknown text"),
        (|model| model.trainer.algorithm = Some(7), "no algorithm with the number 7"),
        (|model| model.normalizer.character_map = Some(vec![0xFF; 9]), "its stated size"),
        (|model| model.normalizer.character_map = Some(vec![0; 4]), "points outside it"),
    ];
    for (edit, fault) in edits {
        let result = import(&sandbox, &edited(&sandbox, ALBERT, edit));
        assert_eq!(result.as_ref().map_err(Error::kind).err(), Some(ErrorKind::DamagedModel));
        assert_refused(result, &["spiece.model is damaged", fault]);
    }
    let pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 760289\n";
    let too_many = [b"\x0a\x00".repeat(MAX_PIECES + 1), b"\x1a\x00".into()].concat();
    for (bytes, fault) in [
        (&pointer[..], "git lfs pull"),
        (b"", "it is empty"),
        (b"<!doctype html><title>Not found</title>", "not a whole SentencePiece model"),
        (&too_many, "2097153 pieces, over the limit"),
    ] {
        let folder = sandbox.folder(&tree("albert"));
        write(&folder.join("spiece.model"), bytes);
        assert_refused(import(&sandbox, &folder), &["spiece.model", fault]);
    }
}

#[test]
fn a_model_that_its_class_would_misread_is_refused() {
    let sandbox = Sandbox::new();
    type Edit = fn(&mut Model);
    let edits: [(_, Edit, &str); 7] = [
        (XLM_ROBERTA, |model| model.trainer.set_algorithm(Algorithm::Bpe), "BPE algorithm"),
        (ALBERT, |model| model.trainer.set_algorithm(Algorithm::Word), "word algorithm"),
        (DEBERTA, |model| model.trainer.set_algorithm(Algorithm::Char), "character algorithm"),
        (ALBERT, |model| model.trainer.treat_whitespace_as_suffix = Some(true), "as_suffix = true"),
        (ALBERT, |model| model.normalizer.escape_whitespaces = Some(false), "escape_whitespaces"),
        (XLM_ROBERTA, |model| model.pieces.swap(2, 9), "does not start with <unk>, <s> and </s>"),
        (CAMEMBERT, |model| model.pieces.swap(0, 9), "does not start with <unk>"),
    ];
    for (model, edit, what) in edits {
        let result = import(&sandbox, &edited(&sandbox, model, edit));
        assert_eq!(result.as_ref().map_err(Error::kind).err(), Some(ErrorKind::WrongModel));
        assert_refused(result, &[model.1, what, "PreTrainedTokenizerFast"]);
    }

    let folder = sandbox.folder(&tree("albert"));
    delete(&folder.join("spiece.model"));
    assert_refused(import(&sandbox, &folder), &["tokenizer.json or spiece.model"]);
    // Chinese ALBERTs were published this way.
    fs::copy(fixture("bert").join("vocab.txt"), folder.join("vocab.txt")).unwrap();
    assert_refused(import(&sandbox, &folder), &["vocab.txt in place of", "BertTokenizer"]);
    set_config(&folder, "tokenizer_class", "BertTokenizer".into());
    assert_eq!(tokens(&import(&sandbox, &folder).unwrap(), "Ferrys"), ["ferry", "##s"]);
}

#[test]
fn options_that_are_not_applied_draw_a_warning() {
    let sandbox = Sandbox::new();
    let notices = |edit: fn(&mut Model)| {
        notices_of(|| drop(import(&sandbox, &edited(&sandbox, DEBERTA, edit)).unwrap()))
    };
    assert!(!notices(|_| {}).contains("not applied"));
    let all = notices(|model| {
        model.trainer.byte_fallback = Some(true);
        model.normalizer.add_dummy_prefix = Some(false);
        model.normalizer.remove_extra_whitespaces = Some(false);
    });
    for option in ["byte_fallback = true", "add_dummy_prefix = false", "whitespaces = false"] {
        assert!(all.contains(&format!("{option} in spm.model is not applied")), "{all}");
    }
}

#[test]
fn only_albert_splits_the_comma_from_a_number() {
    let sandbox = Sandbox::new();
    let add_year = |model: &mut Model| {
        let year = |text| Piece::new(text, -1.0, PieceKind::Normal);
        model.pieces.splice(20..22, [year("▁2010"), year("▁2010,")]);
    };
    for (model, expected) in [(ALBERT, &["▁2010", ","][..]), (DEBERTA, &["▁2010,"])] {
        let notices = notices_of(|| {
            let files = import(&sandbox, &edited(&sandbox, model, add_year)).unwrap();
            assert_eq!(tokens(&files, "2010,"), expected);
        });
        assert_eq!(notices.contains("the comma is split"), model == ALBERT, "{notices}");
    }
}

#[test]
fn debertas_mask_gets_an_id_only_if_the_word_table_has_a_row_for_it() {
    let sandbox = Sandbox::new();
    for (rows, mask) in [(221, Some(220)), (220, None)] {
        let folder = sandbox.folder(&tree("deberta-v2"));
        set_config(&folder, "vocab_size", rows.into());
        let config = import(&sandbox, &folder).unwrap().config;
        assert_eq!((config.special_ids.mask, config.vocab_size), (mask, rows));
    }
}

#[test]
fn another_preprocessor_may_replace_a_file_that_has_its_pieces_or_cannot_be_used() {
    let sandbox = Sandbox::new();
    let (checkpoint, file) = (sandbox.checkpoint("xlm-roberta"), XLM_ROBERTA.1);
    let original = sandbox.import(&checkpoint, None).unwrap();
    let saved: Value =
        serde_json::from_slice(&fs::read(checkpoint.join("tokenizer.json")).unwrap()).unwrap();
    delete(&checkpoint.join("tokenizer.json"));
    // The offered tokenizer has a rule that the checkpoint's files lack.
    write(
        &checkpoint.join("tokenizer_config.json"),
        json!({"add_prefix_space": false}).to_string(),
    );
    let with_offer = |bytes: Vec<u8>| {
        write(&checkpoint.join(file), bytes);
        sandbox.import(&checkpoint, Some(&fixture("xlm-roberta")))
    };

    let vocabulary: Vec<(String, f32)> =
        serde_json::from_value(saved["model"]["vocab"].clone()).unwrap();
    let mut model = Model::read(&fixture_path("sentencepiece/xlm-roberta").join(file)).unwrap();
    let pieces = vocabulary[4..vocabulary.len() - 1].iter();
    model
        .pieces
        .splice(3.., pieces.map(|(text, score)| Piece::new(text, *score, PieceKind::Normal)));
    assert_eq!(with_offer(model.to_bytes()).unwrap(), original);
    model.pieces.swap(20, 21);
    assert_refused(with_offer(model.to_bytes()), &["does not match", "vocabulary"]);
    model.trainer.set_algorithm(Algorithm::Bpe);
    assert_eq!(with_offer(model.to_bytes()).unwrap(), original);
    assert_eq!(with_offer(b"version https://git-lfs".into()).unwrap(), original);
}
