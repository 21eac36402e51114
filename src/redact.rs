//! Others' errors, without the credentials and the objects that they quote. They go into logs, Events and conditions.

use std::error::Error;

use http::Uri;
use kube::client::AuthError;
use kube::config::KubeconfigError;

pub fn causes<'a>(error: &'a (dyn Error + 'static)) -> impl Iterator<Item = &'a (dyn Error + 'static)> {
    std::iter::successors(Some(error), |&error| error.source())
}

pub fn root_cause(error: &(dyn Error + 'static)) -> String {
    causes(error).find_map(in_safe_words).unwrap_or_else(|| causes(error).last().unwrap_or(error).to_string())
}

/// The error, and its root cause if it doesn't quote that already.
pub fn with_causes(error: &(dyn Error + 'static)) -> String {
    causes(error).find_map(in_safe_words).unwrap_or_else(|| {
        let text = error.to_string();
        let root = root_cause(error);
        let text = if text.contains(&root) { text } else { format!("{text}: {root}") };
        text.lines().next().unwrap_or_default().to_owned()
    })
}

/// For those that quote a kubeconfig, or the command line, environment or output of its credential plugin.
fn in_safe_words(error: &(dyn Error + 'static)) -> Option<String> {
    Some(match (error.downcast_ref(), error.downcast_ref(), error.downcast_ref()) {
        (Some(AuthError::AuthExecRun { out, .. }), ..) => {
            format!("the credential plugin ended with {}; run it by hand to see why", out.status)
        }
        (Some(AuthError::AuthExecParse(_)), ..) => "the credential plugin printed no ExecCredential".into(),
        (Some(AuthError::ParseTokenKey(_)), ..) => "the auth provider printed no JSON".into(),
        (_, Some(KubeconfigError::Parse(error)), _) => match error.location() {
            Some(at) => format!("line {}, column {} is not YAML, or not what belongs there", at.line(), at.column()),
            None => "it is not YAML, or has no kubeconfig's fields".into(),
        },
        (_, Some(KubeconfigError::ParseCertificates(_)), _) => "its certificate authority is not in PEM".into(),
        (
            ..,
            Some(
                kube::Error::ProxyProtocolUnsupported { proxy_url }
                | kube::Error::ProxyProtocolDisabled { proxy_url, .. },
            ),
        ) => format!("the proxy {} is not supported", without_user(proxy_url)),
        _ => return None,
    })
}

pub fn without_user(url: &Uri) -> String {
    match url.authority().and_then(|authority| authority.as_str().rsplit_once('@')) {
        Some((user, _)) => url.to_string().replacen(&format!("{user}@"), "", 1),
        None => url.to_string(),
    }
}

/// When the API server finds a write invalid, it may quote a whole pod template, a diff of a pod's spec, or a variable.
pub fn without_object(message: &str) -> String {
    let starts = ["\n", "{", ".env["].map(|start| message.find(start));
    match starts.into_iter().flatten().min() {
        Some(at) if message.ends_with("field is immutable") => format!("{}…: field is immutable", &message[..at]),
        Some(at) => format!("{}…", &message[..at]),
        None => message.to_owned(),
    }
}
