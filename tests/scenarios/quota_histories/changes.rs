//! What users, owners and administrators do to the cluster.

use serde_json::json;
use tutti::api::Kind;
use tutti::model::format_time;

use super::history::History;
use super::spec::{Dialect, Form, Gang, index_of};
use crate::api_server::{gang_of, has_ended, is_terminating};

impl History {
    pub fn submit(&mut self, gang: Gang) {
        self.skip(1);
        self.note(format!("{gang:?}"));
        self.world.create_unnoticed(self.setup.gang_manifest(&gang));
        let gangs = &self.setup.gangs;
        self.takers.retain(|&(victim, by)| gangs[victim].queue != gang.queue && gangs[by].queue != gang.queue);
        self.setup.gangs.push(Gang { created: self.world.api.now, ..gang });
    }

    fn head_of(&self, gang: usize) -> Kind {
        match self.setup.gangs[gang].form {
            Form::Pod => Kind::Pod,
            Form::Job => Kind::Job,
            Form::Group => Kind::VolcanoPodGroup,
        }
    }

    /// Its pods succeed if it runs and `finishes`. Otherwise it is deleted, whatever state it is in.
    fn end(&mut self, index: usize, finishes: bool) {
        let (head, name) = (self.head_of(index), self.setup.gangs[index].name.clone());
        let running = self.world.bound_pods(&name);
        let finishes = finishes && running.len() == self.setup.gangs[index].size;
        self.note(format!("{name} {}", if finishes { "finishes" } else { "is deleted" }));
        self.setup.gangs[index].has_left = true;
        self.owed.remove(&index);
        let api = &mut self.world.api;
        if finishes {
            return running
                .iter()
                .for_each(|pod| api.change(Kind::Pod, pod, |pod| pod["status"]["phase"] = "Succeeded".into()));
        }
        if head != Kind::Pod {
            api.remove(head, &name);
        }
        api.names(Kind::Pod, |pod| gang_of(pod) == name && !is_terminating(pod))
            .iter()
            .for_each(|pod| api.delete_pod(pod));
    }

    pub fn checkpoint(&mut self, gang: usize) {
        let (head, now, name) = (self.head_of(gang), self.world.api.now, self.setup.gangs[gang].name.clone());
        if self.world.api.get(head, &name).is_some() {
            self.setup.gangs[gang].checkpoint = Some(now);
            self.world.api.change(head, &name, |head| {
                head["metadata"]["annotations"]["scheduling.tutti.dev/checkpoint-at"] = format_time(now).into()
            });
        }
    }

    /// Quota is never lowered, since that would leave queues above their limits by right.
    fn raise_quota(&mut self) {
        let (index, flavor) = (self.rng.usize(..self.setup.queues.len()), self.rng.usize(..self.setup.flavors));
        let queue = &mut self.setup.queues[index];
        if queue.dialect == Dialect::Kueue {
            queue.limits[flavor][0].nominal += 2;
            let kind = if queue.is_leaf { Kind::ClusterQueue } else { Kind::Cohort };
            self.world.api.change(kind, &queue.name, |api| api["spec"]["resourceGroups"] = queue.resource_groups());
            self.note(format!("q{index} gets 2 more GPUs of f{flavor}"));
        }
    }

    fn change_a_node(&mut self) {
        if self.setup.nodes.len() < 7 && self.rng.bool() {
            self.setup.add_node(&mut self.rng);
            self.world.create_unnoticed(self.setup.nodes.last().unwrap().manifest());
            return self.note("a node is added".into());
        }
        let node = self.rng.choice(self.setup.nodes.iter_mut().take(2)).unwrap();
        node.is_cordoned ^= true;
        self.world.api.change(Kind::Node, &node.name, |api| api["spec"] = json!({"unschedulable": node.is_cordoned}));
        let what = format!("{node:?}");
        // The room that was promised may be on that node.
        self.owed.clear();
        self.note(what);
    }

    fn lose_a_member(&mut self, gang: usize) {
        let Some(pod) = self.rng.choice(self.world.bound_pods(&self.setup.gangs[gang].name)) else { return };
        self.note(format!("{pod} is lost"));
        self.owed.remove(&gang);
        match self.rng.bool() {
            true => self.world.api.delete_pod(&pod),
            false => self.world.api.change(Kind::Pod, &pod, |pod| pod["status"]["phase"] = "Failed".into()),
        }
    }

    pub fn change_the_cluster(&mut self) {
        let present: Vec<usize> =
            (0..self.setup.gangs.len()).filter(|&index| !self.setup.gangs[index].has_left).collect();
        let is_crowded = present.len() > 12;
        match (self.rng.u8(0..24), self.rng.choice(present)) {
            (0, _) => self.raise_quota(),
            (1, _) => self.change_a_node(),
            (2, Some(gang)) => self.lose_a_member(gang),
            (draw, Some(gang)) if draw < 8 || is_crowded && draw < 16 => self.end(gang, draw % 3 != 0),
            _ => {
                let gang = self.setup.draw_gang(&mut self.rng);
                self.submit(gang);
            }
        }
    }

    /// The owners of PodGroups replace every pod that fails or is evicted.
    pub fn run_owners(&mut self) {
        let mut alive = vec![0; self.setup.gangs.len()];
        let pods = self.world.api.names(Kind::Pod, |pod| !has_ended(pod) && !is_terminating(pod));
        pods.iter().for_each(|pod| alive[index_of(pod)] += 1);
        for (gang, alive) in
            self.setup.gangs.iter().zip(alive).filter(|(gang, _)| gang.form == Form::Group && !gang.has_left)
        {
            for _ in alive..gang.size {
                self.pods_made += 1;
                self.world.create_unnoticed(gang.member(self.pods_made));
            }
        }
    }
}
