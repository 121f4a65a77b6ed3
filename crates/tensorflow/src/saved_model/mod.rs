//! Runs other people's SavedModels as they are. Such a model is a program: the caller must trust it.
//!
//! The text API is the root object's `__call__`, so that is tried first: it is there when a signature is not, and it
//! keeps the output names that Keras's signatures lose. A model with no such call runs by its serving signature.

mod entry;
mod file;
mod objects;
mod trace;
mod value;

use std::path::{Path, PathBuf};

use diptych_error::ErrorKind;
use diptych_formats::saved_model::DataType;
use diptych_graph::EngineError;
use tensorflow::SessionRunArgs;

use crate::executor::check_gpus;
use crate::library::Library;
use crate::{TensorFlowOptions, failure};
use entry::{Entry, Port, load_signature};
use file::ModelFile;
pub use value::Value;

/// A loaded SavedModel, in inference mode.
pub struct SavedModelSession {
    dir: PathBuf,
    entry: Entry,
}

impl SavedModelSession {
    /// Loads the SavedModel in `dir` on the TensorFlow whose C library is the file `library`. Each of `op_libraries` is a
    /// library of custom operations, or a folder of them.
    pub fn open(
        library: &Path,
        options: &TensorFlowOptions,
        op_libraries: &[PathBuf],
        dir: &Path,
    ) -> Result<Self, EngineError> {
        let not_loaded = |cause: String| failure(format!("load {}", dir.display()), cause);
        let damaged = |cause| {
            not_loaded(cause)
                .with_help("name a whole SavedModel that Python's `hub.load` opens")
                .with_kind(ErrorKind::DamagedModel)
        };
        let file = ModelFile::read(dir).map_err(damaged)?;
        let library = Library::open(library)?;
        op_libraries.iter().try_for_each(|path| load_operations(library, path))?;
        let missing = file.missing_operations(&library.operations().map_err(not_loaded)?);
        if !missing.is_empty() {
            let cause =
                format!("it uses operations that are not registered: {}", missing.join(", "));
            return Err(not_loaded(cause).with_kind(ErrorKind::MissingRuntime).with_help(
                "load their library with --op-library (`op_library` in Rust); for TF Text, name the folder \
                 tensorflow_text/python/ops of the tensorflow-text package that has TensorFlow's version",
            ));
        }

        let session_options =
            options.saved_model_options().map_err(|status| not_loaded(status.to_string()))?;
        let entry = objects::load_call(&file, dir, &session_options)
            .or_else(|no_call| {
                load_signature(&file.meta_graph, dir, &session_options)
                    .map_err(|no_signature| format!("{no_call}; and {no_signature}"))
            })
            .map_err(damaged)?;
        if options.gpu {
            check_gpus(&entry.session, 1, &library.version)?;
            library.disable_tensor_float_32();
        }
        Ok(Self { dir: dir.to_owned(), entry })
    }

    /// Whether the model's one input is strings.
    pub fn takes_texts(&self) -> bool {
        matches!(&self.entry.inputs[..], [only] if only.dtype == DataType::String as i32)
    }

    /// The names of the inputs.
    pub fn inputs(&self) -> Vec<&str> {
        names(&self.entry.inputs)
    }

    /// The names of the outputs.
    pub fn outputs(&self) -> Vec<&str> {
        names(&self.entry.outputs)
    }

    /// Gives the `wanted` outputs. An output that is a list comes as several values of one name. If the model has
    /// one input and there is one value, their names need not match.
    pub fn run(
        &self,
        values: Vec<(String, Value)>,
        wanted: &[&str],
    ) -> Result<Vec<(String, Value)>, EngineError> {
        let Entry { session, inputs, outputs } = &self.entry;
        let failed = |cause: String| {
            failure(format!("run {}", self.dir.display()), cause)
                .with_help("check that the preprocessor and the sequence length are those that it was made for")
        };
        let is_sole = inputs.len() == 1 && values.len() == 1;
        let mut values = values;
        let mut feeds = Vec::new();
        for Port { name, dtype, tensor } in inputs {
            let index = values.iter().position(|(own, _)| is_sole || own == name);
            let (_, value) =
                values.remove(index.ok_or_else(|| failed(format!("there is no {name}")))?);
            feeds.push((tensor, value.widened_to(*dtype)));
        }
        let mut run = SessionRunArgs::new();
        feeds.iter().for_each(|(tensor, value)| value.feed(tensor, &mut run));
        let fetched = outputs.iter().filter(|port| wanted.contains(&port.name.as_str()));
        let tokens = Vec::from_iter(
            fetched
                .map(|port| (port, run.request_fetch(&port.tensor.operation, port.tensor.index))),
        );
        session.run(&mut run).map_err(|status| failed(status.to_string()))?;
        let fetch = |(port, token): (&Port, _)| {
            let value = Value::fetch(&mut run, token, port.dtype);
            Ok((
                port.name.clone(),
                value.map_err(|cause| failed(format!("{}: {cause}", port.name)))?,
            ))
        };
        tokens.into_iter().map(fetch).collect()
    }
}

fn names(ports: &[Port]) -> Vec<&str> {
    let mut names = Vec::from_iter(ports.iter().map(|port| port.name.as_str()));
    names.dedup();
    names
}

fn load_operations(library: &Library, path: &Path) -> Result<(), EngineError> {
    let unusable = |path: &Path, cause: String| {
        failure(format!("load the operations in {}", path.display()), cause)
            .with_kind(ErrorKind::MissingRuntime)
            .with_help(format!(
                "name a library that was built for TensorFlow {}, or a folder of them",
                library.version
            ))
    };
    let list = || {
        // The loader would search its own path for a bare name.
        let path = path.canonicalize()?;
        if !path.is_dir() {
            return Ok(vec![path]);
        }
        let mut files =
            path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
        files.retain(|file| {
            file.extension().is_some_and(|end| end == "so" || end == "dylib" || end == "dll")
        });
        files.sort();
        Ok(files)
    };
    let files = list().map_err(|cause: std::io::Error| unusable(path, cause.to_string()))?;
    if files.is_empty() {
        return Err(unusable(path, "the folder holds no library".into()));
    }
    files
        .iter()
        .try_for_each(|file| library.load_operations(file).map_err(|cause| unusable(file, cause)))
}
