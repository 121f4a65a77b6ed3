//! The graph that TensorFlow Serving and the C API run.

use std::collections::BTreeMap;

use diptych_formats::saved_model::{
    AssetFileDef, Attr, DataType, INIT_SIGNATURE, MetaGraphDef, NameAttrList, NodeDef,
    SENTENCE_PIECE_OP, SaverDef, SignatureDef, TensorInfo, TensorShapeProto,
};

use super::nodes::{Node, types_of};
use super::{Nodes, Resource, Tensors, Trace, Value};

const PREDICT_METHOD: &str = "tensorflow/serving/predict";
const BUNDLE_FORMAT: i32 = 2;
const SCALAR: &[i64] = &[];

pub(super) struct Session {
    nodes: Nodes,
    /// The signatures and assets so far.
    meta_graph: MetaGraphDef,
    /// The nodes that fill tables.
    initializers: Vec<String>,
}

impl Default for Session {
    fn default() -> Self {
        Self {
            nodes: Nodes::session(),
            meta_graph: MetaGraphDef::default(),
            initializers: Vec::new(),
        }
    }
}

impl Session {
    pub fn variable(&self, name: &str, dtype: DataType, shape: &[i64]) {
        let node = self.nodes.op("VarHandleOp", &[]).named(name).set("shared_name", name);
        node.set("dtype", dtype).set("shape", shape).add();
    }

    pub fn table(&mut self, table: &Resource, initializer: &Trace) {
        hash_table(&self.nodes, &table.name).named(&table.name).add();
        let call = call(&self.nodes, initializer, &[], vec![DataType::Int32]);
        self.initializers.push(call.add());
    }

    pub fn sentence_piece(&self, processor: &Resource, file: &[u8]) {
        sentence_piece(&self.nodes, &processor.name, file).named(&processor.name).add();
    }

    /// Declares a file of `assets/`, and gives its number.
    pub fn asset(&mut self, filename: &str) -> usize {
        let tensor_info = Some(info(self.nodes.string(filename), &[]));
        self.meta_graph
            .asset_file_def
            .push(AssetFileDef { tensor_info, filename: filename.to_owned() });
        self.meta_graph.asset_file_def.len() - 1
    }

    pub fn signature(
        &mut self,
        name: &str,
        trace: &Trace,
        inputs: &Tensors<'_>,
        outputs: &Tensors<'_>,
    ) {
        let mut signature =
            SignatureDef { method_name: PREDICT_METHOD.into(), ..SignatureDef::default() };
        let mut placeholders = Vec::new();
        for (&key, (input, shape)) in inputs {
            let node = self.nodes.op("Placeholder", &[]).set("shape", &shape[..]);
            let placeholder = node.set("dtype", input.dtype).output("output", input.dtype);
            signature.inputs.insert(key.to_owned(), info(placeholder, shape));
            placeholders.push(placeholder);
        }
        let types = Vec::from_iter(outputs.values().map(|(output, _)| output.dtype));
        let list = Vec::from_iter(types.iter().map(|&dtype| ("output", dtype)));
        let results = call(&self.nodes, trace, &placeholders, types).outputs(&list);
        for ((&key, (_, shape)), result) in outputs.iter().zip(results) {
            signature.outputs.insert(key.to_owned(), info(result, shape));
        }
        self.meta_graph.signature_def.insert(name.to_owned(), signature);
    }

    /// Adds the nodes that save and restore `variables`, each under its key, and the one that fills the tables.
    pub fn finish(mut self, variables: &[(Resource, String)]) -> (MetaGraphDef, Vec<NodeDef>) {
        let nodes = &self.nodes;
        let prefix =
            nodes.op("Placeholder", &[]).named("saver_filename").set("dtype", DataType::String);
        let prefix = prefix.set("shape", SCALAR).output("output", DataType::String);
        let keys = nodes.strings(variables.iter().map(|(_, key)| key.as_str()));
        let place = [prefix, keys, nodes.strings(variables.iter().map(|_| ""))];
        let values = Vec::from_iter(variables.iter().map(|(variable, _)| nodes.read(variable)));

        let save = nodes
            .op("SaveV2", &[&place, &values[..]].concat())
            .set("dtypes", types_of(&values))
            .add();
        let list = Vec::from_iter(values.iter().map(|value| ("tensors", value.dtype)));
        let restored =
            nodes.op("RestoreV2", &place).set("dtypes", types_of(&values)).outputs(&list);
        let assignments =
            Vec::from_iter(variables.iter().zip(restored).map(|((variable, _), value)| {
                nodes
                    .op("AssignVariableOp", &[nodes.capture(variable), value])
                    .set("dtype", value.dtype)
                    .add()
            }));
        self.meta_graph.saver_def = Some(SaverDef {
            filename_tensor_name: prefix.reference(),
            save_tensor_name: prefix.after(&[save]).reference(),
            restore_op_name: nodes.op("NoOp", &[]).named("restore_all").after(&assignments).add(),
            version: BUNDLE_FORMAT,
        });

        let name = nodes.op("NoOp", &[]).named("init_all_tables").after(&self.initializers).add();
        let outputs = BTreeMap::from([(
            INIT_SIGNATURE.to_owned(),
            TensorInfo { name, ..TensorInfo::default() },
        )]);
        self.meta_graph
            .signature_def
            .insert(INIT_SIGNATURE.into(), SignatureDef { outputs, ..SignatureDef::default() });
        (self.meta_graph, self.nodes.defs.take())
    }
}

/// Starts the node that makes an empty table from strings to `i64`.
pub(super) fn hash_table<'n>(nodes: &'n Nodes, name: &str) -> Node<'n> {
    let node = nodes.op("HashTableV2", &[]).set("shared_name", name);
    node.set("key_dtype", DataType::String).set("value_dtype", DataType::Int64)
}

/// Starts the node that loads a SentencePiece `file`.
pub(super) fn sentence_piece<'n>(nodes: &'n Nodes, name: &str, file: &[u8]) -> Node<'n> {
    nodes.op(SENTENCE_PIECE_OP, &[]).set("shared_name", name).set("model", Attr::S(file.to_vec()))
}

fn call<'n>(
    nodes: &'n Nodes,
    trace: &Trace,
    arguments: &[Value<'n>],
    results: Vec<DataType>,
) -> Node<'n> {
    let captures = trace.captures.iter().map(|resource| nodes.capture(resource));
    let inputs = Vec::from_iter(arguments.iter().copied().chain(captures));
    let function = Attr::Func(NameAttrList { name: trace.name.clone() });
    nodes
        .op("StatefulPartitionedCall", &inputs)
        .set("Tin", types_of(&inputs))
        .set("Tout", results)
        .set("f", function)
}

fn info(value: Value<'_>, shape: &[i64]) -> TensorInfo {
    TensorInfo {
        name: value.reference(),
        dtype: value.dtype.into(),
        tensor_shape: Some(TensorShapeProto::new(shape)),
    }
}
