//! Model hubs and package indexes, as mocks on loopback.

use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use diptych_proptests::{copy_dir, family_dir, repository_path};
use serde_json::Value;

use crate::sandbox::{Run, Sandbox};

const WEIGHTS: &str = "model.safetensors";
const TINY: &str = "/org/tiny/resolve/main/";

/// A status and its headers.
type Answer = (u16, Vec<(&'static str, String)>);

#[derive(Clone, Debug)]
struct Request {
    path: String,
    token: Option<String>,
}

/// A hub that has the `bert` fixture's files under one path.
struct Hub {
    url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Hub {
    fn serving(folder: &'static str) -> Self {
        Self::new(folder, |_| None)
    }

    /// `special` may answer a request in place of the hub. With the status 200 it only adds headers to a file.
    fn new(
        folder: &'static str,
        special: impl Fn(&Request) -> Option<Answer> + Send + 'static,
    ) -> Self {
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let hub =
            Self { url: format!("http://{}", server.server_addr()), requests: Arc::default() };
        let requests = Arc::clone(&hub.requests);
        std::thread::spawn(move || {
            for incoming in server.incoming_requests() {
                let token =
                    incoming.headers().iter().find(|header| header.field.equiv("authorization"));
                let request = Request {
                    path: incoming.url().into(),
                    token: token.map(|header| header.value.to_string()),
                };
                let file = request
                    .path
                    .strip_prefix(folder)
                    .and_then(|name| fs::read(family_dir("bert").join(name)).ok());
                let ((status, headers), body) = match (special(&request), file) {
                    (Some((200, headers)), Some(file)) => ((200, headers), file),
                    (None, Some(file)) => ((200, vec![]), file),
                    (Some(answer), _) if answer.0 != 200 => (answer, vec![]),
                    _ => (error(404, "EntryNotFound", "Entry not found"), vec![]),
                };
                requests.lock().unwrap().push(request);
                let mut response = tiny_http::Response::from_data(body)
                    .with_status_code(status)
                    .with_chunked_threshold(usize::MAX);
                for (name, value) in headers {
                    response.add_header(tiny_http::Header::from_bytes(name, value).unwrap());
                }
                let _ = incoming.respond(response);
            }
        });
        hub
    }

    fn command(&self, sandbox: &Sandbox, model: &str) -> Command {
        let mut command = sandbox.command("encode snow --model", &[model]);
        command.env_remove("HF_HUB_OFFLINE").env("HF_ENDPOINT", &self.url);
        command
    }

    fn encode(&self, sandbox: &Sandbox, model: &str) -> Run {
        Run::of(&mut self.command(sandbox, model))
    }

    fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn error(status: u16, code: &str, message: &str) -> Answer {
    (status, vec![("x-error-code", code.into()), ("x-error-message", message.into())])
}

/// Checks that `run` gave the vector that the fixture's folder gives, and returns its notices.
#[track_caller]
fn loads_the_fixture(run: Run) -> String {
    let vector = |run: Run| -> Value { run.json().remove(0)["default"].take() };
    let expected = Sandbox::new().with_family("bert").run("encode snow --model bert", &[]);
    let notices = run.stderr.clone();
    assert_eq!(vector(run), vector(expected));
    notices
}

fn save_token(sandbox: &Sandbox, token: &str) {
    fs::create_dir_all(sandbox.path("home/.cache/huggingface")).unwrap();
    sandbox.write("home/.cache/huggingface/token", token);
}

/// The sandbox has no runtime in its cache, and no Python, pip or `TENSORFLOW_DIR` through which to find one.
#[test]
fn a_cached_model_trains_offline_with_no_runtime() {
    let (sandbox, hub) = (Sandbox::new().with_questions(), Hub::serving(TINY));
    hub.encode(&sandbox, "org/tiny").succeeds();
    hub.take_requests();

    let job = "train qa --offline --model org/tiny --train train.jsonl --max-seq-length 32 \
        --max-steps 8 --learning-rate 3e-3 --dropout 0 --log-steps 1 --out run";
    let mut command = sandbox.command(job, &[]);
    let run = Run::of(command.env_remove("HF_HUB_OFFLINE").env("HF_ENDPOINT", &hub.url)).succeeds();
    assert!(run.stderr.contains("engine: native"), "{run:?}");
    let log = sandbox.log("run");
    assert!(log[7]["loss"].as_f64().unwrap() < log[0]["loss"].as_f64().unwrap(), "{log:?}");
    sandbox.run("answer --model run/model --question Where? --context Oslo", &[]).succeeds();
    assert!(hub.take_requests().is_empty() && !sandbox.path("cache/runtimes").exists());
}

#[test]
fn an_expired_token_does_not_keep_a_public_model_from_loading() {
    let expired =
        || (401, vec![("x-error-message", "User Access Token \"laptop\" is expired".to_owned())]);
    let (sandbox, hub) =
        (Sandbox::new(), Hub::new(TINY, move |request| request.token.as_ref().map(|_| expired())));
    save_token(&sandbox, "hf_old\n");
    let notices = loads_the_fixture(hub.encode(&sandbox, "org/tiny"));
    assert!(notices.contains("\"laptop\" is expired") && !notices.contains("hf_old"), "{notices}");
    assert_eq!(hub.take_requests().iter().filter(|request| request.token.is_some()).count(), 1);

    let private = Hub::new(TINY, move |request| {
        Some(request.token.as_ref().map_or((401, vec![]), |_| expired()))
    });
    private.encode(&sandbox, "org/private").fails(1, &["\"laptop\" is expired", "renew the token"]);
    assert_eq!(private.take_requests().len(), 2);
}

#[test]
fn a_gated_model_is_refused_in_the_hubs_words() {
    let hub =
        Hub::new(TINY, |_| Some(error(403, "GatedRepo", "Access to model org/tiny is restricted")));
    hub.encode(&Sandbox::new(), "org/tiny")
        .fails(1, &["is restricted", "accept the model's terms"]);
}

#[test]
fn a_rate_limit_is_waited_out_or_its_end_is_told() {
    let limit = |seconds: u32| (429, vec![("ratelimit", format!("\"resolvers\";r=0;t={seconds}"))]);
    let count = AtomicUsize::new(0);
    let hub =
        Hub::new(TINY, move |_| (count.fetch_add(1, Ordering::Relaxed) == 0).then(|| limit(1)));
    let notices = loads_the_fixture(hub.encode(&Sandbox::new(), "org/tiny"));
    assert!(notices.contains("waiting 2 s"), "{notices}");

    let hub = Hub::new(TINY, move |_| Some(limit(86_399)));
    let run = hub.encode(&Sandbox::new(), "org/tiny").fails(1, &["86400 s", "try again later"]);
    assert!(!run.stderr.contains("network"), "{run:?}");
}

#[test]
fn a_model_loads_by_a_short_name_a_page_or_a_subfolder() {
    for (folder, handle) in [
        ("/bert-base-uncased/resolve/main/", "bert-base-uncased"),
        ("/google-bert/bert-base-uncased/resolve/main/", "bert-base-uncased"),
        ("/sentence-transformers/all-MiniLM-L6-v2/resolve/main/", "all-MiniLM-L6-v2"),
        (TINY, "https://huggingface.co/org/tiny/"),
        (TINY, "https://huggingface.co/org/tiny/tree/main"),
        ("/org/tiny/resolve/main/small/", "org/tiny/small"),
        ("/org/tiny/resolve/v2/a/b/", "https://hf.co/org/tiny/tree/v2/a/b"),
    ] {
        let (sandbox, hub) = (Sandbox::new(), Hub::serving(folder));
        // Whatever is not asked of the mock must not leave the machine.
        loads_the_fixture(Run::of(hub.command(&sandbox, handle).env("HTTPS_PROXY", &hub.url)));
        loads_the_fixture(sandbox.run("encode snow --model", &[handle]));
    }
}

#[test]
fn a_short_name_is_not_looked_for_elsewhere_when_the_hub_fails() {
    let hub = Hub::new("/sentence-transformers/roberta-base/resolve/main/", |request| {
        let is_down = request.path.starts_with("/FacebookAI/");
        is_down.then(|| (503, vec![("retry-after", "0".into())]))
    });
    hub.encode(&Sandbox::new(), "roberta-base").fails(1, &["503", "try again later"]);
}

#[test]
fn a_path_that_does_not_exist_yet_is_not_sent_to_the_hub() {
    let (sandbox, hub) = (Sandbox::new(), Hub::serving(TINY));
    fs::create_dir(sandbox.path("org")).unwrap();
    hub.encode(&sandbox, "org/tiny").fails(1, &["org is a folder here", "org/tiny@main"]);
    hub.encode(&sandbox, "secret-project").fails(1, &["no such file"]);
    assert_eq!(hub.take_requests().len(), 0);

    loads_the_fixture(hub.encode(&sandbox, "org/tiny@main"));
    loads_the_fixture(hub.encode(&sandbox, "org/tiny"));
}

#[test]
fn a_folder_of_models_suggests_them() {
    let sandbox = Sandbox::new();
    copy_dir(&sandbox.path("model"), &sandbox.path("run/model"));
    copy_dir(&family_dir("bert"), &sandbox.path("run/checkpoint-500"));
    sandbox
        .run("encode snow --model run", &[])
        .fails(1, &["did you mean run/model or run/checkpoint-500?"]);
}

#[test]
fn the_token_variables_mean_what_they_do_to_the_hubs_own_client() {
    let hub = Hub::serving(TINY);
    for (variables, expected) in [
        (&[("HUGGING_FACE_HUB_TOKEN", "older")][..], Some("Bearer older")),
        (&[("HUGGING_FACE_HUB_TOKEN", "older"), ("HF_TOKEN", "newer")], Some("Bearer newer")),
        (&[("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1"), ("HF_TOKEN", "newer")], None),
        (&[("HF_HUB_DISABLE_IMPLICIT_TOKEN", "0")], Some("Bearer saved")),
    ] {
        let sandbox = Sandbox::new();
        save_token(&sandbox, "saved");
        Run::of(hub.command(&sandbox, "org/tiny").envs(variables.iter().copied())).succeeds();
        let requests = hub.take_requests();
        assert!(
            !requests.is_empty()
                && requests.iter().all(|request| request.token.as_deref() == expected),
            "{requests:?}"
        );
    }
}

#[test]
fn the_older_variables_for_offline_mode_and_the_cache_are_followed() {
    let hub = Hub::serving(TINY);
    for variable in ["HUGGINGFACE_HUB_CACHE", "SENTENCE_TRANSFORMERS_HOME"] {
        let sandbox = Sandbox::new();
        let mut command = hub.command(&sandbox, "org/tiny");
        command.env("TRANSFORMERS_OFFLINE", "1").env(variable, sandbox.path("old"));
        Run::of(&mut command).fails(1, &["offline"]);

        copy_dir(&family_dir("bert"), &sandbox.path("old/models--org--tiny/snapshots/abc"));
        fs::create_dir(sandbox.path("old/models--org--tiny/refs")).unwrap();
        sandbox.write("old/models--org--tiny/refs/main", "abc");
        loads_the_fixture(Run::of(&mut command));
    }
    assert_eq!(hub.take_requests().len(), 0);
}

#[test]
fn a_model_in_tf_hubs_cache_loads_by_its_url() {
    let sandbox = Sandbox::new();
    // The folder's name is what `printf %s URL | sha1sum` prints.
    let (url, module) = (
        "https://tfhub.dev/tensorflow/bert_en_uncased_preprocess/3",
        "modules/602d30248ff7929470db09f7385fc895e9ceb4c0",
    );
    fs::create_dir_all(sandbox.path(module)).unwrap();
    let archive = repository_path("fixtures/tf-hub/bert-uncased-preprocessor.tar.gz");
    let unpacked =
        Command::new("tar").arg("-xzf").arg(&archive).current_dir(sandbox.path(module)).status();
    assert!(unpacked.unwrap().success());

    let found = Run::of(
        sandbox.command("tokenize Snowfall --model", &[url]).env("TFHUB_CACHE_DIR", "modules"),
    );
    assert_eq!(
        found.json(),
        sandbox.run("tokenize Snowfall --model", &[archive.to_str().unwrap()]).json()
    );
}

/// The wheel is not the real one, so the install ends when pip has delivered it.
#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn pip_runs_with_the_users_settings() {
    use std::io::Write;

    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.path("wheels")).unwrap();
    let wheel = sandbox.path("wheels/xla_cpu_pjrt-0.0.1-py3-none-manylinux_2_27_x86_64.whl");
    let mut wheel = zip::ZipWriter::new(fs::File::create(wheel).unwrap());
    for (name, content) in [
        ("METADATA", "Metadata-Version: 2.1\nName: xla_cpu_pjrt\nVersion: 0.0.1\n"),
        ("WHEEL", "Wheel-Version: 1.0\n"),
    ] {
        wheel
            .start_file(
                format!("xla_cpu_pjrt-0.0.1.dist-info/{name}"),
                zip::write::SimpleFileOptions::default(),
            )
            .unwrap();
        wheel.write_all(content.as_bytes()).unwrap();
    }
    wheel.finish().unwrap();
    sandbox.write("pip.py", "raise SystemExit('a module of the working folder was imported')");

    let python =
        Command::new("python3").args(["-c", "import sys; print(sys.executable, end='')"]).output();
    let python = PathBuf::from(String::from_utf8(python.unwrap().stdout).unwrap());
    let mut command = sandbox.command("runtime install pjrt-cpu", &[]);
    command
        .env_remove("HF_HUB_OFFLINE")
        .env("PATH", python.parent().unwrap())
        .env("PIP_NO_INDEX", "1");
    command.env("PIP_FIND_LINKS", "wheels").env("PIP_REQUIRE_VIRTUALENV", "true");
    Run::of(&mut command).fails(1, &["its SHA-256 is"]);
}

#[test]
fn a_404_that_is_not_about_the_file_is_reported_and_not_remembered() {
    for (answer, cause) in [
        (error(404, "RevisionNotFound", "Invalid rev id"), "Invalid rev id"),
        ((404, vec![]), "proxy"),
    ] {
        // The settings are optional, so to take them for absent would give another model in silence.
        for file in [WEIGHTS, "tokenizer_config.json"] {
            let (answer, count) = (answer.clone(), AtomicUsize::new(0));
            let hub = Hub::new(TINY, move |request| {
                (request.path.ends_with(file) && count.fetch_add(1, Ordering::Relaxed) == 0)
                    .then(|| answer.clone())
            });
            let sandbox = Sandbox::new();
            hub.encode(&sandbox, "org/tiny").fails(1, &[file, "404", cause]);
            hub.take_requests();
            loads_the_fixture(hub.encode(&sandbox, "org/tiny"));
            assert!(hub.take_requests().iter().any(|request| request.path.ends_with(file)));
        }
    }
}

#[test]
fn a_mirror_whose_tags_are_not_digests_is_used_with_a_warning() {
    for digits in [40, 64] {
        let tag =
            move |_: &Request| Some((200, vec![("etag", format!("\"{}\"", "a".repeat(digits)))]));
        let (sandbox, hub) = (Sandbox::new(), Hub::new(TINY, tag));
        let notices = loads_the_fixture(hub.encode(&sandbox, "org/tiny"));
        assert_eq!(notices.matches("not digests").count(), 1, "{notices}");
        // It is asked about once, and downloaded once.
        assert_eq!(
            hub.take_requests().iter().filter(|request| request.path.ends_with(WEIGHTS)).count(),
            2
        );
        loads_the_fixture(sandbox.run("encode snow --model org/tiny", &[]));
    }
}
