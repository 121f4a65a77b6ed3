use diptych_runtimes::Runtime;
use diptych_tensorflow::{TensorFlowExecutor, TensorFlowOptions};

/// Opens an executor, installing TensorFlow if it must.
pub fn open(options: TensorFlowOptions) -> TensorFlowExecutor {
    let library = Runtime::TensorFlow.ensure().unwrap_or_else(|error| panic!("{error}"));
    TensorFlowExecutor::open(&library, options).unwrap_or_else(|error| panic!("{error}"))
}
