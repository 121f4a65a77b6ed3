use diptych_data::{Input, QaDataset, QaExample, QaLayout};
use diptych_proptests::data_file;

use crate::{file, read_texts};

#[test]
#[ignore = "needs the data sets in $DIPTYCH_DATA"]
fn question_files_have_their_published_counts() {
    use QaLayout::{Cmrc, Flat, Mrqa, Squad, Squad2};
    for (name, layout, questions, paragraphs, unanswerable) in [
        ("squad/dev-v1.1.json.gz", Squad, 10_570, Some(2_067), 0),
        ("squad/train-v1.1-part.json.gz", Squad, 11_877, Some(2_430), 0),
        ("squad/dev-v2.0-rebuilt.json.gz", Squad2, 11_873, Some(1_204), 5_945),
        ("squad/dev-v2.0-half.json.gz", Squad2, 6_078, None, 3_168),
        ("xquad/xquad.en.json", Squad, 1_190, Some(240), 0),
        ("xquad/xquad.ar.json.gz", Squad, 1_190, Some(240), 0),
        ("xquad/xquad.hi.json.gz", Squad, 1_190, Some(240), 0),
        ("cmrc2018/cmrc2018_train.json.gz", Squad, 10_142, Some(2_403), 0),
        ("cmrc2018/cmrc2018_dev.json.gz", Squad, 3_219, Some(848), 0),
        ("cmrc2018/cmrc2018_dev.original-format.json.gz", Cmrc, 3_219, Some(848), 0),
        ("mrqa/SQuAD-dev.jsonl.gz", Mrqa, 10_507, Some(2_067), 0),
        ("hf-flat/squad-v2-sample.json", Flat, 14, None, 6),
    ] {
        let dataset = QaDataset::read(data_file(name)).unwrap();
        let examples = dataset.examples();
        assert_eq!((dataset.layout(), examples.len()), (layout, questions), "{name}");
        assert!(dataset.is_labelled(), "{name}");
        assert_eq!(examples.iter().filter(|e| e.is_unanswerable()).count(), unanswerable, "{name}");
        let contexts = examples.chunk_by(|a, b| std::ptr::eq(a.context(), b.context())).count();
        assert_eq!(contexts, paragraphs.unwrap_or(contexts), "{name}");
    }
}

#[test]
#[ignore = "needs the data sets in $DIPTYCH_DATA"]
fn cmrc_keeps_its_misplaced_answers() {
    let count = |name| {
        let dataset = QaDataset::read(data_file(name)).unwrap();
        let placed = |e: &QaExample| -> Vec<_> {
            e.answers().iter().map(|a| (a.start() < Some(0), a.byte_range(e.context()))).collect()
        };
        let answers: Vec<_> = dataset.examples().iter().flat_map(placed).collect();
        let negative = answers.iter().filter(|(negative, _)| *negative).count();
        (answers.len(), negative, answers.iter().filter(|(_, bytes)| bytes.is_none()).count())
    };
    assert_eq!(count("cmrc2018/cmrc2018_dev.json.gz"), (9_657, 193, 200));
    assert_eq!(count("cmrc2018/cmrc2018_train.json.gz").2, 21);
}

#[test]
#[ignore = "needs the data sets in $DIPTYCH_DATA"]
fn text_tables_have_their_published_counts() {
    for (name, rows) in [
        ("chnsenticorp/train.tsv.gz", 9_600),
        ("chnsenticorp/dev.tsv", 1_200),
        ("chnsenticorp/test.tsv", 1_200),
        ("msra-ner/dev.tsv", 2_318),
        ("msra-ner/test.tsv.gz", 4_636),
    ] {
        assert_eq!(read_texts(data_file(name).into()).unwrap().len(), rows, "{name}");
    }
}

#[test]
#[ignore = "needs the data sets in $DIPTYCH_DATA"]
fn real_text_in_a_legacy_encoding_is_read_rightly_or_refused() {
    for (name, encoding) in [
        ("chnsenticorp/dev.tsv", encoding_rs::GB18030),
        ("afqmc/dev.tsv", encoding_rs::GB18030),
        ("stsb/stsb-en-train.csv", encoding_rs::WINDOWS_1252),
        ("sst2/dev.tsv", encoding_rs::WINDOWS_1252),
    ] {
        let text = Input::new(data_file(name)).read_to_string().unwrap();
        let lines = Vec::from_iter(text.lines().filter(|line| {
            // Text that was garbled once before becomes valid UTF-8 again.
            let (bytes, _, is_lossy) = encoding.encode(line);
            !is_lossy && str::from_utf8(&bytes).is_err()
        }));
        let lines = &lines[..lines.len().min(1000)];
        for size in [1, 10, lines.len()] {
            let read = |lines: &&[&str]| {
                let text = lines.join("\n");
                let found = file("a.txt", encoding.encode(&text).0).read_to_string();
                found.map(|found| assert_eq!(found, text, "{name}")).is_ok()
            };
            let (certain, all) =
                (lines.chunks(size).filter(read).count(), lines.chunks(size).len());
            println!("{name}: {certain} of {all} files of {size} lines are certain");
            assert!(certain == all || size < 32, "{name}");
        }
    }
}
