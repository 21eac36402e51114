//! What a table's columns can mean, and the names that they go by.

use std::fmt;
use std::str::FromStr;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Field {
    Id,
    Submission,
    Duration,
    Start,
    End,
    Gpus,
    /// How many pods each have those GPUs.
    Workers,
    /// Thousandths of one GPU, beside a count of 1.
    GpuShare,
    Queue,
    User,
    Priority,
    Cpu,
    Memory,
    /// The models of GPU that a job may run on.
    GpuSpec,
    /// Slurm's lists of resources.
    Allocated,
    Requested,
    State,
    Node,
    Model,
}

/// Each field's names, without case, spaces and punctuation. If a file has several, the first here is read.
pub const NAMES: [(Field, &str); 19] = [
    (Field::Id, "jobid id jobidraw job jobname name podname workload taskid uid uuid instancesn"),
    (
        Field::Submission,
        "submissiontime submittime submittedtime submit submitted submittedat submitat submission submitdate \
         submissiondate arrivaltime arrival creationtime createtime createdat created queuedat timestamp",
    ),
    (Field::Duration, "duration jobduration runtime elapsedraw elapsed elapsedtime executiontime runningtime"),
    (Field::Start, "starttime start startedat started scheduledtime"),
    (Field::End, "endtime end endedat finishtime finishedat finished completiontime deletiontime"),
    (
        Field::Gpus,
        "numgpu numgpus gpus gpu gpunum gpucount ngpus ngpu numberofgpus requestedgpus reqgpus gpurequest \
         gpucapacitynum gpusperworker gpuperworker gpusperpod gpuperpod gpusperreplica gpusperinstance gpuspernode \
         gpupernode",
    ),
    (
        Field::Workers,
        "workers workernum numworkers workercount replicas numreplicas pods numpods instances numinstances \
         instnum nodes nodenum numnodes nnodes nodecount",
    ),
    (Field::GpuShare, "gpumilli"),
    (Field::Queue, "queue queuename localqueue partition"),
    (Field::User, "user username userid"),
    (Field::Priority, "priority prio"),
    (Field::Cpu, "cpu cpus numcpu numcpus cores cpunum cpurequest"),
    (Field::Memory, "memory mem ram memoryrequest"),
    (Field::GpuSpec, "gpuspec gpumodel"),
    (Field::Allocated, "alloctres allocgres"),
    (Field::Requested, "reqtres reqgres"),
    (Field::State, "state"),
    (Field::Node, "sn node nodename hostname host"),
    (Field::Model, "model gpumodel gputype"),
];

type Units = &'static [(&'static str, f64)];

const MILLISECONDS: Units = &[
    ("ms millis milliseconds", 1.0),
    ("s sec secs seconds", 1e3),
    ("min mins minutes", 60e3),
    ("h hr hrs hours", 3_600e3),
    ("d days", 86_400e3),
];
const MILLICORES: Units = &[("m milli millis millicores", 1.0), ("cores", 1e3)];
const BYTES: Units = &[
    ("bytes", 1.0),
    ("mb", 1e6),
    ("gb", 1e9),
    ("tb", 1e12),
    ("mi mib", (1_u64 << 20) as f64),
    ("gi gib", (1_u64 << 30) as f64),
    ("ti tib", (1_u64 << 40) as f64),
];

impl Field {
    fn is_time(self) -> bool {
        matches!(self, Field::Submission | Field::Duration | Field::Start | Field::End)
    }

    fn unit(self, word: &str) -> Option<f64> {
        let units = match self {
            Field::Cpu => MILLICORES,
            Field::Memory => BYTES,
            _ if self.is_time() => MILLISECONDS,
            _ => &[],
        };
        units.iter().find(|(names, _)| names.split(' ').any(|name| name == word)).map(|(_, size)| *size)
    }

    /// Whether a [`plain`] title is that name of the field, and the unit that it ends in.
    pub fn read_title(self, title: &str, name: &str) -> Option<Option<f64>> {
        match title.strip_prefix(name)? {
            "" => Some(None),
            "utc" if self.is_time() => Some(None),
            rest => self.unit(rest.strip_prefix("in").unwrap_or(rest)).map(Some),
        }
    }
}

pub fn plain(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The value of one `--column`.
#[derive(Clone)]
pub struct ColumnChoice {
    pub(super) field: Field,
    /// Which of the field's names it gives.
    pub(super) known_as: &'static str,
    pub(super) unit: Option<f64>,
    /// Empty if the field is not to be read.
    pub(super) title: String,
    text: String,
}

impl FromStr for ColumnChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<ColumnChoice, String> {
        let (name, title) = text.split_once('=').ok_or("write a field and its column, such as num_gpu=Cards")?;
        let wanted = plain(name);
        // From the end, so that `gpu_model` is a node's.
        let mut names = NAMES.iter().rev().flat_map(|(field, names)| names.split(' ').map(move |name| (*field, name)));
        let found = names.find_map(|(field, name)| Some((field, name, field.read_title(&wanted, name)?)));
        let (field, known_as, unit) = found.ok_or_else(|| {
            format!(
                "{name:?} is not a field; before the = comes job_id, submission_time, duration, start_time, end_time, \
                 num_gpu, gpus_per_worker, workers, queue, user, priority, cpu, memory, gpu_spec, node or model"
            )
        })?;
        let mut words = title.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
        let unit = unit.or_else(|| field.unit(&plain(words.next_back()?)));
        Ok(ColumnChoice { field, known_as, unit, title: title.trim().into(), text: text.into() })
    }
}

impl fmt::Display for ColumnChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}
