//! Downloads through the user's own pip, so that their mirrors, proxies and certificates apply.

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use crate::discover::PYTHONS;
use crate::wheel::Wheel;
use crate::{Runtime, RuntimeError};

/// Downloads the pinned wheel into `folder`, whatever the version of the user's Python.
pub(crate) fn download(
    runtime: Runtime,
    wheel: &Wheel,
    folder: &Path,
) -> Result<PathBuf, RuntimeError> {
    let [package, version, _, _, platforms] = wheel.name_parts();
    if !cfg!(all(target_os = "linux", target_arch = "x86_64")) {
        return Err(RuntimeError::UnsupportedPlatform { runtime, package });
    }
    let failed = |cause: String, source| RuntimeError::Download {
        runtime,
        wheel: wheel.file_name,
        cause,
        source,
    };
    let mut pip = find_pip(folder).ok_or_else(|| failed("there is no pip on PATH".into(), None))?;
    // pip draws its progress on standard output, which belongs to our caller's results.
    let is_shown = io::stderr().is_terminal() && log::log_enabled!(log::Level::Info);
    let progress = if is_shown { io::stderr().into() } else { Stdio::null() };
    let output = pip
        .args(["download", "--no-deps", "--no-input", "--disable-pip-version-check"])
        .args(["--only-binary=:all:", "--ignore-requires-python"])
        .args(platforms.split('.').map(|platform| format!("--platform={platform}")))
        .args(["--python-version=3.11", "--implementation=cp", "--abi=cp311", "--dest=."])
        .arg(format!("{package}=={version}"))
        .stdout(progress)
        .output()
        .map_err(|error| failed(error.to_string(), Some(error)))?;
    if !output.status.success() {
        let complaint = String::from_utf8_lossy(&output.stderr);
        return Err(failed(format!("{}\n{}", output.status, complaint.trim_end()), None));
    }
    Ok(folder.join(wheel.file_name))
}

/// A command that starts pip in `folder`, so that it imports nothing from the user's working folder.
fn find_pip(folder: &Path) -> Option<Command> {
    let as_module = PYTHONS.map(|python| (python, &["-m", "pip"][..]));
    as_module.into_iter().chain([("pip3", &[][..]), ("pip", &[])]).find_map(|(program, prefix)| {
        let pip = || {
            let mut command = Command::new(program);
            command.args(prefix).current_dir(folder).stdin(Stdio::null());
            command
        };
        pip().arg("--version").output().is_ok_and(|output| output.status.success()).then(pip)
    })
}
