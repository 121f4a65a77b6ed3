//! The encoder, as its callers see it.

/// Makes a test for each engine out of each function of an [`Engine`](diptych_encoder::Engine).
macro_rules! on_every_engine {
    ($($test:ident),* $(,)?) => {$(
        mod $test {
            use diptych_encoder::Engine;

            #[test]
            fn native() {
                super::$test(Engine::Native);
            }

            #[test]
            fn tensorflow() {
                super::$test(Engine::TensorFlow);
            }

            #[test]
            fn pjrt() {
                super::$test(Engine::Pjrt);
            }
        }
    )*};
}

mod batches;
mod choices;
mod custom;
mod damage;
mod pretrained;
mod prompts;
mod recorded;
mod refusals;
mod support;
