//! Rebuilds the objects that a model's call reads, as Python's loader does: variables, constants, assets and tables.

use std::collections::HashMap;
use std::error::Error;
use std::path::Path;

use diptych_formats::checkpoint::{Checkpoint, TrackableObjectGraph};
use diptych_formats::saved_model::{
    ASSETS, Attr, AttrList, AttrValue, CHECKPOINT_PREFIX, ObjectKind, SavedObject,
    SavedObjectGraph, SavedVariable,
};
use prost::Message;
use tensorflow::{
    ImportGraphDefOptions, Operation, OperationDescription, Output, Session, SessionOptions,
    SessionRunArgs, Tensor,
};

use super::entry::{Entry, Port};
use super::file::ModelFile;
use super::trace::{inference_trace, traces_of};
use crate::builder::Builder;

/// Keeps the saved graph's names apart from ours.
const PREFIX: &str = "saved";

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

/// A session in which the root object can be called.
pub(super) fn load_call(
    file: &ModelFile,
    dir: &Path,
    options: &SessionOptions,
) -> Result<Entry, String> {
    let objects = file.meta_graph.object_graph_def.as_ref().ok_or("it cannot be called")?;
    let trace = inference_trace(objects)?;
    let load = || -> Result<Entry> {
        let mut loader = Loader::new(file, objects, dir)?;
        let mut inputs = Vec::new();
        for (name, dtype) in trace.inputs {
            let placeholder = loader
                .builder
                .operation("Placeholder", &[], |op| set(op, "dtype", Attr::Type(dtype)))?;
            inputs.push(Port { name, dtype, tensor: placeholder.into() });
        }
        let mut arguments = Vec::from_iter(inputs.iter().map(|port| port.tensor.clone()));
        if trace.takes_training {
            arguments.push(loader.builder.constant(Tensor::from(false))?);
        }
        let call = loader.call(trace.function, arguments)?;
        if call.num_outputs() != trace.outputs.len() {
            return Err("its results are not those that it declares".into());
        }
        let port = |((name, dtype), index)| Port {
            name,
            dtype,
            tensor: Output { operation: call.clone(), index },
        };
        let outputs = trace.outputs.into_iter().zip(0..).map(port).collect();

        let session = Session::new(options, &loader.builder.graph)?;
        // A table may be filled from a variable, or from an earlier table.
        let stages = [&loader.restores[..]].into_iter().chain(loader.initializers.chunks(1));
        for stage in stages.filter(|stage| !stage.is_empty()) {
            let mut run = SessionRunArgs::new();
            stage.iter().for_each(|operation| run.add_target(operation));
            session.run(&mut run)?;
        }
        Ok(Entry { session, inputs, outputs })
    };
    load().map_err(|cause| format!("its call does not load: {cause}"))
}

struct Loader<'a> {
    file: &'a ModelFile,
    objects: &'a SavedObjectGraph,
    /// The checkpoint's view of the same objects, under the same numbers.
    saved: TrackableObjectGraph,
    dir: &'a Path,
    builder: Builder,
    /// `None` while an object is being built.
    tensors: HashMap<i32, Option<Output>>,
    restores: Vec<Operation>,
    initializers: Vec<Operation>,
}

impl<'a> Loader<'a> {
    fn new(file: &'a ModelFile, objects: &'a SavedObjectGraph, dir: &'a Path) -> Result<Self> {
        let saved =
            Checkpoint::open(&dir.join(CHECKPOINT_PREFIX))?.object_graph()?.unwrap_or_default();
        let (mut builder, mut options) = (Builder::default(), ImportGraphDefOptions::new());
        options.set_prefix(PREFIX)?;
        builder.graph.import_graph_def(&file.graph_bytes, &options)?;
        let (tensors, restores, initializers) = Default::default();
        Ok(Self { file, objects, saved, dir, builder, tensors, restores, initializers })
    }

    /// Calls a concrete function on `arguments`, and on the objects that it captured.
    fn call(&mut self, function: &str, mut arguments: Vec<Output>) -> Result<Operation> {
        let absent = || format!("the function {function} is missing");
        let signature =
            self.file.function(function).and_then(|function| function.signature.as_ref());
        let (signature, concrete) =
            signature.zip(self.objects.concrete_functions.get(function)).ok_or_else(absent)?;
        for &id in &concrete.bound_inputs {
            arguments.push(self.tensor(id)?);
        }
        let r#type = signature.output_arg.iter().map(|result| result.r#type).collect();
        Ok(self.builder.operation("StatefulPartitionedCall", &[], |op| {
            op.add_input_list(&arguments);
            op.set_attr_func_name("f", function)?;
            set(op, "Tout", Attr::List(AttrList { r#type, ..AttrList::default() }))
        })?)
    }

    /// The tensor that stands for the object `id` as a function's argument.
    fn tensor(&mut self, id: i32) -> Result<Output> {
        if let Some(known) = self.tensors.get(&id) {
            return Ok(known.clone().ok_or("an object is made from itself")?);
        }
        self.tensors.insert(id, None);
        let object = self.object(id)?;
        let tensor = match &object.kind {
            Some(ObjectKind::Variable(variable)) => self.variable(id, variable)?,
            Some(ObjectKind::Constant(constant)) => self
                .builder
                .graph
                .operation_by_name_required(&format!("{PREFIX}/{}", constant.operation))?
                .into(),
            Some(ObjectKind::Asset(asset)) => {
                let file = self
                    .file
                    .meta_graph
                    .asset_file_def
                    .get(usize::try_from(asset.asset_file_def_index)?);
                self.path(&format!("{ASSETS}/{}", file.ok_or("an asset is not listed")?.filename))?
            }
            Some(ObjectKind::Resource(_)) => return self.resource(id, object),
            _ => return Err("it captures an object of an unknown kind".into()),
        };
        self.tensors.insert(id, Some(tensor.clone()));
        Ok(tensor)
    }

    fn variable(&mut self, id: i32, variable: &SavedVariable) -> Result<Output> {
        let saved = self.saved.nodes.get(usize::try_from(id)?).and_then(|object| object.variable());
        let key = saved
            .ok_or_else(|| format!("the checkpoint lacks {}", variable.name))?
            .checkpoint_key
            .clone();
        let prefix = self.path(CHECKPOINT_PREFIX)?;
        let (builder, dtype) = (&mut self.builder, variable.dtype);
        let keys = builder.constant(Tensor::new(&[1]).with_values(&[key])?)?;
        let whole = builder.constant(Tensor::new(&[1]).with_values(&[String::new()])?)?;
        let value = builder.operation("RestoreV2", &[&prefix, &keys, &whole], |op| {
            set(op, "dtypes", Attr::List(AttrList { r#type: vec![dtype], ..AttrList::default() }))
        })?;
        let name = builder.fresh_name("variable");
        let handle = Output::from(builder.operation("VarHandleOp", &[], |op| {
            op.set_attr_string("shared_name", &name)?;
            set(op, "dtype", Attr::Type(dtype))?;
            set(op, "shape", Attr::Shape(variable.shape.clone().unwrap_or_default()))
        })?);
        self.restores.push(builder.after("AssignVariableOp", &[&handle, &value.into()], &[])?);
        Ok(handle)
    }

    /// A table or a tokenizer's model, which has one function to make it and one to fill it.
    fn resource(&mut self, id: i32, object: &'a SavedObject) -> Result<Output> {
        if self
            .saved
            .nodes
            .get(usize::try_from(id)?)
            .is_some_and(|saved| !saved.attributes.is_empty())
        {
            return Err("it has a table whose entries are in the checkpoint".into());
        }
        let create = self.method(object, "_create_resource").ok_or("a resource cannot be made")?;
        let create = self.call(create, Vec::new())?;
        if create.num_outputs() != 1 {
            return Err("a resource has no handle".into());
        }
        let handle = Output::from(create);
        self.tensors.insert(id, Some(handle.clone()));
        if let Some(initialize) = self.method(object, "_initialize") {
            let initializer = self.call(initialize, Vec::new())?;
            self.initializers.push(initializer);
        }
        Ok(handle)
    }

    fn method(&self, object: &SavedObject, name: &str) -> Option<&'a str> {
        let child = object.children.iter().find(|child| child.local_name == name)?;
        traces_of(self.object(child.node_id).ok()?).0.first().map(String::as_str)
    }

    fn object(&self, id: i32) -> Result<&'a SavedObject> {
        Ok(self.objects.nodes.get(usize::try_from(id)?).ok_or("an object is missing")?)
    }

    /// The path of one of the model's files, as a constant.
    fn path(&mut self, file: &str) -> Result<Output> {
        let path = std::path::absolute(self.dir.join(file))?;
        let path = path.to_str().ok_or("its path is not UTF-8")?;
        Ok(self.builder.constant(Tensor::from(path.to_owned()))?)
    }
}

fn set(
    operation: &mut OperationDescription<'_>,
    name: &str,
    value: Attr,
) -> tensorflow::Result<()> {
    operation.set_attr_value_proto(name, &AttrValue::from(value).encode_to_vec())
}
