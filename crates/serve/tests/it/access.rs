//! The key, and the origins of pages.

use crate::support::{Reply, Running, tiny};

fn embed(server: &Running, headers: &[(&str, &str)]) -> Reply {
    server.send("POST", "/embed", headers, br#"{"inputs": "a"}"#)
}

#[test]
fn every_route_but_health_metrics_and_documents_needs_the_key() {
    let server = Running::start(tiny().api_key("secret"));
    let (document, mut open) = (server.get("/openapi.json").json(), Vec::new());
    for (template, operations) in document["paths"].as_object().unwrap() {
        let path = template
            .replace("{model}", "tiny")
            .replace("{head}", "labels")
            .replace("{version}", "1");
        for (method, operation) in operations.as_object().unwrap() {
            let status = server.send(&method.to_uppercase(), &path, &[], b"{}").status;
            assert_eq!(
                status,
                if operation.get("security").is_some() { 401 } else { 200 },
                "{method} {path}"
            );
            open.extend((status == 200).then(|| path.clone()));
        }
    }
    open.sort();
    assert_eq!(
        open,
        ["/", "/health", "/metrics", "/models/tiny/health", "/models/tiny/labels/health", "/ping"]
    );

    server.get("/models/tiny/nope/health").assert_refused(401, "needs an API key");
    for wrong in ["Bearer secre", "Bearer secret2", "Basic secret", "secret", "Bearer"] {
        let reply = embed(&server, &[("authorization", wrong)]);
        assert_eq!((reply.status, reply.header("www-authenticate")), (401, Some("Bearer")));
    }
    assert_eq!(embed(&server, &[("authorization", "bearer secret")]).status, 200);
    assert!(
        server
            .get("/ui")
            .header("content-security-policy")
            .unwrap()
            .starts_with("default-src 'none'")
    );
}

#[test]
fn a_page_of_another_origin_is_refused_unless_that_is_allowed() {
    const ALLOWED: &str = "access-control-allow-origin";
    let (closed, open) =
        (Running::start(tiny()), Running::start(tiny().cors_allow_origin("https://App.example/")));
    let preflight = |server: &Running, origin| {
        let asking = [("origin", origin), ("access-control-request-method", "POST")];
        server.send("OPTIONS", "/embed", &asking, b"").header(ALLOWED).map(str::to_owned)
    };
    assert_eq!(embed(&closed, &[("origin", &format!("http://{}", closed.address))]).status, 200);
    for (server, origin) in
        [(&closed, "https://app.example"), (&open, "https://other.example"), (&open, "null")]
    {
        let reply = embed(server, &[("origin", origin)]);
        assert_eq!(
            (reply.status, reply.header(ALLOWED), preflight(server, origin)),
            (403, None, None)
        );
    }
    let reply = embed(&open, &[("origin", "https://app.example")]);
    assert_eq!((reply.status, reply.header(ALLOWED)), (200, Some("https://app.example")));
    assert_eq!(preflight(&open, "https://app.example").as_deref(), Some("https://app.example"));

    // This is how a page looks whose own name was made to resolve to loopback.
    let rebound = [
        ("origin", "http://other.example"),
        ("host", "other.example"),
        ("authorization", "Bearer k"),
    ];
    assert_eq!(embed(&closed, &rebound).status, 403);
    assert_eq!(embed(&Running::start(tiny().api_key("k")), &rebound).status, 200);
}
