//! Shorter compiles for tests on the compiled engines.

use std::sync::Once;

use diptych_environment::set_variables;

const UNOPTIMIZED: &str = "--xla_backend_optimization_level=0";

/// The value of `XLA_FLAGS` for a test, unless the user has set one. XLA still runs all its own passes, but LLVM does not
/// optimize the machine code, which for a tiny model takes far longer than running it.
pub fn xla_flags() -> String {
    std::env::var("XLA_FLAGS").unwrap_or(UNOPTIMIZED.into())
}

/// Like [`xla_flags`], for a process that opens only the PJRT plugin for the CPU. That plugin has a second code generator,
/// which halves the time again. TensorFlow's XLA lacks it, and aborts at its flag.
pub fn pjrt_only_xla_flags() -> String {
    std::env::var("XLA_FLAGS")
        .unwrap_or(format!("{UNOPTIMIZED} --xla_cpu_use_fusion_emitters=false"))
}

/// Puts [`xla_flags`] in force for this process. XLA reads them once, so call this before opening a compiled engine.
pub fn compile_quickly() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| set_variables(&[("XLA_FLAGS", xla_flags().as_ref())]));
}
