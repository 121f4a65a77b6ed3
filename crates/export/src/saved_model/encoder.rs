//! The encoder's and the heads' calls and signatures.

use diptych_formats::saved_model::{DEFAULT_SIGNATURE, Structure};

use super::graph::{Builder, Call, Nest, Object, ROOT, Tensors};
use super::passes::{Pass, Passes};
use crate::head::NamedHead;

pub(super) fn add(builder: &mut Builder, encoder: &Passes<'_>, heads: &[(&NamedHead, Passes<'_>)]) {
    add_call(builder, ROOT, encoder, None);
    let by_name = builder.dict(ROOT, "heads");
    for (head, passes) in heads {
        let object = builder.module(by_name, &head.name);
        add_call(builder, object, passes, Some(head));
        if encoder.model.masked_lm().is_some_and(|first| first.name == head.name) {
            builder.attach(ROOT, "mlm", object);
        }
        builder.signature(&head.name, |nodes| {
            let Pass { inputs, scores, .. } = passes.run(nodes, Some(head), false);
            (inputs, scores)
        });
    }

    // A lone head joins the default signature, unless it would change that signature's inputs.
    let tasks = Vec::from_iter(heads.iter().filter(|(head, _)| !head.is_masked_lm()));
    let (head, passes) = match tasks[..] {
        [(head, passes)] if encoder.text.is_none() || !head.takes_pairs() => (Some(*head), passes),
        _ => (None, encoder),
    };
    builder.signature(DEFAULT_SIGNATURE, |nodes| {
        let Pass { inputs, mut embeddings, mut scores, .. } = passes.run(nodes, head, false);
        if encoder.text.is_some() {
            embeddings.remove("sequence_output");
        }
        embeddings.append(&mut scores);
        (inputs, embeddings)
    });
}

/// Makes `object` a reusable model: `object(inputs, training=False)`.
fn add_call(builder: &mut Builder, object: Object, passes: &Passes<'_>, head: Option<&NamedHead>) {
    let traces = [false, true].map(|training| {
        builder.trace("call", |nodes| {
            let mut pass = passes.run(nodes, head, training);
            let inputs = lone_or_named(std::mem::take(&mut pass.inputs));
            Call {
                arguments: vec![inputs, Nest::Literal(Structure::Bool(training))],
                result: result(pass, passes, head),
            }
        })
    });
    builder.method(
        object,
        "__call__",
        &[("inputs", None), ("training", Some(Structure::Bool(false)))],
        &traces,
    );
    builder.make_reusable(object, &passes.variables.all);
}

fn result<'n>(mut pass: Pass<'n>, passes: &Passes<'_>, head: Option<&NamedHead>) -> Nest<'n> {
    match head {
        // TF Hub's models from strings to embeddings give one tensor.
        None if passes.text.is_some() => {
            pass.embeddings.retain(|&name, _| name == "default");
            lone_or_named(pass.embeddings)
        }
        Some(head) if !head.is_masked_lm() => pass.scores.into(),
        _ => {
            let tensor = |(value, shape)| Nest::Tensor(value, shape);
            let named = pass
                .embeddings
                .into_iter()
                .chain(pass.scores)
                .map(|(name, output)| (name, tensor(output)));
            let layers = Nest::List(pass.layers.into_iter().map(tensor).collect());
            Nest::Dict(named.chain([("encoder_outputs", layers)]).collect())
        }
    }
}

fn lone_or_named(mut tensors: Tensors<'_>) -> Nest<'_> {
    if tensors.len() == 1
        && let Some((_, (value, shape))) = tensors.pop_first()
    {
        return Nest::Tensor(value, shape);
    }
    tensors.into()
}
