//! Random cases, and random changes to them.

use fastrand::Rng;

use super::case::*;

const APPS: usize = 3;

#[derive(Clone, Copy)]
pub struct Features {
    /// How often a pod has each kind of rule about other pods, in percent.
    pub rules: u32,
    pub topology: bool,
    pub volumes: bool,
}

pub struct Draw {
    pub rng: Rng,
    pub features: Features,
}

impl Draw {
    fn chance(&mut self, percent: u32) -> bool {
        self.rng.u32(..100) < percent
    }

    fn maybe<T>(&mut self, percent: u32, draw: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.chance(percent).then(|| draw(self))
    }

    fn several<T>(&mut self, counts: std::ops::RangeInclusive<usize>, mut draw: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.rng.usize(counts)).map(|_| draw(self)).collect()
    }

    fn rules<T>(&mut self, draw: fn(&mut Self) -> T) -> Vec<T> {
        let most = if self.chance(30) { 2 } else { 1 };
        self.maybe(self.features.rules, |other_draw| other_draw.several(1..=most, draw)).unwrap_or_default()
    }

    fn key(&mut self, keys: &[Key]) -> Key {
        keys[self.rng.usize(..keys.len())]
    }

    fn term(&mut self) -> Term {
        let apps = if self.chance(80) { 2 } else { APPS };
        Term { app: self.rng.usize(..apps), key: self.key(&[Key::Host, Key::Rack, Key::Zone, Key::Speed]) }
    }

    fn spread(&mut self) -> Spread {
        Spread {
            term: self.term(),
            max_skew: if self.chance(80) { 1 } else { 2 },
            min_domains: if self.chance(85) { 1 } else { 3 },
            honours_affinity: self.chance(70),
            honours_taints: self.chance(30),
        }
    }

    fn host(&mut self) -> Host {
        Host {
            room: [self.rng.u32(3..=10), self.rng.u32(0..=4)],
            rack: self.maybe(92, |draw| draw.rng.usize(..4)),
            fast: self.chance(60),
            tainted: self.chance(12),
            volume_limit: self.maybe(if self.features.volumes { 50 } else { 0 }, |draw| draw.rng.usize(1..=2)),
        }
    }

    fn pod(&mut self) -> Pod {
        let mut spread = self.rules(Self::spread);
        spread.dedup_by_key(|spread| spread.term.key);
        Pod {
            app: self.rng.usize(..2),
            role: self.rng.usize(..2),
            request: [self.rng.u32(1..=4), self.rng.u32(0..=2)],
            needs_fast: self.chance(15),
            tolerant: self.chance(40),
            port: self.maybe(self.features.rules, |draw| draw.rng.u16(80..=81)),
            affinity: self.rules(Self::term),
            anti_affinity: self.rules(Self::term),
            spread,
            ..Pod::default()
        }
    }

    fn resident(&mut self, hosts: usize) -> Pod {
        Pod { host: Some(self.rng.usize(..hosts)), app: self.rng.usize(..APPS), ..self.pod() }
    }

    fn volume(&mut self, hosts: usize) -> Volume {
        let key = self.key(&[Key::Host, Key::Zone, Key::Speed]);
        let reach = self.maybe(80, |draw| (key, draw.rng.usize(..if key == Key::Host { hosts } else { 2 })));
        Volume { size: self.rng.u32(1..=3), reach }
    }

    pub fn case(&mut self) -> Case {
        let hosts = self.several(2..=5, Self::host);
        let residents = self.several(0..=3, |draw| draw.resident(hosts.len()));
        let shapes = self.several(1..=3, Self::pod);
        let members = self.several(2..=if self.features.volumes { 4 } else { 5 }, |draw| {
            let shape = shapes[draw.rng.usize(..shapes.len())].clone();
            Pod { role: shape.role ^ usize::from(draw.chance(10)), ..shape }
        });
        let minimum = if self.chance(60) { members.len() } else { self.rng.usize(1..=members.len()) };
        let mut case = Case { hosts, residents, members, minimum, ..Case::default() };
        for role in 0..2 {
            let most = case.members.iter().filter(|pod| pod.role == role).count();
            let most = most.min(minimum - case.role_minimums[0]);
            case.role_minimums[role] = self.maybe(40, |draw| draw.rng.usize(..=most)).unwrap_or(0);
        }
        make_room_for_residents(&mut case);
        if self.features.volumes {
            self.add_storage(&mut case);
        }
        if self.features.topology {
            self.add_topology(&mut case);
        }
        case
    }

    fn add_storage(&mut self, case: &mut Case) {
        case.provisioning = self.maybe(40, |draw| draw.maybe(60, |draw| (Key::Zone, draw.rng.usize(..2))));
        case.volumes = self.several(1..=5, |draw| draw.volume(case.hosts.len()));
        for member in &mut case.members {
            for _ in 0..[0, 1, 1, 1, 2][self.rng.usize(..5)] {
                if case.claims.is_empty() || self.chance(80) {
                    case.claims.push(Claim { size: self.rng.u32(1..=2), many_nodes: self.chance(50) });
                }
                member.claims.push(case.claims.len() - 1);
            }
            member.claims.dedup();
        }
    }

    fn add_topology(&mut self, case: &mut Case) {
        let tier = |draw: &mut Self| draw.key(&[Key::Rack, Key::Zone]);
        let (style, size) = (self.rng.usize(..3), self.rng.usize(1..=2));
        case.level = self.maybe([100, 50, 10][style], tier);
        let mut sets = 0;
        if style > 0 {
            let mut rest = &mut case.members[usize::from(self.chance(20))..];
            while rest.len() >= size {
                let count = if style == 1 { size + usize::from(self.chance(20)) } else { size * self.rng.usize(1..=4) };
                let set;
                (set, rest) = rest.split_at_mut(count.min(rest.len()));
                set.iter_mut().for_each(|member| member.set = Some(sets));
                sets += 1;
            }
        }
        let pod_set = |draw: &mut Self| PodSet {
            level: draw.maybe(60, tier),
            slices: draw.maybe(60, |draw| (Some(draw.key(&[Key::Host, Key::Rack])), size)),
        };
        case.division = match style {
            0 => Division::None,
            1 => Division::SubGroups { size, at_least: self.rng.usize(..=sets), level: self.maybe(80, tier) },
            _ => Division::PodSets(self.several(sets..=sets, pod_set)),
        };
        // A gang that has lost all members but one.
        if case.minimum == case.members.len() && !self.features.volumes && self.chance(35) {
            let states = case.successors(&case.start());
            let hosts = self.rng.choice(states).map(|state| state.hosts).unwrap_or_default();
            case.members.iter_mut().zip(hosts).for_each(|(member, host)| member.host = host);
        }
    }

    pub fn change(&mut self, case: &mut Case) {
        let (hosts, resident) = (case.hosts.len(), self.rng.choice(0..case.residents.len()));
        let host = self.rng.usize(..hosts);
        let is_anchor = |host| case.members.iter().any(|member| member.host == Some(host));
        match (self.rng.usize(..8), resident) {
            (0 | 1, Some(_)) => drop(case.residents.pop()),
            (2, Some(resident)) => case.residents[resident].app = self.rng.usize(..APPS),
            (3, _) if !is_anchor(host) => case.hosts[host] = self.host(),
            (4, _) if hosts < 5 => case.hosts.push(self.host()),
            (5, _)
                if hosts > 1 && case.residents.iter().chain(&case.members).all(|pod| pod.host != Some(hosts - 1)) =>
            {
                case.hosts.pop();
            }
            (6, _) if self.features.volumes => case.volumes.push(self.volume(hosts)),
            _ => case.residents.push(Pod { request: [0, 0], ..self.resident(hosts) }),
        }
        make_room_for_residents(case);
    }
}

fn make_room_for_residents(case: &mut Case) {
    for (index, host) in case.hosts.iter_mut().enumerate() {
        for (resource, room) in host.room.iter_mut().enumerate() {
            let here = case.residents.iter().filter(|pod| pod.host == Some(index));
            *room = here.map(|pod| pod.request[resource]).sum::<u32>().max(*room);
        }
    }
}
