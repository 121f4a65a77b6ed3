//! Pairs from TF Hub's exporter. What they compute is checked where the engines are.

use std::fs;
use std::path::{Path, PathBuf};

use diptych_artifact::Activation;
use diptych_artifact::preprocessor::{Dialect, PreprocessorConfig, PreprocessorFiles};
use diptych_hub::ImportOptions;

use crate::support::*;

const ENCODER: &str = "tf-hub/cased/encoder.tar.gz";
const PREPROCESSOR: &str = "tf-hub/cased/preprocessor.tar.gz";
const KERAS: &str = "keras_metadata.pb";

fn archives(name: &str) -> [PathBuf; 2] {
    ["encoder", "preprocessor"].map(|part| fixture_path(&format!("tf-hub/{name}/{part}.tar.gz")))
}

fn preprocessor_config(sandbox: &Sandbox, handle: &Path) -> PreprocessorConfig {
    PreprocessorFiles::read(&sandbox.hub().preprocessor(handle).unwrap()).unwrap().config
}

#[test]
fn every_setting_comes_from_the_files() {
    let sandbox = Sandbox::new();
    for (name, sizes, activation) in [
        ("cased", [24, 10, 3, 3, 3], Activation::GeluTanh),
        ("uncased", [16, 16, 1, 4, 2], Activation::GeluErf),
    ] {
        let [encoder, preprocessor] = archives(name);
        let model = sandbox.folder(&sandbox.import(&encoder, Some(&preprocessor)).unwrap());
        let found = sandbox.encoder_config(&model).unwrap();
        let found_sizes = [
            found.hidden_size,
            found.embedding_size,
            found.num_layers,
            found.num_heads,
            found.type_vocab_size,
        ];
        assert_eq!((found_sizes, found.activation), (sizes, activation));
        assert_eq!(model.join("heads/mlm").exists(), name == "cased");

        let found = preprocessor_config(&sandbox, &model);
        assert_eq!((found.dialect, found.lower_case), (Dialect::TfText, name == "uncased"));
        assert_eq!((found.default_seq_length, found.max_seq_length), (20, 40));
        let ids = found.special_ids;
        let ids = [ids.end_of_segment, ids.mask, ids.unknown, ids.padding, ids.start_of_sequence];
        assert_eq!(ids, [2, 4, 6, 7, 10].map(Some));
    }
}

#[test]
fn folders_and_archives_give_the_same_model_and_the_encoder_alone_the_same_ids() {
    let sandbox = Sandbox::new();
    let [encoder, preprocessor] = archives("cased");
    let expected = sandbox.import(&encoder, Some(&preprocessor)).unwrap();

    let both = sandbox.path("both");
    write_tree(&both.join("encoder"), &sandbox.unpack(ENCODER));
    write_tree(&both.join("preprocessor"), &sandbox.unpack(PREPROCESSOR));
    assert!(sandbox.import(&both, None).unwrap() == expected);
    assert!(
        sandbox.import(&both.join("encoder"), Some(&both.join("preprocessor"))).unwrap()
            == expected
    );

    // Only the preprocessor knows its default length.
    let alone = sandbox.import(&encoder, None).unwrap();
    let differing = Vec::from_iter(expected.keys().filter(|name| alone[*name] != expected[*name]));
    assert_eq!(differing, ["preprocessor/manifest.json"]);
    assert_eq!(preprocessor_config(&sandbox, &preprocessor).default_seq_length, 20);
}

#[test]
fn a_wrong_pair_is_refused() {
    let sandbox = Sandbox::new();
    let ([encoder, preprocessor], [_, uncased]) = (archives("cased"), archives("uncased"));
    assert_refused(sandbox.import(&encoder, Some(&uncased)), &["does not match", "lower-casing"]);
    assert_refused(sandbox.import(&encoder, Some(&fixture("bert"))), &["243 entries"]);
    assert_refused(sandbox.import(&preprocessor, Some(&encoder)), &["name the encoder first"]);

    let mut other = sandbox.unpack(PREPROCESSOR);
    overwrite(other.get_mut("assets/pieces.txt").unwrap(), "ferry", "barge");
    assert_refused(sandbox.import(&encoder, Some(&sandbox.folder(&other))), &["its vocabulary"]);
}

#[test]
fn another_network_with_the_same_variables_is_refused() {
    let sandbox = Sandbox::new();
    let sound = sandbox.unpack(ENCODER);
    for (old, new, problem) in [
        (r#""norm_first": false"#, r#""norm_first":  true"#, "norm_first = true"),
        ("Text>gelu", "Text>mish", "mish"),
        ("Text>BertEncoder", "Text>FNetEncoder", "FNetEncoder"),
    ] {
        let mut tree = sound.clone();
        overwrite(tree.get_mut(KERAS).unwrap(), old, new);
        assert_refused(sandbox.import(&sandbox.folder(&tree), None), &[problem, "as a program"]);
    }
}

#[test]
fn albert_has_one_block_and_the_depth_of_its_outputs() {
    let sandbox = Sandbox::new();
    let [encoder, preprocessor] = archives("albert");
    let expected = sandbox.import(&encoder, Some(&preprocessor)).unwrap();
    let model = sandbox.folder(&expected);
    let found = sandbox.encoder_config(&model).unwrap();
    let sizes = [found.hidden_size, found.embedding_size, found.num_layers, found.block_count()];
    assert_eq!((&*found.family, sizes), ("albert", [24, 10, 3, 1]));
    assert_eq!(found.activation, Activation::GeluTanh);
    let found = preprocessor_config(&sandbox, &model);
    assert_eq!((found.dialect, found.lower_case), (Dialect::SentencePiece, true));
    assert_eq!((found.default_seq_length, found.max_seq_length), (20, 40));

    // The encoder carries its SentencePiece model, but not its casing.
    assert_refused(sandbox.import(&encoder, None), &["--casing"]);
    let alone = sandbox.path("alone");
    let options = ImportOptions::new().lower_case(true);
    sandbox.hub().import_with(&encoder, &options, &alone).unwrap();
    let alone = read_tree(&alone);
    let differing = Vec::from_iter(expected.keys().filter(|name| alone[*name] != expected[*name]));
    assert_eq!(differing, ["preprocessor/manifest.json"]);
}

#[test]
fn an_albert_pair_that_computes_something_else_is_refused() {
    let sandbox = Sandbox::new();
    let [encoder, preprocessor] = archives("albert");
    let other = fixture_path("tf-hub/albert/unusual-preprocessor.tar.gz");
    assert_refused(sandbox.import(&encoder, Some(&other)), &["1200 entries"]);
    for (old, new, problem) in [
        (r#""num_layers": 3"#, r#""num_layers": 4"#, "3 encoder_outputs"),
        ("Text>gelu", "Text>mish", "mish"),
        ("Text>AlbertEncoder", "Text>BertEncoderV2", "BERT has no variable"),
    ] {
        let mut tree = sandbox.unpack("tf-hub/albert/encoder.tar.gz");
        overwrite(tree.get_mut(KERAS).unwrap(), old, new);
        assert_refused(sandbox.import(&sandbox.folder(&tree), Some(&preprocessor)), &[problem]);
    }
    for (old, new, problem) in [
        (&br"\p{Mn}"[..], &br"\p{Mc}"[..], "does more to a text"),
        // This writes the algorithm (field 3) over the vocabulary's size of 600 (field 4).
        (b"\x20\xd8\x04", b"\x18\x82\x00", "the algorithm BPE"),
    ] {
        let mut tree = sandbox.unpack("tf-hub/albert/preprocessor.tar.gz");
        overwrite(tree.get_mut("saved_model.pb").unwrap(), old, new);
        assert_refused(sandbox.hub().preprocessor(sandbox.folder(&tree)), &[problem]);
    }
}

#[test]
fn a_damaged_file_is_named() {
    let sandbox = Sandbox::new();
    let sound = sandbox.unpack(ENCODER);
    let check = |name: &str, damage: fn(&Path)| {
        let folder = sandbox.folder(&sound);
        damage(&folder.join(name));
        assert_refused(sandbox.hub().resolve(&folder), &[name]);
        sandbox.assert_cache_is_clean();
    };
    for damage in DAMAGE {
        check("variables/variables.index", damage);
        check("variables/variables.data-00000-of-00001", damage);
    }
    check("saved_model.pb", truncate);
    check(KERAS, truncate);
    check("assets/pieces.txt", delete);
}

#[test]
fn a_folder_is_converted_again_when_it_changes() {
    let sandbox = Sandbox::new();
    let mut tree = sandbox.unpack(ENCODER);
    let folder = sandbox.folder(&tree);
    let tokenizer = || {
        fs::read_to_string(
            sandbox.hub().resolve(&folder).unwrap().dir().join("preprocessor/tokenizer.json"),
        )
    };
    assert!(tokenizer().unwrap().contains("ferry"));
    overwrite(tree.get_mut("assets/pieces.txt").unwrap(), "ferry", "barge");
    write_tree(&folder, &tree);
    assert!(tokenizer().unwrap().contains("barge"));
}

#[test]
fn an_archive_is_kept_unconverted_for_an_engine_and_repaired() {
    let sandbox = Sandbox::new();
    let (sound, unpacked) = (sandbox.unpack(PREPROCESSOR), || {
        sandbox.hub().unpacked(fixture_path(PREPROCESSOR)).unwrap()
    });
    assert!(read_tree(&unpacked()) == sound);
    for damage in DAMAGE {
        damage(&unpacked().join("saved_model.pb"));
        assert!(read_tree(&unpacked()) == sound);
    }
}
