//! A workload, as kubectl lets people name it.

use crate::api::Kind;
use crate::model::{IndexSet, Name};

/// Beside the workloads, each with the short names that its API group gives it.
const KINDS: [(Kind, &[&str]); 4] = [
    (Kind::Pod, &["po"]),
    (Kind::VolcanoPodGroup, &["pg", "podgroup-v1beta1"]),
    (Kind::CoschedulingPodGroup, &["pg", "pgs"]),
    (Kind::NativePodGroup, &[]),
];
const MAX_NAME: usize = 253;

#[derive(Debug, PartialEq)]
pub struct Target {
    /// Several, where API groups or versions have kinds of one name.
    pub kinds: Vec<Kind>,
    pub name: Name,
}

impl Target {
    /// `KIND/NAME`, or `KIND` and `NAME`.
    pub fn parse(first: &str, second: Option<&str>) -> Result<Target, String> {
        let (kind, name) = match (first.split_once('/'), second) {
            (Some(both), None) => both,
            (None, Some(name)) => (first, name),
            (None, None) => return Err("give a kind and a name, such as job/train or pod train-0".into()),
            (Some(_), Some(_)) => return Err("give one workload at a time".into()),
        };
        let spelling = kind.to_ascii_lowercase();
        let workloads = || Kind::workloads().filter(|kind| *kind != Kind::NativeWorkload);
        let known = KINDS.into_iter().chain(workloads().filter_map(|kind| Some((kind, kind.adapter()?.short_names))));
        let mut kinds: Vec<Kind> = known.filter(|known| is_spelled(known, &spelling)).map(|(kind, _)| kind).collect();
        // As in kubectl, `job` is Kubernetes' own.
        if kinds.contains(&Kind::Job) {
            kinds = vec![Kind::Job];
        }
        if kinds.is_empty() {
            let workloads: IndexSet<_> = workloads().map(|kind| kind.spelling()).collect();
            let workloads = Vec::from_iter(workloads).join(", ");
            return Err(format!(
                "{kind} is not a kind that Tutti knows; name a pod, {workloads} or podgroup. \
                 For any other workload, name one of its pods"
            ));
        }
        let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-' || c == '.';
        if !(1..=MAX_NAME).contains(&name.len()) || !name.chars().all(is_allowed) {
            return Err(format!("a name has 1 to {MAX_NAME} lower-case letters, digits, dashes and dots"));
        }
        Ok(Target { kinds, name: name.into() })
    }
}

impl Kind {
    /// What to call it on a command line.
    pub fn spelling(self) -> String {
        if self == Kind::VolcanoJob { "vcjob".into() } else { self.name().to_lowercase() }
    }
}

/// `RESOURCE`, `RESOURCE.GROUP` or `RESOURCE.VERSION.GROUP`. As in kubectl, the start of a group will do.
fn is_spelled(&(kind, short_names): &(Kind, &[&str]), spelling: &str) -> bool {
    let (resource, qualifier) = spelling.split_once('.').unwrap_or((spelling, ""));
    let (group, plural) = kind.resource();
    let version = kind.api_version().rsplit('/').next().unwrap_or_default();
    let unversioned = qualifier.strip_prefix(version).and_then(|rest| rest.strip_prefix('.')).unwrap_or(qualifier);
    let is_named = resource == plural || kind.name().eq_ignore_ascii_case(resource) || short_names.contains(&resource);
    is_named && group.starts_with(unversioned)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(text: &str) -> Vec<Kind> {
        Target::parse(text, Some("x")).map(|target| target.kinds).unwrap_or_default()
    }

    #[test]
    fn kinds_are_spelled_as_for_kubectl() {
        for text in ["job", "Jobs", "JOB", "job.batch", "jobs.v1.batch"] {
            assert_eq!(kinds(text), [Kind::Job], "{text}");
        }
        assert_eq!([kinds("po"), kinds("pods.v1.")], [[Kind::Pod]; 2]);
        assert_eq!([kinds("js"), kinds("jobset.jobset.x-k8s.io")], [[Kind::JobSet]; 2]);
        assert_eq!(kinds("TrainJobs.trainer"), [Kind::TrainJob]);
        assert_eq!(kinds("pg"), [Kind::VolcanoPodGroup, Kind::CoschedulingPodGroup]);
        assert_eq!(kinds("podgroup.scheduling.x-k8s.io"), [Kind::CoschedulingPodGroup]);
        assert_eq!(Target::parse("job/a.b", None), Target::parse("job", Some("a.b")));
        for (spelling, kind) in [
            ("deploy", Kind::Deployment),
            ("sts", Kind::StatefulSet),
            ("cj", Kind::CronJob),
            ("lws", Kind::LeaderWorkerSet),
            ("aw", Kind::AppWrapper),
            ("sparkapp", Kind::SparkApplication),
            ("vcjob", Kind::VolcanoJob),
            ("jobs.batch.volcano.sh", Kind::VolcanoJob),
            ("pytorchjobs", Kind::PyTorchJob),
            ("podgroup.scheduling.k8s.io", Kind::NativePodGroup),
        ] {
            assert_eq!(kinds(spelling), [kind]);
        }
    }

    #[test]
    fn what_names_no_single_workload_is_refused() {
        for text in ["job", "job/", "/x", "rs/x", "job.example.com/x", "job/a/b", "job/a?watch=1", "job/A"] {
            assert!(Target::parse(text, None).is_err(), "{text}");
        }
        assert!(Target::parse("job/a", Some("job/b")).is_err());
    }
}
