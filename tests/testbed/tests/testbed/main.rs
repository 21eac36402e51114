//! The testbed's own promises, on which every end-to-end test relies.

mod cleanup;
mod cluster;
mod proxy;
mod still;
