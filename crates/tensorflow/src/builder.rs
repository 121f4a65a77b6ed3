//! Adds operations to a TensorFlow graph.

use diptych_graph::{DType, TensorType};
use tensorflow::{DataType, Graph, Operation, OperationDescription, Output, Result, Shape, Tensor};

use crate::tensor::tensor_of;

/// A graph, and fresh names for its operations.
#[derive(Default)]
pub(crate) struct Builder {
    pub graph: Graph,
    count: usize,
    sums: usize,
}

/// Devices that sum together.
#[derive(Clone, Copy)]
pub(crate) struct Group {
    pub key: usize,
    pub size: usize,
}

impl Builder {
    /// Adds an operation, to which `configure` gives any attributes that its inputs do not imply.
    pub fn operation(
        &mut self,
        kind: &str,
        inputs: &[&Output],
        configure: impl FnOnce(&mut OperationDescription<'_>) -> Result<()>,
    ) -> Result<Operation> {
        let name = self.fresh_name(kind);
        let mut description = self.graph.new_operation(kind, &name)?;
        for &input in inputs {
            description.add_input(input.clone());
        }
        configure(&mut description)?;
        description.finish()
    }

    /// The result of an operation that needs no attributes.
    pub fn apply(&mut self, kind: &str, inputs: &[&Output]) -> Result<Output> {
        Ok(self.operation(kind, inputs, |_| Ok(()))?.into())
    }

    pub fn fresh_name(&mut self, stem: &str) -> String {
        self.count += 1;
        format!("{stem}_{}", self.count)
    }

    pub fn placeholder(&mut self, dtype: DataType, shape: &[usize]) -> Result<Output> {
        let placeholder = self.operation("Placeholder", &[], |op| {
            op.set_attr_type("dtype", dtype)?;
            Ok(op.set_attr_shape("shape", &tensor_shape(shape))?)
        })?;
        Ok(placeholder.into())
    }

    pub fn placeholders(&mut self, types: &[TensorType]) -> Result<Vec<Output>> {
        types.iter().map(|input| self.placeholder(data_type(input.dtype), &input.shape)).collect()
    }

    pub fn constant<T: tensorflow::TensorType>(&mut self, value: Tensor<T>) -> Result<Output> {
        let constant = self.operation("Const", &[], |op| {
            op.set_attr_type("dtype", T::data_type())?;
            op.set_attr_tensor("value", value)
        })?;
        Ok(constant.into())
    }

    /// An axis or a size, as a scalar operand.
    pub fn index(&mut self, index: usize) -> Result<Output> {
        self.constant(Tensor::from(index as i32))
    }

    /// Axes or sizes, as a vector operand.
    pub fn indices(&mut self, indices: &[usize]) -> Result<Output> {
        let indices: Vec<i32> = indices.iter().map(|&index| index as i32).collect();
        self.constant(tensor_of(&[indices.len()], &indices))
    }

    /// Applies an operation whose second input is a list of axes or sizes.
    pub fn apply_along(&mut self, kind: &str, x: &Output, indices: &[usize]) -> Result<Output> {
        let indices = self.indices(indices)?;
        self.apply(kind, &[x, &indices])
    }

    pub fn cast(&mut self, x: &Output, to: DataType) -> Result<Output> {
        if x.operation.output_type(x.index as usize) == to {
            return Ok(x.clone());
        }
        Ok(self.operation("Cast", &[x], |op| Ok(op.set_attr_type("DstT", to)?))?.into())
    }

    /// The value of the variable behind `handle`.
    pub fn read(&mut self, handle: &Output, dtype: DType) -> Result<Output> {
        let stored = stored_type(dtype);
        let read = self
            .operation("ReadVariableOp", &[handle], |op| Ok(op.set_attr_type("dtype", stored)?))?;
        self.cast(&read.into(), data_type(dtype))
    }

    /// Gives the variable behind `handle` a new value, once the operations `after` have run.
    pub fn assign(
        &mut self,
        handle: &Output,
        dtype: DType,
        value: &Output,
        after: &[Operation],
    ) -> Result<Operation> {
        let value = self.cast(value, stored_type(dtype))?;
        self.after("AssignVariableOp", &[handle, &value], after)
    }

    /// Sums a term on each of this worker's devices with those of the group's others. Workers match
    /// their sums by the order in which they add them.
    pub fn sum_over(&mut self, group: Group, terms: &[(&str, Output)]) -> Result<Vec<Output>> {
        self.sums += 1;
        let instance = self.sums;
        let sum = |(device, term): &(&str, Output)| {
            let [size, key, instance] =
                [group.size, group.key, instance].map(|value| self.index(value));
            let sum =
                self.operation("CollectiveReduceV2", &[term, &size?, &key?, &instance?], |op| {
                    op.add_input_list(&[]);
                    op.set_device(device)?;
                    op.set_attr_string("merge_op", "Add")?;
                    op.set_attr_string("final_op", "Id")?;
                    Ok(op.set_attr_string(
                        "communication_hint",
                        if device.contains("GPU") { "nccl" } else { "ring" },
                    )?)
                })?;
            Ok(sum.into())
        };
        terms.iter().map(sum).collect()
    }

    /// Adds an operation that waits for others.
    pub fn after(
        &mut self,
        kind: &str,
        inputs: &[&Output],
        others: &[Operation],
    ) -> Result<Operation> {
        self.operation(kind, inputs, |op| {
            others.iter().for_each(|other| op.add_control_input(other));
            Ok(())
        })
    }
}

pub(crate) fn data_type(dtype: DType) -> DataType {
    match dtype {
        DType::F32 => DataType::Float,
        DType::Bf16 => DataType::BFloat16,
        DType::I32 => DataType::Int32,
        DType::U32 => DataType::UInt32,
        DType::Bool => DataType::Bool,
    }
}

/// The type in which a variable is kept. TensorFlow keeps int32 in host memory even for a GPU.
pub(crate) fn stored_type(dtype: DType) -> DataType {
    if dtype == DType::I32 { DataType::Int64 } else { data_type(dtype) }
}

pub(crate) fn tensor_shape(shape: &[usize]) -> Shape {
    Shape::from(Some(shape.iter().map(|&size| Some(size as i64)).collect()))
}
