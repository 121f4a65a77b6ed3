//! `tokenize`, `preprocess` and `encode`.

use std::fs::File;
use std::io::{Cursor, Read};

use diptych_proptests::FAMILIES;
use safetensors::{Dtype, SafeTensors};
use serde_json::{Value, json};

use crate::sandbox::{Run, Sandbox, assert_close, numbers};

#[test]
fn tokenize_gives_offsets_in_code_points() {
    let lines = Sandbox::new()
        .run("tokenize --model model", &["熊猫吃竹子", "𠮷 Cafe\u{301} ferrys", ""])
        .json();
    assert_eq!(lines[0]["tokens"], json!(["熊", "猫", "吃", "竹", "子"]));
    assert_eq!(lines[0]["offsets"], json!([[0, 1], [1, 2], [2, 3], [3, 4], [4, 5]]));
    assert_eq!(lines[1]["tokens"], json!(["[UNK]", "caf", "##e", "ferry", "##s"]));
    assert_eq!(lines[1]["offsets"], json!([[0, 1], [2, 5], [5, 7], [8, 13], [13, 14]]));
    assert_eq!(lines[1]["word_ids"], json!([0, 1, 1, 2, 2]));
    assert_eq!(
        lines[2],
        json!({"index": 2, "ids": [], "tokens": [], "offsets": [], "word_ids": []})
    );
}

#[test]
fn a_file_of_texts_and_pairs_gives_what_transformers_does() {
    for family in FAMILIES {
        let sandbox = Sandbox::new().with_family(family);
        let recorded = sandbox.json(&format!("{family}/expected.json"));
        let cases = recorded["cases"].as_array().unwrap();
        let record =
            |case: &Value| format!("{}\n", json!({"text": case["text"], "text_b": case["text_b"]}));
        sandbox.write("texts.jsonl", cases.iter().map(record).collect::<String>());

        let packed = sandbox
            .run("preprocess --seq-length 256 --input texts.jsonl --model", &[family])
            .json();
        let encode = "encode --seq-length 256 --input texts.jsonl --output sequence_output \
                      --output encoder_outputs --model";
        let encoded = sandbox.run(encode, &[family]).json();
        assert_eq!((packed.len(), encoded.len()), (cases.len(), cases.len()));
        for ((case, packed), encoded) in cases.iter().zip(packed).zip(encoded) {
            let length = numbers(&packed["input_mask"]).iter().sum::<f64>() as usize;
            for name in ["input_word_ids", "input_type_ids"] {
                assert_eq!(numbers(&packed[name])[..length], numbers(&case[name]), "{family}");
            }
            assert_close(&encoded["encoder_outputs"], &case["encoder_outputs"]);
            assert_close(&encoded["sequence_output"], &case["encoder_outputs"][1]);
        }
    }
}

#[test]
fn arguments_files_and_standard_input_agree() {
    let sandbox = Sandbox::new();
    let expected =
        sandbox.run("preprocess --model model --pairs", &["Who won?", "Snow, again"]).json();
    sandbox.write("pairs.csv", "\u{feff}text_a,text_b\r\nWho won?,\"Snow, again\"\r\n");
    assert_eq!(sandbox.run("preprocess --model model --input pairs.csv", &[]).json(), expected);
    let mut piped = sandbox.command("preprocess --model model --input -", &[]);
    assert_eq!(
        Run::of(piped.stdin(File::open(sandbox.path("pairs.csv")).unwrap())).json(),
        expected
    );
}

#[test]
fn lengths_are_kept_and_cuts_are_reported() {
    let sandbox = Sandbox::new();
    let hello = sandbox.run("preprocess --model model --seq-length 24 hello", &[]);
    assert_eq!(hello.stderr, "");
    assert_eq!(numbers(&hello.json()[0]["input_word_ids"]).len(), 24);
    sandbox.run("encode --model model --seq-length 600 hello", &[]).fails(1, &["600", "512"]);

    sandbox.write(
        "texts.txt",
        "snow\nsnow fell on the old town\nthe ferry left at dawn\nПривет мир\n",
    );
    for command in ["preprocess", "encode"] {
        let warnings = sandbox
            .run(command, &["--model=model", "--seq-length=5", "--input=texts.txt"])
            .succeeds()
            .stderr;
        assert!(
            warnings
                .contains("2 of 4 records were cut to 5 tokens, starting with line 2 of texts.txt"),
            "{warnings}"
        );
        assert!(
            warnings.contains("1 of 4 records are over 20% unknown tokens, starting with line 4"),
            "{warnings}"
        );
    }
    let waterfall = sandbox.run(
        "preprocess --model model --seq-length 6 --truncator waterfall --pairs",
        &["a b c", "d"],
    );
    assert_eq!(waterfall.json()[0]["input_type_ids"], json!([0, 0, 0, 0, 0, 1]));
}

fn floats(bytes: &[u8]) -> Value {
    bytes.as_chunks().0.iter().map(|&value| f32::from_le_bytes(value)).collect()
}

/// The header and the values of a `.npy` file.
fn split_npy(bytes: &[u8]) -> (&str, &[u8]) {
    assert_eq!(&bytes[..8], b"\x93NUMPY\x01\x00");
    let end = 10 + usize::from(u16::from_le_bytes([bytes[8], bytes[9]]));
    assert!(end % 64 == 0 && bytes[end - 1] == b'\n');
    (str::from_utf8(&bytes[10..end]).unwrap().trim_end(), &bytes[end..])
}

#[test]
fn every_output_format_holds_the_same_values_across_chunks() {
    let sandbox = Sandbox::new();
    sandbox
        .write("texts.txt", (0..1100).map(|number| format!("door {number}\n")).collect::<String>());
    let encode = |rest| sandbox.run("encode --model model --input texts.txt --seq-length 8", rest);
    let printed = encode(&[]).succeeds();
    encode(&["--out=new/all.jsonl"]).succeeds();
    assert_eq!(sandbox.read("new/all.jsonl"), printed.stdout.as_bytes());
    let expected: Value = printed.json().iter().map(|line| line["default"].clone()).collect();
    let width = numbers(&expected[0]).len();

    encode(&["--out=all.npy"]).succeeds();
    let npy = sandbox.read("all.npy");
    let (header, values) = split_npy(&npy);
    assert_eq!(
        header,
        format!("{{'descr': '<f4', 'fortran_order': False, 'shape': (1100, {width}, )}}")
    );
    assert_close(&floats(values), &expected);

    encode(&["--out=all.npz"]).succeeds();
    let mut member = Vec::new();
    let mut archive = zip::ZipArchive::new(Cursor::new(sandbox.read("all.npz"))).unwrap();
    archive.by_name("default.npy").unwrap().read_to_end(&mut member).unwrap();
    assert!(member == npy);

    encode(&["--out=all.safetensors", "--output=default", "--output=sequence_output"]).succeeds();
    let bytes = sandbox.read("all.safetensors");
    let tensors = SafeTensors::deserialize(&bytes).unwrap();
    assert_close(&floats(tensors.tensor("default").unwrap().data()), &expected);
    assert_eq!(tensors.tensor("sequence_output").unwrap().shape(), [1100, 8, width]);
    let mask = tensors.tensor("input_mask").unwrap();
    assert_eq!((mask.dtype(), mask.shape()), (Dtype::I32, &[1100, 8][..]));
}

#[test]
fn an_empty_input_gives_arrays_with_no_rows_and_a_warning() {
    let sandbox = Sandbox::new();
    sandbox.write("empty.txt", "");
    let run = sandbox.run("encode --model model --input empty.txt --out none.npy", &[]).succeeds();
    assert!(run.stderr.contains("empty.txt has no records"), "{run:?}");
    assert!(split_npy(&sandbox.read("none.npy")).0.contains("'shape': (0, "));
}

#[test]
fn a_missing_pooler_is_an_error() {
    let sandbox = Sandbox::new().with_family("distilbert");
    sandbox
        .run("encode --model distilbert --output pooled_output snow", &[])
        .fails(1, &["pooler", "`default`"]);
}
