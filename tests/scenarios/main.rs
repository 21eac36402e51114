//! The pure scheduler, played against a model of the API server on a virtual clock.

mod api_server;
mod world;

mod configuration;
mod faults;
mod gangs;
mod histories;
mod members;
mod nodes;
mod order;
mod placement;
mod queues;
mod requests;
mod status;
mod volcano_examples;
