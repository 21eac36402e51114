//! The pure scheduler, played against a model of the API server on a virtual clock.

mod api_server;
mod chance;
mod job_controller;
mod world;

mod bad_input;
mod cases;
mod configuration;
mod crowds;
mod explain;
mod extender;
mod faults;
mod feedback;
mod gangs;
mod hero_histories;
mod heroes;
mod histories;
mod kept_room;
mod losses;
mod members;
mod model;
mod native_gangs;
mod neighbour;
mod nodes;
mod operators;
mod order;
mod placement;
mod queues;
mod quota_histories;
mod requests;
mod safety;
mod set_controller;
mod sets;
mod starvation;
mod status;
mod volcano_examples;
