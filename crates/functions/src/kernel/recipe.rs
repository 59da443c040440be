//! A bound call as plain data, from which another machine builds the same kernel.

use std::any::Any;

use datafusion_expr::{HigherOrderUDF, ScalarUDF};
use keyfold_types::{DataType, Result, Semantics};
use serde::{Deserialize, Serialize};

use super::{Kernel, WithLambdas};
use crate::CastMode;
use crate::cast::CAST;
use crate::library::ROW_BITS;
use crate::registry::lookup;

#[derive(Serialize, Deserialize)]
pub struct Recipe {
    name: String,
    types: Vec<DataType>,
    result: DataType,
    mode: CastMode,
    semantics: Semantics,
    /// The types of each lambda's parameters.
    lambdas: Vec<Vec<DataType>>,
}

impl Recipe {
    /// `None` if the function is not one of this crate's.
    pub fn of_scalar(function: &ScalarUDF) -> Option<Self> {
        Some(Self::of(function.inner().downcast_ref()?, Vec::new()))
    }

    pub fn of_higher_order(function: &HigherOrderUDF) -> Option<Self> {
        let function: &dyn Any = function.inner().as_ref();
        let function: &WithLambdas = function.downcast_ref()?;
        Some(Self::of(&function.kernel, function.parameters.clone()))
    }

    fn of(kernel: &Kernel, lambdas: Vec<Vec<DataType>>) -> Self {
        Self {
            name: kernel.function.name().into(),
            types: kernel.types.clone(),
            result: kernel.result.clone(),
            mode: kernel.mode,
            semantics: kernel.semantics.clone(),
            lambdas,
        }
    }

    /// For the rows of one `partition`, so that its random values differ from those of any other.
    pub fn scalar(self, partition: usize) -> Result<ScalarUDF> {
        Ok(ScalarUDF::new_from_impl(Kernel {
            rows_seen: ((partition as i64) << ROW_BITS).into(),
            ..self.kernel()?
        }))
    }

    pub fn higher_order(self) -> Result<HigherOrderUDF> {
        Ok(self.kernel()?.with_lambdas(self.lambdas))
    }

    fn kernel(&self) -> Result<Kernel> {
        let function = match self.name == CAST.name() {
            true => &CAST,
            false => lookup(&self.name)?,
        };
        let (types, result) = (self.types.clone(), self.result.clone());
        Kernel::new(function, types, result, self.mode, &self.semantics)
    }
}
