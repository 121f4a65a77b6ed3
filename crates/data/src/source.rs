//! Data that can be read more than once: a file, or a program's own records.

use std::fmt;
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use crate::error::{Place, Problem, Result};
use crate::input::Input;

/// A task's data: a file, or records that are in memory. Paths convert into it.
///
/// ```
/// use diptych_data::DataSource;
/// use serde_json::json;
///
/// let tickets = [("My card was charged twice.", "billing"), ("The app will not start.", "bug")];
/// let records = tickets.map(|(text, label)| json!({"text": text, "label": label}));
/// let source = DataSource::records("tickets", records)?;
/// # Ok::<(), diptych_data::Error>(())
/// ```
#[derive(Clone)]
pub struct DataSource {
    name: PathBuf,
    /// What a file of this name would hold, if the data is in memory.
    bytes: Option<Arc<[u8]>>,
}

impl DataSource {
    /// A copy of `records`, which are read as the lines of a JSON Lines file would be. Each is a struct or a map with
    /// the fields that such a file has, or a string, which is its `text`. The fields of a tuple are called 1, 2 and so on.
    ///
    /// Messages call the data `name`, and a record's line is its number from 1.
    pub fn records(name: &str, records: impl IntoIterator<Item: Serialize>) -> Result<Self> {
        let (name, mut bytes) = (format!("{name} (in memory)"), Vec::new());
        for (record, line) in records.into_iter().zip(1..) {
            let refuse = |problem: String| {
                Place::line(&name, line)
                    .ambiguous(problem, "give a struct, a map, a tuple or a string")
            };
            // By way of text, so that an f32 keeps its own shortest spelling.
            let text = serde_json::to_string(&record).and_then(|text| serde_json::from_str(&text));
            let record = match text.map_err(|cause| refuse(cause.to_string()))? {
                Value::String(text) => json!({"text": text}),
                Value::Array(items) => (1..).map(|at: usize| at.to_string()).zip(items).collect(),
                object @ Value::Object(_) => object,
                other => return Err(refuse(format!("`{other}` is not a record"))),
            };
            bytes.extend(format!("{record}\n").into_bytes());
        }
        Ok(Self { name: name.into(), bytes: Some(bytes.into()) })
    }

    /// The file's path, unless the data is in memory.
    pub fn path(&self) -> Option<&Path> {
        self.bytes.is_none().then_some(&self.name)
    }

    /// Starts to read it.
    pub fn input(&self) -> Input {
        match &self.bytes {
            Some(bytes) => {
                Input::reader(self.name.to_string_lossy(), Cursor::new(Arc::clone(bytes)))
            }
            None => Input::new(&self.name),
        }
    }

    /// The same data, in memory if it comes from a pipe, which can be read only once.
    #[doc(hidden)]
    pub fn repeatable(&self) -> Result<Self> {
        let mut bytes = Vec::new();
        let read = match self.path() {
            Some(path) if path == Path::new("-") => io::stdin().read_to_end(&mut bytes),
            Some(path) if self.input().is_live() && !path.is_dir() => {
                std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes))
            }
            _ => return Ok(self.clone()),
        };
        let name = self.input().name().to_owned();
        read.map_err(|cause| Place::file(&name).error(Problem::Io(cause)))?;
        Ok(Self { name: name.into(), bytes: Some(bytes.into()) })
    }
}

impl<P: Into<PathBuf>> From<P> for DataSource {
    fn from(path: P) -> Self {
        Self { name: path.into(), bytes: None }
    }
}

impl fmt::Debug for DataSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}
