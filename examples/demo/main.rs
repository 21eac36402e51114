//! `cargo demo`: gangs compete for the nodes of a throwaway cluster, and Tutti decides.

mod story;
mod view;

use std::env;
use std::io::{self, Write};
use std::path::Path;
use std::process::{Command, ExitCode};
use std::thread::sleep;
use std::time::Duration;

use clap::Parser;
use serde_json::json;
use tutti_testbed::manifests::job;
use tutti_testbed::{Cluster, Tutti};

/// Set on the copies of this program that act as `tutti`, which saves building that as well.
const ACT_AS_TUTTI: &str = "TUTTI_DEMO_ACT_AS_TUTTI";

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

/// Starts a Kubernetes control plane on loopback, runs Tutti on it, and shows gangs compete.
#[derive(Parser)]
#[command(bin_name = "cargo demo")]
struct Options {
    /// Leave the cluster up until Ctrl-C, to try it with kubectl
    #[arg(long)]
    keep: bool,
}

fn main() -> ExitCode {
    if env::var_os(ACT_AS_TUTTI).is_some() {
        return tutti::cli::main(env::args_os());
    }
    match run(&Options::parse(), &mut io::stdout()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn tutti_program() -> Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.env(ACT_AS_TUTTI, "1");
    Ok(command)
}

fn run(options: &Options, out: &mut impl Write) -> Result {
    writeln!(out, "Starting etcd, kube-apiserver and the Job controller on loopback. Only the kubelets are imitated.")?;
    let cluster = Cluster::start()?;
    cluster.install_crds(&cluster.sandbox().output(tutti_program()?.arg("crds"))?);
    let mut tutti = Tutti::spawn(cluster.sandbox(), tutti_program()?, cluster.kubeconfig(), &json!({}))?;
    tutti.wait_until_ready();
    let version = cluster.api().get("/version")?;
    writeln!(out, "Tutti is running on Kubernetes {}.", version["gitVersion"].as_str().unwrap_or("of some version"))?;

    story::tell(&cluster, out)?;
    if !options.keep {
        writeln!(out, "\nTo try this cluster with kubectl, run `cargo demo --keep`.")?;
        return Ok(());
    }
    invite(&cluster, out)?;
    // Ctrl-C needs no handler: the testbed cleans up however this program ends.
    while tutti.exit_status().is_none() {
        sleep(Duration::from_secs(1));
    }
    Err(format!("Tutti has stopped. Its log:\n{}", tutti.log()).into())
}

fn invite(cluster: &Cluster, out: &mut impl Write) -> Result {
    let manifest = cluster.sandbox().write("job.json", format!("{:#}\n", job("mine", 3).first()))?;
    writeln!(
        out,
        "
The cluster stays up until you press Ctrl-C. In another terminal:

  export KUBECONFIG={kubeconfig}
  export PATH={kubectl_folder}:\"$PATH\"   # has kubectl

  kubectl get pods -o wide
  kubectl create -f {manifest}
  cargo run -q -- explain job/mine    # why it waits, and what would help
  kubectl delete job {last}     # makes room for it
  kubectl get events",
        kubeconfig = quoted(cluster.kubeconfig()),
        kubectl_folder = quoted(cluster.binaries().kubectl.parent().ok_or("kubectl is in no folder")?),
        manifest = quoted(&manifest),
        last = story::LAST_JOB,
    )?;
    Ok(())
}

fn quoted(path: &Path) -> String {
    format!("'{}'", path.to_string_lossy().replace('\'', r"'\''"))
}
