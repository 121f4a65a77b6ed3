//! A session with named inputs and outputs, and how a serving signature becomes one.

use std::path::Path;

use diptych_formats::saved_model::{DEFAULT_SIGNATURE, DataType, MetaGraphDef, TensorInfo};
use tensorflow::{Graph, Output, SavedModelBundle, Session, SessionOptions};

/// The name of a result that has no other.
pub(super) const DEFAULT_OUTPUT: &str = "default";

/// The entry point of a model: its root object's call, or a signature.
pub(super) struct Entry {
    pub session: Session,
    pub inputs: Vec<Port>,
    /// The members of a list share its name.
    pub outputs: Vec<Port>,
}

/// One input or output.
pub(super) struct Port {
    pub name: String,
    pub dtype: i32,
    pub tensor: Output,
}

/// The default serving signature, or else the only one.
pub(super) fn load_signature(
    meta_graph: &MetaGraphDef,
    dir: &Path,
    options: &SessionOptions,
) -> Result<Entry, String> {
    // TensorFlow's own entries start with two underscores.
    let signatures =
        Vec::from_iter(meta_graph.signature_def.iter().filter(|(name, _)| !name.starts_with("__")));
    let signature = match (meta_graph.signature_def.get(DEFAULT_SIGNATURE), &signatures[..]) {
        (Some(signature), _) | (None, &[(_, signature)]) => signature,
        (None, _) => return Err(format!("it has no signature {DEFAULT_SIGNATURE}")),
    };
    let tags = meta_graph.meta_info_def.iter().flat_map(|info| &info.tags);
    let mut graph = Graph::new();
    let bundle = SavedModelBundle::load(options, tags, &mut graph, dir)
        .map_err(|status| format!("its signature does not load: {status}"))?;
    let port = |(name, info): (&String, &TensorInfo)| {
        let (node, index) = info.name.rsplit_once(':').unwrap_or((&info.name, "0"));
        let operation = graph.operation_by_name_required(node).ok();
        let tensor =
            operation.zip(index.parse().ok()).map(|(operation, index)| Output { operation, index });
        let tensor = tensor
            .filter(|tensor| (0..tensor.operation.num_outputs() as i32).contains(&tensor.index));
        let tensor =
            tensor.ok_or_else(|| format!("its signature's {name} is not a plain tensor"))?;
        Ok::<_, String>(Port { name: name.clone(), dtype: info.dtype, tensor })
    };
    let inputs = signature.inputs.iter().map(port).collect::<Result<_, _>>()?;
    let mut outputs = signature.outputs.iter().map(port).collect::<Result<Vec<_>, _>>()?;
    if let [only] = &mut outputs[..]
        && only.dtype == DataType::Float as i32
    {
        only.name = DEFAULT_OUTPUT.into();
    }
    Ok(Entry { session: bundle.session, inputs, outputs })
}
