//! The FairShareUsage, in which the scheduler keeps its totals for its successor.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::decode::{FieldError, Wire};
use super::meta::{Metadata, parse_time};
use super::{Body, Kind, Queueing};
use crate::model::{AccountId, Consumed, Name, ShareAmong, Time, format_time};

/// Amounts are stored as whole numbers of such parts.
const PARTS: f64 = 1e9;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FairShareUsage {
    /// The writer's setting, for commands that don't have its configuration.
    pub share_among: ShareAmong,
    pub last_update: Time,
    accounts: BTreeMap<AccountId, [u64; 2]>,
}

impl FairShareUsage {
    pub fn accounts(&self) -> impl Iterator<Item = (AccountId, Consumed)> {
        self.accounts.iter().map(|(&account, &[accelerators, cpus])| {
            (account, Consumed { accelerators: accelerators as f64 / PARTS, cpus: cpus as f64 / PARTS })
        })
    }

    pub fn has(&self, account: AccountId) -> bool {
        self.accounts.contains_key(&account)
    }

    pub fn manifest(
        name: &str,
        share_among: ShareAmong,
        now: Time,
        accounts: impl Iterator<Item = (AccountId, Consumed)>,
    ) -> Value {
        let entry = |(AccountId(id), Consumed { accelerators, cpus })| {
            (format!("{id:016x}"), json!([accelerators, cpus].map(|amount| (amount * PARTS) as i64)))
        };
        let (kind, accounts) = (Kind::FairShareUsage, accounts.map(entry).collect::<Map<_, _>>());
        let spec = json!({"shareAmong": share_among, "lastUpdate": format_time(now), "accounts": accounts});
        json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": {"name": name}, "spec": spec})
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct UsageWire {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    share_among: ShareAmong,
    last_update: Option<Name>,
    accounts: BTreeMap<Name, [u64; 2]>,
}

impl Wire for UsageWire {
    fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    fn translate(self, _: Kind) -> Result<Body, FieldError> {
        let Spec { share_among, last_update, accounts } = self.spec;
        let last_update =
            last_update.map(|text| parse_time(&text)).transpose().map_err(FieldError::at("spec.lastUpdate"))?;
        let account = |(id, amounts): (Name, [u64; 2])| match u64::from_str_radix(&id, 16) {
            Ok(id) => Ok((AccountId(id), amounts)),
            Err(_) => Err(FieldError::at("spec.accounts")(format!("{id:?} is not a hexadecimal number"))),
        };
        let accounts = accounts.into_iter().map(account).collect::<Result<_, _>>()?;
        let usage = FairShareUsage { share_among, last_update: last_update.unwrap_or_default(), accounts };
        Ok(Body::Queueing(Box::new(Queueing::Usage(Arc::new(usage)))))
    }
}
