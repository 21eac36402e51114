//! Which resources count GPUs and their like.
//!
//! Kubernetes doesn't say what an extended resource is, so this goes by the words of its name. That needs no state, and
//! gives the same answer for a pod, a node and a quota, whichever is seen first.

use serde::Deserialize;

use super::devices::DEVICE_CLASS_KEY;
use super::{Amount, Name, Resources};

/// A word that makes it something else: a counter within a card, a network device or a device of the host.
const OTHER_WORDS: &str = "core cores millicores milli tiles ratio percent percentage util utilization ram vram \
    monitoring credit credits license licenses net network nic nics vf vfs ib ip eni efa hca roce hostdev cpu vcpu dpu \
    kvm fuse tun";
/// The same, also within a word, as in `gpumem`.
const OTHER_PARTS: &str = "mem gpucore vcore rdma sriov infiniband gpudirect switch";
/// Besides these, any short word that ends in `pu` names a processing unit.
const ACCELERATOR_WORDS: &str = "mig xe i915 card cards chip chips asic dcu gcu rdu aiu vca ve";
const ACCELERATOR_PARTS: &str = "gpu accel fpga neuron gaudi ascend mlu dcunum inferentia trainium tesla geforce quadro \
    processor radeon instinct qaic spyre alveo";
/// These makers' plugins can name a resource after the model, as in `nvidia.com/a100`.
const GPU_MAKERS: &str = "nvidia.com amd.com";
const MODEL_PREFIXES: &str = "a b h l t v ad ga gb gh gv tu mi rtx";
/// Every name in these domains is an accelerator, as is any under `.ai`.
const ACCELERATOR_MAKERS: &str = "cambricon.com hygon.com tenstorrent.com xilinx.com";
/// It counts hundredths of the cards that the node also lists under their maker's name.
const KOORDINATOR: &str = "koordinator.sh";

/// The resources that are packed and counted as GPUs: those whose names say so, and those that the configuration lists.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Accelerators(Vec<Name>);

impl Accelerators {
    pub fn listed(&self) -> &[Name] {
        &self.0
    }

    pub fn contains(&self, resource: &str) -> bool {
        self.0.iter().any(|listed| listed == resource) || names_an_accelerator(resource)
    }

    /// A name for the devices of these classes counts if one of theirs does.
    pub fn add_alias(&mut self, name: &Name, classes: &[Name]) {
        if !self.contains(name) && classes.iter().any(|class| self.contains(&format!("{DEVICE_CLASS_KEY}{class}"))) {
            self.0.push(name.clone());
        }
    }

    /// Of all kinds together.
    pub fn count(&self, resources: &Resources) -> Amount {
        let accelerators = resources.iter().filter(|(name, _)| self.contains(name));
        accelerators.map(|(_, amount)| amount).fold(0, Amount::saturating_add)
    }
}

pub(super) fn names_an_accelerator(resource: &str) -> bool {
    let Some((domain, device)) = resource.split_once('/') else { return false };
    // Nearly every call asks about this one.
    if device == "gpu" && domain != KOORDINATOR {
        return true;
    }
    let device =
        if resource.starts_with(DEVICE_CLASS_KEY) { without_top_level(device) } else { device }.to_ascii_lowercase();
    let words = || device.split(['-', '_', '.']);
    let has_word = |list: &str| words().any(|word| is_in(list, stem(word)) || is_in(list, word));
    let has_part = |list: &str| list.split(' ').any(|part| device.contains(part));
    if has_word(OTHER_WORDS) || has_part(OTHER_PARTS) || domain.starts_with("rdma") || domain == KOORDINATOR {
        return false;
    }
    let is_processing_unit = |word: &str| (3..=4).contains(&word.len()) && word.ends_with("pu");
    let is_model = |word: &str| stem(word) != word && is_in(MODEL_PREFIXES, stem(word));
    has_word(ACCELERATOR_WORDS)
        || has_part(ACCELERATOR_PARTS)
        || words().map(stem).any(is_processing_unit)
        || is_in(GPU_MAKERS, domain) && words().any(is_model)
        || is_in(ACCELERATOR_MAKERS, domain)
        || domain.ends_with(".ai")
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// A class is named like a host, and its `.net` says nothing of its devices.
fn without_top_level(class: &str) -> &str {
    class.strip_suffix(".net").unwrap_or(class)
}

/// The letters before the first digit.
fn stem(word: &str) -> &str {
    word.split(|c: char| c.is_ascii_digit()).next().unwrap_or(word)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn accelerators_are_known_by_the_words_of_their_names() {
        let names = "nvidia.com/gpu nvidia.com/gpu.shared nvidia.com/mig-1g.10gb nvidia.com/mig-1g.5gb.me nvidia.com/a100 \
            nvidia.com/GA102GL_A10 nvidia.com/pgpu amd.com/gpu amd.com/mi300x gpu.intel.com/i915 gpu.intel.com/xe \
            habana.ai/gaudi google.com/tpu aws.amazon.com/neuron aws.amazon.com/neuroncore huawei.com/Ascend910B \
            cambricon.com/mlu370 hygon.com/dcu volcano.sh/vgpu-number furiosa.ai/rngd example.com/zpu2 \
            example.com/ml-accelerator example.com/fpga-u250 example.com/Big_GPU";
        for name in names.split(' ') {
            assert!(Accelerators::default().contains(name), "{name}");
        }
    }

    #[test]
    fn network_devices_and_counters_are_no_accelerators() {
        let names = "cpu memory pods hugepages-2Mi gpu_credits rdma/hca rdma/gpu0 vpc.amazonaws.com/efa \
            vpc.amazonaws.com/pod-eni intel.com/sriov_netdevice nvidia.com/mlnxnics nvidia.com/hostdev nvidia.com/rail1 \
            nvidia.com/roce_gdr nvidia.com/bf3-dpu nvidia.com/nvswitch devices.kubevirt.io/kvm squat.ai/fuse \
            nvidia.com/gpumem nvidia.com/gpucores aliyun.com/gpu-mem volcano.sh/vgpu-memory volcano.sh/vgpu-cores \
            gpu.intel.com/millicores gpu.intel.com/memory.max gpu.intel.com/i915_monitoring koordinator.sh/gpu \
            cambricon.com/mlu.smlu.vcore kubernetes.io/batch-cpu networking.gke.io.networks/gpu-net.IP example.com/dongle";
        for name in names.split(' ') {
            assert!(!Accelerators::default().contains(name), "{name}");
        }
    }
}
