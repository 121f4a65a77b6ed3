//! The precision that a model takes on the native engine, and what its user is told of it.

use diptych_families::{AccurateIn, Family};
use diptych_native::Method;

use crate::{EncoderOptions, Engine, Error, Precision};

/// The reduced precisions that a processor has instructions for, and so computes faster than f32.
#[derive(Clone, Copy)]
struct Accelerated {
    bf16: bool,
    int8: bool,
}

impl Accelerated {
    fn here() -> Self {
        let has = |precision| method_of(precision).is_accelerated();
        Self { bf16: has(Precision::Bf16), int8: has(Precision::Int8) }
    }
}

/// The native engine's kernels for a precision.
pub(crate) fn method_of(precision: Precision) -> Method {
    match precision {
        Precision::F32 => Method::fastest(),
        Precision::Bf16 => Method::fastest_bf16(),
        Precision::Int8 => Method::fastest_int8(),
        Precision::Auto => unreachable!("`auto` is resolved before any weight is loaded"),
    }
}

/// The precision that one model or an ensemble computes in, which is never `auto`.
#[derive(Clone, Debug)]
pub(crate) struct Resolved {
    pub precision: Precision,
    /// What `auto` chose and why, if it was asked for.
    pub explanation: Option<String>,
}

impl EncoderOptions {
    /// The one precision for models of these `families`, where `None` is a backbone of no known family.
    /// It logs what `auto` chose, or that bf16 will be slow.
    pub(crate) fn resolve_precision(
        &self,
        families: &[Option<&Family>],
    ) -> Result<Resolved, Error> {
        let is_native = self.checked_engine()? == Engine::Native;
        let accelerated = Accelerated::here();
        if self.precision == Precision::Auto {
            let (precision, reason) = choose(families, accelerated);
            let explanation = format!("precision auto chose {precision}, because {reason}");
            log::info!("{explanation}");
            return Ok(Resolved { precision, explanation: Some(explanation) });
        }
        if self.precision == Precision::Bf16 && is_native && !accelerated.bf16 {
            log::info!(
                "this processor lacks AVX512-BF16, so bf16 halves the memory of the dense layers' \
                 weights but is slower than f32"
            );
        }
        Ok(Resolved { precision: self.precision, explanation: None })
    }
}

/// The fastest precision in which all of `families` are known to be accurate, and the reason for it.
fn choose(families: &[Option<&Family>], accelerated: Accelerated) -> (Precision, String) {
    let doubt = |precision: Precision, is_accurate: fn(AccurateIn) -> bool| {
        families.iter().find_map(|family| match family {
            Some(family) if is_accurate(family.accurate_in) => None,
            Some(Family { name, .. }) => {
                Some(format!("{name} models are not known to stay accurate in {precision}"))
            }
            None => Some(format!("this backbone is not known to stay accurate in {precision}")),
        })
    };
    let candidates = [
        (Precision::Int8, accelerated.int8, doubt(Precision::Int8, |it| it.int8)),
        (Precision::Bf16, accelerated.bf16, doubt(Precision::Bf16, |it| it.bf16)),
    ];
    let mut obstacles = Vec::new();
    for (precision, has_instructions, doubt) in candidates {
        match (has_instructions, doubt) {
            (false, _) => obstacles.push(format!("this processor has no {precision} instructions")),
            (true, Some(doubt)) => obstacles.push(doubt),
            (true, None) if !obstacles.is_empty() => return (precision, obstacles.join(", and ")),
            (true, None) => {
                let mut names = Vec::from_iter(families.iter().flatten().map(|it| it.name));
                names.sort_unstable();
                names.dedup();
                let names = names.join(" and ");
                let reason = format!(
                    "this processor has instructions for it, and the {names} models that were tested \
                     stay accurate in it"
                );
                return (precision, reason);
            }
        }
    }
    (Precision::F32, obstacles.join(", and "))
}

#[cfg(test)]
mod tests {
    use diptych_families::BERT;

    use super::*;

    #[test]
    fn auto_takes_the_fastest_that_the_processor_and_every_family_allow() {
        let family = |name, accurate_in| {
            let mut family = BERT;
            (family.name, family.accurate_in) = (name, accurate_in);
            family
        };
        let robust = family("Robust", AccurateIn::BF16_AND_INT8);
        let middling = family("Middling", AccurateIn::BF16);
        let fragile = family("Fragile", AccurateIn::F32_ONLY);
        let [robust, middling, fragile] = [&robust, &middling, &fragile].map(Some);
        let [both, int8, neither] = [(true, true), (false, true), (false, false)]
            .map(|(bf16, int8)| Accelerated { bf16, int8 });
        for (families, processor, expected, words) in [
            (vec![robust], both, Precision::Int8, "the Robust models"),
            (vec![robust, robust], int8, Precision::Int8, "the Robust models"),
            (vec![robust], neither, Precision::F32, "no int8 instructions"),
            (vec![middling], both, Precision::Bf16, "not known to stay accurate in int8"),
            (vec![middling], int8, Precision::F32, "no bf16 instructions"),
            (vec![fragile], both, Precision::F32, "not known to stay accurate in bf16"),
            (vec![robust, middling], both, Precision::Bf16, "Middling models"),
            (vec![robust, None], both, Precision::F32, "this backbone"),
        ] {
            let (precision, reason) = choose(&families, processor);
            assert!(precision == expected && reason.contains(words), "{precision}: {reason}");
        }
    }
}
