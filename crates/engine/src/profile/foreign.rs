//! Describes the operators that implement DataFusion's trait themselves.

use datafusion::physical_plan::displayable;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::limit::{GlobalLimitExec, LocalLimitExec};
use keyfold_insight::units::counted;
use keyfold_insight::{Describe, Role, Step};

use super::{described, listed, written};
use crate::files::FileScan;
use crate::operator::Plan;

pub(super) fn describe(plan: &Plan) -> Option<(Role, Describe)> {
    if let Some(filter) = plan.downcast_ref::<FilterExec>() {
        let condition = filter.predicate().clone();
        let describe = move || Step::new("Filter", written(&condition));
        return Some((Role::Streaming, Box::new(describe)));
    }
    if let Some(limit) = plan.downcast_ref::<GlobalLimitExec>() {
        let (skip, fetch) = (limit.skip() as u64, plan.fetch());
        let describe = move || {
            let skip = (skip > 0).then(|| format!("skip {}", counted(skip, "row")));
            let fetch = fetch.map(|rows| format!("keep {}", counted(rows as u64, "row")));
            Step::new("Limit", listed(skip.into_iter().chain(fetch)))
        };
        return Some((Role::Streaming, Box::new(describe)));
    }
    if plan.is::<LocalLimitExec>() {
        return None;
    }
    let Some(scan) = plan.downcast_ref::<FileScan>() else {
        return Some(match plan.name() {
            "EmptyExec" => (Role::Source, described("LocalTableScan", "no rows".into())),
            "PlaceholderRowExec" => (Role::Source, described("LocalTableScan", "1 row".into())),
            "DataSourceExec" => (Role::Source, described("LocalTableScan", "VALUES".into())),
            _ if plan.children().is_empty() => (Role::Source, as_displayed(plan, None)),
            _ => (Role::Streaming, as_displayed(plan, None)),
        });
    };
    Some((Role::Source, as_displayed(plan, scan.known_rows())))
}

fn as_displayed(plan: &Plan, expected_rows: Option<u64>) -> Describe {
    let line = displayable(plan.as_ref()).one_line().to_string();
    Box::new(move || {
        let (name, detail) = line.split_once(": ").unwrap_or((&line, ""));
        Step {
            expected_rows,
            ..Step::new(
                name.trim_end(),
                super::wording::shortened(detail.trim_end().into()),
            )
        }
    })
}
