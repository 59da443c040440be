//! Aggregates as a test writes them, over the named columns of a [`Table`].

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use keyfold_fold::{Aggregate, Argument, Call, Ranking, bind, reference, top_rows};

use crate::data::{Kind, Skew, Table};
use crate::value::{Value, array_of};

pub const ASCENDING: SortOptions = SortOptions {
    descending: false,
    nulls_first: true,
};

pub const DESCENDING: SortOptions = SortOptions {
    descending: true,
    nulls_first: false,
};

#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub name: &'static str,
    pub columns: Vec<&'static str>,
    /// The argument after the columns.
    pub constant: Option<Value>,
    /// A column after the constant, which says how often each row counts.
    pub frequency: Option<&'static str>,
    /// `WITHIN GROUP`, or the order of a top N.
    pub order: Vec<(&'static str, SortOptions)>,
    pub distinct: bool,
    pub filter: Option<&'static str>,
    pub ignore_nulls: Option<bool>,
    pub top: Option<(Ranking, usize)>,
    pub ansi: bool,
}

pub fn call(name: &'static str, columns: &[&'static str]) -> Spec {
    Spec {
        name,
        columns: columns.to_vec(),
        ..Spec::default()
    }
}

/// `order` may only name some of `columns`.
pub fn top(
    columns: &[&'static str],
    order: &[(&'static str, SortOptions)],
    ranking: Ranking,
    limit: usize,
) -> Spec {
    Spec {
        order: order.to_vec(),
        top: Some((ranking, limit)),
        ..call("top", columns)
    }
}

impl Spec {
    pub fn and(mut self, constant: Value) -> Self {
        self.constant = Some(constant);
        self
    }

    pub fn ordered_by(mut self, column: &'static str, options: SortOptions) -> Self {
        self.order.push((column, options));
        self
    }

    pub fn distinct(mut self) -> Self {
        self.distinct = true;
        self
    }

    pub fn filter(mut self, column: &'static str) -> Self {
        self.filter = Some(column);
        self
    }

    pub fn ignoring_nulls(mut self, ignore: bool) -> Self {
        self.ignore_nulls = Some(ignore);
        self
    }

    /// The aggregate, and the table's columns that are its inputs.
    pub fn bind(&self, table: &Table) -> (Aggregate, Vec<usize>) {
        let data_type = |name: &&str| table.get(name).column.data_type.clone();
        if let Some((ranking, limit)) = self.top {
            let place = |name| self.columns.iter().position(|&c| c == name).unwrap();
            let order: Vec<_> = self.order.iter().map(|&(c, o)| (place(c), o)).collect();
            let types: Vec<_> = self.columns.iter().map(data_type).collect();
            let inputs = self.columns.iter().map(|name| table.position(name));
            return (top_rows(&types, &order, ranking, limit), inputs.collect());
        }
        let column = |name: &&str| Argument {
            name: name.to_string(),
            data_type: data_type(name),
            constant: None,
        };
        let arguments = (self.columns.iter().map(column))
            .chain(self.constant.as_ref().map(constant))
            .chain(self.frequency.iter().map(column))
            .chain(self.order.iter().map(|(name, _)| column(name)));
        let call = Call {
            name: self.name.into(),
            arguments: arguments.collect(),
            distinct: self.distinct,
            ignore_nulls: self.ignore_nulls,
            within_group: self.order.iter().map(|&(_, options)| options).collect(),
            ansi: self.ansi,
        };
        let aggregate = bind(&call).unwrap();
        let mut inputs = Vec::new();
        for input in aggregate.inputs() {
            let argument = &call.arguments[input.argument];
            assert_eq!(input.data_type, argument.data_type, "{self:?} needs a cast");
            inputs.push(table.position(&argument.name));
        }
        (aggregate, inputs)
    }
}

fn constant(value: &Value) -> Argument {
    let data_type = match value {
        Value::Real(_) => DataType::Float64,
        Value::Bytes(_) => DataType::Utf8View,
        Value::List(_) => DataType::new_list(DataType::Float64, true),
        _ => DataType::Int32,
    };
    Argument {
        name: format!("{value:?}"),
        constant: Some(array_of(std::slice::from_ref(value), &data_type)),
        data_type,
    }
}

/// The columns that [`examples`] read, and `flag` to filter by.
pub fn inputs(rows: usize) -> Table {
    Table::new(rows)
        .with("flag", Kind::Boolean, Skew::Uniform(2))
        .with("rare", Kind::Boolean, Skew::Hot)
        .with("few", Kind::Counter, Skew::Uniform(5))
        .with("int", Kind::Integer, Skew::Uniform(500))
        .with("long", Kind::Long, Skew::Uniform(5000))
        .with("unique", Kind::Counter, Skew::AllDistinct)
        .with("x", Kind::Quarter, Skew::Uniform(1000))
        .with("y", Kind::Quarter, Skew::Uniform(20))
        .with("odd", Kind::Double, Skew::Uniform(60))
        .with("factor", Kind::NearOne, Skew::Uniform(4))
        .with("decimal", Kind::Decimal, Skew::Uniform(1000))
        .with("wide", Kind::WideDecimal, Skew::Uniform(1000))
        .with("duration", Kind::Duration, Skew::Uniform(1000))
        .with("array", Kind::Array, Skew::Uniform(40))
        .with("float", Kind::Float, Skew::Uniform(60))
        .with("word", Kind::Word, Skew::Uniform(40))
        .with("text", Kind::Text, Skew::Uniform(300))
}

/// Some calls of every aggregate.
pub fn examples() -> Vec<Spec> {
    reference().flat_map(|(name, _)| calls_of(name)).collect()
}

fn calls_of(name: &'static str) -> Vec<Spec> {
    let of = |column: &&'static str| call(name, &[column]);
    let each = |columns: &[&'static str]| columns.iter().map(of).collect();
    let fractions = Value::List([0.9, 0.0, 0.25, 1.0].map(Value::Real).to_vec());
    let within = |order| {
        call(name, &[])
            .and(Value::Real(0.25))
            .ordered_by("x", order)
    };
    match name {
        "count" => vec![of(&"text"), call(name, &["few", "word"])],
        "sum" => each(&["int", "long", "x", "odd", "decimal", "wide", "duration"]),
        "avg" => each(&["int", "x", "odd", "decimal", "wide", "duration"]),
        "try_sum" | "bit_and" | "bit_or" | "bit_xor" => each(&["long", "int"]),
        "min" | "max" => each(&["long", "odd", "wide", "text"]),
        "product" => each(&["factor"]),
        "count_if" | "bool_and" | "every" | "bool_or" | "some" | "any" => each(&["rare"]),
        "collect_list" | "array_agg" => vec![of(&"text"), of(&"few").ignoring_nulls(false)],
        "collect_set" | "approx_count_distinct" => each(&["word", "odd"]),
        "first" | "first_value" | "any_value" | "last" | "last_value" => {
            vec![of(&"text"), of(&"int").ignoring_nulls(true)]
        }
        "mode" => vec![of(&"word"), call(name, &[]).ordered_by("few", DESCENDING)],
        "approx_top_k" => vec![of(&"word"), of(&"text").and(Value::Int(2))],
        "collect_union" => vec![of(&"array"), of(&"array").ignoring_nulls(false)],
        "histogram_numeric" => vec![of(&"y").and(Value::Int(20))],
        "bitmap_construct_agg" | "kll_sketch_agg_bigint" => each(&["few"]),
        "hll_sketch_agg" | "theta_sketch_agg" => each(&["word", "few"]),
        "tuple_sketch_agg_double" => vec![call(name, &["few", "y"])],
        "tuple_sketch_agg_integer" => vec![call(name, &["few", "int"])],
        "kll_sketch_agg_float" => each(&["float"]),
        // They share the states of those above. The Python tests give them sketches to merge.
        _ if ["_union_agg", "_intersection_agg", "_merge_agg", "bitmap_"]
            .iter()
            .any(|part| name.contains(part)) =>
        {
            Vec::new()
        }
        // So do these, whose bytes the conformance cases compare with Spark's.
        "count_min_sketch" | "approx_top_k_accumulate" | "approx_top_k_combine" => Vec::new(),
        "median" => each(&["int", "x"]),
        "percentile" => {
            let plain = of(&"x").and(fractions);
            let weighted = Spec {
                frequency: Some("few"),
                ..plain.clone()
            };
            vec![plain, weighted]
        }
        "percentile_approx" | "approx_percentile" => {
            vec![of(&"int").and(fractions), of(&"odd").and(Value::Real(0.9))]
        }
        "percentile_cont" | "percentile_disc" => vec![within(ASCENDING), within(DESCENDING)],
        "min_by" | "max_by" => {
            let by = call(name, &["text", "unique"]);
            vec![by.clone(), by.and(Value::Int(3))]
        }
        "listagg" | "string_agg" => {
            let joined = of(&"word").and(Value::text(", "));
            vec![of(&"word"), joined.ordered_by("word", DESCENDING)]
        }
        _ if name.starts_with("regr_") || name.starts_with("covar_") || name == "corr" => {
            vec![call(name, &["y", "x"])]
        }
        _ => each(&["x"]),
    }
}

/// The call as it is, with a filter, and with `DISTINCT` too if that leaves it one answer.
pub fn variants(spec: &Spec) -> Vec<Spec> {
    let is_ambiguous = match spec.name {
        "first" | "first_value" | "any_value" | "last" | "last_value" | "mode" => true,
        "approx_top_k" => true,
        "listagg" | "string_agg" => spec.order.is_empty(),
        _ => false,
    };
    let distinct = (!is_ambiguous).then(|| spec.clone().distinct());
    let unfiltered = [spec.clone()].into_iter().chain(distinct);
    unfiltered
        .flat_map(|spec| [spec.clone(), spec.filter("flag")])
        .collect()
}
