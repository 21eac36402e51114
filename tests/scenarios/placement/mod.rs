//! Where gangs go: constraints between pods, topology and volumes.

pub mod objects;

mod exactness;
mod invalid;
mod large;
mod mixed;
mod peers;
mod preferences;
mod ranks;
mod topology;
mod volumes;
