//! Labelled texts and tagged words, as data sets and users lay them out.

use diptych_data::{Columns, LabelledRecords, TaggedRecords};
use diptych_proptests::data_file;

use crate::file;

/// Each record as `text|text_b|label`.
fn texts(name: &str, content: &str, columns: &Columns) -> Result<Vec<String>, diptych_data::Error> {
    let spell = |r: diptych_data::LabelledText| {
        [r.text, r.text_b.unwrap_or_default(), r.label.unwrap_or_default()].join("|")
    };
    LabelledRecords::open(file(name, content), columns)?.map(|record| record.map(spell)).collect()
}

/// Each record as `text|tags`.
fn tagged(name: &str, content: &str) -> Result<Vec<String>, diptych_data::Error> {
    let spell = |r: diptych_data::TaggedText| {
        format!(
            "{}|{}",
            r.text,
            Vec::from_iter(r.tags.into_iter().flatten().map(|tag| tag.0)).join(" ")
        )
    };
    TaggedRecords::open(file(name, content), &Columns::new())?
        .map(|record| record.map(spell))
        .collect()
}

#[test]
fn every_layout_of_pairs_gives_the_same_records() {
    let (found, chosen) = (Columns::new, || Columns::new().text("3").text_b("4").label("2"));
    for (name, content, columns) in [
        ("palm.tsv", "label\ttext_b\ttext_a\n1\tb\ta, x\n0\td\tc\n", found()),
        (
            "mrpc.txt",
            "\u{feff}Quality\t#1 ID\t#2 ID\t#1 String\t#2 String\r\n1\t7\t8\ta, x\tb\r\n0\t9\t6\tc\td",
            found(),
        ),
        ("qnli.tsv", "index\tquestion\tsentence\tlabel\n0\ta, x\tb\t1\n1\tc\td\t0\n", found()),
        ("qqp.csv", "Export\nid;Question1;question2;is_duplicate\n0;a, x;b;1\n1;c;d;0\n", found()),
        ("bare.csv", "\"a, x\",b,1\nc,d,0\n", found()),
        ("ids.tsv", "101\ta, x\tb\t1\n102\tc\td\t0\n", found().label("4")),
        ("bare", "1\ta, x\tb\n0\tc\td\n", found()),
        ("wide.tsv", "s\t1\ta, x\tb\nt\t0\tc\td\n", chosen()),
        ("wide.tsv", "w\tx\ty\tz\ns\t1\ta, x\tb\nt\t0\tc\td\n", chosen().header(true)),
        (
            "own.csv",
            "Same,Left Side,right\n1,\"a, x\",b\n0,c,d\n",
            found().text("left side").text_b("3").label("same"),
        ),
        (
            "rows.jsonl",
            "{\"premise\": \"a, x\", \"hypothesis\": \"b\", \"label\": 1}\n{\"premise\": \"c\", \"hypothesis\": \"d\", \"label\": \"0\"}",
            found(),
        ),
    ] {
        assert_eq!(
            texts(name, content, &columns).unwrap_or_else(|error| panic!("{error}")),
            ["a, x|b|1", "c|d|0"],
            "{name}"
        );
    }
    assert_eq!(
        texts("plain.txt", "a, b, 1\nc, d, 0\n", &found()).unwrap(),
        ["a, b, 1||", "c, d, 0||"]
    );
}

#[test]
fn a_column_of_ids_is_no_text() {
    for id in ["10", "doc-"] {
        let content = format!("{id}1\ta\t1\n{id}2\tb\t0\n{id}3\tc\t0\n");
        assert_eq!(texts("ids.tsv", &content, &Columns::new()).unwrap(), ["a||1", "b||0", "c||0"]);
    }
}

#[test]
fn labels_of_any_shape_can_be_ignored() {
    let columns = Columns::new().without_labels();
    assert_eq!(texts("a.jsonl", r#"{"text": "a", "labels": [1, 2]}"#, &columns).unwrap(), ["a||"]);
    let mut words = TaggedRecords::open(file("a.conll", "Oslo B-LOC\n"), &columns).unwrap();
    assert_eq!(words.next().unwrap().unwrap().tags, None);
}

#[test]
fn a_hash_is_a_word_where_it_has_the_columns_of_one() {
    let spaced =
        "# newdoc\n# newdoc id = A-12\n# text = I met Jackie O\nI PRON\n# SYM\n# #\n\n# 0\n1 NUM\n";
    assert_eq!(tagged("pos.conll", spaced).unwrap(), ["I # #|PRON SYM #", "# 1|0 NUM"]);
    assert_eq!(tagged("a.conll", "# id 7\tdomain=en\nOslo\tB-LOC\n").unwrap(), ["Oslo|B-LOC"]);
}

#[test]
fn a_table_that_could_be_read_in_two_ways_is_refused() {
    let unnamed = format!("review\tmood\n{}", "fine\tgood\nawful\tbad\n".repeat(10));
    for (content, columns, cause) in [
        ("a\tb\nc\td\n", Columns::new(), "--text-column"),
        ("1\ta\t1\n1\tb\t0\n", Columns::new(), "--text-column"),
        (&unnamed, Columns::new(), "--text-column"),
        (&unnamed, Columns::new().text("1").label("2"), "may be a header or a record"),
        ("a\t1\nb\t0\nc\t0\nd\n", Columns::new(), "line 4"),
    ] {
        let message = texts("table.tsv", content, &columns).unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains("\nhelp: "), "{message}");
    }
}

#[test]
fn every_layout_of_tags_gives_the_same_records() {
    for (name, content) in [
        ("wnut", "#\tO\nOslo\tB-LOC\n\t\nhi\tO"),
        (
            "eng.txt",
            "-DOCSTART- -X- -X- O\n\n# NN I-NP O\nOslo NNP I-NP B-LOC\n\n\n# sent_id = 2\nhi UH O O\n",
        ),
        ("palm.tsv", "text_a\tlabel\n#\u{2}Oslo\tO\u{2}B-LOC\nhi\tO\n"),
        ("spaced.csv", "tags,tokens\nO B-LOC,# Oslo\nO,hi\n"),
        (
            "hf.json",
            r##"[{"tokens": ["#", "Oslo"], "ner_tags": ["O", "B-LOC"]}, {"tokens": ["hi"], "ner_tags": ["O"]}]"##,
        ),
    ] {
        assert_eq!(
            tagged(name, content).unwrap_or_else(|error| panic!("{error}")),
            ["# Oslo|O B-LOC", "hi|O"],
            "{name}"
        );
    }
    assert_eq!(tagged("words.conll", "to\nOslo\n\nhi\n").unwrap(), ["to Oslo|", "hi|"]);
    assert_eq!(tagged("texts.txt", "to  Oslo\nhi\n").unwrap(), ["to  Oslo|", "hi|"]);
    for (name, content, cause) in [
        ("a.conll", "a O\nb\n", "line 2: the line has 1 columns"),
        ("a.tsv", "text_a\tlabel\na\u{2}b\tO\n", "line 2: there are 2 words and 1 tags"),
    ] {
        assert!(tagged(name, content).unwrap_err().to_string().contains(cause), "{cause}");
    }
}

#[test]
#[ignore = "needs DIPTYCH_DATA"]
fn public_data_has_its_published_counts() {
    for (file, count, has_pairs) in [
        ("sst2/train.tsv.gz", 67_349, false),
        ("sst2/dev.tsv", 872, false),
        ("mrpc/msr_paraphrase_train.txt.gz", 4_076, true),
        ("mrpc/msr_paraphrase_test.txt", 1_725, true),
        ("stsb/stsb-en-train.csv", 5_749, true),
        ("stsb/stsb-en-dev.csv", 1_500, true),
        ("stsb/stsb-en-test.csv", 1_379, true),
        ("afqmc/train.tsv.gz", 34_334, true),
        ("afqmc/dev.tsv", 4_316, true),
        ("chnsenticorp/train.tsv.gz", 9_600, false),
        ("chnsenticorp/dev.tsv", 1_200, false),
        ("chnsenticorp/test.tsv", 1_200, false),
    ] {
        let records = Vec::from_iter(
            LabelledRecords::open(data_file(file), &Columns::new()).unwrap().map(Result::unwrap),
        );
        assert_eq!(records.len(), count, "{file}");
        assert!(
            records.iter().all(|r| r.text_b.is_some() == has_pairs
                && r.label.as_ref().unwrap().parse::<f64>().is_ok()),
            "{file}"
        );
    }
    for (file, count, words) in [
        ("wnut17/wnut17train.conll", 3_394, Some(62_730)),
        ("wnut17/emerging.dev.conll", 1_009, Some(15_733)),
        ("wnut17/emerging.test.annotated", 1_287, Some(23_394)),
        ("msra-ner/dev.tsv", 2_318, None),
        ("msra-ner/test.tsv.gz", 4_636, None),
    ] {
        let records = TaggedRecords::open(data_file(file), &Columns::new()).unwrap();
        let lengths = Vec::from_iter(records.map(|record| record.unwrap().tags.unwrap().len()));
        assert_eq!(
            (lengths.len(), words.map(|_| lengths.iter().sum::<usize>())),
            (count, words),
            "{file}"
        );
    }
}
