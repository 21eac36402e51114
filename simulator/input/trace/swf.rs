//! The Standard Workload Format of the Parallel Workloads Archive: 18 numbers on a line, with -1 for what is not known.

use std::fmt::Write;
use std::path::Path;

use crate::files::InputError;
use crate::simulator::input::Remarks;

const FIELDS: usize = 18;
const HEADER: &str = "job_id,submission_time_s,duration_s,num_gpu,user,group,queue_name,partition\n";
/// The statuses of the lines that repeat a job in the parts in which it ran.
const PARTIAL_EXECUTIONS: [f64; 3] = [2.0, 3.0, 4.0];

pub fn is_swf(path: &Path, text: &str) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("swf"))
        || text.lines().find(|line| holds_job(line)).and_then(numbers).is_some()
}

fn holds_job(line: &str) -> bool {
    !line.trim().is_empty() && !line.trim_start().starts_with(';')
}

fn numbers(line: &str) -> Option<[f64; FIELDS]> {
    let numbers = line.split_whitespace().take(FIELDS + 1).map(|field| field.parse().ok());
    numbers.collect::<Option<Vec<f64>>>()?.try_into().ok()
}

/// The same jobs as CSV. Below its header, each is in the line that it had.
pub fn to_csv(path: &Path, text: &str, remarks: &mut Remarks) -> Result<String, InputError> {
    let unit = "the Standard Workload Format knows only processors, so each counts as a GPU";
    remarks.warn("processors", || InputError::new(path, unit));
    let mut csv = String::from(HEADER);
    for (line, number) in text.lines().zip(1_u64..) {
        let at_line = |problem: &str| InputError::new(path, format!("line {number}: {problem}"));
        if holds_job(line) {
            let [
                id,
                submitted,
                _,
                run_time,
                allocated,
                _,
                _,
                requested,
                _,
                _,
                status,
                user,
                group,
                _,
                queue,
                partition,
                ..,
            ] = numbers(line).ok_or_else(|| at_line("a job in the Standard Workload Format is 18 numbers"))?;
            let processors = if allocated > 0.0 { allocated } else { requested };
            if PARTIAL_EXECUTIONS.contains(&status) {
                remarks.warn("partial execution", || at_line("is left out, since it is only a part of a job's run"));
            } else if submitted < 0.0 || run_time < 0.0 || processors <= 0.0 {
                let problem = "is left out, since the job's submit time, run time or processors are not known";
                remarks.warn("unknown job", || at_line(problem));
            } else {
                let names =
                    [user, group, queue, partition].map(|id| if id < 0.0 { String::new() } else { id.to_string() });
                write!(csv, "{id},{submitted},{run_time},{processors},{}", names.join(",")).expect("a String grows");
            }
        }
        csv.push('\n');
    }
    Ok(csv)
}
