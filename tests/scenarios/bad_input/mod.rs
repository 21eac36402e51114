//! No object, annotation, value or setting makes Tutti panic or hang: neither in reading it, nor in acting on it.
//!
//! Debug builds check arithmetic, so an overflow counts as a panic.

mod objects;
mod scenes;
mod values;
