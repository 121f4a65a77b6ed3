//! A session that keeps variables on a device and calls compiled functions on them.

use std::path::Path;

use diptych_graph::{
    Array, EngineError, Executor, PendingOutputs, Program, ProgramId, TensorType, VariableId,
};
use tensorflow::{Operation, Output, Session, SessionRunArgs, Status};

use crate::builder::{Builder, data_type, stored_type, tensor_shape};
use crate::function::{Body, variable_reads, variable_uses};
use crate::library::Library;
use crate::tensor::{HostTensor, fetch};
use crate::{TensorFlowOptions, failure};

/// New variables are assigned in groups of about this size, since each distinct run of a session
/// costs a pass over its whole graph. On the CPU a variable adopts its tensor without a copy.
const GROUP_BYTES: usize = 64 << 20;

/// An [`Executor`] on TensorFlow. XLA compiles each program at its first launch.
pub struct TensorFlowExecutor {
    description: String,
    options: TensorFlowOptions,
    builder: Builder,
    session: Session,
    variables: Vec<Variable>,
    unassigned: Vec<InitialValue>,
    calls: Vec<Call>,
}

struct Variable {
    tensor_type: TensorType,
    handle: Output,
    read: Output,
}

struct InitialValue {
    tensor: HostTensor,
    bytes: usize,
    placeholder: Output,
    assignment: Operation,
}

/// A node of the session's graph that calls a function.
#[derive(Clone)]
struct Call {
    operation: Operation,
    placeholders: Vec<Output>,
    inputs: Vec<TensorType>,
    outputs: Vec<TensorType>,
}

impl TensorFlowExecutor {
    /// Starts a session on the TensorFlow whose C library is the file `library`.
    pub fn open(library: &Path, options: TensorFlowOptions) -> Result<Self, EngineError> {
        let library = Library::open(library)?;
        let builder = Builder::default();
        let not_started = |status| failure("start a session", status);
        let session_options = options.session_options().map_err(not_started)?;
        let session = Session::new(&session_options, &builder.graph).map_err(not_started)?;
        let (version, device) = (&library.version, options.device());
        if options.gpu {
            let devices = session.device_list().map_err(not_started)?;
            if !devices.iter().any(|found| found.name.ends_with(device)) {
                return Err(failure("use a GPU", format!("TensorFlow {version} sees none"))
                    .with_help(
                        "check the driver with `nvidia-smi`, and run \
                         `pip install 'tensorflow[and-cuda]==2.22.0'` in the active Python",
                    ));
            }
            library.disable_tensor_float_32();
        }
        let kind = if options.gpu { "GPU" } else { "CPU" };
        Ok(Self {
            description: format!("tensorflow ({version}, XLA, {kind})"),
            options,
            builder,
            session,
            variables: Vec::new(),
            unassigned: Vec::new(),
            calls: Vec::new(),
        })
    }

    /// TensorFlow's own gradient of the sum of a program's first output, for each variable that it
    /// reads. Neither XLA nor Diptych's differentiation takes part, and no variable is updated.
    #[doc(hidden)]
    pub fn reference_gradients(
        &mut self,
        program: &Program,
        inputs: Vec<Array>,
    ) -> Result<Vec<(VariableId, Array)>, EngineError> {
        let action = "differentiate a program";
        self.check_variables(program).map_err(|cause| failure(action, cause))?;
        if program.outputs.is_empty() {
            return Err(failure(action, "it has no output"));
        }
        let (ids, types): (Vec<_>, _) =
            variable_reads(program).map(|(id, t)| (id, t.clone())).unzip();
        let call = Body::differentiating(program)
            .and_then(|body| self.add_call(&body, types, false))
            .map_err(|status| failure(action, status))?;
        Ok(ids.into_iter().zip(self.invoke(&call, inputs)?).collect())
    }

    fn check_variables(&self, program: &Program) -> Result<(), String> {
        variable_uses(program).try_for_each(|(id, used_as)| {
            let actual = &self.variable(id)?.tensor_type;
            if actual == used_as {
                return Ok(());
            }
            Err(format!("variable {} is {actual}, not {used_as}", id.0))
        })
    }

    fn variable(&self, id: VariableId) -> Result<&Variable, String> {
        self.variables.get(id.0).ok_or_else(|| format!("there is no variable {}", id.0))
    }

    fn add_variable(&mut self, value: Array) -> Result<(), Status> {
        let (tensor_type, bytes) = (value.tensor_type(), value.bytes().len());
        let (dtype, shape) = (tensor_type.dtype, &tensor_type.shape);
        let builder = &mut self.builder;
        let name = builder.fresh_name("variable");
        let handle = Output::from(builder.operation("VarHandleOp", &[], |op| {
            op.set_device(self.options.device())?;
            op.set_attr_string("shared_name", &name)?;
            op.set_attr_type("dtype", stored_type(dtype))?;
            Ok(op.set_attr_shape("shape", &tensor_shape(shape))?)
        })?);
        let placeholder = builder.placeholder(data_type(dtype), shape)?;
        let assignment = builder.assign(&handle, dtype, &placeholder, &[])?;
        let read = builder.read(&handle, dtype)?;
        let tensor = HostTensor::new(value);
        self.variables.push(Variable { tensor_type, handle, read });
        self.unassigned.push(InitialValue { tensor, bytes, placeholder, assignment });
        Ok(())
    }

    fn assign_initial_values(&mut self) -> Result<(), EngineError> {
        if self.unassigned.is_empty() {
            return Ok(());
        }
        let mut run = SessionRunArgs::new();
        for value in &self.unassigned {
            value.tensor.feed(&value.placeholder, &mut run);
            run.add_target(&value.assignment);
        }
        self.session.run(&mut run).map_err(|status| run_failure("store variables", &status))?;
        drop(run);
        self.unassigned.clear();
        Ok(())
    }

    fn add_call(
        &mut self,
        body: &Body<'_>,
        outputs: Vec<TensorType>,
        with_xla: bool,
    ) -> Result<Call, Status> {
        let name = self.builder.fresh_name("program");
        self.builder.graph.copy_function(&body.to_function(&name)?, None)?;
        let placeholders = self.builder.placeholders(body.input_types())?;
        let handles = body.variables().map(|id| &self.variables[id.0].handle);
        let arguments: Vec<_> = placeholders.iter().chain(handles).cloned().collect();
        let operation = self.builder.operation("StatefulPartitionedCall", &[], |op| {
            op.add_input_list(&arguments);
            op.set_device(self.options.device())?;
            op.set_attr_func_name("f", &name)?;
            op.set_attr_type_list("Tout", &body.result_types())?;
            // This works only on the call. On the function, it is ignored in silence.
            Ok(op.set_attr_bool("_XlaMustCompile", with_xla)?)
        })?;
        Ok(Call { operation, placeholders, inputs: body.input_types().to_vec(), outputs })
    }

    fn invoke(&mut self, call: &Call, inputs: Vec<Array>) -> Result<Vec<Array>, EngineError> {
        let action = "run a program";
        let given: Vec<_> = inputs.iter().map(Array::tensor_type).collect();
        if given != call.inputs {
            return Err(failure(action, format!("it takes {:?}, not {given:?}", call.inputs)));
        }
        self.assign_initial_values()?;
        let tensors: Vec<_> = inputs.into_iter().map(HostTensor::new).collect();
        let mut run = SessionRunArgs::new();
        for (tensor, placeholder) in tensors.iter().zip(&call.placeholders) {
            tensor.feed(placeholder, &mut run);
        }
        let results = 0..call.operation.num_outputs() as i32;
        let tokens: Vec<_> =
            results.map(|index| run.request_fetch(&call.operation, index)).collect();
        self.session
            .run(&mut run)
            .and_then(|()| {
                let results = tokens.into_iter().zip(&call.outputs);
                results.map(|(token, expected)| fetch(&mut run, token, expected)).collect()
            })
            .map_err(|status| run_failure(action, &status))
    }
}

impl Executor for TensorFlowExecutor {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn is_accelerator(&self) -> bool {
        self.options.gpu
    }

    fn create_variable(&mut self, value: Array) -> Result<VariableId, EngineError> {
        self.add_variable(value).map_err(|status| failure("create a variable", status))?;
        if self.unassigned.iter().map(|value| value.bytes).sum::<usize>() >= GROUP_BYTES {
            self.assign_initial_values()?;
        }
        Ok(VariableId(self.variables.len() - 1))
    }

    fn read_variable(&mut self, variable: VariableId) -> Result<Array, EngineError> {
        let action = "read a variable";
        self.assign_initial_values()?;
        let Variable { tensor_type, read, .. } =
            self.variable(variable).map_err(|cause| failure(action, cause))?;
        let mut run = SessionRunArgs::new();
        let token = run.request_fetch(&read.operation, read.index);
        self.session
            .run(&mut run)
            .and_then(|()| fetch(&mut run, token, tensor_type))
            .map_err(|status| run_failure(action, &status))
    }

    fn compile(&mut self, program: &Program) -> Result<ProgramId, EngineError> {
        let action = "compile a program";
        self.check_variables(program).map_err(|cause| failure(action, cause))?;
        let outputs = program.outputs.iter().map(|&node| program.type_of(node).clone()).collect();
        let call = Body::running(program)
            .and_then(|body| self.add_call(&body, outputs, true))
            .map_err(|status| failure(action, status))?;
        self.calls.push(call);
        Ok(ProgramId(self.calls.len() - 1))
    }

    fn launch(
        &mut self,
        program: ProgramId,
        inputs: Vec<Array>,
    ) -> Result<Box<dyn PendingOutputs>, EngineError> {
        let unknown = || failure("run a program", format!("there is no program {}", program.0));
        let call = self.calls.get(program.0).ok_or_else(unknown)?.clone();
        Ok(Box::new(self.invoke(&call, inputs)?))
    }
}

fn run_failure(action: &str, status: &Status) -> EngineError {
    let error = failure(action, status);
    match status.code() {
        tensorflow::Code::ResourceExhausted => {
            error.with_help("use smaller batches or shorter rows")
        }
        _ => error,
    }
}
