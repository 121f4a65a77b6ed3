//! A TOML job file. Its keys are the flags, so it is read by turning it into them.

use std::any::TypeId;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::error::{ContextKind, ErrorKind};
use clap::parser::ValueSource;
use clap::{Arg, Args, CommandFactory, Parser};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::{Spanned, Value};

use super::Train;
use super::task::Section;
use crate::Cli;
use crate::commands::Command;
use crate::failure::Usage;
use crate::options::reading::EncodingArg;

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
    &["labels", "label_map"],
];
/// These lie within `data_dir`, if there is one.
const DATA_FILES: [&str; 3] = ["train", "dev", "test"];

type Keys = BTreeMap<String, Spanned<Value>>;

#[derive(Deserialize)]
struct Sections {
    #[serde(default)]
    tasks: BTreeMap<String, Keys>,
}

/// This process's command, with what it leaves unsaid taken from the job file at `path`, and the file's tasks.
pub fn merge(path: &Path, encoding: EncodingArg) -> Result<(Train, Vec<(String, Section)>)> {
    let mut arguments = Vec::from_iter(std::env::args_os());
    let matches = Cli::command().try_get_matches_from(&arguments)?;
    let (_, given) = matches.subcommand().expect("the command is `train`");
    let is_given = |id: &str| given.value_source(id) == Some(ValueSource::CommandLine);

    let file = JobFile { path, text: encoding.input(path).read_to_string()? };
    let (mut keys, Sections { tasks }) = (file.parse::<Keys>()?, file.parse()?);
    keys.remove("tasks");
    let flags = Train::augment_args(clap::Command::new("train"));
    let settings = file.settings(keys, &flags)?;
    let has_data_dir =
        is_given("data_dir") || settings.iter().any(|setting| setting.id() == "data_dir");
    let as_flags = |setting: &Setting<'_>| {
        let folder =
            path.parent().filter(|_| !(has_data_dir && DATA_FILES.contains(&setting.id())));
        setting.arguments(folder.unwrap_or(Path::new("")))
    };
    let refuse =
        |error: clap::Error| refusal(&path.display().to_string(), &summary(&error), FLAGS_HELP);
    for setting in &settings {
        let id = setting.id();
        let rivals = RIVALS.iter().find(|group| group.contains(&id)).copied().unwrap_or_default();
        if !is_given(id) && !rivals.iter().any(|rival| is_given(rival)) {
            arguments.extend(as_flags(setting));
        }
    }
    let Command::Train(train) = Cli::try_parse_from(arguments).map_err(refuse)?.command else {
        unreachable!("the command is still `train`")
    };

    let (mut tasks, flags, mut sections) = (Vec::from_iter(tasks), Section::command(), Vec::new());
    tasks.sort_by_key(|(_, keys)| keys.values().map(|value| value.span().start).min());
    for (name, keys) in tasks {
        if let Some(key) =
            ["task", "train"].into_iter().find(|&key| !keys.keys().any(|own| own.starts_with(key)))
        {
            let problem = format!("[tasks.{name}] has no `{key}`");
            return Err(refusal(
                &path.display().to_string(),
                &problem,
                "give each task a `task` and a `train`",
            )
            .into());
        }
        let settings = file.settings(keys, &flags)?;
        let arguments = ["task".into()].into_iter().chain(settings.iter().flat_map(as_flags));
        sections.push((name, Section::try_parse_from(arguments).map_err(refuse)?));
    }
    Ok((*train, sections))
}

const FLAGS_HELP: &str = "the keys and their values are those of `diptych train --help`; a task's section has its \
     data and head flags, `ratio`, `auxiliary`, `reference` and `batch_size`";

struct Setting<'a> {
    arg: &'a Arg,
    /// Only `labels` has several.
    values: Vec<String>,
}

impl Setting<'_> {
    fn id(&self) -> &str {
        self.arg.get_id().as_str()
    }

    /// The setting as flags. A relative path starts from `folder`.
    fn arguments(&self, folder: &Path) -> Vec<OsString> {
        self.values.iter().map(|value| self.argument(value, folder)).collect()
    }

    fn argument(&self, value: &str, folder: &Path) -> OsString {
        let mut argument =
            OsString::from(self.arg.get_long().map_or(String::new(), |long| format!("--{long}=")));
        let is_path = self.arg.get_value_parser().type_id() == TypeId::of::<PathBuf>()
            && !["", "-"].contains(&value);
        // No shell has expanded this path.
        let in_home =
            value.strip_prefix("~/").and_then(|rest| Some(std::env::home_dir()?.join(rest)));
        let path = in_home.unwrap_or_else(|| folder.join(value));
        // A model that is no file is a name or a URL.
        if is_path && (self.id() != "model" || path.exists()) {
            argument.push(path);
        } else {
            argument.push(value);
        }
        argument
    }
}

struct JobFile<'p> {
    path: &'p Path,
    text: String,
}

impl JobFile<'_> {
    fn place(&self, offset: usize) -> String {
        let line = 1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count();
        format!("{}, line {line}", self.path.display())
    }

    fn parse<T: DeserializeOwned>(&self) -> Result<T, Usage> {
        toml::from_str(&self.text).map_err(|error| {
            let remedy = "write a `key = value` a line, with text in quotes (single ones around backslashes)";
            refusal(&self.place(error.span().unwrap_or_default().start), error.message().trim_end(), remedy)
        })
    }

    fn settings<'a>(&self, keys: Keys, flags: &'a clap::Command) -> Result<Vec<Setting<'a>>> {
        let mut settings: Vec<Setting<'_>> = Vec::new();
        for (key, value) in keys {
            let place = self.place(value.span().start);
            let spell = |value: Value| match value {
                Value::String(text) => Ok(text),
                Value::Table(_) | Value::Array(_) => {
                    let remedy = "only `labels` is a list, and only [tasks.NAME] a section";
                    Err(refusal(&place, &format!("`{key}` is not a single value"), remedy))
                }
                value => Ok(value.to_string()),
            };
            let values = match value.into_inner() {
                Value::Array(names) if key == "labels" => {
                    names.into_iter().map(spell).collect::<Result<_, _>>()?
                }
                value => vec![spell(value)?],
            };
            let has_key = |arg: &&Arg| {
                arg.get_id() == key.as_str()
                    || arg.get_long() == Some(&key)
                    || arg.get_all_aliases().unwrap_or_default().contains(&&*key)
            };
            let Some(arg) =
                flags.get_arguments().find(has_key).filter(|arg| arg.get_id() != "config")
            else {
                return Err(refusal(
                    &place,
                    &format!("there is no setting `{key}`"),
                    &suggestion(flags, &key),
                )
                .into());
            };
            let setting = Setting { arg, values };
            if settings.iter().any(|earlier| earlier.id() == setting.id()) {
                let problem = format!("`{}` is set twice, under two names", setting.id());
                return Err(refusal(&place, &problem, "keep one").into());
            } else if let Some(error) = setting
                .arguments(Path::new(""))
                .into_iter()
                .find_map(|flag| parse_alone(flags, flag))
            {
                return Err(refusal(&place, &summary(&error), FLAGS_HELP).into());
            }
            settings.push(setting);
        }
        Ok(settings)
    }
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
