use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};
use diptych::data::QaRecords;
use diptych::qa;
use diptych::qa::corpus::CorpusOptions;
use flate2::Compression;
use flate2::write::GzEncoder;

use crate::failure::Usage;
use crate::options::{limit_tokenizer_threads, set_each};
use crate::output::{Output, refuse_to_replace};
use crate::reading::ReadArgs;

const FILTER: &str = "Filter (lengths are in characters)";
const ANSWERS: &str = "Repair and locate";
const NEGATIVES: &str = "Negatives";

#[derive(Subcommand)]
pub enum CorpusCommand {
    /// Filter records, place their answers, add negatives, and write a SQuAD 2.0 file. It prints a JSON report
    Build(Build),
}

#[derive(Args)]
#[command(allow_negative_numbers = true)]
pub struct Build {
    /// Questions with contexts and answers: JSON Lines, CSV, TSV, Parquet or SQuAD-style JSON; `-` is standard input
    #[arg(long, value_name = "FILE", num_args = 1.., required = true)]
    input: Vec<PathBuf>,
    /// The SQuAD 2.0 file; it is compressed if its name ends in .gz
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The dropped records, with their reasons [default: beside --out, as NAME.dropped.jsonl]
    #[arg(long, value_name = "FILE")]
    dropped: Option<PathBuf>,
    /// Drop the records whose question or context is in one of these files
    #[arg(long, value_name = "FILE", num_args = 1..)]
    dev: Vec<PathBuf>,
    /// The language that the default lengths suit
    #[arg(long, default_value = "chinese")]
    preset: Preset,
    /// Threads [default: one per core]. They do not change the result
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,
    #[command(flatten)]
    reading: ReadArgs,
    #[command(flatten)]
    steps: Steps,
}

#[derive(Clone, Copy, ValueEnum)]
enum Preset {
    #[value(alias = "zh")]
    Chinese,
    #[value(alias = "en")]
    English,
}

#[derive(Args)]
struct Steps {
    /// Keep long records, markup and duplicates
    #[arg(long, help_heading = FILTER)]
    #[arg(conflicts_with_all = ["max_context_length", "max_question_length", "max_markup_share"])]
    no_filter: bool,
    /// The longest context [default: 1024, or 4096 for English]
    #[arg(long, value_name = "N", help_heading = FILTER)]
    max_context_length: Option<usize>,
    /// The longest question [default: 64, or 256 for English]
    #[arg(long, value_name = "N", help_heading = FILTER)]
    max_question_length: Option<usize>,
    /// The greatest share of a context or a question that may be HTML tags [default: 0.3]
    #[arg(long, value_name = "X", help_heading = FILTER)]
    max_markup_share: Option<f64>,
    /// Keep a record that repeats an earlier one
    #[arg(long, help_heading = FILTER)]
    keep_duplicates: bool,
    /// Drop a record whose answer is blank or impossible, rather than keep it as unanswerable
    #[arg(long, help_heading = FILTER)]
    drop_unanswerable: bool,

    /// Drop every answer that is not in its context
    #[arg(long, help_heading = ANSWERS, conflicts_with_all = ["repair_min_length", "repair_min_f1"])]
    no_repair: bool,
    /// Such an answer becomes the closest span if it is longer than this [default: 64]
    #[arg(long, value_name = "N", help_heading = ANSWERS)]
    repair_min_length: Option<usize>,
    /// And if their F1 is above this [default: 0.8]
    #[arg(long, value_name = "X", help_heading = ANSWERS)]
    repair_min_f1: Option<f64>,
    /// Take the first occurrence of an answer that has no offset
    #[arg(long, help_heading = ANSWERS, conflicts_with = "locate_radius")]
    no_locate: bool,
    /// Otherwise compare this many characters on each side with the question [default: 48, or 96 for English]
    #[arg(long, value_name = "N", help_heading = ANSWERS)]
    locate_radius: Option<usize>,

    /// Unanswerable questions to make for each answerable one; it may be 0 or fractional [default: 1]
    #[arg(long, value_name = "N", help_heading = NEGATIVES)]
    negatives: Option<f64>,
    /// The weight of those with a random context [default: 50]
    #[arg(long, value_name = "X", help_heading = NEGATIVES)]
    random_share: Option<f64>,
    /// Of those with their own context, less the answer's sentences [default: 20]
    #[arg(long, value_name = "X", help_heading = NEGATIVES)]
    deleted_share: Option<f64>,
    /// Of those with a context that BM25 retrieves [default: 30]
    #[arg(long, value_name = "X", help_heading = NEGATIVES)]
    retrieved_share: Option<f64>,
    /// How many of BM25's best contexts to draw from [default: 10]
    #[arg(long, value_name = "N", help_heading = NEGATIVES)]
    retrieved_candidates: Option<usize>,
    /// Decides the negatives [default: 42]
    #[arg(long, value_name = "N", help_heading = NEGATIVES)]
    seed: Option<u64>,
}

impl CorpusCommand {
    pub fn run(self) -> Result<()> {
        let Self::Build(Build { input, out, dropped, dev, preset, threads, reading, steps }) = self;
        let options = steps.apply(preset);
        options.check().map_err(|error| Usage(error.to_string()))?;
        let dropped = dropped.unwrap_or_else(|| dropped_beside(&out));
        check_paths(
            &Vec::from_iter(input.iter().chain(&dev).map(PathBuf::as_path)),
            [&out, &dropped],
        )?;
        limit_tokenizer_threads(threads)?;
        let (mut corpus_file, mut dropped_file) =
            (Output::create(Some(&out))?, Output::create(Some(&dropped))?);

        let read = |files: &[PathBuf]| {
            files
                .iter()
                .map(|file| QaRecords::read(reading.input(file)))
                .collect::<Result<Vec<_>, _>>()
        };
        let sources = read(&input)?;
        let built = options.build(&sources, &read(&dev)?);
        if let Err(qa::Error::EmptyCorpus { dropped: lines, .. }) = &built {
            dropped_file.write_with(|file| {
                compress_by_name(&dropped, file, |writer| writer.write_all(lines))
            })?;
            dropped_file.finish()?;
            log::warn!("every record was dropped; {} has the reason for each", dropped.display());
            return Ok(built.map(drop)?);
        }
        let corpus = built?;
        corpus_file
            .write_with(|file| compress_by_name(&out, file, |writer| corpus.write(writer)))?;
        dropped_file.write_with(|file| {
            compress_by_name(&dropped, file, |writer| corpus.write_dropped(writer))
        })?;
        dropped_file.finish()?;
        corpus_file.finish()?;
        log::info!("{}", corpus.report());
        log::info!("wrote {}, and the dropped records to {}", out.display(), dropped.display());
        Output::Stdout.json_lines([corpus.report()])
    }
}

impl Steps {
    fn apply(self, preset: Preset) -> CorpusOptions {
        let mut options = match preset {
            Preset::Chinese => CorpusOptions::new(),
            Preset::English => CorpusOptions::english(),
        };
        set_each!(options, self: max_context_length, max_question_length, max_markup_share);
        set_each!(options, self: repair_min_length, repair_min_f1, locate_radius);
        set_each!(options, self: negatives, random_share, deleted_share, retrieved_share, retrieved_candidates, seed);
        options
            .filter(!self.no_filter)
            .keep_duplicates(self.keep_duplicates)
            .drop_unanswerable(self.drop_unanswerable)
            .repair(!self.no_repair)
            .locate(!self.no_locate)
    }
}

fn is_compressed(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("gz"))
}

fn dropped_beside(out: &Path) -> PathBuf {
    let plain = if is_compressed(out) { out.with_extension("") } else { out.to_owned() };
    plain.with_extension("dropped.jsonl")
}

fn check_paths(inputs: &[&Path], outputs: [&Path; 2]) -> Result<(), Usage> {
    let (standard, [out, dropped]) = (Path::new("-"), outputs);
    let place = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    let refuse = |message: &str| Err(Usage(message.into()));
    if outputs.contains(&standard) {
        return refuse(
            "standard output is for the report\nhelp: name files with --out and --dropped",
        );
    } else if out == dropped || place(out).is_some_and(|out| Some(out) == place(dropped)) {
        return refuse("--out and --dropped are one file\nhelp: name two");
    } else if inputs.iter().filter(|&&input| input == standard).count() > 1 {
        return refuse("only one file can come from standard input\nhelp: name the others");
    }
    outputs
        .into_iter()
        .try_for_each(|output| refuse_to_replace(Some(output), inputs.iter().copied()))
}

fn compress_by_name(
    path: &Path,
    file: &mut dyn Write,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    if !is_compressed(path) {
        return write(file);
    }
    let mut encoder = GzEncoder::new(file, Compression::default());
    write(&mut encoder)?;
    encoder.finish().map(drop)
}
