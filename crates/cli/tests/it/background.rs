//! A job in the background, which a failing test does not leave running.
#![cfg(unix)]

use std::fs;
use std::process::{Child, Command, ExitStatus};
use std::thread::sleep;
use std::time::Duration;

use tempfile::NamedTempFile;

use crate::sandbox::Run;

pub struct Background {
    child: Child,
    outputs: [NamedTempFile; 2],
}

impl Background {
    pub fn start(command: &mut Command) -> Self {
        let outputs = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let [stdout, stderr] = outputs.each_ref().map(|file| file.reopen().unwrap());
        Self { child: command.stdout(stdout).stderr(stderr).spawn().unwrap(), outputs }
    }

    /// How it ended, if it has.
    pub fn status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    /// Waits until `has_happened`, or the job has ended.
    pub fn wait_until(&mut self, has_happened: impl Fn() -> bool) {
        while !has_happened() && self.status().is_none() {
            sleep(Duration::from_millis(1));
        }
    }

    /// Waits until standard error has `phrase`, or the job has ended.
    pub fn wait_for_message(&mut self, phrase: &str) {
        let path = self.outputs[1].path().to_owned();
        self.wait_until(|| fs::read_to_string(&path).is_ok_and(|text| text.contains(phrase)));
    }

    /// Waits until standard output has a whole line, or the job has ended, and gives what it has.
    pub fn wait_for_line(&mut self) -> String {
        let path = self.outputs[0].path().to_owned();
        let text = || fs::read_to_string(&path).unwrap();
        self.wait_until(|| text().contains('\n'));
        text()
    }

    pub fn signal(&self, name: &str) {
        let kill = format!("kill -s {name} {}", self.child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }

    pub fn finish(mut self) -> Run {
        let code = self.child.wait().unwrap().code();
        let [stdout, stderr] =
            self.outputs.each_ref().map(|file| fs::read_to_string(file).unwrap());
        Run { code, stdout, stderr }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
