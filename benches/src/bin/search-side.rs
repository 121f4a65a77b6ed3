//! The library's side of `benches/search/scale.py`. Each command prints one line of JSON.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use clap::Parser;
use diptych::data::QaExample;
use diptych::encoder::Embedder;
use diptych::qa::QuestionAnswerer;
use diptych_search::{Index, IndexOptions, build_with_vectors};
use rand::rngs::SmallRng;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

const EMBEDDER: &str = "sentence-transformers/all-MiniLM-L6-v2";
const READER: &str = "distilbert/distilbert-base-cased-distilled-squad";
const DIMENSIONS: usize = 384;
const TOPICS: u64 = 100;
const PASSAGES_READ: usize = 5;

#[derive(Parser)]
enum Command {
    /// Builds or updates an index with made-up vectors
    Build { documents: PathBuf, index: PathBuf },
    /// Times the search and the reading of each question, which is a line of a file
    Ask { index: PathBuf, questions: PathBuf },
    /// Compares approximate search with exact search
    Recall {
        index: PathBuf,
        questions: PathBuf,
        /// The index has the embedder's own vectors
        #[arg(long)]
        real: bool,
    },
}

fn main() -> Result<()> {
    let reply = match Command::parse() {
        Command::Build { documents, index } => {
            let made_up = (DIMENSIONS, &made_up as _);
            json!(build_with_vectors(&IndexOptions::new(), &[documents], &index, made_up)?)
        }
        Command::Ask { index, questions } => ask(&index, &std::fs::read_to_string(questions)?)?,
        Command::Recall { index, questions, real } => {
            recall(&index, &std::fs::read_to_string(questions)?, real)?
        }
    };
    println!("{reply}");
    Ok(())
}

/// A topic's centre plus as much noise. As in real embeddings, a few directions hold much of the variance:
/// the nth has a share that falls as 1 / (n + 10).
fn made_up(text: &str) -> Vec<f32> {
    let mut hasher = DefaultHasher::new();
    text.hash(&mut hasher);
    let [mut topic, mut own] =
        [hasher.finish() % TOPICS, hasher.finish()].map(SmallRng::seed_from_u64);
    let value = |index: usize| {
        (topic.random::<f32>() + own.random::<f32>() - 1.0) / (index as f32 + 10.0).sqrt()
    };
    (0..DIMENSIONS).map(value).collect()
}

/// The seconds that each stage took, for each question.
fn ask(dir: &Path, questions: &str) -> Result<Value> {
    let (index, opening) = timed(|| Index::open(dir));
    let (snapshot, reader) = (index?.snapshot(), QuestionAnswerer::load(READER)?);
    let embedder = snapshot.embedder().map(|_| Embedder::load(EMBEDDER)).transpose()?;
    let (mut searching, mut reading) = (Vec::new(), Vec::new());
    for question in questions.lines() {
        let (hits, seconds) = timed(|| -> Result<_> {
            // The real embedder's time counts, though the index can use only a made-up vector.
            let embedded = embedder.as_ref().map(|it| it.embed(&[question])).transpose()?;
            let vector = embedded.map(|_| made_up(question));
            Ok(snapshot.retrieve(question, vector.as_deref(), PASSAGES_READ)?)
        });
        searching.push(seconds);
        let examples =
            Vec::from_iter(hits?.iter().map(|hit| QaExample::new("", question, hit.text())));
        let (read, seconds) = timed(|| reader.predict(&examples)?.try_for_each(|it| it.map(drop)));
        read?;
        reading.push(seconds);
    }
    Ok(json!({"opening": opening, "searching": searching, "reading": reading}))
}

/// The share of the exact top ten that the graphs find, and the mean seconds of both searches.
fn recall(dir: &Path, questions: &str, is_real: bool) -> Result<Value> {
    let snapshot = Index::open(dir)?.snapshot();
    let questions = Vec::from_iter(questions.lines());
    let vectors: Vec<_> = match is_real {
        true => Embedder::load(EMBEDDER)?
            .embed(&questions)?
            .outer_iter()
            .map(|it| it.to_vec())
            .collect(),
        false => questions.into_iter().map(made_up).collect(),
    };
    let search = |is_exact| {
        let nearest = vectors.iter().map(|vector| snapshot.nearest(vector, 10, is_exact));
        timed(|| nearest.collect::<Result<Vec<_>, _>>())
    };
    let ((found, approximate), (expected, exact)) = (search(false), search(true));
    let among_the_ten = |(found, expected): (Vec<f32>, Vec<f32>)| {
        found.iter().filter(|&cosine| Some(cosine) >= expected.last()).count()
    };
    let right: usize = found?.into_iter().zip(expected?).map(among_the_ten).sum();
    let count = vectors.len() as f64;
    let recall = right as f64 / (10.0 * count);
    Ok(json!({"recall": recall, "approximate": approximate / count, "exact": exact / count}))
}

fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let start = Instant::now();
    (work(), start.elapsed().as_secs_f64())
}
