//! The options that kubectl has too: who asks, where, and about what.

use std::path::{Path, PathBuf};

use super::events;
use crate::client::Client;
use crate::command::{Failure, look};
use crate::explain::Target;
use crate::files::InputError;

#[derive(clap::Args)]
pub struct KubectlOptions {
    /// The namespace [default: that of the kubeconfig's context]
    #[arg(short, long, value_name = "NS", value_parser = events::namespace)]
    pub namespace: Option<String>,
    /// The cluster [default: $KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use [default: its current one]
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Act as this user or service account
    #[arg(long = "as", value_name = "USER")]
    as_user: Option<String>,
    /// A group of that user; it can be repeated
    #[arg(long, value_name = "GROUP", requires = "as_user")]
    as_group: Vec<String>,
}

impl KubectlOptions {
    pub async fn client(&self) -> Result<Client, InputError> {
        let acting_as = self.as_user.as_deref().map(|user| (user, self.as_group.as_slice()));
        Client::in_context(self.kubeconfig.as_deref(), self.context.as_deref(), acting_as).await
    }

    /// A client that reaches the cluster, and the namespace.
    pub async fn connect(&self) -> Result<(Client, String), Failure> {
        let client = self.client().await?;
        let name = self.namespace.as_deref().unwrap_or(client.default_namespace());
        let name = events::namespace(name).map_err(|problem| InputError::new(Path::new("kubeconfig"), problem))?;
        look::reach(&client).await?;
        Ok((client, name))
    }
}

#[derive(clap::Args)]
pub struct WorkloadArgument {
    /// A workload, a pod or a podgroup, spelled as for kubectl: job/train, deploy/serve, or job train
    #[arg(value_name = "KIND/NAME")]
    workload: String,
    #[arg(hide = true)]
    name: Option<String>,
}

impl WorkloadArgument {
    pub fn target(&self) -> Result<Target, InputError> {
        Target::parse(&self.workload, self.name.as_deref()).map_err(|problem| self.refuse(problem))
    }

    pub fn refuse(&self, problem: String) -> InputError {
        let words: Vec<&str> = [&self.workload].into_iter().chain(&self.name).map(String::as_str).collect();
        InputError::new(Path::new(&words.join(" ")), problem)
    }

    pub fn not_found(&self, target: &Target, namespace: &str) -> Failure {
        let kind = target.kinds.first().map_or("workload", |kind| kind.name());
        self.refuse(format!("there is no {kind} {} in namespace {namespace}; name another with -n", target.name)).into()
    }
}
