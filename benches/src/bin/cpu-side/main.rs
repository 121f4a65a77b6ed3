//! The library's side of `benches/cpu` and `benches/serving`. It answers each JSON line of standard input with one.

mod peak;

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::{Context, Result};
use clap::Parser;
use diptych::data::QaDataset;
use diptych::encoder::{Embedder, EncoderOptions, Output, Precision};
use diptych::ndarray::Array2;
use diptych::preprocessor::{EncoderInputs, Preprocessor};
use diptych::qa::{QaOptions, QuestionAnswerer};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

#[derive(Parser)]
struct Arguments {
    model: PathBuf,
    precision: Precision,
    threads: usize,
}

#[derive(Deserialize)]
struct Request {
    #[serde(flatten)]
    work: Work,
    /// A file for the results: raw f32, or ids as JSON.
    save: Option<PathBuf>,
}

#[derive(Deserialize)]
#[serde(tag = "work", rename_all = "snake_case")]
enum Work {
    /// From questions and contexts to answers.
    Answer {
        input: PathBuf,
    },
    /// From texts to embeddings, with the texts shared among so many calling threads.
    Embed {
        input: PathBuf,
        callers: Option<usize>,
    },
    /// From texts to embeddings, with a call of its own and a time for each text.
    EmbedEach {
        input: PathBuf,
    },
    /// From rows of ids of one length to the last layer.
    Encode {
        input: PathBuf,
        batch_size: usize,
    },
    Tokenize {
        input: PathBuf,
        repeat: usize,
    },
    Peak,
}

struct Side {
    arguments: Arguments,
    answerer: Option<QuestionAnswerer>,
    embedder: Option<Embedder>,
    preprocessor: Option<Preprocessor>,
}

/// The reply, and the bytes to save.
type Done = (Value, Vec<u8>);

fn main() -> Result<()> {
    let mut side =
        Side { arguments: Arguments::parse(), answerer: None, embedder: None, preprocessor: None };
    for line in std::io::stdin().lines() {
        let request: Request = serde_json::from_str(&line?)?;
        let (reply, results) = match request.work {
            Work::Answer { input } => side.answer(&input)?,
            Work::Embed { input, callers } => side.embed(&input, callers.unwrap_or(1))?,
            Work::EmbedEach { input } => side.embed_each(&input)?,
            Work::Encode { input, batch_size } => side.encode(&input, batch_size)?,
            Work::Tokenize { input, repeat } => side.tokenize(&input, repeat)?,
            Work::Peak => (json!({ "gflops": peak::gflops(side.arguments.threads) }), Vec::new()),
        };
        request.save.map(|file| fs::write(file, results)).transpose()?;
        println!("{reply}");
    }
    Ok(())
}

impl Side {
    fn options(&self) -> EncoderOptions {
        EncoderOptions::new().precision(self.arguments.precision).threads(self.arguments.threads)
    }

    fn embedder(&mut self) -> Result<&Embedder> {
        let options = self.options();
        loaded(&mut self.embedder, || Ok(options.load_embedder(&self.arguments.model)?))
    }

    fn answer(&mut self, input: &Path) -> Result<Done> {
        let options = QaOptions::new().encoder(self.options());
        let answerer = loaded(&mut self.answerer, || Ok(options.load(&self.arguments.model)?))?;
        let questions = QaDataset::read(input)?;
        let start = Instant::now();
        let predictions = answerer.predict(questions.examples())?.collect::<Result<Vec<_>, _>>()?;
        let reply = json!({ "seconds": start.elapsed().as_secs_f64() });
        let spans = predictions.iter().filter_map(|prediction| prediction.answer());
        let values = spans.flat_map(|span| {
            let [first, end] = [span.char_range().start, span.char_range().end];
            [span.start_logit(), span.end_logit(), first as f32 / 100.0, end as f32 / 100.0]
        });
        Ok((reply, values.flat_map(f32::to_ne_bytes).collect()))
    }

    fn embed(&mut self, input: &Path, callers: usize) -> Result<Done> {
        let (embedder, texts) = (self.embedder()?, read::<Vec<String>>(input)?);
        let (ticks_before, start) = (ticks_by_thread()?, Instant::now());
        let shares = std::thread::scope(|scope| {
            let call = |texts| scope.spawn(move || Ok((embedder.embed(texts)?, own_ticks()?)));
            let running = Vec::from_iter(texts.chunks(texts.len().div_ceil(callers)).map(call));
            let joined = running.into_iter().map(|caller| caller.join().expect("no input panics"));
            joined.collect::<Result<Vec<_>>>()
        })?;
        let seconds = start.elapsed().as_secs_f64();
        let ticks = (ticks_by_thread()?.into_iter())
            .map(|(thread, ticks)| ticks - ticks_before.get(&thread).unwrap_or(&0))
            .chain(shares.iter().map(|&(_, ticks)| ticks));
        // A tick is a hundredth of a second, so this counts those that ran for a tenth of the time.
        let busy_threads = ticks.filter(|&ticks| ticks as f64 > 10.0 * seconds).count();
        let values = shares.iter().flat_map(|(embeddings, _)| embeddings).copied();
        let reply = json!({ "seconds": seconds, "busy_threads": busy_threads });
        Ok((reply, values.flat_map(f32::to_ne_bytes).collect()))
    }

    fn embed_each(&mut self, input: &Path) -> Result<Done> {
        let (embedder, texts) = (self.embedder()?, read::<Vec<String>>(input)?);
        let (mut seconds, mut bytes) = (Vec::new(), Vec::new());
        for text in &texts {
            let start = Instant::now();
            let embedding = embedder.embed(&[text])?;
            seconds.push(start.elapsed().as_secs_f64());
            bytes.extend(embedding.iter().flat_map(|value| value.to_ne_bytes()));
        }
        Ok((json!({ "seconds": seconds }), bytes))
    }

    fn encode(&mut self, input: &Path, batch_size: usize) -> Result<Done> {
        let (encoder, rows) = (self.embedder()?.encoder(), read::<Vec<Vec<i32>>>(input)?);
        let (start, mut outputs) = (Instant::now(), Vec::new());
        for batch in rows.chunks(batch_size) {
            let shape = (batch.len(), batch[0].len());
            let ids = Array2::from_shape_vec(shape, batch.concat())?;
            let inputs =
                EncoderInputs::from_raw_ids(ids, Array2::ones(shape), Array2::zeros(shape))?;
            outputs.push(encoder.encode_outputs(&inputs, &[Output::SequenceOutput])?);
        }
        let (reply, mut bytes) = (json!({ "seconds": start.elapsed().as_secs_f64() }), Vec::new());
        for output in outputs {
            bytes.extend(output.sequence_output()?.iter().flat_map(|value| value.to_ne_bytes()));
        }
        Ok((reply, bytes))
    }

    fn tokenize(&mut self, input: &Path, repeat: usize) -> Result<Done> {
        let model = &self.arguments.model;
        let preprocessor = loaded(&mut self.preprocessor, || Ok(Preprocessor::load(model)?))?;
        let texts: Vec<String> = read(input)?;
        let (mut seconds, mut tokens) = (0.0, None);
        for _ in 0..repeat {
            drop(tokens.take());
            let start = Instant::now();
            tokens = Some(preprocessor.tokenize(&texts)?);
            seconds += start.elapsed().as_secs_f64();
        }
        let ids = Vec::from_iter(tokens.iter().flatten().map(|text| text.ids()));
        Ok((json!({ "seconds": seconds }), serde_json::to_vec(&ids)?))
    }
}

fn loaded<T>(slot: &mut Option<T>, load: impl FnOnce() -> Result<T>) -> Result<&T> {
    Ok(match slot {
        Some(value) => value,
        None => slot.insert(load()?),
    })
}

fn read<T: DeserializeOwned>(file: &Path) -> Result<T> {
    Ok(serde_json::from_slice(&fs::read(file)?)?)
}

/// The processor time of each living thread.
fn ticks_by_thread() -> Result<HashMap<PathBuf, u64>> {
    let threads = fs::read_dir("/proc/self/task")?.flatten().map(|entry| entry.path());
    Ok(threads.filter_map(|thread| Some((thread.clone(), ticks_of(&thread).ok()?))).collect())
}

fn own_ticks() -> Result<u64> {
    ticks_of(Path::new("/proc/thread-self"))
}

fn ticks_of(thread: &Path) -> Result<u64> {
    let stat = fs::read_to_string(thread.join("stat"))?;
    let user_time = stat.rsplit(") ").next().and_then(|fields| fields.split(' ').nth(11));
    Ok(user_time.context("a short stat file")?.parse()?)
}
