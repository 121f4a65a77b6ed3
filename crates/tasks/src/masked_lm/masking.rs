//! BERT's masking (Devlin et al. 2019, section 3.1). Checkpoints rely on the draws, so they never change.

use diptych_preprocessor::Preprocessor;
use diptych_trainer::step::{Example, Label};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::error::{Error, Result};

const MASKED_SHARE: f64 = 0.8;
const REPLACED_SHARE: f64 = 0.1;

#[derive(Clone, Debug)]
pub(super) struct Masking {
    pub mask: i32,
    /// The special tokens, which are neither predicted nor drawn as replacements.
    special: Vec<i32>,
    vocab_size: i32,
    ratio: f64,
}

impl Masking {
    pub fn new(preprocessor: &Preprocessor, ratio: f64) -> Result<Self> {
        let ids = preprocessor.special_tokens();
        let mask = ids.mask_id.ok_or_else(|| Error::Unsupported {
            request: "predict masked tokens",
            reason: "its vocabulary has no mask token".into(),
            remedy: "use a model that has one, such as [MASK]",
        })?;
        let special = [
            ids.start_of_sequence_id,
            ids.end_of_segment_id,
            ids.padding_id,
            ids.mask_id,
            preprocessor.unknown_id(),
        ];
        Ok(Self {
            mask,
            special: special.into_iter().flatten().collect(),
            vocab_size: ids.vocab_size as i32,
            ratio,
        })
    }

    pub fn is_ordinary(&self, id: i32) -> bool {
        !self.special.contains(&id)
    }

    /// Hides at least one token of `example`, and at most one over the ratio. Its label is then each
    /// hidden token's id, and −1 elsewhere.
    pub fn apply(&self, example: &mut Example, [seed, epoch, index]: [u64; 3]) {
        let key = [seed, epoch, index, 0].map(u64::to_le_bytes);
        let mut random =
            ChaCha8Rng::from_seed(key.as_flattened().try_into().expect("four words are 32 bytes"));
        let ids = &mut example.word_ids;
        let mut places =
            Vec::from_iter((0..ids.len()).filter(|&place| self.is_ordinary(ids[place])));
        let count = ((self.ratio * places.len() as f64 + random.random::<f64>()) as usize)
            .max(1)
            .min(places.len());
        let mut targets = vec![-1; ids.len()];
        for _ in 0..count {
            let place = places.swap_remove(random.random_range(0..places.len() as u32) as usize);
            targets[place] = ids[place];
            match random.random::<f64>() {
                draw if draw < MASKED_SHARE => ids[place] = self.mask,
                draw if draw < MASKED_SHARE + REPLACED_SHARE => {
                    let mut draws =
                        std::iter::repeat_with(|| random.random_range(0..self.vocab_size));
                    ids[place] =
                        draws.find(|&id| self.is_ordinary(id)).expect("the draws never end");
                }
                _ => {}
            }
        }
        example.labels = vec![Label::TokenIndices(targets)];
    }
}

/// The id to predict at each token of a masked example, or −1.
pub(super) fn targets(example: &Example) -> &[i32] {
    match &example.labels[..] {
        [Label::TokenIndices(targets)] => targets,
        _ => &[],
    }
}

#[cfg(test)]
mod tests {
    use diptych_preprocessor::row_layout;
    use diptych_proptests::family_preprocessor;

    use super::*;

    #[test]
    fn shares_match_their_ratios_and_each_epoch_masks_afresh() {
        let preprocessor = family_preprocessor("bert");
        let masking = Masking::new(&preprocessor, 0.15).unwrap();
        let ordinary =
            Vec::from_iter((0..masking.vocab_size).filter(|&id| masking.is_ordinary(id)).take(50));
        let row = row_layout(&preprocessor).unwrap().lay_out(&[&ordinary]);
        let masked = |key| {
            let mut example = Example::new(row.word_ids.clone(), row.type_ids.clone(), Vec::new());
            masking.apply(&mut example, key);
            example
        };
        assert!(
            masked([1, 0, 0]) == masked([1, 0, 0])
                && [[2, 0, 0], [1, 1, 0], [1, 0, 1]]
                    .iter()
                    .all(|&key| masked(key) != masked([1, 0, 0]))
        );

        let (mut hidden, mut masks, mut replaced) = (vec![0.0; row.word_ids.len()], 0.0, 0.0);
        for example in (0..4000).map(|index| masked([42, 0, index])) {
            for (place, (&id, &target)) in
                example.word_ids.iter().zip(targets(&example)).enumerate()
            {
                assert_eq!(if target < 0 { id } else { target }, row.word_ids[place]);
                assert!(target < 0 || id == masking.mask || masking.is_ordinary(id));
                hidden[place] += f64::from(target >= 0);
                masks += f64::from(id == masking.mask);
                replaced += f64::from(target >= 0 && id != target && id != masking.mask);
            }
        }
        let total: f64 = hidden.iter().sum();
        assert!(
            (total / 200_000.0 - 0.15).abs() < 0.001 && hidden[0] + hidden[51] == 0.0,
            "{total}"
        );
        assert!(
            hidden[1..51].iter().all(|count| (count / 4000.0 - 0.15).abs() < 0.025),
            "{hidden:?}"
        );
        assert!(
            (masks / total - 0.8).abs() < 0.01 && (replaced / total - 0.1).abs() < 0.01,
            "{masks}, {replaced}"
        );
    }
}
