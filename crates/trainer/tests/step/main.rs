//! The training step on both compiled engines, held to PyTorch's results and to TensorFlow's gradients.

/// Makes a test on each compiled engine out of each function that takes the engine.
macro_rules! on_both_engines {
    ($($(#[$attribute:meta])* $test:ident),+ $(,)?) => {
        on_both_engines!(@tensorflow TensorFlow $($(#[$attribute])* $test),+);
        on_both_engines!(@pjrt Pjrt $($(#[$attribute])* $test),+);
    };
    (@$module:ident $engine:ident $($(#[$attribute:meta])* $test:ident),+) => {
        mod $module {
            $(#[test] $(#[$attribute])* fn $test() {
                super::$test(diptych_encoder::Engine::$engine);
            })+
        }
    };
}

mod checkpoints;
mod courses;
mod gradients;
mod learning;
mod public_data;
mod recomputation;
mod recorded;
mod refusals;
mod regularization;
mod replicas;
mod setup;
mod whole_batch;
