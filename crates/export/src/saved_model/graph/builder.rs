//! Gathers a SavedModel's objects and functions, and writes its files.

use std::path::{Path, PathBuf};

use diptych_artifact::{AtomicFile, Error};
use diptych_formats::checkpoint::{
    CheckpointWriter, ObjectReference, SerializedTensor, TrackableObject, TrackableObjectGraph,
    VARIABLE_VALUE,
};
use diptych_formats::saved_model::{
    ASSETS, CHECKPOINT_PREFIX, DataType, FunctionDef, FunctionDefLibrary, GRAPH_FILE, GraphDef,
    Message, MetaGraphDef, MetaInfoDef, ObjectKind, SERVE_TAG, SavedAsset,
    SavedBareConcreteFunction, SavedFunction, SavedModel, SavedObject, SavedObjectGraph,
    SavedResource, SavedUserObject, SavedVariable, TensorShapeProto, VersionDef,
};

use super::parameters::{Parameter, function_spec};
use super::session::{Session, hash_table, sentence_piece};
use super::{Call, Nest, Nodes, Object, Resource, Tensors, Trace, trace};

/// The graph version of TensorFlow 2.10, which has every operation and attribute that is written.
const GRAPH_VERSION: VersionDef = VersionDef { producer: 1205, min_consumer: 12 };

/// The object that loading gives.
pub const ROOT: Object = 0;

pub struct Builder {
    dir: PathBuf,
    checkpoint: CheckpointWriter,
    /// Each variable, with its key in the checkpoint.
    variables: Vec<(Resource, String)>,
    objects: SavedObjectGraph,
    library: Vec<FunctionDef>,
    session: Session,
    signatures: Object,
}

impl Builder {
    pub fn create(dir: &Path) -> Result<Self, Error> {
        let mut builder = Self {
            dir: dir.to_owned(),
            checkpoint: CheckpointWriter::create(&dir.join(CHECKPOINT_PREFIX))
                .map_err(Error::io("create", dir))?,
            variables: Vec::new(),
            objects: SavedObjectGraph::default(),
            library: Vec::new(),
            session: Session::default(),
            signatures: ROOT,
        };
        builder.user_object("_generic_user_object");
        builder.signatures = builder.user_object("signature_map");
        builder.attach(ROOT, "signatures", builder.signatures);
        Ok(builder)
    }

    /// Makes `child` the attribute or the entry `name` of `parent`.
    pub fn attach(&mut self, parent: Object, name: &str, child: Object) {
        let reference = ObjectReference { node_id: child, local_name: name.to_owned() };
        self.objects.nodes[parent as usize].children.push(reference);
    }

    /// Adds an object that has only the attributes that are attached to it.
    pub fn module(&mut self, parent: Object, name: &str) -> Object {
        self.user_child(parent, name, "_generic_user_object")
    }

    pub fn dict(&mut self, parent: Object, name: &str) -> Object {
        self.user_child(parent, name, "trackable_dict_wrapper")
    }

    /// Gives `object` the three lists of TF Hub's reusable models.
    pub fn make_reusable(&mut self, object: Object, trainable: &[Resource]) {
        for (name, items) in [
            ("variables", trainable),
            ("trainable_variables", trainable),
            ("regularization_losses", &[]),
        ] {
            let list = self.user_child(object, name, "trackable_list_wrapper");
            for (index, item) in items.iter().enumerate() {
                self.attach(list, &index.to_string(), item.object);
            }
        }
    }

    /// Adds a trainable variable, which the caller must attach.
    pub fn variable(
        &mut self,
        name: &str,
        shape: &[usize],
        values: &[f32],
    ) -> Result<Resource, Error> {
        let (variable, key) = self.declare_variable(name, DataType::Float, shape);
        self.checkpoint.add_f32(&key, shape, values).map_err(Error::io("write", &self.dir))?;
        Ok(variable)
    }

    /// Adds a variable of the root that holds a setting.
    pub fn flag(&mut self, name: &str, value: bool) -> Result<(), Error> {
        let (variable, key) = self.declare_variable(name, DataType::Bool, &[]);
        self.attach(ROOT, name, variable.object);
        self.checkpoint.add_bool(&key, value).map_err(Error::io("write", &self.dir))
    }

    /// Adds a file, as the root's attribute `name`.
    pub fn asset(&mut self, name: &str, filename: &str, content: &[u8]) -> Result<(), Error> {
        let asset_file_def_index = self.session.asset(filename) as i32;
        let asset = self.add(ObjectKind::Asset(SavedAsset { asset_file_def_index }));
        self.attach(ROOT, name, asset);
        AtomicFile::save(self.dir.join(ASSETS).join(filename), content)
    }

    /// Adds a table from `keys` to `values`, as the root's attribute `name`.
    pub fn table(&mut self, name: &str, keys: &[String], values: &[i32]) -> Resource {
        let object = self.add(ObjectKind::Resource(SavedResource {}));
        let table = Resource { object, name: name.to_owned(), holds: None };
        let create = self.trace("create_table", |nodes| {
            let handle = hash_table(nodes, name).output("table_handle", DataType::Resource);
            Call { arguments: Vec::new(), result: Nest::Tensor(handle, Vec::new()) }
        });
        let fill = self.trace("fill_table", |nodes| {
            let (keys, values) = (
                nodes.strings(keys.iter().map(String::as_str)),
                nodes.ints(values).cast(DataType::Int64),
            );
            let node = nodes.op("LookupTableImportV2", &[nodes.capture(&table), keys, values]);
            node.set("Tin", keys.dtype).set("Tout", values.dtype).effect();
            Call { arguments: Vec::new(), result: Nest::Tensor(nodes.int(1), Vec::new()) }
        });
        self.session.table(&table, &fill);
        self.method(object, "_create_resource", &[], &[create]);
        self.method(object, "_initialize", &[], &[fill]);
        self.attach(ROOT, name, object);
        table
    }

    /// Adds TF Text's processor for a SentencePiece `file`, as the root's attribute `name`.
    pub fn sentence_piece(&mut self, name: &str, file: &[u8]) -> Resource {
        let object = self.add(ObjectKind::Resource(SavedResource {}));
        let processor = Resource { object, name: name.to_owned(), holds: None };
        let create = self.trace("create_processor", |nodes| {
            let handle = sentence_piece(nodes, name, file).output("handle", DataType::Resource);
            Call { arguments: Vec::new(), result: Nest::Tensor(handle, Vec::new()) }
        });
        self.session.sentence_piece(&processor, file);
        self.method(object, "_create_resource", &[], &[create]);
        self.attach(ROOT, name, object);
        processor
    }

    /// Adds a function to the library.
    pub fn trace(&mut self, name: &str, body: impl for<'n> FnOnce(&'n Nodes) -> Call<'n>) -> Trace {
        let nodes = Nodes::default();
        let Call { arguments, result } = body(&nodes);
        self.finish_trace(name, &nodes, (&arguments, &Tensors::new().into()), &result)
    }

    /// Gives `object` a method, which runs the first of `traces` that fits its arguments.
    pub fn method(
        &mut self,
        object: Object,
        name: &str,
        parameters: &[Parameter],
        traces: &[Trace],
    ) {
        let function = self.add(ObjectKind::Function(SavedFunction {
            concrete_functions: traces.iter().map(|trace| trace.name.clone()).collect(),
            function_spec: Some(function_spec(parameters, &[])),
        }));
        self.attach(object, name, function);
    }

    /// Adds a serving signature. `body` gives its inputs and its outputs.
    pub fn signature(
        &mut self,
        name: &str,
        body: impl for<'n> FnOnce(&'n Nodes) -> (Tensors<'n>, Tensors<'n>),
    ) {
        let nodes = Nodes::default();
        let (inputs, outputs) = body(&nodes);
        let trace = self.finish_trace(
            "signature",
            &nodes,
            (&[], &inputs.clone().into()),
            &outputs.clone().into(),
        );
        self.session.signature(name, &trace, &inputs, &outputs);
        let keywords = Vec::from_iter(inputs.into_keys());
        let function = self.add(ObjectKind::BareConcreteFunction(SavedBareConcreteFunction {
            concrete_function_name: trace.name,
            argument_keywords: keywords.iter().map(|&keyword| keyword.to_owned()).collect(),
            allowed_positional_arguments: (keywords.len() == 1).into(),
            function_spec: Some(function_spec(&[], &keywords)),
        }));
        self.attach(self.signatures, name, function);
    }

    pub fn finish(mut self) -> Result<(), Error> {
        let trackables = self.trackables();
        self.checkpoint.add_object_graph(&trackables).map_err(Error::io("write", &self.dir))?;
        self.checkpoint.finish().map_err(Error::io("write", &self.dir))?;

        let (meta_graph, node) = self.session.finish(&self.variables);
        let library = Some(FunctionDefLibrary { function: self.library });
        let meta_graph = MetaGraphDef {
            meta_info_def: Some(MetaInfoDef {
                tags: vec![SERVE_TAG.into()],
                stripped_default_attrs: true,
            }),
            graph_def: Some(GraphDef { node, library, versions: Some(GRAPH_VERSION) }),
            object_graph_def: Some(self.objects),
            ..meta_graph
        };
        let model = SavedModel { saved_model_schema_version: 1, meta_graphs: vec![meta_graph] };
        AtomicFile::save(self.dir.join(GRAPH_FILE), &model.encode_to_vec())
    }

    /// The checkpoint's own copy of the objects, which says where each variable's value is.
    fn trackables(&self) -> TrackableObjectGraph {
        let copy = |object: &SavedObject| TrackableObject {
            children: object.children.clone(),
            ..TrackableObject::default()
        };
        let mut nodes = Vec::from_iter(self.objects.nodes.iter().map(copy));
        for (variable, key) in &self.variables {
            let (full_name, checkpoint_key) = (variable.name.clone(), key.clone());
            nodes[variable.object as usize].attributes =
                vec![SerializedTensor { name: VARIABLE_VALUE.into(), full_name, checkpoint_key }];
        }
        TrackableObjectGraph { nodes }
    }

    fn finish_trace<'n>(
        &mut self,
        name: &str,
        nodes: &'n Nodes,
        arguments: (&[Nest<'n>], &Nest<'n>),
        result: &Nest<'n>,
    ) -> Trace {
        // The loader expects this form of name, and gives the function a new number.
        let name = format!("__inference_{name}_{}", self.library.len());
        let (trace, function, saved) = trace::finish(name, nodes, arguments, result);
        self.library.push(function);
        self.objects.concrete_functions.insert(trace.name.clone(), saved);
        trace
    }

    fn declare_variable(
        &mut self,
        name: &str,
        dtype: DataType,
        shape: &[usize],
    ) -> (Resource, String) {
        let shape = Vec::from_iter(shape.iter().map(|&size| size as i64));
        self.session.variable(name, dtype, &shape);
        let object = self.add(ObjectKind::Variable(SavedVariable {
            dtype: dtype.into(),
            shape: Some(TensorShapeProto::new(&shape)),
            trainable: dtype == DataType::Float,
            name: name.to_owned(),
        }));
        let variable = Resource { object, name: name.to_owned(), holds: Some((dtype, shape)) };
        let key = format!("variables/{}/.ATTRIBUTES/{VARIABLE_VALUE}", self.variables.len());
        self.variables.push((variable.clone(), key.clone()));
        (variable, key)
    }

    fn user_child(&mut self, parent: Object, name: &str, identifier: &str) -> Object {
        let child = self.user_object(identifier);
        self.attach(parent, name, child);
        child
    }

    fn user_object(&mut self, identifier: &str) -> Object {
        let version = Some(VersionDef { producer: 1, min_consumer: 1 });
        self.add(ObjectKind::UserObject(SavedUserObject {
            identifier: identifier.to_owned(),
            version,
        }))
    }

    fn add(&mut self, kind: ObjectKind) -> Object {
        self.objects.nodes.push(SavedObject { children: Vec::new(), kind: Some(kind) });
        self.objects.nodes.len() as Object - 1
    }
}
