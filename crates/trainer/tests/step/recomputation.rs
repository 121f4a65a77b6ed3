//! Layers that are computed again for their gradients.

use diptych_encoder::Engine;
use diptych_graph::Op;

use crate::recorded::batch;
use crate::setup::{Setup, assert_close, largest_magnitude};

on_every_engine!(recomputed_layers_give_the_same_gradients_under_dropout);

fn recomputed_layers_give_the_same_gradients_under_dropout(engine: Engine) {
    let mut setup = Setup::family("bert");
    setup.dropout = true;
    let [(kept, fewer), (recomputed, more)] = [false, true].map(|recompute| {
        setup.set(|options| options.recompute(recompute));
        let state = setup.start(engine);
        let (program, _) = state.gradient_program(&batch(0)).unwrap();
        let program = program.expand();
        let products =
            program.nodes.iter().filter(|node| matches!(node.op, Op::MatMul { .. })).count();
        let gradients = state.gradients(&batch(0)).unwrap().by_variable;
        (Vec::from_iter(gradients.into_iter().flat_map(|(_, values)| values)), products)
    });
    assert_close("gradients", &recomputed, &kept, 1e-6 * largest_magnitude(&kept));
    assert_eq!(
        more - fewer,
        6 * setup.config.num_layers,
        "each layer's six products are made again"
    );
}
