//! Random samples: each row gets a draw from 0 to 1, and is kept by it.

use itertools::Itertools;
use keyfold_functions::Typed;
use keyfold_syntax::{Expr, Literal, Real, Sample};
use keyfold_types::{Error, ErrorKind, Result};

use crate::expression::{Clause, Over, Site};
use crate::resolver::{Resolver, Rows};
use crate::steps::StepId;

impl Resolver<'_> {
    pub(super) fn sample(&mut self, sample: &Sample) -> Result<Rows> {
        let rows = self.relation(&sample.input)?;
        let (lower, upper) = (sample.lower.0, sample.upper.0);
        check_fraction(upper - lower, sample.with_replacement)?;
        let mut step = rows.step;
        let draw = match sample.deterministic_order {
            true => self.draw_by_content(&mut step, &rows, sample.seed.unwrap_or_default())?,
            false => self.draw(&mut step, sample.seed)?,
        };
        if sample.with_replacement {
            let copies = self.poisson(draw, upper - lower)?;
            self.repeat(&mut step, copies)?;
        } else {
            let bounds = [
                self.call(">=", [draw.clone(), Typed::double(lower)])?,
                self.call("<", [draw, Typed::double(upper)])?,
            ];
            let within = self.call("and", bounds)?;
            step = self.keep(step, within);
        }
        Ok(Rows { step, ..rows })
    }

    /// A stratum without a fraction is left out.
    pub(super) fn sample_by(
        &mut self,
        rows: Rows,
        column: &Expr,
        fractions: &[(Literal, Real)],
        seed: Option<i64>,
    ) -> Result<Rows> {
        let mut site = Site::new(&rows, Clause::Other("sampleBy"));
        let stratum = self.value(&mut site, column)?;
        let mut branches = Vec::new();
        for (value, Real(fraction)) in fractions {
            check_fraction(*fraction, false)?;
            branches.extend([
                self.call("<=>", [stratum.clone(), self.literal(value)?])?,
                Typed::double(*fraction),
            ]);
        }
        let fraction = if branches.is_empty() {
            Typed::double(0.0)
        } else {
            self.call("when", branches)?
        };
        let draw = self.draw(&mut site.step, seed)?;
        let is_drawn = self.call("<", [draw, fraction])?;
        Ok(Rows {
            step: self.keep(site.step, is_drawn),
            ..rows
        })
    }

    fn draw(&mut self, step: &mut StepId, seed: Option<i64>) -> Result<Typed> {
        let draw = self.call_at(step, "rand", seed.map(Typed::long).into_iter().collect())?;
        Ok(self.compute(step, draw).typed())
    }

    /// The parts of a `randomSplit` run as separate queries, whose rows may come in any order. So
    /// the draw depends only on a row's values and on how many equal rows came before it.
    fn draw_by_content(&mut self, step: &mut StepId, rows: &Rows, seed: i64) -> Result<Typed> {
        const STEPS: i64 = 1 << f64::MANTISSA_DIGITS;
        let hashable = rows
            .scope
            .columns
            .iter()
            .filter(|column| column.field.data_type.is_orderable());
        let values = [Typed::long(seed)]
            .into_iter()
            .chain(hashable.map(|column| column.typed()));
        let content = self.call("xxhash64", values.collect_vec())?;
        let content = self.compute(step, content).typed();
        let occurrence =
            self.row_number(step, Over::running(vec![content.expr.clone()], Vec::new()));
        let bits = self.call(
            "pmod",
            [
                self.call("xxhash64", [content, occurrence])?,
                Typed::long(STEPS),
            ],
        )?;
        self.call("/", [bits, Typed::double(STEPS as f64)])
    }

    /// The count that a draw stands for in a Poisson distribution.
    fn poisson(&self, draw: Typed, mean: f64) -> Result<Typed> {
        // Beyond this, the chance of a count of zero is too small for a double.
        const MAX_MEAN: f64 = 700.0;
        if mean > MAX_MEAN {
            return Err(Error::unsupported(format_args!(
                "a sample of more than {MAX_MEAN} times its input"
            )));
        }
        let mut branches = Vec::new();
        let (mut count, mut chance, mut up_to) = (0, (-mean).exp(), 0.0);
        while f64::from(count) <= mean || chance > f64::EPSILON {
            up_to += chance;
            branches.extend([
                self.call("<", [draw.clone(), Typed::double(up_to)])?,
                Typed::int(count),
            ]);
            count += 1;
            chance *= mean / f64::from(count);
        }
        branches.push(Typed::int(count));
        self.call("when", branches)
    }
}

fn check_fraction(fraction: f64, with_replacement: bool) -> Result<()> {
    // The bounds of a split are sums of quotients, and may be a little off.
    const SLACK: f64 = 1e-6;
    if fraction >= -SLACK && (with_replacement || fraction <= 1.0 + SLACK) {
        return Ok(());
    }
    let message = format!("The sampling fraction {fraction} is out of range.");
    Err(Error::new(
        ErrorKind::IllegalArgument,
        "INVALID_TABLESAMPLE_FRACTION",
        message,
    )
    .with_hint("It is from 0 to 1, or from 0 up with replacement."))
}
