use diptych_graph::{DType, Executor, Graph, RandomKey, TensorType};

const WIDTH: usize = 512;
const RATE: f32 = 0.1;

/// Two masks of one pass, as the factors that they multiply by.
fn masks(passes: &[(u64, u64)]) -> Vec<[Vec<f32>; 2]> {
    let graph = Graph::default();
    let mut key = RandomKey::input(&graph);
    let ones = graph.filled(&TensorType::new(DType::F32, [WIDTH, WIDTH]), 1.0);
    let numbers = graph.iota(DType::U32, WIDTH);
    let mut executor = crate::executor();
    let program = executor
        .compile(&graph.finish(&[(); 2].map(|()| key.dropout(ones, numbers, RATE)), &[]))
        .unwrap();
    let run = |&(seed, pass): &(u64, u64)| {
        let outputs = executor.run(program, vec![RandomKey::value(seed, pass)]).unwrap();
        [0, 1].map(|mask| outputs[mask].clone().into_f32().unwrap())
    };
    passes.iter().map(run).collect()
}

/// Asserts that elements of both are dropped as often as `expected`, within five standard deviations.
fn assert_dropped_together(a: &[f32], b: &[f32], expected: f32, what: &str) {
    let count = a.len().min(b.len()) as f32;
    let share = a.iter().zip(b).filter(|&(&a, &b)| a == 0.0 && b == 0.0).count() as f32 / count;
    assert!(
        (share - expected).abs() < 5.0 * (expected * (1.0 - expected) / count).sqrt(),
        "{what}: {share}"
    );
}

#[test]
fn masks_have_the_rate_and_are_independent_yet_repeatable() {
    let masks = masks(&[(7, 0), (7, 0), (7, 1), (8, 0)]);
    let mask = &masks[0][0];
    assert_eq!(masks[0], masks[1]);
    assert!(mask.iter().all(|&factor| factor == 0.0 || (factor * (1.0 - RATE) - 1.0).abs() < 1e-6));
    assert_dropped_together(mask, mask, RATE, "one mask");
    for (other, what) in [
        (&masks[0][1], "the next mask"),
        (&masks[2][0], "the next pass"),
        (&masks[3][0], "another seed"),
    ] {
        assert_dropped_together(mask, other, RATE * RATE, what);
    }
    for distance in [1, 2, 3, WIDTH, 1 << 16, (1 << 16) + 1] {
        assert_dropped_together(
            mask,
            &mask[distance..],
            RATE * RATE,
            &format!("elements {distance} apart"),
        );
    }
}
