//! The input pipeline and the loop, on a task of the tests' own: regression, with scripted dev scores.

mod input;
mod jobs;
mod task;
