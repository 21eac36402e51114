//! One contestant's turn at one backlog.

use std::thread::{JoinHandle, sleep};
use std::time::{Duration, Instant};

use serde_json::json;
use tutti_testbed::{Cluster, LIFTED_RATE, Process, Tutti, wait_until};

use crate::backlog::Backlog;
use crate::report::{Figure, median};
use crate::usage::{cpu_seconds, peak_mebibytes, wait_until_quiet};
use crate::watch::Watch;
use crate::{Case, Contestant, audit, bare, devices, program};

/// From one gang's last bind to the next one's last member.
const PAUSE_BETWEEN_GANGS: Duration = Duration::from_millis(100);

enum Runner {
    Tutti(Tutti),
    KubeScheduler(Process),
    Bare(JoinHandle<()>),
}

impl Runner {
    /// All are the administrator, so the API server throttles none of them.
    fn start(cluster: &Cluster, backlog: &Backlog, contestant: Contestant, connections: usize) -> Self {
        match contestant {
            Contestant::Tutti => {
                Runner::Tutti(Tutti::spawn(cluster.sandbox(), program(), cluster.kubeconfig(), &json!({})).unwrap())
            }
            // Under Tutti's name, it takes the very same pods.
            Contestant::KubeScheduler => Runner::KubeScheduler(cluster.start_kube_scheduler(
                json!({"clientConnection": {"qps": 10_000, "burst": 10_000}, "profiles": [{"schedulerName": "tutti"}]}),
            )),
            Contestant::Bare => Runner::Bare(bare::start(cluster.api(), *backlog, connections)),
        }
    }

    fn process_id(&self) -> Option<u32> {
        match self {
            Runner::Tutti(tutti) => Some(tutti.id()),
            Runner::KubeScheduler(process) => Some(process.id()),
            Runner::Bare(_) => None,
        }
    }
}

pub fn run(cluster: &Cluster, backlog: &Backlog, contestant: Contestant, connections: usize) -> Vec<(Figure, f64)> {
    let controller = (backlog.case == Case::Jobs).then(|| start_job_controller(cluster));
    let control_plane: Vec<_> = cluster.process_ids().into_iter().chain(controller.as_ref().map(Process::id)).collect();
    let watch = Watch::of_binds(cluster.api());
    wait_until_quiet(&control_plane);

    let (cpu_before, started) = (cpu_seconds(&control_plane), Instant::now());
    let mut runner = Runner::start(cluster, backlog, contestant, connections);
    let everyone: Vec<_> = control_plane.iter().copied().chain(runner.process_id()).collect();
    let mut figures = if backlog.case == Case::Latency {
        if let Runner::Tutti(tutti) = &mut runner {
            tutti.wait_until_ready();
            wait_until("every member says why it waits", || {
                backlog.gang_names().all(|gang| cluster.pods(&gang).iter().all(|pod| pod.why_it_waits().is_some()))
            });
        }
        wait_until_quiet(&everyone);
        complete_gangs(cluster, backlog, &watch)
    } else {
        let mut figures = drain(backlog, &watch, started);
        figures.push((Figure::ControlPlaneCpu, cpu_seconds(&control_plane) - cpu_before));
        figures
    };

    if contestant == Contestant::Tutti {
        let last_bind = Instant::now();
        audit::wait_for_tuttis_status(cluster.api(), backlog);
        figures.push((Figure::StatusLag, last_bind.elapsed().as_secs_f64()));
    }
    if let Some(process) = runner.process_id() {
        wait_until_quiet(&everyone);
        figures.extend([(Figure::Cpu, cpu_seconds(&[process])), (Figure::Memory, peak_mebibytes(process))]);
    }
    if let Runner::Bare(thread) = runner {
        thread.join().expect("every Binding is accepted");
    }
    audit::check_placement(cluster.api(), backlog);
    if backlog.case == Case::Devices {
        devices::check_claims(cluster);
    }
    figures
}

fn start_job_controller(cluster: &Cluster) -> Process {
    // At its default rate, the race would measure only that rate.
    let controller = cluster.start_job_controller(LIFTED_RATE);
    wait_until("the Job controller runs", || controller.log().contains("Caches are synced"));
    controller
}

fn drain(backlog: &Backlog, watch: &Watch, started: Instant) -> Vec<(Figure, f64)> {
    let [first, last] = first_and_last_bind(watch, backlog.pod_count());
    vec![
        (Figure::Rate, backlog.pod_count() as f64 / (last - first).as_secs_f64()),
        (Figure::FirstBind, (first - started).as_secs_f64()),
        (Figure::LastBind, (last - started).as_secs_f64()),
    ]
}

fn complete_gangs(cluster: &Cluster, backlog: &Backlog, watch: &Watch) -> Vec<(Figure, f64)> {
    let arrivals = Watch::of_new_pods(cluster.api());
    let complete = |gang: String| {
        sleep(PAUSE_BETWEEN_GANGS);
        cluster.create(&backlog.last_member(&gang));
        // The answer or the watch, whichever tells of it first.
        let created = Instant::now().min(arrivals.next().at);
        first_and_last_bind(watch, backlog.gang_size).map(|bound| (bound - created).as_secs_f64() * 1000.0).into()
    };
    let (firsts, lasts): (Vec<f64>, Vec<f64>) = backlog.gang_names().map::<(f64, f64), _>(complete).unzip();
    vec![(Figure::FirstMember, median(firsts)), (Figure::WholeGang, median(lasts))]
}

fn first_and_last_bind(watch: &Watch, pods: usize) -> [Instant; 2] {
    let binds: Vec<_> = (0..pods).map(|_| watch.next().at).collect();
    [binds[0], binds[pods - 1]]
}
