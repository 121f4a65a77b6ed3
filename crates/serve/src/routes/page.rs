//! The page for searching the index and trying the models. Its files are in `ui/`, and are compiled into the program.

use crate::route::Route;

const SCRIPT: &str = "text/javascript; charset=utf-8";

const FILES: [(&str, &str, &str); 8] = [
    ("/ui", "text/html; charset=utf-8", include_str!("../../ui/index.html")),
    ("/ui/style.css", "text/css; charset=utf-8", include_str!("../../ui/style.css")),
    ("/ui/icon.svg", "image/svg+xml", include_str!("../../ui/icon.svg")),
    ("/ui/app.js", SCRIPT, include_str!("../../ui/app.js")),
    ("/ui/api.js", SCRIPT, include_str!("../../ui/api.js")),
    ("/ui/jobs.js", SCRIPT, include_str!("../../ui/jobs.js")),
    ("/ui/search.js", SCRIPT, include_str!("../../ui/search.js")),
    ("/ui/results.js", SCRIPT, include_str!("../../ui/results.js")),
];

pub(super) fn routes() -> [Route; FILES.len()] {
    FILES.map(|(path, content_type, text)| {
        Route::open(path, "", content_type, move |_, _| Ok(text.into()))
    })
}
