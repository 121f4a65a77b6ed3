//! The declaration of one setting.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::path::PathBuf;
use std::str::FromStr;

/// A key of a job file, which is also a flag of `diptych train`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Setting {
    /// Its name, such as `batch_size`.
    pub name: &'static str,
    /// Its other spellings: with dashes, and those of Hugging Face's training scripts.
    pub aliases: Vec<String>,
    /// What it does, in whole sentences.
    pub help: &'static str,
    /// The heading that it is listed under.
    pub group: &'static str,
    /// Whether a list of the settings should show it. Those that exist for compatibility are left out.
    pub is_listed: bool,
    /// What its value is.
    pub value: ValueKind,
    /// The tasks that take it, or nothing if all do.
    pub tasks: &'static [&'static str],
}

/// What a [`Setting`]'s value is. A string here is its placeholder in a help text, such as `FILE`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ValueKind {
    /// `true`, `t`, `yes`, `y` or `1`, or else `false`, `f`, `no`, `n` or `0`, in either case.
    Switch,
    /// A number or a name.
    Text(&'static str),
    /// A path. In a job file, a relative one starts from the file's folder.
    Path(&'static str),
    /// Several names, given one by one or with commas between them.
    List(&'static str),
    /// One of these names.
    OneOf(Vec<&'static str>),
}

/// How a setting bears on another. In each case, giving one as a flag drops the other from a job file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Relation {
    /// If both are given, the other has no effect.
    Overrides,
    /// Giving both by name is an error. Where both are set in Rust, the other has no effect.
    Excludes,
    /// Only some of their values conflict, and a later check refuses those.
    Contradicts,
}

/// Parses the texts that were given for a setting. `None` leaves it unset.
type Parse<V> = Box<dyn Fn(&[OsString]) -> Result<Option<V>, String>>;
type Assign<T> = Box<dyn Fn(&mut T, &[OsString]) -> Result<(), String>>;

/// A setting whose value is a `V`, before it has a name and a field.
#[must_use]
pub struct Key<V> {
    value: ValueKind,
    parse: Parse<V>,
    aliases: &'static [&'static str],
    tasks: &'static [&'static str],
    is_listed: bool,
    relations: Vec<(Relation, &'static str)>,
    may_change: bool,
}

/// A setting that is stored in a `T`.
pub struct Field<T> {
    /// What users are told of it.
    pub setting: Setting,
    pub(crate) relations: Vec<(Relation, &'static str)>,
    /// Whether a job may resume with another value, since it changes no more than the rounding.
    pub(crate) may_change: bool,
    pub(super) assign: Assign<T>,
}

impl<V: 'static> Key<V> {
    fn new(value: ValueKind, parse: Parse<V>) -> Self {
        let (aliases, tasks, relations) = Default::default();
        Self { value, parse, aliases, tasks, is_listed: true, relations, may_change: false }
    }

    /// A key with one value, which `parse` reads from UTF-8 text.
    pub fn parsed<E: Display>(
        value: ValueKind,
        parse: impl Fn(&str) -> Result<Option<V>, E> + 'static,
    ) -> Self {
        let parse = move |text: &OsStr| parse(utf8(text)?).map_err(|cause| cause.to_string());
        Self::new(value, Box::new(move |texts| texts.last().map_or(Ok(None), |text| parse(text))))
    }

    /// A number or a name.
    pub fn text(placeholder: &'static str) -> Self
    where
        V: FromStr<Err: Display>,
    {
        Self::parsed(ValueKind::Text(placeholder), |text| text.parse().map(Some))
    }

    /// One of these values, by its name.
    pub fn one_of(choices: impl IntoIterator<Item = (&'static str, V)>) -> Self
    where
        V: Copy,
    {
        let (names, values): (Vec<_>, Vec<V>) = choices.into_iter().unzip();
        Self::parsed(ValueKind::OneOf(names.clone()), move |text| {
            let found = names.iter().position(|name| *name == text).map(|at| Some(values[at]));
            found.ok_or_else(|| format!("the possible values are {}", names.join(", ")))
        })
    }

    /// Gives it other names, each of which may be spelled with dashes too.
    pub fn aliases(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// Restricts it to these tasks.
    pub fn tasks(self, tasks: &'static [&'static str]) -> Self {
        Self { tasks, ..self }
    }

    /// Leaves it out of the help.
    pub fn unlisted(self) -> Self {
        Self { is_listed: false, ..self }
    }

    /// Says how it bears on the setting called `other`.
    pub fn related(mut self, relation: Relation, other: &'static str) -> Self {
        self.relations.push((relation, other));
        self
    }

    /// Lets a job resume with another value.
    pub(crate) fn may_change(self) -> Self {
        Self { may_change: true, ..self }
    }

    /// Names it, and says where its value goes.
    pub fn field<T: 'static>(
        self,
        [name, group, help]: [&'static str; 3],
        store: fn(&mut T, V),
    ) -> Field<T> {
        let Self { value, parse, aliases, tasks, is_listed, relations, may_change } = self;
        let names = [&name].into_iter().chain(aliases);
        let mut aliases = Vec::from_iter(names.flat_map(|n| [n.to_string(), n.replace('_', "-")]));
        aliases.dedup();
        aliases.remove(0);
        let setting = Setting { name, aliases, help: help.trim(), group, is_listed, value, tasks };
        let assign: Assign<T> = Box::new(move |target, texts| {
            parse(texts).map(|value| value.into_iter().for_each(|value| store(target, value)))
        });
        Field { setting, relations, may_change, assign }
    }
}

impl Key<bool> {
    /// `true` or `false`, in any of the spellings that Hugging Face's scripts accept.
    pub fn switch() -> Self {
        Self::parsed(ValueKind::Switch, |text| match text.to_lowercase().as_str() {
            "true" | "t" | "yes" | "y" | "1" => Ok(Some(true)),
            "false" | "f" | "no" | "n" | "0" => Ok(Some(false)),
            _ => Err("expected true or false"),
        })
    }
}

impl Key<PathBuf> {
    /// A path, which need not be UTF-8.
    pub fn path(placeholder: &'static str) -> Self {
        let parse = |texts: &[OsString]| match texts.last() {
            Some(text) if text.is_empty() => Err("a path cannot be empty".to_owned()),
            text => Ok(text.map(PathBuf::from)),
        };
        Self::new(ValueKind::Path(placeholder), Box::new(parse))
    }
}

impl Key<Vec<PathBuf>> {
    /// Several paths or handles, which are given one by one.
    pub fn paths(placeholder: &'static str) -> Self {
        let parse = |texts: &[OsString]| match texts.iter().any(|text| text.is_empty()) {
            true => Err("a path cannot be empty".to_owned()),
            false => Ok((!texts.is_empty()).then(|| texts.iter().map(PathBuf::from).collect())),
        };
        Self::new(ValueKind::List(placeholder), Box::new(parse))
    }
}

impl Key<Vec<String>> {
    /// Several names. They may hold commas only where they are given one by one.
    pub fn list(placeholder: &'static str) -> Self {
        let parse = |texts: &[OsString]| match texts {
            [] => Ok(None),
            [all] => Ok(Some(utf8(all)?.split(',').map(|name| name.trim().to_owned()).collect())),
            _ => texts.iter().map(|text| utf8(text).map(|name| Some(name.to_owned()))).collect(),
        };
        Self::new(ValueKind::List(placeholder), Box::new(parse))
    }
}

impl Key<Vec<usize>> {
    /// Several whole numbers, given one by one or with commas between them.
    pub fn numbers(placeholder: &'static str) -> Self {
        let parse = |texts: &[OsString]| {
            let texts = texts.iter().map(|text| utf8(text)).collect::<Result<Vec<_>, _>>()?;
            let numbers =
                texts.iter().flat_map(|text| text.split(',')).map(|number| number.trim().parse());
            let numbers = numbers
                .collect::<Result<Vec<_>, _>>()
                .map_err(|_| "expected whole numbers with commas between them")?;
            Ok((!numbers.is_empty()).then_some(numbers))
        };
        Self::new(ValueKind::List(placeholder), Box::new(parse))
    }
}

impl<T: 'static> Field<T> {
    /// The same setting, for a struct of which the `T` is one `part`.
    pub fn within<U: 'static>(self, part: fn(&mut U) -> &mut T) -> Field<U> {
        let Self { setting, relations, may_change, assign } = self;
        let assign: Assign<U> = Box::new(move |whole, texts| assign(part(whole), texts));
        Field { setting, relations, may_change, assign }
    }
}

fn utf8(text: &OsStr) -> Result<&str, String> {
    text.to_str().ok_or_else(|| "it is not UTF-8".to_owned())
}
