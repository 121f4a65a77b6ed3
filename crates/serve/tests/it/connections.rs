//! Overload, clients that are slow or have gone, and stopping.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use diptych_serve::ServeOptions;
use serde_json::{Value, json};

use crate::gate::shut;
use crate::support::{Running, rest_of, tiny, wait_until};

const OK: &str = "HTTP/1.1 200";
const PASSES: &str = "te_batch_next_size_count";

/// This many rows of three tokens.
fn rows(count: usize) -> Value {
    json!({"inputs": vec![[5, 6, 7]; count]})
}

/// Begins a request of many rows, and returns once some are in passes and the rest wait.
fn occupy(server: &Running, count: usize) -> TcpStream {
    let stream = server.begin("/embed", rows(count));
    wait_until(|| server.metric(PASSES) > 0.0);
    stream
}

#[test]
fn a_full_queue_refuses_at_once_and_health_still_answers() {
    let (server, gate) = shut(0, ServeOptions::new().max_queued_tokens(120));
    let long = occupy(&server, 30);
    let refused = server.post("/embed", rows(10));
    refused.assert_refused(429, r#""error_type":"Overloaded""#);
    assert_eq!(refused.header("retry-after"), Some("1"));
    server.post("/embed", rows(31)).assert_refused(422, "this server takes 90 in one");
    assert_eq!(server.get("/health").status, 200);

    // A quarter of the queue is kept for short requests.
    let short = server.begin("/embed", rows(1));
    server.wait_for_metric("te_request_input_length_count", 41.0);
    drop(gate);
    assert!([long, short].map(rest_of).iter().all(|reply| reply.starts_with(OK)));
}

#[test]
fn one_request_too_many_is_refused_in_its_routes_format() {
    let (server, gate) = shut(1, ServeOptions::new().max_concurrent_requests(4));
    let mut in_hand = Vec::from([(); 3].map(|()| server.begin("/embed", rows(2))));
    server.wait_for_metric("te_request_input_length_count", 6.0);
    // The last place is kept for a short request.
    server.post("/embed", rows(2)).assert_refused(429, "it has 3 requests in hand");
    in_hand.push(server.begin("/embed", rows(1)));
    server.wait_for_metric("te_request_input_length_count", 7.0);
    server
        .post("/v1/embeddings", json!({"input": "a"}))
        .assert_refused(429, r#""type":"rate_limit_error""#);
    drop(gate);
    assert!(in_hand.into_iter().map(rest_of).all(|reply| reply.starts_with(OK)));
    assert_eq!(server.post("/embed", rows(1)).status, 200);
}

#[test]
fn the_work_of_a_client_that_has_gone_is_dropped() {
    let (server, gate) = shut(2, ServeOptions::new());
    let stream = occupy(&server, 100);
    assert!(server.metric("te_queue_size") > 90.0);
    drop(stream);
    server.wait_for_metric(r#"te_request_failure{err="client_gone"}"#, 1.0);
    assert_eq!(server.metric("te_queue_size"), 0.0);
    drop(gate);
    assert_eq!(server.post("/embed", rows(1)).status, 200);
    assert!(server.metric(PASSES) < 10.0);
}

#[test]
fn a_stop_finishes_the_requests_in_hand_and_takes_no_more() {
    let (server, gate) = shut(3, ServeOptions::new());
    let (idle, in_hand) = (server.open(""), occupy(&server, 20));
    server.ask_to_stop();
    assert_eq!(rest_of(idle), "");
    assert!(TcpStream::connect(server.address).is_err() && !server.has_stopped());
    drop(gate);
    let reply = rest_of(in_hand);
    assert!(reply.starts_with(OK) && reply.matches("],[").count() == 19, "{reply}");
    wait_until(|| server.has_stopped());
}

#[test]
fn a_request_that_was_sent_before_a_stop_is_answered_although_it_was_not_yet_accepted() {
    let (server, (sent, has_been_sent)) = (tiny().load().unwrap(), std::sync::mpsc::channel());
    let running = Running::with_listener(move |listener, _| {
        has_been_sent.recv().unwrap();
        server.run(listener, &true.into()).unwrap();
    });
    let streams = [(); 20].map(|()| running.begin("/embed", rows(1)));
    sent.send(()).unwrap();
    assert!(streams.map(rest_of).iter().all(|reply| reply.starts_with(OK)));
}

#[test]
fn a_slow_client_is_told_and_cut_off() {
    let server = Running::start(tiny().client_timeout(Duration::from_millis(300)));
    let head = server.open("POST /embed HTTP/1.1\r\ncontent-le");
    let body = server.open("POST /embed HTTP/1.1\r\ncontent-length: 99\r\n\r\n{");
    let idle = server.open("");
    for (stream, part) in [(head, "head"), (body, "body")] {
        let reply = rest_of(stream);
        let phrase = format!("the request's {part} did not arrive within 300ms");
        assert!(reply.starts_with("HTTP/1.1 408") && reply.contains(&phrase), "{reply}");
    }
    assert_eq!(rest_of(idle), "");
}

#[test]
fn a_client_that_reads_no_more_of_its_reply_cannot_hold_up_a_stop() {
    let server = Running::start(tiny().client_timeout(Duration::from_secs(2)));
    // The reply has 20 MB, which is more than the sockets' buffers hold.
    let mut stream = server.begin("/tokenize", json!({"inputs": "a ".repeat(300_000)}));
    stream.read_exact(&mut [0; 12]).unwrap();
    server.ask_to_stop();
    wait_until(|| server.has_stopped());
}

#[test]
fn a_client_that_sends_all_of_an_oversized_body_still_reads_the_refusal() {
    let server = Running::start(tiny().max_body_bytes(1000));
    let declared = format!("content-length: {}\r\n\r\n", 20 << 20);
    let chunked = format!("transfer-encoding: chunked\r\n\r\n{:x}\r\n", 20 << 20);
    for headers in [declared, chunked] {
        let mut stream = server.open(format!("POST /embed HTTP/1.1\r\n{headers}"));
        stream.write_all(&vec![b' '; 20 << 20]).unwrap();
        let reply = rest_of(stream);
        assert!(
            reply.starts_with("HTTP/1.1 413") && reply.contains("larger than 1000 bytes"),
            "{reply}"
        );
    }
}
