//! A `saved_model.pb`, read as data.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use diptych_formats::saved_model::{FunctionDef, GRAPH_FILE, MetaGraphDef, SERVE_TAG, SavedModel};
use prost::Message;

pub(super) struct ModelFile {
    pub meta_graph: MetaGraphDef,
    /// Its `GraphDef` as it was saved, with the fields that decoding skips.
    pub graph_bytes: Vec<u8>,
}

#[derive(Message)]
struct RawSavedModel {
    #[prost(message, repeated, tag = "2")]
    meta_graphs: Vec<RawMetaGraph>,
}

#[derive(Message)]
struct RawMetaGraph {
    #[prost(bytes = "vec", tag = "2")]
    graph_def: Vec<u8>,
}

impl ModelFile {
    /// Takes the graph that serves, or the only one.
    pub fn read(dir: &Path) -> Result<Self, String> {
        let bytes = std::fs::read(dir.join(GRAPH_FILE))
            .map_err(|cause| format!("{GRAPH_FILE}: {cause}"))?;
        let damaged = |cause| format!("{GRAPH_FILE} is damaged: {cause}");
        let mut graphs = SavedModel::decode(&bytes[..]).map_err(damaged)?.meta_graphs;
        let mut raw = RawSavedModel::decode(&bytes[..]).map_err(damaged)?.meta_graphs;
        let serves =
            |graph: &MetaGraphDef| graph.meta_info_def.iter().any(|info| info.tags == [SERVE_TAG]);
        let index = graphs.iter().position(serves).or((graphs.len() == 1).then_some(0));
        let index =
            index.ok_or_else(|| format!("{GRAPH_FILE} has no graph with the tag `{SERVE_TAG}`"))?;
        Ok(Self {
            meta_graph: graphs.swap_remove(index),
            graph_bytes: raw.swap_remove(index).graph_def,
        })
    }

    pub fn function(&self, name: &str) -> Option<&FunctionDef> {
        self.functions().find(|function| function.signature.iter().any(|own| own.name == name))
    }

    /// The operations that the model uses, and that are neither `registered` nor its own functions. TensorFlow would
    /// name only the first.
    pub fn missing_operations(&self, registered: &HashSet<String>) -> Vec<String> {
        let signatures = self.functions().flat_map(|function| &function.signature);
        let own = HashSet::<&String>::from_iter(signatures.map(|signature| &signature.name));
        let nodes = self.meta_graph.graph_def.iter().flat_map(|graph| graph.all_nodes());
        let missing =
            nodes.map(|node| &node.op).filter(|op| !registered.contains(*op) && !own.contains(op));
        BTreeSet::from_iter(missing).into_iter().cloned().collect()
    }

    fn functions(&self) -> impl Iterator<Item = &FunctionDef> {
        let libraries = self.meta_graph.graph_def.iter().flat_map(|graph| &graph.library);
        libraries.flat_map(|library| &library.function)
    }
}
