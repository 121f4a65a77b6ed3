//! The choice of instruction set, and helpers for vector code that is written once for all.

use rten_simd::ops::BitOps;
use rten_simd::{Isa, Simd, SimdOp, isa};

/// The most `f32` lanes in a vector of any instruction set.
pub(crate) const MAX_LANES: usize = 16;

/// An instruction set. Holding one proves that this processor has it.
#[derive(Clone, Copy)]
pub(crate) enum InstructionSet {
    #[cfg(target_arch = "x86_64")]
    Avx512(isa::Avx512Isa),
    #[cfg(target_arch = "x86_64")]
    Avx2(isa::Avx2Isa),
    #[cfg(target_arch = "aarch64")]
    Neon(isa::ArmNeonIsa),
    Plain,
}

impl InstructionSet {
    /// Every set that this processor has, the fastest first.
    pub fn available() -> impl Iterator<Item = Self> {
        let sets = [
            #[cfg(target_arch = "x86_64")]
            isa::Avx512Isa::new().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            isa::Avx2Isa::new().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            isa::ArmNeonIsa::new().map(Self::Neon),
            Some(Self::Plain),
        ];
        sets.into_iter().flatten()
    }

    pub fn fastest() -> Self {
        Self::available().next().unwrap_or(Self::Plain)
    }

    pub fn name(self) -> &'static str {
        self.properties().0
    }

    /// The `f32` values in a vector.
    pub fn lanes(self) -> usize {
        self.properties().1
    }

    /// The number of vector registers.
    pub fn registers(self) -> usize {
        self.properties().2
    }

    fn properties(self) -> (&'static str, usize, usize) {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::Avx512(isa) => ("AVX-512", isa.f32().len(), 32),
            #[cfg(target_arch = "x86_64")]
            Self::Avx2(isa) => ("AVX2", isa.f32().len(), 16),
            #[cfg(target_arch = "aarch64")]
            Self::Neon(isa) => ("NEON", isa.f32().len(), 32),
            Self::Plain => ("plain", isa::GenericIsa::new().f32().len(), 16),
        }
    }

    /// Runs `op` with this set's instructions, where [`SimdOp::dispatch`] would choose for itself.
    ///
    /// Only inlined code gets those instructions, so `eval` and all that it calls in a loop must
    /// be `#[inline(always)]`.
    #[inline]
    pub fn run<Op: SimdOp>(self, op: Op) -> Op::Output {
        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx512f,avx512vl,avx512bw,avx512dq,f16c")]
        fn with_avx512<Op: SimdOp>(isa: isa::Avx512Isa, op: Op) -> Op::Output {
            op.eval(isa)
        }

        #[cfg(target_arch = "x86_64")]
        #[target_feature(enable = "avx2,fma,f16c")]
        fn with_avx2<Op: SimdOp>(isa: isa::Avx2Isa, op: Op) -> Op::Output {
            op.eval(isa)
        }

        #[inline(never)]
        fn with_baseline<Op: SimdOp>(isa: impl Isa, op: Op) -> Op::Output {
            op.eval(isa)
        }

        match self {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: an `Avx512Isa` is only made after these features have been detected.
            Self::Avx512(isa) => unsafe { with_avx512(isa, op) },
            #[cfg(target_arch = "x86_64")]
            // SAFETY: an `Avx2Isa` is only made after these features have been detected.
            Self::Avx2(isa) => unsafe { with_avx2(isa, op) },
            #[cfg(target_arch = "aarch64")]
            Self::Neon(isa) => with_baseline(isa, op),
            Self::Plain => with_baseline(isa::GenericIsa::new(), op),
        }
    }
}

/// The first vector of `values`, filled up with zeros if there are too few.
#[inline(always)]
pub(crate) fn load<I: Isa>(isa: I, values: &[f32]) -> I::F32 {
    let ops = isa.f32();
    if values.len() >= ops.len() { ops.load(values) } else { ops.load_pad(values).0 }
}

/// Stores as many lanes of `vector` as `values` has room for.
#[inline(always)]
pub(crate) fn store<I: Isa>(isa: I, vector: I::F32, values: &mut [f32]) {
    let ops = isa.f32();
    if values.len() >= ops.len() {
        ops.store(vector, values);
    } else {
        // SAFETY: the mask selects only the lanes that `values` holds.
        unsafe { ops.store_ptr_mask(vector, values.as_mut_ptr(), ops.first_n_mask(values.len())) }
    }
}

/// Combines the lanes of `vector` in halves, which takes fewer steps than one by one.
#[inline(always)]
pub(crate) fn reduce<V: Simd<Elem = f32>>(vector: V, combine: impl Fn(f32, f32) -> f32) -> f32 {
    let array = vector.to_array();
    let mut count = array.as_ref().len();
    let mut lanes = [0.0; MAX_LANES];
    lanes[..count].copy_from_slice(array.as_ref());
    while count > 1 {
        count /= 2;
        for lane in 0..count {
            lanes[lane] = combine(lanes[lane], lanes[lane + count]);
        }
    }
    lanes[0]
}
