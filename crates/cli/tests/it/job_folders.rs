//! A training job keeps the user's files, and its own work.

mod answer_limit;
mod divergence;
mod finished;
mod flags;
mod hangups;
mod question_files;
mod tensorboard;
mod users_files;

/// A job on `Sandbox::with_questions` that trains only the head.
const HEAD_ONLY: &str = "qa --model model --train train.jsonl --num-layers 1 --freeze-encoder \
    --max-seq-length 32 --batch-size 4 --learning-rate 3e-3";
