//! Questions as windows over their contexts.

use diptych_data::QaExample;
use diptych_preprocessor::PackedRow;
use diptych_qa::{Passage, Windowing, label_paragraph};

use crate::error::Result;
use crate::report::Fault;
use crate::rows::{Chunk, Kind, Layout, Recipe, Row, Value};

const LABELLED: &[(&str, Kind)] = &[
    ("start_positions", Kind::Int),
    ("end_positions", Kind::Int),
    ("record_index", Kind::Int),
    ("id", Kind::Text),
];
const UNLABELLED: &[(&str, Kind)] = &[
    ("token_starts", Kind::PerToken),
    ("token_ends", Kind::PerToken),
    ("record_index", Kind::Int),
    ("id", Kind::Text),
];

pub(crate) struct Questions {
    pub file: String,
    pub windowing: Windowing,
    pub is_labelled: bool,
}

impl Recipe for Questions {
    type Record = QaExample;

    fn layout(&self) -> Layout {
        Layout {
            preprocessor: self.windowing.preprocessor().clone(),
            seq_length: self.windowing.max_seq_length(),
            features: if self.is_labelled { LABELLED } else { UNLABELLED },
        }
    }

    fn size(example: &QaExample) -> usize {
        example.question().len() + example.context().len()
    }

    fn make_rows(&self, examples: &[QaExample], chunk: &mut Chunk) -> Result<()> {
        // A context is tokenized once for its run of questions.
        let mut paragraphs =
            examples.chunk_by(|a, b| (a.context(), a.title()) == (b.context(), b.title()));
        let add = if self.is_labelled { Self::add_labelled } else { Self::add_unlabelled };
        paragraphs.try_for_each(|paragraph| add(self, paragraph, chunk))
    }
}

impl Questions {
    fn add_labelled(&self, examples: &[QaExample], chunk: &mut Chunk) -> Result<()> {
        for (example, labelled) in examples.iter().zip(label_paragraph(&self.windowing, examples)?)
        {
            let fault = if labelled.windows.is_empty() { Fault::Dropped } else { Fault::Kept };
            for reason in labelled.faults {
                chunk.report.note(fault(reason), || self.place(example));
            }
            for (window, positions) in labelled.windows {
                push(chunk, example, window, positions.map(Value::Int));
            }
            chunk.report.records += 1;
        }
        Ok(())
    }

    fn add_unlabelled(&self, examples: &[QaExample], chunk: &mut Chunk) -> Result<()> {
        let Self { windowing, .. } = self;
        let passage = windowing.passage_of(&examples[0])?;
        let places = code_points(&passage);
        for example in examples {
            let question = windowing.question_of(example)?;
            if question.was_cut {
                let fault = Fault::Kept("the question was cut to max_query_length");
                chunk.report.note(fault, || self.place(example));
            }
            let ids = question.ids.iter().chain(passage.ids());
            chunk.check_unknown(windowing.preprocessor(), ids, || self.place(example));
            for window in windowing.plan(&question, &passage)?.windows() {
                let row = windowing.row(&question, &passage, window);
                let edges = [0, 1].map(|edge| {
                    let own = places[row.window.tokens.clone()].iter().map(|place| place[edge]);
                    Value::PerToken(std::iter::repeat_n(-1, row.passage_start).chain(own).collect())
                });
                push(chunk, example, row, edges);
            }
            chunk.report.records += 1;
        }
        Ok(())
    }

    fn place(&self, example: &QaExample) -> String {
        format!("question {:?} of {}", example.id(), self.file)
    }
}

fn push(chunk: &mut Chunk, example: &QaExample, window: diptych_qa::Row, values: [Value; 2]) {
    let packed = PackedRow {
        word_ids: window.word_ids,
        type_ids: window.type_ids,
        segment_starts: vec![1, window.passage_start],
    };
    let own = [chunk.record_index(), Value::Text(example.id().to_owned())];
    let values = values.into_iter().chain(own).collect();
    chunk.rows.push(Row { packed, dropped_tokens: 0, values });
}

/// Each token's start and end in the context, or -1 for a token of the title or of white space.
fn code_points(passage: &Passage<'_>) -> Vec<[i32; 2]> {
    let text = passage.text();
    let starts = Vec::from_iter(text.char_indices().map(|(at, _)| at));
    let place = |token| match passage.bytes_of(token..token + 1) {
        Some(bytes) if bytes.start < text.len() => {
            [bytes.start, bytes.end].map(|at| starts.partition_point(|&start| start < at) as i32)
        }
        _ => [-1, -1],
    };
    (0..passage.ids().len()).map(place).collect()
}
