//! `model.safetensors`, written one weight at a time.

use std::collections::{BTreeMap, HashMap};
use std::io::{self, Write};
use std::path::Path;

use diptych_artifact::{
    AtomicFile, EncoderConfig, Error, SequenceInput, WeightSource, WeightSpec, Weights,
};
use diptych_hub::transformers_names::{self as names, Mapping};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::error::Result;
use crate::head::{Kind, NamedHead};
use crate::model::Model;

/// One of the equal shares that a weight of Diptych's is cut into.
struct Share<'a> {
    source: &'a Weights,
    whole: WeightSpec,
    index: usize,
    shape: Vec<usize>,
}

pub(super) fn write(
    model: &Model,
    encoder: &EncoderConfig,
    head: Option<&NamedHead>,
    out: &Path,
) -> Result<()> {
    let prefix = head.map_or_else(String::new, |_| names::usual_prefix(&encoder.family));
    let (encoder_weights, head_weights) =
        (model.encoder.weights()?, head.map(|head| head.part.weights()).transpose()?);
    let mut tensors = BTreeMap::new();
    let mut add = |source, mapping: &Mapping, whole: WeightSpec| {
        for (index, name) in mapping.sources.iter().enumerate() {
            tensors.insert(
                name.clone(),
                Share { source, whole: whole.clone(), index, shape: mapping.source_shape.clone() },
            );
        }
    };
    for mapping in names::encoder(encoder, &prefix) {
        add(&encoder_weights, &mapping, mapping.spec());
    }
    if let Some((head, head_weights)) = head.zip(head_weights.as_ref()) {
        let reads_pooler = matches!(&head.kind, Kind::Sequence(_, config) if config.input == SequenceInput::PooledOutput);
        for mapping in head_mappings(encoder, head, &prefix) {
            let spec = mapping.spec();
            match spec.name.strip_prefix("transform.") {
                Some(suffix) if reads_pooler => add(
                    &encoder_weights,
                    &mapping,
                    WeightSpec::new(format!("pooler.{suffix}"), spec.shape.clone()),
                ),
                _ => add(head_weights, &mapping, spec),
            }
        }
    }
    Ok(save(&out.join("model.safetensors"), &tensors)?)
}

fn head_mappings(encoder: &EncoderConfig, head: &NamedHead, prefix: &str) -> Vec<Mapping> {
    match &head.kind {
        Kind::Span(..) => names::span(encoder),
        // A pooler and a classifier's first layer compute alike, and each family keeps that layer in one of the two places.
        Kind::Sequence(_, config) => {
            let (transform, last) = names::sequence_layers(&encoder.family);
            let pooler = format!("{prefix}pooler.dense");
            names::classifier(encoder, transform.or(Some(&pooler)), last, config.logit_count())
        }
        Kind::Token(_, config) => {
            names::classifier(encoder, None, "classifier", config.labels.len())
        }
        Kind::MaskedLm(..) => {
            names::masked_lm(encoder, names::masked_lm_layers(&encoder.family)[3])
        }
    }
}

fn save(path: &Path, tensors: &BTreeMap<String, Share<'_>>) -> std::result::Result<(), Error> {
    let mut file = AtomicFile::create(path)?;
    header(tensors).and_then(|header| file.write_all(&header)).map_err(Error::io("write", path))?;
    for Share { source, whole, index, shape } in tensors.values() {
        let (values, size) =
            (source.read(&whole.name, &whole.shape)?, shape.iter().product::<usize>());
        file.write_all(bytemuck::cast_slice(&values[index * size..][..size]))
            .map_err(Error::io("write", path))?;
    }
    file.commit()
}

fn header(tensors: &BTreeMap<String, Share<'_>>) -> io::Result<Vec<u8>> {
    let mut end = 0;
    let describe = |(name, Share { shape, .. }): (&String, &Share<'_>)| {
        let start = end;
        end += shape.iter().product::<usize>() * size_of::<f32>();
        (
            name.clone(),
            TensorInfo { dtype: Dtype::F32, shape: shape.clone(), data_offsets: (start, end) },
        )
    };
    // transformers 4 refuses a file that does not say whose layout it has.
    let format = HashMap::from([("format".to_owned(), "pt".to_owned())]);
    let metadata = Metadata::new(Some(format), tensors.iter().map(describe).collect())
        .map_err(io::Error::other)?;
    let mut json = serde_json::to_vec(&metadata)?;
    json.resize(json.len().next_multiple_of(8), b' ');
    Ok([&(json.len() as u64).to_le_bytes()[..], &json].concat())
}
