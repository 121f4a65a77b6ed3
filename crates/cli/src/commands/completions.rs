use anyhow::Result;
use clap::Args;
use clap_complete::Shell;

use crate::stdout;

#[derive(Args)]
pub struct Completions {
    /// The shell that will load the script
    shell: Shell,
}

impl Completions {
    pub fn run(self, mut program: clap::Command) -> Result<()> {
        // The generator panics if a write fails, as it does on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut program, "diptych", &mut script);
        stdout::line(String::from_utf8(script)?.trim_end())
    }
}
