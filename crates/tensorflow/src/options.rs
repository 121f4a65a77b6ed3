//! Where a session computes, and with how many threads.

use tensorflow::{SessionOptions, Status};

/// How to open a [`TensorFlowExecutor`](crate::TensorFlowExecutor).
#[derive(Clone, Copy, Debug, Default)]
pub struct TensorFlowOptions {
    pub(crate) gpu: bool,
    threads: Option<usize>,
}

impl TensorFlowOptions {
    /// The CPU, with all of its cores.
    pub fn new() -> Self {
        Self::default()
    }

    /// Computes on the first GPU, and takes its memory as it is needed.
    #[must_use]
    pub fn gpu(self, gpu: bool) -> Self {
        Self { gpu, ..self }
    }

    /// Computes on this many threads of the CPU.
    #[must_use]
    pub fn threads(self, threads: usize) -> Self {
        Self { threads: Some(threads), ..self }
    }

    pub(crate) fn device(&self) -> &'static str {
        if self.gpu { "/device:GPU:0" } else { "/device:CPU:0" }
    }

    /// The crate keeps its protobuf types private, so the `ConfigProto` is encoded here.
    pub(crate) fn session_options(&self) -> Result<SessionOptions, Status> {
        let gpu_count = [message(1, b"GPU"), number(2, self.gpu.into())].concat();
        let config = [
            message(1, &gpu_count),                      // device_count
            number(2, self.threads.unwrap_or(0) as u64), // intra_op_parallelism_threads
            number(5, 1),                                // inter_op_parallelism_threads
            message(6, &number(4, 1)),                   // gpu_options.allow_growth
            number(9, 1),                                // use_per_session_threads
            // graph_options.rewrite_options.disable_meta_optimizer: XLA does that work.
            message(10, &message(10, &number(19, 1))),
        ];
        let mut options = SessionOptions::new();
        options.set_config(&config.concat())?;
        Ok(options)
    }
}

fn number(field: u64, value: u64) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn message(field: u64, contents: &[u8]) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(contents.len() as u64), contents].concat()
}

fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
    bytes
}
