//! A program as StableHLO text.
//!
//! `main` takes the inputs and then the variables, and returns the outputs and then the variables'
//! new values. Operations are in MLIR's generic form, which changes least between versions.

use std::collections::BTreeMap;

use diptych_graph::{
    BinaryOp, Comparison, DType, Node, NodeId, Op, Program, Reduction, TensorType, UnaryOp,
    VariableId,
};

/// A program's text, with the signature that the text declares.
pub struct Module {
    text: String,
    variables: Vec<VariableId>,
    results: Vec<TensorType>,
    replicas: usize,
}

impl Module {
    /// The text for an executor with this many `devices`.
    pub fn new(program: &Program, devices: usize) -> Self {
        // No fused node has a kernel here.
        let program = &program.expand();
        let replicas = if program.is_collective() { devices } else { 1 };
        let variables = BTreeMap::from_iter(program.variable_uses());
        let mut printer = Printer { replicas, ..Printer::default() };
        let mut values: Vec<Value> = Vec::with_capacity(program.nodes.len());
        for node in &program.nodes {
            let value = printer.node(
                node,
                &Vec::from_iter(node.operands.iter().map(|operand| &values[operand.0])),
            );
            values.push(value);
        }

        // Outputs are flat, so that no device's choice of layout can reorder them.
        let flatten = |&NodeId(output): &NodeId| {
            printer.reshape(&values[output], &[values[output].1.element_count()])
        };
        let mut results = Vec::from_iter(program.outputs.iter().map(flatten));
        results.extend(program.updates.iter().map(|&(_, value)| values[value.0].clone()));

        let inputs = program
            .inputs
            .iter()
            .enumerate()
            .map(|(index, input)| format!("%input{index}: {}", mlir_type(input)));
        let states = variables.iter().map(|(variable, tensor_type)| {
            // An updated variable donates its buffer to its new value.
            let donation =
                program.updates.iter().position(|(updated, _)| updated == variable).map(|update| {
                    format!(" {{tf.aliasing_output = {} : i32}}", program.outputs.len() + update)
                });
            format!(
                "%variable{}: {}{}",
                variable.0,
                mlir_type(tensor_type),
                donation.unwrap_or_default()
            )
        });
        let result_types = list(results.iter().map(|result| mlir_type(&result.1)));
        let text = format!(
            "module @diptych {{\nfunc.func public @main({}) -> ({result_types}) {{\n{}\"func.return\"({}) : ({result_types}) -> ()\n}}\n}}\n",
            list(inputs.chain(states)),
            printer.body,
            list(results.iter().map(|result| &result.0)),
        );
        Self {
            text,
            variables: variables.into_keys().collect(),
            results: results.into_iter().map(|result| result.1).collect(),
            replicas,
        }
    }

    /// The number of devices that run it. Compiling for fewer aborts libtpu.
    pub fn replicas(&self) -> usize {
        self.replicas
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The variables that follow the inputs as arguments.
    pub fn variables(&self) -> &[VariableId] {
        &self.variables
    }

    /// The type of each result.
    pub fn results(&self) -> &[TensorType] {
        &self.results
    }
}

/// A name in the text, and its type.
#[derive(Clone)]
struct Value(String, TensorType);

#[derive(Default)]
struct Printer {
    body: String,
    value_count: usize,
    replicas: usize,
}

impl Printer {
    fn node(&mut self, Node { op, result, .. }: &Node, operands: &[&Value]) -> Value {
        let (name, attributes) = match op {
            Op::Input(index) => return Value(format!("%input{index}"), result.clone()),
            Op::Variable(variable) => {
                return Value(format!("%variable{}", variable.0), result.clone());
            }
            Op::StopGradient => return operands[0].clone(),
            Op::Constant(values) => return self.constant(result, values),
            Op::Fused(_) | Op::FusedGradient(_) | Op::OperandGradient(_) => {
                unreachable!("`Module::new` expands {op:?}")
            }
            Op::Reduce { reduction, axes } => {
                return self.reduce(operands[0], *reduction, axes, result);
            }
            Op::ScatterAdd => return self.scatter_add(operands[0], operands[1], result),
            Op::Iota => ("stablehlo.iota", "{iota_dimension = 0 : i64}".to_owned()),
            Op::Materialize => ("stablehlo.optimization_barrier", String::new()),
            Op::AllReduce => (
                "stablehlo.all_reduce",
                format!(
                    "{} {{replica_groups = dense<[[{}]]> : tensor<1x{}xi64>}}",
                    region(BinaryOp::Add, result.dtype),
                    list(0..self.replicas),
                    self.replicas
                ),
            ),
            Op::Convert => ("stablehlo.convert", String::new()),
            Op::Unary(op) => (unary_name(*op), String::new()),
            Op::Binary(op) => (binary_name(*op), String::new()),
            Op::Compare(comparison) => {
                let direction = match comparison {
                    Comparison::Equal => "EQ",
                    Comparison::Less => "LT",
                };
                (
                    "stablehlo.compare",
                    format!(
                        "{{comparison_direction = #stablehlo<comparison_direction {direction}>}}"
                    ),
                )
            }
            Op::Select => ("stablehlo.select", String::new()),
            Op::Broadcast { axes } => (
                "stablehlo.broadcast_in_dim",
                format!("{{broadcast_dimensions = {}}}", array(axes)),
            ),
            Op::Reshape => ("stablehlo.reshape", String::new()),
            Op::Transpose { permutation } => {
                ("stablehlo.transpose", format!("{{permutation = {}}}", array(permutation)))
            }
            Op::Slice { axis, start } => {
                ("stablehlo.slice", slice_attributes(*axis, *start, &result.shape))
            }
            Op::Concat { axis } => {
                ("stablehlo.concatenate", format!("{{dimension = {axis} : i64}}"))
            }
            Op::MatMul { transpose_left, transpose_right } => (
                "stablehlo.dot_general",
                product_attributes(&operands[0].1, *transpose_left, *transpose_right),
            ),
            Op::Gather => (
                "stablehlo.gather",
                format!(
                    "{{dimension_numbers = #stablehlo.gather<offset_dims = [1], collapsed_slice_dims = [0], \
                     start_index_map = [0], index_vector_dim = 1>, slice_sizes = {}}}",
                    array(&[1, result.shape[1]])
                ),
            ),
        };
        self.operation(name, operands, &attributes, result)
    }

    fn constant(&mut self, result: &TensorType, values: &[f64]) -> Value {
        if result.dtype == DType::Bf16 {
            let wide = self.constant(&TensorType::new(DType::F32, result.shape.clone()), values);
            return self.operation("stablehlo.convert", &[&wide], "", result);
        }
        let elements = list(values.iter().map(|&value| match result.dtype {
            // Bits spell every float exactly, infinities included.
            DType::F32 | DType::Bf16 => format!("0x{:08X}", (value as f32).to_bits()),
            DType::I32 | DType::U32 => (value as i64).to_string(),
            DType::Bool => (value != 0.0).to_string(),
        }));
        let literal = if result.shape.is_empty() { elements } else { format!("[{elements}]") };
        let attributes = format!("{{value = dense<{literal}> : {}}}", mlir_type(result));
        self.operation("stablehlo.constant", &[], &attributes, result)
    }

    fn scalar(&mut self, dtype: DType, value: f64) -> Value {
        self.constant(&TensorType::new(dtype, []), &[value])
    }

    fn reshape(&mut self, value: &Value, shape: &[usize]) -> Value {
        self.operation("stablehlo.reshape", &[value], "", &TensorType::new(value.1.dtype, shape))
    }

    fn reduce(
        &mut self,
        operand: &Value,
        reduction: Reduction,
        axes: &[usize],
        result: &TensorType,
    ) -> Value {
        let (combine, identity) = match reduction {
            Reduction::Sum => (BinaryOp::Add, 0.0),
            Reduction::Max if result.dtype.is_float() => (BinaryOp::Maximum, f64::NEG_INFINITY),
            Reduction::Max if result.dtype == DType::I32 => (BinaryOp::Maximum, i32::MIN.into()),
            Reduction::Max => (BinaryOp::Maximum, 0.0),
        };
        let identity = self.scalar(result.dtype, identity);
        let attributes =
            format!("{} {{dimensions = {}}}", region(combine, result.dtype), array(axes));
        self.operation("stablehlo.reduce", &[operand, &identity], &attributes, result)
    }

    fn scatter_add(&mut self, rows: &Value, indices: &Value, result: &TensorType) -> Value {
        let zero = self.scalar(result.dtype, 0.0);
        let zeros = self.operation(
            "stablehlo.broadcast_in_dim",
            &[&zero],
            "{broadcast_dimensions = array<i64>}",
            result,
        );
        let attributes = format!(
            "{} {{scatter_dimension_numbers = #stablehlo.scatter<update_window_dims = [1], inserted_window_dims = [0], \
             scatter_dims_to_operand_dims = [0], index_vector_dim = 1>}}",
            region(BinaryOp::Add, result.dtype)
        );
        self.operation("stablehlo.scatter", &[&zeros, indices, rows], &attributes, result)
    }

    fn operation(
        &mut self,
        name: &str,
        operands: &[&Value],
        attributes: &str,
        result: &TensorType,
    ) -> Value {
        self.value_count += 1;
        let value = Value(format!("%{}", self.value_count), result.clone());
        self.body += &format!(
            "{} = \"{name}\"({}) {attributes} : ({}) -> {}\n",
            value.0,
            list(operands.iter().map(|operand| &operand.0)),
            list(operands.iter().map(|operand| mlir_type(&operand.1))),
            mlir_type(result),
        );
        value
    }
}

fn slice_attributes(axis: usize, start: usize, shape: &[usize]) -> String {
    let (mut starts, mut limits) = (vec![0; shape.len()], shape.to_vec());
    starts[axis] = start;
    limits[axis] += start;
    let strides = vec![1; shape.len()];
    format!(
        "{{start_indices = {}, limit_indices = {}, strides = {}}}",
        array(&starts),
        array(&limits),
        array(&strides)
    )
}

fn product_attributes(left: &TensorType, transpose_left: bool, transpose_right: bool) -> String {
    let batch_rank = left.shape.len() - 2;
    let batch = list(0..batch_rank);
    // By default a GPU multiplies f32 in TensorFloat-32, and a TPU in bf16.
    let precision = if left.dtype == DType::F32 { "HIGHEST" } else { "DEFAULT" };
    format!(
        "{{dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [{batch}], rhs_batching_dimensions = [{batch}], \
         lhs_contracting_dimensions = [{}], rhs_contracting_dimensions = [{}]>, \
         precision_config = [#stablehlo<precision {precision}>, #stablehlo<precision {precision}>]}}",
        batch_rank + usize::from(!transpose_left),
        batch_rank + usize::from(transpose_right),
    )
}

/// A region that combines two scalars.
fn region(op: BinaryOp, dtype: DType) -> String {
    let (name, scalar) = (binary_name(op), mlir_type(&TensorType::new(dtype, [])));
    format!(
        "({{ ^bb0(%a: {scalar}, %b: {scalar}): %c = \"{name}\"(%a, %b) : ({scalar}, {scalar}) -> {scalar} \
         \"stablehlo.return\"(%c) : ({scalar}) -> () }})"
    )
}

fn unary_name(op: UnaryOp) -> &'static str {
    match op {
        UnaryOp::Negate => "stablehlo.negate",
        UnaryOp::Exp => "stablehlo.exponential",
        UnaryOp::Log => "stablehlo.log",
        UnaryOp::Tanh => "stablehlo.tanh",
        UnaryOp::Erf => "chlo.erf",
        UnaryOp::Sqrt => "stablehlo.sqrt",
        UnaryOp::Rsqrt => "stablehlo.rsqrt",
        UnaryOp::Cos => "stablehlo.cosine",
        UnaryOp::Sin => "stablehlo.sine",
    }
}

fn binary_name(op: BinaryOp) -> &'static str {
    match op {
        BinaryOp::Add => "stablehlo.add",
        BinaryOp::Subtract => "stablehlo.subtract",
        BinaryOp::Multiply => "stablehlo.multiply",
        BinaryOp::Divide => "stablehlo.divide",
        BinaryOp::Maximum => "stablehlo.maximum",
        BinaryOp::Xor => "stablehlo.xor",
        BinaryOp::ShiftRight => "stablehlo.shift_right_logical",
    }
}

fn mlir_type(tensor_type: &TensorType) -> String {
    let element = match tensor_type.dtype {
        DType::F32 => "f32",
        DType::Bf16 => "bf16",
        DType::I32 => "i32",
        DType::U32 => "ui32",
        DType::Bool => "i1",
    };
    format!(
        "tensor<{}{element}>",
        String::from_iter(tensor_type.shape.iter().map(|size| format!("{size}x")))
    )
}

fn array(items: &[usize]) -> String {
    if items.is_empty() { "array<i64>".to_owned() } else { format!("array<i64: {}>", list(items)) }
}

fn list(items: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(", ")
}
