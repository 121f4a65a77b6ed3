//! What an importer needs to know of a SavedModel.
//!
//! A decoded graph takes tens of times its bytes in memory, so this walks the encoded messages instead.

use std::collections::BTreeMap;
use std::path::Path;

use prost::Message;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use serde_json::Value;

use crate::saved_model::{GRAPH_FILE, KERAS_FILE, NodeDef, SENTENCE_PIECE_OP};
use crate::{ReadError, read_limited};

/// The graph of BERT-Tiny has 1 MB, and grows with the number of layers.
const MAX_GRAPH_BYTES: u64 = 256 << 20;
/// The limit on Keras' settings. BERT-Tiny has 0.05 MB of them.
const MAX_KERAS_BYTES: usize = 4 << 20;
/// The limit on kinds of operation, of which TensorFlow has about 1,500, and on assets.
const MAX_NAMES: usize = 4096;
/// The largest node that is kept. Only a node that holds a constant or a SentencePiece model is larger.
const MAX_NODE_BYTES: usize = 8 << 10;

// Paths from a message to those nested in it, as field numbers.
const META_GRAPH: u32 = 2;
const GRAPH_NODES: &[u32] = &[META_GRAPH, 2, 1];
const FUNCTION_NODES: &[u32] = &[META_GRAPH, 2, 2, 1, 3];
const ASSET_NAMES: &[u32] = &[META_GRAPH, 6, 2];
const OBJECT_JSON: &[u32] = &[META_GRAPH, 7, 1, 4, 3];
const KERAS_JSON: &[u32] = &[1, 5];
const NODE_OPERATION: &[u32] = &[2];

type Problem = &'static str;
const MALFORMED: Problem = "it is not a whole protocol buffer";

/// A SavedModel's operations, assets and Keras layers.
#[derive(Debug, Default)]
pub struct Outline {
    /// The first node of each kind, encoded.
    operations: BTreeMap<String, Vec<u8>>,
    assets: Vec<String>,
    keras: Vec<Value>,
    keras_bytes: usize,
}

impl Outline {
    /// Reads the SavedModel in `dir`.
    pub fn read(dir: &Path) -> Result<Self, ReadError> {
        let mut outline = Self::default();
        let path = dir.join(GRAPH_FILE);
        let graph = read_limited(&path, MAX_GRAPH_BYTES)?;
        outline.add_graph(&graph).map_err(|problem| ReadError::damaged(&path, problem))?;

        // Keras kept its JSON among the graph's objects until it had a file of its own.
        let keras_path = dir.join(KERAS_FILE);
        let (path, message, way) = match keras_path.exists() {
            true => (&keras_path, read_limited(&keras_path, MAX_KERAS_BYTES as u64)?, KERAS_JSON),
            false => (&path, graph, OBJECT_JSON),
        };
        walk(&message, way, &mut |json| outline.add_keras(json))
            .map_err(|problem| ReadError::damaged(path, problem))?;
        Ok(outline)
    }

    /// Whether the graph or any of its functions has this kind of operation.
    pub fn has(&self, operation: &str) -> bool {
        self.operations.contains_key(operation)
    }

    /// The first node with this kind of operation.
    pub fn node(&self, operation: &str) -> Option<NodeDef> {
        NodeDef::decode(&self.operations.get(operation)?[..])
            .ok()
            .filter(|node| node.op == operation)
    }

    /// The names of the files in `assets/` that the graph uses.
    pub fn assets(&self) -> &[String] {
        &self.assets
    }

    /// What Keras recorded of each model and layer, with `class_name` and `config`. The outermost comes first.
    pub fn keras_objects(&self) -> &[Value] {
        &self.keras
    }

    fn add_graph(&mut self, graph: &[u8]) -> Result<(), Problem> {
        for way in [GRAPH_NODES, FUNCTION_NODES] {
            walk(graph, way, &mut |node| {
                walk(node, NODE_OPERATION, &mut |operation| self.add_node(operation, node))
            })?;
        }
        if self.operations.is_empty() {
            return Err("it holds no graph");
        }
        walk(graph, ASSET_NAMES, &mut |asset| {
            self.assets.push(name(asset, self.assets.len())?.to_owned());
            Ok(())
        })
    }

    fn add_node(&mut self, operation: &[u8], node: &[u8]) -> Result<(), Problem> {
        let operation = name(operation, self.operations.len())?;
        if !self.has(operation) {
            let is_kept = node.len() <= MAX_NODE_BYTES || operation == SENTENCE_PIECE_OP;
            let kept = if is_kept { node } else { &[] };
            self.operations.insert(operation.to_owned(), kept.to_vec());
        }
        Ok(())
    }

    fn add_keras(&mut self, json: &[u8]) -> Result<(), Problem> {
        self.keras_bytes += json.len();
        if self.keras_bytes > MAX_KERAS_BYTES {
            return Err("it has more than 4 MiB of Keras settings");
        } else if !json.is_empty() {
            self.keras.push(
                serde_json::from_slice(json)
                    .map_err(|_| "the settings of a Keras layer are not JSON")?,
            );
        }
        Ok(())
    }
}

/// The name that follows `count` others.
fn name(bytes: &[u8], count: usize) -> Result<&str, Problem> {
    if count >= MAX_NAMES {
        return Err("it has more than 4096 assets or kinds of operation");
    }
    str::from_utf8(bytes)
        .ok()
        .filter(|name| name.len() <= 255)
        .ok_or("a name in it is not short UTF-8 text")
}

/// Calls `visit` on each message or string that the field numbers `way` lead to.
fn walk(
    mut message: &[u8],
    way: &[u32],
    visit: &mut dyn FnMut(&[u8]) -> Result<(), Problem>,
) -> Result<(), Problem> {
    let Some((wanted, further)) = way.split_first() else { return visit(message) };
    while !message.is_empty() {
        match decode_key(&mut message).map_err(|_| MALFORMED)? {
            (number, WireType::LengthDelimited) if number == *wanted => {
                let length = decode_varint(&mut message)
                    .ok()
                    .and_then(|length| usize::try_from(length).ok());
                walk(
                    length.and_then(|length| message.split_off(..length)).ok_or(MALFORMED)?,
                    further,
                    visit,
                )?;
            }
            (number, kind) => skip_field(kind, number, &mut message, DecodeContext::default())
                .map_err(|_| MALFORMED)?,
        }
    }
    Ok(())
}
