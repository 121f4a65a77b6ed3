//! `model.safetensors`, written one weight at a time.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use diptych_artifact::{
    AtomicFile, Error, SequenceInput, WeightSource, WeightSpec, Weights, safetensors_header,
};
use diptych_families::{Family, Mapping};
use diptych_ops::Layer;

use crate::error::Result;
use crate::head::{Kind, NamedHead};
use crate::model::Model;

pub(super) fn write(
    model: &Model,
    family: &Family,
    head: Option<&NamedHead>,
    out: &Path,
) -> Result<()> {
    Ok(save(&out.join("model.safetensors"), &parts(model, family, head)?)?)
}

/// Where each of the checkpoint's tensors comes from. The encoder's own come first.
pub(super) fn parts(
    model: &Model,
    family: &Family,
    head: Option<&NamedHead>,
) -> Result<Vec<(Weights, Vec<Mapping>)>> {
    let (encoder, prefix) = (model.encoder.weights()?, head.map_or("", |_| family.prefix));
    let layers = model.network.transformer_layers(&model.schema);
    let mut parts = vec![(encoder.clone(), family.encoder_weights(model.config(), layers, prefix))];
    if let Some(head) = head {
        let kind = head.part.kind();
        if let Some(pooler) = model.network.pooler()
            && matches!(&head.kind, Kind::Sequence(_, config) if config.input == SequenceInput::PooledOutput)
        {
            parts.push((encoder, family.head_weights(kind, &[Layer::Dense(pooler.clone())])));
        }
        // A CRF's table goes to config.json.
        let mut layers = head.layers.clone();
        layers.retain(|layer| !matches!(layer, Layer::Table(_)));
        parts.push((head.part.weights()?, family.head_weights(kind, &layers)));
    }
    Ok(parts)
}

/// Saves the tensors in the order of their names. Of two with one name, the later is kept.
pub(super) fn save(
    path: &Path,
    parts: &[(Weights, Vec<Mapping>)],
) -> std::result::Result<(), Error> {
    let mut tensors = BTreeMap::new();
    for (source, mappings) in parts {
        for mapping in mappings {
            let shares = mapping.tensors.iter().enumerate();
            tensors.extend(shares.map(|(share, name)| (name, (source, mapping, share))));
        }
    }
    let specs = tensors
        .iter()
        .map(|(&name, (_, mapping, _))| WeightSpec::new(name, mapping.tensor_shape()));
    let mut file = AtomicFile::create(path)?;
    // transformers 4 refuses a file that does not say whose layout it has.
    let header = safetensors_header(&Vec::from_iter(specs), &[("format", "pt")]);
    header.and_then(|header| file.write_all(&header)).map_err(Error::io("write", path))?;
    for (source, Mapping { weight, tensors }, share) in tensors.into_values() {
        let values = source.read(&weight.name, &weight.shape)?;
        let size = values.len() / tensors.len();
        file.write_all(bytemuck::cast_slice(&values[share * size..][..size]))
            .map_err(Error::io("write", path))?;
    }
    file.commit()
}
