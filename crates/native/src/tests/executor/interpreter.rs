//! Each primitive's definition, an element at a time in f64.

use diptych_graph::{
    Array, BinaryOp, Comparison, DType, Elements, Op, Program, Reduction, UnaryOp,
};

pub(super) fn values_of(array: &Array) -> Vec<f64> {
    match array.elements() {
        Elements::F32(values) => values.iter().map(|&value| value.into()).collect(),
        Elements::I32(values) => values.iter().map(|&value| value.into()).collect(),
        Elements::U32(values) => values.iter().map(|&value| value.into()).collect(),
    }
}

/// The value of every node of a program in primitives, which has no unsigned integers.
pub(super) fn interpret(program: &Program, inputs: &[Array], variables: &[Array]) -> Vec<Vec<f64>> {
    let mut values: Vec<Vec<f64>> = Vec::new();
    for node in &program.nodes {
        let shape = &node.result.shape;
        let shape_of = |at: usize| &program.type_of(node.operands[at]).shape;
        let all = |at: usize| &values[node.operands[at].0];
        let get = |at: usize, index: &[usize]| all(at)[flatten(index, shape_of(at))];
        let element = |flat: usize| {
            let mut index = unflatten(flat, shape);
            let same = |at: usize| all(at)[flat];
            match &node.op {
                Op::Constant(values) => values[flat],
                Op::Iota => flat as f64,
                Op::Convert | Op::Reshape | Op::StopGradient | Op::Materialize => same(0),
                Op::Unary(UnaryOp::Negate) => -same(0),
                Op::Binary(BinaryOp::Add) => same(0) + same(1),
                Op::Binary(BinaryOp::Subtract) => same(0) - same(1),
                Op::Binary(BinaryOp::Multiply) => same(0) * same(1),
                Op::Binary(BinaryOp::Maximum) => same(0).max(same(1)),
                Op::Compare(Comparison::Equal) => (same(0) == same(1)).into(),
                Op::Compare(Comparison::Less) => (same(0) < same(1)).into(),
                Op::Select => same(if same(0) == 1.0 { 1 } else { 2 }),
                Op::Broadcast { axes } => {
                    get(0, &Vec::from_iter(axes.iter().map(|&axis| index[axis])))
                }
                Op::Transpose { permutation } => {
                    let mut from = index.clone();
                    permutation.iter().zip(index).for_each(|(&axis, at)| from[axis] = at);
                    get(0, &from)
                }
                Op::Slice { axis, start } => {
                    index[*axis] += start;
                    get(0, &index)
                }
                Op::Concat { axis } => {
                    let mut part = 0;
                    while index[*axis] >= shape_of(part)[*axis] {
                        index[*axis] -= shape_of(part)[*axis];
                        part += 1;
                    }
                    get(part, &index)
                }
                Op::Reduce { reduction, axes } => {
                    let sizes = Vec::from_iter(axes.iter().map(|&axis| shape_of(0)[axis]));
                    let terms = (0..sizes.iter().product()).map(|term| {
                        let mut from = index.clone();
                        axes.iter()
                            .zip(unflatten(term, &sizes))
                            .for_each(|(&axis, at)| from.insert(axis, at));
                        get(0, &from)
                    });
                    match reduction {
                        Reduction::Sum => terms.sum(),
                        Reduction::Max => terms.fold(f64::NEG_INFINITY, f64::max),
                    }
                }
                &Op::MatMul { transpose_left, transpose_right } => {
                    let [.., rows, columns] = shape[..] else { unreachable!() };
                    let depth = shape_of(0)[shape.len() - 1 - usize::from(transpose_left)];
                    let (matrix, row, column) =
                        (flat / (rows * columns), flat / columns % rows, flat % columns);
                    let (left, right) =
                        (&all(0)[matrix * rows * depth..], &all(1)[matrix * columns * depth..]);
                    let term = |step| {
                        left[if transpose_left { step * rows + row } else { row * depth + step }]
                            * right[if transpose_right {
                                column * depth + step
                            } else {
                                step * columns + column
                            }]
                    };
                    (0..depth).map(term).sum()
                }
                Op::Gather => get(0, &[all(1)[index[0]] as usize, index[1]]),
                Op::ScatterAdd => {
                    let rows = (0..all(1).len()).filter(|&row| all(1)[row] == index[0] as f64);
                    rows.map(|row| get(0, &[row, index[1]])).sum()
                }
                op => unimplemented!("{op:?}"),
            }
        };
        let own = match node.op {
            Op::Input(index) => values_of(&inputs[index]),
            Op::Variable(variable) => values_of(&variables[variable.0]),
            _ => (0..node.result.element_count()).map(element).collect(),
        };
        values.push(own.into_iter().map(|value| round(value, node.result.dtype)).collect());
    }
    values
}

fn round(value: f64, dtype: DType) -> f64 {
    match dtype {
        DType::F32 => value,
        DType::Bf16 if value == 0.0 => value,
        DType::Bf16 => {
            let unit = (value.abs().log2().floor() - 7.0).exp2();
            (value / unit).round_ties_even() * unit
        }
        DType::I32 | DType::U32 => value.trunc(),
        DType::Bool => (value != 0.0).into(),
    }
}

fn flatten(index: &[usize], shape: &[usize]) -> usize {
    index.iter().zip(shape).fold(0, |flat, (at, size)| flat * size + at)
}

fn unflatten(mut flat: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (at, size) in index.iter_mut().zip(shape).rev() {
        (*at, flat) = (flat % size, flat / size);
    }
    index
}
