//! Random cases, and random changes to them. They shrink towards fewer hosts, pods and rules.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};

use super::case::*;

const APPS: usize = 3;
const MOST_HOSTS: usize = 5;
const MOST_MEMBERS: usize = 5;

#[derive(Clone, Copy)]
pub struct Features {
    /// How often a pod has each kind of rule about other pods, in percent.
    pub rules: u32,
    pub topology: bool,
    pub volumes: bool,
}

/// Hosts are counted round, so that a case stays valid when it loses one.
#[derive(Clone, Debug)]
pub enum Change {
    ResidentLeaves,
    ResidentComes(Pod),
    ResidentChangesApp(usize, usize),
    HostChanges(usize, Host),
    HostComes(Host),
    HostLeaves,
    VolumeComes(Volume),
}

/// It shrinks to `false`.
fn chance(percent: u32) -> impl Strategy<Value = bool> {
    prop::bool::weighted(f64::from(percent) / 100.0)
}

fn maybe<S: Strategy>(percent: u32, value: S) -> impl Strategy<Value = Option<S::Value>> {
    (chance(percent), value).prop_map(|(is_there, value)| is_there.then_some(value))
}

fn rules<S: Strategy>(percent: u32, rule: fn() -> S) -> impl Strategy<Value = Vec<S::Value>> {
    maybe(percent, (rule(), maybe(15, rule())))
        .prop_map(|rules| rules.into_iter().flat_map(|(first, second)| [first].into_iter().chain(second)).collect())
}

fn tier() -> impl Strategy<Value = Key> {
    select(&[Key::Rack, Key::Zone])
}

prop_compose! {
    fn term()(
        app in prop_oneof![4 => 0..2usize, 1 => 0..APPS],
        key in select(&[Key::Host, Key::Rack, Key::Zone, Key::Speed]),
    ) -> Term {
        Term { app, key }
    }
}

prop_compose! {
    fn spread()(
        term in term(),
        max_skew in prop_oneof![4 => Just(1), 1 => Just(2)],
        min_domains in prop_oneof![85 => Just(1), 15 => Just(3)],
        honours_affinity in chance(70),
        honours_taints in chance(30),
    ) -> Spread {
        Spread { term, max_skew, min_domains, honours_affinity, honours_taints }
    }
}

prop_compose! {
    fn host(features: Features)(
        room in [3..=10u32, 0..=4],
        rack in maybe(92, 0..4usize),
        fast in chance(60),
        tainted in chance(12),
        volume_limit in maybe(if features.volumes { 50 } else { 0 }, 1..=2usize),
    ) -> Host {
        Host { room, rack, fast, tainted, volume_limit }
    }
}

prop_compose! {
    fn pod(features: Features)(
        (app, role) in (0..2usize, 0..2usize),
        request in [1..=4u32, 0..=2],
        needs_fast in chance(15),
        tolerant in chance(40),
        port in maybe(features.rules, 80..=81u16),
        affinity in rules(features.rules, term),
        anti_affinity in rules(features.rules, term),
        mut spread in rules(features.rules, spread),
    ) -> Pod {
        spread.dedup_by_key(|spread| spread.term.key);
        Pod { app, role, request, needs_fast, tolerant, port, affinity, anti_affinity, spread, ..Pod::default() }
    }
}

prop_compose! {
    fn resident(features: Features)(pod in pod(features), host in 0..60usize, app in 0..APPS) -> Pod {
        Pod { host: Some(host), app, ..pod }
    }
}

prop_compose! {
    fn volume()(size in 1..=3u32, reach in maybe(80, (select(&[Key::Host, Key::Zone, Key::Speed]), 0..60usize))) -> Volume {
        Volume { size, reach }
    }
}

prop_compose! {
    fn by_room(features: Features)(
        hosts in vec(host(features), 2..=MOST_HOSTS),
        residents in vec(resident(features), 0..=3),
        shapes in vec(pod(features), 1..=3),
        members in vec((any::<Index>(), chance(10)), 2..=MOST_MEMBERS - usize::from(features.volumes)),
        minimum in maybe(40, any::<Index>()),
        role_minimums in [maybe(40, any::<Index>()), maybe(40, any::<Index>())],
    ) -> Case {
        let member = |(shape, swaps_role): (Index, bool)| {
            let shape = shape.get(&shapes).clone();
            Pod { role: shape.role ^ usize::from(swaps_role), ..shape }
        };
        let members: Vec<Pod> = members.into_iter().map(member).collect();
        let minimum = minimum.map_or(members.len(), |minimum| 1 + minimum.index(members.len()));
        let mut case = Case { hosts, members, minimum, ..Case::default() };
        for (role, role_minimum) in role_minimums.into_iter().enumerate() {
            let most = case.members.iter().filter(|pod| pod.role == role).count().min(minimum - case.role_minimums[0]);
            case.role_minimums[role] = role_minimum.map_or(0, |role_minimum| role_minimum.index(most + 1));
        }
        for resident in residents {
            case.apply(Change::ResidentComes(resident));
        }
        case
    }
}

prop_compose! {
    fn with_storage(case: BoxedStrategy<Case>)(
        mut case in case,
        provisioning in maybe(40, maybe(60, (Just(Key::Zone), 0..2usize))),
        volumes in vec(volume(), 1..=5),
        mounts in vec((select(&[0, 1, 1, 1, 2]), vec((chance(20), 1..=2u32, chance(50)), 2)), MOST_MEMBERS),
    ) -> Case {
        case.provisioning = provisioning;
        for volume in volumes {
            case.apply(Change::VolumeComes(volume));
        }
        for (member, (count, claims)) in case.members.iter_mut().zip(mounts) {
            for (shares_the_last, size, many_nodes) in claims.into_iter().take(count) {
                if case.claims.is_empty() || !shares_the_last {
                    case.claims.push(Claim { size, many_nodes });
                }
                member.claims.push(case.claims.len() - 1);
            }
            member.claims.dedup();
        }
        case
    }
}

prop_compose! {
    fn with_topology(case: BoxedStrategy<Case>, features: Features)(
        mut case in case,
        (style, level) in prop_oneof![(Just(0), maybe(100, tier())), (Just(1), maybe(50, tier())), (Just(2), maybe(10, tier()))],
        size in 1..=2usize,
        first_is_in_no_set in chance(20),
        set_sizes in vec((chance(20), 1..=4usize), MOST_MEMBERS),
        (at_least, subgroup_level) in (any::<Index>(), maybe(80, tier())),
        pod_sets in vec((maybe(60, tier()), maybe(60, select(&[Key::Host, Key::Rack]))), MOST_MEMBERS),
        survivor in maybe(if features.volumes { 0 } else { 35 }, any::<Index>()),
    ) -> Case {
        let mut sets = 0;
        let mut rest = &mut case.members[usize::from(first_is_in_no_set)..];
        while style > 0 && rest.len() >= size {
            let (has_extra, slices) = set_sizes[sets];
            let count = if style == 1 { size + usize::from(has_extra) } else { size * slices };
            let set;
            (set, rest) = rest.split_at_mut(count.min(rest.len()));
            set.iter_mut().for_each(|member| member.set = Some(sets));
            sets += 1;
        }
        let pod_set = |(level, slices): (_, Option<Key>)| PodSet { level, slices: slices.map(|key| (Some(key), size)) };
        case.level = level;
        case.division = match style {
            0 => Division::None,
            1 => Division::SubGroups { size, at_least: at_least.index(sets + 1), level: subgroup_level },
            _ => Division::PodSets(pod_sets.into_iter().take(sets).map(pod_set).collect()),
        };
        // A gang that has lost all members but one.
        if let Some(survivor) = survivor.filter(|_| case.minimum == case.members.len()) {
            let states = case.successors(&case.start());
            let hosts = if states.is_empty() { &[][..] } else { &survivor.get(&states).hosts };
            case.members.iter_mut().zip(hosts).for_each(|(member, host)| member.host = *host);
        }
        case
    }
}

pub fn case(features: Features) -> BoxedStrategy<Case> {
    let case = by_room(features).boxed();
    let case = if features.volumes { with_storage(case).boxed() } else { case };
    if features.topology { with_topology(case, features).boxed() } else { case }
}

pub fn change(features: Features) -> impl Strategy<Value = Change> {
    let weightless = || resident(features).prop_map(|pod| Change::ResidentComes(Pod { request: [0, 0], ..pod }));
    prop_oneof![
        2 => Just(Change::ResidentLeaves),
        1 => Just(Change::HostLeaves),
        1 => (0..60usize, 0..APPS).prop_map(|(resident, app)| Change::ResidentChangesApp(resident, app)),
        1 => (0..60usize, host(features)).prop_map(|(index, host)| Change::HostChanges(index, host)),
        1 => host(features).prop_map(Change::HostComes),
        2 => weightless(),
        1 => if features.volumes { volume().prop_map(Change::VolumeComes).boxed() } else { weightless().boxed() },
    ]
}

impl Case {
    /// A change that is not possible is left out.
    pub fn apply(&mut self, change: Change) {
        let (hosts, residents) = (self.hosts.len(), self.residents.len());
        let is_on = |pods: &[Pod], host| pods.iter().any(|pod| pod.host == Some(host));
        match change {
            Change::ResidentLeaves => drop(self.residents.pop()),
            Change::ResidentComes(pod) => self.residents.push(Pod { host: pod.host.map(|host| host % hosts), ..pod }),
            Change::ResidentChangesApp(index, app) if residents > 0 => self.residents[index % residents].app = app,
            Change::HostChanges(index, host) if !is_on(&self.members, index % hosts) => {
                self.hosts[index % hosts] = host
            }
            Change::HostComes(host) if hosts < MOST_HOSTS => self.hosts.push(host),
            Change::HostLeaves
                if hosts > 1 && !is_on(&self.members, hosts - 1) && !is_on(&self.residents, hosts - 1) =>
            {
                self.hosts.pop();
            }
            Change::VolumeComes(Volume { size, reach }) => {
                let reach = reach.map(|(key, domain)| (key, domain % if key == Key::Host { hosts } else { 2 }));
                self.volumes.push(Volume { size, reach });
            }
            _ => {}
        }
        self.make_room_for_residents();
    }

    fn make_room_for_residents(&mut self) {
        for (index, host) in self.hosts.iter_mut().enumerate() {
            for (resource, room) in host.room.iter_mut().enumerate() {
                let here = self.residents.iter().filter(|pod| pod.host == Some(index));
                *room = here.map(|pod| pod.request[resource]).sum::<u32>().max(*room);
            }
        }
    }
}
