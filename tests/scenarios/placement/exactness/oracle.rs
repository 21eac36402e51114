//! Kubernetes' filters as its documentation words them, and a search that tries every order of placing.

use std::collections::HashSet;

use super::case::{Case, Division, Key, Pod, Reach, Spread, Term};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Volume(usize),
    Provisioned,
}

/// The host of each member, and the source of each claim.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct State {
    pub hosts: Vec<Option<usize>>,
    pub sources: Vec<Option<Source>>,
}

impl Case {
    pub fn start(&self) -> State {
        State { hosts: self.members.iter().map(|pod| pod.host).collect(), sources: vec![None; self.claims.len()] }
    }

    pub fn fits(&self) -> bool {
        self.search(self.start(), &mut HashSet::new(), &|_| true, &|state| self.is_running(state))
    }

    /// Whether the gang runs in this state, and pods that each pass every filter can lead to it.
    pub fn allows(&self, end: &State) -> bool {
        let leads_there = |state: &State| {
            state.hosts.iter().zip(&end.hosts).all(|(index, end)| index.is_none() || index == end)
                && state.sources.iter().zip(&end.sources).all(|(source, end)| source.is_none() || source == end)
        };
        self.is_running(end) && self.search(self.start(), &mut HashSet::new(), &leads_there, &|state| state == end)
    }

    /// Whether one more member could join.
    pub fn can_grow(&self, state: &State) -> bool {
        self.successors(state).iter().any(|next| self.is_running(next))
    }

    fn search(
        &self,
        state: State,
        seen: &mut HashSet<State>,
        is_allowed: &dyn Fn(&State) -> bool,
        is_goal: &dyn Fn(&State) -> bool,
    ) -> bool {
        is_allowed(&state)
            && seen.insert(state.clone())
            && (is_goal(&state)
                || self.successors(&state).into_iter().any(|next| self.search(next, seen, is_allowed, is_goal)))
    }

    pub fn successors(&self, state: &State) -> Vec<State> {
        let members = self.members.iter().zip(state.hosts.iter().copied());
        let all = self.residents.iter().map(|pod| (pod, pod.host)).chain(members);
        let placed: Vec<(&Pod, usize)> = all.filter_map(|(pod, host)| Some((pod, host?))).collect();
        let mut successors = Vec::new();
        for (member, pod) in self.members.iter().enumerate().filter(|(member, _)| state.hosts[*member].is_none()) {
            for host in 0..self.hosts.len() {
                if self.passes_filters(&placed, pod, host) && self.keeps_topology(state, member, host) {
                    let mut states = vec![state.clone()];
                    states[0].hosts[member] = Some(host);
                    for &claim in &pod.claims {
                        states = states.iter().flat_map(|state| self.ways_to_mount(state, claim, host)).collect();
                    }
                    successors.extend(states);
                }
            }
        }
        successors
    }

    fn is_running(&self, state: &State) -> bool {
        let placed = |wanted: &dyn Fn(usize) -> bool| {
            (0..self.members.len()).filter(|&member| state.hosts[member].is_some() && wanted(member)).count()
        };
        let is_whole = match &self.division {
            Division::None => true,
            Division::SubGroups { size, at_least, .. } => {
                let counts = (0..self.members.len()).map(|set| placed(&|member| self.members[member].set == Some(set)));
                let started: Vec<usize> = counts.filter(|count| *count > 0).collect();
                started.len() >= *at_least && started.iter().all(|count| count >= size)
            }
            Division::PodSets(_) => (0..self.members.len()).all(|member| {
                let slice = self.slice(member);
                slice.is_none() || state.hosts[member].is_some() || placed(&|other| self.slice(other) == slice) == 0
            }),
        };
        is_whole
            && placed(&|_| true) >= self.minimum
            && (0..2).all(|role| placed(&|member| self.members[member].role == role) >= self.role_minimums[role])
    }

    fn domain(&self, host: usize, key: Key) -> Option<usize> {
        match key {
            Key::Host => Some(host),
            Key::Rack => self.hosts[host].rack,
            Key::Zone => self.hosts[host].rack.map(|rack| rack / 2),
            Key::Speed => Some(self.hosts[host].fast.into()),
        }
    }

    fn are_together(&self, a: usize, b: usize, key: Key) -> bool {
        self.domain(a, key).is_some() && self.domain(a, key) == self.domain(b, key)
    }

    fn selects(&self, pod: &Pod, host: usize) -> bool {
        !pod.needs_fast || self.hosts[host].fast
    }

    fn tolerates(&self, pod: &Pod, host: usize) -> bool {
        pod.tolerant || !self.hosts[host].tainted
    }

    fn passes_filters(&self, placed: &[(&Pod, usize)], pod: &Pod, host: usize) -> bool {
        let here = || placed.iter().filter(|(_, at)| *at == host).map(|(other, _)| *other);
        let has_room = |resource: usize| {
            let used: u32 = here().map(|other| other.request[resource]).sum();
            pod.request[resource] == 0 || used + pod.request[resource] <= self.hosts[host].room[resource]
        };
        let repels = |owner: &Pod, other: &Pod, at: usize| {
            owner.anti_affinity.iter().any(|term| term.app == other.app && self.are_together(host, at, term.key))
        };
        // Until it is bound, a claim counts against the driver of its class.
        let within = |limit: usize| {
            let claims: HashSet<usize> = here().chain([pod]).flat_map(|pod| pod.claims.clone()).collect();
            self.provisioning.is_none() || claims.len() <= limit
        };
        has_room(0)
            && has_room(1)
            && self.selects(pod, host)
            && self.tolerates(pod, host)
            && here().all(|other| pod.port.is_none() || other.port != pod.port)
            && placed.iter().all(|&(other, at)| !repels(pod, other, at) && !repels(other, pod, at))
            && self.meets_affinity(placed, pod, host)
            && pod.spread.iter().all(|spread| self.meets_spread(placed, pod, host, spread))
            && self.hosts[host].volume_limit.is_none_or(within)
    }

    fn meets_affinity(&self, placed: &[(&Pod, usize)], pod: &Pod, host: usize) -> bool {
        let terms = || pod.affinity.iter();
        let matches = |other: &Pod| terms().all(|term| term.app == other.app);
        let matching = || placed.iter().filter(|(other, _)| matches(other)).map(|(_, at)| *at);
        let has_key = |host: usize, term: &Term| self.domain(host, term.key).is_some();
        let is_first = matches(pod) && !matching().any(|at| terms().any(|term| has_key(at, term)));
        terms()
            .all(|term| has_key(host, term) && (is_first || matching().any(|at| self.are_together(host, at, term.key))))
    }

    fn meets_spread(&self, placed: &[(&Pod, usize)], pod: &Pod, host: usize, spread: &Spread) -> bool {
        let Term { app, key } = spread.term;
        let has_keys = |host: usize| pod.spread.iter().all(|spread| self.domain(host, spread.term.key).is_some());
        let counts = |host: usize| {
            has_keys(host)
                && (!spread.honours_affinity || self.selects(pod, host))
                && (!spread.honours_taints || self.tolerates(pod, host))
        };
        let count_near = |host: usize| {
            placed
                .iter()
                .filter(|(other, at)| other.app == app && counts(*at) && self.are_together(host, *at, key))
                .count()
        };
        let eligible = || (0..self.hosts.len()).filter(|&host| counts(host));
        let domains: HashSet<_> = eligible().map(|host| self.domain(host, key)).collect();
        let least = if domains.len() < spread.min_domains { 0 } else { eligible().map(count_near).min().unwrap() };
        has_keys(host) && count_near(host) + usize::from(pod.app == app) <= least + spread.max_skew
    }

    /// The member's pod set, and which of its slices it is in.
    fn slice(&self, member: usize) -> Option<(usize, usize)> {
        let (Division::PodSets(sets), Some(set)) = (&self.division, self.members[member].set) else { return None };
        Some((set, self.index(member) / sets[set].slices?.1))
    }

    fn keeps_topology(&self, state: &State, member: usize, host: usize) -> bool {
        let stays = |level: Option<Key>, is_fellow: &dyn Fn(usize) -> bool| {
            let mut fellows =
                (0..self.members.len()).filter(|&other| is_fellow(other)).flat_map(|other| state.hosts[other]);
            // A domain is a whole path of labels, so a host outside the racks is in none.
            level
                .is_none_or(|key| self.hosts[host].rack.is_some() && fellows.all(|at| self.are_together(host, at, key)))
        };
        let set = self.members[member].set;
        let in_set = |other: usize| self.members[other].set == set;
        stays(self.level, &|_| true)
            && match (&self.division, set) {
                (Division::SubGroups { level, .. }, Some(_)) => stays(*level, &in_set),
                (Division::PodSets(sets), Some(set)) => {
                    stays(sets[set].level, &in_set)
                        && stays(sets[set].slices.and_then(|(key, _)| key), &|other| {
                            self.slice(other) == self.slice(member)
                        })
                }
                _ => true,
            }
    }

    fn ways_to_mount(&self, state: &State, claim: usize, host: usize) -> Vec<State> {
        let reaches = |reach: Reach| reach.is_none_or(|(key, domain)| self.domain(host, key) == Some(domain));
        let serves = |source: &Source| match *source {
            Source::Volume(volume) => {
                reaches(self.volumes[volume].reach) && self.volumes[volume].size >= self.claims[claim].size
            }
            Source::Provisioned => self.provisioning.is_some_and(reaches),
        };
        let mut users = self.members.iter().zip(&state.hosts).filter(|(pod, _)| pod.claims.contains(&claim));
        if !self.claims[claim].many_nodes && users.any(|(_, at)| at.is_some_and(|at| at != host)) {
            return Vec::new();
        }
        let free = (0..self.volumes.len()).map(Source::Volume).filter(|source| !state.sources.contains(&Some(*source)));
        let sources =
            state.sources[claim].map_or_else(|| free.chain([Source::Provisioned]).collect(), |source| vec![source]);
        let with = |source| {
            let mut next = state.clone();
            next.sources[claim] = Some(source);
            next
        };
        sources.into_iter().filter(serves).map(with).collect()
    }
}
