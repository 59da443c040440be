//! One family of aggregate functions a file. Each lists its functions in `FUNCTIONS`.

pub(super) mod collect;
pub(super) mod count;
pub(super) mod covariance;
pub(super) mod extreme;
pub(super) mod frequent;
pub(super) mod histogram;
pub(super) mod hyperloglog;
pub(super) mod listagg;
pub(super) mod logic;
pub(super) mod mean;
pub(super) mod mode;
pub(super) mod moments;
pub(super) mod percentile;
pub(super) mod pivot;
pub(super) mod position;
pub(super) mod sketch;
pub(super) mod sum;
pub(super) mod top;
pub(super) mod union;

mod selection;
mod sketch_states;
