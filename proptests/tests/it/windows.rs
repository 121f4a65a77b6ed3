//! Laws of the windows that cover a passage.

use diptych_proptests::seeded;
use diptych_qa::{Stride, Window, WindowPlan};
use proptest::prelude::*;

fn strides() -> impl Strategy<Value = Stride> {
    prop_oneof![
        (0..320_usize).prop_map(Stride::Step),
        (1..8_usize).prop_map(Stride::Step),
        (0..320_usize).prop_map(Stride::StepUpTo),
        (0..320_usize).prop_map(Stride::Overlap),
    ]
}

/// Rooms pass 100, where a window's length starts to outweigh a token of context.
fn plans() -> impl Strategy<Value = (usize, usize, WindowPlan)> {
    let rooms = prop_oneof![1..12_usize, 1..300_usize];
    (0..600_usize, rooms, strides())
        .prop_filter_map("a refused stride", |(tokens, room, stride)| {
            Some((tokens, room, WindowPlan::new(tokens, room, stride).ok()?))
        })
}

/// The owner by its definition: the most context, then the longest window, then the earliest.
fn owner(windows: &[Window], token: usize) -> Option<usize> {
    let holders = windows.iter().enumerate().filter(|(_, window)| window.tokens.contains(&token));
    let score = |Window { tokens, .. }: &Window| {
        100 * (token - tokens.start).min(tokens.end - 1 - token) + tokens.len()
    };
    holders.rev().max_by_key(|(_, window)| score(window)).map(|(index, _)| index)
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn every_token_is_in_a_window_and_has_exactly_one_owner((tokens, room, plan) in plans()) {
        let windows: Vec<Window> = plan.windows().collect();
        prop_assert_eq!(windows.len(), plan.window_count());
        prop_assert!(windows.iter().all(|window| window.tokens.len() <= room));
        prop_assert_eq!(windows.iter().position(|w| w.tokens.end == tokens), Some(windows.len() - 1));
        let owned: Vec<(usize, Option<usize>)> = (windows.iter().enumerate())
            .flat_map(|(index, window)| window.owned.clone().map(move |token| (token, Some(index))))
            .collect();
        let expected: Vec<_> = (0..tokens).map(|token| (token, owner(&windows, token))).collect();
        prop_assert_eq!(owned, expected);
    }

    #[test]
    fn a_stride_is_refused_exactly_when_it_would_skip_or_stall(room in 0..300_usize, stride in strides()) {
        let step = match stride {
            Stride::Step(step) => step,
            Stride::StepUpTo(step) => step.min(room),
            Stride::Overlap(overlap) => room.saturating_sub(overlap),
            other => unreachable!("{other:?} is never drawn"),
        };
        let second_start = WindowPlan::new(1000, room, stride).ok().map(|p| p.window(1).unwrap().tokens.start);
        prop_assert_eq!(second_start, (1..=room).contains(&step).then_some(step));
    }

    #[test]
    fn a_label_is_the_whole_answer_or_nothing(
        (tokens, _, plan) in plans(),
        start in 0..600_usize,
        length in 1..20_usize,
    ) {
        let start = start % tokens.max(1);
        let answer = start..start + length;
        let mut labelled = 0;
        for window in plan.windows() {
            let row: Vec<Option<usize>> = [None; 4].into_iter().chain(window.tokens.clone().map(Some)).collect();
            let (first, last) = window.label(Some(&answer), 4);
            if answer.clone().all(|token| window.tokens.contains(&token)) {
                prop_assert_eq!((row[first], row[last]), (Some(answer.start), Some(answer.end - 1)));
                labelled += 1;
            } else {
                prop_assert_eq!((first, last), (0, 0));
            }
        }
        prop_assert_eq!(plan.fits(&answer), labelled > 0);
    }
}
