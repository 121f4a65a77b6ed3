//! What was wrong with the training questions, by reason and id.

use std::collections::BTreeMap;

use diptych_rows::QuestionFault as Fault;
use diptych_rows::questions::LabelledWindows;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};

/// A message names this many of a fault's questions. The report has them all.
const NAMED_IDS: usize = 5;

/// The content of `data_report.json`.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Findings {
    questions: usize,
    questions_used: usize,
    unanswerable: usize,
    pub windows: usize,
    /// Questions that were left out.
    dropped: BTreeMap<Fault, Group>,
    /// Questions that were trained on all the same.
    kept: BTreeMap<Fault, Group>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
struct Group {
    count: usize,
    ids: Vec<String>,
}

impl Group {
    fn push(&mut self, id: &str) {
        self.count += 1;
        self.ids.push(id.to_owned());
    }

    fn describe(&self, fault: Fault) -> String {
        let ids = Vec::from_iter(self.ids.iter().take(NAMED_IDS).map(|id| format!("{id:?}")));
        let more = if self.count > NAMED_IDS { ", ..." } else { "" };
        format!("{}: {}{more}", fault.description(), ids.join(", "))
    }
}

impl Findings {
    /// Counts the question `id`, which has windows or a reason to be dropped.
    pub fn add(&mut self, id: &str, labelled: &Result<LabelledWindows<'_>, Fault>) {
        self.questions += 1;
        match labelled {
            Ok(LabelledWindows { answer, faults, .. }) => {
                self.questions_used += 1;
                self.unanswerable += usize::from(answer.is_none());
                faults.iter().for_each(|&fault| self.kept.entry(fault).or_default().push(id));
            }
            Err(fault) => self.dropped.entry(*fault).or_default().push(id),
        }
    }

    /// Warns of each fault, or refuses a file of which nothing is left.
    pub fn report(&self, file: &str) -> Result<()> {
        let Self { questions, questions_used, windows, dropped, kept, .. } = self;
        if *questions_used == 0 {
            let reasons = dropped
                .iter()
                .map(|(&fault, group)| format!("in {}, {}", group.count, group.describe(fault)));
            return Err(Error::NothingToTrainOn {
                file: file.to_owned(),
                reasons: Vec::from_iter(reasons).join("; "),
            });
        }
        for (verb, groups) in [("dropped", dropped), ("kept", kept)] {
            for (&fault, group) in groups {
                log::warn!(
                    "{file}: {verb} {} of {questions} questions where {}",
                    group.count,
                    group.describe(fault)
                );
            }
        }
        log::info!(
            "{file}: training on {questions_used} of {questions} questions, in {windows} windows"
        );
        Ok(())
    }
}
