//! The programs that the executor refuses, and why.

use diptych_graph::{Attention, DType, Fused, Node, Op, Program};

use super::variables::Variables;

/// Requires that `program` can run on these variables.
pub(super) fn check(program: &Program, variables: &Variables) -> Result<(), String> {
    for (variable, expected) in program.variable_uses() {
        let id = variable.0;
        let found =
            variables.type_of(variable).ok_or_else(|| format!("there is no variable {id}"))?;
        if found != expected {
            return Err(format!("variable {id} is {found}, not {expected}"));
        }
    }
    let mut outputs = program.outputs.iter().map(|&output| program.type_of(output));
    if let Some(output) = outputs.find(|output| matches!(output.dtype, DType::Bf16 | DType::Bool)) {
        return Err(format!("an output of type {output} cannot be returned"));
    }
    program.nodes.iter().try_for_each(|node| check_weights(program, node))
}

/// A kernel takes its sizes from its weights, so it would misread an operand that they do not fit.
fn check_weights(program: &Program, node: &Node) -> Result<(), String> {
    let type_of = |at: usize| program.type_of(node.operands[at]);
    match node.op {
        Op::Fused(Fused::LayerNorm { .. })
            if type_of(0).shape.last() != type_of(1).shape.last() =>
        {
            let (x, width) = (type_of(0), type_of(1).element_count());
            Err(format!("a layer norm of width {width} cannot normalize {x}"))
        }
        Op::Fused(Fused::Attention(Attention { has_bias: true, .. }))
            if type_of(0).shape[3] != type_of(2).shape[0] =>
        {
            let (heads, of_bias) = (type_of(0).shape[3], type_of(2).shape[0]);
            Err(format!("attention has {heads} heads, but its relative bias has {of_bias}"))
        }
        Op::Fused(Fused::Attention(attention)) => {
            let (operands, qkv) = (attention.operands(0..), type_of(0));
            let tables = [operands.position_keys, operands.position_queries].into_iter().flatten();
            match tables.map(type_of).find(|table| table.shape.get(1..) != qkv.shape.get(3..)) {
                Some(table) => Err(format!("attention over {qkv} has the positions {table}")),
                None => Ok(()),
            }
        }
        _ => Ok(()),
    }
}
