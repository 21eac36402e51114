//! `tutti ui`: serves the page until a signal.

use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use super::caller::KubectlOptions;
use super::logs::LogFormat;
use super::run::{address, listen, stop_signal};
use crate::command::{Failure, block_on, print};
use crate::config::Config;
use crate::record::Record;
use crate::server::Server;
use crate::ui::{Cluster, Rights, Site};

#[derive(clap::Args)]
#[command(mut_arg("namespace", |arg| arg.help("Show only this namespace, which needs rights only there")))]
pub struct Options {
    /// A record of `tutti record`, for usage over time and each workload's past
    #[arg(value_name = "FILE.db")]
    record: Option<PathBuf>,
    /// Where to serve the page. Whoever can reach it sees what you may see.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:10280", value_parser = address)]
    listen: String,
    #[command(flatten)]
    caller: KubectlOptions,
    /// The SchedulerConfiguration that Tutti runs with
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

pub fn run(options: &Options) -> Result<(), Failure> {
    let config = Config::load(options.config.as_deref())?;
    options.record.iter().try_for_each(|path| Record::open(path)?.check())?;
    LogFormat::Text.exit_on_panic();
    block_on(async {
        let stop = stop_signal().map_err(|error| Failure::Other(format!("can't catch signals: {error}")))?;
        tokio::select! {
            failure = serve(options, config) => failure,
            () = stop => Ok(()),
        }
    })
}

async fn serve(options: &Options, config: Config) -> Result<(), Failure> {
    let listener = listen(&options.listen, "--listen").await?;
    let address = listener.local_addr().map_err(|error| Failure::Other(format!("can't listen: {error}")))?;
    let cluster = match follow(&options.caller, config).await {
        Err(failure) if options.record.is_none() => return Err(failure),
        cluster => cluster.map_err(|failure| failure.to_string()),
    };
    if let Err(why) = &cluster {
        warn(&format!("the page shows only the record: {why}"));
    }
    if !address.ip().is_loopback() {
        warn(&format!("whoever can reach {address} sees all that your kubeconfig may list, without logging in"));
    }
    let host = options.listen.rsplit_once(':').map_or("", |(host, _)| host);
    let _server = Server::start(listener, None, Site::new(host, cluster, options.record.clone()));
    print(format!("Open http://{address}/ in a browser. Ctrl-C stops it.\n").as_bytes())?;
    std::future::pending().await
}

async fn follow(caller: &KubectlOptions, config: Config) -> Result<Arc<Cluster>, Failure> {
    let (client, namespace) = caller.connect().await?;
    let rights = Rights::find(&client, &config, caller.namespace.as_deref(), &namespace).await?;
    rights.notices().for_each(|notice| warn(&notice));
    Ok(Cluster::follow(client, config, rights))
}

fn warn(problem: &str) {
    drop(writeln!(std::io::stderr(), "tutti: {problem}"));
}
