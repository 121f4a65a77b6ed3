//! Diptych's operations as fused SIMD kernels for the CPU.
