//! `TF_CONFIG`, TensorFlow's description of a job's machines.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use diptych_graph::Cluster;
use serde::Deserialize;

use crate::Error;

/// The roles that train, in the order in which they are numbered. `master` is the chief's old name.
const ROLES: [&str; 3] = ["chief", "master", "worker"];

#[derive(Deserialize)]
struct TfConfig {
    #[serde(default)]
    cluster: BTreeMap<String, Vec<String>>,
    task: Option<Task>,
}

#[derive(Deserialize)]
struct Task {
    #[serde(rename = "type")]
    role: String,
    #[serde(default)]
    index: usize,
}

/// The cluster that `tf_config` describes, unless it has fewer than two workers.
pub(crate) fn parse(
    tf_config: &str,
    timeout: Duration,
    stop_flag: Arc<AtomicBool>,
) -> Result<Option<Cluster>, Error> {
    if tf_config.trim().is_empty() {
        return Ok(None);
    }
    let refuse = |problem: String| Error::InvalidCluster { problem };
    let TfConfig { cluster, task } =
        serde_json::from_str(tf_config).map_err(|cause| refuse(cause.to_string()))?;
    if let Some((role, _)) =
        cluster.iter().find(|(role, hosts)| !ROLES.contains(&role.as_str()) && !hosts.is_empty())
    {
        return Err(refuse(format!(
            "it has the role {role:?}, and Diptych has only a chief and workers"
        )));
    }
    let tasks = Vec::from_iter(ROLES.into_iter().flat_map(|role| {
        cluster
            .get(role)
            .into_iter()
            .flatten()
            .enumerate()
            .map(move |(index, address)| (role, index, address))
    }));
    // Some platforms describe a lone process by its task alone.
    let is_first =
        task.as_ref().is_none_or(|own| own.index == 0 && ROLES.contains(&own.role.as_str()));
    if tasks.len() < 2 && is_first {
        return Ok(None);
    }

    let addresses = Vec::from_iter(tasks.iter().map(|&(_, _, address)| address.clone()));
    for (index, address) in addresses.iter().enumerate() {
        let (host, port) = address.rsplit_once(':').unwrap_or_default();
        if host.is_empty() || host.contains('/') || !matches!(port.parse::<u16>(), Ok(1..)) {
            return Err(refuse(format!("{address:?} is not HOST:PORT")));
        } else if addresses[..index].contains(address) {
            return Err(refuse(format!("two workers have the address {address}")));
        }
    }
    let own = task.ok_or_else(|| refuse("it has no `task`".into()))?;
    let worker = (tasks
        .iter()
        .position(|&(role, index, _)| role == own.role && index == own.index))
    .ok_or_else(|| {
        refuse(format!("its task is {} {}, which is not in its cluster", own.role, own.index))
    })?;
    Ok(Some(Cluster { addresses, worker, timeout, stop_flag }))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(cluster: &str, task: &str) -> Result<Option<Cluster>, Error> {
        parse(
            &format!(r#"{{"cluster": {cluster}, "task": {task}, "environment": "cloud"}}"#),
            Duration::ZERO,
            Arc::default(),
        )
    }

    #[test]
    fn the_chief_is_numbered_first() {
        let hosts = r#"{"worker": ["b:1", "[::1]:2"], "chief": ["a:1"], "ps": []}"#;
        let cluster = parsed(hosts, r#"{"type": "worker", "index": 1}"#).unwrap().unwrap();
        assert_eq!((cluster.addresses.join(" "), cluster.worker), ("a:1 b:1 [::1]:2".into(), 2));
        assert_eq!(parsed(hosts, r#"{"type": "chief"}"#).unwrap().unwrap().worker, 0);
    }

    #[test]
    fn one_worker_is_no_cluster() {
        for tf_config in ["", "{}", r#"{"cluster": {"worker": ["a:1"]}}"#] {
            assert!(parse(tf_config, Duration::ZERO, Arc::default()).unwrap().is_none());
        }
    }

    #[test]
    fn each_fault_is_named() {
        let first = r#"{"type": "worker", "index": 0}"#;
        for (cluster, task, phrase) in [
            ("{'worker': []}", first, "column"),
            (r#"{"worker": ["a:1"], "ps": ["b:1"]}"#, first, "role \"ps\""),
            (r#"{"worker": ["a:1", "b"]}"#, first, "\"b\" is not HOST:PORT"),
            (r#"{"worker": ["a:1", "grpc://b:1"]}"#, first, "is not HOST:PORT"),
            (r#"{"worker": ["a:1", "a:1"]}"#, first, "two workers"),
            ("{}", r#"{"type": "worker", "index": 1}"#, "worker 1"),
            (r#"{"worker": ["a:1"]}"#, r#"{"type": "evaluator"}"#, "evaluator 0"),
            (r#"{"worker": ["a:1", "b:1"]}"#, "null", "no `task`"),
            (r#"{"worker": ["a:1", "b:1"]}"#, r#"{"type": "worker", "index": 2}"#, "worker 2"),
        ] {
            let message = parsed(cluster, task).unwrap_err().to_string();
            assert!(message.contains(phrase) && message.contains("\nhelp: "), "{message}");
        }
    }
}
