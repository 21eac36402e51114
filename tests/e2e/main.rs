//! The `tutti` program, seen from outside, on a real control plane. `docs/testing.md` says how to add a story.

mod bind_faults;
mod chart;
mod check;
mod demo;
mod differential;
mod events;
mod extender;
mod failover;
mod gangs;
mod hero_plan;
mod heroes;
mod pods;
mod queue_status;
mod queues;
mod reana;
mod release;
mod restarts;
mod rollback;
mod stage;
mod startup;
mod status;
mod topology;
mod volumes;
mod watches;
mod webhook;
