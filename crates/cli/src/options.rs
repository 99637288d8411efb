//! Raw flags, resolved once into checked values.

use std::time::Duration;

use levelset_cluster::{Access, ClusterOptions, Token, WorkerOptions};
use levelset_engine::{ApplyOptions, Error, FitOptions, FitSpec, Resources, Result, SourceOptions};
use levelset_methods::Method;
use levelset_model::{Roles, WeightKind};

use crate::flags::{ApplyFlags, FitFlags, InputFlags, JobFlags, MethodName, ProcessFlags, WeightsAre, WorkerFlags};

const DEFAULT_LEVELS: u16 = 100;
const MAX_NAMED_GROUPS: usize = 2000;

fn source(flags: &InputFlags) -> SourceOptions {
    SourceOptions { input: flags.input.clone(), filter: flags.filter.clone(), skip_invalid: flags.skip_invalid }
}

fn names(listed: &[String]) -> Vec<String> {
    listed.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
}

pub fn fit(flags: &FitFlags) -> Result<FitOptions> {
    if flags.weights_are == WeightsAre::Counts && flags.weight.is_none() {
        return Err(Error::invalid("--weights-are counts needs --weight"));
    }
    if flags.group.len() > MAX_NAMED_GROUPS {
        return Err(Error::invalid(format!(
            "there may be at most {MAX_NAMED_GROUPS} named groups; use --by for a column's values"
        )));
    }
    if let Some((_, (name, _))) =
        flags.group.iter().enumerate().find(|(at, (name, _))| flags.group[..*at].iter().any(|(other, _)| other == name))
    {
        return Err(Error::invalid(format!("two groups are named `{name}`")));
    }
    let roles = Roles {
        prediction: flags.prediction.clone(),
        label: flags.label.clone(),
        weight: flags.weight.clone(),
        weights_are: if flags.weights_are == WeightsAre::Counts { WeightKind::Counts } else { WeightKind::Sampling },
        split_by: flags.split_by.clone(),
    };
    let spec = FitSpec {
        source: source(&flags.input),
        roles,
        property: flags.property.clone(),
        method: method(flags)?,
        by: names(&flags.by),
        categorical: names(&flags.categorical),
        group: flags.group.clone(),
        depth: usize::from(flags.depth),
        holdout: flags.holdout,
        holdout_where: flags.holdout_where.clone(),
        seed: flags.seed,
    };
    let state = flags.state.as_deref().map(str::parse).transpose()?;
    Ok(FitOptions { spec, model: flags.model.parse()?, gate: flags.gate, state, restart: flags.restart })
}

fn method(flags: &FitFlags) -> Result<Method> {
    let &FitFlags { link, tolerance, levels, alpha, range, .. } = flags;
    match flags.method {
        MethodName::Span if levels.is_some() || alpha.is_some() || range.is_some() => {
            Err(Error::invalid("--levels, --alpha and --range belong to --method cell"))
        }
        MethodName::Span => Ok(Method::Span { link, tolerance: tolerance.unwrap_or_default() }),
        MethodName::Cell => {
            if link.is_some() || tolerance.is_some() {
                tracing::warn!("--method cell does not use --link or --tolerance; its target is --alpha");
            }
            Ok(Method::Cell { levels: levels.unwrap_or(DEFAULT_LEVELS), alpha, range })
        }
    }
}

pub fn apply(flags: &ApplyFlags) -> Result<ApplyOptions> {
    Ok(ApplyOptions {
        source: source(&flags.input),
        model: flags.model.parse()?,
        prediction: flags.prediction.clone(),
        output: flags.output.parse()?,
        overwrite: flags.overwrite,
        partition_by: names(&flags.partition_by),
        output_prefix: flags.output_prefix.clone().unwrap_or_default(),
    })
}

/// None without `--workers`.
pub fn cluster(flags: &JobFlags) -> Result<Option<ClusterOptions>> {
    let workers = names(&flags.workers);
    if workers.is_empty() {
        return Ok(None);
    }
    Ok(Some(ClusterOptions {
        workers,
        access: access(&flags.process)?,
        tls_ca: flags.tls_ca.clone(),
        tls_name: flags.tls_name.clone(),
        timeout: Duration::from_secs_f64(flags.worker_timeout),
        wait: Duration::from_secs_f64(flags.worker_wait),
    }))
}

pub fn worker(flags: &WorkerFlags) -> Result<WorkerOptions> {
    Ok(WorkerOptions {
        listen: flags.listen.clone(),
        access: access(&flags.process)?,
        tls: flags.tls_cert.clone().zip(flags.tls_key.clone()),
        job_timeout: Duration::from_secs_f64(flags.job_timeout),
    })
}

/// The token has no flag of its own, since a command line is visible to every user of the machine.
fn access(flags: &ProcessFlags) -> Result<Access> {
    let from_variable =
        || std::env::var("LEVELSET_TOKEN").ok().filter(|secret| !secret.is_empty()).map(|secret| Token::new(&secret));
    Ok(Access {
        token: flags.token_file.as_deref().map(Token::read).or_else(from_variable).transpose()?,
        insecure: flags.insecure,
    })
}

pub fn resources(flags: &ProcessFlags) -> Resources {
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let half_of_memory = || {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory) as usize / 2
    };
    Resources {
        threads: flags.threads.map_or_else(cores, usize::from),
        memory_limit: flags.memory_limit.unwrap_or_else(half_of_memory),
        spill_dir: flags.spill_dir.clone(),
    }
}
