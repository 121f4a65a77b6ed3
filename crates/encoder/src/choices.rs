//! The settings that users choose by name.

/// Declares an enum whose variants display and parse as the given names.
macro_rules! named_choice {
    ($(#[$doc:meta])* $choice:ident, $what:literal {
        $($(#[$variant_doc:meta])* $variant:ident = $name:literal,)*
    }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $choice {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $choice {
            /// Every choice.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name that it displays and parses as.
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }
        }

        impl std::fmt::Display for $choice {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }

        impl std::str::FromStr for $choice {
            type Err = crate::Error;

            fn from_str(name: &str) -> Result<Self, Self::Err> {
                match name {
                    $($name => Ok(Self::$variant),)*
                    _ => Err(crate::Error::UnknownName {
                        what: $what,
                        name: name.to_owned(),
                        known: [$($name),*].join(", "),
                    }),
                }
            }
        }
    };
}
pub(crate) use named_choice;

named_choice! {
    /// What computes.
    Engine, "engine" {
        /// Diptych's own kernels, for the CPU. It needs no runtime.
        Native = "native",
        /// TensorFlow with XLA, for the CPU or a GPU. It needs the Cargo feature `tensorflow`.
        TensorFlow = "tensorflow",
        /// An XLA plugin, for a GPU, a TPU or the CPU. It needs the Cargo feature `pjrt`.
        Pjrt = "pjrt",
    }
}

named_choice! {
    /// Where an engine computes.
    Device, "device" {
        /// The host's processor.
        Cpu = "cpu",
        /// An NVIDIA GPU.
        Gpu = "gpu",
        /// A TPU.
        Tpu = "tpu",
    }
}

named_choice! {
    /// The element type of matrix products. Saved weights, norms and outputs are always f32.
    Precision, "precision" {
        /// Full precision.
        F32 = "f32",
        /// bfloat16 operands, summed in f32.
        Bf16 = "bf16",
        /// 8-bit weights and inputs in the dense layers, for inference on the native engine.
        Int8 = "int8",
    }
}
