//! Divides a gang into parts: Volcano's subgroups, Kueue's pod sets and slices, and a JobSet's exclusive Jobs.

use super::{Cache, Gang, PodEntry, Stage};
use crate::api::{PodIndex, PodSetLevel, PodSetTopology, Slicing, SubGroupPolicy};
use crate::messages::{Reason, Why};
use crate::model::{CLIQUE, HashMap, IndexMap, Layout, Name, Part, PodId, Topology, TopologyRequest};

/// A member that is placed, has succeeded, or waits.
#[derive(Clone, Copy)]
pub struct LayoutMember<'a> {
    pub id: PodId,
    pub entry: &'a PodEntry,
    /// A placeholder may be for many equal pods, unless they are in slices or subgroups.
    pub count: u32,
    /// Where it has its allocation.
    pub node: Option<&'a Name>,
}

impl<'a> LayoutMember<'a> {
    fn waits(&self) -> bool {
        self.entry.stage() == Stage::Waiting
    }

    /// If it has Kueue's annotations.
    fn topology(&self) -> Option<&'a PodSetTopology> {
        let topology = self.entry.pod.template.topology.as_deref();
        topology.filter(|topology| topology.level.is_some() || !topology.slices.is_empty())
    }
}

pub struct Divider<'a> {
    cache: &'a Cache,
    pub layout: Layout,
    /// A waiting member that is not here can't be placed yet, because its subgroup lacks pods.
    pub part_of: HashMap<PodId, usize>,
    /// The part of each ComputeDomain.
    cliques: IndexMap<&'a Name, usize>,
}

fn count_waiting(members: &[LayoutMember<'_>]) -> u32 {
    members.iter().filter(|member| member.waits()).count() as u32
}

/// Nodes that share one value of the label.
fn within_one(domain: &Name) -> TopologyRequest {
    TopologyRequest {
        topology: Topology::Labels { keys: [domain.clone()].into(), sparse: false },
        from: 0,
        limit: Some(0),
    }
}

impl<'a> Divider<'a> {
    /// `members` are in the order of their ranks.
    pub fn divide(cache: &'a Cache, gang: &Gang, members: &[LayoutMember<'a>]) -> Result<Divider<'a>, Reason> {
        let mut divider =
            Divider { cache, layout: Layout::default(), part_of: HashMap::default(), cliques: IndexMap::default() };
        let group = gang.group.as_deref().map(|(_, group)| group);
        let of_pods =
            || members.iter().find_map(|member| member.entry.pod.template.topology.as_ref()?.network.as_ref());
        let topology_request = group
            .and_then(|group| group.network.as_ref())
            .or_else(of_pods)
            .map(|rule| cache.networks.by_tier(rule))
            .transpose()
            .map_err(Reason::invalid)?;
        divider.add_part(None, topology_request.or_else(|| gang.domain.as_ref().map(within_one)), members);
        divider.by_compute_domain(members);
        match group.map_or(&[][..], |group| &group.sub_groups) {
            [] => divider.by_pod_set(members).map_err(Reason::invalid)?,
            _ if gang.with_topology > 0 => {
                return Err(Why::Incompatible { one: "subGroupPolicy", other: "Kueue's topology annotations" }.into());
            }
            policies => divider.by_sub_group(policies, members)?,
        }
        let exclusive = gang.active_roles.iter().flat_map(|active_roles| active_roles.running());
        for (role, domain) in exclusive.filter_map(|(_, role)| Some((&role.name, role.exclusive.as_ref()?))) {
            divider.by_exclusive_job(role, domain, members)?;
        }
        Ok(divider)
    }

    /// No device tells which nodes NVLink joins, but their label does. A gang whose own slices go by that label has
    /// asked for several cliques, and on a cluster without the label a ComputeDomain needs none.
    fn by_compute_domain(&mut self, members: &[LayoutMember<'a>]) {
        let clique = Name::new_static(CLIQUE);
        let mut slicings = members.iter().filter_map(LayoutMember::topology).flat_map(|topology| &topology.slices);
        if !self.cache.networks.has_label(&clique) || slicings.any(|slicing| slicing.level == clique) {
            return;
        }
        let mut domains = IndexMap::<&'a Name, Vec<LayoutMember<'a>>>::default();
        for (member, domain) in members.iter().filter_map(|member| Some((member, member.entry.compute_domain()?))) {
            domains.entry(domain).or_default().push(*member);
        }
        for (domain, members) in domains {
            let part = self.add_part(Some(0), Some(within_one(&clique)), &members);
            self.cliques.insert(domain, part);
        }
    }

    /// Keeps each Job in one domain. That it has the domain to itself follows from its leader's anti-affinity.
    fn by_exclusive_job(&mut self, role: &Name, domain: &Name, members: &[LayoutMember<'a>]) -> Result<(), Reason> {
        let is_of_role = |member: &&LayoutMember<'_>| {
            member.entry.pod.template.set.as_ref().is_some_and(|set_member| set_member.role == *role)
        };
        let members: Vec<LayoutMember<'a>> = members.iter().filter(is_of_role).copied().collect();
        let has_slices =
            members.iter().any(|member| member.topology().is_some_and(|topology| !topology.slices.is_empty()));
        if has_slices || !self.layout.families.is_empty() {
            return Err(Why::Incompatible { one: "exclusive-topology", other: "slices or subgroups" }.into());
        }
        let job_of = |member: &LayoutMember<'_>| member.entry.pod.index.map(|index| index.job);
        for job in members.chunk_by(|a, b| job_of(a) == job_of(b)) {
            if let Some(parent) = job.iter().find_map(|member| self.part_of.get(&member.id).copied()) {
                self.add_part(Some(parent), Some(within_one(domain)), job);
            }
        }
        Ok(())
    }

    fn add_part(
        &mut self,
        parent: Option<usize>,
        topology_request: Option<TopologyRequest>,
        members: &[LayoutMember<'_>],
    ) -> usize {
        let mut anchors: Vec<Name> = members.iter().filter_map(|member| member.node.cloned()).collect();
        anchors.sort();
        anchors.dedup();
        let clique = members.iter().find_map(|member| self.cliques.get(member.entry.compute_domain()?).copied());
        let parent = if parent == Some(0) { clique.or(parent) } else { parent };
        let part = self.layout.parts.len();
        self.layout.parts.push(Part { parent, topology_request, anchors, ..Part::default() });
        self.part_of.extend(members.iter().filter(|member| member.waits()).map(|member| (member.id, part)));
        part
    }

    fn by_sub_group(&mut self, policies: &[SubGroupPolicy], members: &[LayoutMember<'a>]) -> Result<(), Reason> {
        let mut sub_groups: IndexMap<(usize, Vec<&Name>), Vec<LayoutMember<'a>>> = IndexMap::default();
        for member in members {
            let labels = &member.entry.pod.identity.labels;
            let values =
                |policy: &SubGroupPolicy| policy.keys.iter().map(|key| labels.get(key)).collect::<Option<Vec<_>>>();
            let mut matching = policies
                .iter()
                .enumerate()
                .filter(|(_, policy)| !policy.keys.is_empty() && policy.selector.matches(labels));
            if let Some(key) = matching.find_map(|(index, policy)| Some((index, values(policy)?))) {
                sub_groups.entry(key).or_default().push(*member);
            }
        }
        let rule =
            |policy: &SubGroupPolicy| policy.network.as_ref().map(|rule| self.cache.networks.by_tier(rule)).transpose();
        let rules: Vec<Option<TopologyRequest>> =
            policies.iter().map(rule).collect::<Result<_, _>>().map_err(Reason::invalid)?;
        self.layout.families = policies.iter().map(|policy| policy.at_least).collect();
        for ((policy, _), members) in sub_groups {
            let waiting = count_waiting(&members);
            let at_once = policies[policy].size.saturating_sub(members.len() as u32 - waiting);
            if at_once == 0 {
                self.layout.families[policy] = self.layout.families[policy].saturating_sub(1);
            }
            if waiting < at_once.max(1) {
                for member in &members {
                    self.part_of.remove(&member.id);
                }
                continue;
            }
            let part = self.add_part(Some(0), rules[policy].clone(), &members);
            (self.layout.parts[part].at_once, self.layout.parts[part].family) =
                (at_once, (at_once > 0).then_some(policy));
        }
        Ok(())
    }

    /// Which policy has too few complete subgroups, if any.
    pub fn lacking(&self, policies: &[SubGroupPolicy]) -> Option<Why> {
        policies.iter().zip(&self.layout.families).enumerate().find_map(|(family, (policy, &needed))| {
            let complete = self.layout.parts.iter().filter(|part| part.family == Some(family)).count() as u32;
            let missing = needed.checked_sub(complete).filter(|missing| *missing > 0)?;
            Some(Why::LacksSubGroups { policy: policy.name.clone(), missing, size: policy.size })
        })
    }

    fn by_pod_set(&mut self, members: &[LayoutMember<'a>]) -> Result<(), String> {
        let mut groups: IndexMap<_, IndexMap<_, Vec<LayoutMember<'a>>>> = IndexMap::default();
        for (member, topology) in members.iter().filter_map(|member| Some((member, member.topology()?))) {
            let pod = &member.entry.pod;
            let name = topology
                .name
                .as_ref()
                .or(pod.job.as_ref().map(|job| &job.name))
                .or(Some(&pod.template.role).filter(|role| !role.is_empty()));
            // Bare pods have no name for their set. As in Kueue, those of one size are a set.
            let set = (topology, name.ok_or(&pod.template.shape.footprint.requests));
            groups.entry(topology.group.as_ref().ok_or(set)).or_default().entry(set).or_default().push(*member);
        }
        let is_annotated = members.iter().all(|member| member.topology().is_some());
        let root_is_free = is_annotated && self.layout.parts[0].topology_request.is_none();
        let is_alone = groups.len() == 1;
        let mut rules = Vec::new();
        for sets in groups.values() {
            let mut levels = sets.keys().map(|(topology, _)| &topology.level);
            let level = levels.next().and_then(Option::as_ref);
            if levels.any(|other| other.as_ref() != level) {
                return Err(
                    "pod sets with one podset-group-name ask for different topology levels. Give them the same.".into(),
                );
            }
            let topology_request = level.map(|level| self.cache.networks.by_level(level)).transpose()?;
            rules.extend(topology_request.clone());
            let part = if root_is_free && is_alone {
                0
            } else {
                self.add_part(Some(0), None, &sets.values().flatten().copied().collect::<Vec<_>>())
            };
            self.layout.parts[part].topology_request = topology_request;
            for ((topology, _), members) in sets {
                self.by_slice(part, &topology.slices, members, Ranks::of(members, &topology.slices))?;
            }
        }
        // Separate sets are free to go apart, but they are one gang, and are better off together.
        if root_is_free && !is_alone {
            let widest = rules.into_iter().max_by_key(|rule| rule.from);
            self.layout.parts[0].topology_request = widest.map(|rule| TopologyRequest { limit: None, ..rule });
        }
        Ok(())
    }

    fn by_slice(
        &mut self,
        parent: usize,
        slicings: &[Slicing],
        members: &[LayoutMember<'a>],
        ranks: Option<Ranks>,
    ) -> Result<(), String> {
        let Some((Slicing { level, size }, inner)) = slicings.split_first() else { return Ok(()) };
        let topology_request = self.cache.networks.by_level(&PodSetLevel::Required(level.clone()))?;
        let slices = match ranks {
            Some(ranks) => ranks.slices(members, *size),
            None => self.slices_by_domain(members, &topology_request, *size as usize),
        };
        for slice in slices.iter().filter(|slice| count_waiting(slice) > 0) {
            let part = self.add_part(Some(parent), Some(topology_request.clone()), slice);
            self.layout.parts[part].at_once = if inner.is_empty() { count_waiting(slice) } else { 0 };
            self.by_slice(part, inner, slice, ranks)?;
        }
        Ok(())
    }

    /// Pods without an index are alike. A domain whose members don't add up to whole slices has one that lacks pods.
    fn slices_by_domain(
        &self,
        members: &[LayoutMember<'a>],
        topology_request: &TopologyRequest,
        size: usize,
    ) -> Vec<Vec<LayoutMember<'a>>> {
        let Topology::Labels { keys, .. } = &topology_request.topology else { return Vec::new() };
        let mut placed: IndexMap<Vec<Option<&Name>>, Vec<LayoutMember<'a>>> = IndexMap::default();
        for (member, node) in members.iter().filter_map(|member| Some((member, self.cache.nodes.get(member.node?)?))) {
            placed
                .entry(keys[topology_request.from as usize..].iter().map(|key| node.labels.get(key)).collect())
                .or_default()
                .push(*member);
        }
        let mut waiting = members.iter().copied().filter(LayoutMember::waits);
        let complete = |mut slice: Vec<LayoutMember<'a>>| {
            slice.extend(waiting.by_ref().take(slice.len().next_multiple_of(size) - slice.len()));
            slice
        };
        let mut slices: Vec<_> = placed.into_values().map(complete).collect();
        slices.extend(waiting.collect::<Vec<_>>().chunks(size).map(<[_]>::to_vec));
        slices
    }
}

/// How a pod's index gives its rank in its set.
#[derive(Clone, Copy)]
struct Ranks {
    first: u64,
    pods_per_job: u64,
}

impl Ranks {
    /// `None` unless every pod has an index.
    fn of(members: &[LayoutMember<'_>], slicings: &[Slicing]) -> Option<Ranks> {
        let size = u64::from(slicings.first()?.size);
        let mut lowest = u64::MAX;
        let mut highest = 0;
        for member in members {
            let index = u64::from(member.entry.pod.index?.pod);
            lowest = lowest.min(index);
            highest = highest.max(index);
        }
        // Workers count from 1 where a leader or a launcher is 0. Kueue's webhooks would say so in `pod-index-offset`.
        let first = u64::from(lowest > 0 && highest.is_multiple_of(size));
        Some(Ranks { first, pods_per_job: highest + 1 - first })
    }

    fn slices<'a>(self, members: &[LayoutMember<'a>], size: u32) -> Vec<Vec<LayoutMember<'a>>> {
        let rank = |index: PodIndex| u64::from(index.job) * self.pods_per_job + u64::from(index.pod) - self.first;
        let slice = |member: &LayoutMember<'_>| member.entry.pod.index.map(|index| rank(index) / u64::from(size));
        members.chunk_by(|a, b| slice(a) == slice(b)).map(<[_]>::to_vec).collect()
    }
}
