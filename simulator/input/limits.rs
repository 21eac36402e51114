//! Limits on the input, which `docs/simulator-input.md` states. Each is checked before anything of that size is made.

pub const FILE_BYTES: u64 = 512 << 20;
pub const REPLICAS: u64 = 100_000;
pub const NODES: u64 = 100_000;
pub const GPUS_PER_NODE: u32 = 100_000;
pub const PODS_PER_GANG: u64 = 100_000;
/// Pods, Jobs and PodGroups, with all copies and completions.
pub const MANIFEST_OBJECTS: u64 = 2_000_000;
pub const TABLE_LINES: usize = 20_000_000;
pub const TRACE_PODS: u64 = 50_000_000;
pub const RECORDED_RUNS: u64 = 20_000_000;
/// Kubernetes' own limit. A name is repeated in each copy and each pod.
pub const NAME_BYTES: usize = 253;
