//! Training one of a model's several span heads.

use diptych_proptests::copy_dir;
use diptych_qa::{QaJob, QaTask, QaTrainer};
use diptych_trainer::Job;

use crate::support::{Scratch, model, options, questions};

#[test]
fn the_head_that_the_options_name_is_the_one_that_is_trained() {
    let scratch = Scratch::new();
    let training = scratch.training().max_steps(0);
    scratch.job(questions(), "new", training.clone().new_head(true)).run().unwrap();
    copy_dir(&model(), &scratch.path("both"));
    copy_dir(&scratch.path("new/model/heads/qa"), &scratch.path("both/heads/legal"));
    let weights = |head: &str| scratch.read(&format!("{head}/weights.safetensors"));
    assert!(weights("both/heads/legal") != weights("both/heads/qa"));

    // With another seed, a new head would not have these weights.
    let (training, both) = (training.seed(1), scratch.path("both"));
    let job = QaJob::new(&both, questions(), scratch.path("job")).options(options().head("legal"));
    job.training(training.clone()).run().unwrap();
    let trainer = QaTrainer::load(&both, &options().head("legal"), &training).unwrap();
    trainer.save(scratch.path("loop")).unwrap();
    let as_task = |head: &str| {
        let task = QaTask::new(questions()).options(&options().head(head));
        let job =
            Job::new(&both, scratch.path(head)).task("reading", task).training(training.clone());
        job.run()
    };
    as_task("legal").unwrap();
    for head in ["job/model/heads/legal", "loop/heads/legal", "legal/model/heads/reading"] {
        assert!(weights(head) == weights("both/heads/legal"), "{head}");
    }
    assert!(as_task("medical").unwrap_err().to_string().contains("medical"));
}
