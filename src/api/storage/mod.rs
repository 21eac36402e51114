//! Claims, volumes, and the objects that say where volumes can be made and attached.

mod claim;
mod supply;
mod volume;

pub(super) use claim::ClaimWire;
pub use claim::{Claim, SELECTED_NODE, Traits};
pub use supply::{Attachment, Capacity, CsiDriver, StorageClass};
pub(super) use supply::{AttachmentWire, CapacityWire, CsiDriverWire, CsiNodeWire, StorageClassWire};
pub use volume::Volume;
pub(super) use volume::VolumeWire;

use super::Kind;
use crate::model::Name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Storage {
    Claim(Claim),
    Volume(Volume),
    Class(StorageClass),
    /// The drivers that a node runs, each with the most volumes that it takes.
    NodeDrivers(Vec<(Name, Option<u32>)>),
    Driver(CsiDriver),
    Capacity(Capacity),
    Attachment(Attachment),
}

impl Storage {
    pub fn kind(&self) -> Kind {
        match self {
            Storage::Claim(_) => Kind::Claim,
            Storage::Volume(_) => Kind::Volume,
            Storage::Class(_) => Kind::StorageClass,
            Storage::NodeDrivers(_) => Kind::CsiNode,
            Storage::Driver(_) => Kind::CsiDriver,
            Storage::Capacity(_) => Kind::CsiStorageCapacity,
            Storage::Attachment(_) => Kind::VolumeAttachment,
        }
    }

    fn into_body(self) -> super::Body {
        super::Body::Storage(Box::new(self))
    }
}

/// The plugins that were once built into Kubernetes, and the CSI drivers that serve their volumes today.
const MIGRATED: [(&str, &str); 5] = [
    ("kubernetes.io/aws-ebs", "ebs.csi.aws.com"),
    ("kubernetes.io/gce-pd", "pd.csi.storage.gke.io"),
    ("kubernetes.io/azure-disk", "disk.csi.azure.com"),
    ("kubernetes.io/cinder", "cinder.csi.openstack.org"),
    ("kubernetes.io/portworx-volume", "pxd.portworx.com"),
];
