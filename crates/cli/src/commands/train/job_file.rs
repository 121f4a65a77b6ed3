//! A TOML job file. Its keys are the flags, so it is read by turning it into them.

use std::any::TypeId;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, Args, CommandFactory, Parser};
use diptych::data::Input;
use toml::{Spanned, Value};

use super::Train;
use crate::Cli;
use crate::commands::Command;
use crate::failure::Usage;

/// One of a group on the command line overrides the others in the file.
const RIVALS: &[&[&str]] = &[
    &["epochs", "max_steps"],
    &["batch_size", "per_device_train_batch_size"],
    &["warmup_ratio", "warmup_steps"],
    &["log_steps", "log_ratio"],
    &["save_steps", "save_ratio"],
    &["doc_stride", "doc_overlap"],
    &["freeze_encoder", "freeze_layers"],
    &["resume", "overwrite"],
    &["adversarial", "do_fgm", "do_pgd"],
    &["device", "no_cuda"],
];
/// These lie within `data_dir`, if there is one.
const DATA_FILES: [&str; 3] = ["train", "dev", "test"];

/// This process's command, with what it leaves unsaid taken from the job file at `path`.
pub fn merge(path: &Path) -> Result<Train> {
    let mut arguments = Vec::from_iter(std::env::args_os());
    let matches = Cli::command().try_get_matches_from(&arguments)?;
    let (_, given) = matches.subcommand().expect("the command is `train`");
    let is_given = |id: &str| given.value_source(id) == Some(ValueSource::CommandLine);

    let flags = Train::augment_args(clap::Command::new("train"));
    let settings = read(path, &flags)?;
    let has_data_dir =
        is_given("data_dir") || settings.iter().any(|setting| setting.id() == "data_dir");
    for setting in &settings {
        let id = setting.id();
        let rivals = RIVALS.iter().find(|group| group.contains(&id)).copied().unwrap_or_default();
        if !is_given(id) && !rivals.iter().any(|rival| is_given(rival)) {
            let folder = path.parent().filter(|_| !(has_data_dir && DATA_FILES.contains(&id)));
            arguments.push(setting.argument(folder.unwrap_or(Path::new(""))));
        }
    }
    match Cli::try_parse_from(arguments).map(|cli| cli.command) {
        Ok(Command::Train(train)) => Ok(*train),
        Ok(_) => unreachable!("the command is still `train`"),
        Err(error) => {
            Err(refusal(&path.display().to_string(), &summary(&error), FLAGS_HELP).into())
        }
    }
}

const FLAGS_HELP: &str = "the keys and their values are those of `diptych train --help`";

struct Setting<'a> {
    arg: &'a Arg,
    value: String,
}

impl Setting<'_> {
    fn id(&self) -> &str {
        self.arg.get_id().as_str()
    }

    /// The setting as a flag. A relative path starts from `folder`.
    fn argument(&self, folder: &Path) -> OsString {
        let mut argument =
            OsString::from(self.arg.get_long().map_or(String::new(), |long| format!("--{long}=")));
        let is_path = self.arg.get_value_parser().type_id() == TypeId::of::<PathBuf>()
            && !["", "-"].contains(&&*self.value);
        // No shell has expanded this path.
        let in_home =
            self.value.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        let path = in_home.unwrap_or_else(|| folder.join(&self.value));
        // A model that is no file is a name or a URL.
        if is_path && (self.id() != "model" || path.exists()) {
            argument.push(path);
        } else {
            argument.push(&self.value);
        }
        argument
    }
}

fn read<'a>(path: &Path, flags: &'a clap::Command) -> Result<Vec<Setting<'a>>> {
    let text = Input::new(path).read_to_string()?;
    let place = |offset: usize| {
        format!(
            "{}, line {}",
            path.display(),
            1 + text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
        )
    };
    let table: std::collections::BTreeMap<String, Spanned<Value>> = toml::from_str(&text).map_err(|error| {
        let remedy = "write a `key = value` a line, with text in quotes (single ones around backslashes)";
        refusal(&place(error.span().unwrap_or_default().start), error.message().trim_end(), remedy)
    })?;

    let mut settings: Vec<Setting<'_>> = Vec::new();
    for (key, value) in table {
        let place = place(value.span().start);
        let value = match value.into_inner() {
            Value::String(text) => text,
            Value::Table(_) | Value::Array(_) => {
                let problem = format!("`{key}` is not a single value");
                return Err(
                    refusal(&place, &problem, "a job file has no sections and no lists").into()
                );
            }
            value => value.to_string(),
        };
        let has_key = |arg: &&Arg| {
            arg.get_id() == key.as_str()
                || arg.get_long() == Some(&key)
                || arg.get_all_aliases().unwrap_or_default().contains(&&*key)
        };
        let Some(arg) = flags.get_arguments().find(has_key).filter(|arg| arg.get_id() != "config")
        else {
            return Err(refusal(
                &place,
                &format!("there is no setting `{key}`"),
                &suggestion(flags, &key),
            )
            .into());
        };
        let setting = Setting { arg, value };
        if settings.iter().any(|earlier| earlier.id() == setting.id()) {
            let problem = format!("`{}` is set twice, under two names", setting.id());
            return Err(refusal(&place, &problem, "keep one").into());
        } else if let Some(error) = parse_alone(flags, setting.argument(Path::new(""))) {
            return Err(refusal(&place, &summary(&error), FLAGS_HELP).into());
        }
        settings.push(setting);
    }
    Ok(settings)
}

/// What is wrong with one argument, taken by itself.
fn parse_alone(flags: &clap::Command, argument: OsString) -> Option<clap::Error> {
    let error = flags.clone().try_get_matches_from(["train".into(), argument]).err()?;
    (error.kind() != ErrorKind::MissingRequiredArgument).then_some(error)
}

fn suggestion(flags: &clap::Command, key: &str) -> String {
    let similar = parse_alone(flags, format!("--{key}").into())
        .and_then(|error| error.get(ContextKind::SuggestedArg).cloned());
    similar.map_or(FLAGS_HELP.to_owned(), |flag| {
        format!("did you mean `{}`?", flag.to_string().trim_start_matches('-').replace('-', "_"))
    })
}

/// The first paragraph of clap's message, on one line.
fn summary(error: &clap::Error) -> String {
    let message = error.to_string();
    Vec::from_iter(
        message
            .trim_start_matches("error: ")
            .lines()
            .take_while(|line| !line.is_empty())
            .map(str::trim),
    )
    .join(" ")
}

fn refusal(place: &str, problem: &str, remedy: &str) -> Usage {
    Usage(format!("{place}: {problem}\nhelp: {remedy}"))
}
