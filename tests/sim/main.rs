//! `tutti-sim`, run as a user runs it.

mod bad_input;
mod compare;
mod conveniences;
mod docs;
mod feedback;
mod gangs;
mod harness;
mod hero_plan;
mod hero_results;
mod hero_weeks;
mod jobs;
mod manifests;
mod objects;
mod outages;
mod output;
mod placement;
mod queues;
mod report;
mod saved_clusters;
mod sets;
mod settings;
mod size;
mod sweep;
mod tables;
mod traces;
mod waits;
