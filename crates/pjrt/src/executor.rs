//! The [`Executor`] on a PJRT client.

use std::path::Path;
use std::sync::Arc;

use diptych_graph::{
    Array, EngineError, Executor, PendingOutputs, Program, ProgramId, TensorType, VariableId,
};

use crate::client::{Buffer, Client, Executable};
use crate::failure;
use crate::platform::{Platform, has_tpu};
use crate::plugin::Plugin;
use crate::stablehlo::Module;

/// How to open a plugin.
#[derive(Clone, Debug, Default)]
pub struct PjrtOptions {
    platform: Platform,
}

impl PjrtOptions {
    /// Options for a plugin that drives `platform`. A plugin for another platform is refused.
    pub fn new(platform: Platform) -> Self {
        Self { platform }
    }
}

/// Variables and programs on a plugin's first device.
pub struct PjrtExecutor {
    client: Arc<Client>,
    platform: Platform,
    description: String,
    variables: Vec<Buffer>,
    programs: Vec<Compiled>,
}

struct Compiled {
    executable: Executable,
    inputs: Vec<TensorType>,
    /// The variables that follow the inputs as arguments.
    arguments: Vec<VariableId>,
    output_shapes: Vec<Vec<usize>>,
    /// The variables whose new values follow the outputs as results.
    updated: Vec<VariableId>,
}

impl PjrtExecutor {
    /// Loads the plugin at `path` and starts its first device.
    pub fn open(path: &Path, options: PjrtOptions) -> Result<Self, EngineError> {
        let platform = options.platform;
        let start = |cause: String| {
            failure(format!("start {}", path.display()), cause).with_help(platform.remedy())
        };

        // Away from a TPU, libtpu asks a cloud metadata server as it loads, and can only fail later.
        let is_libtpu =
            path.file_name().is_some_and(|name| name.to_string_lossy().contains("libtpu"));
        if (platform == Platform::Tpu || is_libtpu) && !has_tpu(Path::new("/")) {
            return Err(
                failure("use a TPU", "this machine has none").with_help(Platform::Tpu.remedy())
            );
        }

        let plugin = Plugin::open(path).map_err(|cause| {
            failure(format!("load {}", path.display()), cause)
                .with_help("name a PJRT plugin's library, such as xla_cuda_plugin.so; `diptych runtime status` lists those it finds")
        })?;
        let client = Client::create(plugin, platform.client_options()).map_err(start)?;
        let name = client.platform_name().map_err(start)?;
        if name != platform.name() {
            return Err(start(format!("it drives the platform {name}, not {}", platform.name())));
        }
        let description =
            format!("pjrt {} on {}", plugin.version(), client.device_kind().map_err(start)?);
        Ok(Self { client, platform, description, variables: Vec::new(), programs: Vec::new() })
    }
}

impl Executor for PjrtExecutor {
    fn describe(&self) -> String {
        self.description.clone()
    }

    fn is_accelerator(&self) -> bool {
        self.platform != Platform::Cpu
    }

    fn create_variable(&mut self, value: Array) -> Result<VariableId, EngineError> {
        self.variables.push(
            self.client
                .upload(&value)
                .map_err(|cause| device_failure("copy a weight to the device", cause))?,
        );
        Ok(VariableId(self.variables.len() - 1))
    }

    fn read_variable(&mut self, variable: VariableId) -> Result<Array, EngineError> {
        let buffer = &self.variables[variable.0];
        buffer
            .download(&buffer.tensor_type().shape)
            .map_err(|cause| device_failure("read a weight", cause))
    }

    fn compile(&mut self, program: &Program) -> Result<ProgramId, EngineError> {
        let module = Module::new(program);
        self.programs.push(Compiled {
            executable: self
                .client
                .compile(&module)
                .map_err(|cause| device_failure("compile a program", cause))?,
            inputs: program.inputs.clone(),
            arguments: module.variables().to_vec(),
            output_shapes: program
                .outputs
                .iter()
                .map(|&output| program.type_of(output).shape.clone())
                .collect(),
            updated: program.updates.iter().map(|&(variable, _)| variable).collect(),
        });
        Ok(ProgramId(self.programs.len() - 1))
    }

    fn launch(
        &mut self,
        program: ProgramId,
        inputs: Vec<Array>,
    ) -> Result<Box<dyn PendingOutputs>, EngineError> {
        let program = &self.programs[program.0];
        let fail = |cause| device_failure("run a program", cause);
        let given = Vec::from_iter(inputs.iter().map(Array::tensor_type));
        if given != program.inputs {
            return Err(fail(format!("it takes {:?}, not {given:?}", program.inputs)));
        }
        let inputs: Vec<Buffer> = inputs
            .iter()
            .map(|input| self.client.upload(input))
            .collect::<Result<_, _>>()
            .map_err(fail)?;
        let variables = program.arguments.iter().map(|variable| &self.variables[variable.0]);
        let mut results = program
            .executable
            .launch(&Vec::from_iter(inputs.iter().chain(variables)))
            .map_err(fail)?;

        for (variable, value) in
            program.updated.iter().zip(results.split_off(program.output_shapes.len()))
        {
            self.variables[variable.0] = value;
        }
        Ok(Box::new(Launched { outputs: results, shapes: program.output_shapes.clone() }))
    }
}

struct Launched {
    outputs: Vec<Buffer>,
    shapes: Vec<Vec<usize>>,
}

impl PendingOutputs for Launched {
    fn wait(self: Box<Self>) -> Result<Vec<Array>, EngineError> {
        let arrays =
            self.outputs.iter().zip(&self.shapes).map(|(output, shape)| output.download(shape));
        arrays.collect::<Result<_, _>>().map_err(|cause| device_failure("run a program", cause))
    }
}

fn device_failure(action: &str, cause: String) -> EngineError {
    let out_of_memory = ["out of memory", "resource_exhausted", "hbmoom"]
        .iter()
        .any(|sign| cause.to_lowercase().contains(sign));
    let error = failure(action, cause);
    if out_of_memory {
        error.with_help("use a smaller batch, shorter sequences or bf16 precision")
    } else {
        error
    }
}
