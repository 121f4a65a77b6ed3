//! The most multiply-adds that this machine does, with its widest vectors and no memory traffic.

use std::hint::black_box;
use std::time::{Duration, Instant};

use pulp::{Arch, Simd, WithSimd};

/// More independent sums than any core has multiply-adds in flight, and few enough for 16 registers.
const CHAINS: usize = 12;
const STEPS: usize = 1 << 20;
/// Long enough to meet the same neighbours and clock as a model's pass does.
const DURATION: Duration = Duration::from_secs(1);

struct MultiplyAdds;

impl WithSimd for MultiplyAdds {
    /// The floating-point operations done.
    type Output = usize;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> usize {
        let mut sums = black_box([simd.splat_f32s(1.0); CHAINS]);
        let [x, y] = black_box([simd.splat_f32s(0.25), simd.splat_f32s(-0.001)]);
        for _ in 0..STEPS {
            for sum in &mut sums {
                *sum = simd.mul_add_e_f32s(x, y, *sum);
            }
        }
        black_box(sums);
        2 * STEPS * CHAINS * S::F32_LANES
    }
}

pub fn gflops(threads: usize) -> f64 {
    let measure = || {
        let (start, mut operations) = (Instant::now(), 0);
        while start.elapsed() < DURATION {
            operations += Arch::new().dispatch(MultiplyAdds);
        }
        operations as f64 / start.elapsed().as_nanos() as f64
    };
    std::thread::scope(|scope| {
        let running = Vec::from_iter((0..threads).map(|_| scope.spawn(measure)));
        running.into_iter().map(|thread| thread.join().expect("it only counts")).sum()
    })
}
