//! A fold gives what a naive recomputation gives, whatever the keys, the skew and the budget.
#![cfg(test)]

// What the tests are built from.
mod calls;
mod data;
mod disk;
mod oracle;
mod setup;
mod value;

// The tests.
mod aggregates;
mod failures;
mod frames;
mod growth;
mod index;
mod keys;
mod sketches;
mod top;
mod whales;
