//! TensorBoard's event files: TFRecord frames around the few fields of `Event` that scalars need.

use diptych_formats::tfrecord::push_record;
use prost::Message;

use super::entry::Entry;

/// TensorBoard reads the files with `tfevents` in their names.
pub(super) const FILE: &str = "events.out.tfevents.0.diptych";

#[derive(Clone, PartialEq, Message)]
struct Event {
    #[prost(double, tag = "1")]
    wall_time: f64,
    #[prost(uint64, tag = "2")]
    step: u64,
    #[prost(string, optional, tag = "3")]
    file_version: Option<String>,
    #[prost(message, optional, tag = "5")]
    summary: Option<Summary>,
}

#[derive(Clone, PartialEq, Message)]
struct Summary {
    #[prost(message, repeated, tag = "1")]
    values: Vec<Scalar>,
}

#[derive(Clone, PartialEq, Message)]
struct Scalar {
    #[prost(string, tag = "1")]
    tag: String,
    /// Optional, so that a 0 is written too.
    #[prost(float, optional, tag = "2")]
    simple_value: Option<f32>,
}

pub(super) fn header() -> Vec<u8> {
    frame(&Event { file_version: Some("brain.Event:2".into()), ..Event::default() })
}

pub(super) fn event(entry: &Entry) -> Vec<u8> {
    let scalar = |group, name: &str, value| Scalar {
        tag: format!("{group}/{name}"),
        simple_value: Some(value as f32),
    };
    let mut values = vec![
        scalar("train", "loss", entry.loss),
        scalar("train", "learning_rate", entry.learning_rate),
        scalar("train", "gradient_norm", entry.gradient_norm),
        scalar("train", "examples_per_second", entry.examples_per_second),
    ];
    values.extend(entry.accuracy.map(|accuracy| scalar("train", "accuracy", accuracy)));
    for (name, task) in &entry.tasks {
        values.push(scalar("train", &format!("{name}/loss"), task.loss));
        values.extend(
            task.accuracy.map(|accuracy| scalar("train", &format!("{name}/accuracy"), accuracy)),
        );
    }
    values.extend(entry.dev.iter().map(|(name, &score)| scalar("dev", name, score)));
    frame(&Event {
        wall_time: entry.time,
        step: entry.step,
        file_version: None,
        summary: Some(Summary { values }),
    })
}

fn frame(event: &Event) -> Vec<u8> {
    let mut record = Vec::new();
    push_record(&mut record, &event.encode_to_vec());
    record
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bytes_are_those_of_tensorboards_own_writer() {
        // The same two events through `RecordWriter` of TensorBoard 2.22.
        const RECORDED: &str = "\
            0f000000000000006d532b091a0d627261696e2e4576656e743a32fc9851298a00000000000000adbb77\
            57090000000065cdcd4110ac022a7c0a110a0a747261696e2f6c6f737315000020400a1a0a1374726169\
            6e2f6c6561726e696e675f7261746515000000000a1a0a13747261696e2f6772616469656e745f6e6f72\
            6d150000803f0a200a19747261696e2f6578616d706c65735f7065725f7365636f6e6415000000410a0d\
            0a066465762f66311500004842c122d29d";
        let entry = Entry {
            step: 300,
            epoch: 1.0,
            loss: 2.5,
            learning_rate: 0.0,
            gradient_norm: 1.0,
            examples_per_second: 8.0,
            time: 1e9,
            dev: [("f1".into(), 50.0)].into(),
            ..Entry::default()
        };
        let bytes = [header(), event(&entry)].concat();
        assert_eq!(String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}"))), RECORDED);
    }
}
