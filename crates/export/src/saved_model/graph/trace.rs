//! Finishes a function's nodes as an entry of the library.

use diptych_formats::saved_model::{
    ArgAttrs, ArgDef, DataType, FunctionDef, HandleData, OpDef, SavedConcreteFunction, Structure,
    TensorShapeProto,
};

use super::nest::list;
use super::nodes::shape_list;
use super::{Nest, Nodes, Resource};

const OUTPUT_SHAPES: &str = "_output_shapes";

/// A function of the library.
#[derive(Clone)]
pub struct Trace {
    pub(super) name: String,
    /// The resources that it captured, which are passed as its last arguments.
    pub captures: Vec<Resource>,
}

pub(super) fn finish<'n>(
    name: String,
    nodes: &'n Nodes,
    (positional, keywords): (&[Nest<'n>], &Nest<'n>),
    result: &Nest<'n>,
) -> (Trace, FunctionDef, SavedConcreteFunction) {
    let effects = nodes.effects.take();
    let captures = Vec::from_iter(nodes.captures.take().into_values());
    let mut function = FunctionDef::default();
    let mut signature = OpDef { name: name.clone(), is_stateful: true, ..OpDef::default() };

    for (index, (value, shape)) in
        (0..).zip(positional.iter().chain([keywords]).flat_map(Nest::flatten))
    {
        signature.input_arg.push(argument(value.reference(), value.dtype));
        function.arg_attr.insert(
            index,
            ArgAttrs { attr: [(OUTPUT_SHAPES.into(), shape_list([shape]).into())].into() },
        );
    }
    signature.input_arg.extend(captures.iter().map(resource_argument));
    for (index, (value, shape)) in result.flatten().into_iter().enumerate() {
        // Keras sizes its next layer by this shape.
        let output =
            value.op("Identity", &[]).set(OUTPUT_SHAPES, shape_list([shape])).after(&effects);
        let name = format!("output_{index}");
        function.ret.insert(name.clone(), output.output("output", value.dtype).reference());
        signature.output_arg.push(argument(name, value.dtype));
    }
    function.control_ret = effects.iter().map(|name| (name.clone(), name.clone())).collect();
    function.signature = Some(OpDef { control_output: effects, ..signature });
    function.node_def = nodes.defs.take();

    let positional =
        Structure::Tuple(list(positional.iter().map(|argument| argument.structure(""))));
    let saved = SavedConcreteFunction {
        bound_inputs: captures.iter().map(|resource| resource.object).collect(),
        canonicalized_input_signature: Some(
            Structure::Tuple(list([positional.into(), keywords.structure("")])).into(),
        ),
        output_signature: Some(result.structure("")),
    };
    (Trace { name, captures }, function, saved)
}

fn argument(name: String, dtype: DataType) -> ArgDef {
    ArgDef { name, r#type: dtype.into(), handle_data: Vec::new() }
}

/// Under a distribution strategy the loader does not say what a variable holds, and without that it gets no gradient.
fn resource_argument(resource: &Resource) -> ArgDef {
    let describe = |(dtype, shape): &(DataType, Vec<i64>)| HandleData {
        dtype: (*dtype).into(),
        shape: Some(TensorShapeProto::new(shape)),
    };
    let handle_data = resource.holds.iter().map(describe).collect();
    ArgDef { handle_data, ..argument(resource.argument_name(), DataType::Resource) }
}
