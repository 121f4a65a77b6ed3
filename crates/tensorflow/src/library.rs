//! Opens TensorFlow's library and hands it to the `tensorflow` crate, whose every call would
//! otherwise panic.

use std::collections::HashSet;
use std::env::{self, consts};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::File;
use std::io::{self, Read};
#[cfg(unix)]
use std::os::unix::fs::symlink;
#[cfg(windows)]
use std::os::windows::fs::symlink_file as symlink;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use diptych_environment::{unless_set, with_variables};
use diptych_error::ErrorKind;
use diptych_graph::EngineError;
use prost::Message;
use tensorflow::{Graph, Session};

use crate::config::OpList;
use crate::{TensorFlowOptions, failure};

/// Any of the C API's opaque types.
type Object = *mut c_void;

const TESTED_VERSION: &str = "2.22";
const REMEDY: &str =
    "run `diptych runtime install tensorflow`, and unset TENSORFLOW_DIR if it is set";

/// One function from each part of the C API that is used.
const REQUIRED_SYMBOLS: [&str; 6] = [
    "TF_NewStatus",
    "TF_AllocateTensor",
    "TF_NewSession",
    "TF_SessionListDevices",
    "TF_GraphToFunction",
    "TF_AddGradientsWithPrefix",
];

/// What TensorFlow reads as it starts, unless the user has set it.
const START_UP_SETTINGS: [(&str, &str); 4] = [
    // Failures reach us as statuses; the log only adds noise to standard error.
    ("TF_CPP_MIN_LOG_LEVEL", "3"),
    // oneDNN announces itself whatever the log level, and XLA does not use its operations.
    ("TF_ENABLE_ONEDNN_OPTS", "0"),
    // Otherwise the first session's thread count holds for every later one.
    ("TF_OVERRIDE_GLOBAL_THREADPOOL", "1"),
    // Keeps a launch's working memory for the next. Faulting it in anew slows a step by a third.
    ("TF_CPU_ALLOCATOR_USE_BFC", "true"),
];

/// Proof that the `tensorflow` crate can be called.
pub(crate) struct Library {
    handle: libloading::Library,
    path: PathBuf,
    pub version: String,
}

impl Library {
    /// Opens the library at `path`, once. TensorFlow cannot be unloaded, nor loaded twice.
    pub fn open(path: &Path) -> Result<&'static Self, EngineError> {
        static OPENING: Mutex<()> = Mutex::new(());
        static OPENED: OnceLock<Library> = OnceLock::new();

        let action = format!("open {}", path.display());
        let unusable = |cause: String| {
            failure(&action, cause).with_kind(ErrorKind::MissingRuntime).with_help(REMEDY)
        };
        let path = path.canonicalize().map_err(|error| unusable(error.to_string()))?;
        let _turn = OPENING.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        match OPENED.get() {
            Some(library) if library.path == path => Ok(library),
            Some(library) => {
                let cause = format!("this process already uses {}", library.path.display());
                Err(failure(&action, cause)
                    .with_kind(ErrorKind::BadSetting)
                    .with_help("set TENSORFLOW_DIR to the one to use"))
            }
            None => {
                let library = Self::load(path).map_err(unusable)?;
                Ok(OPENED.get_or_init(|| library))
            }
        }
    }

    /// Makes f32 products on a GPU exact. By default they round their operands to 10 bits.
    pub fn disable_tensor_float_32(&self) {
        // SAFETY: the mangled name fixes the signature: `void tsl::enable_…_execution(bool)`.
        let switch = unsafe {
            self.handle.get::<extern "C" fn(bool)>("_ZN3tsl32enable_tensor_float_32_executionEb")
        };
        match switch {
            Ok(enable) => enable(false),
            Err(_) => log::warn!("this TensorFlow may compute f32 products in TensorFloat-32"),
        }
    }

    /// Starts the server that a `ServerDef` describes, and gives the target for its sessions.
    /// TensorFlow cannot stop a server, so it listens until the process ends.
    pub fn start_server(&self, definition: &[u8]) -> Result<String, String> {
        // SAFETY: each function has its signature in `c_api.h`. The definition outlives the call that
        // reads it, and the server is used only once its status is good, and is never freed.
        unsafe {
            let create = self
                .function::<unsafe extern "C" fn(*const u8, usize, Object) -> Object>(
                    "TF_NewServer",
                )?;
            let start = self.function::<unsafe extern "C" fn(Object, Object)>("TF_ServerStart")?;
            let target =
                self.function::<unsafe extern "C" fn(Object) -> *const c_char>("TF_ServerTarget")?;
            let server =
                self.with_status(|status| create(definition.as_ptr(), definition.len(), status))?;
            self.with_status(|status| start(server, status))?;
            Ok(CStr::from_ptr(target(server)).to_string_lossy().into_owned())
        }
    }

    /// Registers the custom operations in the library `file`, for the rest of the process.
    pub fn load_operations(&self, file: &Path) -> Result<(), String> {
        if is_truncated(file).unwrap_or(false) {
            return Err("the file is cut short".into());
        }
        let name =
            CString::new(file.as_os_str().as_encoded_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: this is the function's signature in `c_api.h`, and the name outlives the call. Opening a
        // library runs its initializers, and the user chose this one to be run.
        let load = unsafe {
            self.function::<extern "C" fn(*const c_char, Object) -> Object>("TF_LoadLibrary")
        }?;
        self.with_status(|status| load(name.as_ptr(), status)).map(drop)
    }

    /// The names of the operations that are registered now.
    pub fn operations(&self) -> Result<HashSet<String>, String> {
        /// The start of a `TF_Buffer`.
        #[repr(C)]
        struct Buffer {
            data: *const u8,
            length: usize,
        }
        // SAFETY: each function has its signature in `c_api.h`. The list is never empty, and is freed only
        // after it has been decoded.
        let list = unsafe {
            let buffer =
                self.function::<unsafe extern "C" fn() -> *mut Buffer>("TF_GetAllOpList")?();
            let list = OpList::decode(std::slice::from_raw_parts((*buffer).data, (*buffer).length));
            self.function::<unsafe extern "C" fn(*mut Buffer)>("TF_DeleteBuffer")?(buffer);
            list
        };
        let list = list.map_err(|error| error.to_string())?;
        Ok(list.operations.into_iter().map(|operation| operation.name).collect())
    }

    /// Lends `call` a `TF_Status`, and gives its result if that is still good afterwards.
    fn with_status<T>(&self, call: impl FnOnce(Object) -> T) -> Result<T, String> {
        // SAFETY: each function has its signature in `c_api.h`, and the message is copied before its status is freed.
        unsafe {
            let status = self.function::<unsafe extern "C" fn() -> Object>("TF_NewStatus")?();
            let result = call(status);
            let code =
                self.function::<unsafe extern "C" fn(Object) -> c_int>("TF_GetCode")?(status);
            let message = self
                .function::<unsafe extern "C" fn(Object) -> *const c_char>("TF_Message")?(
                status
            );
            let message = CStr::from_ptr(message).to_string_lossy().into_owned();
            self.function::<unsafe extern "C" fn(Object)>("TF_DeleteStatus")?(status);
            if code == 0 { Ok(result) } else { Err(message) }
        }
    }

    /// # Safety
    /// `F` must be the function's true type.
    unsafe fn function<F: Copy>(&self, name: &str) -> Result<F, String> {
        // SAFETY: the caller's promise; the library is never unloaded.
        unsafe { self.handle.get::<F>(name) }
            .map(|symbol| *symbol)
            .map_err(|error| with_cause(&error))
    }

    fn load(path: PathBuf) -> Result<Self, String> {
        for file in [&path, &path.with_file_name("libtensorflow_framework.so.2")] {
            if is_truncated(file).unwrap_or(false) {
                return Err(format!("{} is cut short", file.display()));
            }
        }
        let settings = unless_set(&START_UP_SETTINGS);
        // SAFETY: opening a library runs its initializers, and the user chose this one to be run.
        let handle = with_variables(&settings, || unsafe { libloading::Library::new(&path) })
            .map_err(|error| with_cause(&error))?;
        let version = checked_version(&handle)?;
        give_to_crate(&path)?;
        // The remaining settings are read when the first session starts.
        let options = TensorFlowOptions { threads: Some(1), ..Default::default() };
        with_variables(&settings, || Session::new(&options.session_options()?, &Graph::new()))
            .map_err(|status| status.to_string())?;
        Ok(Self { handle, path, version })
    }
}

/// The version, if this is TensorFlow 2 with all of its C API.
fn checked_version(handle: &libloading::Library) -> Result<String, String> {
    let absent = |name: &str| format!("it is not TensorFlow's C library: it has no {name}");
    // SAFETY: this is the function's signature in every TensorFlow.
    let version = unsafe { handle.get::<extern "C" fn() -> *const c_char>("TF_Version") }
        .map_err(|_| absent("TF_Version"))?;
    // SAFETY: it returns a static string.
    let version = unsafe { CStr::from_ptr(version()) }.to_string_lossy().into_owned();
    for name in REQUIRED_SYMBOLS {
        // SAFETY: the address is not used.
        unsafe { handle.get::<*const ()>(name) }.map_err(|_| absent(name))?;
    }
    if !version.starts_with("2.") {
        return Err(format!("it is TensorFlow {version}, not {TESTED_VERSION}"));
    }
    if !version.starts_with(TESTED_VERSION) {
        log::warn!("using TensorFlow {version}; Diptych is tested with {TESTED_VERSION}");
    }
    Ok(version)
}

/// The crate takes no path: it searches the library path for a file of one fixed name. Through a
/// link of that name it gets the copy that is already open.
fn give_to_crate(path: &Path) -> Result<(), String> {
    let no_link = |error: io::Error| format!("no temporary link to it can be made: {error}");
    let folder = tempfile::tempdir().map_err(no_link)?;
    let link = folder.path().join(format!("libtensorflow{}", consts::DLL_SUFFIX));
    symlink(path, link).map_err(no_link)?;
    let variable = if cfg!(target_os = "macos") { "DYLD_LIBRARY_PATH" } else { "LD_LIBRARY_PATH" };
    let inherited = env::var_os(variable);
    let folders = inherited.iter().flat_map(env::split_paths);
    let search_path = env::join_paths([folder.path().to_owned()].into_iter().chain(folders))
        .map_err(|error| error.to_string())?;
    with_variables(&[(variable, &search_path)], || {
        match tensorflow::library::find().and_then(|found| found.canonicalize().ok()) {
            Some(other) if other != path => {
                Err(format!("TENSORFLOW_DIR leads to another library, {}", other.display()))
            }
            _ => tensorflow::library::load(),
        }
    })
}

/// Whether a 64-bit ELF file ends before its section table does. The loader would map the missing
/// pages regardless, and the process would die on touching them.
fn is_truncated(path: &Path) -> io::Result<bool> {
    let mut file = File::open(path)?;
    let mut header = [0; 64];
    file.read_exact(&mut header)?;
    let field = |start: usize, length: usize| {
        header[start..start + length].iter().rfold(0, |value, &byte| value << 8 | u64::from(byte))
    };
    let (table_start, entry_size, entries) = (field(40, 8), field(58, 2), field(60, 2));
    let table_end = table_start.saturating_add(entry_size * entries);
    Ok(header.starts_with(b"\x7fELF\x02\x01") && file.metadata()?.len() < table_end)
}

/// The dynamic loader's message, which `libloading` keeps in its error's source.
fn with_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), ToString::to_string)
}
